"""One way to cut a kernel into programs, and the edits that give a kernel that form."""

import math
from typing import NamedTuple, TypeAlias

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.schedules import UNROLL
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import extents_of, inner_loops
from tilewright.passes.edits.flatten import flatten
from tilewright.passes.edits.loops import name_axes, reindex
from tilewright.passes.edits.rewriting import clone, erase
from tilewright.targets.gpu import VECTOR_BYTES

Dim: TypeAlias = tuple[SSAValue, ...]
"""Neighbouring axes of the kernel that run as one, or the axes of several inner loops that run alike."""
MOST_UNROLLED = 32
_LONG_KERNEL = 2**18


class Blocking(NamedTuple):
    outer: tuple[Dim, ...]
    inner: tuple[Dim, ...]
    lanes: tuple[int, ...]
    warps: int

    @property
    def dims(self) -> tuple[Dim, ...]:
        return self.outer + self.inner

    def separates_last_block(self, count: int | None) -> bool:
        """A mask that may end at any lane would keep every program from wide accesses."""
        is_flat = len(self.outer) == 1 and math.prod(self.lanes[1:]) == 1 and self.lanes[0] > 1
        return is_flat and count is not None and count >= _LONG_KERNEL and count % (VECTOR_BYTES // 2) > 0

    def apply(self, kernel: tix.KernelOp, analysis: IndexAnalysis) -> None:
        lanes = {axis: count for dim, count in zip(self.dims, self.lanes, strict=True) for axis in dim}
        for loop in inner_loops(kernel):
            loop.set_lanes([lanes[axis] for axis in loop.axes])
            sizes = zip(extents_of(loop, analysis), loop.lane_counts, strict=True)
            steps = math.prod(-(-(extent.constant or 0) // count) for extent, count in sizes)
            if 1 < steps <= MOST_UNROLLED:
                UNROLL.set(loop, steps)
            elif steps == 1:
                loop.properties.pop(UNROLL.name, None)
        build = Builder.ahead_of(kernel)
        flatten(kernel, [[kernel.axes.index(axis) for axis in dim] for dim in self.outer], analysis, build)
        kernel.set_lanes(self.lanes[: len(self.outer)])
        kernel.warps = self.warps
        count = analysis.expr(kernel.extents[0]).constant if kernel.extents else None
        if count is not None and self.separates_last_block(count):
            _separate_last_block(kernel, count, build)
            analysis.forget(kernel)


def _separate_last_block(kernel: tix.KernelOp, count: int, builder: Builder) -> None:
    build, body = builder.at_end(kernel.block), list(kernel.block.ops)
    (number,), (lanes,) = kernel.axes, kernel.lane_counts
    branch = build.branch(build.apply("cmpi.slt", number, build.constant(count // lanes)), [])
    for region, length in zip(branch.regions, (lanes, count % lanes), strict=True):
        side = build.at_end(region.block)
        loop = side.insert(tix.ForOp([side.constant(length)]))
        loop.set_lanes([lanes])
        name_axes(loop)
        inside = side.at_end(loop.block)
        first = (
            inside.apply("muli", number, side.constant(lanes))
            if length == lanes
            else side.constant(count - length)
        )
        clone(body, inside, {number: inside.apply("addi", first, loop.axes[0])})
        side.end_scf()
    for op in reversed(body):
        erase(op)
    reindex(kernel, [build.constant(count // lanes + 1)], lambda _, axes: axes, builder)
    kernel.set_lanes([1])
