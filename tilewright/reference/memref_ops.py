"""`memref` and `bufferization`. A view shares the storage of its source."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.ir import Operation

from tilewright.dialects.common.buffers import shape_of, shapes_agree
from tilewright.dialects.upstream.dense import dense_to_numpy
from tilewright.dialects.upstream.tensor import SLICE_PARTS, kept_axes
from tilewright.dialects.upstream.views import value_of_global
from tilewright.errors import Error
from tilewright.reference.machine import Datum, Handler, Machine, no_effect
from tilewright.reference.memory import Buffer, shape_in
from tilewright.reference.tensor_ops import dim, empty, load_element, mixed, sizes_for, store_element
from tilewright.reference.values import Value, dtype_of


def _alloc(machine: Machine, op: Operation, operands: list[Value]) -> list[Datum]:
    machine.require_no_loop(op)
    return [Buffer.allocate(sizes_for(machine, op.results[0].type, operands), dtype_of(op.results[0].type))]


def _fitting(op: Operation, view: Buffer) -> list[Datum]:
    if not shapes_agree(shape_of(op.results[0].type), view.shape):
        raise Error(f"a buffer of shape {view.shape} does not fit {op.results[0].type}")
    return [view]


def _subview(machine: Machine, op: Operation, operands: list[Any]) -> list[Datum]:
    source, dynamic = operands[0], iter(operands[1:])
    offsets, sizes, steps = (mixed(machine, op, name, dynamic) for name in SLICE_PARTS)
    for whole, offset, size, step in zip(source.shape, offsets, sizes, steps, strict=True):
        if size < 0 or (all(sizes) and not (0 <= offset < whole and 0 <= offset + (size - 1) * step < whole)):
            raise Error(f"a view of {size} elements from {offset} is out of range for size {whole}")
    kept = kept_axes(op, op.results[0])
    start = source.start + sum(map(math.prod, zip(offsets, source.strides, strict=True))) * all(sizes)
    shape, strides = tuple(sizes[d] for d in kept), tuple(steps[d] * source.strides[d] for d in kept)
    return [replace(source, shape=shape, strides=strides, start=start)]


def _reshape(machine: Machine, op: Any, operands: list[Any]) -> list[Datum]:
    source = operands[0]
    if "static_output_shape" in op.properties:
        shape = mixed(machine, op, "static_output_shape", iter(operands[1:]))
    else:
        shape = [math.prod(source.shape[d.value.data] for d in group) for group in op.reassociation]
    try:
        model = np.lib.stride_tricks.as_strided(np.zeros(1, np.uint8), source.shape, source.strides)
        strides = model.reshape(shape, copy=False).strides
    except ValueError:
        raise Error(f"cannot view a buffer of shape {source.shape} as {tuple(shape)}") from None
    return _fitting(op, replace(source, shape=tuple(shape), strides=strides))


def _copy(machine: Machine, op: Operation, operands: list[Any]) -> list[Datum]:
    machine.require_no_loop(op)
    source, target = operands
    if shape_in(source) != shape_in(target):
        raise Error(f"expected one shape, found {shape_in(source)} and {shape_in(target)}")
    if op.results:
        return [source]
    target.fill(source.contents() if isinstance(source, Buffer) else source)
    return []


def _global(machine: Machine, op: Operation, operands: list[Any]) -> list[Datum]:
    return [Buffer.constant(Value(dense_to_numpy(value_of_global(op))))]


HANDLERS: dict[str, Handler] = {
    "memref.alloc": _alloc,
    "memref.alloca": _alloc,
    "memref.dealloc": no_effect,
    "memref.cast": lambda machine, op, operands: _fitting(op, operands[0]),
    "memref.subview": _subview,
    "memref.collapse_shape": _reshape,
    "memref.expand_shape": _reshape,
    "memref.copy": _copy,
    "memref.dim": dim,
    "memref.load": load_element,
    "memref.store": store_element,
    "memref.get_global": _global,
    "bufferization.to_buffer": lambda machine, op, operands: [Buffer.holding(operands[0])],
    "bufferization.to_tensor": lambda machine, op, operands: [operands[0].contents()],
    "bufferization.alloc_tensor": lambda machine, op, x: (
        [machine.values[op.copy]] if op.copy else empty(machine, op, x)
    ),
    "bufferization.materialize_in_destination": _copy,
}
