"""Mutable buffers, and checked accesses to buffers and tensors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilewright.dialects.common.buffers import Shape
from tilewright.dtypes import Array, DType
from tilewright.errors import Error
from tilewright.reference.races import RaceDetector
from tilewright.reference.values import Value, defined


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def strides_for(array: Array, layout: Shape | None) -> tuple[int, ...]:
    """The strides in elements that `layout` gives, with its dynamic ones taken from `array`."""
    dense = row_major_strides(array.shape)
    if layout is None:
        return dense
    usable = all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    actual = [stride // array.itemsize for stride in array.strides] if usable else dense
    return tuple(own if fixed is None else fixed for fixed, own in zip(layout, actual, strict=True))


@dataclass
class Buffer:
    """A memref, or a tensor that is being filled.

    One that is private to an iteration holds all the iterations' copies in `storage`, each at its `base`.
    """

    storage: Array
    unwritten: Array
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    span: int
    """The length of one copy, in elements."""
    base: Array
    read_only: bool = False
    detectors: tuple[RaceDetector, ...] = ()
    lane_axes: int = 0
    """How many of the last axes of an offset are those of a vector, and not of iterations."""
    start: int = 0
    """The offset of a view's first element."""

    @staticmethod
    def allocate(
        shape: Sequence[int], dtype: DType, copies: Sequence[int] = (), strides: Sequence[int] | None = None
    ) -> "Buffer":
        strides = row_major_strides(shape) if strides is None else strides
        last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        span, count = (last + 1 if all(shape) else 0), math.prod(copies)
        base = np.asarray(np.arange(count).reshape(copies) * span)
        # One spare element gives masked-off lanes something to read even when the buffer is empty.
        storage, unwritten = np.zeros(count * span + 1, dtype), np.ones(count * span + 1, np.bool_)
        return Buffer(storage, unwritten, tuple(shape), tuple(strides), span, base)

    @staticmethod
    def holding(value: Value, strides: Sequence[int] | None = None) -> "Buffer":
        buffer = Buffer.allocate(value.data.shape, value.data.dtype, strides=strides)
        buffer.fill(value)
        return buffer

    @staticmethod
    def constant(value: Value) -> "Buffer":
        return replace(Buffer.holding(value), read_only=True)

    def fill(self, value: Value) -> None:
        if self.read_only:
            raise Error("cannot write to a constant")
        self._view(self.storage)[...] = value.data
        self._view(self.unwritten)[...] = False if value.poison is None else value.poison

    def contents(self) -> Value:
        unwritten = self._view(self.unwritten)
        return Value(self._view(self.storage).copy(), unwritten.copy() if unwritten.any() else None)

    def _view(self, flat: Array) -> Array:
        strides = [stride * flat.itemsize for stride in self.strides]
        return np.ndarray(self.shape, flat.dtype, flat.view(np.uint8), self.start * flat.itemsize, strides)

    def with_unit_axes(self, count: int) -> "Buffer":
        """The same memory, for accesses whose offsets have `count` axes of lanes."""
        if not count:
            return self
        return replace(self, base=self.base.reshape(self.base.shape + (1,) * count), lane_axes=count)

    def read(self, offsets: Value, active: Array | None) -> Value:
        """The elements at flat offsets. Lanes that are not `active` hold anything."""
        places = self._places(offsets, active, writes=False)
        unwritten = np.asarray(self.unwritten[places])
        return Value(np.asarray(self.storage[places]), unwritten if unwritten.any() else None)

    def write(self, offsets: Value, value: Value, active: Array | None) -> None:
        """Stores at flat offsets. Of several lanes with one offset, the last wins."""
        if self.read_only:
            raise Error("cannot write to a constant")
        places = self._places(offsets, active, writes=True)
        poison = False if value.poison is None else value.poison
        *arrays, mask = np.broadcast_arrays(places, value.data, poison, True if active is None else active)
        places, data, unwritten = (array.ravel() if active is None else array[mask] for array in arrays)
        self.storage[places] = data
        self.unwritten[places] = unwritten

    def _places(self, offsets: Value, active: Array | None, writes: bool) -> Array:
        places = self.base + _in_range(offsets, self.span, active, "offset", "a buffer of {} elements")
        for detector in self.detectors:
            detector.record(places, active, writes, self.lane_axes)
        return np.asarray(places)

    def offsets_of(self, indices: Sequence[Value], active: Array | None) -> Value:
        positions = _positions(self.shape, indices, active)
        steps = zip(positions, self.strides, strict=True)
        return Value(np.asarray(sum(position * stride for position, stride in steps) + self.start))


def shape_in(source: Value | Buffer) -> tuple[int, ...]:
    return source.shape if isinstance(source, Buffer) else source.data.shape


def load(source: Value | Buffer, indices: Sequence[Value], active: Array | None) -> Value:
    """The elements of a tensor or buffer at one index per axis."""
    if isinstance(source, Buffer):
        return source.read(source.offsets_of(indices, active), active)
    positions = _positions(source.data.shape, indices, active)
    if not source.data.size:
        return Value.undefined(np.broadcast_shapes(*(p.shape for p in positions)), source.data.dtype)
    return source.rearranged(lambda data: data[positions])


def on_memrefs(handler: Callable[..., Sequence[Value]], outs: Callable[[Any], Sequence[Any]]) -> Any:
    """Lets a handler for tensors take memrefs too. `outs` gives an op's operands that take its results."""

    def either(machine: Any, op: Any, operands: list[Any]) -> Sequence[Value]:
        results = handler(machine, op, [x.contents() if isinstance(x, Buffer) else x for x in operands])
        if op.results:
            return results
        for out, result in zip(outs(op), results, strict=True):
            machine.values[out].fill(result)
        return []

    return either


def store(target: Buffer, indices: Sequence[Value], value: Value, active: Array | None) -> None:
    target.write(target.offsets_of(indices, active), value, active)


def _positions(shape: Sequence[int], indices: Sequence[Value], active: Array | None) -> tuple[Array, ...]:
    return tuple(
        _in_range(index, size, active, "index", f"axis {axis} of size {{}}")
        for axis, (index, size) in enumerate(zip(indices, shape, strict=True))
    )


def _in_range(value: Value, bound: int, active: Array | None, noun: str, where: str) -> Array:
    """Checks the active lanes, and moves the others into range."""
    position = defined(value, active, f"an {noun}").astype(np.int64, copy=False)
    outside = position.view(np.uint64) >= bound
    if not outside.any():
        return position
    wrong = outside if active is None else outside & active
    if wrong.any():
        first = np.broadcast_to(position, wrong.shape)[wrong][0]
        raise Error(f"{noun} {first} is out of range for {where.format(bound)}")
    return np.where(outside, 0, position)
