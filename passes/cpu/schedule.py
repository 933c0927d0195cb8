"""Tasks and lanes for CPUs."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from tilewright.diagnostics import Explain, error_at, sink_of
from tilewright.dialects import tix
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import function_of
from tilewright.dialects.common.schedules import PINNED
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.collisions import independent_axes, lanes_differ
from tilewright.passes.analysis.costs import price
from tilewright.passes.analysis.nests import (
    extents_of,
    has_scatter,
    inner_loops,
    is_scheduled,
    iterations,
    work_of,
)
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.strides import (
    SHUFFLED_STRIDES,
    is_contiguous,
    runs_down_columns,
    strides_along,
)
from tilewright.passes.analysis.targeted import CpuPass
from tilewright.passes.analysis.walks import functions, kernels, nested_ops, ops_in
from tilewright.passes.cpu.lanes import obstacle_to_lanes, register_lanes
from tilewright.passes.cpu.scan_strips import scan_in_strips
from tilewright.passes.cpu.strip_prefetch import prefetch_strip
from tilewright.passes.cpu.tasks import axes_for_tasks, cut_into_tasks
from tilewright.passes.edits.chunks import chunk_counts, chunk_sizes, reduction_like, restrict_to_chunk
from tilewright.passes.edits.loops import keep_axes, reindex, reorder_axes
from tilewright.passes.edits.pins import follow_pin
from tilewright.passes.edits.rewriting import builder_for, move

_TASK_POINTS = 4096
_SHORT_ROW = 4
_SHORT_STREAM = 256
_TILE = 16
_TILE_ROWS_PER_TASK = 16
_ENOUGH_STRIPS = 4
_NARROWEST_STRIP = 64
_WORTH_STAGING = 12
_MOST_PINNED = 1024
_LONGEST_SUM = 512
"""How many terms one float accumulator may take in a row before rounding errors start to add up."""


@dataclass(frozen=True)
class ScheduleCpu(CpuPass):
    """Chooses each kernel's tasks and vector axes, and records them as its axes and as `lanes`.

    - Lanes run along rows. They run across rows for column reductions, sequential loops, windows and very
      short rows.
    - A loop that reads across the direction in which it writes gets square tiles: `lanes [16, 16]`.
    - Several registers' worth of lanes unroll a loop and give a reduction several accumulators.
    - `kernel(i < 1000000)` => `kernel(c) { for j in chunk c }`: a kernel's own axes are its tasks.
    - A loop that has lanes keeps them, and so do the loops around it.
    - What is `pinned` is followed, and the rest chosen.
    - A long float sum => a sum of short sums, which changes rounding, for the better.
    - A running float product takes no lanes along itself: its factors could overflow in groups.
    - A scan down many columns => strips of them, walked row by row with the carries in a buffer.
    - Iterations of a scatter that may name one element stay in one task, in their order. The tasks of a
      scatter of rows are strips of columns. Both kinds of strip prefetch a few rows ahead.

    Options:
    - `target`, `simdlen`: as for `legalize-simd`.
    """

    name = "schedule-cpu"
    contract = Contract(Stage.TIX)
    changes_rounding = True
    target: str = "cpu"
    simdlen: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            if kernels(function):
                _Scheduler(function, self.cpu().isa.bits, sink_of(ctx).explain).run()


class _Scheduler:
    def __init__(self, function: FuncOp, bits: int, explain: Explain) -> None:
        self.function = function
        self.explain = explain
        self.bits = bits
        self.analysis = IndexAnalysis.for_function(function.body.block)
        self.builder = builder_for(function)

    def run(self) -> None:
        for kernel in kernels(self.function):
            if PINNED.is_on(kernel):
                self._follow_pin(kernel)
            elif has_scatter(kernel):
                self._keep_collisions_in_one_task(kernel)
            elif not is_scheduled(kernel):
                scan_in_strips(kernel, self.analysis, self.builder)
            self._schedule(kernel, self.bits > 0)
            if not self.bits:
                self.explain(kernel, "not vectorised: SIMD is off for this target")
            if any(count > 1 for count in kernel.lane_counts) or not inner_loops(kernel):
                self._form_tasks(kernel)

    def _follow_pin(self, kernel: tix.KernelOp) -> None:
        points, lanes, _ = follow_pin(kernel, self.analysis, self.builder, in_blocks=False)
        if points.axes and points.axes[-1] not in lanes:
            is_free = all(count == 1 for count in lanes.values()) and self.bits > 0
            here = is_free and (not inner_loops(points) or self._prefers_outer_lanes(points))
            lanes[points.axes[-1]] = self._lane_count(points) if here and self._takes_lanes(points) else 1
        for loop in (kernel, *nested_ops(kernel, tix.Loop)):
            if loop is points or any(axis in lanes for axis in loop.axes):
                loop.set_lanes([lanes.get(axis, 1) for axis in loop.axes])
            laned = [axis for axis in loop.axes if lanes.get(axis, 1) > 1]
            if obstacle := next(filter(None, (obstacle_to_lanes(axis, loop) for axis in laned)), None):
                raise error_at(kernel, f"cannot pin these lanes on a CPU: {obstacle}")
        if (count := math.prod(points.lane_counts)) > 1 and math.prod(lanes.values()) > count:
            raise error_at(kernel, "cannot pin both lanes and terms on a CPU")
        if max(count, *lanes.values(), 1) > _MOST_PINNED:
            raise error_at(kernel, f"cannot pin more than {_MOST_PINNED} lanes on a CPU")
        for reduce in nested_ops(kernel, tix.ReduceOp):
            if reduce.lanes is not None:
                self._shorten_sums(reduce)

    def _keep_collisions_in_one_task(self, kernel: tix.KernelOp) -> None:
        """Moves the axes along which a scatter may collide into a loop, in their order."""
        analysis, last = self.analysis, len(kernel.axes) - 1
        tasks = independent_axes(kernel, analysis)
        if len(tasks) == len(kernel.axes):
            return
        if last not in tasks:
            keep_axes(kernel, tasks, analysis, self.builder)
        else:
            keep_axes(kernel, range(last), analysis, self.builder)
            (row,) = inner_loops(kernel)
            keep_axes(kernel, tasks[:-1], analysis, self.builder)
            if product(extents_of(kernel, analysis)).range[0] < _ENOUGH_STRIPS:
                share = max(_NARROWEST_STRIP, iterations(row, analysis) // _ENOUGH_STRIPS)
                cut_into_tasks(kernel, row, share - share % _NARROWEST_STRIP, analysis, self.builder)
            if len(kernel.axes) == len(tasks):  # The row was cut.
                prefetch_strip(row, inner_loops(kernel)[0].axes[-1], analysis, self.builder)
        kernel.set_lanes([1] * len(kernel.extents))

    def _schedule(self, loop: tix.Loop, vectorize: bool) -> None:
        if not is_scheduled(loop):
            self._choose_lanes(loop, vectorize)
            for reduce in [op for op in walk(loop) if isinstance(op, tix.ReduceOp)]:
                self._shorten_sums(reduce)
            return
        for inner in inner_loops(loop):
            self._schedule(inner, vectorize and max(loop.lane_counts, default=1) == 1)

    def _choose_lanes(self, loop: tix.Loop, vectorize: bool) -> None:
        counts = [1] * len(loop.extents)
        inner = inner_loops(loop)
        here = vectorize and bool(counts) and (not inner or self._prefers_outer_lanes(loop))
        here = here and self._takes_lanes(loop)
        if here and (across := self._transposed_axis(loop)) is not None:
            order = [*(k for k in range(len(counts) - 1) if k != across), across, len(counts) - 1]
            reorder_axes(loop, order, self.analysis, self.builder)
            counts[-2:] = _TILE, _TILE
        elif here:
            if isinstance(loop, tix.KernelOp) and not inner and not has_scatter(loop):
                self._read_rows_in_order(loop)
            counts[-1] = self._lane_count(loop)
        loop.set_lanes(counts)
        for nested in inner:
            self._choose_lanes(nested, vectorize and not here)

    def _read_rows_in_order(self, kernel: tix.KernelOp) -> None:
        """Where short rows change places, scattered writes cost less than scattered reads."""
        analysis, last = self.analysis, len(kernel.axes) - 1
        if last < 2 or analysis.expr(kernel.extents[-1]).range[1] > _SHORT_STREAM:
            return
        strides = [strides_along(axis, kernel, analysis) for axis in kernel.axes]
        orders = {
            tuple(sorted(range(last), key=lambda k: -abs(analysis.estimate(steps[k]))))
            for load in ops_in(kernel.block, tix.LoadOp)
            if len(steps := [s for by_access in strides if (s := by_access[load]) not in (None, 0)]) > last
        }
        if len(orders) == 1 and (order := [*orders.pop(), last]) != sorted(order):
            reorder_axes(kernel, order, analysis, self.builder)

    def _lanes_suit_scatters(self, loop: tix.Loop) -> bool:
        """Lanes that may collide are stored one by one, which only costly producers make up for."""
        analysis, scatters = self.analysis, nested_ops(loop, tix.ScatterOp)
        strides = strides_along(loop.axes[-1], loop, analysis) if scatters else {}
        if all(lanes_differ(strides[scatter], analysis) for scatter in scatters):
            return True
        return not inner_loops(loop) and sum(price(op, analysis) for op in loop.block.ops) >= _WORTH_STAGING

    def _takes_lanes(self, loop: tix.Loop) -> bool:
        obstacle = obstacle_to_lanes(loop.axes[-1], loop)
        if obstacle is None and not self._lanes_suit_scatters(loop):
            obstacle = "its lanes may scatter to one element, and it computes too little to make up for that"
        if obstacle is not None:
            self.explain(loop, f"not vectorised along its last axis: {obstacle}")
        return obstacle is None

    def _prefers_outer_lanes(self, loop: tix.Loop) -> bool:
        analysis = self.analysis
        rows = [extent for inner in nested_ops(loop, tix.Loop) for extent in inner.extents[-1:]]
        longest = max((analysis.estimate(analysis.expr(extent)) for extent in rows), default=1)
        short_rows = longest <= _SHORT_ROW < analysis.estimate(analysis.expr(loop.extents[-1]))
        return short_rows or runs_down_columns(loop, analysis) or self._slides_a_window(loop)

    def _slides_a_window(self, loop: tix.Loop) -> bool:
        """Whether neighbours along the last axis read nearly the same places in their inner loops."""
        analysis = self.analysis
        steps = {
            None if stride is None else stride.constant
            for access, stride in strides_along(loop.axes[-1], loop, analysis).items()
            if access.parent is not loop.block and stride != 0
        }
        is_long = analysis.estimate(analysis.expr(loop.extents[-1])) >= _SHORT_ROW
        return is_long and bool(steps) and all(step in (1, *SHUFFLED_STRIDES) for step in steps)

    def _transposed_axis(self, loop: tix.Loop) -> int | None:
        """An outer axis along which a load is contiguous that the last axis would have to gather."""
        analysis = self.analysis
        long = [analysis.estimate(extent) >= _TILE for extent in extents_of(loop, analysis)]
        if isinstance(loop, tix.ReduceOp) or not long[-1] or has_scatter(loop):
            return None
        strided = [
            access
            for access, stride in strides_along(loop.axes[-1], loop, analysis).items()
            if isinstance(access, tix.LoadOp) and access.parent is loop.block
            if stride is not None and stride != 0 and not is_contiguous(stride)
        ]
        for axis in reversed(loop.axes[:-1]) if strided else ():
            strides = strides_along(axis, loop, analysis)
            if long[axis.index] and any(strides[load] == 1 for load in strided):
                return axis.index
        return None

    def _lane_count(self, loop: tix.Loop) -> int:
        analysis, register = self.analysis, register_lanes(loop, self.bits)
        cost = sum(price(op, analysis) for op in loop.block.ops if not isinstance(op, tix.Loop))
        accumulators = sum(
            len(op.results) for op in (loop, *inner_loops(loop)) if isinstance(op, tix.ReduceOp)
        )
        # A prefix is a long chain of shuffles and merges, so one alone needs several registers in flight.
        carried = [result for prefix in ops_in(loop.block, tix.PrefixOp) for result in prefix.results]
        accumulators += len(carried) == 1
        unroll = 1 if cost > 60 or accumulators > 4 else 4 if 0 < accumulators <= 2 else 2
        count = register * unroll
        # Lanes that never straddle a guard's boundary all take the same side. In a window it moves.
        in_windows = {op for inner in inner_loops(loop) for op in walk(inner)}
        for op in (op for op in walk(loop.block) if op not in in_windows):
            facts = analysis.comparison(op.results[0]) if (function_of(op) or "").startswith("cmpi") else None
            if facts and analysis.expr(loop.axes[-1]).variables <= facts[0].variables:
                edge = abs(facts[0].terms.get((), 0))
                boundary = max(edge & -edge, (edge + 1) & -(edge + 1))
                count = min(count, boundary) if boundary >= register else count
        longest = analysis.expr(loop.extents[-1]).range[1]
        while count > 1 and count // 2 >= longest:
            count //= 2
        return count

    def _shorten_sums(self, reduce: tix.ReduceOp) -> None:
        analysis = self.analysis
        if not any(combiner_of(reduce.merge.block, k) == "addf" for k in range(len(reduce.results))):
            return
        points = _LONGEST_SUM * max(reduce.lane_counts, default=1)
        if product(extents_of(reduce, analysis)).range[1] <= points:
            return
        sizes, build = chunk_sizes(reduce, points, analysis), self.builder.before(reduce)
        counts = chunk_counts(reduce, sizes, analysis)
        outer = reduction_like(reduce, list(map(IndexWriter(analysis, build), counts)), build)
        for old, new in zip(reduce.results, outer.results, strict=True):
            old.replace_all_uses_with(new)
        move([reduce], build.at_end(outer.block))
        build.at_end(outer.block).insert(tix.YieldOp(reduce.results))
        restrict_to_chunk(reduce, sizes, outer.axes, analysis, build)
        if None not in [count.constant for count in counts]:
            self._shorten_sums(outer)

    def _form_tasks(self, kernel: tix.KernelOp) -> None:
        """Leaves the kernel enough axes to share among threads, and moves its lanes into an inner loop."""
        analysis, counts = self.analysis, kernel.lane_counts
        if not counts:
            return
        first_laned = next((k for k, count in enumerate(counts) if count > 1), len(counts) - 1)
        work = work_of(kernel, analysis) // max(1, iterations(kernel, analysis))
        keep_axes(kernel, range(first_laned), analysis, self.builder)
        (loop,) = inner_loops(kernel)
        loop.set_lanes(counts[first_laned:])

        extents = extents_of(kernel, analysis)
        if (count := axes_for_tasks(extents)) is not None:
            keep_axes(kernel, range(count), analysis, self.builder)
        else:
            lanes = loop.lane_counts[0]
            size = _TILE_ROWS_PER_TASK if len(loop.extents) > 1 else _TASK_POINTS // max(1, work)
            size = max(lanes, size // lanes * lanes)
            row = analysis.expr(loop.extents[0])
            cut_into_tasks(kernel, loop, size, analysis, self.builder)
            if extents and len(loop.extents) == 1 and row.constant is None:
                rows = analysis.floordiv(Expr.of(size), analysis.maximum(row, Expr.of(1)))
                self._group_rows(kernel, len(extents) - 1, analysis.maximum(rows, Expr.of(1)))
        kernel.set_lanes([1] * len(kernel.extents))

    def _group_rows(self, kernel: tix.KernelOp, position: int, size: Expr) -> None:
        """Gives a task `size` steps along one axis, since finding its place takes divisions."""
        analysis, count = self.analysis, len(kernel.axes)
        (groups,) = chunk_counts(kernel, {position: size}, analysis)
        keep_axes(kernel, [k for k in range(count) if k != position], analysis, self.builder)
        (rows,), extents = inner_loops(kernel), list(kernel.extents)
        rows.set_lanes([1])
        extents.insert(position, IndexWriter(analysis, self.builder.before(kernel))(groups))
        reindex(kernel, extents, lambda _, axes: [*axes[:position], *axes[position + 1 :]], self.builder)
        analysis.forget(kernel)
        restrict_to_chunk(rows, {0: size}, [kernel.axes[position]], analysis, self.builder)
