"""Writes `vec` programs that batch many cases, and runs them at each stage of the CPU back end."""

import functools
import itertools
import platform
import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest

import tilewright
from support import as_tuple, needs_isa, qemu, run_pipeline
from tilewright.dialects.common.scalar import CASTS, OP_NAMES
from tilewright.lowering.emit.cpp import emit_cpp
from tilewright.runtime.cpu import CpuExecutable
from tilewright.targets import cpu

DTYPES = {
    "i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64, "index": np.int64,
    "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64,
}  # fmt: skip
ISAS = ("scalar", "avx2", "avx512", "neon")
BACK_ENDS = [
    pytest.param(("scalar", False), id="scalar"),
    *(pytest.param((isa, False), id=isa, marks=needs_isa(isa)) for isa in ISAS[1:]),
    *(pytest.param((isa, True), id=f"{isa}-emulated") for isa in ISAS[1:]),
    pytest.param(("neon", "qemu"), id="neon-qemu", marks=qemu.needs_qemu),
]


def shaped(element, lanes):
    return f"vector<{lanes}x{element}>" if lanes else element


class Program:
    """One function. Each case writes a labelled row of the result that has its element type."""

    def __init__(self, row_length):
        self.row_length = row_length
        self.arguments = []
        self.labels = {}
        self.types = {}
        self._parameters, self._constants, self._lines = [], {}, []
        self._numbers = itertools.count()

    def fresh(self, type_):
        name = f"%v{next(self._numbers)}"
        self.types[name] = type_
        return name

    def line(self, text):
        self._lines.append(text)

    def op(self, text, type_):
        name = self.fresh(type_)
        self.line(f"{name} = {text}")
        return name

    def constant(self, number, type_="index"):
        if (str(number), type_) not in self._constants:
            self._constants[str(number), type_] = self.fresh(type_)
        return self._constants[str(number), type_]

    def argument(self, array, element=None):
        """A buffer, or an index when there is no element type."""
        name = self.fresh(f"memref<{len(array)}x{element}>" if element else "index")
        self._parameters.append(name)
        self.arguments.append(array)
        return name

    def element(self, value):
        return self.types[value].rstrip(">").replace("index", "inde_").split("x")[-1].replace("_", "x")

    def lanes(self, value):
        type_ = self.types[value]
        return int(type_[7:].split("x")[0]) if type_.startswith("vector") else 0

    def splat(self, value, lanes):
        type_ = shaped(self.types[value], lanes)
        return self.op(f"vec.splat {value} : {self.types[value]} -> {type_}", type_) if lanes else value

    def apply(self, function, *operands, to=None):
        name, _, predicate = function.partition(".")
        source = self.types[operands[-1]]
        result = shaped(to or ("i1" if predicate else self.element(operands[-1])), self.lanes(operands[-1]))
        suffix = f"{source} to {result}" if name in CASTS else source
        if name == "select":
            types = ", ".join(self.types[x] for x in operands)
            return self.op(f'"arith.select"({", ".join(operands)}) : ({types}) -> {result}', result)
        return self.op(
            f"{OP_NAMES[name]} {predicate + ', ' if predicate else ''}{', '.join(operands)} : {suffix}",
            result,
        )

    def _place(self, buffer, offset, offsets, mask):
        offset = self.constant(offset) if isinstance(offset, int) else offset
        steps = f" + {offsets} : {self.types[offsets]}" if offsets else ""
        return f"{buffer}[{offset}{steps}]" + (f" mask {mask} : {self.types[mask]}" if mask else "")

    def load(self, buffer, offset, lanes, mask=None, offsets=None):
        type_, name = shaped(self.element(buffer), lanes), "gather" if offsets else "load"
        place = self._place(buffer, offset, offsets, mask)
        return self.op(f"vec.{name} {place} from {self.types[buffer]} -> {type_}", type_)

    def store(self, value, buffer, offset, mask=None, offsets=None):
        place, name = self._place(buffer, offset, offsets, mask), "scatter" if offsets else "store"
        self.line(f"vec.{name} {value}, {place} of {self.types[value]} to {self.types[buffer]}")

    def shuffle(self, vectors, picks):
        type_, types = shaped(self.element(vectors[0]), len(picks)), ", ".join(self.types[x] for x in vectors)
        return self.op(
            f"vec.shuffle {', '.join(vectors)} {list(map(int, picks))} : {types} -> {type_}", type_
        )

    def row(self, label, element):
        """The buffer and offset of a new row, which starts as zeros."""
        rows, buffer = self.labels.setdefault(element, []), f"%out_{element}"
        self.types[buffer] = f"memref<?x{element}>"
        rows.append(label)
        return buffer, (len(rows) - 1) * self.row_length

    def record(self, label, value, offset=None, mask=None, offsets=None):
        buffer, start = self.row(label, self.element(value))
        start = start if offset is None else self.apply("addi", offset, self.constant(start))
        self.store(value, buffer, start, mask, offsets)

    def loop(self, stop, step):
        """Opens a loop, which `line("}")` closes. The interpreter runs a parallel one all at once."""
        task = self.fresh("index")
        self.line(
            f"vec.parallel ({task} < {self.constant(stop // step)}) threaded {self.constant(0, 'i1')} {{"
        )
        return self.apply("muli", task, self.constant(step))

    def text(self):
        body, self._lines = self._lines, []
        for element, rows in self.labels.items():
            buffer, size = f"%out_{element}", len(rows) * self.row_length
            self.line(f"{buffer} = tix.alloc({self.constant(size)}) : {self.types[buffer]}")
            zero = self.constant(0 if element.startswith("i") else 0.0, element)
            self.store(zero, buffer, self.loop(size, 1))
            self.line("}")
        setup, self._lines = self._lines, body
        results = [f"%out_{element}" for element in self.labels]
        types = ", ".join(self.types[result] for result in results)
        parameters = ", ".join(f"{name}: {self.types[name]}" for name in self._parameters)
        constants = [f"{name} = arith.constant {x} : {type_}" for (x, type_), name in self._constants.items()]
        ending = f"return {', '.join(results)} : {types}"
        return "\n".join(
            [f"func.func @cases({parameters}) -> ({types}) {{", *constants, *setup, *body, ending, "}"]
        )

    def rows_of(self, results):
        return {
            label: row
            for labels, result in zip(self.labels.values(), as_tuple(results), strict=True)
            for label, row in zip(labels, result.reshape(len(labels), -1), strict=True)
        }


