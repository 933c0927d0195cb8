"""The linalg ops that have no body: `softmax`, `pack` and `unpack`."""

from typing import Any

import numpy as np

from tilewright.errors import Error
from tilewright.reference.machine import Handler, Machine
from tilewright.reference.memory import on_memrefs
from tilewright.reference.rounding import F64, round_float
from tilewright.reference.tensor_ops import mixed
from tilewright.reference.values import Value, select


def _softmax(machine: Machine, op: Any, operands: list[Value]) -> list[Value]:
    (source, dest), axis = operands, op.dimension.value.data
    if source.data.shape != dest.data.shape:
        raise Error(f"expected one shape, found {source.data.shape} and {dest.data.shape}")
    wide = source.data.astype(F64)
    powers = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf))
    shares = round_float(powers / powers.sum(axis, keepdims=True), source.data.dtype)
    poison = np.broadcast_to(False if source.poison is None else source.poison, wide.shape)
    return [Value(shares, np.asarray(poison.any(axis, keepdims=True)) if poison.any() else None)]


def _relayout(machine: Machine, op: Any, operands: list[Value]) -> list[Value]:
    is_packing = op.name == "linalg.pack"
    plain, packed = (x.data.shape for x in (operands[:2] if is_packing else operands[1::-1]))
    given = mixed(machine, op, "static_inner_tiles", iter(operands[2 + (op.padding is not None) :]))
    tiles = [dict(zip(op.tiled, given, strict=True)).get(axis, 1) for axis in range(len(plain))]
    if min(tiles, default=1) < 1 or packed != (*(-(-plain[d] // tiles[d]) for d in op.order), *given):
        raise Error(f"tiles of {given} do not relate the shapes {plain} and {packed}")
    if not is_packing:
        grid = np.indices(plain, sparse=True)
        place = (*(grid[d] // tiles[d] for d in op.order), *(grid[d] % tiles[d] for d in op.tiled))
        return [operands[0].rearranged(lambda x: x[place])]
    grid = np.indices(packed, sparse=True)
    within = dict(zip(op.tiled, grid[len(plain) :], strict=True))
    wanted = [grid[op.order.index(d)] * tiles[d] + within.get(d, 0) for d in range(len(plain))]
    inside = np.ones(packed, np.bool_)
    for position, size in zip(wanted, plain, strict=True):
        inside &= position < size
    if op.padding is None and not inside.all():
        raise Error("linalg.pack has partial tiles, so it needs a padding_value")
    found = operands[0].rearranged(lambda x: x[tuple(np.where(inside, position, 0) for position in wanted)])
    return [found if op.padding is None else select(inside, found, operands[2])]


HANDLERS: dict[str, Handler] = {
    "linalg.softmax": on_memrefs(_softmax, lambda op: [op.dest]),
    **dict.fromkeys(("linalg.pack", "linalg.unpack"), on_memrefs(_relayout, lambda op: [op.dest])),
}
