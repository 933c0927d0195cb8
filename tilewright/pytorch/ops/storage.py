"""Ops that address a tensor's storage, as autograd does for the gradient of a write through a view."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.builder import Size, Update
from tilewright.pytorch.dtypes import cast
from tilewright.pytorch.layouts import fills_its_storage
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.ops.views import unflatten
from tilewright.pytorch.values import Context, Index, Result, Value


def only_reshapes(x: Any, shape: Sequence[Any], strides: Sequence[Any], offset: Any) -> bool:
    """Then it does not matter where `x` starts in its storage, which only a call can tell of an input."""
    if offset is not None or not statically_known_true(x.numel() == math.prod(shape)):
        return False
    return all(
        statically_known_true(step == math.prod(sizes[axis + 1 :])) or statically_known_true(sizes[axis] == 1)
        for sizes, steps in ((x.shape, x.stride()), (shape, strides))
        for axis, step in enumerate(steps)
    )


def _stays_inside(x: Any, shape: Sequence[Any], strides: Sequence[Any], offset: Any) -> bool:
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    last += 0 if offset is None else offset
    return fills_its_storage(x) and bool(statically_known_true(last < x.numel()))


def _place(x: Value, strides: Sequence[Size], offset: Size | None) -> Callable[[Index], Index]:
    layout = Result(x.shape, x.dtype, x.order)

    def place(at: Index) -> Index:
        steps = (position * stride for position, stride in zip(at, strides, strict=True))
        return layout.logical(
            unflatten(sum(steps, 0 if offset is None else offset), layout.physical(x.shape))
        )

    return place


@lowers("as_strided", when=lambda *arguments: only_reshapes(*arguments) or _stays_inside(*arguments))
def _as_strided(c: Context, x: Value, _: Any, strides: Sequence[Size], offset: Size | None) -> Value:
    return c.view(x, _place(x, strides, offset))


@lowers("as_strided_scatter", when=lambda x, _, *place: _stays_inside(x, *place))
def _as_strided_scatter(
    c: Context, x: Value, part: Value, _: Any, strides: Sequence[Size], offset: Size | None
) -> Value:
    place = _place(x, strides, offset)
    return c.scatter(x.at, part.shape, lambda at: Update(place(at), cast(part.at(at), part.dtype, c.dtype)))
