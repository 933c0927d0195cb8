"""Programs that apply every elementwise function, and samples for them."""

import numpy as np

from tilewright.dialects.common.scalar import DIVISIONS, OP_NAMES, PREDICATES, ROUNDINGS, TRANSCENDENTALS
from tilewright.element_types import numpy_dtype

INTEGERS = ("i1", "i8", "i16", "i32", "i64")
FLOATS = ("f16", "bf16", "f32", "f64")
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.3, 7.25, 1e-40, -1e-40, np.inf, -np.inf, np.nan]


def samples(type_):
    if type_ in FLOATS:
        return np.array(SPECIAL).astype(numpy_dtype(type_))
    if type_ == "i1":
        return np.array([False, True])
    limits = np.iinfo(numpy_dtype(type_))
    numbers = [0, 1, -1, 2, -2, 3, 7, -7, 100, limits.bits - 1, limits.bits, limits.min, limits.max]
    return np.array(numbers, numpy_dtype(type_))


def program(type_, lines):
    """A kernel over pairs %a and %b with one result per (statement, result type)."""
    types = [f"tensor<?x{result}>" for _, result in lines]
    numbers = range(len(lines))
    return "\n".join(
        [
            f"func.func @main(%x: tensor<?x{type_}>, %y: tensor<?x{type_}>) -> ({', '.join(types)}) {{",
            f"%n = tix.dim %x[0] : tensor<?x{type_}>",
            *(f"%e{k} = tix.empty(%n) : {types[k]}" for k in numbers),
            f"%r:{len(lines)} = tix.kernel (%i < %n)",
            f"outs({', '.join(f'%o{k} = %e{k} : {types[k]}' for k in numbers)}) lanes [256] {{",
            f"%a = tix.load %x[%i] : tensor<?x{type_}>",
            f"%b = tix.load %y[%i] : tensor<?x{type_}>",
            *(
                f"{lines[k][0].replace('%v', f'%v{k}')}\ntix.store %v{k}, %o{k}[%i] : {types[k]}"
                for k in numbers
            ),
            "}",
            f"return {', '.join(f'%r#{k}' for k in numbers)} : {', '.join(types)}",
            "}",
        ]
    )


def binary(names, type_):
    return [(f"%v = {OP_NAMES[name]} %a, %b : {type_}", type_) for name in sorted(names)]


def unary(names, type_):
    return [(f"%v = {OP_NAMES[name]} %a : {type_}", type_) for name in sorted(names)]


def comparisons(name, type_):
    return [(f"%v = arith.{name} {predicate}, %a, %b : {type_}", "i1") for predicate in PREDICATES[name]]


def cast(name, source, result):
    return f"%v = arith.{name} %a : {source} to {result}", result


def with_constants(names, numbers, type_):
    return [
        (f"%v_c = arith.constant {number} : {type_}\n%v = {OP_NAMES[name]} {operands} : {type_}", type_)
        for name in names
        for number in numbers
        for operands in ("%a, %v_c", "%v_c, %a")
    ]


def integer_lines(type_):
    names = {"addi", "subi", "muli", "andi", "ori", "xori", "shli", "shrsi", "shrui", *DIVISIONS}
    names = names - {"ceildivsi", "ceildivui"} | {"maxsi", "minsi", "maxui", "minui"}
    lines = binary(names, type_) + unary(["absi"], type_) + comparisons("cmpi", type_)
    position = INTEGERS.index(type_)
    lines += [cast(name, type_, wider) for wider in INTEGERS[position + 1 :] for name in ("extsi", "extui")]
    lines += [cast("trunci", type_, narrower) for narrower in INTEGERS[:position]]
    lines += [cast(name, type_, result) for result in ("f32", "f64") for name in ("sitofp", "uitofp")]
    if type_ in ("i8", "i64"):
        lines += with_constants(["divsi", "remsi", "shrsi", "maxsi"], [-1, 3, 70], type_)
    return lines


def float_lines(type_):
    others = [other for other in FLOATS if numpy_dtype(other).itemsize != numpy_dtype(type_).itemsize]
    wider = [numpy_dtype(other).itemsize > numpy_dtype(type_).itemsize for other in others]
    lines = [cast("extf" if up else "truncf", type_, other) for other, up in zip(others, wider, strict=True)]
    lines += [cast("bitcast", type_, f"i{8 * numpy_dtype(type_).itemsize}")]
    lines += [(f"%v = arith.constant {number} : {type_}", type_) for number in ("-0.0", "0.1", "1.0e-40")]
    if type_ in ("f16", "bf16"):
        return lines
    names = ["addf", "subf", "mulf", "divf", "remf", "maximumf", "minimumf", "maxnumf", "minnumf", "copysign"]
    lines += binary(names, type_) + unary(["negf", "absf", "sqrt", *ROUNDINGS], type_)
    lines += [(f"%v = math.fma %a, %b, %a : {type_}", type_), *comparisons("cmpf", type_)]
    return lines + with_constants(["mulf", "divf", "maximumf"], ["0.1", "-0.0", "1.0e-40"], type_)


def transcendental_lines(type_):
    pairs = {"atan2", "powf"}
    return binary(pairs, type_) + unary(TRANSCENDENTALS - pairs | {"rsqrt"}, type_)
