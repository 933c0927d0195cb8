"""Resizing by the nearest pixel, or with linear or cubic weights, forward and backward.

Which pixels eager reads depends on the device, and on shortcuts for an axis that keeps or doubles its size.
"""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.builder import Scalar, Size, Update, apply, maximum, minimum, where
from tilewright.pytorch.dtypes import ELEMENTS, working
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.values import Context, Index, Value, plain, replaced

RESIZES = {
    **{f"upsample_nearest{rank}d": "nearest" for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": "exact" for rank in (1, 2, 3)},
    **dict.fromkeys(["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"], "linear"),
    "upsample_bicubic2d": "cubic",
}
_SMALL_IMAGE = 128
"""A sum of height and width."""

Taps = list[tuple[Scalar, Scalar]]
"""Positions along an axis, and their weights."""


def cubic_weights(t: Scalar) -> list[Scalar]:
    """Keys' kernel with a = -3/4, at the four pixels around a point that lies `t` past the second."""

    def near(d: Scalar) -> Scalar:
        return (d * 1.25 - 2.25) * d * d + 1

    def far(d: Scalar) -> Scalar:
        return ((d * -0.75 + 3.75) * d - 6) * d + 3

    return [far(t + 1), near(t), near(1 - t), far(1 - t + 1)]


def _is_power_of_two(factor: float | None) -> bool:
    return factor is not None and factor >= 1 and math.frexp(factor)[0] == 0.5


@dataclasses.dataclass(frozen=True)
class _Axis:
    c: Context
    old: Size
    new: Size
    factor: float | None
    aligns_corners: bool

    def index(self, size: Size) -> Scalar:
        return self.c.f.scalar(size, "index")

    def grows_by(self, times: int) -> Scalar:
        return self.index(self.new) == self.old * times

    def repeats(self) -> int | None:
        """How often each nearest pixel is repeated, where no rounding can change that."""
        factor = self.factor
        if factor is None and isinstance(self.old, int) and isinstance(self.new, int):
            factor = self.new / self.old
        return int(factor) if factor and _is_power_of_two(factor) else None

    def ratio(self, above: Size, below: Size, dtype: str) -> Scalar:
        if isinstance(above, int) and isinstance(below, int):
            return self.c.f.scalar(above / below, dtype)
        return self.c.f.scalar(above, dtype) / self.c.f.scalar(below, dtype)

    def step(self, dtype: str) -> Scalar:
        """The distance between new pixels, in old ones."""
        if self.aligns_corners:
            gaps = max(self.new - 1, 1) if isinstance(self.new, int) else maximum(self.new - 1, 1)
            return self.ratio(self.old - 1, gaps, dtype)
        return (
            self.c.f.scalar(1 / self.factor, dtype) if self.factor else self.ratio(self.old, self.new, dtype)
        )

    def centre(self, i: Size, dtype: str) -> Scalar:
        position, step = self.c.f.scalar(i, dtype), self.step(dtype)
        if self.aligns_corners:
            return position * step
        return apply("fma", position + 0.5, step, self.c.f.scalar(-0.5, dtype))

    def clamped(self, position: Scalar) -> Scalar:
        return minimum(maximum(position.to("index"), 0), self.old - 1)

    def nearest(self, i: Size, is_exact: bool, has_shortcuts: Scalar) -> Size:
        if times := self.repeats():
            return i // times
        if self.c.device != "cpu":
            position = self.c.f.scalar(i, "f32")
            source = self.clamped(((position + 0.5 if is_exact else position) * self.step("f32")).to("i32"))
            return where(has_shortcuts & self.grows_by(1), i, source)
        return self.clamped(
            where(has_shortcuts, self._with_shortcuts(i, is_exact), self._general(i, is_exact))
        )

    def _with_shortcuts(self, i: Size, is_exact: bool) -> Scalar:
        position = self.c.f.scalar(i, "f32")
        source = ((position + 0.5 if is_exact else position) * self.step("f32")).to("i32").to("index")
        if is_exact:
            return source
        return where(self.grows_by(1), i, where(self.grows_by(2), i // 2, source))

    def _general(self, i: Size, is_exact: bool) -> Scalar:
        dtype = "f64" if self.c.dtype == torch.float64 else "f32"
        point = self.centre(i, dtype) + 0.5 if is_exact else self.c.f.scalar(i, dtype) * self.step(dtype)
        return point.to("f32").to("i32").to("index")

    def first_copy(self, source: Scalar, is_exact: bool) -> Scalar:
        """Where the gradient on a GPU takes the copies of an old pixel to start."""
        f = self.c.f
        growth = f.scalar(self.factor, "f32") if self.factor else self.ratio(self.new, self.old, "f32")
        start = apply("fma", source.to("f32"), growth, f.scalar(-0.5 * is_exact, "f32"))
        return apply("ceil", start).to("i32").to("index")

    def taps(self, i: Size, mode: str, is_copied: Scalar, rounded: Callable[[Scalar], Scalar]) -> Taps:
        dtype = ELEMENTS[working(self.c.dtype)]
        centre = maximum(self.centre(i, dtype), 0) if mode == "linear" else self.centre(i, dtype)
        below = minimum(apply("floor", centre), self.c.f.scalar(self.old - 1, dtype))
        t, first = minimum(centre - below, 1), below.to("i32").to("index") - (mode == "cubic")
        weights = map(rounded, cubic_weights(t) if mode == "cubic" else [1 - rounded(t), t])
        return [
            (self.clamped(where(is_copied, i, first + k)), where(is_copied, float(k == 0), weight))
            for k, weight in enumerate(weights)
        ]


def _axes(c: Context, mode: str, old: Index, new: Index, options: Sequence[Any]) -> dict[int, _Axis]:
    aligns_corners, factors = (options[0], options[1:]) if mode in ("linear", "cubic") else (False, options)
    return {
        k: _Axis(c, old[k], new[k], factor if factor and factor > 0 else None, aligns_corners)
        for k, factor in enumerate(factors, 2)
    }


def _keeps_size(axes: dict[int, _Axis]) -> Scalar:
    return functools.reduce(operator.and_, (axis.grows_by(1) for axis in axes.values()))


def _goes_by_pixels(c: Context) -> Scalar:
    """Whether eager on a CPU takes its kernel for channels-last images, in place of the general one."""
    rank = len(c.shape) - 2
    is_deep = (c.f.scalar(c.shape[1], "index") > 3) & (rank > 1 and c.results[0].order[-1] == 1)
    return is_deep | (c.f.scalar(c.shape[2] + c.shape[3], "index") <= _SMALL_IMAGE) if rank == 2 else is_deep


def _nearest(mode: str, c: Context, x: Value, _: Any, *options: Any) -> Value:
    axes = _axes(c, mode, x.shape, c.shape, options)

    def element(at: Index) -> Scalar:
        has_shortcuts = _goes_by_pixels(c) if c.device == "cpu" else c.f.scalar(len(axes) == 2, "i1")
        return x.at(
            [*at[:2], *(axis.nearest(at[k], mode == "exact", has_shortcuts) for k, axis in axes.items())]
        )

    return c.compute(element)


def _weighted(mode: str, c: Context, x: Value, _: Any, *options: Any) -> Value:
    axes = _axes(c, mode, x.shape, c.shape, options)

    def rounded(weight: Scalar) -> Scalar:
        """Eager's general kernel on a CPU keeps its weights in the type of the image."""
        if c.device != "cpu" or working(c.dtype) == c.dtype:
            return weight
        return where(_goes_by_pixels(c) & (mode == "linear"), weight, weight.to(ELEMENTS[c.dtype]).to("f32"))

    def element(at: Index) -> Scalar:
        copies_axes = c.device == "cpu" and mode == "linear"
        taps = {
            k: axis.taps(at[k], mode, axis.grows_by(1) & copies_axes, rounded) for k, axis in axes.items()
        }

        def blend(source: Index) -> Scalar:
            if len(source) == x.rank:
                return x.get(source)
            terms = (blend([*source, position]) * weight for position, weight in taps[len(source)])
            return functools.reduce(operator.add, terms)

        if c.device == "cpu":
            return blend(at[:2])
        return c.f.choose(_keeps_size(axes), lambda: x.get(at), lambda: blend(at[:2]))

    return c.compute(element)


def _gradient(mode: str, c: Context, gradient: Value, _: Any, __: Any, *options: Any) -> Value:
    """One axis at a time, in the working type."""
    axes = _axes(c, mode, c.shape, gradient.shape, options)
    for k in axes:
        result = plain(replaced(gradient.shape, k, c.shape[k]), c.dtype)
        gradient = _gradient_along(
            mode, c, gradient, axes, k, dataclasses.replace(result, order=c.results[0].order)
        )
    return gradient if gradient.dtype == c.dtype else c.compute(gradient.get)


def _gradient_along(
    mode: str, c: Context, gradient: Value, axes: dict[int, _Axis], k: int, result: Any
) -> Value:
    axis = axes[k]

    def spread(update: Callable[[Index], Update], *taps: int) -> Value:
        return c.scatter(lambda at: c.get(0, at, c.dtype), [*gradient.shape, *taps], update, "sum", result)

    def to_nearest(at: Index) -> Update:
        source = axis.index(axis.nearest(at[k], mode == "exact", c.f.scalar(c.device == "cpu", "i1")))
        if c.device == "cpu":
            return Update(replaced(at, k, source), gradient.get(at))
        start, end = (axis.first_copy(source + step, mode == "exact") for step in (0, 1))
        source = where(end <= at[k], source + 1, where(start > at[k], source - 1, source))
        source = where(_keeps_size(axes) & (len(axes) == 2), at[k], source)
        return Update(replaced(at, k, axis.clamped(source)), gradient.get(at), source < axis.old)

    def to_neighbours(point: Index) -> Update:
        *at, tap = point
        is_copied = axis.grows_by(1) if c.device == "cpu" and mode == "linear" else _keeps_size(axes)
        (position, weight), *others = axis.taps(at[k], mode, is_copied, lambda weight: weight)
        for number, other in enumerate(others, 1):
            is_this = axis.index(tap) == number
            position, weight = where(is_this, other[0], position), where(is_this, other[1], weight)
        return Update(replaced(at, k, axis.clamped(position)), gradient.get(at) * weight)

    if mode in ("linear", "cubic"):
        return spread(to_neighbours, 2 if mode == "linear" else 4)
    if (times := axis.repeats()) is None:
        return spread(to_nearest)
    return c.compute(
        lambda at: c.f.reduce("sum", [times], lambda j: gradient.get(replaced(at, k, at[k] * times + j))),
        result,
    )


def _can_resize(mode: str, x: Any, old: Sequence[Any], new: Sequence[Any], options: Sequence[Any]) -> bool:
    """Eager blends bytes in fixed point. A factor may also disagree with the sizes, in a direct call."""
    if mode in ("linear", "cubic"):
        return bool(x.dtype.is_floating_point)
    return all(
        not _is_power_of_two(factor) or statically_known_true(m == n * int(factor))
        for n, m, factor in zip(old[2:], new, options, strict=True)
    )


def _register(name: str, mode: str) -> None:
    lowers(f"{name}.default", when=lambda x, new, *options: _can_resize(mode, x, x.shape, new, options))(
        functools.partial(_weighted if mode in ("linear", "cubic") else _nearest, mode)
    )
    lowers(f"{name}_backward", when=lambda x, new, old, *options: _can_resize(mode, x, old, new, options))(
        functools.partial(_gradient, mode)
    )


for _name, _mode in RESIZES.items():
    _register(_name, _mode)
