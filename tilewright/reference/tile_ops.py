"""The `tile` dialect. Each block size of a kernel is one more axis of the iterations that run in lockstep.

So a block looks like a scalar to every other handler. An inactive lane is poison, and while a kernel still
holds a `tile.range`, its accesses and checks skip the lanes whose index or condition is poison.

A box has axes of its own, ahead of all those of the iterations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from xdsl.ir import Attribute, Operation

from tilewright.dialects import tile
from tilewright.dialects.tile.boxes import ALIGNMENT, MAX_SIZE, MAX_STRIDE_BYTES, extents_of, lengths_of
from tilewright.dialects.tile.types import dims_of
from tilewright.dtypes import Array
from tilewright.errors import Error
from tilewright.reference.machine import Handler, Machine, merge_rows, no_effect, rows_of, scan_rows
from tilewright.reference.memory import Buffer
from tilewright.reference.values import Value, apply, both, defined, dtype_of, select

_ATOMICS: dict[str, np.ufunc] = {
    "addf": np.add, "addi": np.add, "maxsi": np.maximum, "minsi": np.minimum,
    "andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor,
}  # fmt: skip


@dataclass(frozen=True)
class _Launch:
    sizes: dict[str, int]
    masks_are_implicit: bool

    def axis(self, dim: str) -> int:
        return list(self.sizes).index(dim) - len(self.sizes)

    def lanes(self, dim: str) -> Array:
        return np.arange(self.sizes[dim], dtype=np.int64).reshape((-1,) + (1,) * (-self.axis(dim) - 1))


def _launch(machine: Machine, op: Operation) -> _Launch:
    return cast(_Launch, machine.so_far[cast(Operation, tile.enclosing_kernel(op))])


def _kernel(machine: Machine, op: tile.KernelOp, operands: list[Value]) -> list[Value]:
    extents = [machine.integer(operand) for operand in operands]
    choices = op.configurations
    if machine.variant.configuration is not None:
        choices = choices[machine.variant.configuration :] or choices[-1:]
    elif op.fit_size is not None:
        choices = [c for c in choices if c.sizes[op.fit_size.data] >= extents[-1]] or choices[-1:]
    sizes = dict(choices[0].sizes)
    machine.so_far[op] = _Launch(sizes, any(isinstance(o, tile.RangeOp) for o in op.walk()))
    counts = [
        -(-extent // sizes[step]) if step else extent
        for extent, (_, step) in zip(extents, op.grid, strict=False)
    ]
    outer, machine.domain = machine.domain, tuple(sizes.values())
    for ids in machine.iterate([Value(np.asarray(count)) for count in counts]):
        typed = [Value(i.data.astype(dtype_of(p.type))) for i, p in zip(ids, op.program_ids, strict=True)]
        machine.run_block(op.body.block, typed)
    machine.domain = outer
    return []


def _block_size(machine: Machine, op: tile.BlockSizeOp, operands: list[Value]) -> list[Value]:
    return [Value(np.asarray(_launch(machine, op).sizes[op.size.data], dtype_of(op.result.type)))]


def _lanes(machine: Machine, op: tile.LanesOp, operands: list[Value]) -> list[Value]:
    return [Value(_launch(machine, op).lanes(dims_of(op.result.type)[0]).astype(dtype_of(op.result.type)))]


def _range(machine: Machine, op: tile.RangeOp, operands: list[Value]) -> list[Value]:
    start, stop = (machine.decide(operand, "a range") for operand in operands)
    positions = start + _launch(machine, op).lanes(dims_of(op.result.type)[0])
    return [Value(positions, positions >= stop)]


def _broadcast(machine: Machine, op: tile.BroadcastOp, operands: list[Value]) -> list[Value]:
    return operands


def _unpoisoned(values: Sequence[Value]) -> Array | None:
    lanes = None
    for value in values:
        lanes = both(lanes, None if value.poison is None else np.asarray(~value.poison))
    return lanes


def _pad(machine: Machine, op: tile.PadOp, operands: list[Value]) -> list[Value]:
    inside = _unpoisoned(operands[2:])
    return [operands[0] if inside is None else select(inside, operands[0], operands[1])]


def _lanes_first(machine: Machine, op: tile.Merging | tile.LastOp, operands: list[Value]) -> list[Value]:
    """The values with the op's dimension moved to a new first axis."""
    launch = _launch(machine, op)
    shapes = [array.shape for value in operands for array in (value.data, value.poison) if array is not None]
    shape = np.broadcast_shapes(launch.lanes(op.dim.data).shape, (1,) * len(machine.domain), *shapes)
    axis = launch.axis(op.dim.data)
    return [value.broadcast(shape).rearranged(lambda x: x[None].swapaxes(0, axis)) for value in operands]


def _reduce(machine: Machine, op: tile.ReduceOp, operands: list[Value]) -> list[Value]:
    return merge_rows(_lanes_first(machine, op, operands), machine.merge_by(op.merge))


def _scan(machine: Machine, op: tile.ScanOp, operands: list[Value]) -> list[Value]:
    rows = scan_rows(_lanes_first(machine, op, operands), machine.merge_by(op.merge))
    axis = _launch(machine, op).axis(op.dim.data)
    return [value.rearranged(lambda x: x.swapaxes(0, axis)[0]) for value in rows]


def _last(machine: Machine, op: tile.LastOp, operands: list[Value]) -> list[Value]:
    return rows_of(_lanes_first(machine, op, operands), -1)


def _dot(machine: Machine, op: tile.DotOp, operands: list[Value]) -> list[Value]:
    launch, (left, right, total) = _launch(machine, op), operands
    row, column, depth = map(launch.axis, (*dims_of(op.result.type), op.dim))
    whole = launch.lanes(op.dim).shape, (1,) * len(machine.domain)

    def matrices(value: Value, axes: tuple[int, int, int]) -> Array:
        data = np.broadcast_to(value.data, np.broadcast_shapes(value.data.shape, *whole))
        return np.moveaxis(data.astype(total.data.dtype), axes, (-3, -2, -1))

    products = matrices(left, (column, row, depth)) @ matrices(right, (row, depth, column))
    terms = [Value(np.moveaxis(products, (-3, -2, -1), (depth, row, column)))]
    for poison in (value.poison for value in (left, right) if value.poison is not None):
        spread = np.broadcast_to(poison, np.broadcast_shapes(poison.shape, *whole))
        terms.append(Value(np.zeros((), total.data.dtype), np.asarray(spread.any(depth, keepdims=True))))
    return [apply("sum", lambda *parts: sum(parts[1:], parts[0]), [total, *terms])]


def _active(machine: Machine, op: Operation, deciding: Sequence[Value], mask: Any = None) -> Array | None:
    """The lanes in which `op` acts."""
    lanes = machine.active
    if _launch(machine, op).masks_are_implicit:
        lanes = both(lanes, _unpoisoned(deciding))
    return lanes if mask is None else both(lanes, defined(machine.values[mask], lanes, "a mask"))


def _guard(machine: Machine, op: tile.GuardOp, operands: list[Value]) -> list[Value]:
    lanes = cast(Array, _active(machine, op, operands, op.condition))
    with machine.restricted(lanes):
        values = machine.run_block(op.body.block)
    return [select(lanes, value, Value.undefined((), value.data.dtype)) for value in values]


def _fail_unless(holds: Value, lanes: Array | None, message: str) -> None:
    if cast(Array, both(lanes, np.asarray(~defined(holds, lanes, "the condition")))).any():
        raise Error(message)


def _check(machine: Machine, op: tile.CheckOp, operands: list[Value]) -> list[Value]:
    holds = apply("check", lambda position, bound: (position >= 0) & (position < bound), operands)
    _fail_unless(holds, _active(machine, op, operands), op.message.data)
    return operands[:1]


