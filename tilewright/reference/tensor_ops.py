"""The upstream `tensor` dialect."""

import math
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IntegerAttr
from xdsl.ir import Attribute, Operation

from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.syntax import mixed_list, values_of
from tilewright.dialects.upstream.tensor_scatter import GatherOp, ScatterOp
from tilewright.dtypes import Array
from tilewright.errors import Error
from tilewright.reference.machine import Datum, Handler, Machine
from tilewright.reference.memory import Buffer, load, store
from tilewright.reference.values import Unsupported, Value, both, combine, defined, dtype_of, rank_of


def sizes_for(machine: Machine, type_: Attribute, dynamic: Sequence[Value]) -> list[int]:
    """The shape of `type_`, with one operand for each dynamic size."""
    remaining = iter(dynamic)
    sizes = [machine.integer(next(remaining)) if size is None else size for size in shape_of(type_)]
    if any(size < 0 for size in sizes):
        raise Error(f"expected sizes that are not negative, found {sizes}")
    if math.prod(size or 1 for size in sizes) >= 1 << 59:
        raise MemoryError
    return sizes


def mixed(machine: Machine, op: Operation, name: str, dynamic: Iterator[Value]) -> list[int]:
    """The array property `name`, with the next of the `dynamic` operands in each of its gaps."""
    return mixed_list(op.properties[name], map(machine.integer, dynamic))


def _as_result(op: Operation, value: Value) -> list[Value]:
    type_, shape = op.results[0].type, value.data.shape
    static = shape_of(type_)
    if len(static) != len(shape) or any(s not in (None, size) for s, size in zip(static, shape, strict=True)):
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


def _dim(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    return [load(Value(np.array(operands[0].data.shape, np.int64)), operands[1:], machine.active)]


def _extract(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    return [load(operands[0], operands[1:], machine.active)]


def _insert(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    result = Buffer.holding(operands[1])
    store(result, operands[2:], operands[0], machine.active)
    return [result.contents()]


def _cast(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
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


def slice_indices(
    machine: Machine, op: Operation, operands: Sequence[Value]
) -> tuple[list[Value], list[int]]:
    """The indices that a slice covers, and its sizes."""
    dynamic = iter(operands)
    offsets, sizes, strides = (
        mixed(machine, op, f"static_{n}", dynamic) for n in ("offsets", "sizes", "strides")
    )
    if any(size < 0 for size in sizes):
        raise Error(f"expected sizes that are not negative, found {sizes}")
    # An empty slice touches nothing, wherever it starts.
    grids = np.indices(sizes, np.int64, sparse=True) if all(sizes) else tuple(np.indices(sizes, np.int64))
    return [Value(o + grid * s) for o, grid, s in zip(offsets, grids, strides, strict=True)], sizes


def _extract_slice(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    indices, sizes = slice_indices(machine, op, operands[1:])
    static = values_of(cast(DenseArrayBase, op.properties["static_sizes"]))
    wanted, shape = list(shape_of(op.results[0].type)), []
    for known, size in zip(static, sizes, strict=True):
        # A result of lower rank drops axes whose size is a static 1.
        if known != 1 or wanted[:1] == [1]:
            shape.append(size)
            del wanted[:1]
    return _reshaped(op, load(operands[0], indices, None), shape)


def insert_slice(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    source, destination, *dynamic = operands
    indices, sizes = slice_indices(machine, op, dynamic)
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
    if any(size < 0 for size in shape):
        raise Error(f"expected sizes that are not negative, found {shape}")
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


def _scatter(machine: Machine, op: ScatterOp, operands: list[Value]) -> list[Value]:
    source, dest, indices = operands
    shape, batch = dest.data.shape, indices.data.shape[:-1]
    whole = (*batch, *(1 if d in op.dims else size for d, size in enumerate(shape)))
    sliced = tuple(size for d, size in enumerate(whole, -len(batch)) if op.keeps_dims or d not in op.dims)
    if source.data.shape != sliced:
        raise Error(f"expected a source of shape {sliced}, found {source.data.shape}")
    place = [Value(grid) for grid in np.indices(whole, np.int64, sparse=True)[len(batch) :]]
    for number, d in enumerate(op.dims):
        place[d] = indices.rearranged(itemgetter((..., number))).with_unit_axes(len(shape))
    result = Buffer.holding(dest)
    store(result, place, source.rearranged(lambda x: x.reshape(whole)), np.ones(whole, np.bool_))
    return [result.contents()]


def _gather(machine: Machine, op: GatherOp, operands: list[Value]) -> list[Value]:
    source, indices = operands
    shape, batch = source.data.shape, indices.data.shape[:-1]
    part = [1 if d in op.dims else size for d, size in enumerate(shape)]
    place = [Value(grid) for grid in np.indices(part, np.int64, sparse=True)]
    for number, d in enumerate(op.dims):
        place[d] = indices.rearranged(itemgetter((..., number))).with_unit_axes(len(shape))
    kept = [size for d, size in enumerate(part) if op.keeps_dims or d not in op.dims]
    slices = load(source, place, np.ones([*batch, *part], np.bool_)).broadcast([*batch, *part])
    return _reshaped(op, slices, [*batch, *kept])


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
    "tensor.dim": _dim,
    "tensor.extract": _or_scalar(_extract),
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
