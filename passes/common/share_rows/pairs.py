"""Finds a kernel over rows and a kernel over chunks of columns that read the same matrix."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.syntax import is_power_of_two
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import extents_of, inner_loops
from tilewright.passes.analysis.walks import (
    host_blocks_of,
    host_ops,
    inputs_of,
    nested_ops,
    ops_in,
    parent_block,
)

_ROW_LENGTHS = (256, 8192)
"""The shortest and the longest."""
FEWEST_ROWS = 8


@dataclass(frozen=True)
class Pair:
    """`rows` may move right ahead of `columns`, each of whose chunks reduces `chunk` of its rows."""

    rows: tix.KernelOp
    columns: tix.KernelOp
    chunk: int


def pair_for(columns: tix.KernelOp, by_rows: Iterable[tix.KernelOp], analysis: IndexAnalysis) -> Pair | None:
    """With the first of the row kernels that fits."""
    for rows in by_rows:
        chunk = _chunk_of(columns, rows, analysis)
        if chunk and _read_the_same(rows, columns, chunk, analysis) and _can_move(rows, columns):
            return Pair(rows, columns, chunk)
    return None


def is_row_kernel(kernel: tix.KernelOp, analysis: IndexAnalysis) -> bool:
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
    if not FEWEST_ROWS <= length.range[1] <= 2**20:
        return None
    chunk, width = int(length.range[1]), extents_of(ops_in(rows.block, tix.ForOp)[-1], analysis)
    expected = analysis.minimum(Expr.of(chunk), count - analysis.expr(columns.axes[0]) * chunk)
    covers = length == expected and extents_of(columns, analysis) == [analysis.ceildiv(count, chunk), *width]
    return chunk if covers and is_power_of_two(chunk) else None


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
    if rows.parent is not columns.parent:
        return False
    ops = list(parent_block(rows).ops)
    here, there = ops.index(rows), ops.index(columns)
    if here < there:
        return all(set(rows.results).isdisjoint(inputs_of(op)) for op in ops[here + 1 : there + 1])
    passed = {result for op in ops[there:here] for result in op.results}
    nested = [inner for op in ops[there:here] for block in host_blocks_of(op) for inner in host_ops(block)]
    checks = any(op.name == "cf.assert" for op in (*ops[there:here], *nested))
    return passed.isdisjoint(inputs_of(rows)) and not checks
