"""What each elementwise function in `dialects/common/scalar.py` computes, on NumPy arrays.

- Integers wrap. Division and remainder by zero give 0, and so do over-wide left and logical shifts.
- Float functions are computed in f64 and rounded once.
- `fptosi` and `fptoui` out of range are unspecified; here they give 0.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.dtypes import Array, DType
from tilewright.reference.rounding import F32, F64, fused_multiply_add, round_float, round_integer

Function = Callable[..., Any]
_BOOL = np.dtype(np.bool_)


def evaluate(function: str, arguments: Sequence[Array], dtype: DType | None = None) -> Array:
    """Applies `function` ("addf", "cmpi.slt") with broadcasting. A cast needs its result type in `dtype`."""
    with np.errstate(all="ignore"):
        return np.asarray(implementation(function, dtype)(*map(np.asarray, arguments)))


def implementation(function: str, dtype: DType | None = None) -> Function:
    """`evaluate` for one function, for callers that silence NumPy's warnings themselves."""
    if function in _CASTS:
        assert dtype is not None, f"{function} needs a result type"
        cast = _CASTS[function]
        return lambda x: cast(x, dtype)
    return _FUNCTIONS[function]


def _signed(x: Array) -> Array:
    return -x.astype(np.int8) if x.dtype == _BOOL else x


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _wrap(x: Array, dtype: DType) -> Array:
    return np.asarray(x & 1 if dtype == _BOOL else x).astype(dtype, copy=False)


def _width(x: Array) -> int:
    return 1 if x.dtype == _BOOL else 8 * x.itemsize


def _on_integers(view: Function, function: Function) -> Function:
    return lambda *xs: _wrap(function(*map(view, xs)), xs[0].dtype)


def _on_doubles(function: Function) -> Function:
    return lambda *xs: round_float(np.asarray(function(*(x.astype(F64) for x in xs))), xs[0].dtype)


def _exactly(function: Function) -> Function:
    """For functions that f32 and f64 already round correctly."""
    widened = _on_doubles(function)
    return lambda *xs: function(*xs) if xs[0].itemsize > 2 else widened(*xs)


def _float_test(function: Function) -> Function:
    return lambda *xs: function(*(x if x.itemsize > 2 else x.astype(F32) for x in xs))


def _per_element(function: Callable[[float], float]) -> Function:
    return lambda x: np.asarray(np.frompyfunc(function, 1, 1)(x), F64)


def _truncating_divide(a: Array, b: Array) -> Any:
    return a // b + ((np.fmod(a, b) != 0) & ((a < 0) != (b < 0)))


def _ceiling_divide(a: Array, b: Array) -> Any:
    return a // b + (a % b != 0)


def _shift(view: Function, function: Function, saturates: bool = False) -> Function:
    def shift(x: Array, count: Array) -> Array:
        value, amount, width = view(x), _unsigned(count), _width(x)
        shifted = function(value, np.minimum(amount, width - 1).astype(value.dtype))
        return _wrap(shifted if saturates else np.where(amount < width, shifted, 0), x.dtype)

    return shift


def _integer_power(base: Array, exponent: Array) -> Any:
    power = np.power(_unsigned(base), _unsigned(exponent)).astype(base.dtype)
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, power)


def _float_power(base: Array, exponent: Array) -> Array:
    # The parity of a large exponent does not survive its conversion to f64.
    wide, exponent = base.astype(F64), _signed(exponent)
    magnitude = np.power(np.abs(wide), exponent.astype(F64))
    return round_float(np.where(exponent & 1, np.copysign(magnitude, wide), magnitude), base.dtype)


def _leading_zeros(x: Array) -> Array:
    smeared = _unsigned(x)
    for step in range(_width(x).bit_length() - 1):
        smeared = smeared | smeared >> (1 << step)
    return _wrap(_width(x) - np.bitwise_count(smeared), x.dtype)


def _trailing_zeros(x: Array) -> Array:
    bits = _unsigned(x)
    return _wrap(np.minimum(np.bitwise_count(~bits & (bits - 1)), _width(x)), x.dtype)


def _maximum(a: Array, b: Array, pick: Function = np.maximum) -> Any:
    return np.where(a == b, np.where(np.signbit(a), b, a), pick(a, b))


def _minimum(a: Array, b: Array, pick: Function = np.minimum) -> Any:
    return np.where(a == b, np.where(np.signbit(a), a, b), pick(a, b))


def _round_away(x: Array) -> Any:
    whole = np.trunc(x)
    return np.copysign(np.abs(whole) + (np.abs(x - whole) >= 0.5), x)


def _sigmoid(x: Array) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _is_normal(x: Array) -> Any:
    smallest = 2.0**-14 if x.dtype == np.float16 else 2.0**-1022 if x.dtype == F64 else 2.0**-126
    magnitude = np.abs(x.astype(F64))
    return (magnitude >= smallest) & (magnitude < np.inf)


def _float_to_integer(x: Array, dtype: DType, signed: bool) -> Array:
    whole, width = np.trunc(x.astype(F64)), 1 if dtype == _BOOL else 8 * dtype.itemsize
    low = -(2.0 ** (width - 1)) if signed else 0.0
    valid = np.where((whole >= low) & (whole < low + 2.0**width), whole, 0)
    return _wrap(valid.astype(np.int64 if signed else np.uint64), dtype)


