"""Reads an image at the points of a grid. A pixel outside it is 0, whatever the image holds."""

import functools
import operator

from tilewright.builder import Scalar, Size, apply, maximum, minimum, where
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.ops.resizing import Taps, cubic_weights
from tilewright.pytorch.values import Context, Index, Value

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _in_pixels(c: Context, point: Scalar, size: Scalar, aligns_corners: bool) -> Scalar:
    """Rounded as in eager, since that decides which pixels a point on an edge reads."""
    if aligns_corners:
        return (point + 1) * ((size - 1) * 0.5)
    return apply("fma", point + 1, size * 0.5, c.f.scalar(-0.5, point.dtype))


def _padded(point: Scalar, size: Scalar, padding: int, aligns_corners: bool) -> Scalar:
    if padding == _ZEROS:
        return point
    if padding == _REFLECTION:
        edge, period = (0.0, (size - 1) * 2) if aligns_corners else (-0.5, size * 2)
        distance = abs(point - edge)
        rest = distance - apply("trunc", distance / period) * period
        point = minimum(rest, period - rest) + edge
    # A NaN goes to the first pixel.
    return minimum(where(point > 0, point, 0), size - 1)


def _taps(c: Context, point: Scalar, length: Size, mode: int, padding: int, aligns_corners: bool) -> Taps:
    size = c.f.scalar(length, point.dtype)
    point = _in_pixels(c, point, size, aligns_corners)
    if mode == _CUBIC:
        below = apply("floor", point)
        weights = enumerate(cubic_weights(point - below), -1)
        return [(_padded(below + k, size, padding, aligns_corners), weight) for k, weight in weights]
    point = _padded(point, size, padding, aligns_corners)
    if mode == _NEAREST:
        return [(apply("roundeven", point), c.f.scalar(1, point.dtype))]
    if c.device != "cpu":
        point = where(apply("isfinite", point), point, -2)
    below = apply("floor", point)
    return [(below, 1 - (point - below)), (below + 1, point - below)]


@lowers("grid_sampler_2d")
def _sample(c: Context, x: Value, grid: Value, mode: int, padding: int, aligns_corners: bool) -> Value:
    def pixel(plane: Index, *point: Scalar) -> Scalar:
        inside, source = c.f.scalar(1, "i1"), list(plane)
        for position, size in zip(point, x.shape[2:], strict=True):
            fits = (position >= 0) & (position < c.f.scalar(size, position.dtype))
            inside &= fits
            source.append(minimum(maximum(where(fits, position, 0).to("i32").to("index"), 0), size - 1))
        return where(inside, x.get(source), 0)

    def element(at: Index) -> Scalar:
        columns, rows = (
            _taps(c, grid.get([at[0], *at[2:], k]), x.shape[3 - k], mode, padding, aligns_corners)
            for k in (0, 1)
        )
        terms = (pixel(at[:2], row, column) * (u * v) for row, u in rows for column, v in columns)
        return functools.reduce(operator.add, terms)

    return c.compute(element)
