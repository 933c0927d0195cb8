"""Python's arithmetic on floats that come from sizes, done in integers, since host code has no floats.

The results are Python's, rounding included: `int(0.7 * 90)` is 62. That holds for sizes below 2^32.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from tilewright.builder import Function, Scalar, Size, maximum, minimum, where

_LARGEST_SIZE = 2**32 - 1
_LARGEST_TERM = 2**20
"""Of a constant fraction, so that its product with a size has fewer bits than a float."""
_MANTISSA_BITS = 53
_LOW_BITS = 26
"""Where a mantissa is cut in two, so that the product of each part with a size fits an integer."""
_FACTORS = 2.0**-10, 2.0**20


class UnsupportedError(Exception):
    """Integers cannot be relied on to give what floats would."""


def _is_power_of_two(n: Size) -> bool:
    return isinstance(n, int) and n > 0 and n.bit_count() == 1


@dataclass(frozen=True)
class Quotient:
    """The float nearest to a fraction. With terms this small, it is ordered as the fraction is."""

    above: Size
    below: Size = 1

    def bounds(self, f: Function, times: Size) -> tuple[Scalar, Scalar]:
        """The floor and the ceiling of so many times this number."""
        above = f.scalar(self.above * times, "index")
        return above // self.below, -(-above // self.below)


@dataclass(frozen=True)
class Root:
    square: Scalar

    def bounds(self, f: Function, times: Size) -> tuple[Scalar, Scalar]:
        if not isinstance(times, int) or times**2 > _LARGEST_TERM:
            raise UnsupportedError
        square, root = _checked(f, self.square) * times**2, f.scalar(0, "i64")
        for bit in reversed(range(math.isqrt(_LARGEST_SIZE * times**2).bit_length())):
            trial = root + 2**bit
            root = where(trial * trial <= square, trial, root)
        return _as_size(root), _as_size(where(root * root < square, root + 1, root))


@dataclass(frozen=True)
class Product:
    """With a factor such as 0.7, whose mantissa is so long that the product may round to an integer."""

    count: Scalar
    factor: float

    def bounds(self, f: Function, times: Size) -> tuple[Scalar, Scalar]:
        if not isinstance(times, int) or not _is_power_of_two(times):
            raise UnsupportedError
        if not _FACTORS[0] <= self.factor * times < _FACTORS[1]:
            raise UnsupportedError
        fraction, exponent = math.frexp(self.factor * times)
        high, low = divmod(int(fraction * 2**_MANTISSA_BITS), 2**_LOW_BITS)
        count, places = _checked(f, self.count), _MANTISSA_BITS - exponent
        # The exact product is `whole + rest / 2**places`.
        upper, unit = count * high + count * low // 2**_LOW_BITS, 2 ** (places - _LOW_BITS)
        whole, rest = upper // unit, upper % unit * 2**_LOW_BITS + count * low % 2**_LOW_BITS

        def vanishes(gap: Scalar) -> Scalar:
            """Whether `gap / 2**places` is at most half the distance between the floats above `whole`."""
            leading: Scalar = 2 * whole + 1
            shift = exponent + 1
            less: Scalar = gap * 2**shift - 1 if shift >= 0 else (gap - 1) // 2**-shift
            # This says that `less` has fewer bits than `leading`.
            return (less < leading) & (less < (less ^ leading))

        is_whole = (rest == 0) | ((whole > 0) & vanishes(rest))
        floor, ceiling = (
            where(vanishes(2**places - rest), whole + 1, whole),
            where(is_whole, whole, whole + 1),
        )
        return _as_size(floor), _as_size(ceiling)


Float: TypeAlias = Quotient | Root | Product
Operand: TypeAlias = Float | Scalar | int | float


def _checked(f: Function, size: Scalar) -> Scalar:
    """As an `i64`, which keeps the steps that follow out of the analysis of indices."""
    f.require((size >= 0) & (size <= _LARGEST_SIZE), "a size that becomes a float must lie in [0, 2^32)")
    return size.to("i64")


def _as_size(value: Scalar) -> Scalar:
    """Shows the analysis that it is not negative."""
    return maximum(value.to("index"), 0)


def _as_quotient(x: Operand) -> Quotient:
    if isinstance(x, Scalar | int):
        return Quotient(x.to("index") if isinstance(x, Scalar) else x)
    if isinstance(x, float) and math.isfinite(x):
        simple = Fraction(x).limit_denominator(_LARGEST_TERM)
        if float(simple) == x and abs(simple.numerator) <= (
            _LARGEST_SIZE if x.is_integer() else _LARGEST_TERM
        ):
            return Quotient(simple.numerator, simple.denominator)
    if not isinstance(x, Quotient):
        raise UnsupportedError
    return x


def to_float(x: Operand) -> Quotient:
    """It must not have been rounded, since an operation on it would round again."""
    if not _is_power_of_two((quotient := _as_quotient(x)).below):
        raise UnsupportedError
    return quotient


def _difference(a: Quotient, b: Quotient) -> Quotient:
    return Quotient(a.above * b.below - b.above * a.below, a.below * b.below)


def subtract(left: Operand, right: Operand) -> Float:
    return _difference(to_float(left), to_float(right))


def add(left: Operand, right: Operand) -> Float:
    return subtract(left, subtract(0, right))


def multiply(left: Operand, right: Operand) -> Float:
    left, right = (right, left) if isinstance(left, float) else (left, right)
    a = to_float(left)
    try:
        b = to_float(right)
    except UnsupportedError:
        if isinstance(right, float) and isinstance(a.above, Scalar) and isinstance(a.below, int):
            return Product(a.above, right / a.below)
        raise
    return Quotient(a.above * b.above, a.below * b.below)


def divide(f: Function, left: Operand, right: Operand) -> Float:
    a, b = to_float(left), to_float(right)
    if isinstance(b.above, Scalar):
        f.require(b.above != 0, "ZeroDivisionError")
    return Quotient(a.above * b.below, a.below * b.above)


def square_root(x: Operand) -> Float:
    square = to_float(x)
    if not isinstance(square.above, Scalar) or square.below != 1:
        raise UnsupportedError
    return Root(square.above)


def compare(f: Function, relation: Callable[[Any, Any], Scalar], left: Operand, right: Operand) -> Scalar:
    if isinstance(right, Root | Product):
        return compare(f, lambda a, b: relation(b, a), right, left)
    other = _as_quotient(right)
    if not isinstance(left, Root | Product):
        left, other = _difference(_as_quotient(left), other), Quotient(0)
    # The sum of a floor and a ceiling is ordered as twice the number is, against any even integer.
    floor, ceiling = left.bounds(f, other.below)
    return relation(floor + ceiling, 2 * other.above)


def to_integer(f: Function, rounding: str, x: Float) -> Scalar:
    """`rounding` is "floor", "ceil", "trunc" or "round", which takes a half to the even side."""
    if rounding == "round":
        floor, ceiling = x.bounds(f, 2)
        is_rounded_down = (floor == ceiling) & (floor % 4 == 1)
        return where(is_rounded_down, floor // 2, (floor + 1) // 2)
    floor, ceiling = x.bounds(f, 1)
    if rounding == "trunc" and not f.is_certain(floor >= 0):
        return maximum(floor, 0) + minimum(ceiling, 0)
    return ceiling if rounding == "ceil" else floor
