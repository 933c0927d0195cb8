"""Keeps kernels clear of two faults in the assembler that Triton ships.

- ptxas 12.8 and 12.9 take the constant of an `add.s16x2` for 0 when only the low half of the sum is used.
  LLVM makes such additions from index arithmetic whose range it knows, such as the guards of a convolution.
- ptxas 12.8 can get the low half of a 64-bit product wrong when it shares work with the high half.
  LLVM makes such a pair from `x % 5 == 0` and `x // 5`, as in the guard of a strided slice.
"""

import re

from tilewright.runtime import cache

_PACKED_ADDITION = re.compile(r"\badd\.([su]16)x2\s+(%\w+),\s*([^,\s]+),\s*([^;\s]+);")
_BY_HALVES = (
    r"{ .reg .b32 whole<2>; .reg .b16 half<4>; mov.b32 whole0, \3; mov.b32 whole1, \4; "
    r"mov.b32 {half0, half1}, whole0; mov.b32 {half2, half3}, whole1; "
    r"add.\1 half0, half0, half2; add.\1 half1, half1, half3; mov.b32 \2, {half0, half1}; }"
)
_HIGH_PRODUCT = re.compile(r"\bmul\.hi\.[su]64\s+%\w+,\s*%\w+,\s*(-?\d+);")
_LOW_PRODUCT = re.compile(r"\b(?:mul|mad)\.lo\.[su]64\s+(%\w+),\s*(%\w+),\s*(-?\d+)(?:,\s*([^;\s]+))?;")


def mending_options(ptx: str) -> dict[str, str]:
    """The options with which Triton assembles an equivalent of this kernel that meets neither fault."""
    mended = _with_products_apart(_PACKED_ADDITION.sub(_BY_HALVES, ptx))
    return {"ir_override": str(cache.file_holding(mended.encode(), ".ptx"))} if mended != ptx else {}


def _with_products_apart(ptx: str) -> str:
    """`x * c` => `-(x * -c)`, for each constant that also has its high half taken."""
    shared = set(_HIGH_PRODUCT.findall(ptx))

    def negated(match: re.Match[str]) -> str:
        result, value, factor, addend = match.groups("0")
        if factor not in shared:
            return match[0]
        product = f"mul.lo.s64 opposite, {value}, {-int(factor)}"
        return f"{{ .reg .b64 opposite; {product}; sub.s64 {result}, {addend}, opposite; }}"

    return _LOW_PRODUCT.sub(negated, ptx)
