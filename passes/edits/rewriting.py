"""Small edits that many passes share. None depends on the order of a value's uses."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.nodes import copy_of
from tilewright.passes.analysis.walks import parent_block, terminator

ValueMap = dict[SSAValue, SSAValue]


def builder_for(function: FuncOp) -> Builder:
    return Builder.ahead_of(terminator(function.body.block))


def erase(op: Operation) -> None:
    parent_block(op).detach_op(op)
    op.drop_all_references()


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    erase(op)


def move(ops: Iterable[Operation], builder: Builder) -> None:
    for op in list(ops):
        builder.place(parent_block(op).detach_op(op))


def clone(ops: Iterable[Operation], builder: Builder, mapping: ValueMap) -> list[Operation]:
    """Copies `ops` to the builder, reading operands through `mapping` and adding the results to it."""
    return [builder.place(copy_of(op, mapping)) for op in list(ops)]


def clone_block(block: Block, builder: Builder, mapping: ValueMap) -> list[SSAValue]:
    """Copies a block without its terminator, and gives the values that it yields."""
    *ops, last = block.ops
    clone(ops, builder, mapping)
    return [mapping.get(value, value) for value in last.operands]


def take_branch(branch: Operation, outcome: bool) -> None:
    """Replaces an `scf.if` by one of its sides."""
    values: Sequence[SSAValue] = ()
    if (side := branch.regions[0 if outcome else 1]).blocks:
        *ops, last = side.block.ops
        move(ops, Builder.ahead_of(branch))
        values = list(last.operands)
    replace(branch, values)
