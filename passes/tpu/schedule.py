"""Block sizes for Pallas kernels, from the axes that lie innermost in their arrays."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.common.schedules import PINNED
from tilewright.dialects.index.analysis import TYPICAL_SIZE, IndexAnalysis
from tilewright.passes.analysis.axis_dependence import AxisDependence
from tilewright.passes.analysis.contractions import contractions_in
from tilewright.passes.analysis.dots import dot_operands
from tilewright.passes.analysis.lanes import power_above
from tilewright.passes.analysis.nests import accesses, extents_by_axis, has_lanes, inner_loops
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import TargetedPass
from tilewright.passes.analysis.walks import functions, kernels, nested_ops
from tilewright.passes.edits.pins import follow_pin
from tilewright.passes.edits.resolve_scatters import resolve_scatters
from tilewright.passes.edits.rewriting import builder_for
from tilewright.targets.names import target_of_kind
from tilewright.targets.tpu import LANES, SUBLANES, Tpu

_BYTES_PER_LANE = 128
"""The memory that one lane of the widest block is given, for all of the values that a kernel has in it."""
_RESIDENT_SHARE = 8
"""A program may hold this fraction of the memory of one array. Pallas keeps two copies of each."""
_DOT_EDGE = 256
_TINY_EDGE = 16
_UNKNOWN_EDGE = 512
_UNKNOWN_LENGTH = 2**15
_FAR = 2**40


@dataclass(frozen=True)
class ScheduleTPU(TargetedPass):
    """Sets the `lanes` of every loop that has no schedule yet.

    - A contraction => lanes along one row axis, one column axis and one axis of the sum, for `tile.dot`.
      A large batch of tiny matrices is scheduled like any other reduction.
    - Axes that are innermost in some access get lanes next, and then those just outside them, while a block
      still fits once `legalize-tpu` has aligned it. The others take one step at a time, as does an innermost
      axis of fewer than 16 elements beside a longer one.
    - Blocks then double, up to 2^17 lanes, while a program holds at most 2 MiB of any array. It holds the
      whole length of each nested loop.

    Scatters are rewritten first, as by `schedule-gpu`.

    Options:
    - `target`: `pallas`, as for `lower`. The limits above are for its 16 MiB of memory.
    """

    name = "schedule-tpu"
    contract = Contract(Stage.TIX)
    kind = Tpu
    target: str = "pallas"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            resolve_scatters(function)
            if pending := [kernel for kernel in kernels(function) if not has_lanes(kernel)]:
                analysis = IndexAnalysis.for_function(function.body.block)
                for kernel in pending:
                    pinned = {}
                    if PINNED.is_on(kernel):
                        pinned = follow_pin(kernel, analysis, builder_for(function), in_blocks=True).lanes
                    _Scheduler(kernel, target_of_kind(self.target, Tpu), analysis, pinned).run()


class _Scheduler:
    def __init__(
        self, kernel: tix.KernelOp, tpu: Tpu, analysis: IndexAnalysis, pinned: dict[SSAValue, int]
    ) -> None:
        self.kernel = kernel
        self.most_lanes = tpu.memory_bytes // _BYTES_PER_LANE
        self.resident_bytes = tpu.memory_bytes // _RESIDENT_SHARE
        self.analysis = analysis
        self.dependence = AxisDependence(kernel)
        self.loops = [kernel, *nested_ops(kernel, tix.Loop)]
        self.extents = extents_by_axis(self.loops, analysis)
        self.lanes = dict.fromkeys(self.extents, 1) | pinned
        self.settled = {
            axis for axis in self.extents if axis in self.dependence.uniform or self._size(axis) == 1
        } | set(pinned)
        self.moving = {access: self._innermost_first(access) for access in accesses(kernel)}
        self.products: dict[tix.Loop, SSAValue] = {}
        """For each sum that becomes a dot, its axis with lanes. No block has it with both of the others."""

    def _size(self, axis: SSAValue, unknown: int = TYPICAL_SIZE) -> int:
        most = self.extents[axis].range[1]
        return max(1, int(most)) if most <= 2**31 else unknown

    def _innermost_first(self, access: tix.Access) -> list[SSAValue]:
        offset = self.analysis.offset(access.buffer, access.indices)
        moving = self.dependence.of(access.indices)

        def distance(axis: SSAValue) -> int:
            atom = self.analysis.expr(axis).atom
            parts = None if atom is None else offset.split(atom)
            return (parts and abs(self.analysis.estimate(parts[0]))) or _FAR

        return sorted((a for a in reversed(self.extents) if a in moving and self._size(a) > 1), key=distance)

    def run(self) -> None:
        self._schedule_products()
        self._settle_tiny_axes()
        votes: list[Counter[SSAValue]] = [Counter(), Counter()]
        for axes in self.moving.values():
            laned = [axis for axis in axes if axis not in self.settled or self.lanes[axis] > 1]
            for place, axis in enumerate(laned[:2]):
                votes[place][axis] += math.prod(map(self._size, axes))
        ranked = sorted(reversed(self.extents), key=lambda axis: (-votes[0][axis], -votes[1][axis]))
        chosen = []
        for axis in (axis for axis in ranked if axis not in self.settled):
            if votes[0][axis] or votes[1][axis] or axis not in self.kernel.axes:
                self.lanes[axis] = LANES if votes[0][axis] else SUBLANES
                if self._widest(self.kernel) > 2 * self.most_lanes:
                    self.lanes[axis] = 1
                    continue
            chosen.append(axis)
        # An unknown length gets less beside other axes, since it is often short.
        unknown = _UNKNOWN_LENGTH if len(self.extents) == 1 else _UNKNOWN_EDGE
        # A nested axis is padded to whole blocks, which pays only where it is the innermost.
        lengths = {
            a: self._size(a, unknown if votes[0][a] or a in self.kernel.axes else SUBLANES) for a in chosen
        }
        for axis in chosen:
            while self.lanes[axis] < lengths[axis] and self._try_doubling(axis):
                pass
        for axis in chosen:
            # The alignment was only reserved: `legalize-tpu` knows where it is really needed.
            self.lanes[axis] = min(self.lanes[axis], power_above(lengths[axis]))
        for loop in self.loops:
            loop.set_lanes([self.lanes[axis] for axis in loop.axes])

    def _settle_tiny_axes(self) -> None:
        """One lane for an innermost axis of a few elements, so that a longer one takes its place."""
        for axes in self.moving.values():
            tiny = list(takewhile(lambda axis: self._size(axis) < _TINY_EDGE, axes))
            self.settled.update(tiny if len(tiny) < len(axes) else ())

    def _schedule_products(self) -> None:
        axes, sides = self.kernel.axes, None
        for contraction in contractions_in(self.kernel, self.analysis):
            groups = [[axes[k] for k in side] for side in (contraction.rows, contraction.columns)]
            row, column, depth = (self._longest([*group]) for group in (*groups, contraction.reduce.axes))
            if row is None or column is None or depth is None or sides not in (None, (row, column)):
                continue
            left, right = (self.dependence.of([factor]) for factor in (contraction.left, contraction.right))
            if dot_operands(contraction.reduce) is None or column in left or row in right:
                continue
            # Many tiny matrices would each fill a corner of the matrix unit.
            others = math.prod(self._size(axis) for axis in axes if axis not in (row, column))
            if min(self._size(row), self._size(column)) < _TINY_EDGE <= others:
                continue
            sides, self.products[contraction.reduce] = (row, column), depth
            self.settled.update(contraction.reduce.axes)
            for axis in (row, column, depth):
                self.lanes[axis] = max(LANES, min(_DOT_EDGE, power_above(self._size(axis))))
        self.settled.update(axes if sides else ())

    def _longest(self, axes: list[SSAValue]) -> SSAValue | None:
        return max(
            (axis for axis in reversed(axes) if axis not in self.settled), key=self._size, default=None
        )

    def _widest(self, loop: tix.Loop) -> int:
        own = math.prod(self.lanes[axis] for axis in loop.axes if axis is not self.products.get(loop))
        return own * max(map(self._widest, inner_loops(loop)), default=1)

    def _resident(self, access: tix.Access) -> int:
        sizes = (self.lanes[a] if a in self.kernel.axes else self._size(a) for a in self.moving[access])
        return math.prod(sizes) * byte_width(access.buffer.type)

    def _try_doubling(self, axis: SSAValue) -> bool:
        self.lanes[axis] *= 2
        held = (self._resident(access) for access, axes in self.moving.items() if axis in axes)
        crowded = axis in self.kernel.axes and max(held, default=0) > self.resident_bytes
        if crowded or self._widest(self.kernel) > self.most_lanes:
            self.lanes[axis] //= 2
            return False
        return True
