"""Programs that between them use every function, element type, access and shuffle of the CPU back end."""

import functools
import itertools
import math

import numpy as np
from generated.mlir.layouts import guarded

from support.vec_programs import DTYPES, Program, differences, shaped
from tilewright.dialects.common.scalar import DIVISIONS, PREDICATES, ROUNDINGS, TRANSCENDENTALS
from tilewright.frontends.reader import parse_module
from tilewright.reference.interpreter import interpret

INTEGERS = ("i1", "i8", "i16", "i32", "i64")
FLOATS = ("f32", "f64")
POINTS = 2048
_SPECIAL_FLOATS = (
    0.0, 0.5, 1.0, 2.0, 2.5, 3.0, 0.49999997, 1e-40, 1e-310, 6e-8, 88.5, 101.0, 65520.0, 1 + 2**-8 + 2**-40,
    1 + 2**-11 + 2**-40, 8388609.0, 3e38, 1e300, math.inf,
)  # fmt: skip


def width(element):
    return 64 if element == "index" else int(element.lstrip("bfi"))


def samples(element, position=0):
    """Special values in every pairing of two positions, followed by random ones."""
    random, dtype = np.random.default_rng(position), DTYPES[element]
    if element == "i1":
        return random.random(POINTS) < 0.5
    if element.startswith("i"):
        bits = width(element)
        top = 2 ** (bits - 1)
        # The last two sit just beside a tie when they are rounded to f32.
        edges = [
            0,
            1,
            2,
            3,
            7,
            bits - 1,
            bits,
            100,
            top - 1,
            top // 2 + (top >> 25) + 1,
            top // 2 + (top >> 25) - 1,
        ]
        special = np.array([-top, *edges, *(-x for x in edges[1:])], dtype)
        values = random.integers(-top, top, POINTS, dtype) >> random.integers(0, bits, POINTS, dtype)
    else:
        with np.errstate(over="ignore"):
            special = np.array([math.nan, *_SPECIAL_FLOATS, *(-x for x in _SPECIAL_FLOATS)]).astype(dtype)
            values = (random.standard_normal(POINTS) * 10 ** random.uniform(-6, 5, POINTS)).astype(dtype)
    values[: len(special) ** 2] = (np.tile if position % 2 else np.repeat)(special, len(special))
    return values


def _operands(program, counter, element, lanes, count):
    return [
        program.load(program.argument(samples(element, n), element), counter, lanes) for n in range(count)
    ]


def integer_functions(lanes):
    program = Program(POINTS)
    counter = program.loop(POINTS, lanes or 1)
    shifts, divisions = ["shli", "shrsi", "shrui"], sorted(DIVISIONS - {"ceildivsi", "ceildivui"})
    binary = [
        "addi",
        "subi",
        "muli",
        "andi",
        "ori",
        "xori",
        "maxsi",
        "minsi",
        "maxui",
        "minui",
        *shifts,
        *divisions,
    ]
    for element in (*INTEGERS, "index"):
        a, b = _operands(program, counter, element, lanes, 2)
        functions = [*binary, *(f"cmpi.{predicate}" for predicate in PREDICATES["cmpi"])]
        for function in functions[::5] if element == "index" else functions:
            program.record(f"{function} {element}", program.apply(function, a, b), counter)
        program.record(f"absi {element}", program.apply("absi", a), counter)
        if element in ("i32", "i64"):
            four = program.splat(program.constant(4, element), lanes)
            for function in (*shifts, *divisions):
                program.record(f"{function} {element} by 4", program.apply(function, a, four), counter)
    program.line("}")
    return program


def float_functions(lanes):
    program = Program(POINTS)
    counter = program.loop(POINTS, lanes or 1)
    extrema = ["maximumf", "minimumf", "maxnumf", "minnumf"]
    binary = ["addf", "subf", "mulf", "divf", "remf", "copysign", "powf", "atan2", *extrema]
    unary = ["negf", "absf", "sqrt", "rsqrt", *sorted(ROUNDINGS | TRANSCENDENTALS - {"powf", "atan2"})]
    for element in FLOATS:
        a, b, c = _operands(program, counter, element, lanes, 3)
        for function in unary:
            program.record(f"{function} {element}", program.apply(function, a), counter)
        for function in (*binary, *(f"cmpf.{predicate}" for predicate in PREDICATES["cmpf"])):
            program.record(f"{function} {element}", program.apply(function, a, b), counter)
        program.record(f"fma {element}", program.apply("fma", a, b, c), counter)
        for function, limit in itertools.product(extrema, (0.0, -0.0, 2.0)):
            bound = program.splat(program.constant(limit, element), lanes)
            program.record(f"{function} {element} with {limit}", program.apply(function, a, bound), counter)
        for predicate, choices in itertools.product(("ogt", "olt"), ((a, b), (b, a))):
            chosen = program.apply("select", program.apply(f"cmpf.{predicate}", a, b), *choices)
            program.record(f"select {element} by {predicate} of {choices}", chosen, counter)
    program.line("}")
    return program