@functools.cache
def legalized(text, isa):
    return run_pipeline(text, f"legalize-simd{{target={isa}}}")


def compiled(text, back_end):
    """Skips the rest of `lower`, which would fold many cases away."""
    isa, emulate = back_end
    emitted = emit_cpp(legalized(text, isa))
    if emulate == "qemu":
        return qemu.load(emitted, emitted.entries[0])
    return tilewright.Program(emitted.source, isa, CpuExecutable(emitted, emitted.entries[0], emulate), None)


def assert_no_warnings(source, compiler, isa, *flags):
    command = shutil.which(compiler) or shutil.which(f"{compiler}-19")
    if command is None:
        pytest.skip(f"{compiler} is not installed")
    if isa == "neon" and platform.machine() != "aarch64":
        if not qemu.IS_INSTALLED:
            pytest.skip(qemu.LACK)
        command, flags = (
            (qemu.COMPILER, flags) if compiler == "g++" else (command, [*flags, "--target=aarch64-linux-gnu"])
        )
    elif isa.startswith("avx") and platform.machine() != "x86_64":
        pytest.skip("this host's compilers have no x86 intrinsics")
    flags = [
        "-std=c++17",
        "-O2",
        "-Wall",
        "-Wextra",
        *flags,
        *cpu.ISAS[isa].flags,
    ]
    process = subprocess.run(
        [command, *flags, "-x", "c++", "-"], input=source, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr[:3000]) == (0, "")


def differences(actual, expected, ulps=0):
    """Where two arrays differ by more than `ulps`. All NaNs are alike, and the two zeros are not."""
    if expected.dtype.kind in "bi":
        return actual != expected
    with np.errstate(invalid="ignore"):
        bits = [x.view(f"i{x.itemsize}").astype(np.int64) for x in (actual, expected)]
        is_close = (np.abs(bits[0] - bits[1]) <= ulps) & (np.signbit(actual) == np.signbit(expected))
        is_close &= (actual == expected) | (np.isfinite(actual) & np.isfinite(expected))
        return ~np.where(np.isnan(expected), np.isnan(actual), is_close)
