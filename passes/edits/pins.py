"""Shapes a kernel as its author has pinned it, for the schedulers to finish."""

from typing import NamedTuple

from xdsl.ir import SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.schedules import PINNED
from tilewright.dialects.common.syntax import is_power_of_two
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.axis_dependence import AxisDependence
from tilewright.passes.analysis.nests import inner_loops
from tilewright.passes.analysis.walks import nested_ops
from tilewright.passes.edits.chunks import chunk_counts, restrict_to_chunk
from tilewright.passes.edits.loops import keep_axes, reindex, reorder_axes


class Pin(NamedTuple):
    points: tix.Loop
    """The loop over the elements: the kernel, or the one in it that walks a tile."""
    lanes: dict[SSAValue, int]
    """Of the axes whose lanes are settled."""
    warps: int | None


def follow_pin(kernel: tix.KernelOp, analysis: IndexAnalysis, builder: Builder, in_blocks: bool) -> Pin:
    """On a machine that works `in_blocks`, a tile is one block if it can be."""
    pinned = PINNED.of(kernel)
    PINNED.set(kernel, {})
    order = list(pinned.get("order", range(len(kernel.axes))))
    tile, lanes = ([pinned[key][k] for k in order] if key in pinned else [] for key in ("tile", "lanes"))
    reorder_axes(kernel, order, analysis, builder)
    if in_blocks and not lanes and all(map(is_power_of_two, tile)):
        lanes = tile
    points: tix.Loop = kernel
    settled: dict[SSAValue, int] = {}
    if tile and not (in_blocks and tile == lanes):
        keep_axes(kernel, [], analysis, builder)
        (points,), sizes = inner_loops(kernel), dict(enumerate(tile))
        counts = map(IndexWriter(analysis, builder.before(kernel)), chunk_counts(points, sizes, analysis))
        reindex(kernel, list(counts), lambda *_: [], builder)
        analysis.forget(kernel)
        restrict_to_chunk(points, sizes, kernel.axes, analysis, builder)
        settled |= dict.fromkeys(kernel.axes, 1)
    settled |= zip(points.axes, lanes, strict=False)
    for reduce in nested_ops(kernel, tix.ReduceOp) if "terms" in pinned else ():
        settled |= dict.fromkeys(reduce.axes, 1) | dict.fromkeys(reduce.axes[-1:], pinned["terms"][0])
    uniform = AxisDependence(kernel).uniform
    if any(count > 1 and axis in uniform for axis, count in settled.items()):
        raise error_at(kernel, "cannot pin lanes along an axis on which the length of an inner loop depends")
    return Pin(points, settled, pinned.get("warps", [None])[0])
