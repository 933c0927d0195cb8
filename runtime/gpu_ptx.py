"""Keeps kernels clear of a fault in the assembler that Triton ships.

ptxas 12.8 and 12.9 take the constant of an `add.s16x2` for 0 when only the low half of the sum is used.
LLVM makes such additions from index arithmetic whose range it knows, such as the guards of a convolution.
"""

import re

from tilewright.runtime import cache

_PACKED_ADDITION = re.compile(r"\badd\.([su]16)x2\s+(%\w+),\s*([^,\s]+),\s*([^;\s]+);")
_BY_HALVES = (
    r"{ .reg .b32 whole<2>; .reg .b16 half<4>; mov.b32 whole0, \3; mov.b32 whole1, \4; "
    r"mov.b32 {half0, half1}, whole0; mov.b32 {half2, half3}, whole1; "
    r"add.\1 half0, half0, half2; add.\1 half1, half1, half3; mov.b32 \2, {half0, half1}; }"
)


def mending_options(ptx: str) -> dict[str, str]:
    """The options with which Triton assembles this kernel with each packed addition split in two."""
    mended, count = _PACKED_ADDITION.subn(_BY_HALVES, ptx)
    return {"ir_override": str(cache.file_holding(mended.encode(), ".ptx"))} if count else {}
