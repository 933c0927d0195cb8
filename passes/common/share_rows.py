"""Row passes and column sums of one matrix in one read, as in the backward pass of a normalisation."""

from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.axis_dependence import AxisDependence
from tilewright.passes.analysis.nests import extents_of, inner_loops, unscheduled_functions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import (
    backward_slice,
    inputs_of,
    kernels,
    nested_ops,
    ops_in,
    parent_block,
)
from tilewright.passes.edits.chunks import reduction_like, restrict_to_chunk
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import name_axes, new_tensor
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone, clone_block, replace

_ROW_LENGTHS = (256, 8192)
_PROGRAMS = 512
_FEWEST_ROWS = 8
_FEWEST_TASKS = 16
_STAGES = 3
_SHARED_BYTES = 2**16
_STEP = 4096
_LANES_PER_WARP = 512


@dataclass(frozen=True)
class ShareRows(ModulePass):
    """Lets a kernel over rows also accumulate the chunks of a column reduction. Changes the rounding of sums.

    - `kernel(i) { r = reduce j; for j { store f(r) } }` and `kernel(c, j) { reduce i in chunk c { g } }`
      => `kernel(c, part, j) { reduce i in that part { r = reduce j; store f(r); g } }`, and the second
      kernel merges the parts.

    The new kernel gets lanes for a whole row, so `r` is computed once. The rows must fit in registers.

    Options:
    - `device`: with `cpu` the result is `kernel(c) { for i in chunk c { ... }; for j { reduce i { g } } }`,
      whose second read finds the chunk in the cache. That keeps the rounding.
    """

    name = "share-rows"
    contract = Contract(Stage.TENSORS)
    changes_rounding = True
    device: Literal["cpu", "gpu"] = "gpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            by_rows = [kernel for kernel in kernels(function) if _is_row_kernel(kernel, analysis)]
            for columns in kernels(function):
                if self.device == "cpu" and not _has_enough_chunks(columns, analysis):
                    continue
                for rows in by_rows if columns.parent is not None else ():
                    chunk = _chunk_of(columns, rows, analysis)
                    if chunk and _read_the_same(rows, columns, chunk, analysis) and _can_move(rows, columns):
                        by_rows.remove(rows)
                        share = _share_cache if self.device == "cpu" else _share_registers
                        share(rows, columns, chunk, analysis, builder.before(columns))
                        break
            remove_dead_code(function.body.block)


def _has_enough_chunks(columns: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    return bool(columns.axes) and analysis.expr(columns.extents[0]).range[1] >= _FEWEST_TASKS


def _is_row_kernel(kernel: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    """Reductions over a row of known length, and then one pass over it that makes every store."""
    loops, last = nested_ops(kernel, tix.Loop), kernel.block.last_op
    if len(kernel.axes) != 1 or not isinstance(last, tix.ForOp) or len(last.axes) != 1:
        return False
    length = analysis.expr(last.extents[0]).constant or 0
    flat = all(loop.parent is kernel.block and extents_of(loop, analysis) == [length] for loop in loops)
    others = all(effects_of(op).removable for op in kernel.block.ops if op is not last)
    return flat and others and _ROW_LENGTHS[0] <= length <= _ROW_LENGTHS[1]


def _chunk_of(columns: tix.KernelOp, rows: tix.KernelOp, analysis: IndexAnalysis) -> int | None:
    """The rows in a chunk, if `columns` reduces chunks that together are exactly the rows of `rows`."""
    loops = inner_loops(columns)
    if len(columns.axes) != 2 or len(loops) != 1 or loops != ops_in(columns.block, tix.ReduceOp):
        return None
    if len(loops[0].axes) != 1 or inner_loops(loops[0]) or not effects_of(loops[0]).removable:
        return None
    length, count = analysis.expr(loops[0].extents[0]), analysis.expr(rows.extents[0])
    if not _FEWEST_ROWS <= length.range[1] <= 2**20:
        return None
    chunk, width = int(length.range[1]), extents_of(ops_in(rows.block, tix.ForOp)[-1], analysis)
    expected = analysis.minimum(Expr.of(chunk), count - analysis.expr(columns.axes[0]) * chunk)
    covers = length == expected and extents_of(columns, analysis) == [analysis.ceildiv(count, chunk), *width]
    return chunk if covers and chunk & (chunk - 1) == 0 else None


def _read_the_same(rows: tix.KernelOp, columns: tix.KernelOp, chunk: int, analysis: IndexAnalysis) -> bool:
    def elements(loop: tix.Loop, row: Expr, column: SSAValue) -> set[SSAValue]:
        loads = nested_ops(loop, tix.LoadOp)
        width = analysis.expr(columns.extents[1])
        place = row * width + analysis.expr(column)
        return {load.source for load in loads if analysis.offset(load.source, load.indices) == place}

    (reduce,), last = inner_loops(columns), inner_loops(rows)[-1]
    row = analysis.expr(columns.axes[0]) * chunk + analysis.expr(reduce.axes[0])
    return bool(
        elements(reduce, row, columns.axes[1]) & elements(last, analysis.expr(rows.axes[0]), last.axes[0])
    )


def _can_move(rows: tix.KernelOp, columns: tix.KernelOp) -> bool:
    """Whether `rows` could stand right ahead of `columns`, which does not need it."""
    ops = list(parent_block(rows).ops)
    here, there = ops.index(rows), ops.index(columns)
    if here < there:
        return all(set(rows.results).isdisjoint(inputs_of(op)) for op in ops[here + 1 : there + 1])
    passed = {result for op in ops[there:here] for result in op.results}
    return passed.isdisjoint(inputs_of(rows)) and not any(op.name == "cf.assert" for op in ops[there:here])


def _share_cache(
    rows: tix.KernelOp, columns: tix.KernelOp, chunk: int, analysis: IndexAnalysis, build: Builder
) -> None:
    kernel = build.insert(tix.KernelOp(columns.extents[:1], [*rows.destinations, *columns.destinations]))
    name_axes(kernel)
    body = build.at_end(kernel.block)
    down, across = (body.insert(tix.ForOp([extent])) for extent in (rows.extents[0], columns.extents[1]))
    copies: ValueMap = dict(zip([*rows.outs, *columns.outs], kernel.outs, strict=True))
    copies.update(
        {rows.axes[0]: down.axes[0], columns.axes[0]: kernel.axes[0], columns.axes[1]: across.axes[0]}
    )
    for old, loop in ((rows, down), (columns, across)):
        name_axes(loop)
        clone(old.block.ops, body.at_end(loop.block), copies)
    restrict_to_chunk(down, {0: chunk}, kernel.axes, analysis, build)
    count = len(rows.results)
    replace(rows, kernel.results[:count])
    replace(columns, kernel.results[count:])


def _share_registers(
    rows: tix.KernelOp, columns: tix.KernelOp, chunk: int, analysis: IndexAnalysis, build: Builder
) -> None:
    (reduce,), last = ops_in(columns.block, tix.ReduceOp), inner_loops(rows)[-1]
    chunks, width = extents_of(columns, analysis)
    part = chunk
    while part > _FEWEST_ROWS and analysis.estimate(chunks) * (chunk // part) < _PROGRAMS:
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
    lanes = 1 << (width - 1).bit_length()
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
    if (_STAGES - 1) * step_bytes <= _SHARED_BYTES:
        shared.stages = _STAGES
    kernel.warps = max(1, together * lanes // _LANES_PER_WARP)
