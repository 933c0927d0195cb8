"""Which names may stand for one buffer, through loops, branches and views.

Two arguments count as different buffers: one that is written is donated, and then overlaps no other.
"""

from typing import cast

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, OpResult, SSAValue

from tilewright.dialects.common.control import Control, slots_of


def origins(buffer: SSAValue) -> list[SSAValue]:
    """The allocations, constants and arguments that it may stand for."""
    reached = [buffer]
    for name in reached:
        reached += [source for source in dict.fromkeys(_sources(name)) if source not in reached]
    return [name for name in reached if not _sources(name)]


def may_be_same(first: SSAValue, second: SSAValue) -> bool:
    """For two names that one op can see. Buffers that only change places in a loop are never the same."""
    if first is second or not all(isinstance(name.type, MemRefType) for name in (first, second)):
        return first is second
    pairs = [(first, second)]
    for pair in pairs:
        if pair[0] is pair[1]:
            return True
        pairs += [earlier for earlier in dict.fromkeys(_one_step_back(*pair)) if earlier not in pairs]
    return False


def _one_step_back(first: SSAValue, second: SSAValue) -> list[tuple[SSAValue, SSAValue]]:
    sources = {name: _sources(name) for name in (first, second)}
    if not any(sources.values()):
        return []
    if first.owner is second.owner:
        return list(zip(sources[first], sources[second], strict=True))
    # The name that is bound first keeps its buffer while the other one gets its own.
    earlier, later = sorted((first, second), key=_place)
    return [(earlier, source) for source in sources[later]]


def _sources(name: SSAValue) -> list[SSAValue]:
    op = name.op if isinstance(name, OpResult) else cast(Block, name.owner).parent_op()
    if isinstance(op, Control):
        return [source.value for slot in slots_of(op) if name in slot.targets for source in slot.sources]
    operands = name.op.operands if isinstance(name, OpResult) else ()
    return [operand for operand in operands if isinstance(operand.type, MemRefType)]


def _place(name: SSAValue) -> tuple[int, int]:
    """The depth of its block, and its position there."""
    block = cast(Block, name.op.parent if isinstance(name, OpResult) else name.owner)
    position = block.get_operation_index(name.op) if isinstance(name, OpResult) else -1
    depth, outer = 0, block.parent_op()
    while isinstance(outer, Operation):
        depth, outer = depth + 1, outer.parent_op()
    return depth, position
