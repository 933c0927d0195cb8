"""Kernels that define each element of their results by a formula, and so can be inlined."""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import is_float
from tilewright.dialects.common.schedules import PINNED, UNFUSED
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.costs import price
from tilewright.passes.analysis.nests import accesses, inner_loops, work_of
from tilewright.passes.analysis.walks import nested_ops, ops_in

_SHORT_REDUCTION = 8
"""The most inner iterations for each element of a producer that is not `heavy`."""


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

    @property
    def regroups(self) -> bool:
        """Whether its value depends on the order in which a schedule takes some terms."""
        return any(
            is_float(result.type) and combiner_of(reduce.merge.block, result.index) in ("addf", "mulf")
            for reduce in nested_ops(self.kernel, tix.ReduceOp)
            for result in reduce.results
        )


def is_held(kernel: tix.KernelOp) -> bool:
    """Whether its author wants it to stay a kernel."""
    return PINNED.is_on(kernel) or UNFUSED.of(kernel)


def as_producer(kernel: tix.KernelOp, analysis: IndexAnalysis) -> Producer | None:
    found = stored_along(kernel, kernel, None, analysis)
    if found is None or is_held(kernel) or (effects := effects_of(kernel)).unknown:
        return None
    sequential = any(op.name == "scf.for" for op in walk(kernel))
    return Producer(
        kernel,
        [op for op in kernel.block.ops if not isinstance(op, tix.StoreOp)],
        *found,
        price(kernel, analysis) - 1,
        sequential or sum(work_of(loop, analysis) for loop in inner_loops(kernel)) > _SHORT_REDUCTION,
        effects.may_fail,
    )


def stored_along(
    kernel: tix.KernelOp, loop: tix.Loop, position: Expr | None, analysis: IndexAnalysis
) -> tuple[list[SSAValue], dict[SSAValue, int]] | None:
    """The element of each result and the dimension of each axis, if the body of `loop` fills the results.

    `loop` is the kernel, or a loop of one axis in it that stores at `position`.
    """
    stores = {store.target: store for store in ops_in(loop.block, tix.StoreOp)}
    simple = all(out in stores and out.has_one_use() for out in kernel.outs)
    writes = [access for access in accesses(kernel) if not isinstance(access, tix.LoadOp)]
    if not kernel.outs or not simple or len(writes) != len(kernel.outs):
        return None
    indices = [analysis.expr(index) for index in stores[kernel.outs[0]].indices]
    domain = [(analysis.expr(a), a, n) for a, n in zip(kernel.axes, kernel.extents, strict=True)]
    domain += [] if position is None else [(position, loop.axes[0], loop.extents[0])]
    axes = {place: axis for place, axis, _ in domain}
    extents = {place: analysis.expr(extent) for place, _, extent in domain}
    dimensions: dict[SSAValue, int] = {axes[place]: d for d, place in enumerate(indices) if place in axes}
    varying = [place for place in indices if place != 0]
    if len(dimensions) != len(domain) or len(set(varying)) != len(varying) or set(varying) - set(axes):
        return None
    for out in kernel.outs:
        same_place = list(map(analysis.expr, stores[out].indices)) == indices
        if not same_place or analysis.sizes(out) != [extents.get(place, 1) for place in indices]:
            return None
    return [stores[out].value for out in kernel.outs], dimensions
