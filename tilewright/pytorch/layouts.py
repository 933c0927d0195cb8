"""The order in which a tensor's axes lie in memory."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.pytorch.symbols import expression_of

_UNKNOWN_STRIDE = 2**40


def memory_order(tensor: Any) -> tuple[int, ...]:
    """The axes by falling stride. Those of size 1 keep their places."""

    def stride(axis: int) -> int:
        step = tensor.stride(axis)
        hint = step.node.hint if isinstance(step, torch.SymInt) else step
        return _UNKNOWN_STRIDE - axis if hint is None else int(hint)

    long = [axis for axis, size in enumerate(tensor.shape) if expression_of(size) != 1]
    ordered = iter(sorted(long, key=stride, reverse=True))
    return tuple(next(ordered) if axis in long else axis for axis in range(tensor.dim()))


def is_dense(tensor: Any, order: Iterable[int] | None = None) -> bool:
    """Whether the elements are known to lie side by side, with the axes in this order or in any."""
    span = 1
    for axis in reversed(list(memory_order(tensor) if order is None else order)):
        if expression_of(tensor.shape[axis]) != 1 and not statically_known_true(tensor.stride(axis) == span):
            return bool(statically_known_true(tensor.numel() == 0))
        span = span * tensor.shape[axis]
    return True


def fills_its_storage(tensor: Any) -> bool:
    starts_at_zero = statically_known_true(tensor.storage_offset() == 0)
    return bool(starts_at_zero and is_dense(tensor))
