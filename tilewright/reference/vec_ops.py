"""The `vec` dialect. The tasks of `vec.parallel` run in lockstep, like the iterations of a kernel."""

import itertools
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from tilewright.dialects import vec
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.common.syntax import values_of
from tilewright.dtypes import Array
from tilewright.reference.machine import Handler, Machine, no_effect
from tilewright.reference.memory import Buffer
from tilewright.reference.values import Value, apply, both, combine, defined, dtype_of, rank_of, select


def _lane_numbers(type_: Attribute) -> Array:
    return np.arange(vec.lanes_of(type_) or 1, dtype=np.int64)


def _access(
    machine: Machine, op: vec.LoadOp | vec.StoreOp | vec.GatherOp | vec.ScatterOp, type_: Attribute
) -> tuple[Value, Array | None, Array | None]:
    """The offsets of an access, its own mask, and the lanes that touch memory."""
    offset, rank = machine.values[op.offset], rank_of(type_)
    active = machine.active_lanes(rank)
    if not rank:
        return offset, None, active
    if isinstance(op, vec.GatherOp | vec.ScatterOp):
        steps = machine.values[op.offsets]
    else:
        steps = Value(_lane_numbers(type_))
    mask = None if op.mask is None else defined(machine.values[op.mask], active, "the mask")
    return apply("addi", np.add, [offset.with_unit_axes(1), steps]), mask, both(active, mask)


def _load(machine: Machine, op: vec.LoadOp | vec.GatherOp, operands: list[Any]) -> list[Value]:
    type_ = op.result.type
    offsets, mask, active = _access(machine, op, type_)
    value = operands[0].with_unit_axes(rank_of(type_)).read(offsets, active)
    return [value if mask is None else select(mask, value, Value(np.zeros((), value.data.dtype)))]


def _store(machine: Machine, op: vec.StoreOp | vec.ScatterOp, operands: list[Any]) -> list[Value]:
    type_ = op.value.type
    offsets, _, active = _access(machine, op, type_)
    operands[1].with_unit_axes(rank_of(type_)).write(offsets, operands[0], active)
    return []


def _fixed_access(
    machine: Machine, op: vec.PickOp | vec.PlaceOp, operands: list[Any]
) -> list[tuple[Buffer, Value, Array | None]]:
    """For each vector: the buffer, the offsets and the lanes that touch memory."""
    picks = np.array(values_of(op.picks)).reshape(len(op.vectors), -1)
    buffer, offset = (operand.with_unit_axes(1) for operand in operands[:2])
    active = machine.active_lanes(1)
    return [(buffer, apply("addi", np.add, [offset, Value(own)]), both(active, own >= 0)) for own in picks]


def _pick(machine: Machine, op: vec.PickOp, operands: list[Any]) -> list[Value]:
    return [buffer.read(offsets, active) for buffer, offsets, active in _fixed_access(machine, op, operands)]


def _place(machine: Machine, op: vec.PlaceOp, operands: list[Any]) -> list[Value]:
    for (buffer, offsets, active), value in zip(
        _fixed_access(machine, op, operands), operands[2:], strict=True
    ):
        buffer.write(offsets, value, active)
    return []


def _transpose(machine: Machine, op: vec.TransposeOp, operands: list[Any]) -> list[Value]:
    rows, columns = np.indices((op.size.value.data,) * 2, np.int64, sparse=True)

    def tile(buffer: Buffer, start: Value, stride: Value, row: Array, column: Array) -> tuple[Buffer, Value]:
        scalars = [start.with_unit_axes(2), stride.with_unit_axes(2)]
        return buffer.with_unit_axes(2), apply("offset", lambda a, b: a + row * b + column, scalars)

    source, origins = tile(operands[0], operands[1], operands[2], columns, rows)
    target, places = tile(operands[3], operands[4], operands[5], rows, columns)
    active = machine.active_lanes(2)
    target.write(places, source.read(origins, active), active)
    return []


