"""Conversions and fused arithmetic that round exactly once, to nearest even.

Where NumPy needs two steps, the first rounds to odd, which leaves the second with the right answer.
"""

import math
from typing import Any

import numpy as np

from tilewright.dtypes import Array, DType
from tilewright.element_types import BEYOND_NUMPY

F32, F64 = np.dtype(np.float32), np.dtype(np.float64)


def _goes_through_f32(dtype: DType) -> bool:
    """`ml_dtypes` converts its types by way of f32. `dtype.name` would be slow to ask."""
    return dtype.type.__name__ in BEYOND_NUMPY


def limits_of(dtype: DType) -> Any:
    """`np.finfo`, also for bf16."""
    import ml_dtypes

    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def round_float(x: Array, dtype: DType) -> Array:
    """A float in another float type."""
    if x.dtype == F64 and _goes_through_f32(dtype):
        near = x.astype(F32)
        return _to_odd(near, x - near).astype(dtype)
    return x.astype(F32).astype(dtype) if _goes_through_f32(x.dtype) else x.astype(dtype)


def round_integer(x: Array, dtype: DType) -> Array:
    """A signed or unsigned integer as a float."""
    if x.itemsize == 8 and dtype != F64:
        low = x & 0x7FF
        x = np.where(np.abs(x.astype(F64)) < 2.0**53, x, np.where(low != 0, (x - low) | 0x800, x))
    return round_float(x.astype(F64), dtype)


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    if a.dtype == F64:
        return np.asarray(np.frompyfunc(_exact_fma, 3, 1)(a, b, c), F64)
    product, addend = a.astype(F64) * b.astype(F64), c.astype(F64)
    total = product + addend
    part = total - product
    error = (product - (total - part)) + (addend - part)
    return round_float(_to_odd(np.asarray(total), error), a.dtype)


def _to_odd(near: Array, error: Array) -> Array:
    """Moves each even, inexact value one step towards the exact one, `near + error`."""
    even = near.view(f"u{near.itemsize}") & 1 == 0
    other = np.nextafter(near, np.copysign(np.inf, error).astype(near.dtype))
    return np.where(even & (error != 0) & np.isfinite(near), other, near)


def _exact_fma(a: float, b: float, c: float) -> float:
    if not (a and b and math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    (an, ad), (bn, bd), (cn, cd) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
    numerator = an * bn * cd + cn * ad * bd
    try:
        return numerator / (ad * bd * cd)
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf
