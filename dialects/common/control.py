"""How values travel through `scf.for`, `scf.while` and `scf.if`, in one form for all three."""

from typing import NamedTuple, cast

from xdsl.dialects import scf
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

Control = scf.ForOp | scf.WhileOp | scf.IfOp
_BOUNDS = 3
"""The start, the stop and the step of an `scf.for` come ahead of what it carries."""


class Source(NamedTuple):
    """An operand of the op itself, or of the terminator of one of its regions."""

    user: Operation
    position: int

    @property
    def value(self) -> SSAValue:
        return self.user.operands[self.position]

    def set(self, value: SSAValue) -> None:
        self.user.operands[self.position] = value


class Slot(NamedTuple):
    """Each target is the value that one of the sources gave last. A tensor keeps the sizes of the first."""

    sources: tuple[Source, ...]
    targets: tuple[SSAValue, ...]


def carried_slots(op: Control) -> list[Slot]:
    """What a loop starts with, and takes from one trip to the next."""
    if isinstance(op, scf.IfOp):
        return []
    end = _end(op.regions[-1].block)
    if isinstance(op, scf.WhileOp):
        return [
            Slot((Source(op, k), Source(end, k)), (a,)) for k, a in enumerate(op.before_region.block.args)
        ]
    targets = zip(op.body.block.args[1:], op.results, strict=True)
    return [Slot((Source(op, _BOUNDS + k), Source(end, k)), pair) for k, pair in enumerate(targets)]


def leaving_slots(op: Control) -> list[Slot]:
    """What the sides of a branch yield, or what the condition of an `scf.while` passes on."""
    if isinstance(op, scf.ForOp) or not op.results:
        return []
    first, second = (region.block for region in op.regions)
    if isinstance(op, scf.IfOp):
        return [Slot((Source(_end(first), r.index), Source(_end(second), r.index)), (r,)) for r in op.results]
    return [Slot((Source(_end(first), 1 + r.index),), (second.args[r.index], r)) for r in op.results]


def slots_of(op: Control) -> list[Slot]:
    return [*carried_slots(op), *leaving_slots(op)]


def first_source(value: SSAValue) -> SSAValue | None:
    """The first source of the slot that `value` is a target of, if there is one."""
    is_result = isinstance(value, OpResult)
    op = value.owner if is_result else cast(Block, value.owner).parent_op()
    position = cast(OpResult | BlockArgument, value).index
    if isinstance(op, scf.ForOp):
        return op.operands[_BOUNDS + position - (not is_result)] if is_result or position else None
    if isinstance(op, scf.IfOp):
        return _end(op.true_region.block).operands[position]
    if isinstance(op, scf.WhileOp):
        before = op.before_region.block
        return op.operands[position] if value.owner is before else _end(before).operands[1 + position]
    return None


def _end(block: Block) -> Operation:
    return cast(Operation, block.last_op)