def _matmul(machine: Machine, op: vec.MatmulOp, operands: list[Any]) -> list[Value]:
    """Tasks may differ in their rows and steps, so all take the most, and the rest is masked."""
    left, right, target = ([x.with_unit_axes(2) for x in operands[k : k + 3]] for k in (0, 3, 6))
    outer = machine.active_lanes(2)
    rows, steps = (defined(x.with_unit_axes(2), outer, "a size") for x in operands[9:])
    most_rows, most_steps = (int(np.max(n if outer is None else n * outer, initial=0)) for n in (rows, steps))
    i, j = np.indices((most_rows, op.columns.value.data), np.int64, sparse=True)
    group, dtype, active = 4 // byte_width(op.left.type), dtype_of(op.target.type), both(outer, i < rows)

    def offsets(place: list[Any], line: Array | int, further: Array | int) -> Value:
        return apply("offset", lambda start, stride: start + line * stride + further, place[1:])

    places = offsets(target, i, j)
    total = target[0].read(places, active) if op.accumulates else Value(np.zeros((1, 1), dtype))
    for step, k in itertools.product(range(most_steps), range(group)):
        a = left[0].read(offsets(left, i, step * group + k), both(active, step < steps))
        b = right[0].read(offsets(right, step, j * group + k), both(outer, (step < steps) & (rows > 0)))
        more = apply("fma", lambda x, y, z: x.astype(dtype) * y.astype(dtype) + z, [a, b, total])
        total = select(step < steps, more, total)
    target[0].write(places, total, active)
    return []


def _parallel(machine: Machine, op: vec.ParallelOp, operands: list[Value]) -> list[Value]:
    for axes in machine.iterate(operands[:1]):
        machine.run_block(op.body.block, axes)
    return []


def _splat(machine: Machine, op: vec.SplatOp, operands: list[Value]) -> list[Value]:
    lanes = len(_lane_numbers(op.result.type))
    return [operands[0].rearranged(lambda x: np.repeat(x[..., None], lanes, axis=-1))]


def _iota(machine: Machine, op: vec.IotaOp, operands: list[Value]) -> list[Value]:
    return [Value(_lane_numbers(op.result.type).astype(dtype_of(op.result.type)))]


def _mask(machine: Machine, op: vec.MaskOp, operands: list[Value]) -> list[Value]:
    return [apply("cmpi.slt", np.less, [Value(_lane_numbers(op.result.type)), operands[0].with_unit_axes(1)])]


def _any(machine: Machine, op: vec.AnyOp, operands: list[Value]) -> list[Value]:
    mask = operands[0]
    if mask.poison is None:
        return [Value(np.asarray(mask.data.any(axis=-1)))]
    data, poison = np.broadcast_arrays(mask.data, mask.poison)
    surely = np.asarray((data & ~poison).any(axis=-1))
    return [Value(surely, np.asarray(poison.any(axis=-1) & ~surely))]


def _extract(machine: Machine, op: vec.ExtractOp, operands: list[Value]) -> list[Value]:
    return [operands[0].rearranged(lambda x: x[..., op.lane.value.data])]


def _shuffle(machine: Machine, op: vec.ShuffleOp, operands: list[Value]) -> list[Value]:
    picks = list(values_of(op.picks))
    return [combine(lambda parts: np.concat(np.broadcast_arrays(*parts), axis=-1)[..., picks], operands)]


HANDLERS: dict[str, Handler] = {
    "vec.parallel": _parallel,
    "vec.load": _load,
    "vec.gather": _load,
    "vec.store": _store,
    "vec.scatter": _store,
    "vec.pick": _pick,
    "vec.place": _place,
    "vec.transpose": _transpose,
    "vec.matmul": _matmul,
    "vec.prefetch": no_effect,
    "vec.splat": _splat,
    "vec.iota": _iota,
    "vec.mask": _mask,
    "vec.any": _any,
    "vec.extract": _extract,
    "vec.shuffle": _shuffle,
}
