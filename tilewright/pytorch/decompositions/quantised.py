"""Quantised weights, and casts to and from the fp8 types, whose bits we hold as `int8`."""

import functools
import math
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

_FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)
_WIDE = (torch.float16, torch.bfloat16, torch.float32)
_MAGNITUDE = _NAN = 0x7F


def product_with_int8(x: Any, weights: Any, scales: Any) -> Any:
    return (x @ weights.to(x.dtype).t()) * scales


def fp8_cast(x: Any, *, dtype: Any = None, device: Any = None, memory_format: Any = None, **_: Any) -> Any:
    if device not in (None, x.device) or memory_format not in (None, torch.preserve_format) or not x.dim():
        return NotImplemented
    if x.dtype in _FP8 and dtype in _WIDE:
        return _decoded(x).to(dtype)
    return _encoded(x.float(), dtype) if x.dtype in _WIDE and dtype in _FP8 else NotImplemented


def _decoded(x: Any) -> Any:
    """In the place of a half's leading bits, with its subnormals, the value is off by a power of two."""
    bits = x.view(torch.int8).to(torch.int16)
    if x.dtype == torch.float8_e5m2:
        return (bits * 2**8).view(torch.float16)
    half = ((bits * 2**7) & ~(2**14)).view(torch.float16)
    return torch.where(bits & _MAGNITUDE == _NAN, math.nan, half * 2**8)


def _encoded(x: Any, dtype: Any) -> Any:
    """Rounds to the nearest value, and ties to an even one."""
    facts = torch.finfo(dtype)
    dropped, bias = 23 + int(math.log2(facts.eps)), 1 - int(math.log2(facts.tiny))
    size = x.abs()
    bits = size.view(torch.int32)
    rebased = bits + (((bias - 127) << 23) + (1 << dropped - 1) - 1)
    normal = ((rebased + ((bits >> dropped) & 1)) >> dropped).clamp_max(_overflow(dtype))
    # Added to this, a subnormal's bits are the last of the sum.
    subnormal = (size + facts.tiny * facts.eps * 2**23).view(torch.int32) & _MAGNITUDE
    code = torch.where(size.isnan(), _NAN, torch.where(size < facts.tiny, subnormal, normal))
    return (code | ((x.view(torch.int32) >> 24) & ~_MAGNITUDE)).to(torch.int8).view(dtype)


@functools.cache
def _overflow(dtype: Any) -> int:
    """Versions of PyTorch differ in whether e4m3 saturates."""
    with _disable_current_modes():
        return int(torch.full([1], 1e9, dtype=torch.float32, device="cpu").to(dtype).view(torch.int8))
