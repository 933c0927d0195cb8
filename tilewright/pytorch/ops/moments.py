"""Variances and deviations. Constant data has none, and exactly its value as the mean."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewright.builder import Merge, Scalar, apply, maximum, where
from tilewright.pytorch.dtypes import Number, number, working
from tilewright.pytorch.ops.reductions import Dims, Reduced, average
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.values import Context, Index, Value, plain

_TWO_SUMS = Merge([0, 0], lambda a, b: [a[0] + b[0], a[1] + b[1]])
_SUMMED_IN_F32 = ("aten.native_layer_norm.default", "aten.native_group_norm.default")
_NOISE = {"f32": 2.0**-18, "f64": 2.0**-47}
"""What rounding alone may leave of the squares, as a share of them, once those of the mean are taken out."""


def _centre(reduced: Reduced, is_wide: bool) -> Callable[[Index], Scalar]:
    """A value near the data. f64 has digits to spare for any of its elements, which saves a pass."""
    c = reduced.c
    if not is_wide:
        return c.compute(functools.partial(average, reduced), plain(c.shape, c.dtype)).at

    def first(at: Index) -> Scalar:
        source = reduced.source(at, [0] * len(reduced.axes))
        has_any = c.f.scalar(reduced.size, "index") > 0
        return c.f.choose(has_any, lambda: reduced.x.get(source, torch.float64), lambda: 0.0)

    return first


def _moments(reduced: Reduced, correction: Number | None, is_root: bool) -> Value | list[Value]:
    """Sums the deviations from a centre beside their squares, which corrects for where that centre lies."""
    c, x = reduced.c, reduced.x
    # Most of eager's CPU kernels work in f64 too, so that no square of an f32 overflows or vanishes.
    is_wide = c.device == "cpu" and c.dtype != torch.float64 and not x.is_empty
    is_wide = is_wide and c.origin not in _SUMMED_IN_F32
    dtype, centre = torch.float64 if is_wide else working(c.dtype), _centre(reduced, is_wide)

    def sums(*at: Scalar) -> Sequence[Scalar]:
        middle = centre(at)

        def terms(*steps: Scalar) -> list[Scalar]:
            deviation = x.get(reduced.source(at, steps), dtype) - middle
            return [deviation * deviation, deviation]

        if x.is_empty:
            return [number(c.f, 0, dtype)] * 2
        return c.f.reduce_all(_TWO_SUMS, reduced.extents, terms) if reduced.axes else terms()

    squares, deviations = c.f.compute_all(c.shape, sums)

    def shift(at: Index) -> Scalar:
        return deviations[at] / reduced.count(deviations[at])

    def spread(at: Index) -> Scalar:
        total = squares[at]
        own = total - deviations[at] * shift(at)
        own = where(own <= total * _NOISE[own.dtype], 0, own)
        # Squares of finite data may overflow. Infinite data has no variance.
        own = where(apply("isinf", total), total + deviations[at] * 0, own)
        degrees = reduced.count(own) - number(c.f, 1 if correction is None else correction, dtype)
        variance = own / maximum(degrees, 0)
        return apply("sqrt", variance) if is_root else variance

    if len(c.results) == 1:
        return c.compute(spread)
    return [c.compute(spread), c.compute(lambda at: centre(at) + shift(at), c.results[1])]


def _lower(
    is_root: bool,
    empty_means_all: bool,
    c: Context,
    x: Value,
    dims: Dims,
    correction: Number | None,
    **_: Any,
) -> Value | list[Value]:
    return _moments(Reduced(c, x, dims, empty_means_all), correction, is_root)


# Tracing turns the other overloads into the one with `correction`. Their decompositions would lose the mean.
lowers("var var_mean")(functools.partial(_lower, False, True))
lowers("std std_mean")(functools.partial(_lower, True, True))
lowers("prims.var")(functools.partial(_lower, False, False))
