"""Sorting and searching. Short rows are sorted by counting, which vectorises, and long ones in eager."""

from collections.abc import Callable
from typing import Any

import torch

from tilewright.builder import Scalar, Size, apply, maximum, minimum, where
from tilewright.pytorch.dtypes import Number
from tilewright.pytorch.ops.pointwise import common_type
from tilewright.pytorch.ops.reductions import Reduced
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.values import Context, Index, Value, plain, replaced

_LONGEST_ROW = 64
_LONGEST_TREE = 32
"""Up to here, comparing with every element of a row costs less than gathering a few."""
_SEARCH_STEPS = 31


def _is_short(x: Any, dim: int) -> bool:
    return bool(x.dim() == 0 or (isinstance(x.shape[dim], int) and x.shape[dim] <= _LONGEST_ROW))


def _is_less(a: Scalar, b: Scalar) -> Scalar:
    """NaN is the greatest."""
    return (a < b) | (apply("isnan", b) & (a == a)) if a.is_float else a < b


def _ranked(
    c: Context, x: Value, dim: int, descending: bool, wanted: Callable[[Index], tuple[Index, Size]]
) -> list[Value]:
    """The elements and positions that have a rank in a stable sort. `wanted` gives a row and that rank."""
    axis = x.axis(dim)
    length = x.shape[axis] if x.rank else 1

    def rank(at: Index) -> Scalar:
        own = x.get(at)

        def comes_first(k: Scalar) -> Scalar:
            other = x.get(replaced(at, axis, k))
            less, more = _is_less(other, own), _is_less(own, other)
            ahead, behind = (more, less) if descending else (less, more)
            return (ahead | (~behind & (k < (at[axis] if at else 0)))).to("i32")

        return c.f.reduce("sum", [length], comes_first)

    ranks = c.compute(rank, plain(x.shape, torch.int32))

    def position(at: Index) -> Scalar:
        row, goal = wanted(at)
        matches = lambda k: where(ranks.at(replaced(row, axis, k)) == c.f.scalar(goal, "i32"), k.to("i32"), 0)  # noqa: E731
        return c.f.reduce("sum", [length], matches)

    positions = c.compute(position, c.results[1])
    return [
        c.compute(lambda at: x.at(replaced(wanted(at)[0], axis, positions.at(at).to("index")))),
        positions,
    ]


def _in_order(c: Context, x: Value, dim: int, descending: bool) -> list[Value]:
    return _ranked(c, x, dim, descending, lambda at: (at, at[x.axis(dim)] if at else 0))


@lowers("sort.default", when=lambda x, dim, _: _is_short(x, dim))
def _sort(c: Context, x: Value, dim: int, descending: bool) -> list[Value]:
    return _in_order(c, x, dim, descending)


@lowers("sort.stable", when=lambda x, dim, **_: _is_short(x, dim))
def _stable_sort(c: Context, x: Value, dim: int, descending: bool, **_: Any) -> list[Value]:
    return _in_order(c, x, dim, descending)


def _can_select(x: Any, k: Any, dim: int, *_: Any) -> bool:
    """Eager's order among equal elements is arbitrary, so types that often tie are left to it."""
    return x.dtype in (torch.float32, torch.float64) and _is_short(x, dim)


@lowers("topk", when=_can_select)
def _top(c: Context, x: Value, k: Size, dim: int, largest: bool, _: bool) -> list[Value]:
    return _in_order(c, x, dim, largest)


@lowers("kthvalue", when=_can_select)
def _kth(c: Context, x: Value, k: Size, dim: int, _: bool) -> list[Value]:
    reduced = Reduced(c, x, dim)
    return _ranked(c, x, dim, False, lambda at: (reduced.source(at, [0] * len(reduced.axes)), k - 1))


@lowers("searchsorted", when=lambda *_, sorter, **__: sorter is None)
def _search(
    c: Context, rows: Value, x: Value | Number, right: bool, side: str | None = None, **_: Any
) -> Value:
    """By halving as eager does, which shows in a row that has a NaN or is not in order."""
    dtype, length = common_type(rows, x), rows.shape[-1]

    def position(at: Index) -> Scalar:
        goal, row = c.get(x, at, dtype), at[: rows.rank - 1]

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