def _casts_between(source, target):
    if "index" in (source, target):
        return (
            ["index_cast", "index_castui"]
            if {source, target} - {"index"} <= {"i8", "i32", "i64"} and source != target
            else []
        )
    kinds = tuple(
        "i" if element in INTEGERS else "f" if element in FLOATS else "h" for element in (source, target)
    )
    casts = ["bitcast"] if width(source) == width(target) and kinds.count("i") == 1 else []
    if kinds == ("i", "i") and source != target:
        return ["extsi", "extui"] if width(source) < width(target) else ["trunci"]
    if "i" not in kinds and width(source) != width(target):
        return ["extf"] if width(source) < width(target) else ["truncf", *["narrow"] * (source == "f32")]
    return casts + {("i", "f"): ["sitofp", "uitofp"], ("f", "i"): ["fptosi", "fptoui"]}.get(kinds, [])


def casts(lanes):
    program = Program(POINTS)
    counter = program.loop(POINTS, lanes or 1)
    for source in DTYPES:
        (value,) = _operands(program, counter, source, lanes, 1)
        for target in DTYPES:
            for function in _casts_between(source, target):
                operand = value
                if function.startswith("fpto"):
                    limit = 2.0 ** (width(target) - (function == "fptosi"))
                    inside = (
                        np.random.default_rng(0).uniform(-0.999 * (function == "fptosi"), 0.999, POINTS)
                        * limit
                    )
                    operand = program.load(
                        program.argument(inside.astype(DTYPES[source]), source), counter, lanes
                    )
                program.record(
                    f"{function} {source} to {target}", program.apply(function, operand, to=target), counter
                )
    program.line("}")
    return program


def selects(lanes):
    """Masks that come from lanes of one width and choose between lanes of another."""
    program = Program(POINTS)
    counter = program.loop(POINTS, lanes or 1)
    masks = {
        element: program.apply("cmpi.slt", *_operands(program, counter, element, lanes, 2))
        for element in INTEGERS[1:]
    }
    masks["mixed"] = program.apply("xori", masks["i8"], masks["i64"])
    masks["loaded"], masks["scalar"] = (
        _operands(program, counter, "i1", count, 1)[0] for count in (lanes, 0)
    )
    for element in DTYPES:
        a, b = _operands(program, counter, element, lanes, 2)
        for name, mask in masks.items():
            program.record(f"select {element} by {name}", program.apply("select", mask, a, b), counter)
        zero = program.splat(program.constant(0 if element.startswith("i") else 0.0, element), lanes)
        for choices in ((a, zero), (zero, a)):
            program.record(
                f"select {element} of {choices}", program.apply("select", masks["i32"], *choices), counter
            )
    program.line("}")
    return program


