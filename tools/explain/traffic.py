"""How many bytes each kernel reads and writes, for given arguments."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.buffers import is_buffer
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.dtypes import Array
from tilewright.entry_points import choose_entry
from tilewright.passes.analysis.walks import ancestors, is_inside
from tilewright.reference.interpreter import evaluate
from tilewright.reference.machine import Datum, Machine, Variant
from tilewright.reference.memory import shape_in
from tilewright.tools.explain.history import kernels_of


class Traffic(NamedTuple):
    """Each element counts once, however often the kernel comes back to it."""

    read: int
    written: int


def host_values(module: ModuleOp, arguments: Sequence[Array]) -> dict[SSAValue, Any]:
    """Runs the code around the kernels, which gives every size and makes the checks on them."""
    function = choose_entry(module, None)
    ordered = kernels_of(function)
    kernels, values = set(ordered), {}

    def skip(machine: Machine, op: Operation, operands: list[Datum]) -> Sequence[Datum]:
        if ordered and op is ordered[-1]:
            values.update(machine.values)
        return operands[len(operands) - len(op.results) :]

    evaluate(
        module,
        function,
        arguments,
        Variant(),
        lambda op, handler: skip if op in kernels or isinstance(op, tix.LibraryOp) else handler,
    )
    return values


def accesses(kernel: Operation, role: str) -> Iterator[tuple[Operation, SSAValue]]:
    """The ops whose operand `role`, "source" or "target", is a buffer from outside, and that buffer.

    A load that follows a store to its buffer only comes back to the kernel's own values, and is left out.
    """
    written = set()
    for op in kernel.walk():
        buffer = _outer_buffer(getattr(op, role, None), kernel)
        is_own = role == "source" and buffer in written
        if buffer is not None and not is_own and not op.name.endswith(".prefetch"):
            yield op, buffer
        written.add(_outer_buffer(getattr(op, "target", None), kernel))


def _outer_buffer(value: object, kernel: Operation) -> SSAValue | None:
    while isinstance(value, OpResult) and value.op.name.startswith("pallas."):
        value = value.op.operands[0]
    if isinstance(kernel, tix.KernelOp) and value in kernel.outs:
        value = kernel.destinations[kernel.outs.index(value)]
    is_outer = isinstance(value, SSAValue) and is_buffer(value.type) and not is_inside(value, kernel)
    return cast(SSAValue, value) if is_outer else None


def traffic_of(module: ModuleOp, arguments: Sequence[Array]) -> list[Traffic]:
    function, values = choose_entry(module, None), host_values(module, arguments)
    analysis = IndexAnalysis.for_function(function.body.block)

    def extent(value: SSAValue) -> float:
        return int(values[value].data) if value in values else analysis.expr(value).range[1]

    def runs(op: Operation) -> float:
        """An upper bound."""
        around = [outer for outer in ancestors(op) if outer.name != "scf.if"]
        if not all(isinstance(outer, tix.Loop) for outer in around):
            return math.inf
        extents = [extent(n) for loop in around if isinstance(loop, tix.Loop) for n in loop.extents]
        return math.prod(extents) if min(extents, default=1) > 0 else 0

    def bytes_touched(kernel: Operation, role: str) -> int:
        counts: dict[SSAValue, float] = defaultdict(float)
        for op, buffer in accesses(kernel, role):
            counts[buffer] += runs(op)
        return sum(
            int(min(n, math.prod(shape_in(values[x])))) * byte_width(x.type) for x, n in counts.items()
        )

    return [Traffic(bytes_touched(k, "source"), bytes_touched(k, "target")) for k in kernels_of(function)]
