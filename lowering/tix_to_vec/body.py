"""Lowers the ops in a loop body, for one point or for a vector of points."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import cast

from xdsl.dialects.builtin import StringAttr, i1, i32
from xdsl.ir import Block, Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tix, vec
from tilewright.dialects.common.nodes import operands_of, ops_of, walk
from tilewright.dialects.common.scalar import bit_width, function_of, index
from tilewright.dialects.index.algebra import Expr
from tilewright.lowering.tix_to_vec.memory import lower_load, lower_store, prefetch
from tilewright.lowering.tix_to_vec.patterns import Group, blend, groups_in, known_guard, lower_group
from tilewright.lowering.tix_to_vec.prefixes import lower_prefix
from tilewright.lowering.tix_to_vec.scatters import lower_scatter
from tilewright.lowering.tix_to_vec.scope import Lanes, Scope, Truths


class BodyLowering:
    """Loops hold bodies and bodies hold loops, so `loops.py` hands in its half."""

    def __init__(self, lower_loop: Callable[[Scope, tix.Loop], Sequence[SSAValue]]) -> None:
        self.lower_loop = lower_loop

    def block(
        self, scope: Scope, block: Block, loads: dict[Operation, Group] | None = None
    ) -> list[SSAValue]:
        """Lowers the ops that `scope` has no values for yet, and gives what the block yields.

        `loads` are the groups of a block around it that reach into it.
        """
        groups = groups_in(scope, block) if loads is None else loads
        for op in ops_of(block):
            if op in scope.address_ops:
                continue
            scope.build.location = op.location
            for member in (x for x in walk(op) if x in groups) if groups else ():
                group = groups[member]
                if member is group.members[0 if member.results else -1] and loads is None:
                    scope.values.update(lower_group(scope, group))
            if op in groups:
                continue
            if op.name == "scf.if" and (guard := known_guard(scope, op)) is not None:
                scope.values.update(
                    zip(op.results, self._known_branch(scope, op, *guard, groups), strict=True)
                )
                continue
            if op.name in ("tix.yield", "scf.yield"):
                return [scope[value] for value in op.operands]
            if not op.results or op.results[0] not in scope.values.maps[0]:
                scope.values.update(zip(op.results, self._lower(scope, op), strict=True))
        return []

    def _lower(self, scope: Scope, op: Operation) -> Iterable[SSAValue]:
        build = scope.build
        if function := function_of(op):
            shortcut = _from_lane_numbers(scope, op, function) if scope.varies(op.results[0]) else None
            return [
                shortcut
                or build.apply(function, *map(scope.__getitem__, operands_of(op)), to=op.results[0].type)
            ]
        if isinstance(op, tix.LoadOp):
            return [lower_load(scope, op)]
        if isinstance(op, tix.StoreOp):
            lower_store(scope, op)
            return []
        if isinstance(op, tix.ScatterOp):
            lower_scatter(scope, op)
            return []
        if isinstance(op, tix.PrefixOp):
            return lower_prefix(scope, op)
        if isinstance(op, tix.PrefetchOp):
            prefetch(scope, op.buffer, scope.analysis.expr(op.offset), op.imminent is not None)
            return []
        if isinstance(op, tix.CheckOp):
            _require(scope, build.apply("cmpi.ult", scope[op.position], scope[op.bound]), op.message.data)
            return [scope[op.position]]
        if isinstance(op, tix.Loop):
            return self.lower_loop(scope, op)
        match op.name:
            case "cf.assert":
                _require(scope, scope[op.operands[0]], cast(StringAttr, op.get_attr_or_prop("msg")).data)
                return []
            case "scf.if":
                return self._branch(scope, op)
            case "scf.for":
                return self._sequential_loop(scope, op)
            case "arith.constant" | "tix.alloc" | "tix.dim" | "tix.stride":
                return build.place(op.clone_without_regions({v: scope[v] for v in op.operands})).results
        raise error_at(op, f"'{op.name}' is not supported in a kernel for a CPU")

    def _side(
        self, scope: Scope, op: Operation, side: int, loads: dict[Operation, Group] | None = None
    ) -> list[SSAValue]:
        values = [value for block in op.regions[side].blocks for value in self.block(scope, block, loads)]
        return [scope.as_type(v, scope.type_of(result)) for v, result in zip(values, op.results, strict=True)]

    def _known_branch(
        self,
        scope: Scope,
        op: Operation,
        holds: Truths,
        shared: list[SSAValue],
        groups: dict[Operation, Group],
    ) -> Sequence[SSAValue]:
        """Each lane's side is known, provided that the `shared` conditions hold."""
        assert scope.on is not None
        if shared:
            condition = functools.reduce(
                functools.partial(scope.build.apply, "andi"), map(scope.__getitem__, shared)
            )
            branch = scope.build.branch(condition, [scope.type_of(result) for result in op.results])
            inner, otherwise = (scope.inside(region.block) for region in branch.regions)
            inner.build.end_scf(self._blended(inner, op, holds, None))
            otherwise.build.end_scf(self._side(otherwise, op, 1))
            return branch.results
        return self._blended(scope, op, holds, groups)

    def _blended(
        self, scope: Scope, op: Operation, holds: Truths, groups: dict[Operation, Group] | None
    ) -> Sequence[SSAValue]:
        assert scope.on is not None
        sides, truths = [], [scope.build.constant(bit, i1) for bit in (1, 0)]
        for side, taken in enumerate((scope.on & holds, scope.on & ~holds)):
            if taken.any():
                inner = scope.inside()
                if (taken != scope.on).any():
                    inner.on, inner.mask, inner.is_unguarded = taken, blend(scope, taken, *truths), False
                sides.append(self._side(inner, op, side, groups))
        return (
            sides[0] if len(sides) == 1 else [blend(scope, holds, *pair) for pair in zip(*sides, strict=True)]
        )

    def _branch(self, scope: Scope, op: Operation) -> Sequence[SSAValue]:
        build, condition = scope.build, scope[op.operands[0]]
        types = [scope.type_of(result) for result in op.results]
        if vec.lanes_of(condition.type) is None:
            branch = build.branch(condition, types)
            for side, region in enumerate(branch.regions):
                inner = scope.inside(region.block)
                inner.build.end_scf(self._side(inner, op, side))
            return branch.results
        sides = []
        for side, taken in enumerate((condition, build.logical_not(condition))):
            if all(inner.name in ("scf.yield", "arith.constant") for inner in op.regions[side].walk()):
                sides.append(self._side(scope.inside(), op, side, {}))
                continue
            # Skipping a side that no lane takes saves its work, and keeps its scalar loads in range.
            mask = scope.active(taken)
            branch = build.branch(build.insert(vec.AnyOp(mask)).result, types)
            inner, skipped = (scope.inside(region.block) for region in branch.regions)
            inner.mask, inner.on = mask, None
            inner.build.end_scf(self._side(inner, op, side))
            skipped.build.end_scf([skipped.build.constant(0, type_) for type_ in types])
            sides.append(list(branch.results))
        return [build.apply("select", condition, *pair) for pair in zip(*sides, strict=True)]

    def _sequential_loop(self, scope: Scope, op: Operation) -> Sequence[SSAValue]:
        start, stop, step, *initial = (scope[value] for value in op.operands)
        types = [scope.type_of(result) for result in op.results]
        loop = scope.build.serial_loop(start, stop, step, list(map(scope.as_type, initial, types)))
        loop.attributes.update(op.attributes)
        inner = scope.inside(loop.body.block)
        inner.values.update(zip(op.regions[0].block.args, loop.body.block.args, strict=True))
        inner.build.end_scf(self._side(inner, op, 0))
        return loop.results


