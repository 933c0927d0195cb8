"""Picks the register tile and the cache blocks of a contraction, by an estimate of its cycles."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from tilewright.dialects import vec
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.lanes import power_above
from tilewright.passes.analysis.nests import extents_of
from tilewright.passes.cpu.block_contractions.boxes import Cut, cut, round_up
from tilewright.passes.cpu.block_contractions.factors import Factor
from tilewright.passes.cpu.block_contractions.units import Unit
from tilewright.passes.edits.knobs import choose, chosen_for, number_of
from tilewright.targets.cpu import Cpu

_TILES = {
    0: ((8, 1), (4, 1)),
    16: ((6, 2), (5, 2), (4, 2), (12, 1), (8, 1)),
    32: ((8, 2), (7, 2), (6, 4), (5, 4), (4, 4), (12, 2), (12, 1), (8, 1)),
}
"""For a number of vector registers, the rows and registers of accumulators that leave some for operands."""
_MOST_ROWS = (12, 24, 48, 96, 192, 288, 384, 528)
_MOST_UNKNOWN_ROWS = 192
"""Blocks of a size known only at run time stay small enough to give middling products several tasks."""
_MOST_COLUMNS = (16, 32, 64, 128, 192, 256, 384, 512)
_WAKING_THREADS = 6000
"""In cycles."""
_WORTH_TRYING = 1.5
"""Tuning is offered the plans whose estimate is within this factor of the best."""
_UNIT_ROW_BYTES = 2048
_TRANSPOSED_RUN = 16
_CYCLES_PER_ELEMENT = {"strips": 0.05, "read": 0.35, "copy": 0.3, "transpose": 1.0, "gather": 1.6}


@dataclass(frozen=True)
class Plan:
    transposed: bool
    """Whether lanes run along the rows, so that the names below are exchanged."""
    tile_rows: int
    lanes: int
    rows: Cut
    columns: Cut
    unit: Unit | None

    @property
    def knobs(self) -> dict[str, int]:
        """Blocks are evened out, so they go by the power of two above their size."""
        rows, columns = (power_above(side.capacity) for side in (self.rows, self.columns))
        return {
            "tile_rows": self.tile_rows,
            "block_rows": rows,
            "block_columns": columns,
            "tile_lanes": self.lanes,
            "transposed": int(self.transposed),
        }


def depth_cut(factor: Factor, cpu: Cpu, unit: Unit | None, analysis: IndexAnalysis) -> Cut:
    """It depends on the reduced extents and the target alone, and so does the rounding of the sums."""
    row_bytes = _UNIT_ROW_BYTES if unit else 1536 if cpu.isa.registers > 16 else 1024
    most, multiple = row_bytes // byte_width(factor.value.type), 16 * (unit.group if unit else 1)
    return cut(extents_of(factor.reduce, analysis), most, multiple, analysis)


def choose_plan(
    left: Factor, right: Factor, cpu: Cpu, unit: Unit | None, may_transpose: bool, analysis: IndexAnalysis
) -> Plan:
    sides = [(left, right), (right, left)][: 1 + may_transpose]
    plans = (_Planner(*pair, pair[0] is right, cpu, unit, analysis).candidates() for pair in sides)
    ranked = sorted(itertools.chain(*plans), key=lambda candidate: candidate[0])
    return ranked[0][1] if number_of(left.kernel) is None else _tuned(left.kernel, ranked)


def _tuned(kernel: Operation, ranked: list[tuple[float, Plan]]) -> Plan:
    """The cheapest plan that has the chosen values, of those which the estimate does not rule out."""
    plans = [plan for cost, plan in ranked if cost <= _WORTH_TRYING * ranked[0][0]]
    chosen, wanted = chosen_for(kernel), {}
    for knob, default in plans[0].knobs.items():
        if choose(kernel, knob, default, (plan.knobs[knob] for plan in plans)) == chosen.get(knob):
            wanted[knob] = chosen[knob]
    return max(plans, key=lambda plan: len(plan.knobs.items() & wanted.items()))


class _Planner:
    """Elements of `left` are broadcast, and those of `right` fill the lanes."""

    def __init__(
        self,
        left: Factor,
        right: Factor,
        transposed: bool,
        cpu: Cpu,
        unit: Unit | None,
        analysis: IndexAnalysis,
    ):
        self.left, self.right, self.transposed = left, right, transposed
        self.cpu, self.bits, self.unit = cpu, cpu.isa.bits, unit
        self.analysis = analysis
        self.width = byte_width(left.value.type)
        self.extents = extents_of(left.kernel, analysis)
        self.depth = depth_cut(left, cpu, unit, analysis)
        others = [n for k, n in enumerate(self.extents) if k not in (*left.own, *right.own)]
        self.batch = self._estimate(others)
        self.fetch_left = 0.0 if left.is_constant and not left.is_plain else self._fetch(left, broadcast=True)
        self.fetch_right = _CYCLES_PER_ELEMENT["read"] if right.is_constant else self._fetch(right, False)
        self.strip = right.strip(unit.group if unit else 1)
        turned = "transpose" if self._estimate([self.extents[left.own[-1]]]) >= _TRANSPOSED_RUN else "gather"
        self.finish = _CYCLES_PER_ELEMENT[turned if transposed else "copy"]

    def _estimate(self, factors: Sequence[Expr]) -> int:
        return math.prod(max(1, self.analysis.estimate(factor)) for factor in factors)

    def _fetch(self, factor: Factor, broadcast: bool) -> float:
        if broadcast and (factor.has_even_rows if self.unit else factor.is_plain):
            return _CYCLES_PER_ELEMENT["read"] * self.width / 4
        if run := max(factor.own_run, factor.depth_run * broadcast):
            # Packed rows are too many to stay near, and are read back from afar.
            return (
                _CYCLES_PER_ELEMENT["copy"] * max(1, min(8, 32 / run))
                + _CYCLES_PER_ELEMENT["read"] * broadcast
            )
        return _CYCLES_PER_ELEMENT["transpose" if factor.depth_run >= _TRANSPOSED_RUN else "gather"]

    def _cuts(self, factor: Factor, limits: Sequence[int], multiple: int) -> list[Cut]:
        extents = [self.extents[k] for k in factor.own]
        if product(extents).constant is None:
            limits = [limit for limit in limits if limit <= _MOST_UNKNOWN_ROWS]
        rounded = dict.fromkeys(max(multiple, limit // multiple * multiple) for limit in limits)
        return list(dict.fromkeys(cut(extents, most, multiple, self.analysis) for most in rounded))

    def _tiles(self) -> Iterator[tuple[int, int, float]]:
        """The rows, the lanes and the cycles for each term."""
        if self.unit:
            for lanes in vec.MATMUL_COLUMNS:
                yield self.unit.rows, lanes, self.unit.rows * (lanes + 16) / self.unit.products
            return
        isa = self.cpu.isa
        for tile_rows, registers in _TILES[max(count for count in _TILES if count <= isa.registers)]:
            if isa.loads_ahead and tile_rows * registers + tile_rows + registers > isa.registers:
                continue
            # Two multiply-adds and two loads issue per cycle, and a sum waits four cycles on itself.
            step = max(tile_rows * registers / 2, (tile_rows + registers) / 1.8, 4)
            # The lanes stream from the second cache, and many rows run short of address registers.
            step += 0.5 + registers * self.bits / 1024 + (tile_rows > 8)
            yield tile_rows, registers * max(1, self.bits // 8 // self.width), step

    def candidates(self) -> Iterator[tuple[float, Plan]]:
        for tile_rows, lanes, step in self._tiles():
            # The packed columns take half of the second cache. In place, they share that with the next ones.
            widest = (
                self.cpu.l2_bytes // 2 // (self.depth.capacity * self.width * (1 + (lanes == self.strip)))
            )
            limits = [most for most in _MOST_COLUMNS if most <= max(widest, lanes, _MOST_COLUMNS[0])]
            rows = self._cuts(self.left, _MOST_ROWS, tile_rows)
            columns = self._cuts(self.right, limits, lanes)
            for pair in itertools.product(rows, columns):
                plan = Plan(self.transposed, tile_rows, lanes, *pair, self.unit)
                yield self._cost(plan, step), plan

    def _cost(self, plan: Plan, step: float) -> float:
        """Weighs the time on two cores against that on many, since threads are chosen at run time."""
        rows, columns = plan.rows.capacity, plan.columns.capacity
        depth = self._estimate(self.depth.extents)
        tiles = round_up(rows, plan.tile_rows) * round_up(columns, plan.lanes) / plan.tile_rows / plan.lanes
        task = tiles * (step * depth + 40 * self._estimate(self.depth.counts))
        fetch_right = (
            _CYCLES_PER_ELEMENT["strips"] * self.width if plan.lanes == self.strip else self.fetch_right
        )
        task += depth * (rows * self.fetch_left + columns * fetch_right)
        task += rows * (columns * self.finish + 20)
        tasks = self.batch * self._estimate([*plan.rows.counts, *plan.columns.counts])
        few, many = (
            -(-tasks // cores) * task + _WAKING_THREADS * (tasks > 1)
            for cores in (min(2, self.cpu.cores), self.cpu.cores)
        )
        return float(few * many**0.12)
