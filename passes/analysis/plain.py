"""The kernels whose loops a pass may reshape, move and repeat."""

from xdsl.dialects.func import FuncOp

from tilewright.dialects import tix
from tilewright.dialects.common.effects import may_alias
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.schedules import CHAIN, PINNED
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import guards_of, inner_loops
from tilewright.passes.analysis.walks import kernels, nested_ops


def plain_kernels(function: FuncOp, analysis: IndexAnalysis) -> list[tix.KernelOp]:
    """Those that are neither chains nor pinned, and whose loops need only the values of other ops."""
    return [
        kernel
        for kernel in kernels(function)
        if not (CHAIN.of(kernel) or PINNED.is_on(kernel) or _relies_on_order(kernel, analysis))
    ]


def plain_reductions(function: FuncOp, analysis: IndexAnalysis) -> list[tix.ReduceOp]:
    return [loop for kernel in plain_kernels(function, analysis) for loop in nested_ops(kernel, tix.ReduceOp)]


def _relies_on_order(kernel: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    """Whether it reads back what it writes, or an assert may be all that keeps an access in range."""
    if not inner_loops(kernel):
        return False
    ops = list(walk(kernel))
    accesses = [op for op in ops if isinstance(op, tix.Access)]
    read = {access.buffer for access in accesses if isinstance(access, tix.LoadOp)}
    written = {access.buffer for access in accesses if not isinstance(access, tix.LoadOp)}
    if any(may_alias(source, target) for source in read for target in written):
        return True
    has_assert = any(op.name == "cf.assert" for op in ops)
    return has_assert and not all(analysis.in_range(x, guards_of(x, analysis)) for x in accesses)
