"""Axes of a few elements, such as colours or coordinates, written out so that lanes can run across rows."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.chains import plain_kernels
from tilewright.passes.analysis.nests import inner_loops, unscheduled_functions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.strides import SHUFFLED_STRIDES, strides_along
from tilewright.passes.analysis.walks import nested_ops
from tilewright.passes.edits.loops import reindex, reorder_axes
from tilewright.passes.edits.rewriting import builder_for, clone, clone_block, erase, replace
from tilewright.passes.edits.tidying import tidy

_ENOUGH_ROWS = 16
_MOST_OPS = 150


@dataclass(frozen=True)
class UnrollShortAxes(ModulePass):
    """Writes out an innermost axis of 2 to 4 elements, if its rows lie side by side in memory.

    - `kernel(i, j < 3) { f(i, j) }` => `kernel(i) { f(i, 0); f(i, 1); f(i, 2) }`
    - `kernel(i) { reduce k < 3 { g(i, k) } }` => `kernel(i) { merge(merge(g(i, 0), g(i, 1)), g(i, 2)) }`
    - `kernel(c < 3, i) { x[i, c] }` => `kernel(i) { x[i, 0]; x[i, 1]; x[i, 2] }`

    `tix-to-vec` then separates and interleaves the elements by shuffles. The copies are simplified.
    """

    name = "unroll-short-axes"
    contract = Contract(Stage.TENSORS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            changed = []
            for kernel in plain_kernels(function):
                loops = inner_loops(kernel)
                if not loops:
                    _move_interleaved_axis_last(kernel, analysis, builder)
                if not _suits(kernel, loops, analysis):
                    continue
                for loop in loops:
                    _unroll_loop(loop, _length(loop, analysis), builder.before(loop))
                if not loops:
                    _unroll_last_axis(kernel, _length(kernel, analysis), builder.before(kernel))
                analysis.forget(kernel)
                changed.append(kernel.block)
            tidy(function, [kernel for kernel in plain_kernels(function) if kernel.block in changed])


def _length(loop: tix.Loop, analysis: IndexAnalysis) -> int:
    return analysis.expr(loop.extents[-1]).constant or 0


def _move_interleaved_axis_last(kernel: tix.KernelOp, analysis: IndexAnalysis, builder: Builder) -> None:
    """A short outer axis along which the loads are contiguous, so that each element is fetched once."""
    if len(kernel.axes) < 2 or not _suits_rows(kernel, kernel.axes[-1], analysis):
        return
    steps = strides_along(kernel.axes[-1], kernel, analysis)
    for axis in kernel.axes[:-1]:
        length = analysis.expr(kernel.extents[axis.index]).constant
        strides = strides_along(axis, kernel, analysis) if length in SHUFFLED_STRIDES else {}
        if any(stride == 1 and steps[access] == length for access, stride in strides.items()):
            order = [k for k in range(len(kernel.axes)) if k != axis.index] + [axis.index]
            reorder_axes(kernel, order, analysis, builder)
            return


def _suits(kernel: tix.KernelOp, loops: list[tix.Loop], analysis: IndexAnalysis) -> bool:
    rows = kernel.axes if loops else kernel.axes[:-1]
    if not rows or any(
        isinstance(loop, tix.ScanOp) or len(loop.axes) != 1 or inner_loops(loop) for loop in loops
    ):
        return False
    if not all(_length(loop, analysis) in SHUFFLED_STRIDES for loop in loops or [kernel]):
        return False
    return _suits_rows(kernel, rows[-1], analysis)


def _suits_rows(kernel: tix.KernelOp, rows: BlockArgument, analysis: IndexAnalysis) -> bool:
    if analysis.estimate(analysis.expr(kernel.extents[rows.index])) < _ENOUGH_ROWS:
        return False
    if nested_ops(kernel, tix.ScatterOp) or len(walk(kernel)) > _MOST_OPS:
        return False
    steps = {stride and stride.constant for stride in strides_along(rows, kernel, analysis).values()}
    return steps <= {0, 1, *SHUFFLED_STRIDES} and not steps <= {0, 1}


def _unroll_last_axis(kernel: tix.KernelOp, length: int, build: Builder) -> None:
    body, inside = list(kernel.block.ops), build.at_end(kernel.block)
    for step in range(1, length):
        clone(body, inside, {kernel.axes[-1]: build.constant(step)})
    reindex(kernel, kernel.extents[:-1], lambda _, axes: [*axes, build.constant(0)], build)


def _unroll_loop(loop: tix.Loop, length: int, build: Builder) -> None:
    if not isinstance(loop, tix.ReduceOp):
        for step in range(length):
            clone(loop.block.ops, build, {loop.axes[0]: build.constant(step)})
        erase(loop)
        return
    merged: list[SSAValue] = list(loop.identities)
    for step in range(length):
        terms = clone_block(loop.block, build, {loop.axes[0]: build.constant(step)})
        merged = clone_block(
            loop.merge.block, build, dict(zip(loop.merge.block.args, merged + terms, strict=True))
        )
    replace(loop, merged)
