"""Coordinates that a program computes in floating point, although they are exact there."""

from xdsl.ir import SSAValue

from tilewright.dialects.common.scalar import bit_width, constant_of, definition, signed_range, type_name
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis

_EXACT_BELOW = {"f32": 2**24, "f64": 2**53}
_FINEST_STEP = 2**10
_DEEPEST = 8


def truncated(value: SSAValue, result: SSAValue, analysis: IndexAnalysis) -> Expr | None:
    """What `result = fptosi value` gives, if no rounding went into `value` and it is not negative."""
    fraction = _fraction(value, analysis, _DEEPEST)
    if fraction is None or not analysis.nonnegative(fraction[0]) or bit_width(result.type) == 1:
        return None
    whole = analysis.floordiv(*fraction)
    return whole if whole.range[1] <= signed_range(result.type)[1] else None


def _fraction(value: SSAValue, analysis: IndexAnalysis, depth: int) -> tuple[Expr, int] | None:
    """A numerator and a power of two below it."""
    function, arguments = definition(value)
    numerator, denominator = None, 1
    if (number := constant_of(value)) is not None:
        if abs(number) < _EXACT_BELOW["f64"]:
            whole, denominator = number.as_integer_ratio()
            numerator = Expr.of(whole)
    elif function == "sitofp" and bit_width(arguments[0].type) > 1:
        numerator = analysis.expr(arguments[0])
    elif function in ("addf", "subf", "mulf") and depth:
        left = _fraction(arguments[0], analysis, depth - 1)
        right = left and _fraction(arguments[1], analysis, depth - 1)
        if left and right and function == "mulf":
            numerator, denominator = left[0] * right[0], left[1] * right[1]
        elif left and right:
            denominator = max(left[1], right[1])
            first, second = (part * (denominator // below) for part, below in (left, right))
            numerator = first + second if function == "addf" else first - second
    limit = _EXACT_BELOW.get(type_name(value.type), 0)
    if numerator is None or denominator > _FINEST_STEP or max(map(abs, numerator.range)) >= limit:
        return None
    return numerator, denominator
