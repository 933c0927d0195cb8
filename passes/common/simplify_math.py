"""Cheaper forms of common formulas."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import constant_of, definition
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.patterns import PatternSet, ScalarPattern

_EXTREME = 2.0**100
"""A constant factor from here on is left alone, since doubling it could overflow."""


@dataclass(frozen=True)
class SimplifyMath(ModulePass):
    """Rewrites formulas in `tix` kernels into cheaper ones. Changes rounding; special values stay right.

    - `1 / (1 + exp(-x))` => `sigmoid(x)`, and `x / (1 + exp(-x))` => `x * sigmoid(x)`.
    - `1 + tanh(x)` => `2 * sigmoid(2 * x)`, which also loses no digits near -1. A factor 0.5 cancels the 2.

    `lower` runs it ahead of `fuse`, where a kernel is one op of the source. An op then has the same value in
    every kernel that it lands in.
    """

    name = "simplify-math"
    contract = Contract(Stage.TIX)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            PatternSet(PATTERNS).apply(function)
            remove_dead_code(function.body.block)


def _beside(value: SSAValue, function: str, number: float) -> SSAValue | None:
    """`x`, if `value` is the commutative `function` of `x` and `number`."""
    name, arguments = definition(value)
    numbers = [constant_of(argument) for argument in arguments]
    return arguments[1 - numbers.index(number)] if name == function and number in numbers else None


def _argument(value: SSAValue | None, function: str) -> SSAValue | None:
    name, arguments = (None, ()) if value is None else definition(value)
    return arguments[0] if name == function else None


def _scaled(build: Builder, value: SSAValue, factor: float) -> SSAValue:
    """`value * factor` for a power of two, folded into a constant factor that is already there."""
    name, arguments = definition(value)
    for side in (0, 1) if name == "mulf" else ():
        if (number := constant_of(arguments[side])) is not None and abs(number) < _EXTREME:
            value, factor = arguments[1 - side], number * factor
            break
    return build.apply("mulf", value, build.constant(factor, value.type))


class _KernelPattern(ScalarPattern):
    def replacement(self, op: Operation, build: Builder) -> Sequence[SSAValue] | None:
        return None if tix.enclosing_kernel(op) is None else super().replacement(op, build)


class _TanhToSigmoid(_KernelPattern):
    functions = ("addf",)

    def value(self, function: str, op: Operation, build: Builder) -> SSAValue | None:
        x = _argument(_beside(op.results[0], "addf", 1.0), "tanh")
        if x is None:
            return None
        sigmoid = build.apply("sigmoid", _scaled(build, x, 2.0))
        return build.apply("mulf", sigmoid, build.constant(2.0, x.type))


class _HalveDoubledSigmoid(_KernelPattern):
    functions = ("mulf",)

    def value(self, function: str, op: Operation, build: Builder) -> SSAValue | None:
        for doubled, other in (op.operands, op.operands[::-1]):
            sigmoid = _beside(doubled, "mulf", 2.0)
            if sigmoid is not None and _argument(sigmoid, "sigmoid") is not None:
                if constant_of(other) == 0.5:
                    return sigmoid
                if (x := _beside(other, "mulf", 0.5)) is not None:
                    return build.apply("mulf", x, sigmoid)
        return None


class _QuotientToSigmoid(_KernelPattern):
    functions = ("divf",)

    def value(self, function: str, op: Operation, build: Builder) -> SSAValue | None:
        dividend, divisor = op.operands
        exponent = _argument(_beside(divisor, "addf", 1.0), "exp")
        x = _argument(exponent, "negf")
        if exponent is not None and constant_of(dividend) == 1.0:
            return build.apply("sigmoid", x or build.apply("negf", exponent))
        return build.apply("mulf", x, build.apply("sigmoid", x)) if x is dividend else None


PATTERNS = (_TanhToSigmoid(), _HalveDoubledSigmoid(), _QuotientToSigmoid())
