"""How a loop's accesses move through memory."""

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import accesses, iterations
from tilewright.passes.analysis.walks import ancestors, inputs_of

SHUFFLED_STRIDES = range(2, 5)
"""The strides across lanes that a CPU handles by shuffles, with no gather."""


def dependents(axis: SSAValue, loop: Operation) -> set[SSAValue]:
    """The values in `loop` that may change along `axis`."""
    varying = {axis}
    for op in walk(loop):
        if op is not loop and not varying.isdisjoint(inputs_of(op)):
            varying.update(op.results)
            if op.name == "scf.for":
                varying.update(op.regions[0].block.args[1:])
    return varying


def stride_along(
    offset: Expr, axis: SSAValue, varying: set[SSAValue], analysis: IndexAnalysis
) -> Expr | None:
    """How far `offset` moves for each step along `axis`, or `None` if not evenly."""
    atom = analysis.expr(axis).atom
    if any(other is not atom and other.source in varying for other in offset.variables):
        return None
    parts = (Expr.of(0), offset) if atom is None else offset.split(atom)
    return None if parts is None else parts[0]


def strides_along(axis: SSAValue, loop: tix.Loop, analysis: IndexAnalysis) -> dict[tix.Access, Expr | None]:
    """The stride of each access in `loop` along one of its axes."""
    varying = dependents(axis, loop)
    return {
        access: stride_along(analysis.offset(access.buffer, access.indices), axis, varying, analysis)
        for access in accesses(loop)
    }


def executions(access: tix.Access, analysis: IndexAnalysis) -> int:
    """An estimate of how often an access runs in one iteration of its kernel."""
    count = 1
    for op in ancestors(access):
        count *= iterations(op, analysis) if isinstance(op, tix.InnerLoop) else 1
    return count


def is_contiguous(stride: Expr | None) -> bool:
    return stride is not None and stride.constant in (1, -1)


def runs_down_columns(kernel: tix.Loop, analysis: IndexAnalysis) -> bool:
    """Whether the inner loops mostly step across rows, while the kernel's last axis moves along them."""
    if not kernel.axes:
        return False
    votes = 0
    for access, stride in strides_along(kernel.axes[-1], kernel, analysis).items():
        loop = next(op for op in ancestors(access) if isinstance(op, tix.Loop))
        if loop is not kernel and loop.axes:
            offset = analysis.offset(access.buffer, access.indices)
            inner = stride_along(offset, loop.axes[-1], dependents(loop.axes[-1], loop), analysis)
            if inner != 0 and stride != 0:
                votes += executions(access, analysis) * (
                    -1 if is_contiguous(inner) else is_contiguous(stride)
                )
    return votes > 0
