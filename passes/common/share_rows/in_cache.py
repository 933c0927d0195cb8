"""For a CPU: each task runs both kernels on one chunk, so the second finds it in the cache."""

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.common.share_rows.pairs import Pair
from tilewright.passes.edits.chunks import restrict_to_chunk
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.rewriting import ValueMap, clone, replace

_FEWEST_TASKS = 16


def has_enough_chunks(columns: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    return bool(columns.axes) and analysis.expr(columns.extents[0]).range[1] >= _FEWEST_TASKS


def share_in_cache(pair: Pair, analysis: IndexAnalysis, build: Builder) -> None:
    rows, columns, chunk = pair.rows, pair.columns, pair.chunk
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
