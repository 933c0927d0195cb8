"""A first schedule for any kernel, from the axis along which most of its bytes lie side by side."""

import math
from collections import Counter
from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.common.schedules import DEFAULT_WARPS, STAGES, UNROLL
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.axis_dependence import AxisDependence
from tilewright.passes.analysis.lanes import lanes_for, power_above, widest_lane
from tilewright.passes.analysis.nests import accesses, extents_by_axis, has_scatter, inner_loops
from tilewright.passes.analysis.occupancy import BLOCK_BYTES, REGISTER_ROW, staged_bytes, wave
from tilewright.passes.analysis.walks import ancestors, nested_ops
from tilewright.passes.edits.loops import keep_axes
from tilewright.passes.gpu.schedule.blocking import MOST_UNROLLED
from tilewright.passes.gpu.schedule.windows import trips_of, windows_in
from tilewright.targets.gpu import MOST_WARPS, VECTOR_BYTES, WARP_THREADS, Gpu

_ENOUGH_WAVES = 4
_SMALLEST_TILE = 256
_POINTWISE_VECTORS = 256
_ROW_TILE = 2048
_ROW_STEP = 8192
_ROW_LANES_PER_THREAD = 16
_COLUMN_BYTES = 512
_COLUMN_THREADS = 128
_COLUMN_UNROLL = 8
_TRANSPOSE_EDGE = 64
_VECTORS_PER_THREAD = 2
_REUSE_LANES = 4
_SHORT_LOOP = 16
_COLUMN_SCAN_VECTORS = 8
_MOST_IN_L1, _MOST_IN_L2 = 2**17, 2**22
"""The bytes of a table that stay cached beside the streams, if the cache is large enough."""
_UNKNOWN_ROW = 1024
_UNKNOWN = 2**20
_GATHER = 2**30


