"""Sorting and searching."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewright.builder import Scalar, Size, apply, maximum, minimum, ordinal, where
from tilewright.pytorch.dtypes import Number
from tilewright.pytorch.ops.pointwise import common_type, rounded
from tilewright.pytorch.ops.reductions import Reduced
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.symbols import typical
from tilewright.pytorch.values import Context, Index, Value, replaced

_SHORT_ROW, _MOST_SELECTED = 64, 256
_LONGEST_ROW, _MOST_ON_GPU = 2**18, 2**16
_SORTED_FOR_EACH_SELECTED = 12
_LONGEST_TREE = 32
"""Up to here, comparing with every element of a row costs less than gathering a few."""
_SEARCH_STEPS = 31


def _is_faster(x: Any, dim: int, wanted: Any = None) -> bool:
    """Than eager, whose radix sorts and selections gain with the length of a row."""
    length = typical(x.shape[dim]) if x.dim() else 1
    if length <= _SHORT_ROW or x.itemsize > 4:
        return length <= _SHORT_ROW and (not x.dim() or isinstance(x.shape[dim], int))
    if x.is_cuda:
        # Beyond this we no longer wait for launches alone, and radix sorts are up to 20 times as fast.
        ordered = min(length, wanted * _SORTED_FOR_EACH_SELECTED) if isinstance(wanted, int) else length
        return typical(x.numel()) // length * ordered <= _MOST_ON_GPU
    return length <= _LONGEST_ROW or (isinstance(wanted, int) and wanted <= _MOST_SELECTED)


def _key(x: Scalar) -> Scalar:
    """NaN is the greatest, and zeros are equal."""
    if x.dtype == "i1":
        return x.to("i8")
    return ordinal(where(x == x, x + 0.0, math.nan)) if x.is_float else x


def _sorted(c: Context, x: Value, dim: int, descending: bool, count: Size | None = None) -> list[Value]:
    """Elements and their positions. Rank 0 gets an axis."""
    axis, shape = x.axis(dim), x.shape or (1,)
    keys = c.f.compute(shape, lambda *at: _key(x.get(at)))
    places = c.f.compute(shape, lambda *at: at[axis].to("i32"))
    _, order = c.f.sort([keys, places], axis, lambda a, b: a[0] > b[0] if descending else a[0] < b[0], count)

    def element(at: Index) -> Scalar:
        return x.at(replaced(at, axis, minimum(maximum(order[at].to("index"), 0), shape[axis] - 1))[: x.rank])

    return [Value(order.shape, x.dtype, element), Value(order.shape, torch.int32, order.__getitem__)]


def _as_results(c: Context, values: Sequence[Value], place: Callable[[Index], Index]) -> list[Value]:
    def placed(x: Value, result: Any) -> Value:
        return c.compute(lambda at: x.at(place(at) or [0]), result)

    return list(map(placed, values, c.results))


@lowers("sort.default sort.stable", when=lambda x, dim, *_, **__: _is_faster(x, dim))
def _sort(c: Context, x: Value, dim: int, descending: bool, **_: Any) -> list[Value]:
    return _as_results(c, _sorted(c, x, dim, descending), list)


def _can_select(x: Any, k: Any, dim: int, *_: Any) -> bool:
    """Eager's order among equal elements is arbitrary, so types that often tie are left to it."""
    return x.dtype in (torch.float32, torch.float64) and _is_faster(x, dim, k)


@lowers("topk", when=_can_select)
def _top(c: Context, x: Value, k: Size, dim: int, largest: bool, _: bool) -> list[Value]:
    return _as_results(c, _sorted(c, x, dim, largest, k), list)


@lowers(
    "kthvalue",
    when=lambda x, k, dim, _: (
        _can_select(x, None, dim) and (not x.dim() or typical(x.shape[dim]) <= _SHORT_ROW)
    ),
)
def _kth(c: Context, x: Value, k: Size, dim: int, _: bool) -> list[Value]:
    reduced = Reduced(c, x, dim)
    return _as_results(
        c, _sorted(c, x, dim, False), lambda at: reduced.source(at, [k - 1] * len(reduced.axes))
    )


@lowers("searchsorted", when=lambda *_, sorter, **__: sorter is None)
def _search(
    c: Context, rows: Value, x: Value | Number, right: bool, side: str | None = None, **_: Any
) -> Value:
    """By halving as eager does, which shows in a row that has a NaN or is not in order."""
    dtype, length = common_type(rows, x), rows.shape[-1]

    def position(at: Index) -> Scalar:
        goal, row = rounded(c, x, at, dtype), at[: rows.rank - 1]

        def lies_after(k: Size) -> Scalar:
            bound = rows.get([*row, k], dtype)
            return ~(bound > goal if right or side == "right" else bound >= goal)

        def between(low: int, high: int) -> Scalar:
            if low == high:
                return c.f.scalar(low, "i32")
            middle = (low + high) // 2
            return where(lies_after(middle), between(middle + 1, high), between(low, middle))

        if isinstance(length, int) and length <= _LONGEST_TREE:
            return between(0, length)
        c.f.require(c.f.scalar(length, "index") < 2**_SEARCH_STEPS, "a row is too long to search")
        low, high = c.f.scalar(0, "i32"), c.f.scalar(length, "i32")
        for _ in range(length.bit_length() if isinstance(length, int) else _SEARCH_STEPS):
            middle = low + apply("shrui", high - low, 1)
            is_after = (low < high) & lies_after(minimum(maximum(middle.to("index"), 0), length - 1))
            low, high = where(is_after, middle + 1, low), where(is_after, high, middle)
        return low

    return c.compute(position)


lowers("bucketize")(lambda c, x, boundaries, right, **_: _search(c, boundaries, x, right))
