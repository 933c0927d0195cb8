"""Converts between floats and the bits of the fp8 types, with integer arithmetic."""

import functools
import math
from typing import NamedTuple

from xdsl.dialects.builtin import f32, i8, i32, i64
from xdsl.ir import SSAValue

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import Number, bit_width


class Format(NamedTuple):
    mantissa: int
    bias: int
    largest: int
    """The code of the largest finite value. The next is an infinity, or else NaN."""
    nan: int
    has_infinity: bool = False


FORMATS = {
    "f8E4M3FN": Format(3, 7, 0x7E, 0x7F),
    "f8E5M2": Format(2, 15, 0x7B, 0x7E, has_infinity=True),
    "f8E4M3FNUZ": Format(3, 8, 0x7F, 0x80),
    "f8E5M2FNUZ": Format(2, 16, 0x7F, 0x80),
}
_SIGN = 0x80


def _apply(build: Builder, function: str, *arguments: SSAValue | Number) -> SSAValue:
    like = next(x for x in reversed(arguments) if isinstance(x, SSAValue)).type
    return build.apply(
        function, *(x if isinstance(x, SSAValue) else build.constant(x, like) for x in arguments)
    )


def decode(build: Builder, bits: SSAValue, format_: Format) -> SSAValue:
    """Gives an f32, without passing through a subnormal one."""
    f, mantissa = functools.partial(_apply, build), format_.mantissa
    code = build.apply("extui", bits, to=i32)
    size = f("andi", code, _SIGN - 1)
    normal = build.apply(
        "bitcast", f("addi", f("shli", size, 23 - mantissa), (127 - format_.bias) << 23), to=f32
    )
    small = f("mulf", build.apply("sitofp", size, to=f32), 2.0 ** (1 - format_.bias - mantissa))
    value = f("select", f("cmpi.slt", size, 1 << mantissa), small, normal)
    is_nan = f("cmpi.eq", code, _SIGN) if format_.nan == _SIGN else f("cmpi.sgt", size, format_.largest)
    value = f("select", is_nan, math.nan, value)
    if format_.has_infinity:
        value = f("select", f("cmpi.eq", size, format_.largest + 1), math.inf, value)
    return f("select", f("cmpi.sge", code, _SIGN), f("negf", value), value)


def encode(build: Builder, value: SSAValue, format_: Format) -> SSAValue:
    """Rounds an f32 or an f64 to the nearest, and ties to even. Too much gives an infinity, or else NaN."""
    f, width = functools.partial(_apply, build), bit_width(value.type)
    whole, (fraction, bias) = (i32, (23, 127)) if width == 32 else (i64, (52, 1023))
    dropped, tiny, size = fraction - format_.mantissa, 2.0 ** (1 - format_.bias), f("absf", value)
    bits = build.apply("bitcast", size, to=whole)
    rebased = f("addi", bits, ((format_.bias - bias) << fraction) + (1 << dropped - 1) - 1)
    normal = f("shrsi", f("addi", rebased, f("andi", f("shrui", bits, dropped), 1)), dropped)
    # Added to this, a subnormal's bits are the last of the sum.
    small = f("andi", build.apply("bitcast", f("addf", size, tiny * 2**dropped), to=whole), _SIGN - 1)
    code = f("select", f("cmpf.olt", size, tiny), small, f("minsi", normal, format_.largest + 1))
    code = f("select", f("cmpf.uno", size, size), format_.nan, code)
    sign = f("andi", f("shrui", build.apply("bitcast", value, to=whole), width - 8), _SIGN)
    signed = f("ori", code, sign)
    return build.apply(
        "trunci", f("select", f("cmpi.eq", code, 0), 0, signed) if format_.nan == _SIGN else signed, to=i8
    )
