"""The ops of `tix` through which iterations meet: prefixes, scatters and sorts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.merges import is_running_product
from tilewright.dialects.common.scalar import is_half
from tilewright.dtypes import Array, DType
from tilewright.errors import Error
from tilewright.reference.functions import implementation
from tilewright.reference.machine import Machine, rows_of, scan_rows
from tilewright.reference.memory import Buffer
from tilewright.reference.values import Value, apply, combine, select


def prefix(machine: Machine, op: tix.PrefixOp, operands: list[Value]) -> list[Value]:
    """The scan's axis is the first of the domain. Points beyond a ragged extent come last and do no harm."""
    axis, count, domain = operands[0].data, len(op.results), machine.domain
    values = [value.broadcast(domain) for value in operands[1 : 1 + count]]
    start = machine.so_far[op] if axis.flat[0] else operands[1 + count :]
    if is_running_product(op):
        product = _multiplied_in_order(start[0], values[0])
        machine.so_far[op] = rows_of([product], -1)
        return [_as_type(product, values[0].data.dtype)]
    merge = machine.merge_by(op.merge)
    values = [value.broadcast(domain) for value in merge(start, scan_rows(values, merge))]
    machine.so_far[op] = rows_of(values, -1)
    return values


def _as_type(value: Value, dtype: DType) -> Value:
    return Value(value.data.astype(dtype), value.poison)


def _multiplied_in_order(start: Value, factors: Value) -> Value:
    """In f64, and not in groups, which could overflow where the running product does not."""
    first = start.broadcast(factors.data.shape[1:]).rearranged(lambda x: x[None])
    row = combine(np.concat, [_as_type(value, np.dtype(np.float64)) for value in (first, factors)])
    poison = None if row.poison is None else np.logical_or.accumulate(row.poison)[1:]
    return Value(np.cumprod(row.data, 0)[1:], poison)


class _Updates(NamedTuple):
    """What one run of a scatter asks for, one entry per running iteration."""

    target: Buffer
    offsets: Array
    values: Value
    point: list[Array]
    """The axes of the loops around the scatter, innermost first."""


def scatter(machine: Machine, op: tix.ScatterOp, operands: list[Any]) -> list[Value]:
    """Only records the updates: pieces of nested loops do not run in row-major order."""
    running = np.broadcast_to(True if machine.active is None else machine.active, machine.domain)

    def listed(data: Array) -> Array:
        return np.asarray(np.broadcast_to(data, machine.domain)[running])

    offsets = operands[1].offsets_of(operands[2:], machine.active).data
    point = [listed(machine.values[axis].data) for axis in _axes_around(op)]
    updates = _Updates(operands[1], listed(offsets), operands[0].rearranged(listed), point)
    machine.so_far.setdefault(op, []).append(updates)
    return []


def _axes_around(op: Operation) -> list[SSAValue]:
    axes: list[SSAValue] = []
    while not isinstance(op, tix.KernelOp) and (parent := op.parent_op()) is not None:
        op = parent
        axes += reversed(op.axes) if isinstance(op, tix.Loop) else ()
    return axes


def settle_scatters(machine: Machine, kernel: tix.KernelOp) -> None:
    """Applies the updates of a kernel that has ended. It could not read their targets."""
    for op in [op for op in machine.so_far if isinstance(op, tix.ScatterOp) and kernel.is_ancestor(op)]:
        targets, offsets, values, points = zip(*machine.so_far.pop(op), strict=True)
        places = np.concat(offsets)
        order = np.lexsort([*map(np.concat, zip(*points, strict=True)), places])
        places, (value,) = places[order], rows_of([combine(np.concat, values)], order)
        last = np.diff(places, append=places[-1:] + 1) != 0
        named = Value(places[last])
        if op.combiner is None:
            (value,) = rows_of([value], last)
        else:
            dtype = value.data.dtype
            wide = np.dtype(np.float32) if is_half(op.value.type) else dtype
            old, value = _as_type(targets[0].read(named, None), wide), _as_type(value, wide)
            merge = _binary(op.combiner, value)
            value = _as_type(merge(old, *rows_of([_running(places, value, merge)], last)), dtype)
        targets[0].write(named, value, None)


def _binary(function: str, like: Value) -> Callable[[Value, Value], Value]:
    compute = implementation(function, like.data.dtype)
    return lambda left, right: apply(function, compute, [left, right])


def _running(places: Array, value: Value, merge: Callable[[Value, Value], Value]) -> Value:
    """Merges each value with those before it that have the same place, by doubling."""
    distance, positions = 1, np.arange(len(places))
    while (same := (positions >= distance) & (np.roll(places, distance) == places)).any():
        (earlier,) = rows_of([value], np.roll(positions, distance))
        value, distance = select(same, merge(earlier, value), value), distance * 2
    return value


def sort(machine: Machine, op: tix.SortOp, operands: list[Value]) -> list[Value]:
    """A bitonic network, whose every step runs `less` on all pairs at once. Ties go by position."""
    count, axis = len(op.sources), op.axis.value.data
    whole, kept = operands[0].data.shape, operands[count].data.shape
    fitting = (*whole[:axis], min(whole[axis], kept[axis]), *whole[axis + 1 :])
    if any(x.data.shape != (whole if n < count else fitting) for n, x in enumerate(operands)):
        raise Error("the operands of tix.sort have sizes that do not fit")
    rows, length = [x.rearranged(lambda x: np.moveaxis(x, axis, -1)) for x in operands[:count]], whole[axis]

    def at(positions: Array) -> list[Value]:
        return [row.rearranged(lambda x: np.take_along_axis(x, positions, -1)) for row in rows]

    order, lower, size = np.broadcast_to(np.arange(length), rows[0].data.shape).copy(), np.arange(length), 1
    while size < length:
        size *= 2
        for flip in [size - 1, *(size >> shift for shift in range(2, size.bit_length()))]:
            early = lower[(lower < lower ^ flip) & (lower ^ flip < length)]
            a, b = order[..., early], order[..., early ^ flip]
            (less,) = machine.run_block(op.less.block, at(np.maximum(a, b)) + at(np.minimum(a, b)))
            swaps = machine.decide(less, "the order") == (a < b)
            order[..., early], order[..., early ^ flip] = np.where(swaps, b, a), np.where(swaps, a, b)
    return [x.rearranged(lambda x: np.moveaxis(x, -1, axis)) for x in at(order[..., : kept[axis]])]
