"""The knobs of a kernel that is scheduled for a CPU."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.diagnostics import sink_of
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import has_scatter, inner_loops
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, kernels, nested_ops
from tilewright.passes.cpu.tasks import cut_into_tasks
from tilewright.passes.edits.knobs import choose, number_of, report_unused
from tilewright.passes.edits.loops import keep_axes
from tilewright.passes.edits.rewriting import builder_for, erase

_FEWEST_LANES, _MOST_LANES = 4, 128
_TASK_GROUP = 8
_FEWEST_TASKS = 16


@dataclass(frozen=True)
class TuneCpu(ModulePass):
    """Adjusts the schedule of the kernels that `apply-tuning` has numbered.

    - `lanes`: those of the widest loop, and of the others in proportion. This changes the rounding of sums.
    - `prefetch=0` => no `tix.prefetch`.
    - `threads=0` => the whole kernel is one task.
    - `task=8` => a task takes 8 steps along the kernel's last axis.
    """

    name = "tune-cpu"
    contract = Contract(Stage.TIX)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in kernels(function):
                if number_of(kernel) is not None and kernel.lanes is not None:
                    _tune_lanes(kernel, analysis)
                    _tune_prefetches(kernel)
                    _tune_tasks(kernel, analysis, builder)
                report_unused(kernel, sink_of(ctx))


def _tune_lanes(kernel: tix.KernelOp, analysis: IndexAnalysis) -> None:
    # Square tiles are transposes, and the lanes around a sequential loop may be a register tile.
    loops = [
        loop
        for loop in nested_ops(kernel, tix.Loop)
        if loop.axes and loop.lane_counts[-1] > 1 and set(loop.lane_counts[:-1]) <= {1}
        if not nested_ops(loop, scf.ForOp)
    ]
    if not loops:
        return
    widest = max(loop.lane_counts[-1] for loop in loops)
    longest = max(analysis.expr(loop.extents[-1]).range[1] for loop in loops)
    others = (widest * 2, widest // 2, widest * 4, widest // 4)
    useful = [n for n in others if _FEWEST_LANES <= n <= _MOST_LANES and n // 2 < longest]
    lanes = choose(kernel, "lanes", widest, useful)
    for loop in loops:
        loop.set_lanes([*loop.lane_counts[:-1], max(2, loop.lane_counts[-1] * lanes // widest)])


def _tune_prefetches(kernel: tix.KernelOp) -> None:
    if (prefetches := nested_ops(kernel, tix.PrefetchOp)) and not choose(kernel, "prefetch", 1, [0]):
        for prefetch in prefetches:
            erase(prefetch)


def _tune_tasks(kernel: tix.KernelOp, analysis: IndexAnalysis, builder: Builder) -> None:
    if not kernel.axes or max(kernel.lane_counts) > 1 or has_scatter(kernel):
        return
    last, steps = len(kernel.axes) - 1, analysis.expr(kernel.extents[-1])
    threads = choose(kernel, "threads", 1, [0])
    size = choose(kernel, "task", 1, [_TASK_GROUP] * (steps.range[1] >= _TASK_GROUP * _FEWEST_TASKS))
    if threads and size == 1:
        return
    keep_axes(kernel, range(last * threads), analysis, builder)
    (loop,) = inner_loops(kernel)
    loop.set_lanes([1] * len(loop.axes))
    if threads:
        cut_into_tasks(kernel, loop, size, analysis, builder)
    kernel.set_lanes([1] * len(kernel.axes))
