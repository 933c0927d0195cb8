"""Windows that run without their guards wherever they cannot reach the padding."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.schedules import PEELED
from tilewright.dialects.index.algebra import Atom, Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import CpuPass
from tilewright.passes.analysis.walks import ancestors, functions, is_inside, nested_ops
from tilewright.passes.cpu.lanes import nest_lanes
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import reindex
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone, erase, move, take_branch
from tilewright.passes.edits.rows import conjuncts

_LARGEST_BODY = 400
"""A body of more ops than this is not worth four copies."""


@dataclass(frozen=True)
class PeelBorders(CpuPass):
    """Splits a row of windows into its borders, which keep their guards, and an interior that needs none.

    - `for j { reduce k { if 1 <= j + k < n {..} } }` => three loops over `j`, cut between whole registers.
    - Guards that are the same along the row => `if clear of them { those loops } else { the old one }`.

    Runs after `schedule-cpu`, on the loops that hold the lanes, and marks them `peeled`.

    Options:
    - `target`, `simdlen`: as for `legalize-simd`.
    """

    name = "peel-borders"
    contract = Contract(Stage.TIX)
    target: str = "cpu"
    simdlen: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        register = max(1, self.cpu().isa.bits // 32)
        for function in functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for loop in nested_ops(function, tix.ForOp):
                if _is_candidate(loop) and _Row(loop, analysis).limits:
                    row = nest_lanes(loop, analysis, builder)
                    _Row(row, analysis).peel(min(row.lane_counts[0], register), builder.before(row))


def _is_candidate(loop: tix.ForOp) -> bool:
    if loop.lanes is None or not loop.axes or loop.is_peeled or nested_ops(loop, tix.ForOp):
        return False
    if any(isinstance(op, tix.ScatterOp | tix.ScanOp) for op in walk(loop)):
        return False
    return max(loop.lane_counts[:-1], default=1) == 1 and len(walk(loop)) <= _LARGEST_BODY


class _Row:
    def __init__(self, loop: tix.Loop, analysis: IndexAnalysis) -> None:
        self.loop = loop
        self.analysis = analysis
        self.guards = [op for op in nested_ops(loop, scf.IfOp) if self._is_in_window(op)]
        self.limits: dict[SSAValue, tuple[int, Expr]] = {}
        """For a comparison, `(a, b)` such that it holds throughout the window at `j` if `a * j + b >= 0`."""
        for comparison in dict.fromkeys(c for guard in self.guards for c in conjuncts(guard.cond)):
            if (limit := self._limit(comparison)) is not None:
                self.limits[comparison] = limit

    def _is_in_window(self, op: Operation) -> bool:
        loops = (outer for outer in ancestors(op) if isinstance(outer, tix.Loop | scf.ForOp))
        return next(loops) is not self.loop

    def _is_local(self, atom: Atom) -> bool:
        inside = isinstance(atom.source, SSAValue) and is_inside(atom.source, self.loop)
        return inside and atom.source not in self.loop.axes

    def _limit(self, comparison: SSAValue) -> tuple[int, Expr] | None:
        facts = self.analysis.comparison(comparison)
        if facts is None or len(facts) != 1:
            return None
        worst = facts[0]
        for atom in sorted(filter(self._is_local, worst.variables), key=lambda atom: -atom.serial):
            parts = worst.split(atom)
            if parts is None or parts[0].constant is None or atom.below is None or atom.low != 0:
                return None
            worst = parts[1] + (parts[0] * (atom.below - 1) if parts[0].constant < 0 else 0)
        axis = self.analysis.expr(self.loop.axes[-1]).atom
        parts = (Expr.of(0), worst) if axis is None else worst.split(axis)
        if parts is None or parts[0].constant is None or any(map(self._is_local, worst.variables)):
            return None
        return parts[0].constant, parts[1]

    def peel(self, granule: int, build: Builder) -> None:
        analysis, loop = self.analysis, self.loop
        extent = analysis.expr(loop.extents[0])
        start, stop, clear = Expr.of(0), extent, []
        for slope, rest in dict.fromkeys(self.limits.values()):
            if slope > 0:
                start = analysis.maximum(
                    start, analysis.ceildiv(analysis.ceildiv(-rest, slope), granule) * granule
                )
            elif slope < 0:
                last = analysis.floordiv(rest, -slope)
                if not analysis.nonnegative(last + 1 - extent):
                    stop = analysis.minimum(stop, analysis.floordiv(last + 1, granule) * granule)
            elif not analysis.nonnegative(rest):
                clear.append(rest)
        start = analysis.minimum(start, extent)
        stop = analysis.maximum(stop, start)

        PEELED.set(loop, True)
        if clear:
            write = IndexWriter(analysis, build)
            branch = build.branch(
                build.all_of([build.apply("cmpi.sge", write(c), write(0)) for c in clear]), []
            )
            build, otherwise = (build.at_end(region.block) for region in branch.regions)
        uniform = {comparison for comparison, (slope, _) in self.limits.items() if slope == 0}
        pieces = [(Expr.of(0), start, uniform), (start, stop, set(self.limits)), (stop, extent, uniform)]
        for first, end, true in pieces if start != stop else [(Expr.of(0), extent, uniform)]:
            if first != end:
                # A length that is not known may be short, and what fills no whole step runs under masks.
                lanes = granule if extent.constant is None else loop.lane_counts[-1]
                self._copy(first, end, true, build).set_lanes([lanes])
        if clear:
            move([loop], otherwise)
            build.end_scf()
            otherwise.end_scf()
        else:
            erase(loop)

    def _copy(self, start: Expr, stop: Expr, true: set[SSAValue], build: Builder) -> tix.ForOp:
        write, copies = IndexWriter(self.analysis, build), ValueMap()
        first, length = write(start), write(stop - start)
        (loop,) = clone([self.loop], build, copies)
        assert isinstance(loop, tix.ForOp)
        twins = dict(zip(walk(self.loop), walk(loop), strict=True))
        for guard in reversed(self.guards):
            twin, left = twins[guard], [copies.get(c, c) for c in conjuncts(guard.cond) if c not in true]
            if left:
                twin.operands[0] = build.before(twin).all_of(left)
            else:
                take_branch(twin, True)
        reindex(loop, [length], lambda build, axes: [build.apply("addi", first, axes[0])], build)
        remove_dead_code(loop.block)
        return loop
