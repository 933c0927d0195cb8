"""Decompositions of our own, where PyTorch's round otherwise than eager or give another layout."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import guard_or_false

from tilewright.pytorch.dtypes import working


def softmax(x: Any, dim: int, half_to_float: bool) -> Any:
    """With a reciprocal, as in eager's CPU kernel. The sum lies between 1 and the length of the row."""
    if not x.dtype.is_floating_point or x.dtype.itemsize == 1 or guard_or_false(x.numel() == 0):
        return NotImplemented
    wide = x.contiguous().to(working(x.dtype))
    powers = (wide - wide.amax(dim, keepdim=True)).exp()
    shares = powers * powers.sum(dim, keepdim=True).reciprocal()
    return shares if half_to_float else shares.to(x.dtype)


def safe_softmax(x: Any, dim: int, dtype: Any = None) -> Any:
    """A row of nothing but -inf gives zeros. Only whole rows are tested, so that a chain takes one sweep."""
    x = x if dtype is None else x.to(dtype)
    if guard_or_false(x.numel() == 0):
        return x.clone()
    wide = x.contiguous().to(working(x.dtype))
    peak = wide.amax(dim, keepdim=True)
    powers = (wide - peak.clamp_min(torch.finfo(wide.dtype).min)).exp()
    total = powers.sum(dim, keepdim=True)
    return (powers * torch.where(total == 0, 0, total.reciprocal())).to(x.dtype)


def lerp(start: Any, end: Any, weight: Any) -> Any:
    """PyTorch's own rule chooses between its two formulas in a kernel, even for a plain number."""
    if not isinstance(weight, int | float) or not start.is_floating_point() or start.dtype != end.dtype:
        return decomposition_table[torch.ops.aten.lerp.Scalar](start, end, weight)
    first, last = start.to(working(start.dtype)), end.to(working(start.dtype))
    span = -first + last
    return (first + span * weight if abs(weight) < 0.5 else span * (weight - 1) + last).to(start.dtype)


def hardswish(x: Any) -> Any:
    """Eager's GPU kernel multiplies by a sixth, and its CPU kernel divides."""
    if x.is_cpu or not x.is_floating_point():
        return decomposition_table[torch.ops.aten.hardswish.default](x)
    wide = x.to(working(x.dtype))
    return (wide * (wide + 3).clamp(0, 6) * (1 / 6)).to(x.dtype)


def roll(x: Any, shifts: Sequence[Any], dims: Sequence[int] = ()) -> Any:
    """Eager's CPU kernel concatenates, which keeps the channels last."""
    if x.device.type != "cpu" or not dims or suggest_memory_format(x) == torch.contiguous_format:
        return NotImplemented
    for shift, dim in zip(shifts, dims, strict=True):
        start = -shift % x.shape[dim]
        x = torch.cat([x.narrow(dim, start, x.shape[dim] - start), x.narrow(dim, 0, start)], dim)
    return x


def window_gradient(*arguments: Any) -> Any:
    """Outside a backward pass it stands for a write through `unfold`, and stays whole to be found as that."""
    if torch._C._current_autograd_node() is None:
        return NotImplemented
    return decomposition_table[torch.ops.aten.unfold_backward.default](*arguments)


def padded_from_inside(op: Any, x: Any, pads: Sequence[Any]) -> Any:
    """Eager's CPU kernels keep the channels last, which the tracing of PyTorch 2.11 does not know."""
    layout = suggest_memory_format(x)
    if x.device.type != "cpu" or x.is_contiguous() or layout == torch.contiguous_format:
        return NotImplemented
    if x.dim() != len(pads) // 2 + 2:
        return NotImplemented
    return op(x.contiguous(), pads).contiguous(memory_format=layout)


def laid_out_alike(op: Any, rule: Callable[..., Any] | None, x: Any, y: Any, **options: Any) -> Any:
    """Eager lays out a result as it would a product. Some of PyTorch's formulas follow the second operand."""
    has_axes = all(isinstance(side, torch.Tensor) and side.dim() for side in (x, y))
    if not has_axes or (x.is_contiguous() and y.is_contiguous()) or str(x.stride()) == str(y.stride()):
        return NotImplemented if rule is None else rule(x, y, **options)
    like = x * y
    return op(
        *(torch.ops.aten.copy(torch.empty_like(like, dtype=side.dtype), side) for side in (x, y)), **options
    )
