"""Elementwise ops, with PyTorch's type promotion and what it defines beyond MLIR."""

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import torch

from tilewright.builder import Scalar, Size, apply, maximum, minimum, where
from tilewright.pytorch.dtypes import ELEMENTS, DType, Number, Real, cast, number, working
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.values import Context, Index, Value

Operand = Value | Number
Formula = Callable[..., Scalar]
_SMALL_POWERS = range(-8, 9)


def _with_prims(names: str) -> str:
    return " ".join(f"{name} prims.{name}" for name in names.split())


def rounded(c: Context, x: Operand, at: Index, dtype: DType) -> Scalar:
    """An operand as `dtype` holds it, in the working type."""
    value = c.get(x, at, dtype)
    if isinstance(x, Value) or not dtype.is_floating_point:
        return value
    return cast(cast(value, working(dtype), dtype), dtype, working(dtype))


def _operand(
    c: Context, x: Operand, at: Index, wide_on_cpu: bool = False, wide_on_gpu: bool = False
) -> Scalar:
    """Beside a half tensor, some of eager's kernels take a number or a 0-d CPU tensor without rounding it."""
    is_number = not isinstance(x, Value) or (x.rank == 0 and x.is_on_cpu)
    if is_number and c.dtype.is_floating_point and (wide_on_cpu if c.device == "cpu" else wide_on_gpu):
        return c.get(x, at, working(c.dtype))
    return rounded(c, x, at, c.dtype)


def elementwise(names: str) -> Callable[[Formula], Formula]:
    """Registers a formula whose operands all take the type of the result. An absent one is `None`."""

    def register(formula: Formula) -> Formula:
        @lowers(names)
        def lower(c: Context, *operands: Operand | None, **options: Any) -> Value:
            return c.compute(
                lambda at: formula(*(x if x is None else _operand(c, x, at) for x in operands), **options)
            )

        return formula

    return register


_NAMED_ALIKE = (
    "sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan atan2 "
    "asinh acosh atanh erf erfc sigmoid silu copysign"
)
for _name in _NAMED_ALIKE.split():
    elementwise(_with_prims(_name))(functools.partial(apply, _name))
_PLAIN: dict[str, Formula] = {
    "neg": operator.neg, "abs": abs, "reciprocal": lambda x: 1 / x, "maximum": maximum, "minimum": minimum,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
    "bitwise_not": operator.invert,
}  # fmt: skip
for _name, _formula in _PLAIN.items():
    elementwise(_with_prims(_name))(_formula)
elementwise("prims.fma")(functools.partial(apply, "fma"))
elementwise("max.other")(maximum)
elementwise("min.other")(minimum)


def _rounding(function: str, x: Scalar) -> Scalar:
    return apply(function, x) if x.is_float else x


for _name, _function in {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "round": "roundeven"}.items():
    elementwise(f"{_name}.default prims.{_name}")(functools.partial(_rounding, _function))


@elementwise("round.decimals")
def _round_to(x: Scalar, decimals: int) -> Scalar:
    # An infinite scale makes every result NaN, as in eager.
    scale = 10.0 ** abs(decimals) if abs(decimals) <= sys.float_info.max_10_exp else math.inf
    return apply("roundeven", x * scale) / scale if decimals >= 0 else apply("roundeven", x / scale) * scale


def _times(x: Scalar, y: Scalar) -> Scalar:
    return x & y if x.dtype == "i1" else x * y


@lowers(_with_prims("mul"))
def _product(c: Context, x: Operand, y: Operand) -> Value:
    return c.compute(
        lambda at: _times(
            _operand(c, x, at, wide_on_gpu=True), _operand(c, y, at, wide_on_cpu=True, wide_on_gpu=True)
        )
    )


def _sum_or_difference(subtracts: bool) -> Callable[..., Value]:
    def lower(c: Context, x: Operand, y: Operand, alpha: Number = 1) -> Value:
        def element(at: Index) -> Scalar:
            left, right = (_operand(c, side, at, wide_on_gpu=True) for side in (x, y))
            if not isinstance(alpha, int | float) or alpha != 1:
                right = _times(right, _operand(c, alpha, at, wide_on_gpu=True))
            return left - right if subtracts else left | right if left.dtype == "i1" else left + right

        return c.compute(element)

    return lower


lowers(_with_prims("add"))(_sum_or_difference(False))
lowers(_with_prims("sub"))(_sum_or_difference(True))


def _truncated_remainder(x: Scalar, y: Scalar) -> Scalar:
    return apply("remf" if x.is_float else "remsi", x, y)


