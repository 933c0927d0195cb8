"""Ops that move no data, or only rearrange it: each is arithmetic on indices."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.builder import Scalar, Size, maximum, minimum
from tilewright.pytorch.dtypes import Number, cast, number
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.values import Context, Index, Value, is_one, is_zero, replaced


def flatten(index: Index, shape: Sequence[Size]) -> Size:
    offset: Size = 0
    for position, size in zip(index, shape, strict=True):
        offset = offset if is_one(size) else offset * size + position
    return offset


def unflatten(offset: Size, shape: Sequence[Size]) -> list[Size]:
    index: list[Size] = []
    for size in reversed(shape[1:]):
        index.insert(0, offset % size)
        offset = offset // size
    return [offset, *index] if shape else []


def count(shape: Sequence[Size]) -> Size:
    total: Size = math.prod(shape)
    return total


@lowers("view.default _unsafe_view squeeze unsqueeze prims.squeeze prims.split_dim prims.collapse_view")
def _reshape(c: Context, x: Value, *_: Any) -> Value:
    # The axes that stay are passed on, since PyTorch may know of a divisible size what we cannot prove.
    head = _common_length(x.shape, c.shape)
    tail = _common_length(x.shape[head:][::-1], c.shape[head:][::-1])
    old, new = (slice(head, len(shape) - tail) for shape in (x.shape, c.shape))

    def place(at: Index) -> Index:
        return [*at[:head], *unflatten(flatten(at[new], c.shape[new]), x.shape[old]), *at[new.stop :]]

    return c.view(x, place)


def _common_length(first: Sequence[Size], second: Sequence[Size]) -> int:
    same = [
        a is b or (isinstance(a, int) and isinstance(b, int) and a == b)
        for a, b in zip(first, second, strict=False)
    ]
    return [*same, False].index(False)


lowers("prims.reshape prims.collapse")(lambda c, x, *_: c.compute(_reshape(c, x).at))


@lowers("alias detach prims.view_of")
def _same(c: Context, x: Value) -> Value:
    return c.view(x, lambda at: at)


@lowers("permute prims.transpose")
def _permute(c: Context, x: Value, dims: Sequence[int]) -> Value:
    order = [x.axis(dim) for dim in dims]
    return c.view(x, lambda at: [at[order.index(axis)] for axis in range(x.rank)])


@lowers("t")
def _t(c: Context, x: Value) -> Value:
    return c.view(x, lambda at: at[::-1])


@lowers("transpose.int")
def _transpose(c: Context, x: Value, first: int, second: int) -> Value:
    exchanged = {x.axis(first): x.axis(second), x.axis(second): x.axis(first)}
    return _permute(c, x, [exchanged.get(axis, axis) for axis in range(x.rank)])


@lowers("expand")
def _expand(c: Context, x: Value, *_: Any, **__: Any) -> Value:
    return Value(c.shape, c.dtype, x.broadcast)


@lowers("prims.broadcast_in_dim")
def _broadcast_in_dim(c: Context, x: Value, _: Any, dims: Sequence[int]) -> Value:
    return Value(c.shape, c.dtype, lambda at: x.broadcast([at[dim] for dim in dims]))


def _smaller(a: Size, b: Size) -> Size:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else minimum(a, b)


def _larger(a: Size, b: Size) -> Size:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else maximum(a, b)


def _from_end(position: Size, size: Size) -> Size:
    """Counts a negative position from the end. Those of a symbolic sign are lowered by no rule."""
    return position + size if isinstance(position, int) and position < 0 else position


def _bound(position: Size | None, size: Size, default: Size) -> Size:
    return default if position is None else _smaller(_larger(_from_end(position, size), 0), size)


def has_known_signs(*arguments: Any) -> bool:
    return all(statically_known_true(a >= 0) for a in arguments if isinstance(a, torch.SymInt))


@lowers("slice", when=lambda x, dim, start, end, step: has_known_signs(start))
def _slice(c: Context, x: Value, dim: int, start: Size | None, _: Any, step: Size) -> Value:
    axis = x.axis(dim)
    first = _bound(start, x.shape[axis], 0)
    return c.view(x, lambda at: replaced(at, axis, at[axis] * step + first))


@lowers("select.int", when=has_known_signs)
def _select(c: Context, x: Value, dim: int, position: Size) -> Value:
    axis = x.axis(dim)
    return c.view(x, lambda at: [*at[:axis], _from_end(position, x.shape[axis]), *at[axis:]])


@lowers("diagonal", when=lambda x, offset, *_: isinstance(offset, int))
def _diagonal(c: Context, x: Value, offset: int, first: int, second: int) -> Value:
    def place(at: Index) -> Index:
        along = {x.axis(first): at[-1] + max(-offset, 0), x.axis(second): at[-1] + max(offset, 0)}
        others = iter(at)
        return [along[axis] if axis in along else next(others) for axis in range(x.rank)]

    return c.view(x, place)


@lowers("unfold")
def _unfold(c: Context, x: Value, dim: int, _: Size, step: Size) -> Value:
    axis = x.axis(dim)
    return c.view(x, lambda at: replaced(at[:-1], axis, at[axis] * step + at[-1]))


@lowers("flip prims.rev")
def _flip(c: Context, x: Value, dims: Sequence[int]) -> Value:
    axes = set(map(x.axis, dims))
    return c.compute(lambda at: x.at([x.shape[k] - 1 - i if k in axes else i for k, i in enumerate(at)]))


@lowers("roll")
def _roll(c: Context, x: Value, shifts: Sequence[Size], dims: Sequence[int]) -> Value:
    def source(position: Size, shift: Size, size: Size) -> Size:
        return (position + -shift % size) % size

    def element(at: Index) -> Scalar:
        if not dims or not at:
            return x.at(unflatten(source(flatten(at, x.shape), shifts[0], count(x.shape)), x.shape))
        for shift, axis in zip(shifts, map(x.axis, dims), strict=True):
            at = replaced(at, axis, source(at[axis], shift, x.shape[axis]))
        return x.at(at)

    return c.compute(element)


@lowers("repeat")
def _repeat(c: Context, x: Value, _: Any) -> Value:
    added = len(c.shape) - x.rank
    return c.compute(lambda at: x.at([i % size for i, size in zip(at[added:], x.shape, strict=True)]))


@lowers("cat prims.cat")
def _cat(c: Context, tensors: Sequence[Value], dim: int) -> Value:
    axis = dim % len(c.shape)

    def element(at: Index, parts: Sequence[Value], position: Size) -> Scalar:
        if len(parts) == 1:
            return cast(parts[0].at(replaced(at, axis, position)), parts[0].dtype, c.dtype)
        head, tail = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        length: Size = sum(part.shape[axis] for part in head)
        return c.f.choose(
            c.f.scalar(position, "index") < length,
            lambda: element(at, head, position),
            lambda: element(at, tail, position - length),
        )

    return c.compute(lambda at: element(at, [x for x in tensors if not x.is_empty], at[axis]))


def within(c: Context, index: Index, shape: Sequence[Size]) -> Scalar:
    """Whether every position lies inside its axis."""
    inside = c.f.scalar(1, "i1")
    for position, size in zip(index, shape, strict=True):
        place = c.f.scalar(position, "index")
        inside = inside & (place >= 0) & (place < size)
    return inside


@lowers("constant_pad_nd")
def _pad(c: Context, x: Value, pads: Sequence[Size], value: Number) -> Value:
    padded = {
        x.rank - 1 - k // 2: pads[k] for k in range(0, len(pads), 2) if not all(map(is_zero, pads[k : k + 2]))
    }

    def element(at: Index) -> Scalar:
        # Eager only looks at the value if it fills something.
        if all(isinstance(pad, int) and pad <= 0 for pad in pads) and not x.is_empty:
            return x.at([i - padded.get(k, 0) for k, i in enumerate(at)])
        fill, source = number(c.f, value, c.dtype), [i - padded.get(k, 0) for k, i in enumerate(at)]
        inside = within(c, [source[k] for k in padded], [x.shape[k] for k in padded])
        return fill if x.is_empty else c.f.choose(inside, lambda: x.at(source), lambda: fill)

    return c.compute(element)


def _pad_from_inside(c: Context, x: Value, pads: Sequence[Size], fold: Callable[[Size, Size], Size]) -> Value:
    """`fold` takes a position and the last one of its axis to a position on that axis."""
    before = {x.rank - 1 - k: pad for k, pad in enumerate(pads[::2])}
    return c.compute(
        lambda at: x.at([fold(i - before[k], x.shape[k] - 1) if k in before else i for k, i in enumerate(at)])
    )


def _clamped(position: Size, last: Size) -> Size:
    return _smaller(_larger(position, 0), last)


@lowers("replication_pad1d replication_pad2d replication_pad3d")
def _replication_pad(c: Context, x: Value, pads: Sequence[Size]) -> Value:
    return _pad_from_inside(c, x, pads, _clamped)


@lowers("reflection_pad1d reflection_pad2d reflection_pad3d")
def _reflection_pad(c: Context, x: Value, pads: Sequence[Size]) -> Value:
    # The clamp changes no position, but proves the read in range.
    return _pad_from_inside(
        c, x, pads, lambda i, last: _clamped(_smaller(_larger(i, -i), 2 * last - i), last)
    )


@lowers("pixel_shuffle")
def _pixel_shuffle(c: Context, x: Value, factor: int) -> Value:
    # PyTorch's decomposition turns the factor into a quotient of sizes, where those are dynamic.
    def element(at: Index) -> Scalar:
        *batch, channel, row, column = at
        plane = (channel * factor + row % factor) * factor + column % factor
        return x.at([*batch, plane, row // factor, column // factor])

    return c.compute(element)


@lowers("slice_scatter", when=lambda x, part, dim, start, end, step: has_known_signs(start))
def _slice_scatter(
    c: Context, x: Value, part: Value, dim: int, start: Size | None, _: Any, step: Size
) -> Value:
    axis = x.axis(dim)

    def element(at: Index) -> Scalar:
        offset = c.f.scalar(at[axis] - _bound(start, x.shape[axis], 0), "index")
        hit = within(c, [offset // step], [part.shape[axis]])
        hit = hit if is_one(step) else hit & (offset % step == 0)
        return c.f.choose(
            hit,
            lambda: cast(part.at(replaced(at, axis, offset // step)), part.dtype, c.dtype),
            lambda: x.at(at),
        )

    return c.compute(x.at if part.is_empty else element)


@lowers("select_scatter", when=has_known_signs)
def _select_scatter(c: Context, x: Value, part: Value, dim: int, position: Size) -> Value:
    axis = x.axis(dim)
    return c.compute(
        lambda at: c.f.choose(
            c.f.scalar(at[axis], "index") == _from_end(position, x.shape[axis]),
            lambda: cast(part.broadcast([*at[:axis], *at[axis + 1 :]]), part.dtype, c.dtype),
            lambda: x.at(at),
        )
    )


@lowers("diagonal_scatter", when=lambda x, part, offset, *_: isinstance(offset, int))
def _diagonal_scatter(c: Context, x: Value, part: Value, offset: int, first: int, second: int) -> Value:
    axes = x.axis(first), x.axis(second)

    def element(at: Index) -> Scalar:
        row, column = (c.f.scalar(at[axis], "index") for axis in axes)
        place = [*(i for k, i in enumerate(at) if k not in axes), row if offset >= 0 else column]
        return c.f.choose(
            column - row == offset, lambda: cast(part.at(place), part.dtype, c.dtype), lambda: x.at(at)
        )

    return c.compute(x.at if part.is_empty else element)