def _require(scope: Scope, condition: SSAValue, message: str) -> None:
    build = scope.build
    if vec.lanes_of(condition.type) is not None:
        failed = build.insert(vec.AnyOp(scope.active(build.logical_not(condition))))
        condition = build.logical_not(failed.result)
    build.require(condition, message)


def _in_32_bits(scope: Scope, value: Expr) -> SSAValue | None:
    """The low bits of an expression that moves evenly along the lanes."""
    build, stride = scope.build, scope.stride(value)
    if stride is None or stride.constant is None:
        return None
    steps: SSAValue = build.insert(vec.IotaOp(i32, cast(Lanes, scope.lanes).count)).result
    if stride != 1:
        steps = build.apply("muli", steps, build.constant(stride.constant, i32))
    return build.apply("addi", build.apply("index_cast", scope.first_lane(value), to=i32), steps)


def _from_lane_numbers(scope: Scope, op: Operation, function: str) -> SSAValue | None:
    """Comparisons and narrow copies of the vector axis, without arithmetic on 64-bit lanes."""
    analysis, build, lanes = scope.analysis, scope.build, cast(Lanes, scope.lanes)
    if function == "sitofp" and bit_width(op.operands[0].type) == 64:
        value = analysis.expr(op.operands[0])
        numbers = _in_32_bits(scope, value) if max(map(abs, value.range)) < 2**31 else None
        return numbers and build.apply("sitofp", numbers, to=op.results[0].type)
    if op.operands[0].type != index:
        return None
    if function == "index_cast" and op.results[0].type == i32:
        return _in_32_bits(scope, analysis.expr(op.operands[0]))
    facts = analysis.comparison(op.results[0])
    stride = scope.stride(facts[0]) if facts is not None and len(facts) == 1 else None
    if facts is None or stride is None or not (step := stride.constant):
        return None
    # How many lanes come before the boundary, where the comparison changes.
    before = analysis.floordiv(facts[0], -step) + 1 if step < 0 else analysis.ceildiv(-facts[0], step)
    if not all(abs(end) < 2**62 for end in before.range):
        return None
    if (before + analysis.expr(lanes.axis)).divisor % lanes.count == 0:
        return build.apply(
            "cmpi.sgt" if step < 0 else "cmpi.sle", scope.first_lane(before), build.constant(0)
        )
    mask = build.insert(vec.MaskOp(scope.first_lane(before), lanes.count)).result
    return mask if step < 0 else build.logical_not(mask)
