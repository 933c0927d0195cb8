"""Turns the ranges, guards and checks of a tile kernel into masks."""

from collections import ChainMap
from collections.abc import Hashable, Iterable, Sequence

from xdsl.dialects import scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects import tile
from tilewright.dialects.common.scalar import constant_of, definition, element_type, function_of, integer_of
from tilewright.dialects.tile.builder import TileAnalysis, TileBuilder
from tilewright.dialects.tile.types import dims_of
from tilewright.passes.analysis.walks import inputs_of
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import erase, move, replace

Conditions = frozenset[SSAValue]
_NONE: Conditions = frozenset()


def make_masks_explicit(function: FuncOp, kernels: Sequence[tile.KernelOp]) -> None:
    implicit = (tile.RangeOp, tile.GuardOp, tile.CheckOp)
    if pending := [k for k in kernels if any(isinstance(inner, implicit) for inner in k.walk())]:
        masker = _Masker(function, pending)
        for kernel in pending:
            masker.visit(kernel.body.block, _NONE)
        remove_dead_code(function.body.block)


class _Masker:
    def __init__(self, function: FuncOp, kernels: Sequence[tile.KernelOp]) -> None:
        choices = range(max(len(kernel.configurations) for kernel in kernels))
        self.analyses = [TileAnalysis(function, choice) for choice in choices]
        self.builder = TileBuilder.ahead_of(kernels[0])
        self.needs: dict[SSAValue, Conditions] = {}
        """For each value, the conditions under which a lane of it is active."""
        self.serials: dict[SSAValue, int] = {}
        self.ranges: set[SSAValue] = set()
        self.own_mask: dict[SSAValue, Conditions] = {}
        """For the result of a range, its own condition; for that of a load, the conditions in its mask."""
        self.masks: ChainMap[Hashable, SSAValue] = ChainMap()

    def visit(self, block: Block, guards: Conditions) -> None:
        self.masks = self.masks.new_child()
        for op in list(block.ops):
            self._rewrite(op, self.builder.before(op), guards)
        self.masks = self.masks.parents

    def _rewrite(self, op: Operation, build: TileBuilder, guards: Conditions) -> None:
        match op:
            case tile.RangeOp():
                self._rewrite_range(op, build)
            case tile.CheckOp():
                self._rewrite_check(op, build, guards)
            case tile.GuardOp():
                self._rewrite_guard(op, build, guards)
            case tile.PadOp():
                self._rewrite_pad(op, build)
            case tile.Load():
                conditions = self._needed(op.indices) | guards | self._explicit(op.mask)
                mask = self._mask(conditions, build)
                load = build.insert(
                    type(op)(op.source, op.indices, op.result.type, mask, op.fill if mask else None, op.evict)
                )
                load.result.name_hint = op.result.name_hint
                self.own_mask[load.result] = conditions
                self.needs[load.result] = self._needed([*op.indices, *guards])
                replace(op, load.results)
            case tile.Store():
                needed = self._needed(op.indices) | (self._needed([op.value]) & self.ranges)
                mask = self._mask(needed | guards | self._explicit(op.mask), build)
                build.insert(type(op)(op.value, op.target, op.indices, mask, op.evict, op.atomic))
                erase(op)
            case tile.AssertOp():
                mask = self._mask(self._needed([op.condition]) | guards | self._explicit(op.mask), build)
                build.insert(tile.AssertOp(op.condition, op.message, mask))
                erase(op)
            case scf.ForOp() | scf.IfOp():
                self._visit_control_flow(op, guards)
            case _:
                self._inherit(op.results, self._needed(op.operands))
                if function_of(op) == "select":
                    self._rewrite_select(op, build)

    def _needed(self, values: Iterable[SSAValue]) -> Conditions:
        return _NONE.union(*(self.needs.get(value, _NONE) for value in values))

    def _inherit(self, values: Iterable[SSAValue], conditions: Conditions) -> None:
        """A reduction ends the dependence on the dimension that it removes."""
        for value in values:
            dims = set(dims_of(value.type))
            self.needs[value] = frozenset(c for c in conditions if dims.issuperset(dims_of(c.type)))

    def _condition(self, condition: SSAValue) -> Conditions:
        if all(analysis.decide(condition) for analysis in self.analyses):
            return _NONE
        return self._explicit(condition)

    def _explicit(self, condition: SSAValue | None) -> Conditions:
        if condition is None:
            return _NONE
        self.serials.setdefault(condition, len(self.serials))
        return frozenset([condition])

    def _mask(self, conditions: Conditions, build: TileBuilder) -> SSAValue | None:
        mask: SSAValue | None = None
        for condition in sorted(conditions, key=self.serials.__getitem__):
            if mask is not None and (mask, condition) not in self.masks:
                self.masks[mask, condition] = build.apply("andi", mask, condition)
                self.masks[mask, condition].name_hint = "mask"
            mask = condition if mask is None else self.masks[mask, condition]
        return mask

    def _rewrite_range(self, op: tile.RangeOp, build: TileBuilder) -> None:
        positions: SSAValue = build.insert(tile.LanesOp(dims_of(op.result.type)[0])).result
        if integer_of(op.start) != 0:
            positions = build.apply("addi", op.start, positions)
        positions.name_hint = op.result.name_hint
        inside = build.apply("cmpi.slt", positions, op.stop)
        inside.name_hint = "mask"
        self.ranges.add(inside)
        self.own_mask[positions] = self._condition(inside)
        self.needs[positions] = self.own_mask[positions] | self._needed(op.operands)
        replace(op, [positions])

    def _rewrite_check(self, op: tile.CheckOp, build: TileBuilder, guards: Conditions) -> None:
        bound = op.bound
        if not all(analysis.nonnegative(analysis.expr(bound)) for analysis in self.analyses):
            bound = build.apply("maxsi", bound, build.constant(0))
        passed = build.apply("cmpi.ult", op.position, bound)
        passed.name_hint = "passed"
        needed, own = self._needed(op.operands), self._condition(passed)
        if own:
            build.insert(tile.AssertOp(passed, op.message, self._mask(needed | guards, build)))
        # Other users of the position must not get this mask, so the checked one is a value of its own.
        checked = build.apply("select", passed, op.position, build.constant(0))
        checked.name_hint = op.result.name_hint
        self.needs[checked] = needed | own
        replace(op, [checked])

    def _rewrite_guard(self, op: tile.GuardOp, build: TileBuilder, guards: Conditions) -> None:
        outer = self._needed(inputs_of(op))
        self.visit(op.body.block, guards | self._needed([op.condition]) | self._condition(op.condition))
        *body, end = op.body.block.ops
        move(body, build)
        for value in end.operands:
            # A check made inside says nothing of the lanes outside, where the value may be selected away.
            if self.needs.get(value, _NONE) - outer:
                self.needs[value] &= outer
        replace(op, list(end.operands))

    def _rewrite_pad(self, op: tile.PadOp, build: TileBuilder) -> None:
        conditions = _NONE.union(*(self.own_mask[lanes] for lanes in op.ranges))
        is_filled = self._fill_load(op.value, op.identity, conditions, build)
        mask = None if is_filled else self._mask(conditions, build)
        padded = op.value if mask is None else build.apply("select", mask, op.value, op.identity)
        if (whole := build.broadcast(padded, dims_of(op.result.type))) is not op.value:
            self.needs[whole] = self._needed([op.value, op.identity]) - conditions
        replace(op, [whole])

    def _rewrite_select(self, op: Operation, build: TileBuilder) -> None:
        condition, chosen, other = op.operands
        alone = chosen.has_one_use() and chosen.type == op.results[0].type
        if alone and self._fill_load(chosen, other, frozenset([condition]), build):
            self.needs[op.operands[1]] = self.needs[op.results[0]]
            replace(op, [op.operands[1]])

    def _fill_load(self, value: SSAValue, fill: SSAValue, conditions: Conditions, build: TileBuilder) -> bool:
        """Lets the load that gives `value` hold `fill` wherever one of the conditions fails."""
        function, arguments = definition(value)
        load = (arguments[0] if function == "extf" else value).owner
        number = constant_of(fill)
        if not conditions or not isinstance(load, tile.Load) or number is None:
            return False
        exact = function != "extf" or abs(number) in (0, 1, float("inf"))
        if not exact or not conditions <= self.own_mask[load.result]:
            return False
        if load.fill is not None:
            return repr(constant_of(load.fill)) == repr(number)
        fill = build.constant(number, element_type(load.result.type))
        filled = type(load)(load.source, load.indices, load.result.type, load.mask, fill, load.evict)
        build.before(load).insert(filled).result.name_hint = load.result.name_hint
        self.own_mask[filled.result] = self.own_mask[load.result]
        self.needs[filled.result] = self.needs[load.result]
        replace(load, filled.results)
        return True

    def _visit_control_flow(self, op: scf.ForOp | scf.IfOp, guards: Conditions) -> None:
        """What a loop carries and a branch yields may depend on any range that is used inside."""
        ranges = self._needed(inputs_of(op)) & self.ranges
        deciding = self._needed(op.operands[:3])
        for block in (block for region in op.regions for block in region.blocks):
            self._inherit(block.args, ranges)
            self.visit(block, guards | deciding)
        self._inherit(op.results, ranges)
