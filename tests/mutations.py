"""Damages MLIR files, and checks that each is either compiled or refused with a `tilewright.Error`.

    python tests/mutations.py --seeds 0:10000 -o failures

A seed picks a small file, changes it, reads it, and lowers and emits it if it is still valid. The files are
exported programs, the lit tests, and the IR after every pass of a few programs on each target.
"""

import argparse
import functools
import random
import re
import signal
import sys
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tilewright import Error
from tilewright.driver.compiler import lower_and_emit
from tilewright.driver.translation import Request
from tilewright.frontends.printer import print_module
from tilewright.frontends.reader import parse_module
from tilewright.frontends.text import decode_text, read_text
from tilewright.lowering.pipelines.emitters import EMITTERS
from tilewright.lowering.pipelines.lower import Lower
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.passes.analysis.verify import verify

TESTS = Path(__file__).parent
LANGUAGES = {"scalar": "cpp", "avx2": "cpp", "avx512": "cpp", "cuda": "triton", "pallas": "pallas"}
STAGED = ("transpose_add", "dyn_embedding", "dyn_matmul_relu", "jax_cumsum", "max_argmax_ties", "softmax_loc")
MOST_LINES = 70
HANG_CPU_SECONDS = 20


class Sample(NamedTuple):
    text: str
    target: str | None = None
    """What it is lowered for, if that is known."""


# The files to start from


def _is_small(text):
    return text.count("\n") <= MOST_LINES and len(text) <= 100 * MOST_LINES


@functools.cache
def exported_samples():
    paths = sorted([*TESTS.glob("corpus/*.mlir"), *TESTS.parent.glob("benchmarks/exported/*.cpu.mlir")])
    return [Sample(text) for text in map(read_text, paths) if _is_small(text)]


@functools.cache
def lit_samples():
    """Each function of each lit test, without its comments. Some are invalid on purpose."""
    samples = []
    for path in sorted(TESTS.glob("lit/**/*.mlir")):
        for part in re.split(r"(?m)^// -----$", read_text(path)):
            part = re.sub(r"(?m)^\s*//.*\n", "", part)
            aliases, *functions = re.split(r"(?m)^(?=func\.func)", part)
            for text in [aliases + function for function in functions] or [part]:
                if text.strip() and _is_small(text):
                    samples.append(Sample(text, _target_of(text)))
    return samples


def _target_of(text):
    marks = {"pallas.": "pallas", "tile.": "cuda", "avx512": "avx512", "vec.": "avx2"}
    return next((target for mark, target in marks.items() if mark in text), None)


@functools.cache
def staged_samples(name, target):
    """The IR after each pass that changes it."""
    module, texts = parse_module(read_text(TESTS / "corpus" / f"{name}.mlir")), {}
    for pass_ in Lower(target=target).expand():
        run_passes(module, [pass_], verify_each=False)
        texts[print_module(module)] = None
    return [Sample(text, target) for text in texts if text.count("\n") <= 2 * MOST_LINES]


def _pick_sample(rng):
    kind = rng.random()
    if kind < 0.2:
        sample = rng.choice(exported_samples())
    elif kind < 0.7:
        sample = rng.choice(lit_samples())
    else:
        sample = rng.choice(staged_samples(rng.choice(STAGED), rng.choice(["avx2", "cuda", "pallas"])))
    # The generic form can say much that an op's own syntax cannot.
    if rng.random() < 0.2:
        with suppress(Error):
            return sample._replace(text=print_module(parse_module(sample.text), generic=True))
    return sample


# The changes

