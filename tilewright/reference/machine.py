"""Runs blocks of ops, with all the iterations of the enclosing loops in lockstep.

A handler gives one op its meaning: it takes the machine, the op and the values of its operands, and
returns the values of its results. An `Error` that it raises gets the op's location.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from tilewright.diagnostics import error_at, location_of
from tilewright.dialects.common.custom import CustomOp
from tilewright.dialects.common.scalar import function_of
from tilewright.dialects.common.structure import OUR_DIALECTS
from tilewright.dialects.upstream import DIALECT_NAMES
from tilewright.dtypes import Array
from tilewright.errors import Error
from tilewright.reference.custom_ops import run_meaning
from tilewright.reference.functions import implementation
from tilewright.reference.memory import Buffer
from tilewright.reference.values import (
    Unsupported,
    Value,
    apply,
    both,
    combine,
    defined,
    dtype_of,
    rank_of,
    select,
)

Datum = Value | Buffer
Handler = Callable[["Machine", Any, list[Any]], Sequence[Datum]]
Probe = Callable[[Operation, Handler], Handler]
"""Gives the handler that an op runs with, in place of its own."""
Body = Callable[[list[Value]], list[Value]]
Merge = Callable[[list[Value], list[Value]], list[Value]]

MAX_LOCKSTEP_POINTS = 1 << 19
"""Larger domains run in pieces, which bounds the memory that each value takes."""


class Variant(NamedTuple):
    """Settles what the IR leaves to the launch. All variants must give the same results."""

    configuration: int | None = None
    """Each `tile.kernel` takes this one of its configurations, or its last, whatever the sizes."""
    descriptors: bool = True
    """Whether the device has tensor descriptors."""
    most_trips: float = math.inf
    """Of all `scf.while` together. Made-up inputs may keep one going for ever."""


class Machine:
    def __init__(
        self,
        handlers: Mapping[str, Handler],
        functions: Mapping[str, FuncOp],
        variant: Variant,
        probe: Probe | None,
    ) -> None:
        self.functions = functions
        self.variant = variant
        self.trips = 0
        self.values: dict[SSAValue, Any] = {}
        self.domain: tuple[int, ...] = ()
        """The shape of the running iterations, innermost loop first."""
        self.active: Array | None = None
        """Which of them really run, given guards and ragged extents. `None` means all."""
        self.loop_points: dict[Block, Sequence[Value]] = {}
        """Where each running body is in its loops, for ops that ask instead of taking block arguments."""
        self.so_far: dict[Operation, Any] = {}
        """What an op keeps while its loops run: a scan's last row, a scatter's updates, a kernel's sizes."""
        self.serial_loops: set[Operation] = set()
        """The `scf.for` loops whose steps have proved to depend on each other."""
        self._handlers = handlers
        self._probe = probe
        self._chosen: dict[Operation, Handler] = {}
        self._plans: dict[Block, tuple[list[Operation], Sequence[SSAValue]]] = {}

    def run_block(self, block: Block, arguments: Sequence[Datum] = ()) -> list[Any]:
        """Runs `block` and returns the operands of its terminator, if it has one."""
        if (plan := self._plans.get(block)) is None:
            ops = list(block.ops)
            yielded = tuple(ops.pop().operands) if ops and ops[-1].has_trait(IsTerminator) else ()
            plan = self._plans[block] = ops, yielded
        self.values.update(zip(block.args, arguments, strict=True))
        for op in plan[0]:
            self.run_op(op)
        return [self.values[value] for value in plan[1]]

    def merge_by(self, region: Region) -> Merge:
        return lambda first, second: self.run_block(region.block, first + second)

    def run_op(self, op: Operation) -> None:
        values = self.values
        try:
            handler = self._chosen.get(op) or self._choose(op)
            results = handler(self, op, [values[operand] for operand in op.operands])
        except Error as error:
            if error.location is not None:
                raise
            raise type(error)(error.message, location_of(op)) from None
        except MemoryError:
            raise error_at(op, "out of memory") from None
        values.update(zip(op.results, results, strict=True))

    def _choose(self, op: Operation) -> Handler:
        handler = self._handler_for(op)
        if any(isinstance(type_, TensorType) and rank_of(type_) for type_ in op.result_types):
            handler = _unless_varying(handler)
        return self._chosen.setdefault(op, handler if self._probe is None else self._probe(op, handler))

    def _handler_for(self, op: Operation) -> Handler:
        # A table may serve a whole dialect with one handler, under "dialect.*".
        if (handler := self._handlers.get(op.name)) is not None:
            return handler
        if (function := function_of(op)) is not None and not isinstance(op, CustomOp):
            return _elementwise(op, function)
        if (handler := self._handlers.get(op.name.partition(".")[0] + ".*")) is not None:
            return handler
        if op.name.partition(".")[0] in DIALECT_NAMES or op.name.startswith(OUR_DIALECTS):
            raise Unsupported(f"the interpreter does not support {op.name}")
        return lambda machine, op, operands: run_meaning(op, operands, machine.active)

    def active_lanes(self, rank: int) -> Array | None:
        """`active`, lined up with a value whose type has `rank` axes."""
        return None if self.active is None else self.active.reshape(self.active.shape + (1,) * rank)

    def decide(self, value: Value, role: str) -> Array:
        """The data of a scalar that must be defined in every running iteration."""
        return defined(value, self.active, role)

    def anywhere(self, condition: Array) -> bool:
        return bool((condition if self.active is None else condition & self.active).any())

    def integer(self, value: Value) -> int:
        """A size or offset, which must be the same for all iterations."""
        data = self.decide(value, "a size")
        if data.size != 1:
            raise Unsupported("the interpreter does not support a size that varies inside a loop body")
        return int(data.item())

    def require_no_loop(self, op: Operation) -> None:
        """For an op that cannot run in lockstep."""
        if self.domain:
            raise Unsupported(f"the interpreter does not support {op.name} inside a parallel loop")

    @contextmanager
    def restricted(self, condition: Array | None) -> Iterator[None]:
        """Runs only the iterations for which `condition` holds."""
        outer = self.active
        self.active = outer if condition is None or condition.all() else both(outer, condition)
        try:
            yield
        finally:
            self.active = outer

    def iterate(self, extents: Sequence[Value], points: int | None = None) -> Iterator[list[Value]]:
        """Enters a box of independent iterations, piece by piece in row-major order, and yields its axes."""
        bounds = [self.decide(extent, "an extent") for extent in extents]
        sizes = [int((b if self.active is None else np.where(self.active, b, 0)).max()) for b in bounds]
        outer = self.domain
        for piece in _pieces(sizes, max(1, (points or MAX_LOCKSTEP_POINTS) // math.prod(outer))):
            axes, inside = [], None
            for place, (span, bound) in enumerate(zip(piece, bounds, strict=True)):
                trailing = len(piece) - place - 1 + len(outer)
                axis = np.arange(span.start, span.stop, dtype=np.int64).reshape((-1,) + (1,) * trailing)
                axes.append(Value(axis))
                inside = both(inside, axis < bound if bound.size > 1 else None)
            self.domain = (*map(len, piece), *outer)
            try:
                with self.restricted(inside):
                    yield axes
            finally:
                self.domain = outer

    def reduce(
        self,
        extents: Sequence[Value],
        initial: list[Value],
        body: Body,
        merge: Merge,
    ) -> list[Value]:
        """Merges `initial` and then the scalars that `body` gives over a box, as a tree that keeps order.

        Points outside a ragged extent count as `initial`, which must then be neutral.
        """
        outer = self.domain
        partials = []
        for axes in self.iterate(extents):
            values = body(axes)
            if self.active is not None:
                values = [select(self.active, *pair) for pair in zip(values, initial, strict=True)]
            whole = [value.broadcast(self.domain) for value in values]
            rows = [value.rearranged(lambda x: x.reshape(-1, *outer)) for value in whole]
            partials.append(merge_rows(rows, merge))
        if not partials:
            return initial
        stacked = [combine(np.stack, column) for column in zip(*partials, strict=True)]
        return merge(initial, merge_rows(stacked, merge))


def no_effect(machine: Machine, op: Operation, operands: list[Any]) -> list[Datum]:
    """The handler of an op that matters only for speed or for memory use."""
    return []


def rows_of(values: Sequence[Value], part: slice | int | Array) -> list[Value]:
    """The same part of the first axis of each value."""
    return [value.rearranged(lambda x: x[part]) for value in values]


def merge_rows(values: list[Value], merge: Merge) -> list[Value]:
    """Merges along the first axis of equally shaped values, neighbours first."""
    while values and (count := len(values[0].data)) > 1:
        even, odd = rows_of(values, slice(0, count - 1, 2)), rows_of(values, slice(1, count, 2))
        merged = [value.broadcast(odd[0].data.shape) for value in merge(even, odd)]
        values = _joined(merged, rows_of(values, slice(-1, None))) if count % 2 else merged
    return rows_of(values, 0)


def scan_rows(values: list[Value], merge: Merge) -> list[Value]:
    """Gives each row of equally shaped values the merge of the rows up to it, by doubling."""
    distance = 1
    while distance < len(values[0].data):
        earlier, later = rows_of(values, slice(-distance)), rows_of(values, slice(distance, None))
        merged = [value.broadcast(later[0].data.shape) for value in merge(earlier, later)]
        values = _joined(rows_of(values, slice(distance)), merged)
        distance *= 2
    return values


def _joined(upper: list[Value], lower: list[Value]) -> list[Value]:
    return [combine(np.concat, pair) for pair in zip(upper, lower, strict=True)]


def _pieces(sizes: Sequence[int], budget: int) -> Iterator[tuple[range, ...]]:
    if any(size <= 0 for size in sizes):
        return iter(())
    spans: list[list[range]] = []
    for size in reversed(sizes):
        step = min(size, budget)
        budget = budget // size or 1
        spans.append([range(start, min(start + step, size)) for start in range(0, size, step)])
    return itertools.product(*reversed(spans))


def _unless_varying(handler: Handler) -> Handler:
    """Handlers take every axis of a tensor for its own, so all iterations must share the tensor."""

    def checked(machine: Machine, op: Operation, operands: list[Any]) -> Sequence[Datum]:
        typed = zip(operands, op.operand_types, strict=True)
        if op.regions or any(isinstance(x, Value) and x.data.ndim > rank_of(type_) for x, type_ in typed):
            machine.require_no_loop(op)
        return handler(machine, op, operands)

    return checked


def _elementwise(op: Operation, function: str) -> Handler:
    type_ = op.results[0].type
    if isinstance(type_, MemRefType):
        raise Unsupported(f"the interpreter does not support {op.name} on buffers")
    compute = implementation(function, dtype_of(type_))
    # `select` may take one condition for a whole vector or tensor.
    missing = rank_of(type_) - rank_of(op.operands[0].type)

    def handler(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
        if function == "select":
            operands[0] = operands[0].with_unit_axes(missing)
        try:
            return [apply(function, compute, operands)]
        except ValueError:
            shapes = " and ".join(str(operand.data.shape) for operand in operands)
            raise Error(f"expected operands of one shape, found {shapes}") from None

    return handler
