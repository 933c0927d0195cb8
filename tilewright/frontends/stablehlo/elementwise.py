"""StableHLO's elementwise ops on scalars. An integer holds the bits of an unsigned or fp8 value."""

import math
import operator
from collections.abc import Callable, Sequence

from tilewright.dialects.common.scalar import words
from tilewright.element_types import held_as
from tilewright.frontends.builder.values import Scalar, apply, ordinal, where
from tilewright.frontends.stablehlo.program import Op

COMBINERS = {
    "add": ("addf", "addi", "addi", "ori"),
    "multiply": ("mulf", "muli", "muli", "andi"),
    "maximum": ("maximumf", "maxsi", "maxui", "ori"),
    "minimum": ("minimumf", "minsi", "minui", "andi"),
    **{name: (f"{name}i",) * 4 for name in ("and", "or", "xor")},
}
"""For floats, signed and unsigned integers, and booleans."""
UNARY_FUNCTIONS = words(
    "acos acosh asin asinh atan atanh cbrt ceil cosh erf erfc floor log rsqrt sinh sqrt tan tanh"
)
_FUNCTIONS = {
    **{name: name for name in (*UNARY_FUNCTIONS, "atan2")},
    "cosine": "cos", "sine": "sin", "exponential": "exp", "exponential_minus_one": "expm1",
    "log_plus_one": "log1p", "logistic": "sigmoid", "is_finite": "isfinite", "popcnt": "ctpop",
    "round_nearest_afz": "round", "round_nearest_even": "roundeven", "count_leading_zeros": "ctlz",
    "shift_left": "shli", "shift_right_logical": "shrui", "shift_right_arithmetic": "shrsi",
}  # fmt: skip
_MANTISSAS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}


def width_of(element: str) -> int:
    return int(held_as(element).lstrip("bfi"))


def is_float(element: str) -> bool:
    return "f" in element


def is_unsigned(element: str) -> bool:
    return element.startswith("u") or element == "i1"


def combiner_for(name: str, element: str) -> str:
    return COMBINERS[name][0 if is_float(element) else 3 if element == "i1" else 1 + is_unsigned(element)]


def convert(x: Scalar, source: str, target: str) -> Scalar:
    """A float that an integer cannot hold saturates, and NaN gives 0."""
    if source == target:
        return x
    if source.startswith("f8"):
        return convert(x.decoded(source), "f32", target)
    if target.startswith("f8"):
        return convert(x, source, "f64" if width_of(source) == 64 else "f32").encoded(target)
    if not is_float(source) or is_float(target) or target == "i1":
        return x.to(held_as(target), unsigned=is_unsigned(source))
    x, width = x if source == "f64" else x.to("f32"), width_of(target)
    least, end = (0, 2**width) if is_unsigned(target) else (-(2 ** (width - 1)), 2 ** (width - 1))
    inside = where(x == x, where((x > least) & (x < float(end)), x, float(least)), 0.0)
    whole = apply("fptoui" if target in ("ui32", "ui64") else "fptosi", inside, to=f"i{max(32, width)}")
    return where(x >= float(end), end - 1, whole.to(held_as(target)))


def _compare(op: Op, element: str, a: Scalar, b: Scalar) -> Scalar:
    direction = op.word("comparison_direction").lower()
    if a.is_float and op.word("compare_type") == "TOTALORDER":
        a, b = ordinal(a), ordinal(b)
    if is_unsigned(element) and direction not in ("eq", "ne"):
        return apply(f"cmpi.u{direction}", a, b)
    result: Scalar = getattr(operator, direction)(a, b)
    return result


def _divide(op: Op, element: str, a: Scalar, b: Scalar) -> Scalar:
    return (
        a / b if a.is_float else where(b == 0, -1, apply("divui" if is_unsigned(element) else "divsi", a, b))
    )


def _remainder(op: Op, element: str, a: Scalar, b: Scalar) -> Scalar:
    if a.is_float:
        return apply("remf", a, b)
    return where(b == 0, a, apply("remui" if is_unsigned(element) else "remsi", a, b))


def _power(op: Op, element: str, a: Scalar, b: Scalar) -> Scalar:
    if not is_unsigned(element):
        return apply("powf" if a.is_float else "ipowi", a, b)
    # The exponent's top bit makes an even base 0, and changes nothing for an odd one.
    return where((b < 0) & (a & 1 == 0), 0, apply("ipowi", a, b & 2 ** (width_of(element) - 1) - 1))


def _sign(op: Op, element: str, x: Scalar) -> Scalar:
    if x.is_float:
        return where(apply("cmpf.one", x, 0.0), apply("copysign", 1.0, x), x)
    return (x != 0).to(x.dtype) if is_unsigned(element) else where(x < 0, -1, (x > 0).to(x.dtype))


def _clamp(op: Op, element: str, low: Scalar, x: Scalar, high: Scalar) -> Scalar:
    return apply(combiner_for("minimum", element), apply(combiner_for("maximum", element), x, low), high)


def _reduce_precision(op: Op, element: str, x: Scalar) -> Scalar:
    width, mantissa = width_of(x.dtype), _MANTISSAS[x.dtype]
    exponent, kept_exponent = width - 1 - mantissa, op.integer("exponent_bits")
    bits = apply("bitcast", x, to=f"i{width}")
    if (dropped := mantissa - op.integer("mantissa_bits")) > 0:
        bits = (bits + (apply("shrui", bits, dropped) & 1) + (2 ** (dropped - 1) - 1)) & -(2**dropped)
    if kept_exponent < exponent:
        bias, reach = 2 ** (exponent - 1) - 1, 2 ** (kept_exponent - 1) - 1
        infinity, sign = (2**exponent - 1) << mantissa, bits & -(2 ** (width - 1))
        scale = bits & infinity
        bits = where(scale > (bias + reach) << mantissa, sign | infinity, bits)
        bits = where(scale <= (bias - reach) << mantissa, sign, bits)
    return where(x == x, apply("bitcast", bits, to=x.dtype), x if op.integer("mantissa_bits") else math.nan)


def _by_name(op: Op, element: str, *operands: Scalar) -> Scalar:
    name = op.name.partition(".")[2]
    return apply(_FUNCTIONS.get(name) or combiner_for(name, element), *operands)


ELEMENTWISE: dict[str, Callable[..., Scalar]] = {
    **dict.fromkeys([*_FUNCTIONS, *COMBINERS], _by_name),
    "abs": lambda op, element, x: x if is_unsigned(element) else abs(x),
    "negate": lambda op, element, x: -x,
    "not": lambda op, element, x: ~x,
    "subtract": lambda op, element, a, b: a - b,
    "compare": _compare,
    "divide": _divide,
    "remainder": _remainder,
    "power": _power,
    "sign": _sign,
    "clamp": _clamp,
    "reduce_precision": _reduce_precision,
}


def evaluate(op: Op, elements: Sequence[str], operands: Sequence[Scalar]) -> Scalar:
    name, element, result = op.name.partition(".")[2], elements[-1], op.types[0].element
    if name == "select":
        return where(*operands)
    if name == "convert":
        return convert(operands[0], element, result)
    if not element.startswith("f8"):
        return ELEMENTWISE[name](op, element, *operands)
    wide = ELEMENTWISE[name](op, "f32", *(x.decoded(element) for x in operands))
    return wide.encoded(result) if wide.is_float else wide


NAMES = frozenset({*ELEMENTWISE, "select", "convert"})
