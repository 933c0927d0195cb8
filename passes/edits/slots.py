"""Adds and removes the values that `scf.for`, `scf.while` and `scf.if` pass around."""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.control import Control, Slot
from tilewright.passes.edits.rewriting import erase


def drop_slots(op: Control, slots: Sequence[Slot]) -> Control:
    """The op without these slots. Only they, and ops that are about to go, may use their targets."""
    positions: dict[Operation, set[int]] = defaultdict(set)
    for source in (source for slot in slots for source in slot.sources):
        positions[source.user].add(source.position)
    for user, dropped in positions.items():
        user.operands = [operand for k, operand in enumerate(user.operands) if k not in dropped]
    targets = [target for slot in slots for target in slot.targets]
    for target in targets:
        if isinstance(target, BlockArgument):
            target.block.erase_arg(target, safe_erase=False)
    return _with_results(op, [result for result in op.results if result not in targets], ())


def carry(op: Control, initial: Sequence[SSAValue]) -> Control:
    """The op with further results and block arguments. The caller gives its terminators their operands."""
    types = [value.type for value in initial]
    if not isinstance(op, scf.IfOp):
        op.operands = [*op.operands, *initial]
        for block in (region.block for region in op.regions):
            for type_ in types:
                block.insert_arg(type_, len(block.args))
    return _with_results(op, op.results, types)


def _with_results(op: Control, kept: Sequence[OpResult], added: Sequence[Attribute]) -> Control:
    new = type(op).create(
        operands=op.operands,
        result_types=[*(result.type for result in kept), *added],
        attributes=op.attributes,
        regions=[op.detach_region(0) for _ in range(len(op.regions))],
    )
    Builder.ahead_of(op).insert(new)
    for old, result in zip(kept, new.results, strict=False):
        old.replace_all_uses_with(result)
    erase(op)
    return new