def _assert(machine: Machine, op: tile.AssertOp, operands: list[Value]) -> list[Value]:
    _fail_unless(operands[0], _active(machine, op, operands[:1], op.mask), op.message.data)
    return []


def _address(machine: Machine, op: tile.Load | tile.Store) -> tuple[Buffer, Value, Array | None]:
    buffer: Buffer = machine.values[op.buffer]
    indices: list[Value] = [machine.values[position] for position in op.indices]
    lanes = _active(machine, op, indices, op.mask)
    if op.STRUCTURED:
        return buffer, buffer.offsets_of(indices, lanes), lanes
    return buffer, apply("sum", lambda *parts: sum(parts, np.zeros((), np.int64)), indices), lanes


def _load(machine: Machine, op: tile.Load, operands: list[Any]) -> list[Value]:
    buffer, offsets, lanes = _address(machine, op)
    value = buffer.read(offsets, lanes)
    other = Value.undefined((), value.data.dtype) if op.fill is None else machine.values[op.fill]
    return [value if lanes is None or lanes.all() else select(lanes, value, other)]


def _store(machine: Machine, op: tile.Store, operands: list[Any]) -> list[Value]:
    buffer, offsets, lanes = _address(machine, op)
    if op.atomic is None:
        buffer.write(offsets, operands[0], lanes)
        return []
    sizes = _launch(machine, op).sizes
    programs = machine.domain[: len(machine.domain) - len(sizes)]
    shape = (*programs, *(size if dim in op.dims else 1 for dim, size in sizes.items()))
    acting = np.broadcast_to(True if lanes is None else lanes, shape)
    places, values = (
        np.broadcast_to(defined(value, lanes, "an atomic update"), shape)[acting]
        for value in (offsets, operands[0])
    )
    named, slots = np.unique(places, return_inverse=True)
    old = buffer.read(Value(named), None)
    new = old.data.copy()
    _ATOMICS[op.atomic.data].at(new, slots, values)
    buffer.write(Value(named), Value(new, old.poison), None)
    return []


@dataclass(frozen=True)
class _Descriptor:
    buffer: Buffer
    offset: int
    sizes: list[int]
    strides: list[int]

    @property
    def width(self) -> int:
        return self.buffer.storage.itemsize

    def can_be_made(self) -> bool:
        """Buffers count as aligned."""
        steps = [stride * self.width for stride in self.strides[:-1]]
        return (
            self.offset >= 0
            and self.offset * self.width % ALIGNMENT == 0
            and self.strides[-1] == 1
            and all(0 < step < MAX_STRIDE_BYTES and step % ALIGNMENT == 0 for step in steps)
            and all(0 < size <= MAX_SIZE for size in self.sizes)
        )


def _descriptor(machine: Machine, op: tile.DescriptorOp, operands: list[Any]) -> list[Any]:
    offset, *numbers = map(machine.integer, operands[1:])
    return [_Descriptor(operands[0], offset, numbers[: len(op.sizes)], numbers[len(op.sizes) :])]


def _try_descriptors(machine: Machine, op: tile.TryDescriptorsOp, operands: list[Value]) -> list[Value]:
    possible = machine.variant.descriptors and all(map(machine.integer, operands))
    for inner in op.body.ops:
        if isinstance(inner, tile.DescriptorOp):
            machine.run_op(inner)
            possible &= machine.values[inner.result].can_be_made()
    machine.run_block((op.body if possible else op.fallback).block)
    return []


def _shape(machine: Machine, op: Operation, type_: Attribute) -> tuple[int, ...]:
    return lengths_of(extents_of(type_), _launch(machine, op).sizes)