def _floored_remainder(x: Scalar, y: Scalar) -> Scalar:
    rest = _truncated_remainder(x, y)
    return where((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


def _floored_quotient(x: Scalar, y: Scalar) -> Scalar:
    if not x.is_float:
        return x // y
    # As in Python, from the exact remainder: `floor(x / y)` is off by one where the division rounds up.
    rest = apply("remf", x, y)
    exact = (x - rest) / y
    exact = where((rest != 0) & ((rest < 0) ^ (y < 0)), exact - 1, exact)
    whole = apply("floor", exact)
    whole = where(exact - whole > 0.5, whole + 1, whole)
    return where(y == 0, x / y, where(exact == 0, apply("copysign", exact, x / y), whole))


def _truncated_quotient(x: Scalar, y: Scalar) -> Scalar:
    return apply("trunc", x / y) if x.is_float else apply("divsi", x, y)


def _divide(c: Context, formula: Formula, x: Operand, y: Operand) -> Value:
    def element(at: Index) -> Scalar:
        is_quotient = formula not in (_floored_remainder, _truncated_remainder)
        dividend = _operand(c, x, at)
        divisor = _operand(c, y, at, wide_on_cpu=is_quotient, wide_on_gpu=is_quotient)
        if not divisor.is_float and c.device == "cpu":
            c.f.require(divisor != 0, "ZeroDivisionError")
        return formula(dividend, divisor)

    return c.compute(element)


@lowers("div true_divide prims.div")
def _quotient(c: Context, x: Operand, y: Operand, rounding_mode: str | None = None) -> Value:
    exact = operator.truediv if c.dtype.is_floating_point else _truncated_quotient
    formulas = {None: exact, "floor": _floored_quotient, "trunc": _truncated_quotient}
    return _divide(c, formulas[rounding_mode], x, y)


lowers("floor_divide")(lambda c, x, y: _divide(c, _floored_quotient, x, y))
lowers(_with_prims("remainder"))(lambda c, x, y: _divide(c, _floored_remainder, x, y))
lowers(_with_prims("fmod"))(lambda c, x, y: _divide(c, _truncated_remainder, x, y))


@lowers(
    _with_prims("pow"),
    when=lambda x, y: torch.bool not in (getattr(x, "dtype", None), getattr(y, "dtype", None)),
)
def _power(c: Context, x: Operand, y: Operand) -> Value:
    def exponent(at: Index) -> Scalar:
        # A whole exponent that is plainly a constant becomes a product.
        return (
            c.get(y, at, c.dtype) if isinstance(y, int | float) and y in _SMALL_POWERS else _operand(c, y, at)
        )

    def element(at: Index) -> Scalar:
        base = _operand(c, x, at)
        if isinstance(y, float) and abs(y) == 0.5:
            return apply("sqrt" if y > 0 else "rsqrt", base)
        return apply("powf" if base.is_float else "ipowi", base, exponent(at))

    return c.compute(element)


@elementwise("bitwise_left_shift __lshift__ prims.shift_left")
def _shift_left(x: Scalar, count: Scalar) -> Scalar:
    bits = int(x.dtype[1:])
    return where(apply("cmpi.ult", count, bits), apply("shli", x, count & bits - 1), 0)


@elementwise("bitwise_right_shift __rshift__ prims.shift_right_arithmetic")
def _shift_right(x: Scalar, count: Scalar) -> Scalar:
    return apply("shrsi", x, apply("minui", count, int(x.dtype[1:]) - 1))


@elementwise(_with_prims("sign") + " sgn")
def _sign(x: Scalar) -> Scalar:
    return x if x.dtype == "i1" else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@elementwise("relu")
def _relu(x: Scalar) -> Scalar:
    return where(x < 0, 0, x)


@elementwise("gelu")
def _gelu(x: Scalar, approximate: str) -> Scalar:
    return apply("gelu_tanh" if approximate == "tanh" else "gelu", x)


@elementwise("clamp")
def _clamp(x: Scalar, low: Scalar | None, high: Scalar | None) -> Scalar:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


elementwise("clamp_min")(maximum)
elementwise("clamp_max")(minimum)
elementwise(_with_prims("fmax"))(lambda x, y: apply("maxnumf", x, y) if x.is_float else maximum(x, y))
elementwise(_with_prims("fmin"))(lambda x, y: apply("minnumf", x, y) if x.is_float else minimum(x, y))


@elementwise(_with_prims("hypot"))
def _hypot(x: Scalar, y: Scalar) -> Scalar:
    large, small = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    ratio = where(large == 0, 0, small / large)
    return where(apply("isinf", x) | apply("isinf", y), math.inf, large * apply("sqrt", ratio * ratio + 1))


@lowers(_with_prims("nextafter"))
def _next_after(c: Context, x: Value, y: Value) -> Value:
    element, integer = ELEMENTS[c.dtype], f"i{8 * c.dtype.itemsize}"

    def neighbour(at: Index) -> Scalar:
        start, goal = x.get(at, c.dtype), y.get(at, c.dtype)
        bits, goal_bits = (apply("bitcast", value.to(element), to=integer) for value in (start, goal))
        stepped = where((start < goal) == (start > 0), bits + 1, bits - 1)
        smallest = goal_bits & -(1 << 8 * c.dtype.itemsize - 1) | 1
        moved = where(start == goal, goal_bits, where(start == 0, smallest, stepped))
        return where(apply("cmpf.uno", start, goal), math.nan, apply("bitcast", moved, to=element))

    return c.compute(neighbour)


def common_type(*operands: Operand) -> DType:
    def stand_in(x: Operand) -> Any:
        if isinstance(x, Value):
            return torch.empty([1] * min(x.rank, 1), dtype=x.dtype, device="meta")
        return x.kind() if isinstance(x, Real) else 0 if isinstance(x, Scalar) else x

    return torch.result_type(*map(stand_in, operands))


def _compare(relation: Formula, c: Context, x: Operand, y: Operand) -> Value:
    dtype = common_type(x, y)
    return c.compute(lambda at: relation(rounded(c, x, at, dtype), rounded(c, y, at, dtype)))


for _name in ["eq", "ne", "lt", "le", "gt", "ge"]:
    lowers(_with_prims(_name))(functools.partial(_compare, getattr(operator, _name)))
for _name in ("and", "or", "xor", "not"):
    elementwise(f"logical_{_name}")(_PLAIN[f"bitwise_{_name}"])


def _classify(function: str, of_integers: bool, c: Context, x: Value) -> Value:
    is_float = x.dtype.is_floating_point
    return c.compute(lambda at: apply(function, x.get(at)) if is_float else c.f.scalar(of_integers, "i1"))


for _name, _of_integers in {"isnan": False, "isinf": False, "isfinite": True}.items():
    lowers(_with_prims(_name))(functools.partial(_classify, _name, _of_integers))


@lowers(_with_prims("signbit"))
def _signbit(c: Context, x: Value) -> Value:
    return c.compute(lambda at: (apply("copysign", 1.0, v) if (v := x.get(at)).is_float else v) < 0)


@lowers("where.self prims.where")
def _where(c: Context, condition: Value, x: Operand, y: Operand) -> Value:
    return c.compute(lambda at: where(condition.get(at, torch.bool), *(_exact(c, v, at) for v in (x, y))))


def _exact(c: Context, x: Operand, at: Index) -> Scalar:
    """An operand in the type of the result, with no detour through the working type."""
    return cast(x.broadcast(at), x.dtype, c.dtype) if isinstance(x, Value) else number(c.f, x, c.dtype)


def _stays_on_device(x: Any, *_: Any, device: Any = None, pin_memory: bool | None = None, **__: Any) -> bool:
    return not pin_memory and (device is None or torch.device(device).type == x.device.type)


@lowers(
    "_to_copy clone lift_fresh_copy prims.convert_element_type prims.clone prims.copy_strided",
    when=_stays_on_device,
)
def _convert(c: Context, x: Value, *_: Any, **__: Any) -> Value:
    return c.compute(lambda at: _exact(c, x, at))


@lowers("copy fill prims.fill")
def _overwrite(c: Context, _: Value, source: Operand, *__: Any) -> Value:
    return c.compute(lambda at: _exact(c, source, at))


def _not_pinned(*_: Any, pin_memory: bool | None = None, **__: Any) -> bool:
    return not pin_memory


@lowers("full full_like", when=_not_pinned)
def _full(c: Context, _: Any, value: Number, **__: Any) -> Value:
    return c.compute(lambda at: number(c.f, value, c.dtype))


lowers("scalar_tensor prims.scalar_tensor", when=_not_pinned)(lambda c, value, **_: _full(c, None, value))
lowers(
    "empty empty_strided empty_permuted prims.empty_strided prims.empty_permuted _efficientzerotensor",
    _not_pinned,
)(lambda c, *_, **__: _full(c, None, 0))


@lowers("prims.iota")
def _iota(c: Context, length: Any, start: Size, step: Size, **_: Any) -> Value:
    return c.compute(lambda at: c.f.scalar(at[0] * step + start, "index"))
