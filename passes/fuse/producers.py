"""Kernels that define each element of their results by a formula, and so can be inlined."""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.effects import effects_of
from tilewright.dialects.index_analysis import IndexAnalysis
from tilewright.passes.costs import price
from tilewright.passes.loops import inner_loops, work_of
from tilewright.passes.rewriting import nested_ops, ops_in

_SHORT_REDUCTION = 8


@dataclass
class Producer:
    kernel: tix.KernelOp
    ops: list[Operation]
    """The body without its stores."""
    values: list[SSAValue]
    """The element of each result."""
    dimensions: dict[SSAValue, int]
    """For each axis, the dimension of the results that it runs along."""
    cost: int
    """The price of one element, beyond that of loading it."""
    heavy: bool
    """Whether an element takes a long reduction."""
    may_fail: bool

    @property
    def is_view(self) -> bool:
        """Whether inlining it replaces a load by at most one other."""
        return self.cost <= 0 and not any(op.regions for op in self.ops)


def as_producer(kernel: tix.KernelOp, analysis: IndexAnalysis) -> Producer | None:
    stores = {store.target: store for store in ops_in(kernel.block, tix.StoreOp)}
    simple = all(out in stores and out.has_one_use() for out in kernel.outs)
    if not kernel.outs or not simple or len(nested_ops(kernel, tix.StoreOp)) != len(kernel.outs):
        return None
    indices = [analysis.expr(position) for position in stores[kernel.outs[0]].indices]
    axes = {analysis.expr(axis): axis for axis in kernel.axes}
    extents = {analysis.expr(a): analysis.expr(n) for a, n in zip(kernel.axes, kernel.extents, strict=True)}
    dimensions = {axes[position]: d for d, position in enumerate(indices) if position in axes}
    varying = [position for position in indices if position != 0]
    if len(dimensions) != len(kernel.axes) or len(set(varying)) != len(varying) or set(varying) - set(axes):
        return None
    for out in kernel.outs:
        same_place = list(map(analysis.expr, stores[out].indices)) == indices
        if not same_place or analysis.sizes(out) != [extents.get(position, 1) for position in indices]:
            return None
    effects = effects_of(kernel)
    if effects.unknown:
        return None
    sequential = any(op.name == "scf.for" for op in kernel.walk())
    return Producer(
        kernel,
        [op for op in kernel.block.ops if not isinstance(op, tix.StoreOp)],
        [stores[out].value for out in kernel.outs],
        dict(dimensions.items()),
        price(kernel, analysis) - 1,
        sequential or sum(work_of(loop, analysis) for loop in inner_loops(kernel)) > _SHORT_REDUCTION,
        effects.may_fail,
    )