NUMBERS = [0, 1, 2, 3, 7, 64, -1, -8, 65537, 2**31, 2**40, 2**62, 2**63 - 1, -(2**63), 2**64, "?"]
TYPES = "i1 i4 i8 i32 i64 i128 si32 ui8 index f16 bf16 f32 f64 f80 complex<f32> vector<4xf32> none"
ATTRIBUTES = ["unit", "0", "-1", "true", "1.5", '"x"', "[]", "[1]", "f32", "@f", "array<i64>", "{}"]
FAMILIES = [
    "arith.addf arith.subf arith.mulf arith.divf arith.remf arith.maximumf arith.minnumf math.powf",
    "arith.addi arith.subi arith.muli arith.divui arith.remui arith.floordivsi arith.ceildivsi arith.shli "
    "arith.minsi arith.maxui arith.andi arith.ori",
    "addf mulf divf maximumf addi muli divui remui andi exp absf absi select index_cast extf sitofp gelu",
    "parallel reduction",
    "tix.for tix.scan tix.kernel",
    "tile.reduce tile.scan tile.last",
    "B0 B1 B2",
]
NUMBER = r"(?:(?<![\w%#^.])|(?<=[\d?]x))(?:-?\d+|\?)(?![\d.])"
ELEMENT_TYPE = r"(?:\b|(?<=x))(?:i\d+|index|b?f\d+)\b"
VALUE = r"%[\w.$-]+"
# One of these may stand in for another of its kind in the same file.
KINDS = [
    VALUE,
    VALUE,
    VALUE,
    NUMBER,
    r"\b[a-z]+\.[a-z_0-9]+\b",
    r"\b(?:tensor|memref|vector|tile\.\w+)<[^<>]*>",
    r"\b(?:tensor|memref|vector)\b(?=<)",
    r"\b[ds]\d\b",
    r'"[^"\n]*"',
    r"[#@^][\w.]+",
    r"\b[A-Za-z_]\w*",
]


def _replace(rng, text, pattern, replacement, everywhere=False):
    """Replaces one match, or every match that is spelled like it, which more often keeps the file valid."""
    if not (matches := list(re.finditer(pattern, text))):
        return text
    chosen = rng.choice(matches)
    if everywhere:
        return re.sub(pattern, lambda match: replacement if match[0] == chosen[0] else match[0], text)
    return text[: chosen.start()] + replacement + text[chosen.end() :]


def change_number(rng, text):
    return _replace(rng, text, NUMBER, str(rng.choice(NUMBERS)), rng.random() < 0.5)


def change_constant(rng, text):
    return _replace(rng, text, r"(?<=constant )-?\d+(?= :)", str(rng.choice(NUMBERS[:-2])))


def change_function(rng, text):
    family = rng.choice(FAMILIES).split()
    return _replace(rng, text, rf"\b(?:{'|'.join(map(re.escape, family))})\b", rng.choice(family))


def rewire(rng, text):
    """Gives an op another operand from earlier in the text, mostly of the right type."""
    try:
        module = parse_module(text)
    except Error:
        return text
    if not (users := [op for op in module.walk() if op.operands]):
        return text
    user = op = rng.choice(users)
    visible, number = [], rng.randrange(len(user.operands))
    while op.parent is not None:
        visible += op.parent.args
        while op.prev_op is not None:
            visible += (op := op.prev_op).results
        op = op.parent_op()
    others = [value for value in visible if value is not user.operands[number]]
    alike = [value for value in others if value.type == user.operands[number].type]
    if not (choices := alike if alike and rng.random() < 0.75 else others):
        return text
    user.operands[number] = rng.choice(choices)
    return print_module(module, generic=True)


def change_type(rng, text):
    return _replace(rng, text, ELEMENT_TYPE, rng.choice(TYPES.split()), everywhere=True)


def change_attribute(rng, text):
    return _replace(rng, text, r"(?<=\w = )(?:\[[^\]\n]*\]|\w+<[^>\n]*>|[^,}\n%]+)", rng.choice(ATTRIBUTES))


def change_layout(rng, text):
    layout = rng.choice(["strided<[?]>", "strided<[0, -1]>", "strided<[?, 1], offset: 3>", '"x"', "1"])
    if not (types := re.findall(r"\b(?:tensor|memref)<[^<>]*(?=>)", text)):
        return text
    return text.replace(f"{(chosen := rng.choice(types))}>", f"{chosen}, {layout}>")


def swap_token(rng, text):
    pattern = rng.choice(KINDS)
    return _replace(rng, text, pattern, rng.choice(re.findall(pattern, text) or [""]), rng.random() < 0.15)


def change_list(rng, text):
    if not (items := re.findall(r", (?:[^,()\[\]{}<>\n]|<[^<>\n]*>)+", text)):
        return text
    item = rng.choice(items)
    return _replace(rng, text, re.escape(item), rng.choice(["", item * 2]), rng.random() < 0.5)


