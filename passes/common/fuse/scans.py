"""Kernels that store a scan, and how a reader of one becomes the scan's loop."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, is_host
from tilewright.passes.analysis.costs import price
from tilewright.passes.analysis.nests import has_scatter, inner_loops
from tilewright.passes.analysis.producers import Producer, stored_along
from tilewright.passes.analysis.sites import Site, covers, locate
from tilewright.passes.edits.loops import scan_along, split_for_divisions


@dataclass
class ScanProducer(Producer):
    """Its `ops` are right only directly in a scan of the same length and direction."""

    scan: tix.ScanOp
    dimension: int
    """The dimension of the results that the scan runs along."""
    reverse: bool

    def position(self, axis: Expr, length: Expr) -> Expr:
        return length - 1 - axis if self.reverse else axis


def as_scan_producer(kernel: tix.KernelOp, analysis: IndexAnalysis) -> ScanProducer | None:
    *ahead, scan = list(kernel.block.ops) or [kernel]
    if not isinstance(scan, tix.ScanOp) or any(op.regions for op in ahead):
        return None
    effects, axis, length = effects_of(kernel), analysis.expr(scan.axis), analysis.expr(scan.extents[0])
    if effects.unknown or not is_host(length):
        return None
    for reverse, position in ((False, axis), (True, length - 1 - axis)):
        if (found := stored_along(kernel, scan, position, analysis)) is not None:
            values, dimensions = found
            ops = [*ahead, *(op for op in scan.block.ops if not isinstance(op, tix.StoreOp))]
            cost, dimension = sum(price(op, analysis) for op in ops), dimensions.pop(scan.axis)
            return ScanProducer(
                kernel, ops, values, dimensions, cost, True, effects.may_fail, scan, dimension, reverse
            )
    return None


def run_alongside(
    producer: ScanProducer, loads: Sequence[tix.LoadOp], analysis: IndexAnalysis, builder: Builder
) -> bool:
    """Makes the loop around the loads a scan like the producer's, if they read each element once."""
    loop = loads[0].parent_op()
    if not isinstance(loop, tix.Loop) or any(load.parent is not loop.block for load in loads):
        return False
    if not isinstance(loop, tix.ScanOp):
        if isinstance(loop, tix.ReduceOp) or inner_loops(loop) or has_scatter(loop):
            return False
        split_for_divisions(loop, lambda: locate(loads[0], analysis).indices, analysis, builder)
    site, *others = (locate(load, analysis) for load in loads)
    if any(other.indices != site.indices for other in others) or not covers(site, analysis, once=True):
        return False
    length = analysis.expr(producer.scan.extents[0])
    for number, extent in enumerate(loop.extents):
        axis = analysis.expr(loop.axes[number])
        if analysis.expr(extent) != length or not _only_moves(site, producer.dimension, axis):
            continue
        for turned, step in ((False, axis), (True, length - 1 - axis)):
            if site.indices[producer.dimension] == producer.position(step, length):
                if isinstance(loop, tix.ScanOp):
                    return not turned
                scan_along(loop, number, turned, analysis, builder)
                return True
    return False


def _only_moves(site: Site, dimension: int, axis: Expr) -> bool:
    return [k for k, position in enumerate(site.indices) if axis.atom in position.variables] == [dimension]