_erfc = _per_element(math.erfc)

_CASTS: dict[str, Callable[[Array, DType], Array]] = {
    **dict.fromkeys(("extf", "truncf", "narrow"), round_float),
    **dict.fromkeys(("extsi", "trunci", "index_cast"), lambda x, to: _wrap(_signed(x), to)),
    **dict.fromkeys(("extui", "index_castui"), lambda x, to: _wrap(_unsigned(x), to)),
    "sitofp": lambda x, to: round_integer(_signed(x), to),
    "uitofp": lambda x, to: round_integer(_unsigned(x), to),
    "fptosi": lambda x, to: _float_to_integer(x, to, signed=True),
    "fptoui": lambda x, to: _float_to_integer(x, to, signed=False),
    "bitcast": lambda x, to: x.view(to),
}

_SIGNED: dict[str, Function] = {
    "addi": np.add, "subi": np.subtract, "muli": np.multiply, "absi": np.abs,
    "maxsi": np.maximum, "minsi": np.minimum, "ipowi": _integer_power,
    "divsi": _truncating_divide, "remsi": np.fmod,
    "floordivsi": np.floor_divide, "ceildivsi": _ceiling_divide,
}  # fmt: skip
_UNSIGNED: dict[str, Function] = {
    "maxui": np.maximum, "minui": np.minimum, "ctpop": np.bitwise_count,
    "divui": np.floor_divide, "remui": np.remainder, "ceildivui": _ceiling_divide,
}  # fmt: skip
_EXACT: dict[str, Function] = {
    "addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "remf": np.fmod,
    "negf": np.negative, "absf": np.abs, "copysign": np.copysign, "sqrt": np.sqrt,
    "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": _round_away, "roundeven": np.rint,
    "maximumf": _maximum, "minimumf": _minimum,
    "maxnumf": lambda a, b: _maximum(a, b, np.fmax),
    "minnumf": lambda a, b: _minimum(a, b, np.fmin),
    "clampf": lambda x, low, high: _maximum(_minimum(x, high), low),
    "relu": lambda x: _maximum(x, np.zeros_like(x)),
}  # fmt: skip
_ROUNDED: dict[str, Function] = {
    "exp": np.exp, "exp2": np.exp2, "expm1": np.expm1,
    "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "atan2": np.arctan2,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
    "erf": _per_element(math.erf), "erfc": _erfc, "cbrt": np.cbrt,
    # Given one exponent of 0.5 for all bases, np.power takes a square root, which differs at -0 and -inf.
    "powf": lambda x, y: np.power(np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x), y),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "gelu": lambda x: x / 2 * _erfc(-x / math.sqrt(2)),
    "gelu_tanh": lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "softplus": lambda x: np.logaddexp(x, 0),
}  # fmt: skip
_ORDERS: dict[str, Function] = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_ORDERED: dict[str, Function] = {**_ORDERS, "eq": operator.eq, "ne": lambda a, b: (a < b) | (a > b)}


def _unordered(a: Array, b: Array) -> Any:
    return np.isnan(a) | np.isnan(b)


def _or_unordered(test: Function) -> Function:
    return lambda a, b: test(a, b) | _unordered(a, b)


def _integer_test(view: Function, test: Function) -> Function:
    return lambda a, b: test(view(a), view(b))


_FLOAT_TESTS: dict[str, Function] = {
    **{f"cmpf.o{name}": test for name, test in _ORDERED.items()},
    **{f"cmpf.u{name}": _or_unordered(test) for name, test in _ORDERED.items()},
    "cmpf.uno": _unordered,
    "cmpf.ord": lambda a, b: ~_unordered(a, b),
    "cmpf.true": lambda a, b: np.ones_like(a == b),
    "cmpf.false": lambda a, b: np.zeros_like(a == b),
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
}

_FUNCTIONS: dict[str, Function] = {
    **{name: _on_integers(_signed, function) for name, function in _SIGNED.items()},
    **{name: _on_integers(_unsigned, function) for name, function in _UNSIGNED.items()},
    **{name: _exactly(function) for name, function in _EXACT.items()},
    **{name: _on_doubles(function) for name, function in _ROUNDED.items()},
    **{name: _float_test(function) for name, function in _FLOAT_TESTS.items()},
    **{f"cmpi.s{name}": _integer_test(_signed, test) for name, test in _ORDERS.items()},
    **{f"cmpi.u{name}": _integer_test(_unsigned, test) for name, test in _ORDERS.items()},
    "cmpi.eq": np.equal,
    "cmpi.ne": np.not_equal,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "shli": _shift(_unsigned, np.left_shift),
    "shrui": _shift(_unsigned, np.right_shift),
    "shrsi": _shift(_signed, np.right_shift, saturates=True),
    "ctlz": _leading_zeros,
    "cttz": _trailing_zeros,
    "fma": fused_multiply_add,
    "fpowi": _float_power,
    "isnormal": _is_normal,
    "select": np.where,
}
