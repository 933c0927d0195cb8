"""The schedule of chains of products on a GPU."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects import tix
from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.common.schedules import DEFAULT_WARPS, STAGES
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.axis_dependence import AxisDependence
from tilewright.passes.analysis.chain_tiles import ChainSizes, lanes_of, stages_for
from tilewright.passes.analysis.chains import chains, key_loops, tile_of
from tilewright.passes.analysis.dots import dot_operands
from tilewright.passes.analysis.nests import accesses, extents_of, is_local
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import GpuPass
from tilewright.passes.analysis.walks import functions, nested_ops, ops_in
from tilewright.targets.gpu import Gpu


@dataclass(frozen=True)
class ScheduleChains(GpuPass):
    """Gives each axis of a chain's tile as many lanes as it has points, so that its buffers become blocks.

    The loops over chunks get as many `stages` as fit in shared memory, and the kernel gets `warps`.

    Options:
    - `target`: a GPU, as for `lower`.
    """

    name = "schedule-chains"
    contract = Contract(Stage.TIX)
    target: str = "cuda"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            for kernel in chains(function):
                if (tile := tile_of(kernel)) is not None:
                    _schedule(kernel, tile, self.gpu(), IndexAnalysis.for_function(function.body.block))


def _schedule(kernel: tix.KernelOp, tile: tix.ForOp, gpu: Gpu, analysis: IndexAnalysis) -> None:
    height, width = (int(extent.range[1]) for extent in extents_of(tile, analysis))
    rows, dependence = lanes_of(height), AxisDependence(kernel)
    kernel.set_lanes([1] * len(kernel.axes))
    kernel.warps = DEFAULT_WARPS
    tile.set_lanes([rows, lanes_of(width) if width > 1 else 1])
    for loop in nested_ops(tile, tix.Loop):
        own = (x.buffer for x in accesses(loop) if is_local(x.buffer) and x.indices[0] is loop.axes[0])
        lengths = [shape_of(buffer.type)[0] or 1 for buffer in own]
        loop.set_lanes([lanes_of(max(lengths or [int(extents_of(loop, analysis)[0].range[1])]))])
    for chunks in key_loops(tile):
        body = chunks.body.block
        firsts = [reduce for loop in ops_in(body, tix.ForOp) for reduce in ops_in(loop.block, tix.ReduceOp)]
        seconds = [r for r in ops_in(body, tix.ReduceOp) if tile.axes[1] in dependence.of(r.results)]
        keys = max(loop.lane_counts[0] for loop in ops_in(body, tix.Loop))
        operands = [x for reduce in (*firsts, *seconds) for x in dot_operands(reduce) or reduce.results]
        depths, columns = tuple(first.lane_counts[0] for first in firsts), (width,) * len(seconds)
        sizes = ChainSizes(1, rows, keys, depths, columns, max(byte_width(x.type) for x in operands))
        loaded = sum(
            byte_width(load.result.type) * rows * keys
            for loop in ops_in(body, tix.ForOp)
            for load in ops_in(loop.block, tix.LoadOp)
            if not is_local(load.source) and {tile.axes[0], loop.axes[0]} <= dependence.of(load.results)
        )
        STAGES.set(chunks, max(1, stages_for(sizes, rows, keys, gpu, loaded)))