def drop_group(rng, text):
    return _replace(rng, text, r"(?<=\[)[^\[\]\n]+(?=\])|<?\{[^{}]*\}>?|\w+\([^()\n]*\)|[\d?]+x", "")


def move_line(rng, text):
    lines = text.split("\n")
    line = lines.pop(place := rng.randrange(len(lines)))
    for _ in range(rng.choice([0, 1, 1, 2])):
        lines.insert(max(0, place + rng.randint(-4, 4)), line)
    return "\n".join(lines)


def change_bytes(rng, text):
    start = rng.randrange(len(text) + 1)
    junk = rng.choice(["", *'"\\{}()<>[]%#!^@:,-x0\n\0é', "\udcff", "//", "loc("])
    return text[:start] + junk + text[start + rng.choice([0, 1, 1, 10]) :]


def truncate(rng, text):
    return text[: rng.randrange(len(text) + 1)]


CHANGES = {
    rewire: 7, change_number: 6, swap_token: 5, change_constant: 4, change_function: 4, change_type: 3,
    move_line: 3, change_attribute: 2, change_list: 2, drop_group: 2, change_layout: 1,
    change_bytes: 1, truncate: 1,
}  # fmt: skip


def mutant(seed):
    """The bytes of a damaged file, and the target to compile it for."""
    rng = random.Random(seed)
    with warnings.catch_warnings(action="ignore"):
        original, target = _pick_sample(rng)
    text = original
    while text == original or rng.random() < 0.1:
        text = rng.choices(list(CHANGES), CHANGES.values())[0](rng, text)
    if target is None or rng.random() < 0.1:
        target = rng.choice(list(LANGUAGES))
    return text.encode("utf-8", "surrogateescape"), target


# The check


class Hang(BaseException):
    """Not an Exception, so that no handler in the compiler takes it for bad input."""


@contextmanager
def _cpu_limit():
    def interrupt(*_):
        raise Hang(f"still running after {HANG_CPU_SECONDS} CPU seconds")

    previous = signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, HANG_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def outcome_of(data, target, through_api=False):
    """How far a file gets: "unread", "refused" or "emitted". Any other end is an exception."""
    with _cpu_limit(), warnings.catch_warnings(action="ignore"):
        try:
            module = parse_module(decode_text(data, "in.mlir"), "in.mlir")
        except Error as error:
            assert error.location is not None, f"no location: {error}"
            return "unread"
        print_module(module)
        emit = EMITTERS[LANGUAGES[target]].emit
        with suppress(Error):
            emit(module)
        try:
            if through_api:
                emitted = lower_and_emit(Request(data, "in.mlir", target, None, None)).emitted
            else:
                run_passes(module, [Lower(target=target)], verify_each=False)
                _require_valid(module)
                emitted = emit(module)
        except Error:
            return "refused"
        if emitted.language != "cpp":
            compile(emitted.source, "emitted.py", "exec")
        return "emitted"


def _require_valid(module):
    try:
        verify(module)
    except Error as error:
        raise AssertionError(f"lowering made invalid IR: {error.message}") from None


def outcome_of_seed(seed):
    return outcome_of(*mutant(seed), through_api=seed % 5 == 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", default="0:10000", metavar="FIRST:END")
    parser.add_argument("-o", dest="output", type=Path, help="a folder for the files that fail")
    options, counts = parser.parse_args(), Counter()
    for seed in range(*map(int, options.seeds.split(":"))):
        try:
            counts[outcome_of_seed(seed)] += 1
        except (Exception, Hang) as error:
            counts["FAILED"] += 1
            frames = traceback.extract_tb(error.__traceback__)
            place = next((frame for frame in frames[::-1] if "/tilewright/" in frame.filename), frames[-1])
            print(f"seed {seed}: {Path(place.filename).name}:{place.lineno}: {error!r:.200}", flush=True)
            if options.output is not None:
                data, target = mutant(seed)
                options.output.mkdir(parents=True, exist_ok=True)
                (options.output / f"{seed}.{target}.mlir").write_bytes(data)
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
    return bool(counts["FAILED"])


if __name__ == "__main__":
    sys.exit(main())
