"""The upstream `tensor` dialect, and the handlers that `memref` and `tix` share with it."""

import math
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr
from xdsl.ir import Attribute, Operation

from tilewright.dialects.common.buffers import is_buffer, shape_of, shapes_agree
from tilewright.dialects.common.syntax import mixed_list
from tilewright.dialects.upstream.tensor import SLICE_PARTS, kept_axes
from tilewright.dialects.upstream.tensor_scatter import GatherOp, ScatterOp
from tilewright.dtypes import Array
from tilewright.errors import Error
from tilewright.reference.machine import Datum, Handler, Machine
from tilewright.reference.memory import Buffer, load, shape_in, store
from tilewright.reference.values import Unsupported, Value, both, combine, defined, dtype_of, rank_of

_UNALLOCATABLE = 1 << 59
"""From about this many elements on, NumPy would raise ValueError instead of MemoryError."""


def _require_sizes(sizes: list[int]) -> None:
    if any(size < 0 for size in sizes):
        raise Error(f"expected sizes that are not negative, found {sizes}")


def sizes_for(machine: Machine, type_: Attribute, dynamic: Sequence[Value]) -> list[int]:
    """The shape of `type_`, with one operand for each dynamic size."""
    remaining = iter(dynamic)
    sizes = [machine.integer(next(remaining)) if size is None else size for size in shape_of(type_)]
    _require_sizes(sizes)
    if math.prod(size or 1 for size in sizes) >= _UNALLOCATABLE:
        raise MemoryError
    return sizes


def mixed(machine: Machine, op: Operation, name: str, dynamic: Iterator[Value]) -> list[int]:
    """The array property `name`, with the next of the `dynamic` operands in each of its gaps."""
    return mixed_list(op.properties[name], map(machine.integer, dynamic))


def _as_result(op: Operation, value: Value) -> list[Value]:
    type_, shape = op.results[0].type, value.data.shape
    if not shapes_agree(shape_of(type_), shape):
        raise Error(f"a tensor of shape {shape} does not fit {type_}")
    return [value]


def _reshaped(op: Operation, source: Value, shape: Sequence[int]) -> list[Value]:
    if math.prod(shape) != source.data.size or any(size < 0 for size in shape):
        raise Error(f"cannot reshape a tensor of shape {source.data.shape} to {tuple(shape)}")
    return _as_result(op, source.rearranged(lambda x: x.reshape(shape)))