class Guess:
    def __init__(
        self,
        kernel: tix.KernelOp,
        gpu: Gpu,
        analysis: IndexAnalysis,
        pinned: dict[SSAValue, int] | None = None,
    ) -> None:
        self.kernel, self.pinned = kernel, pinned
        self.gpu = gpu
        self.enough_programs = _ENOUGH_WAVES * wave(gpu)
        self.l1_share = min(_MOST_IN_L1, gpu.l1_bytes)
        self.analysis = analysis
        self.windows = windows_in(kernel, analysis)
        self.dependence = AxisDependence(kernel)
        self.loops = [kernel, *nested_ops(kernel, tix.Loop)]
        self.extents = extents_by_axis(self.loops, analysis)
        self.lanes = dict.fromkeys(self.extents, 1) | (pinned or {})
        self.traffic: Counter[SSAValue] = Counter()
        """For each axis, the bytes of the accesses that move least along it."""
        widths: Counter[int] = Counter()
        for access in accesses(kernel):
            moved = self._footprint(access)
            if (axis := self._nearest_axis(access)) is not None:
                self.traffic[axis] += moved
                widths[byte_width(access.buffer.type)] += moved
        # Lanes that take different sides of a branch run both, which is too dear when the sides hold loops.
        branches = (op.cond for op in nested_ops(kernel, scf.IfOp) if inner_loops(op))
        self.uniform = self.dependence.uniform | (self.dependence.of(branches) - set(self.traffic))
        self.uniform |= set(pinned or ())
        self.width = min((w for w in widths if 8 * widths[w] >= widths.total()), default=4)
        self.vector = VECTOR_BYTES // self.width
        nested = self.extents.keys() - set(kernel.axes)
        self.most_lanes = BLOCK_BYTES // widest_lane(
            kernel, self.dependence, lambda axes: bool(axes & nested)
        )

    def _footprint(self, access: tix.Access) -> int:
        """The bytes that an access reaches, not counting repeats."""
        sizes = (self._size(axis, _UNKNOWN_ROW) for axis in self.dependence.of(access.indices))
        return math.prod(sizes) * byte_width(access.buffer.type)

    def _nearest_axis(self, access: tix.Access) -> SSAValue | None:
        analysis = self.analysis
        offset = analysis.offset(access.buffer, access.indices)
        moving = self.dependence.of(access.indices) - self.dependence.uniform
        sources = [atom.source for atom in offset.variables if isinstance(atom.source, SSAValue)]
        gathered = self.dependence.of(source for source in sources if source not in self.extents)

        def distance(axis: SSAValue) -> int:
            if axis in gathered or (atom := analysis.expr(axis).atom) is None:
                return _GATHER
            first, second = (analysis.substitute(offset, {atom: Expr.of(step)}) for step in (0, 1))
            return max(1, abs(analysis.estimate(second - first)))

        loops = [op for op in ancestors(access) if isinstance(op, tix.Loop) and op not in self.windows]
        axes = [axis for loop in loops for axis in reversed(loop.axes) if axis in moving]
        return min(axes, key=distance, default=None)

    def _size(self, axis: SSAValue, unknown: int = _UNKNOWN) -> int:
        most = self.extents[axis].range[1]
        return max(1, int(most)) if most <= 2**31 else unknown

    def _traffic(self, loops: Sequence[tix.Loop]) -> int:
        return sum(self.traffic[axis] for loop in loops for axis in loop.axes)

    def _by_traffic(self, loop: tix.Loop) -> list[SSAValue]:
        """The axes that may have lanes, the most deserving first."""
        free: list[SSAValue] = [axis for axis in reversed(loop.axes) if axis not in self.uniform]
        return sorted(free, key=lambda axis: -self.traffic[axis])

    def _tile(self, loop: tix.Loop) -> int:
        """The lanes of the widest block in a loop."""
        own = math.prod(self.lanes[axis] for axis in loop.axes)
        return own * max(map(self._tile, inner_loops(loop)), default=1)

    def _programs(self) -> int:
        return math.prod(-(-self._size(axis) // self.lanes[axis]) for axis in self.kernel.axes)

    def run(self) -> None:
        kernel = self.kernel
        along_rows = self._traffic(self.loops[1:]) > self._traffic([kernel])
        if along_rows or self.pinned or not self._by_traffic(kernel):
            per_thread = self._schedule_rows()
        elif all(self._is_short(loop) or loop in self.windows for loop in inner_loops(kernel)):
            per_thread = self._schedule_pointwise()
        else:
            per_thread = self._schedule_columns()
        for loop in self.loops:
            loop.set_lanes([self.lanes[axis] for axis in loop.axes])
        lanes = self._tile(kernel)
        warps = max(
            min(DEFAULT_WARPS, lanes // (WARP_THREADS * self.vector)), lanes // (WARP_THREADS * per_thread)
        )
        kernel.warps = max(1, min(MOST_WARPS, warps))
        if along_rows and self.pinned is None:
            self._order_for_reuse()

    def _order_for_reuse(self) -> None:
        """Programs that read the same rows of a table too large to stay cached get to run side by side."""
        kernel, axes = self.kernel, self.kernel.axes
        rows = [axis for loop in inner_loops(kernel) for axis in loop.axes]
        shared = self._axis_of_reuse(rows, axes[:-1], min(_MOST_IN_L2, self.gpu.l2_bytes // 2))
        if shared is not None and not has_scatter(kernel):
            order = sorted(range(len(axes)), key=lambda position: axes[position] is shared)
            keep_axes(kernel, order, self.analysis, Builder.ahead_of(kernel))
            kernel.set_lanes([self.lanes[axes[position]] for position in order])

    def _is_short(self, loop: tix.Loop) -> bool:
        return not inner_loops(loop) and math.prod(map(self._size, loop.axes)) <= _SHORT_LOOP

    def _fill(self, loop: tix.Loop, budget: int) -> None:
        """Hands lanes to the axes that have none, until the widest block has `budget` of them."""
        axes = [axis for axis in self._by_traffic(loop) if self.lanes[axis] == 1]
        for axis in axes:
            size = self._size(axis, _UNKNOWN if axis is axes[-1] else _UNKNOWN_ROW // 2)
            self.lanes[axis] = lanes_for(size, budget // self._tile(loop))

    def _spread(self, smallest: int, kept: SSAValue | None = None, least: int = 1) -> None:
        """Halves the kernel's lanes, outer axes first, while programs are scarce."""
        for axis in reversed(self._by_traffic(self.kernel)):
            while self.lanes[axis] > (least if axis is kept else 1):
                if self._programs() >= self.enough_programs or self._tile(self.kernel) <= smallest:
                    return
                self.lanes[axis] //= 2

    def _schedule_pointwise(self) -> int:
        """Gives the lanes that one thread should hold, as the schedules for rows and for columns do."""
        first, *others = self._by_traffic(self.kernel)
        budget = _POINTWISE_VECTORS * self.vector
        if others and 4 * self.traffic[others[0]] >= self.traffic[first] > 0:
            budget = _TRANSPOSE_EDGE**2
            narrow, wide = sorted((first, others[0]), key=self._size)
            self.lanes[narrow] = lanes_for(self._size(narrow), _TRANSPOSE_EDGE)
            self.lanes[wide] = lanes_for(self._size(wide), budget // self.lanes[narrow])
        elif (shared := self._axis_of_reuse([first], others, self.l1_share)) is not None:
            self.lanes[shared] = lanes_for(self._size(shared), _REUSE_LANES)
        self._fill(self.kernel, budget)
        self._spread(_SMALLEST_TILE * 2, first, WARP_THREADS)
        self._unroll()
        return _VECTORS_PER_THREAD * self.vector

    def _unroll(self) -> None:
        for loop in inner_loops(self.kernel):
            counts = [self.extents[axis].constant or 0 for axis in loop.axes]
            count = math.prod(counts) if 0 < math.prod(counts) <= MOST_UNROLLED else (counts or [0])[-1]
            if count > 1:
                UNROLL.set(loop, count)
        for fold in nested_ops(self.kernel, scf.ForOp):
            trips = [trips_of(op) for op in (fold, *nested_ops(fold, scf.ForOp))]
            if trips[0] > 1 and 0 < math.prod(trips) <= MOST_UNROLLED:
                UNROLL.set(fold, trips[0])

    def _axis_of_reuse(
        self, inner: Sequence[SSAValue], others: Sequence[SSAValue], cached: int
    ) -> SSAValue | None:
        """One of `others` along which a load repeats that moves along `inner` and exceeds `cached` bytes."""
        for load in nested_ops(self.kernel, tix.LoadOp):
            moving = self.dependence.of(load.indices)
            repeats = [axis for axis in others if axis not in moving]
            if repeats and not moving.isdisjoint(inner) and self._footprint(load) > cached:
                return repeats[0]
        return None

    def _schedule_columns(self) -> int:
        first = self._by_traffic(self.kernel)[0]
        self.lanes[first] = lanes_for(self._size(first), _COLUMN_BYTES // self.width)
        self._spread(1, first, 2 * self.vector)
        if self._streams_many_sums(first):
            for loop in inner_loops(self.kernel):
                STAGES.set(loop, _COLUMN_UNROLL)
            return self.vector
        # Every lane has accumulators, so a thread gets one vector and keeps loads in flight by unrolling.
        # A scan stores as it goes, which unrolled loads cannot pass, so it takes longer steps instead.
        vectors = _COLUMN_SCAN_VECTORS if nested_ops(self.kernel, tix.ScanOp) else 1
        budget = min(_COLUMN_THREADS * self.vector * vectors, self.most_lanes // 2)
        for loop in inner_loops(self.kernel):
            step = max(1, budget // self.lanes[first])
            self._schedule_nest(loop, 2 * step, step)
            steps = loop.axes and self._size(loop.axes[-1]) > self.lanes[loop.axes[-1]]
            if steps and vectors == 1 and not inner_loops(loop):
                UNROLL.set(loop, _COLUMN_UNROLL)
        self._fill(self.kernel, budget)
        return self.vector * vectors

    def _streams_many_sums(self, first: SSAValue) -> bool:
        """Sums of several values leave no registers for loads in flight, so those wait in shared memory."""
        loops, length = inner_loops(self.kernel), self.extents[first].constant
        plain = all(isinstance(r, tix.ReduceOp) and len(r.axes) == 1 and not inner_loops(r) for r in loops)
        aligned = (
            length is not None
            and length % self.vector == 0
            and self.lanes[first] == WARP_THREADS * self.vector
        )
        busy = self._programs() >= 2 * self.enough_programs
        loaded = sum(byte_width(load.result.type) for load in nested_ops(self.kernel, tix.LoadOp))
        fits = loaded * self.lanes[first] * _COLUMN_UNROLL <= staged_bytes(self.gpu)
        return plain and aligned and busy and fits and any(len(loop.results) > 1 for loop in loops)

    def _schedule_rows(self) -> int:
        taken = math.prod((self.pinned or {}).values())
        for loop in inner_loops(self.kernel):
            self._schedule_nest(loop, min(REGISTER_ROW, self.most_lanes) // taken, max(1, _ROW_STEP // taken))
        self._fill(self.kernel, _ROW_TILE)
        self._spread(_SMALLEST_TILE)
        # A long row that is read again stays in the cache only if few are in flight, each with many warps.
        passes = [loop for loop in inner_loops(self.kernel) if isinstance(loop, tix.ForOp) and loop.axes]
        again = len(inner_loops(self.kernel)) > 1 and any(
            self._size(p.axes[-1], 0) > REGISTER_ROW for p in passes
        )
        return _ROW_LANES_PER_THREAD // (2 if again else 1)

    def _schedule_nest(self, loop: tix.Loop, whole: int, step: int) -> None:
        """Covers a nested loop with one block of at most `whole` lanes, or else with blocks of `step`."""
        inner = inner_loops(loop)
        if self._traffic(nested_ops(loop, tix.Loop)) >= self._traffic([loop]):
            for nested in inner:
                self._schedule_nest(nested, whole, step)
        axes = self._by_traffic(loop)
        if any(self._size(axis, 0) == 0 for axis in axes):
            self._fill(loop, min(step, _UNKNOWN_ROW))
        elif self._tile(loop) * math.prod(power_above(self._size(axis)) for axis in axes) <= whole:
            self.lanes.update({axis: power_above(self._size(axis)) for axis in axes})
        else:
            self._fill(loop, step)
