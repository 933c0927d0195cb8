"""Looks for a cheaper blocking than a kernel's first guess, from a few starts, by doubling and halving."""

import itertools
import math
from collections.abc import Collection, Iterator

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.schedules import DEFAULT_WARPS, STAGES
from tilewright.dialects.index.analysis import IndexAnalysis, is_host
from tilewright.passes.analysis.lanes import lanes_for, power_above
from tilewright.passes.analysis.nests import accesses, extents_of, inner_loops
from tilewright.passes.gpu.schedule.blocking import MOST_UNROLLED, Blocking, Dim
from tilewright.passes.gpu.schedule.body import Body
from tilewright.passes.gpu.schedule.cost import Counts, cycles, least_cycles
from tilewright.passes.gpu.schedule.counting import count_work
from tilewright.targets.gpu import MOST_WARPS, WARP_THREADS, Gpu

_NEAR_THE_FLOOR = 1.06
_LAUNCH_CYCLES = 3000
_WORTH_A_CHANGE = 0.97
_STARTS, _STEPS = 3, 5
_MOST_ACCESSES, _MOST_AXES = 32, 8
_TILE = 2048


def can_search(kernel: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    """The model knows one level of plain loops, and sizes of which at most the outermost is dynamic."""
    loops = inner_loops(kernel)
    if any(
        isinstance(op, tix.ScanOp | tix.ScatterOp | tix.AllocOp) or op.name == "scf.for"
        for op in walk(kernel)
    ):
        return False
    if any(inner_loops(loop) or STAGES.is_on(loop) for loop in loops):
        return False
    extents = [extent for loop in (kernel, *loops) for extent in extents_of(loop, analysis)]
    is_known = all(
        extent.constant if is_host(extent) else 0 < extent.range[1] < 2**31 for extent in extents[1:]
    )
    is_small = 0 < len(accesses(kernel)) <= _MOST_ACCESSES and len(kernel.axes) <= _MOST_AXES
    return bool(kernel.axes) and extents[0] != 0 and is_known and is_small


class Search:
    """`uniform` are the axes that may have no lanes, and `most_lanes` bounds a block."""

    def __init__(
        self,
        kernel: tix.KernelOp,
        uniform: Collection[SSAValue],
        most_lanes: int,
        gpu: Gpu,
        analysis: IndexAnalysis,
    ) -> None:
        self._kernel, self._uniform, self._most_lanes = kernel, set(uniform), most_lanes
        self._gpu, self._analysis = gpu, analysis
        self._bodies: dict[tuple[Dim, ...], Body] = {}
        self.counts: dict[Blocking, Counts] = {}
        alike: dict[object, list[SSAValue]] = {}
        for loop in inner_loops(kernel):
            for axis, lanes in zip(loop.axes, loop.lane_counts, strict=True):
                alike.setdefault((*extents_of(loop, analysis), axis.index, lanes), []).append(axis)
        lanes_of: dict[SSAValue, int] = {
            axis: lanes
            for loop in (kernel, *inner_loops(kernel))
            for axis, lanes in zip(loop.axes, loop.lane_counts, strict=True)
        }
        outer, inner = tuple((axis,) for axis in kernel.axes), tuple(map(tuple, alike.values()))
        self.guess = Blocking(outer, inner, tuple(lanes_of[dim[0]] for dim in outer + inner), kernel.warps)

    def best(self) -> Blocking | None:
        """`None` if the kernel has that form already. The guess stays unless another is clearly cheaper."""
        size = self._analysis.expr(self._kernel.extents[0]).constant
        guess = self.guess if self.guess.separates_last_block(size) else None
        first = self.cost(self.guess)
        if first <= _NEAR_THE_FLOOR * least_cycles(self.counts[self.guess], self._gpu) + _LAUNCH_CYCLES / 2:
            return guess
        found = min(map(self._descend, sorted(self.starts(), key=self.cost)[:_STARTS]), key=self.cost)
        gains = self.cost(found) + _LAUNCH_CYCLES < _WORTH_A_CHANGE * (first + _LAUNCH_CYCLES)
        return found if gains else guess

    def cost(self, blocking: Blocking) -> float:
        if blocking not in self.counts:
            self.counts[blocking] = count_work(self._body(blocking), blocking, self._gpu, self._analysis)
        return cycles(self.counts[blocking], self._gpu)

    def _body(self, blocking: Blocking) -> Body:
        if blocking.outer not in self._bodies:
            self._bodies[blocking.outer] = Body(self._kernel, blocking.outer, blocking.inner, self._analysis)
        return self._bodies[blocking.outer]

    def _descend(self, blocking: Blocking) -> Blocking:
        for _ in range(_STEPS):
            better = min(self.neighbours(blocking), key=self.cost, default=blocking)
            if self.cost(better) > 0.995 * self.cost(blocking):
                break
            blocking = better
        return blocking

    def starts(self) -> list[Blocking]:
        """The last few axes as one, alone or beside another; inner loops as guessed, unrolled or whole."""
        guess, axes = self.guess, self._kernel.axes
        sizes = self._body(guess).sizes[len(axes) :]
        inner = [guess.lanes[len(axes) :], (1,) * len(sizes), tuple(map(power_above, sizes))]
        inner.append(tuple(size & -size for size in sizes))
        found = [guess]
        for first, rest in itertools.product(range(len(axes)), dict.fromkeys(inner)):
            shape = guess._replace(outer=(*guess.outer[:first], tuple(axes[first:])), warps=DEFAULT_WARPS)
            extents, room = self._body(shape).sizes, max(1, _TILE // math.prod(rest))
            for other, width in [(first, 1), *itertools.product(range(first), (4, 32))]:
                lanes = [1] * (first + 1)
                lanes[other] = lanes_for(extents[other], width)
                lanes[first] = lanes_for(extents[first], room // lanes[other])
                for dim in (other, *reversed(range(first))):
                    lanes[dim] = lanes_for(extents[dim], room * lanes[dim] // math.prod(lanes))
                found.append(shape._replace(lanes=(*lanes, *rest)))
        return [start for start in dict.fromkeys(found) if start == guess or self._is_allowed(start)]

    def neighbours(self, blocking: Blocking) -> Iterator[Blocking]:
        dims = [None, *range(len(blocking.lanes))]
        for grown, shrunk in itertools.product(dims, dims):
            lanes = [
                n * 2 if k == grown else n // 2 if k == shrunk else n for k, n in enumerate(blocking.lanes)
            ]
            warps = [blocking.warps] * (grown != shrunk)
            warps += [blocking.warps * 2] * (shrunk is None) + [blocking.warps // 2] * (grown is None)
            changed = (blocking._replace(lanes=tuple(lanes), warps=count) for count in warps)
            yield from filter(self._is_allowed, changed)

    def _is_allowed(self, blocking: Blocking) -> bool:
        if min(*blocking.lanes, blocking.warps) < 1 or blocking.warps > MOST_WARPS:
            return False
        body, outer = self._body(blocking), len(blocking.outer)
        for dim, lanes, size in zip(blocking.dims, blocking.lanes, body.sizes, strict=True):
            if lanes > power_above(size) or (lanes > 1 and not self._uniform.isdisjoint(dim)):
                return False
        tile = 1
        for loop in inner_loops(self._kernel):
            dims = [body.position[axis] for axis in loop.axes]
            own = [blocking.lanes[dim] for dim in dims]
            guessed = [self.guess.lanes[dim - outer + len(self.guess.outer)] for dim in dims]
            tile = max(tile, math.prod(own))
            # Merging the lanes of several axes in turn takes up to 5 times what the counts suggest.
            if isinstance(loop, tix.ReduceOp) and _laned(own) > max(1, _laned(guessed)):
                return False
            # Only the loops that the guess has unrolled in part may take many steps.
            sizes = [body.sizes[dim] for dim in dims]
            if _steps(sizes, own) > MOST_UNROLLED >= _steps(sizes, guessed):
                return False
        tile *= math.prod(blocking.lanes[:outer])
        return (blocking.warps * WARP_THREADS <= tile or blocking.warps == 1) and tile <= self._most_lanes


def _laned(lanes: list[int]) -> int:
    return sum(count > 1 for count in lanes)


def _steps(sizes: list[int], lanes: list[int]) -> int:
    return math.prod(-(-size // count) for size, count in zip(sizes, lanes, strict=True))
