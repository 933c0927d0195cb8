"""Reads and writes at positions that come from data. Each position is checked when the program runs.

The check is against the operand's own size: a view would pass a bad position on to its base.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewright.builder import Scalar, Size, Update, maximum, where
from tilewright.pytorch.dtypes import Number, limits, working
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.ops.views import count, flatten, unflatten
from tilewright.pytorch.values import Context, Index, Value, is_one, plain, replaced

_MASKS = (torch.bool, torch.uint8)
_COMBINERS = {
    "add": "sum",
    "sum": "sum",
    "mean": "sum",
    "multiply": "prod",
    "prod": "prod",
    "amax": "max",
    "amin": "min",
}


def _from_end(c: Context, position: Scalar, size: Size) -> Scalar:
    position = position.to("i64")
    return c.f.checked(where(position < 0, position + c.f.scalar(size, "i64"), position), size)


@lowers("embedding")
def _embedding(c: Context, table: Value, ids: Value, *_: Any) -> Value:
    return c.compute(lambda at: table.at([c.f.checked(ids.at(at[:-1]), table.shape[0]), at[-1]]))


def _position(ids: Value, at: Index) -> Scalar:
    return ids.at(at[: ids.rank] if at else [0] * ids.rank).to("index")


def _moved(c: Context, x: Value, at: Index, dim: int, position: Scalar) -> Index:
    """The index into `x` that is `at`, but for `position` along one axis."""
    position = c.f.checked(position, x.shape[x.axis(dim)] if x.rank else 1)
    return replaced((at or [0])[: x.rank], x.axis(dim), position)


@lowers("index_select")
def _index_select(c: Context, x: Value, dim: int, ids: Value) -> Value:
    axis = x.axis(dim)
    return c.compute(lambda at: x.at(_moved(c, x, at, dim, _position(ids, at[axis : axis + 1]))))


@lowers("gather")
def _gather(c: Context, x: Value, dim: int, ids: Value, **_: Any) -> Value:
    return c.compute(lambda at: x.at(_moved(c, x, at, dim, _position(ids, at))))


def _advanced(
    c: Context, x: Value, indices: Sequence[Value | None]
) -> tuple[list[Size], Callable[[Index], Index]]:
    """The shape of `x[indices]`, and where in `x` each of its elements lies."""
    given = {axis: ids for axis, ids in enumerate(indices) if ids is not None}
    shape: list[Size] = [1] * max(ids.rank for ids in given.values())
    for ids in given.values():
        for axis, size in enumerate(ids.shape, len(shape) - ids.rank):
            shape[axis] = shape[axis] if is_one(size) else size
    # The indices' shape stands where they do if they are neighbours, and first otherwise.
    start = min(given) if max(given) - min(given) < len(given) else 0
    others = [size for axis, size in enumerate(x.shape) if axis not in given]

    def place(at: Index) -> Index:
        own, rest = at[start : start + len(shape)], iter([*at[:start], *at[start + len(shape) :]])
        return [
            _from_end(c, given[axis].broadcast(own), size) if axis in given else next(rest)
            for axis, size in enumerate(x.shape)
        ]

    return [*others[:start], *shape, *others[start:]], place


def are_positions(x: Any, indices: Sequence[Any], *_: Any) -> bool:
    return all(ids is None or ids.dtype not in _MASKS for ids in indices) and any(
        i is not None for i in indices
    )


@lowers("index.Tensor _unsafe_index.Tensor", when=are_positions)
def _index(c: Context, x: Value, indices: Sequence[Value | None]) -> Value:
    _, place = _advanced(c, x, indices)
    return c.compute(lambda at: x.at(place(at)))


def _can_put(x: Any, indices: Sequence[Any], values: Any, _: bool) -> bool:
    is_masked_fill = len(indices) == 1 and indices[0] is not None and isinstance(values.numel(), int)
    return are_positions(x, indices) or (is_masked_fill and values.numel() == 1)


@lowers("index_put _unsafe_index_put", when=_can_put)
def _index_put(c: Context, x: Value, indices: Sequence[Any], values: Value, accumulate: bool) -> Value:
    if (mask := indices[0]) is not None and mask.dtype in _MASKS:

        def element(at: Index) -> Scalar:
            old, new = x.get(at), values.get([0] * values.rank, c.dtype)
            new = (old | new if c.dtype == torch.bool else old + new) if accumulate else new
            return where(mask.get(at[: mask.rank], torch.bool), new, old)

        return c.compute(element)
    shape, place = _advanced(c, x, indices)
    padding = [0] * max(0, values.rank - len(shape))
    how = "sum" if accumulate else None
    return c.scatter(x.at, shape, lambda at: Update(place(at), values.get([*padding, *at], c.dtype)), how)


@lowers("take")
def _take(c: Context, x: Value, ids: Value) -> Value:
    size = count(x.shape)
    return c.compute(lambda at: x.at(unflatten(_from_end(c, ids.at(at), size), x.shape)))


@lowers("put")
def _put(c: Context, x: Value, ids: Value, source: Value, accumulate: bool) -> Value:
    def update(at: Index) -> Update:
        offset = _from_end(c, ids.at(at), count(x.shape))
        return Update(unflatten(offset, x.shape), source.at(unflatten(flatten(at, ids.shape), source.shape)))

    return c.scatter(x.at, ids.shape, update, "sum" if accumulate else None)


@lowers("masked_scatter")
def _masked_scatter(c: Context, x: Value, mask: Value, source: Value) -> Value:
    def is_set(position: Size) -> Scalar:
        return mask.get(unflatten(position, c.shape), torch.bool).to("i64")

    def untouched(at: Index) -> Scalar:
        c.f.require(~mask.get(at, torch.bool), "index out of range")
        return x.broadcast(at)

    if x.is_empty or source.is_empty:
        return c.compute(untouched)
    taken = c.f.scan("sum", [count(c.shape)], 0, is_set)

    def next_of_source(at: Index) -> Scalar:
        position = _from_end(c, taken[flatten(at, c.shape)] - 1, count(source.shape))
        return source.at(unflatten(position, source.shape))

    return c.compute(
        lambda at: c.f.choose(mask.get(at, torch.bool), lambda: next_of_source(at), lambda: x.broadcast(at))
    )


def _scatter_reduce(
    c: Context,
    x: Value,
    extents: Sequence[Size],
    place: Callable[[Index], Index],
    term: Callable[[Index], Scalar],
    reduce: str | None,
    include_self: bool,
) -> Value:
    how = reduce and _COMBINERS[reduce]
    start = x
    if how and not include_self:
        least, greatest = limits(c.dtype)
        identity = {"sum": 0, "prod": 1, "max": least, "min": greatest}[how]
        start = c.scatter(x.at, extents, lambda at: Update(place(at), c.get(identity, at, c.dtype)))
    how = f"{how}ui" if how in ("max", "min") and c.dtype == torch.uint8 else how
    total = c.scatter(start.at, extents, lambda at: Update(place(at), term(at)), how)
    if reduce != "mean":
        return total
    counts = c.scatter(
        lambda _: c.f.scalar(include_self, "i32"),
        extents,
        lambda at: Update(place(at), c.f.scalar(1, "i32")),
        "sum",
        plain(c.shape, torch.int32),
    )

    def mean(at: Index) -> Scalar:
        value = total.get(at)
        divisor = maximum(counts.at(at), 1).to(value.dtype)
        return value / divisor if working(c.dtype).is_floating_point else value // divisor

    return c.compute(mean)


@lowers("scatter scatter_reduce")
def _scatter(
    c: Context,
    x: Value,
    dim: int,
    ids: Value,
    source: Value | Number,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    def place(at: Index) -> Index:
        return _moved(c, x, at, dim, _position(ids, at))

    def term(at: Index) -> Scalar:
        return (
            source.at((at or [0])[: source.rank]) if isinstance(source, Value) else c.get(source, at, c.dtype)
        )

    return _scatter_reduce(c, x, ids.shape, place, term, reduce, include_self)


lowers("scatter_add")(lambda c, x, dim, ids, source: _scatter(c, x, dim, ids, source, "sum"))


def _update_slices(
    c: Context,
    x: Value,
    dim: int,
    ids: Value,
    term: Callable[[Index], Scalar],
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    """Updates the slices of `x` that `ids` names. A negative one is an error."""
    axis = x.axis(dim)
    extents = [*x.shape[:axis], count(ids.shape), *x.shape[axis + 1 :]]

    def place(at: Index) -> Index:
        return _moved(c, x, at, dim, _position(ids, at[axis : axis + 1]))

    return _scatter_reduce(c, x, extents, place, term, reduce, include_self)


@lowers("index_reduce index_copy.default")
def _index_reduce(
    c: Context,
    x: Value,
    dim: int,
    ids: Value,
    source: Value,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    return _update_slices(c, x, dim, ids, source.broadcast, reduce, include_self)


@lowers("index_add.default")
def _index_add(c: Context, x: Value, dim: int, ids: Value, source: Value, alpha: Number) -> Value:
    def term(at: Index) -> Scalar:
        value, factor = source.get(at), c.get(alpha, at, c.dtype)
        return value & factor if c.dtype == torch.bool else value * factor

    return _update_slices(
        c, x, dim, ids, source.get if isinstance(alpha, int) and alpha == 1 else term, "sum"
    )


@lowers("index_fill.int_Scalar index_fill.int_Tensor")
def _index_fill(c: Context, x: Value, dim: int, ids: Value, value: Value | Number) -> Value:
    size = x.shape[x.axis(dim)] if x.rank else 1
    from_start = Value(ids.shape, torch.int64, lambda at: _from_end(c, ids.at(at), size))
    return _update_slices(c, x, dim, from_start, lambda at: c.get(value, at, c.dtype))


def _unpool(rank: int, c: Context, x: Value, ids: Value, *_: Any) -> Value:
    image = c.shape[-rank:]

    def update(at: Index) -> Update:
        offset = c.f.checked(ids.at(at), count(image))
        return Update([*at[:-rank], *unflatten(offset, image)], x.at(at))

    return c.scatter(lambda at: c.get(0, at, c.dtype), x.shape, update)


lowers("max_unpool2d")(functools.partial(_unpool, 2))
lowers("max_unpool3d")(functools.partial(_unpool, 3))
