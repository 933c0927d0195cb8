"""For a GPU: one loop over rows does the work of both kernels, on a row that it holds in registers."""

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.axis_dependence import AxisDependence
from tilewright.passes.analysis.lanes import power_above
from tilewright.passes.analysis.nests import extents_of, inner_loops
from tilewright.passes.analysis.walks import backward_slice, inputs_of, nested_ops, ops_in
from tilewright.passes.common.share_rows.pairs import FEWEST_ROWS, Pair
from tilewright.passes.edits.chunks import reduction_like
from tilewright.passes.edits.loops import name_axes, new_tensor
from tilewright.passes.edits.rewriting import ValueMap, clone, clone_block, replace
from tilewright.targets.gpu import LEAST_SHARED_BYTES

_PROGRAMS = 512
"""Chunks are cut into parts until there are so many programs."""
_STAGES = 3
_STEP = 4096
"""How many elements a program takes at a time, in whole rows."""
_LANES_PER_WARP = 512


def share_in_registers(pair: Pair, analysis: IndexAnalysis, build: Builder) -> None:
    rows, columns, chunk = pair.rows, pair.columns, pair.chunk
    (reduce,), last = ops_in(columns.block, tix.ReduceOp), inner_loops(rows)[-1]
    chunks, width = extents_of(columns, analysis)
    part = chunk
    while part > FEWEST_ROWS and analysis.estimate(chunks) * (chunk // part) < _PROGRAMS:
        part //= 2
    write, sizes = IndexWriter(analysis, build), [chunks, Expr.of(chunk // part), width]
    partials = [new_tensor(result, sizes, write) for result in reduce.results]
    kernel = build.insert(tix.KernelOp(list(map(write, sizes)), [*rows.destinations, *partials]))
    name_axes(kernel)
    number, piece, column = kernel.axes

    body = build.at_end(kernel.block)
    copies: ValueMap = {columns.axes[0]: number, columns.axes[1]: column}
    clone(backward_slice(inputs_of(reduce), columns.block), body, copies)
    left = analysis.expr(copies.get(reduce.extents[0], reduce.extents[0])) - analysis.expr(piece) * part
    length = analysis.maximum(analysis.minimum(left, Expr.of(part)), Expr.of(0))
    shared = reduction_like(reduce, [IndexWriter(analysis, body)(length)], body)
    inside = body.at_end(shared.block)
    within = inside.apply("addi", inside.apply("muli", piece, inside.constant(part)), shared.axes[0])
    row = inside.apply("addi", inside.apply("muli", number, inside.constant(chunk)), within)
    copies.update({reduce.axes[0]: within, rows.axes[0]: row, last.axes[0]: column})
    copies.update(zip(rows.outs, kernel.outs, strict=False))
    clone(list(rows.block.ops)[:-1], inside, copies)
    # The values come ahead of the stores, so that loads of the same elements can merge.
    values = clone_block(reduce.block, inside, copies)
    clone(last.block.ops, inside, copies)
    inside.insert(tix.YieldOp(values))
    for value, out in zip(shared.results, kernel.outs[len(rows.outs) :], strict=True):
        body.insert(tix.StoreOp(value, out, kernel.axes))
    _schedule(kernel, shared, analysis.estimate(width), part, analysis)
    replace(rows, kernel.results[: len(rows.results)])

    total = reduction_like(reduce, [build.constant(chunk // part)], build.before(reduce))
    at, inside = [columns.axes[0], total.axes[0], columns.axes[1]], build.at_end(total.block)
    inside.insert(
        tix.YieldOp([inside.insert(tix.LoadOp(r, at)).result for r in kernel.results[-len(partials) :]])
    )
    replace(reduce, total.results)


def _schedule(
    kernel: tix.KernelOp, shared: tix.ReduceOp, width: int, part: int, analysis: IndexAnalysis
) -> None:
    lanes = power_above(width)
    together = min(part, max(1, _STEP // lanes))
    kernel.set_lanes([1, 1, lanes])
    shared.set_lanes([together])
    for loop in nested_ops(shared, tix.Loop):
        loop.set_lanes([lanes])
    # Each row waits on its own reductions, so the next rows are fetched meanwhile if there is room.
    columns = {loop.axes[-1] for loop in (kernel, *nested_ops(shared, tix.Loop))}
    dependence, fetched = AxisDependence(kernel), set()
    for load in nested_ops(shared, tix.LoadOp):
        moving = dependence.of(load.indices)
        if shared.axes[0] in moving and not moving.isdisjoint(columns):
            place = analysis.offset(load.source, load.indices)
            first = {atom: Expr.of(0) for axis in columns for atom in analysis.expr(axis).atoms()}
            fetched.add((load.source, analysis.substitute(place, first)))
    step_bytes = together * lanes * sum(byte_width(source.type) for source, _ in fetched)
    if (_STAGES - 1) * step_bytes <= LEAST_SHARED_BYTES:
        shared.stages = _STAGES
    kernel.warps = max(1, together * lanes // _LANES_PER_WARP)