def accesses(lanes):
    """Every load ends at the last element of a buffer, with nothing but masked-off lanes beyond it."""
    program, random = Program(2 * lanes), np.random.default_rng(lanes)
    type_, size = shaped("i1", lanes), 3 * lanes
    counts = {
        "none": -3,
        "some": lanes * 3 // 4 - 1 if lanes > 2 else 1,
        "half": lanes // 2,
        "all": lanes + 5,
    }
    masks = {
        name: program.op(f"vec.mask {program.constant(n)} : {type_}", type_) for name, n in counts.items()
    }
    counts["dynamic"] = counts["some"]
    masks["dynamic"] = program.op(f"vec.mask {program.argument(counts['some'])} : {type_}", type_)
    flags = random.random(lanes) < 0.5
    scattered = program.load(program.argument(flags, "i1"), 0, lanes)
    steps = random.integers(-lanes // 2, lanes, lanes)
    for element in (*INTEGERS, "f16", *FLOATS):
        source = program.argument(guarded(samples(element)[-size:]), element)
        whole = program.load(source, size - lanes, lanes)
        program.record(f"plain {element}", whole)
        program.record(f"load {element} by flags", program.load(source, 1, lanes, scattered))
        for name, mask in masks.items():
            start = size - min(max(counts[name], 0), lanes)
            program.record(f"load {element} of {name}", program.load(source, start, lanes, mask))
            program.record(f"store {element} of {name}", whole, mask=mask)
        for step_type, mask in itertools.product(("i32", "index"), (None, scattered)):
            wild = np.where(flags | (mask is None), steps, 2**30).astype(DTYPES[step_type])
            offsets = program.load(program.argument(wild, step_type), 0, lanes)
            label = f"{element} at {step_type} offsets, mask {mask}"
            program.record(f"gather {label}", program.load(source, 2 * lanes, lanes, mask, offsets))
            program.record(f"scatter {label}", whole, program.constant(lanes), mask, offsets)
    return program


def movements(lanes):
    program, random = Program(2 * lanes), np.random.default_rng(lanes)
    numbers = np.arange(lanes)
    patterns = {
        "reverse": numbers[::-1], "join": np.arange(2 * lanes), "high": numbers[lanes // 2 :],
        "stride 2": 2 * numbers + 1, "stride 3": 3 * numbers, "swap": numbers ^ (lanes > 1),
        "blend": numbers + lanes * (numbers % 3 == 0), "pairs": numbers + lanes * (numbers // 2 % 2),
        "random": random.integers(0, 3 * lanes, lanes), "last": [lanes - 1],
    }  # fmt: skip
    for element in ("i1", "i8", "f16", "f32", "i64", "f64"):
        source = program.argument(samples(element)[-3 * lanes :], element)
        vectors = [program.load(source, n * lanes, lanes) for n in range(3)]
        for name, picks in patterns.items():
            program.record(f"{name} {element}", program.shuffle(vectors, picks))
        for lane in {0, lanes - 1}:
            scalar = program.op(
                f"vec.extract {vectors[0]}[{lane}] : {shaped(element, lanes)} -> {element}", element
            )
            program.record(f"splat {element} from lane {lane}", program.splat(scalar, lanes))
    for element in ("i32", "index"):
        program.record(
            f"iota {element}", program.op(f"vec.iota : {shaped(element, lanes)}", shaped(element, lanes))
        )
    for element, place in itertools.product(INTEGERS[1:], (lanes - 1, lanes)):
        source = program.argument((np.arange(lanes) == place).astype(DTYPES[element]) + 1, element)
        # Unused lanes of a register hold 0, which would pass this test.
        found = program.apply(
            "cmpi.ne", program.load(source, 0, lanes), program.splat(program.constant(1, element), lanes)
        )
        program.record(
            f"any {element} at {place}", program.op(f"vec.any {found} : {shaped('i1', lanes)}", "i1")
        )
    return program


def random_shuffles(lanes):
    """Runs, blends and patterns that repeat in each block, which the special instructions serve."""
    program, random = Program(lanes), np.random.default_rng(0)
    for element in ("i1", "i8", "i16", "f32", "f64"):
        source = program.argument(samples(element)[-4 * lanes :], element)
        vectors = [program.load(source, n * lanes, lanes) for n in range(4)]
        for number in range(24):
            run, block = 2 ** random.integers(0, 3), min(lanes, 4 << random.integers(0, 3))
            starts = random.integers(0, block // run, block // run) * run
            starts += lanes * random.integers(0, 1 + number % 4, len(starts))
            picks = np.arange(0, lanes, block)[:, None, None] + starts[:, None] + np.arange(run)
            picks = picks.reshape(-1)[: lanes >> number % 3]
            program.record(f"shuffle {element} {number}", program.shuffle(vectors, picks))
    return program


def transposes(size):
    program = Program(size * (size + 1))
    for element in ("i8", "bf16", "f32", "i64"):
        source = program.argument(guarded(np.resize(samples(element)[-500:], size * (size + 3))), element)
        target, start = program.row(f"transpose {element}", element)
        program.line(
            f"vec.transpose {size} {source}[{program.constant(3)} by {program.constant(size + 3)}] to "
            f"{target}[{program.constant(start)} by {program.constant(size + 1)}] "
            f": {program.types[source]} to {program.types[target]}"
        )
    return program


@functools.cache
def reference(make, lanes):
    """A program, its text and what the interpreter makes of it."""
    program = make(lanes)
    text = program.text()
    return program, text, program.rows_of(interpret(parse_module(text), program.arguments))


def check(make, lanes, results):
    program, _, expected = reference(make, lanes)
    wrong = {}
    for label, row in program.rows_of(results).items():
        function, want = label.split()[0], expected[label]
        differs = differences(row, want, 4 if function in TRANSCENDENTALS or function == "rsqrt" else 0)
        if function in ("maxnumf", "minnumf"):
            differs &= row != want  # Either zero may win.
        if differs.any():
            place = int(differs.argmax())
            wrong[label] = f"element {place} is {row[place]}, expected {want[place]}"
    assert not wrong, "\n".join(f"{label}: {problem}" for label, problem in wrong.items())
