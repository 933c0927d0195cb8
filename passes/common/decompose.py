"""Composite functions in terms of those that every target has."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import Number, bit_width, constant_of, type_name
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions
from tilewright.passes.edits.patterns import PatternSet, ScalarPattern

_EXPANDED_POWERS = range(-2, 5)
"""Each multiplication adds half an ulp, so beyond these the power function is the more accurate."""
_SMALLEST_NORMAL = {"f16": 2.0**-14, "bf16": 2.0**-126, "f32": 2.0**-126, "f64": 2.0**-1022}


@dataclass(frozen=True)
class Decompose(ModulePass):
    """Rewrites composite functions with simpler ones. Changes rounding.

    - `silu(x)` => `x * sigmoid(x)`; `gelu`, `gelu_tanh`, `relu` and `softplus` likewise.
    - `fpowi(x, 3)` and `powf(x, 3.0)` => `x * x * x`, for exponents from -2 to 4; other `fpowi` => `powf`.
    - `ceildivsi`, `ceildivui`, `ipowi`, `ctpop`, `ctlz`, `cttz`, `clampf`, `isnan`, `isinf`, `isfinite` and
      `isnormal` => plain arithmetic and comparisons.
    """

    name = "decompose"
    contract = Contract(Stage.ANY)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        patterns = PatternSet(PATTERNS)
        for function in functions(op):
            patterns.apply(function)


class _Formula:
    """Applies functions to values and to numbers, which take the type of `like`."""

    def __init__(self, build: Builder, like: SSAValue) -> None:
        self.build = build
        self.type = like.type

    def __call__(self, function: str, *arguments: SSAValue | Number) -> SSAValue:
        values = [a if isinstance(a, SSAValue) else self.build.constant(a, self.type) for a in arguments]
        return self.build.apply(function, *values)


class _Expand(ScalarPattern):
    """Replaces a function by a formula of its operands."""

    def __init__(self, function: str, formula: Callable[..., SSAValue | None]) -> None:
        self.functions, self._formula = (function,), formula
        super().__init__()

    def value(self, function: str, op: Operation, build: Builder) -> SSAValue | None:
        return self._formula(_Formula(build, op.operands[0]), *op.operands)


def _gelu(f: _Formula, x: SSAValue) -> SSAValue:
    return f("mulf", f("mulf", x, 0.5), f("addf", f("erf", f("mulf", x, math.sqrt(0.5))), 1.0))


def _gelu_tanh(f: _Formula, x: SSAValue) -> SSAValue:
    scale = 2 * math.sqrt(2 / math.pi)
    slope = f("addf", f("mulf", f("mulf", x, x), 0.044715 * scale), scale)
    return f("mulf", x, f("sigmoid", f("mulf", x, slope)))


def _softplus(f: _Formula, x: SSAValue) -> SSAValue:
    return f("addf", f("maximumf", x, 0.0), f("log1p", f("exp", f("negf", f("absf", x)))))


def _repeated_product(f: _Formula, multiply: str, x: SSAValue, exponent: int) -> SSAValue:
    if exponent == 0:
        return f.build.constant(1, f.type)
    result = x
    for bit in bin(exponent)[3:]:
        result = f(multiply, result, result)
        result = f(multiply, result, x) if bit == "1" else result
    return result


def _powf(f: _Formula, x: SSAValue, exponent: SSAValue) -> SSAValue | None:
    power = constant_of(exponent)
    if power is None or power not in _EXPANDED_POWERS:
        return None
    # Inverting first keeps a tiny result from passing through an overflow.
    return _repeated_product(f, "mulf", f("divf", 1.0, x) if power < 0 else x, abs(int(power)))


def _fpowi(f: _Formula, x: SSAValue, exponent: SSAValue) -> SSAValue:
    if (expanded := _powf(f, x, exponent)) is not None:
        return expanded
    # The sign comes from the integer, whose parity the conversion to a float may lose.
    magnitude = f("powf", f("absf", x), f.build.apply("sitofp", exponent, to=f.type))
    whole = _Formula(f.build, exponent)
    return f(
        "select", whole("cmpi.ne", whole("andi", exponent, 1), 0), f("copysign", magnitude, x), magnitude
    )


def _ipowi(f: _Formula, x: SSAValue, exponent: SSAValue) -> SSAValue:
    if isinstance(power := constant_of(exponent), int) and power >= 0:
        return _repeated_product(f, "muli", x, power)
    result, square = f.build.constant(1, f.type), x
    for bit in range(bit_width(f.type) - 1):
        result = f(
            "select", f("cmpi.ne", f("andi", exponent, 1 << bit), 0), f("muli", result, square), result
        )
        square = f("muli", square, square)
    is_unit = f("ori", f("cmpi.eq", x, 1), f("cmpi.eq", x, -1))
    return f("select", f("ori", f("cmpi.sge", exponent, 0), is_unit), result, 0)


def _ceildivsi(f: _Formula, a: SSAValue, b: SSAValue) -> SSAValue:
    rest, quotient = f("remsi", a, b), f("divsi", a, b)
    rounds_up = f("andi", f("cmpi.ne", rest, 0), f("cmpi.sge", f("xori", rest, b), 0))
    return f("select", rounds_up, f("addi", quotient, 1), quotient)


def _ceildivui(f: _Formula, a: SSAValue, b: SSAValue) -> SSAValue:
    quotient = f("divui", a, b)
    return f("select", f("cmpi.ne", f("remui", a, b), 0), f("addi", quotient, 1), quotient)


def _doubling_shifts(f: _Formula) -> list[int]:
    return [1 << step for step in range(bit_width(f.type).bit_length() - 1)]


def _ctpop(f: _Formula, x: SSAValue) -> SSAValue:
    for shift in _doubling_shifts(f):
        low_halves = (2 ** bit_width(f.type) - 1) // (2**shift + 1)
        x = f("addi", f("andi", x, low_halves), f("andi", f("shrui", x, shift), low_halves))
    return x


def _ctlz(f: _Formula, x: SSAValue) -> SSAValue:
    for shift in _doubling_shifts(f):
        x = f("ori", x, f("shrui", x, shift))
    return _ctpop(f, f("xori", x, -1))


def _isfinite(f: _Formula, x: SSAValue) -> SSAValue:
    return f("cmpf.olt", f("absf", x), math.inf)


def _isnormal(f: _Formula, x: SSAValue) -> SSAValue:
    return f("andi", _isfinite(f, x), f("cmpf.oge", f("absf", x), _SMALLEST_NORMAL[type_name(f.type)]))


PATTERNS = (
    _Expand("silu", lambda f, x: f("mulf", x, f("sigmoid", x))),
    _Expand("gelu", _gelu),
    _Expand("gelu_tanh", _gelu_tanh),
    _Expand("relu", lambda f, x: f("select", f("cmpf.ugt", x, 0.0), x, 0.0)),
    _Expand("softplus", _softplus),
    _Expand("powf", _powf),
    _Expand("fpowi", _fpowi),
    _Expand("ipowi", _ipowi),
    _Expand("ceildivsi", _ceildivsi),
    _Expand("ceildivui", _ceildivui),
    _Expand("clampf", lambda f, x, low, high: f("maximumf", f("minimumf", x, high), low)),
    _Expand("isnan", lambda f, x: f("cmpf.uno", x, x)),
    _Expand("isinf", lambda f, x: f("cmpf.oeq", f("absf", x), math.inf)),
    _Expand("isfinite", _isfinite),
    _Expand("isnormal", _isnormal),
    _Expand("ctpop", _ctpop),
    _Expand("ctlz", _ctlz),
    _Expand("cttz", lambda f, x: _ctpop(f, f("andi", f("xori", x, -1), f("subi", x, 1)))),
)