def _box_address(machine: Machine, op: tile.DescriptorLoadOp | tile.DescriptorStoreOp) -> tuple[Value, Array]:
    """The offsets of a box's lanes, and which of them lie within the descriptor's sizes."""
    descriptor: _Descriptor = machine.values[op.descriptor]
    starts = [machine.decide(machine.values[value], "a coordinate") for value in op.coordinates]
    if machine.anywhere(starts[-1].astype(np.int64) * descriptor.width % ALIGNMENT != 0):
        raise Error(f"the last coordinate is not a multiple of {ALIGNMENT} bytes")
    if isinstance(op, tile.DescriptorStoreOp):
        if any(machine.anywhere(start < 0) for start in starts):
            raise Error("a coordinate of a store is negative")
        if descriptor.sizes[-1] * descriptor.width % ALIGNMENT:
            raise Error(f"the last size is not a multiple of {ALIGNMENT} bytes")
    lanes = np.indices(_shape(machine, op, op.descriptor.type) + (1,) * len(machine.domain), sparse=True)
    offsets, inside = np.asarray(descriptor.offset), machine.active
    for start, lane, size, stride in zip(starts, lanes, descriptor.sizes, descriptor.strides, strict=False):
        offsets = offsets + (start + lane) * stride
        inside = both(inside, (start + lane >= 0) & (start + lane < size))
    return Value(offsets), cast(Array, inside)


def _descriptor_load(machine: Machine, op: tile.DescriptorLoadOp, operands: list[Any]) -> list[Value]:
    offsets, inside = _box_address(machine, op)
    value = operands[0].buffer.read(offsets, inside)
    return [select(inside, value, Value(np.zeros((), value.data.dtype)))]


def _descriptor_store(machine: Machine, op: tile.DescriptorStoreOp, operands: list[Any]) -> list[Value]:
    offsets, inside = _box_address(machine, op)
    operands[0].buffer.write(offsets, operands[1], inside)
    return []


def _rearrange(machine: Machine, op: tile.Rearrangement, operands: list[Value]) -> list[Value]:
    launch, rank = _launch(machine, op), len(machine.domain)
    old, new = (_shape(machine, op, value.type) for value in (op.value, op.result))

    def exchange(data: Array, type_: Attribute) -> Array:
        """Moves a block's lanes from among the iterations to the front, or back."""
        for position, dim in enumerate(dims_of(type_)):
            data = data.swapaxes(position, launch.axis(dim))
        return data

    def move(data: Array) -> Any:
        data = exchange(data.reshape((1,) * (len(old) + rank - data.ndim) + data.shape), op.value.type)
        iterations = data.shape[len(old) :]
        data = np.broadcast_to(data, old + iterations)
        if isinstance(op, tile.TransposeOp):
            return data.transpose(*op.permutation, *range(len(old), data.ndim))
        if isinstance(op, tile.RepeatOp):
            return np.broadcast_to(data, new + iterations)
        data = exchange(data.reshape(new + iterations), op.result.type)
        return data[(0,) * len(dims_of(op.result.type))]

    return [operands[0].rearranged(move)]


HANDLERS: dict[str, Handler] = {
    "tile.kernel": _kernel,
    "tile.block_size": _block_size,
    "tile.lanes": _lanes,
    "tile.range": _range,
    "tile.broadcast": _broadcast,
    "tile.pad": _pad,
    "tile.reduce": _reduce,
    "tile.scan": _scan,
    "tile.last": _last,
    "tile.await": no_effect,
    "tile.barrier": no_effect,
    "tile.dot": _dot,
    "tile.guard": _guard,
    "tile.check": _check,
    "tile.assert": _assert,
    "tile.load": _load,
    "tile.store": _store,
    "tile.pointer_load": _load,
    "tile.pointer_store": _store,
    "tile.try_descriptors": _try_descriptors,
    "tile.descriptor": _descriptor,
    "tile.descriptor_load": _descriptor_load,
    "tile.descriptor_store": _descriptor_store,
    **dict.fromkeys(("tile.reshape", "tile.transpose", "tile.repeat"), _rearrange),
}
