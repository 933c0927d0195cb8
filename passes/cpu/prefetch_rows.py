"""Memory traffic during the passes over a row that make none."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.costs import price
from tilewright.passes.analysis.nests import inner_loops, iterations, work_of
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.strides import dependents, stride_along, strides_along
from tilewright.passes.analysis.walks import functions, is_inside, kernels, nested_ops
from tilewright.passes.cpu.lookup_prefetch import prefetch_lookups
from tilewright.passes.edits.rewriting import builder_for

_SMALLEST_KERNEL = 2**17
"""With fewer iterations than this, the data is likely to be in a near cache already."""
_LONGEST_ROW_BYTES = 2**18
_LONG_ROW = 256
_STRIPS_AHEAD = 1
_MOST_SKIPPED = 8
_FOLLOWED_STREAMS = 16
"""How many rows at once a processor's own prefetcher keeps up with."""


@dataclass(frozen=True)
class PrefetchRows(ModulePass):
    """Fetches the next row while a kernel's later passes work on the present one.

    - `reduce k { x[i, k] }; reduce k { exp(x[i, k] - m) }` => the second also prefetches `x[i + 1, k]`
    - A row of a result is fetched during the pass before the one that first writes it.
    - With lanes across the columns, a walk down many rows fetches the next strip of each.
    - `for j { x[i, ids[j]] }` fetches row `i + 1`, if the gather is likely to touch most of its cache lines.
    - `for j { table[ids[i], j] }` fetches the row that `ids` names some steps further on.
    """

    name = "prefetch-rows"
    contract = Contract(Stage.BUFFERS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in kernels(function):
                if kernel.results or not kernel.axes or nested_ops(kernel, tix.PrefetchOp):
                    continue
                if work_of(kernel, analysis) >= _SMALLEST_KERNEL:
                    nested = (loop for loop in inner_loops(kernel) if _runs_over_long_rows(loop, analysis))
                    for rows in (kernel, *nested):
                        _prefetch(rows, analysis, builder)
                    for loop in nested_ops(kernel, tix.ForOp):
                        _prefetch_columns(loop, analysis, builder)
                    for row in inner_loops(kernel):
                        _prefetch_gathered_rows(kernel, row, analysis, builder)
                    prefetch_lookups(kernel, analysis, builder)


def _runs_over_long_rows(loop: tix.Loop, analysis: IndexAnalysis) -> bool:
    longest = max((work_of(inner, analysis) for inner in inner_loops(loop)), default=0)
    return isinstance(loop, tix.ForOp) and set(loop.lane_counts) == {1} and longest >= _LONG_ROW


@dataclass
class _Pass:
    """One pass over a row, which may be cut into chunks."""

    loop: tix.Loop
    """The innermost loop."""
    length: int
    cost: int
    rows: dict[tix.Access, tuple[Expr, Expr]]
    """For each access that runs along a row, where that row starts and how far into it the access is."""


def _describe(outer: tix.Loop, analysis: IndexAnalysis) -> _Pass:
    loop = outer
    while len(inner := inner_loops(loop)) == 1:
        loop = inner[0]
    rows = {}
    for access, stride in strides_along(loop.axes[-1], loop, analysis).items() if loop.axes else ():
        offset = analysis.offset(access.buffer, access.indices)
        inside = {
            atom
            for atom in offset.variables
            if isinstance(atom.source, SSAValue) and is_inside(atom.source, outer)
        }
        start = analysis.substitute(offset, dict.fromkeys(inside, Expr.of(0)))
        if (
            stride == 1
            and access.parent is loop.block
            and all(isinstance(a.source, BlockArgument) for a in inside)
        ):
            rows[access] = start, offset - start
    return _Pass(loop, work_of(outer, analysis), price(outer, analysis), rows)


def _prefetch(rows: tix.Loop, analysis: IndexAnalysis, builder: Builder) -> None:
    if all(isinstance(loop, tix.ForOp) for loop in inner_loops(rows)):
        return  # These are the parts of one pass.
    passes = [row_pass for loop in inner_loops(rows) if (row_pass := _describe(loop, analysis)).rows]
    varying, seen = dependents(rows.axes[-1], rows), set()
    for number, first in enumerate(passes):
        others = [other for other in passes if other is not first and other.length == first.length]
        for access, (start, _) in first.rows.items():
            step = stride_along(start, rows.axes[-1], varying, analysis)
            if not others or access.buffer in seen or step is None or step == 0:
                continue
            seen.add(access.buffer)
            if first.length * byte_width(access.buffer.type) > _LONGEST_ROW_BYTES:
                continue
            host = max(others, key=lambda other: other.cost)
            _, position = next(iter(host.rows.values()))
            place = start + position + (step if passes.index(host) > number else 0)
            build = builder.before(host.loop).at_start(host.loop.block)
            build.insert(tix.PrefetchOp(access.buffer, IndexWriter(analysis, build)(place)))


def _prefetch_columns(strips: tix.Loop, analysis: IndexAnalysis, builder: Builder) -> None:
    *outer, lanes = strips.lane_counts or [1]
    if lanes == 1 or max(outer, default=1) > 1:
        return
    across, seen = strides_along(strips.axes[-1], strips, analysis), set()
    for walk in inner_loops(strips):
        if len(walk.axes) != 1 or iterations(walk, analysis) <= _FOLLOWED_STREAMS:
            continue
        for access, down in strides_along(walk.axes[0], walk, analysis).items():
            is_far = down is not None and abs(analysis.estimate(down)) > _STRIPS_AHEAD * lanes
            if is_far and across[access] == 1 and access.parent is walk.block and access.buffer not in seen:
                seen.add(access.buffer)
                build = builder.before(access)
                place = analysis.offset(access.buffer, access.indices) + _STRIPS_AHEAD * lanes
                build.insert(tix.PrefetchOp(access.buffer, IndexWriter(analysis, build)(place)))


def _prefetch_gathered_rows(
    kernel: tix.KernelOp, loop: tix.Loop, analysis: IndexAnalysis, builder: Builder
) -> None:
    """A gather jumps about, which the processor's own prefetcher cannot follow."""
    count = analysis.expr(loop.extents[0]).constant if len(loop.axes) == 1 else None
    if not count or inner_loops(loop):
        return
    varying, seen = dependents(kernel.axes[-1], kernel), set()
    for load, stride in strides_along(loop.axes[0], loop, analysis).items():
        if stride is not None or not isinstance(load, tix.LoadOp) or load.source in seen:
            continue
        length = analysis.sizes(load.source)[-1].constant
        if (
            not length
            or not count <= length <= _MOST_SKIPPED * count
            or analysis.strides(load.source)[-1] != 1
        ):
            continue
        start = analysis.offset(load.source, load.indices) - analysis.expr(load.indices[-1])
        if (step := stride_along(start, kernel.axes[-1], varying, analysis)) is None or step == 0:
            continue
        if stride_along(start, loop.axes[0], dependents(loop.axes[0], loop), analysis) == 0:
            seen.add(load.source)
            place = start + step + analysis.expr(loop.axes[0]) * -(-length // count)
            build = builder.before(load)
            build.insert(tix.PrefetchOp(load.source, IndexWriter(analysis, build)(place)))
