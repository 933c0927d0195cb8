"""Weights in the strips that a CPU's register tile reads from start to end.

Of weights `[columns, terms, *window]`, the strips are `[columns / width, *window, terms, width]`. For a
matrix unit they end in `[terms / group, width, group]`.
"""

from typing import Any, cast

import torch

from tilewright.builder import Scalar
from tilewright.pytorch.ops.registry import LIBRARY, lowers
from tilewright.pytorch.values import Context, Index, Value


def _to_strips(weights: Any, width: int, group: int) -> Any:
    missing = weights.new_zeros(-len(weights) % width, *weights.shape[1:])
    whole = torch.cat((weights, missing)).unflatten(0, (-1, width)).movedim(2, -1)
    if group == 1:
        return whole.movedim(1, -1).clone(memory_format=torch.contiguous_format)
    return whole.unflatten(-1, (-1, group)).movedim(1, -2).clone(memory_format=torch.contiguous_format)


def _from_strips(strips: Any, columns: int, group: int) -> Any:
    whole = strips.movedim(-1, 1) if group == 1 else strips.movedim(-2, 1).flatten(-2)
    return whole.flatten(0, 1)[:columns].clone(memory_format=torch.contiguous_format).movedim(-1, 1)


LIBRARY.define("to_strips(Tensor weights, int width, int group) -> Tensor")
LIBRARY.impl("to_strips", _to_strips, "CompositeExplicitAutograd")
LIBRARY.define("from_strips(Tensor strips, int columns, int group) -> Tensor")
LIBRARY.impl("from_strips", _from_strips, "CompositeExplicitAutograd")
TO_STRIPS, FROM_STRIPS = torch.ops.tilewright.to_strips.default, torch.ops.tilewright.from_strips.default
torch.library.register_fake(TO_STRIPS, _to_strips, lib=LIBRARY)
torch.library.register_fake(FROM_STRIPS, _from_strips, lib=LIBRARY)


@lowers("tilewright.to_strips")
def _write_strips(c: Context, weights: Value, width: int, group: int) -> Value:
    def element(at: Index) -> Scalar:
        strip, *window, term, lane = at if group == 1 else at[:-1]
        column, term = strip * width + lane, term if group == 1 else term * group + at[-1]
        is_real = cast(Scalar, column < weights.shape[0])
        return c.f.choose(is_real, lambda: weights.at([column, term, *window]), lambda: 0)

    return c.compute(element)


@lowers("tilewright.from_strips")
def _read_strips(c: Context, strips: Value, _: int, group: int) -> Value:
    """A copy, which fuses into the product that reads it."""
    width = strips.shape[-1 - (group > 1)]

    def place(at: Index) -> Index:
        column, term, *window = at
        last = [term, column % width] if group == 1 else [term // group, column % width, term % group]
        return [column // width, *window, *last]

    return c.compute(lambda at: strips.at(place(at)))
