"""The transforms of Winograd's convolution, which gets 2 x 2 or 4 x 4 results from 16 or 36 products.

Tiles lie as `[*point, image, row, column, channel]`. The matrices evaluate polynomials at a few places and at
infinity, and interpolate their product.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from numpy.polynomial.polynomial import polyfromroots, polyval

from tilewright.builder import Scalar, Size, where
from tilewright.pytorch.ops.registry import LIBRARY, lowers
from tilewright.pytorch.ops.views import within
from tilewright.pytorch.values import Context, Index, Value

Matrix = Sequence[Sequence[float]]
_PLACES = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
"""The usual 1 and 2 would make the error several times as large. These leave the coefficients exact."""
TILES = tuple(_PLACES)


def _polynomials(tile: int) -> list[Any]:
    """For each place, one that is zero at all the others."""
    places = _PLACES[tile]
    return [polyfromroots([other for other in places if other != place]) for place in (*places, None)]


def _of_images(tile: int) -> Matrix:
    return [[*map(float, row), 0][: tile + 2] for row in _polynomials(tile)]


def _of_weights(tile: int) -> Matrix:
    pairs = zip(_PLACES[tile], _polynomials(tile), strict=False)
    return [
        *([float(place**power / polyval(place, row)) for power in range(3)] for place, row in pairs),
        [0, 0, 1],
    ]


def _of_products(tile: int) -> Matrix:
    return [[*(place**power for place in _PLACES[tile]), int(power == tile - 1)] for power in range(tile)]


def _weights(weights: Any, tile: int) -> Any:
    matrix = weights.new_tensor(_of_weights(tile), dtype=torch.float64)
    points = torch.einsum("ia,jb,kcab->ijkc", matrix, matrix, weights.double())
    return points.to(weights.dtype).flatten(0, 2).contiguous()


def _to_tiles(x: Any, tile: int, pad: Sequence[int]) -> Any:
    counts = [(size + 2 * extra - 2) // tile for size, extra in zip(x.shape[2:], pad, strict=True)]
    return x.new_empty(tile + 2, tile + 2, x.shape[0], *counts, x.shape[1])


def _from_tiles(products: Any) -> Any:
    side, _, images, rows, columns, channels = products.shape
    return products.new_empty(images, rows * (side - 2), columns * (side - 2), channels).movedim(-1, 1)


LIBRARY.define("winograd_weights(Tensor weights, int tile) -> Tensor")
LIBRARY.impl("winograd_weights", _weights, "CompositeExplicitAutograd")
LIBRARY.define("to_tiles(Tensor images, int tile, int[] pad) -> Tensor")
LIBRARY.define("from_tiles(Tensor products) -> Tensor")
_ops = torch.ops.tilewright
WINOGRAD_WEIGHTS, TO_TILES, FROM_TILES = (
    _ops.winograd_weights.default,
    _ops.to_tiles.default,
    _ops.from_tiles.default,
)
torch.library.register_fake(
    WINOGRAD_WEIGHTS, lambda x, tile: x.new_empty((tile + 2) ** 2 * len(x), x.shape[1]), lib=LIBRARY
)
torch.library.register_fake(TO_TILES, _to_tiles, lib=LIBRARY)
torch.library.register_fake(FROM_TILES, _from_tiles, lib=LIBRARY)


def _row_times(matrix: Matrix, row: Size, terms: Sequence[Scalar]) -> Scalar:
    """Every row is computed, so that they share their terms once the axis is unrolled."""
    sums = [
        functools.reduce(
            operator.add, (x if k == 1 else x * k for k, x in zip(factors, terms, strict=True) if k)
        )
        for factors in matrix
    ]
    result: Scalar = sums.pop()
    for number, total in enumerate(sums):
        result = where(cast(Scalar, row == number), total, result)
    return result


def _transformed(matrix: Matrix, row: Size, column: Size, element: Callable[[int, int], Scalar]) -> Scalar:
    side = range(len(matrix[0]))
    return _row_times(matrix, column, [_row_times(matrix, row, [element(i, j) for i in side]) for j in side])


@lowers("tilewright.winograd_weights")
def _read_weights(c: Context, weights: Value, tile: int) -> Value:
    def point(at: Index) -> Scalar:
        place, own = at[0] // weights.shape[0], [at[0] % weights.shape[0], at[1]]
        row, column = place // (tile + 2), place % (tile + 2)
        return _transformed(_of_weights(tile), row, column, lambda *ij: weights.at([*own, *ij]).to("f64")).to(
            "f32"
        )

    return c.compute(point)


@lowers("tilewright.to_tiles")
def _read_tiles(c: Context, x: Value, tile: int, pad: Sequence[int]) -> Value:
    def point(at: Index) -> Scalar:
        i, j, image, row, column, channel = at

        def pixel(down: int, across: int) -> Scalar:
            place = [row * tile + (down - pad[0]), column * tile + (across - pad[1])]
            return c.f.choose(
                within(c, place, x.shape[2:]), lambda: x.at([image, channel, *place]), lambda: 0
            )

        return _transformed(_of_images(tile), i, j, pixel)

    return c.compute(point)


@lowers("tilewright.from_tiles")
def _read_products(c: Context, products: Value) -> Value:
    tile = products.shape[0] - 2
    assert isinstance(tile, int)

    def pixel(at: Index) -> Scalar:
        image, channel, row, column = at
        place = [image, row // tile, column // tile, channel]
        return _transformed(
            _of_products(tile), row % tile, column % tile, lambda *ij: products.at([*ij, *place])
        )

    return c.compute(pixel)
