"""Joins kernels that read the same tensor along the same axes."""

import math
from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import has_scatter, inner_loops
from tilewright.passes.analysis.sites import Site
from tilewright.passes.analysis.walks import inputs_of
from tilewright.passes.edits.loops import add_outputs, keep_axes
from tilewright.passes.edits.rewriting import move, replace

MAX_OUTPUTS = 16
"""More streams than this defeat prefetchers and exhaust registers."""


class KernelOrder:
    """The position of each kernel in its run. A kernel keeps its block when it is rebuilt."""

    def __init__(self, kernels: Sequence[tix.KernelOp]) -> None:
        self.positions: dict[Block, int] = {kernel.block: k for k, kernel in enumerate(kernels)}

    def of(self, op: Operation) -> float:
        kernel = op if isinstance(op, tix.KernelOp) else tix.enclosing_kernel(op)
        return math.inf if kernel is None else self.positions.get(kernel.block, math.inf)

    def kernels(self) -> list[tix.KernelOp]:
        """Those that remain, in their order."""
        owners = (block.parent_op() for block in sorted(self.positions, key=self.positions.__getitem__))
        return [op for op in owners if isinstance(op, tix.KernelOp) and op.parent is not None]

    def first_use(self, values: Sequence[SSAValue]) -> float:
        return min((self.of(use.operation) for value in values for use in value.uses), default=math.inf)


def join(first: Site, second: Site, order: KernelOrder, analysis: IndexAnalysis, builder: Builder) -> bool:
    """Moves the kernel of `first` into the later one of `second`, if their axes and dependences allow."""
    early, late = first.kernel, second.kernel
    if len(early.outs) + len(late.outs) > MAX_OUTPUTS or has_scatter(early) or has_scatter(late):
        return False
    pairs = sorted(
        {
            (b, a)
            for dimension in range(len(first.indices))
            if (a := first.kernel_axis(dimension)) is not None
            and (b := second.kernel_axis(dimension)) is not None
            and analysis.expr(early.extents[a]) == analysis.expr(late.extents[b])
        }
    )
    narrowed = [kernel for kernel in (early, late) if len(kernel.extents) > len(pairs)]
    if len(narrowed) == 2 or any(map(inner_loops, narrowed)):
        return False
    if order.first_use(early.results) <= order.of(late):
        producers = [value.owner for value in inputs_of(late) if isinstance(value.owner, tix.KernelOp)]
        if any(order.of(early) <= order.of(producer) < math.inf for producer in producers):
            return False
        assert early.next_op is not None
        if early.next_op is not late:
            move([late], builder.before(early.next_op))
        order.positions[late.block] = order.positions[early.block]

    keep_axes(late, [b for b, _ in pairs], analysis, builder)
    keep_axes(early, [a for _, a in pairs], analysis, builder)
    analysis.forget(early)
    joined = add_outputs(late, early.destinations, builder)
    added = len(joined.outs) - len(early.outs)
    for old, new in zip(early.block.args, (*joined.axes, *joined.outs[added:]), strict=True):
        old.replace_all_uses_with(new)
    move(early.block.ops, builder.at_start(joined.block))
    replace(early, joined.results[added:])
    return True