def empty(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    type_ = op.results[0].type
    return [Value.undefined(sizes_for(machine, type_, operands), dtype_of(type_))]


def _splat(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    return [operands[0].broadcast(sizes_for(machine, op.results[0].type, operands[1:]))]


def _from_elements(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    if not operands:
        return empty(machine, op, operands)
    return _reshaped(op, combine(np.stack, operands), sizes_for(machine, op.results[0].type, []))


def dim(machine: Machine, op: Operation, operands: list[Any]) -> list[Value]:
    return [load(Value(np.array(shape_in(operands[0]), np.int64)), operands[1:], machine.active)]


def load_element(machine: Machine, op: Operation, operands: list[Any]) -> list[Value]:
    return [load(operands[0], operands[1:], machine.active)]


def store_element(machine: Machine, op: Operation, operands: list[Any]) -> list[Value]:
    store(operands[1], operands[2:], operands[0], machine.active)
    return []


def _insert(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    result = Buffer.holding(operands[1])
    store(result, operands[2:], operands[0], machine.active)
    return [result.contents()]


def _cast(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    if not is_buffer(op.results[0].type):
        raise Unsupported(f"the interpreter does not support the unranked {op.results[0].type}")
    return _as_result(op, operands[0])


def _collapse_shape(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    groups = cast(ArrayAttr[ArrayAttr[IntegerAttr]], op.properties["reassociation"])
    shape = operands[0].data.shape
    return _reshaped(op, operands[0], [math.prod(shape[a.value.data] for a in group) for group in groups])


def _expand_shape(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    return _reshaped(op, operands[0], mixed(machine, op, "static_output_shape", iter(operands[1:])))


def _reshape(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    return _reshaped(op, operands[0], defined(operands[1], None, "the shape").tolist())


def _concat(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    axis = cast(IntegerAttr, op.properties["dim"]).value.data
    shapes = [operand.data.shape for operand in operands]
    if len({shape[:axis] + shape[axis + 1 :] for shape in shapes}) > 1:
        raise Error(f"cannot join shapes {', '.join(map(str, shapes))} along axis {axis}")
    return _as_result(op, combine(lambda arrays: np.concat(arrays, axis=axis), operands))


def _slice_indices(
    machine: Machine, op: Operation, operands: Sequence[Value]
) -> tuple[list[Value], list[int]]:
    """The indices that a slice covers, and its sizes."""
    dynamic = iter(operands)
    offsets, sizes, strides = (mixed(machine, op, name, dynamic) for name in SLICE_PARTS)
    _require_sizes(sizes)
    # An empty slice touches nothing, wherever it starts.
    grids = np.indices(sizes, np.int64, sparse=True) if all(sizes) else tuple(np.indices(sizes, np.int64))
    return [Value(o + grid * s) for o, grid, s in zip(offsets, grids, strides, strict=True)], sizes


def _extract_slice(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    indices, sizes = _slice_indices(machine, op, operands[1:])
    shape = [sizes[axis] for axis in kept_axes(op, op.results[0])]
    return _reshaped(op, load(operands[0], indices, None), shape)


def insert_slice(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    source, destination, *dynamic = operands
    indices, sizes = _slice_indices(machine, op, dynamic)
    if [size for size in sizes if size != 1] != [size for size in source.data.shape if size != 1]:
        raise Error(f"cannot insert a tensor of shape {source.data.shape} into a slice of {tuple(sizes)}")
    result = Buffer.holding(destination)
    store(result, indices, source.rearranged(lambda x: x.reshape(sizes)), None)
    return [result.contents()]


def _fill_from_body(machine: Machine, op: Operation, result: Buffer, kept: Sequence[range] | None) -> None:
    """Stores what the op's body yields in each element outside the box `kept`."""
    machine.require_no_loop(op)
    for axes in machine.iterate([Value(np.asarray(size)) for size in result.shape]):
        inside: Array | None = np.asarray(kept is not None)
        for axis, span in zip(axes, kept or (), strict=False):
            inside = both(inside, (axis.data >= span.start) & (axis.data < span.stop))
        with machine.restricted(np.logical_not(cast(Array, inside))):
            store(result, axes, machine.run_block(op.regions[0].block, axes)[0], machine.active)


def _pad(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    source, dynamic = operands[0], iter(operands[1:])
    low, high = mixed(machine, op, "static_low", dynamic), mixed(machine, op, "static_high", dynamic)
    kept = [range(start, start + size) for start, size in zip(low, source.data.shape, strict=True)]
    shape = [span.stop + extra for span, extra in zip(kept, high, strict=True)]
    _require_sizes(shape)
    result = Buffer.allocate(shape, source.data.dtype)
    _fill_from_body(machine, op, result, kept)
    # Negative padding crops.
    grids: Sequence[Array] = np.indices(list(source.data.shape), np.int64, sparse=True)
    indices = [Value(grid + start) for grid, start in zip(grids, low, strict=True)]
    survives: Array | None = np.ones(source.data.shape, np.bool_)
    for index, size in zip(indices, shape, strict=True):
        survives = both(survives, (index.data >= 0) & (index.data < size))
    store(result, indices, source, survives)
    return _as_result(op, result.contents())


def _generate(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    type_ = op.results[0].type
    result = Buffer.allocate(sizes_for(machine, type_, operands), dtype_of(type_))
    _fill_from_body(machine, op, result, None)
    return [result.contents()]


class _Slices(NamedTuple):
    indices: list[Value]
    """For each axis of the whole tensor."""
    lanes: Array
    """True for each element of each slice, with an axis of size 1 for each of the op's `dims`."""
    shape: tuple[int, ...]
    """Of the slices as the op has them."""


def _named_slices(op: GatherOp | ScatterOp, shape: Sequence[int], indices: Value) -> _Slices:
    batch = indices.data.shape[:-1]
    part = [1 if d in op.dims else size for d, size in enumerate(shape)]
    place = [Value(grid) for grid in np.indices(part, np.int64, sparse=True)]
    for number, d in enumerate(op.dims):
        place[d] = indices.rearranged(itemgetter((..., number))).with_unit_axes(len(shape))
    kept = [size for d, size in enumerate(part) if op.keeps_dims or d not in op.dims]
    return _Slices(place, np.ones([*batch, *part], np.bool_), (*batch, *kept))


def _scatter(machine: Machine, op: ScatterOp, operands: list[Value]) -> list[Value]:
    source, dest, indices = operands
    place, lanes, shape = _named_slices(op, dest.data.shape, indices)
    if source.data.shape != shape:
        raise Error(f"expected a source of shape {shape}, found {source.data.shape}")
    result = Buffer.holding(dest)
    store(result, place, source.rearranged(lambda x: x.reshape(lanes.shape)), lanes)
    return [result.contents()]


def _gather(machine: Machine, op: GatherOp, operands: list[Value]) -> list[Value]:
    source, indices = operands
    place, lanes, shape = _named_slices(op, source.data.shape, indices)
    return _reshaped(op, load(source, place, lanes).broadcast(lanes.shape), shape)


def _bitcast(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    dtypes = list(map(dtype_of, op.result_types))
    if [x.data.itemsize for x in operands] != [dtype.itemsize for dtype in dtypes]:
        raise Unsupported(f"the interpreter supports {op.name} only where it keeps the bits")
    return [Value(x.data.view(dtype), x.poison) for x, dtype in zip(operands, dtypes, strict=True)]


def _or_scalar(handler: Handler) -> Handler:
    """A tensor of rank 0 is the scalar that it holds, and may vary with the loops around it as that does."""

    def either(machine: Machine, op: Operation, operands: list[Value]) -> Sequence[Datum]:
        is_scalar = not any(map(rank_of, (*op.operand_types, *op.result_types)))
        return operands[:1] if is_scalar else handler(machine, op, operands)

    return either


HANDLERS: dict[str, Handler] = {
    "builtin.unrealized_conversion_cast": _bitcast,
    "tensor.bitcast": _bitcast,
    "tensor.gather": _gather,
    "tensor.empty": empty,
    "tensor.splat": _or_scalar(_splat),
    "tensor.from_elements": _or_scalar(_from_elements),
    "tensor.generate": _generate,
    "tensor.dim": dim,
    "tensor.extract": _or_scalar(load_element),
    "tensor.insert": _or_scalar(_insert),
    "tensor.cast": _or_scalar(_cast),
    "tensor.collapse_shape": _collapse_shape,
    "tensor.expand_shape": _expand_shape,
    "tensor.reshape": _reshape,
    "tensor.concat": _concat,
    "tensor.extract_slice": _extract_slice,
    "tensor.insert_slice": insert_slice,
    "tensor.pad": _pad,
    "tensor.scatter": _scatter,
}
