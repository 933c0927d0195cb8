"""Reductions and scans."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewright.builder import Merge, Scalar, Size, apply, maximum, minimum, where
from tilewright.pytorch.dtypes import ELEMENTS, limits, working
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.ops.views import count, unflatten
from tilewright.pytorch.values import Context, Index, Value, is_zero

Dims = int | Sequence[int] | None


class Reduced:
    """Some axes of a tensor. The result may keep them, with size 1, or not."""

    def __init__(self, c: Context, x: Value, dims: Dims, empty_means_all: bool = True) -> None:
        self.c, self.x = c, x
        dims = [dims] if isinstance(dims, int) else dims
        everything = dims is None or (empty_means_all and not dims)
        named = {x.axis(dim) for dim in dims or ()}
        self.axes = [axis for axis in range(x.rank) if everything or axis in named]
        self.extents = [x.shape[axis] for axis in self.axes]
        self.size = count(self.extents)

    def source(self, at: Index, steps: Index) -> list[Size]:
        """The index into the tensor, given one into the result and one along the reduced axes."""
        others = iter([i for k, i in enumerate(at) if len(at) < self.x.rank or k not in self.axes])
        along = dict(zip(self.axes, steps, strict=True))
        return [along[axis] if axis in along else next(others) for axis in range(self.x.rank)]

    def reduce(self, how: str, at: Index, term: Callable[[Index], Scalar]) -> Scalar:
        if self.x.is_empty:
            return self.c.f.reduce(how, [0], lambda _: self.c.get(0, [], self.c.dtype))
        if not self.axes:
            return term(self.source(at, []))
        return self.c.f.reduce(how, self.extents, lambda *steps: term(self.source(at, steps)))

    def count(self, like: Scalar) -> Scalar:
        return self.c.f.scalar(self.size, like.dtype)


def _fold(
    how: str, empty_means_all: bool, c: Context, x: Value, dims: Dims = None, *_: Any, **__: Any
) -> Value:
    reduced = Reduced(c, x, dims, empty_means_all)
    # `any` and `all` of bytes give bytes, but still only ask whether each is zero.
    dtype = torch.bool if how in ("ori", "andi") else c.dtype
    return c.compute(lambda at: reduced.reduce(how, at, lambda source: x.get(source, dtype)))


for _names, _how, _all in (
    ("sum", "sum", True), ("prod", "prod", True), ("amax max.default", "max", True),
    ("amin min.default", "min", True), ("any", "ori", False), ("all", "andi", False),
    ("prims.sum", "sum", False), ("prims.prod", "prod", False), ("prims.amax", "max", False),
    ("prims.amin", "min", False),
):  # fmt: skip
    lowers(_names)(functools.partial(_fold, _how, _all))


def average(reduced: Reduced, at: Index) -> Scalar:
    total = reduced.reduce("sum", at, lambda source: reduced.x.get(source, working(reduced.c.dtype)))
    return total / reduced.count(total)


@lowers("mean")
def _mean(c: Context, x: Value, dims: Dims = None, *_: Any, **__: Any) -> Value:
    return c.compute(functools.partial(average, Reduced(c, x, dims)))


@lowers("_cdist_forward")
def _distances(c: Context, x: Value, y: Value, p: float, _: Any) -> Value:
    def distance(at: Index) -> Scalar:
        def term(k: Scalar) -> Scalar:
            gap = abs(x.get([*at[:-1], k]) - y.get([*at[:-2], at[-1], k]))
            # In eager a NaN spoils a count, and is passed over by a maximum.
            if p == 0:
                return where(gap > 0, 1, gap)
            return where(gap > 0, gap, 0) if p == math.inf else apply("powf", gap, p)

        if is_zero(x.shape[-1]):
            return c.get(0, at, c.dtype)
        total = c.f.reduce("max" if p == math.inf else "sum", x.shape[-1:], term)
        return (
            total if p in (0, math.inf) else apply("sqrt", total) if p == 2 else apply("powf", total, 1 / p)
        )

    return c.compute(distance)


def _position(how: str, reduced: Reduced, at: Index) -> Scalar:
    def term(step: Scalar) -> Scalar:
        element = reduced.x.get(reduced.source(at, unflatten(step, reduced.extents)))
        return element.to("i8") if element.dtype == "i1" else element

    return reduced.c.f.arg_reduce(how, reduced.size, term)[1]


def _locate(how: str, c: Context, x: Value, dim: int | None, *_: Any) -> Value | list[Value]:
    reduced = Reduced(c, x, dim)
    position = c.compute(functools.partial(_position, how, reduced), c.results[-1])
    return position if len(c.results) == 1 else [_fold(how, True, c, x, dim), position]


lowers("argmax max.dim")(functools.partial(_locate, "max"))
lowers("argmin min.dim")(functools.partial(_locate, "min"))


def _running(
    c: Context, merge: Merge | str, x: Value, dim: int, terms: Callable[[Index], Sequence[Scalar]]
) -> list[Value]:
    if x.rank == 0 or x.is_empty:
        return [c.compute(lambda at, k=k: terms(at)[k], r) for k, r in enumerate(c.results)]  # type: ignore[misc]
    values = []
    for result, tensor in zip(c.results, c.scan(merge, x.axis(dim), terms), strict=True):
        held = dataclasses.replace(result, order=c.results[0].order).held_in(tensor)
        is_final = tensor.dtype == ELEMENTS[result.dtype] and result.order == c.results[0].order
        values.append(held if is_final else c.compute(held.at, result))
    return values


def _cumulative(how: str, c: Context, x: Value, dim: int, **_: Any) -> Value:
    return _running(c, how, x, dim, lambda at: [x.get(at, c.dtype)])[0]


lowers("cumsum")(functools.partial(_cumulative, "sum"))
lowers("cumprod")(functools.partial(_cumulative, "prod"))


def _running_extremum(sign: int, c: Context, x: Value, dim: int) -> list[Value]:
    def combine(earlier: Sequence[Scalar], later: Sequence[Scalar]) -> list[Scalar]:
        wins = later[0] >= earlier[0] if sign > 0 else later[0] <= earlier[0]
        wins = wins | apply("isnan", later[0]) if later[0].is_float else wins
        return [where(wins, new, old) for old, new in zip(earlier, later, strict=True)]

    def terms(at: Index) -> list[Scalar]:
        return [x.get(at), c.f.scalar(at[x.axis(dim)] if at else 0, "i64")]

    least, greatest = limits(working(c.dtype))
    return _running(c, Merge([least if sign > 0 else greatest, 0], combine), x, dim, terms)


lowers("cummax")(functools.partial(_running_extremum, 1))
lowers("cummin")(functools.partial(_running_extremum, -1))


@lowers("logcumsumexp")
def _log_cumulative_sum(c: Context, x: Value, dim: int) -> Value:
    def combine(earlier: Sequence[Scalar], later: Sequence[Scalar]) -> list[Scalar]:
        large, small = maximum(earlier[0], later[0]), minimum(earlier[0], later[0])
        return [where(apply("isinf", large), large, large + apply("log1p", apply("exp", small - large)))]

    return _running(c, Merge([-math.inf], combine), x, dim, lambda at: [x.get(at)])[0]
