"""Accesses and guards whose lanes follow a pattern that is known now: shuffles and blends, with no gather."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.nodes import ops_of, walk
from tilewright.dialects.common.scalar import byte_width, element_type, integer_of
from tilewright.dialects.index.algebra import Expr
from tilewright.lowering.tix_to_vec.scope import Lanes, Scope, Truths
from tilewright.passes.analysis.sampling import Sample, Values
from tilewright.passes.analysis.shuffles import in_registers, plan_loads, plan_stores
from tilewright.passes.edits.rows import conjuncts
from tilewright.targets.cpu import CACHE_LINE

_MOST_LANES, _FARTHEST = 256, 2**31


class Group(NamedTuple):
    """The accesses of a block to one buffer, at fixed distances from `base`."""

    base: Expr
    members: list[tix.Access]
    picks: list[int]


def _in_lanes(scope: Scope, value: Expr) -> tuple[Expr, Values] | None:
    """`value` as what all lanes share, and what each adds to that."""
    lanes, constant = cast(Lanes, scope.lanes), value.terms.get((), 0)
    numbers = np.arange(lanes.count)
    if abs(constant) >= _FARTHEST:
        return None
    if integer_of(lanes.start) == 0:
        axis = scope.analysis.expr(lanes.axis).variables
        own = Expr({atoms: n for atoms, n in value.terms.items() if all(x.variables == axis for x in atoms)})
        if scope.stride(value - own) == 0 and all(abs(n) < _FARTHEST for n in own.terms.values()):
            return value - own, np.broadcast_to(Sample(lambda _: numbers)(own), numbers.shape)
    stride = scope.stride(value)
    if stride is None or stride.constant is None or abs(stride.constant) >= _FARTHEST:
        return None
    return value - constant, constant + stride.constant * numbers


def known_guard(scope: Scope, branch: Operation) -> tuple[Truths, list[SSAValue]] | None:
    """Where a condition holds by the lane alone, and the parts of it that all lanes share."""
    lanes = scope.lanes
    if (
        lanes is None
        or scope.on is None
        or integer_of(lanes.start) != 0
        or not scope.varies(branch.operands[0])
    ):
        return None
    holds, shared = np.ones(lanes.count, np.bool_), []
    for condition in conjuncts(branch.operands[0]):
        if not scope.varies(condition):
            shared.append(condition)
            continue
        if (facts := scope.analysis.comparison(condition)) is None:
            return None
        for fact in facts:
            if (parts := _in_lanes(scope, fact)) is None or parts[0] != 0:
                return None
            holds &= parts[1] >= 0
    return holds, shared


def blend(scope: Scope, holds: Truths, chosen: SSAValue, other: SSAValue) -> SSAValue:
    build, count = scope.build, len(holds)
    picks = np.arange(count) + count * ~holds
    return build.insert(
        vec.ShuffleOp([build.splat(x, count) for x in (chosen, other)], picks.tolist())
    ).result


def _accesses(scope: Scope, block: Block, on: Truths) -> Iterator[tuple[tix.Access, Truths]]:
    for op in ops_of(block):
        if isinstance(op, tix.LoadOp | tix.StoreOp) and op.buffer not in scope.updated:
            yield op, on
        elif op.name == "scf.if" and (guard := known_guard(scope, op)) is not None and not guard[1]:
            for region, taken in zip(op.regions, (on & guard[0], on & ~guard[0]), strict=True):
                inner = (x for side in region.blocks if taken.any() for x in _accesses(scope, side, taken))
                yield from (x for x in inner if _can_load_ahead(scope, x[0], op))


def _can_load_ahead(scope: Scope, access: tix.Access, branch: Operation) -> bool:
    """The branch must neither check its position, nor compute a variable of it."""
    if not isinstance(access, tix.LoadOp) or effects_of(branch).may_fail:
        return False
    sources = (atom.source for atom in scope.analysis.offset(access.buffer, access.indices).variables)
    return not any(isinstance(x, SSAValue) and branch.is_ancestor(x.owner) for x in (access.buffer, *sources))


def groups_in(scope: Scope, block: Block) -> dict[Operation, Group]:
    """Loads are made with the first of their group, and stores with the last."""
    if scope.lanes is None or scope.on is None or scope.lanes.count > _MOST_LANES:
        return {}
    found: dict[tuple[object, ...], list[tuple[tix.Access, Values, Truths]]] = defaultdict(list)
    may_fail: bool | None = None
    for op, on in _accesses(scope, block, scope.on):
        offset = scope.analysis.offset(op.buffer, op.indices)
        stride, is_prefix = scope.stride(offset), not (np.diff(on.astype(np.int8)) > 0).any()
        is_plain = stride == 0 or (stride in (1, -1) and is_prefix and on is scope.on and scope.is_unguarded)
        if is_plain or element_type(op.buffer.type) == i1 or any(x in scope.values for x in op.results):
            continue
        if (parts := _in_lanes(scope, offset)) is not None:
            # A check ahead of an access may be all that keeps it in range.
            may_fail = any(effects_of(x).may_fail for x in block.ops) if may_fail is None else may_fail
            is_alone = may_fail or (isinstance(op, tix.StoreOp) and not _stays_in_order(op, block))
            found[parts[0], op.buffer, op.name, op if is_alone else None].append((op, parts[1], on))
    groups: dict[Operation, Group] = {}
    for (base, *_), members in found.items():
        first = min(int(distances[on].min()) for _, distances, on in members)
        picks = np.concatenate([np.where(on, distances - first, -1) for _, distances, on in members])
        group = Group(cast(Expr, base) + first, [op for op, *_ in members], picks.tolist())
        if _beats_a_gather(group, scope.lanes.count):
            groups.update(dict.fromkeys(group.members, group))
    return groups


def _stays_in_order(store: tix.StoreOp, block: Block) -> bool:
    """Whether it may wait for later stores, since nothing else in the block touches its buffer."""
    users = (op for op in walk(block) if store.target in op.operands)
    return all(isinstance(op, tix.StoreOp) and op.parent is block for op in users)


def _beats_a_gather(group: Group, count: int) -> bool:
    width = min(count, CACHE_LINE // byte_width(group.members[0].buffer.type))
    if isinstance(group.members[0], tix.StoreOp):
        network, targets = plan_stores(group.picks, width)
        steps = len(network.steps) - len(network.runs) + len(targets)
    else:
        steps = len(plan_loads(in_registers(group.picks, width), width).steps)
    return steps <= 2 + 1.5 * sum(pick >= 0 for pick in group.picks)


def lower_group(scope: Scope, group: Group) -> dict[SSAValue, SSAValue]:
    """Gives the values of its loads."""
    build, count, first = scope.build, cast(Lanes, scope.lanes).count, group.members[0]
    place = scope[first.buffer], scope.first_lane(group.base), group.picks
    if isinstance(first, tix.LoadOp):
        picked = build.insert(vec.PickOp(*place, count)).results
        return {load.results[0]: value for load, value in zip(group.members, picked, strict=True)}
    build.insert(
        vec.PlaceOp(*place, [build.splat(scope[store.operands[0]], count) for store in group.members])
    )
    return {}
