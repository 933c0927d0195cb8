"""Pooling, forward and backward, over any number of axes."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.builder import Scalar, Size, Update, apply, maximum, minimum, where
from tilewright.pytorch.dtypes import limits, working
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.ops.views import count, flatten, unflatten, within
from tilewright.pytorch.values import Context, Index, Value

Sizes = Size | Sequence[Size]
_NO_POSITION = 2**62


def per_axis(value: Sizes, rank: int) -> list[Size]:
    values = list(value) if isinstance(value, Sequence) else [value]
    return values * rank if len(values) == 1 else values


@dataclass(frozen=True)
class Windows:
    """The windows over the last axes of an image. An index into a result names one of them."""

    image: Sequence[Size]
    extents: Callable[[Index], Sequence[Size]]
    point: Callable[[Index, Index], list[Size]]
    """Where a step within a window lies in the image. It may be in the padding."""
    divisor: Callable[[Index], Size]

    def source(self, at: Index, steps: Index) -> list[Size]:
        return [*at[: -len(self.image)], *self.point(at[-len(self.image) :], steps)]

    def reduce(
        self, c: Context, how: str, at: Index, term: Callable[[Index], Scalar], outside: float
    ) -> Scalar:
        def guarded(*steps: Size) -> Scalar:
            source = self.source(at, steps)
            inside = within(c, source[-len(self.image) :], self.image)
            return c.f.choose(inside, lambda: term(source), lambda: outside)

        return c.f.reduce(how, self.extents(at[-len(self.image) :]), guarded)


def _sliding(
    c: Context,
    image: Sequence[Size],
    shape: Sequence[Sizes],
    counts_padding: bool = True,
    override: int | None = None,
) -> Windows:
    size, stride, pad, dilation = (per_axis(value, len(image)) for value in shape)
    stride = stride or size

    def point(at: Index, steps: Index) -> list[Size]:
        return [i * s - p + k * d for i, s, p, k, d in zip(at, stride, pad, steps, dilation, strict=True)]

    def divisor(at: Index) -> Size:
        lengths = []
        for start, n, k, p in zip(point(at, [0] * len(at)), image, size, pad, strict=True):
            first, margin = c.f.scalar(start, "index"), p if counts_padding else 0
            lengths.append(minimum(first + k, n + margin) - maximum(first, -margin))
        return override or count(lengths)

    return Windows(image, lambda _: size, point, divisor)


def _adaptive(c: Context, image: Sequence[Size], pooled: Sequence[Size]) -> Windows:
    def starts(at: Index) -> list[Size]:
        return [i * n // m for i, n, m in zip(at, image, pooled, strict=True)]

    def extents(at: Index) -> list[Size]:
        ends = [((i + 1) * n + m - 1) // m for i, n, m in zip(at, image, pooled, strict=True)]
        return list(map(operator.sub, ends, starts(at)))

    return Windows(
        image,
        extents,
        lambda at, steps: list(map(operator.add, starts(at), steps)),
        lambda at: count(extents(at)),
    )


def _max_pool(c: Context, x: Value, windows: Windows) -> list[Value]:
    lowest, _ = limits(working(x.dtype))
    peaks = c.compute(lambda at: windows.reduce(c, "max", at, x.get, lowest))

    def position(at: Index) -> Scalar:
        def key(source: Index) -> Scalar:
            element = x.get(source)
            offset = c.f.scalar(flatten(source[-len(windows.image) :], windows.image), "i64")
            found = where(element == peaks.get(at), offset, _NO_POSITION)
            # The first maximum wins, but the last NaN.
            return where(apply("isnan", element), ~offset, found) if element.is_float else found

        least = windows.reduce(c, "min", at, key, _NO_POSITION)
        return where(least < 0, ~least, least)

    return [peaks, c.compute(position, c.results[1])]


def _average_pool(c: Context, x: Value, windows: Windows) -> Value:
    def average(at: Index) -> Scalar:
        total = windows.reduce(c, "sum", at, x.get, 0)
        divisor = c.f.scalar(windows.divisor(at[-len(windows.image) :]), total.dtype)
        return total / divisor if total.is_float else apply("divsi", total, divisor)

    return c.compute(average)


def _spread(c: Context, gradient: Value, windows: Windows, most: Sequence[Size]) -> Value:
    """The gradient of an average: each window shares its own among its elements."""
    rank = len(windows.image)

    def update(point: Index) -> Update:
        at, steps = point[:-rank], point[-rank:]
        source, share = windows.source(at, steps), gradient.get(at)
        inside = within(c, [*source[-rank:], *steps], [*windows.image, *windows.extents(at[-rank:])])
        return Update(source, share / c.f.scalar(windows.divisor(at[-rank:]), share.dtype), inside)

    return c.scatter(lambda at: c.get(0, at, c.dtype), [*gradient.shape, *most], update, "sum")


def _route(rank: int, c: Context, gradient: Value, x: Value, *arguments: Any) -> Value:
    """The gradient of a maximum goes to the element that had it."""

    def update(at: Index) -> Update:
        offset = arguments[-1].at(at).to("index")
        return Update([*at[:-rank], *unflatten(offset, x.shape[-rank:])], gradient.at(at))

    return c.scatter(lambda at: c.get(0, at, c.dtype), gradient.shape, update, "sum")


def _register(rank: int) -> None:
    @lowers(f"max_pool{rank}d_with_indices")
    def max_pool(c: Context, x: Value, *shape: Any) -> list[Value]:
        return _max_pool(c, x, _sliding(c, x.shape[-rank:], shape[:4]))

    @lowers(f"adaptive_max_pool{rank}d")
    def adaptive_max_pool(c: Context, x: Value, _: Any) -> list[Value]:
        return _max_pool(c, x, _adaptive(c, x.shape[-rank:], c.shape[-rank:]))

    @lowers(f"avg_pool{rank}d")
    def average_pool(c: Context, x: Value, *shape: Any) -> Value:
        return _average_pool(c, x, _sliding(c, x.shape[-rank:], [*shape[:3], 1], *shape[4:]))

    @lowers(f"_adaptive_avg_pool{rank}d")
    def adaptive_average_pool(c: Context, x: Value, _: Any) -> Value:
        return _average_pool(c, x, _adaptive(c, x.shape[-rank:], c.shape[-rank:]))

    @lowers(f"avg_pool{rank}d_backward")
    def average_pool_backward(c: Context, gradient: Value, x: Value, *shape: Any) -> Value:
        windows = _sliding(c, x.shape[-rank:], [*shape[:3], 1], *shape[4:])
        return _spread(c, gradient, windows, per_axis(shape[0], rank))

    @lowers(f"_adaptive_avg_pool{rank}d_backward")
    def adaptive_average_pool_backward(c: Context, gradient: Value, x: Value) -> Value:
        image, pooled = x.shape[-rank:], gradient.shape[-rank:]
        most = [(n + m - 1) // m + 1 for n, m in zip(image, pooled, strict=True)]
        return _spread(c, gradient, _adaptive(c, image, pooled), most)

    lowers(f"max_pool{rank}d_with_indices_backward adaptive_max_pool{rank}d_backward")(
        functools.partial(_route, rank)
    )


_register(2)
_register(3)
