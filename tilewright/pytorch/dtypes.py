"""PyTorch's element types as ours, and its conversions between them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from tilewright.builder import Function, Scalar, apply

DType = Any


class Real(NamedTuple):
    """A symbolic float, or a truth value that may depend on one. It can be computed only inside a kernel."""

    compute: Callable[[], Scalar | int | float]
    kind: type[float] | type[bool]


Number = Real | Scalar | int | float
"""A Python number, or what stands for a symbolic one."""

ELEMENTS: dict[DType, str] = {
    torch.bool: "i1", torch.uint8: "i8", torch.int8: "i8", torch.int16: "i16", torch.int32: "i32",
    torch.int64: "i64", torch.float16: "f16", torch.bfloat16: "bf16",
    torch.float32: "f32", torch.float64: "f64",
}  # fmt: skip
_WORKING = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.uint8: torch.int16}


def outer_element(dtype: DType) -> str:
    """As an argument or a result has it."""
    return "ui8" if dtype == torch.uint8 else ELEMENTS[dtype]


def working(dtype: DType) -> DType:
    """The type in which to compute. It is signed, so only casts have to know of unsigned bytes."""
    return _WORKING.get(dtype, dtype)


def limits(dtype: DType) -> tuple[int | float, int | float]:
    """The least and the greatest value."""
    if dtype.is_floating_point:
        return -math.inf, math.inf
    return (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def cast(value: Scalar, source: DType, target: DType) -> Scalar:
    if source == target:
        return value
    if target in (torch.float16, torch.bfloat16) and source != torch.float32:
        value = value.to("f32", unsigned=source == torch.uint8)
    elif source.is_floating_point and target in (torch.uint8, torch.int8, torch.int16):
        value = value.to("i32")
    return value.to(ELEMENTS[target], unsigned=source == torch.uint8)


def stored(value: Scalar, dtype: DType) -> Scalar:
    """A result of the working type, in `dtype`. A fused reader may skip the rounding of a half."""
    element = ELEMENTS[dtype]
    if element in ("f16", "bf16") and value.dtype == "f32":
        return apply("narrow", value, to=element)
    return value.to(element)


def number(f: Function, value: Number, dtype: DType) -> Scalar:
    value = value.compute() if isinstance(value, Real) else value
    if not isinstance(value, Scalar) and not dtype.is_floating_point:
        value = int(bool(value) if dtype == torch.bool else value)
    return f.scalar(value, ELEMENTS[dtype])
