"""Coordinates that a program computes in floating point, although they are exact there."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilewright.dialects.common.scalar import bit_width, constant_of, definition, signed_range, type_name
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis

_EXACT_BELOW = {"f32": 2**24, "f64": 2**53}
_FINEST_STEP = 2**10
"""The largest denominator."""
_DEEPEST = 8
"""How many ops are followed back from the cast."""
_EXACT = ("addf", "subf", "mulf", "fma", "maximumf", "minimumf", "floor")
Fraction = tuple[Expr, int]
"""A numerator and a power of two below it."""


def truncated(value: SSAValue, result: SSAValue, analysis: IndexAnalysis) -> Expr | None:
    """What `result = fptosi value` gives, if no rounding went into `value` and it is not negative."""
    fraction = _fraction(value, analysis, _DEEPEST)
    if fraction is None or not analysis.nonnegative(fraction[0]) or bit_width(result.type) == 1:
        return None
    whole = analysis.floordiv(*fraction)
    return whole if whole.range[1] <= signed_range(result.type)[1] else None


def _fraction(value: SSAValue, analysis: IndexAnalysis, depth: int) -> Fraction | None:
    function, arguments = definition(value)
    numerator, denominator = None, 1
    if (number := constant_of(value)) is not None:
        if abs(number) < _EXACT_BELOW["f64"]:
            whole, denominator = number.as_integer_ratio()
            numerator = Expr.of(whole)
    elif function == "sitofp" and bit_width(arguments[0].type) > 1:
        numerator = analysis.expr(arguments[0])
    elif function in _EXACT and depth:
        parts = [part for argument in arguments if (part := _fraction(argument, analysis, depth - 1))]
        if len(parts) == len(arguments):
            numerator, denominator = _combined(function, parts, analysis)
    limit = _EXACT_BELOW.get(type_name(value.type), 0)
    if numerator is None or denominator > _FINEST_STEP or max(map(abs, numerator.range)) >= limit:
        return None
    return numerator, denominator


def _combined(function: str, parts: Sequence[Fraction], analysis: IndexAnalysis) -> Fraction:
    if function == "floor":
        return analysis.floordiv(*parts[0]), 1
    if function == "fma":
        return _combined("addf", [_combined("mulf", parts[:2], analysis), parts[2]], analysis)
    if function == "mulf":
        return parts[0][0] * parts[1][0], parts[0][1] * parts[1][1]
    denominator = max(below for _, below in parts)
    first, second = (part * (denominator // below) for part, below in parts)
    if function in ("addf", "subf"):
        return first + second if function == "addf" else first - second, denominator
    return (analysis.maximum if function == "maximumf" else analysis.minimum)(first, second), denominator
