"""Small edits and queries that many passes share. None depends on the order of a value's uses."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.builder import Builder

OpT = TypeVar("OpT", bound=Operation)
ValueMap = dict[SSAValue, SSAValue]


def functions(module: ModuleOp) -> list[FuncOp]:
    """The functions that have a body of one block."""
    return [op for op in module.ops if isinstance(op, FuncOp) and len(op.body.blocks) == 1]


def kernels(function: FuncOp) -> list[tix.KernelOp]:
    return ops_in(function.body.block, tix.KernelOp)


def ops_in(block: Block, kind: type[OpT]) -> list[OpT]:
    return [op for op in block.ops if isinstance(op, kind)]


def nested_ops(root: Operation | Block, kind: type[OpT]) -> list[OpT]:
    return [op for op in root.walk() if isinstance(op, kind) and op is not root]


def builder_for(function: FuncOp) -> Builder:
    return Builder.ahead_of(terminator(function.body.block))


def terminator(block: Block) -> Operation:
    return cast(Operation, block.last_op)


def parent_block(op: Operation) -> Block:
    return cast(Block, op.parent)


def defining_block(value: SSAValue) -> Block:
    return value.block if isinstance(value, BlockArgument) else parent_block(cast(OpResult, value).op)


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first, short of its function."""
    while (parent := op.parent_op()) is not None and not isinstance(parent, FuncOp):
        yield (op := parent)


def is_inside(value: SSAValue, op: Operation) -> bool:
    """Whether `value` is defined in one of the regions of `op`."""
    owner = defining_block(value).parent_op()
    return owner is not None and (owner is op or op in ancestors(owner))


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
    return [
        builder.place(op.clone(mapping) if op.regions else op.clone_without_regions(mapping))
        for op in list(ops)
    ]


def clone_block(block: Block, builder: Builder, mapping: ValueMap) -> list[SSAValue]:
    """Copies a block without its terminator, and gives the values that it yields."""
    *ops, last = block.ops
    clone(ops, builder, mapping)
    return [mapping.get(value, value) for value in last.operands]


def inputs_of(op: Operation) -> list[SSAValue]:
    """The operands of `op`, and the values from outside that its regions use."""
    if not op.regions:
        return list(op.operands)
    inner: set[SSAValue] = set()
    used: dict[SSAValue, None] = {}
    for nested in op.walk():
        used.update(dict.fromkeys(nested.operands))
        inner.update(nested.results)
        inner.update(arg for region in nested.regions for block in region.blocks for arg in block.args)
    return [value for value in used if value not in inner]


def backward_slice(values: Iterable[SSAValue], block: Block) -> list[Operation]:
    """The ops of `block` that `values` depend on, in order."""
    needed: set[Operation] = set()
    pending = list(values)
    while pending:
        owner = pending.pop().owner
        if isinstance(owner, Operation) and owner.parent is block and owner not in needed:
            needed.add(owner)
            pending += inputs_of(owner)
    return [op for op in block.ops if op in needed] if needed else []


def earlier(first: Operation, second: Operation) -> Operation:
    """Whichever of two ops in one block comes first, in time proportional to their distance."""
    a: Operation | None = first
    b: Operation | None = second
    while a is not second and b is not None:
        if a is None or b is first:
            return second
        a, b = a.next_op, b.next_op
    return first


def take_branch(branch: Operation, outcome: bool) -> None:
    """Replaces an `scf.if` by one of its sides."""
    *ops, last = [op for block in branch.regions[not outcome].blocks for op in block.ops] or [branch]
    move(ops, Builder.ahead_of(branch))
    replace(branch, list(last.operands) if branch.results else [])
