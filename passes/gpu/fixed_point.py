"""Floats as 64-bit integers, at a scale that the largest term of their sum decides."""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import f32, f64, i32, i64
from xdsl.ir import Attribute, SSAValue

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import integer_of, is_half

_TOP = 61
"""The place of a term's leading bit, before it moves down to leave room for carries."""
_MOST_HEADROOM = 35
"""Leaves 27 bits in each word, so that a single term stays exact."""


def _apply(build: Builder, function: str, *operands: SSAValue | int) -> SSAValue:
    return build.apply(function, *(build.constant(x, i64) if isinstance(x, int) else x for x in operands))


def _power_of_two(build: Builder, exponent: SSAValue, shift: int) -> SSAValue:
    """2^(exponent + shift), as an f64."""
    return build.apply(
        "bitcast", _apply(build, "shli", _apply(build, "addi", exponent, shift + 1023), 52), to=f64
    )


class FixedPoint:
    """For sums of at most `count` terms, where `None` is any number.

    A term's key is its exponent field, but 0 for -0 alone, and -inf, +inf and NaN take the three highest
    keys. The peak is the largest key of a sum. Beside a peak that is not finite, the words count -inf.
    """

    def __init__(self, element: Attribute, count: SSAValue | None) -> None:
        self._count = count
        self._wide = element == f64
        self.words = 2 if self._wide else 1
        self._fraction_bits, self._infinite = (52, 2047) if self._wide else (23, 255)

    def _headroom(self, build: Builder) -> SSAValue:
        """Bits that hold the count."""
        if self._count is None:
            return build.constant(_MOST_HEADROOM, i64)
        if (count := integer_of(self._count)) is not None:
            return build.constant(min((count + 2).bit_length(), _MOST_HEADROOM), i64)
        padded = _apply(build, "addi", build.apply("index_cast", self._count, to=i64), 2)
        bits = build.apply("bitcast", build.apply("sitofp", padded, to=f64), to=i64)
        return _apply(
            build, "minsi", _apply(build, "subi", _apply(build, "shrsi", bits, 52), 1022), _MOST_HEADROOM
        )

    def _fields(self, build: Builder, value: SSAValue) -> tuple[SSAValue, SSAValue, SSAValue]:
        """Whether the sign is set, the exponent field and the fraction."""
        value = build.apply("extf", value, to=f32) if is_half(value.type) else value
        bits = build.apply("bitcast", value, to=i64 if self._wide else i32)
        bits = bits if self._wide else build.apply("extsi", bits, to=i64)
        exponent = _apply(build, "andi", _apply(build, "shrsi", bits, self._fraction_bits), self._infinite)
        return (
            _apply(build, "cmpi.slt", bits, 0),
            exponent,
            _apply(build, "andi", bits, 2**self._fraction_bits - 1),
        )

    def key(self, build: Builder, value: SSAValue) -> SSAValue:
        negative, exponent, fraction = self._fields(build, value)
        whole = _apply(build, "cmpi.eq", fraction, 0)
        special = _apply(build, "select", whole, _apply(build, "select", negative, 0, 1), 2)
        special = _apply(build, "select", _apply(build, "cmpi.eq", exponent, self._infinite), special, 0)
        least = _apply(build, "select", build.apply("andi", whole, negative), 0, 1)
        return build.apply(
            "trunci", build.apply("maxsi", build.apply("addi", exponent, special), least), to=i32
        )

    def encode(self, build: Builder, value: SSAValue, peak: SSAValue) -> list[SSAValue]:
        """The words to add, the most significant first."""
        negative, exponent, fraction = self._fields(build, value)
        peak, headroom = build.apply("extsi", peak, to=i64), self._headroom(build)
        leading = _apply(build, "shli", _apply(build, "minsi", exponent, 1), self._fraction_bits)
        top = _apply(build, "shli", build.apply("ori", leading, fraction), _TOP - self._fraction_bits)
        drop = build.apply("subi", build.apply("addi", peak, headroom), _apply(build, "maxsi", exponent, 1))
        if self._wide:
            high = build.apply("shrui", top, drop)
            rest = build.apply("subi", top, build.apply("shli", high, drop))
            rise = build.apply("subi", _apply(build, "subi", _TOP + 1, headroom), drop)
            lowered = build.apply("shrui", rest, _apply(build, "subi", 0, rise))
            rises = _apply(build, "cmpi.sge", rise, 0)
            words = [high, build.apply("select", rises, build.apply("shli", rest, rise), lowered)]
        else:
            halves = build.apply("shrui", top, _apply(build, "subi", drop, 1))
            words = [_apply(build, "shrui", _apply(build, "addi", halves, 1), 1)]
        finite = _apply(build, "cmpi.slt", peak, self._infinite)
        sinks = build.apply("andi", negative, _apply(build, "cmpi.eq", exponent, self._infinite))
        signed = (build.apply("select", negative, _apply(build, "subi", 0, word), word) for word in words)
        return [build.apply("select", finite, word, build.apply("extui", sinks, to=i64)) for word in signed]

    def add_to(self, build: Builder, start: SSAValue, peak: SSAValue, words: Sequence[SSAValue]) -> SSAValue:
        """`start` plus the sum that the words hold."""
        peak, headroom = build.apply("extsi", peak, to=i64), self._headroom(build)
        total, *lower = (build.apply("sitofp", word, to=f64) for word in words)
        for low in lower:
            total = build.apply(
                "addf", total, build.apply("mulf", low, _power_of_two(build, headroom, -_TOP - 1))
            )
        # One factor for both might not be an f64.
        for factor in (
            _power_of_two(build, headroom, -_TOP),
            _power_of_two(build, peak, -(self._infinite // 2)),
        ):
            total = build.apply("mulf", total, factor)
        nan, infinity = build.constant(math.nan, f64), build.constant(math.inf, f64)
        specials = {
            0: build.constant(-0.0, f64),
            self._infinite: build.constant(-math.inf, f64),
            self._infinite + 1: build.apply("select", _apply(build, "cmpi.eq", words[0], 0), infinity, nan),
            self._infinite + 2: nan,
        }
        for key, special in specials.items():
            total = build.apply("select", _apply(build, "cmpi.eq", peak, key), special, total)
        if self._wide:
            return build.apply("addf", start, total)
        return build.apply(
            "truncf", build.apply("addf", build.apply("extf", start, to=f64), total), to=start.type
        )
