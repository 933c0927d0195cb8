"""The `tix` dialect, on tensors and on buffers. Lane counts are a schedule and have no effect."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import MemRefType

from tilewright.dialects import tix
from tilewright.dialects.common.buffers import layout_of
from tilewright.dialects.tix.calls import callee_of
from tilewright.dialects.upstream.dense import dense_to_numpy
from tilewright.emitted import ALLOCATE
from tilewright.errors import Error
from tilewright.reference.control_ops import call
from tilewright.reference.machine import Body, Datum, Handler, Machine, no_effect
from tilewright.reference.memory import Buffer, shape_in, strides_for
from tilewright.reference.ordered_ops import prefix, scatter, settle_scatters, sort
from tilewright.reference.races import RaceDetector
from tilewright.reference.tensor_ops import empty, load_element, sizes_for, store_element
from tilewright.reference.values import Unsupported, Value, dtype_of


def _dim(machine: Machine, op: tix.DimOp, operands: list[Datum]) -> list[Value]:
    return [Value(np.asarray(shape_in(operands[0])[op.axis.value.data], np.int64))]


def _stride(machine: Machine, op: tix.StrideOp, operands: list[Datum]) -> list[Value]:
    source = operands[0]
    strides = (
        source.strides if isinstance(source, Buffer) else strides_for(source.data, layout_of(op.buffer.type))
    )
    return [Value(np.asarray(strides[op.axis.value.data], np.int64))]


def _alloc(machine: Machine, op: tix.AllocOp, operands: list[Value]) -> list[Buffer]:
    type_ = op.result.type
    return [Buffer.allocate(sizes_for(machine, type_, operands), dtype_of(type_), machine.domain)]


def _constant(machine: Machine, op: tix.ConstantOp, operands: list[Value]) -> list[Datum]:
    value = Value(dense_to_numpy(op.value).astype(dtype_of(op.result.type), copy=False))
    return [Buffer.constant(value) if isinstance(op.result.type, MemRefType) else value]


@contextmanager
def _body_of(machine: Machine, op: tix.Loop, outs: Sequence[Buffer] = ()) -> Iterator[Body]:
    """Gives a function that runs the loop's body, watching the buffers that it both reads and writes."""
    loaded = {inner.buffer for inner in op.walk() if isinstance(inner, tix.LoadOp)}
    stored = {inner.buffer for inner in op.walk() if isinstance(inner, tix.StoreOp)}
    watched = [
        out
        for argument, out in zip(op.block.args[len(op.extents) :], outs, strict=True)
        if argument in loaded
    ]
    # Two values may be one buffer, where a host loop carries it.
    read, written = (
        {id(machine.values[v]): machine.values[v] for v in values if not op.is_ancestor(v.owner)}
        for values in (loaded, stored)
    )
    watched += [buffer for key, buffer in written.items() if key in read]
    detectors = [RaceDetector(len(buffer.storage)) for buffer in watched]

    def run(axes: list[Value]) -> list[Value]:
        for detector in detectors:
            detector.enter([axis.data for axis in axes])
        return machine.run_block(op.block, [*axes, *outs])

    for buffer, detector in zip(watched, detectors, strict=True):
        buffer.detectors += (detector,)
    yield run
    for buffer in watched:
        buffer.detectors = buffer.detectors[:-1]


def _loop(machine: Machine, op: tix.Loop, operands: list[Value]) -> list[Value]:
    rank = len(op.extents)
    outs = [Buffer.holding(destination) for destination in operands[rank:]]
    with _body_of(machine, op, outs) as body:
        for axes in machine.iterate(operands[:rank]):
            body(axes)
    if isinstance(op, tix.KernelOp):
        settle_scatters(machine, op)
    return [out.contents() for out in outs]


def _reduce(machine: Machine, op: tix.ReduceOp, operands: list[Value]) -> list[Value]:
    rank = len(op.extents)
    with _body_of(machine, op) as body:
        return machine.reduce(operands[:rank], operands[rank:], body, machine.merge_by(op.merge))


def _check(machine: Machine, op: tix.CheckOp, operands: list[Value]) -> list[Value]:
    position, bound = (machine.decide(operand, "an index") for operand in operands)
    if machine.anywhere((position < 0) | (position >= bound)):
        raise Error(op.message.data)
    return [operands[0]]


def _call(machine: Machine, op: tix.Invocation, operands: list[Any]) -> list[Datum]:
    if (name := callee_of(op)) is None:
        raise Unsupported(
            f"only its library can run {cast(tix.LibraryOp, op).routine}: it has no `own` function"
        )
    callee, data = machine.functions[name.root_reference.data], dict(zip(op.operands, operands, strict=True))
    results = call(machine, callee, [data[value] for value in op.passed_to(callee)])
    for number, (out, result) in enumerate(zip(operands[len(op.arguments) :], results, strict=False)):
        if shape_in(out) != shape_in(result):
            raise Error(f"result {number} has the shape {shape_in(result)}, and its out {shape_in(out)}")
        if isinstance(out, Buffer):
            out.fill(cast(Buffer, result).contents())
    return results if op.results else []


def _library(machine: Machine, op: tix.LibraryOp, operands: list[Any]) -> list[Datum]:
    return [] if op.routine.data == ALLOCATE and not op.results else _call(machine, op, operands)


HANDLERS: dict[str, Handler] = {
    "tix.call": _call,
    "tix.library": _library,
    "tix.free": no_effect,
    "tix.dim": _dim,
    "tix.stride": _stride,
    "tix.empty": empty,
    "tix.alloc": _alloc,
    "tix.constant": _constant,
    "tix.kernel": _loop,
    "tix.for": _loop,
    "tix.reduce": _reduce,
    "tix.scan": _loop,
    "tix.prefix": prefix,
    "tix.sort": sort,
    "tix.scatter": scatter,
    "tix.load": load_element,
    "tix.store": store_element,
    "tix.prefetch": no_effect,
    "tix.check": _check,
}
