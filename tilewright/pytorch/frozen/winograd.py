"""Replaces a 3 x 3 convolution by Winograd's, where fewer products make up for larger weights and tiles."""

import math

import torch
from torch.fx import Node

from tilewright.pytorch.frozen.constants import Constants
from tilewright.pytorch.graph_edits import Writer, erase_unused
from tilewright.pytorch.nodes import fake
from tilewright.pytorch.ops.strips import FROM_STRIPS, TO_STRIPS
from tilewright.pytorch.ops.windows import per_axis
from tilewright.pytorch.ops.winograd import FROM_TILES, TILES, TO_TILES, WINOGRAD_WEIGHTS
from tilewright.pytorch.symbols import typical

aten = torch.ops.aten
_PRODUCTS_PER_WEIGHT, _PRODUCTS_PER_POINT = 24, 30
"""What a core could multiply while it fetches a weight, or transforms, stores and loads a point of a tile."""
_MOST_CHANNELS = 256
"""For the larger tile, which keeps its worst error near 1e-5 of a typical result."""


def best_tile(convolution: Node, width: int) -> int | None:
    """For one without groups, whose strips would have this width."""
    result, (filters, channels, *window) = fake(convolution), fake(convolution.args[1]).shape
    _, _, _, stride, pad, dilation, *_ = convolution.args
    is_plain = window == [3, 3] and {*stride, *dilation} == {1} and result.dtype == torch.float32
    if not is_plain or filters % width or not all(isinstance(n, int) for n in (*pad, *result.shape[2:])):
        return None
    pixels = typical(result.shape[0]) * math.prod(result.shape[2:])

    def cost(tile: int | None) -> float:
        points, tiles = (9, pixels) if tile is None else ((tile + 2) ** 2, pixels / tile**2)
        transforms = 0 if tile is None else tiles * (filters + channels) * _PRODUCTS_PER_POINT
        return float(points * (filters * channels * (tiles + _PRODUCTS_PER_WEIGHT) + transforms))

    fitting = [tile for tile in TILES if not any(n % tile for n in result.shape[2:])]
    return min([None, *(tile for tile in fitting if tile == 2 or channels <= _MOST_CHANNELS)], key=cost)


def use_winograd(convolution: Node, tile: int, width: int, constants: Constants) -> Node:
    """Gives the node that stands for it."""
    insert, (x, weights, bias, _, pad, *_) = Writer(convolution), convolution.args
    (filters, channels), points = fake(weights).shape[:2], (tile + 2) ** 2
    strips = constants.note(
        insert(TO_STRIPS, constants.note(insert(WINOGRAD_WEIGHTS, weights, tile)), width, 1)
    )
    tiles = insert(TO_TILES, x, tile, per_axis(pad, 2))
    right = insert(
        aten.view.default, insert(FROM_STRIPS, strips, points * filters, 1), [points, filters, channels]
    )
    left = insert(aten.view.default, tiles, [points, -1, channels])
    products = insert(aten.bmm.default, left, insert(aten.transpose.int, right, 1, 2))
    shape = [tile + 2, tile + 2, -1, *fake(tiles).shape[3:5], filters]
    result = insert(FROM_TILES, insert(aten.view.default, products, shape))
    if bias is not None:
        result = insert(aten.add.Tensor, result, insert(aten.view.default, bias, [-1, 1, 1]))
    result.meta["val"] = fake(convolution)
    convolution.replace_all_uses_with(result)
    erase_unused([convolution])
    return result
