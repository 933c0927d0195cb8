"""Finds ops and values in IR. Nothing here depends on the order of a value's uses."""

from collections.abc import Iterable, Iterator
from typing import TypeVar, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.nodes import blocks_of, operands_of, ops_of, walk
from tilewright.dialects.common.structure import KERNELS

OpT = TypeVar("OpT", bound=Operation)


def functions(module: ModuleOp) -> list[FuncOp]:
    """The functions that have a body of one block."""
    return [op for op in module.ops if isinstance(op, FuncOp) and len(op.body.blocks) == 1]


def kernels(function: FuncOp) -> list[tix.KernelOp]:
    """In the order of the text, those in host loops and branches included."""
    return [op for op in host_ops(function.body.block) if isinstance(op, tix.KernelOp)]


def host_ops(block: Block) -> list[Operation]:
    """The ops of host code from `block` down, each ahead of those that it holds. A kernel is one op."""
    found: list[Operation] = []
    for op in ops_of(block):
        found.append(op)
        if op.regions:
            for inner in host_blocks_of(op):
                found += host_ops(inner)
    return found


def host_blocks_of(op: Operation) -> list[Block]:
    """The blocks of a host op that hold host code in turn: all, unless it is a kernel of any stage."""
    return [] if op.name in KERNELS or op.name == "tix.sort" else blocks_of(op)


def host_blocks(block: Block) -> list[Block]:
    """`block` and the blocks of host code within it, outer ones first."""
    return [block, *(inner for op in host_ops(block) if op.regions for inner in host_blocks_of(op))]


def ops_in(block: Block, kind: type[OpT]) -> list[OpT]:
    return [op for op in ops_of(block) if isinstance(op, kind)]


def nested_ops(root: Operation | Block, kind: type[OpT]) -> list[OpT]:
    return [op for op in walk(root) if isinstance(op, kind) and op is not root]


def terminator(block: Block) -> Operation:
    return cast(Operation, block.last_op)


def parent_block(op: Operation) -> Block:
    return cast(Block, op.parent)


def defining_block(value: SSAValue) -> Block:
    return value.block if isinstance(value, BlockArgument) else parent_block(cast(OpResult, value).op)


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first: up to its kernel, or for host code short of its function."""
    while (parent := op.parent_op()) is not None and not isinstance(parent, FuncOp):
        yield (op := parent)
        if op.name in KERNELS:
            return


def is_inside(value: SSAValue, op: Operation) -> bool:
    """Whether `value` is defined in one of the regions of `op`."""
    owner = defining_block(value).parent_op()
    while owner is not None and owner is not op:
        owner = owner.parent_op()
    return owner is op


def inputs_of(op: Operation) -> list[SSAValue]:
    """The operands of `op`, and the values from outside that its regions use."""
    if not op.regions:
        return list(operands_of(op))
    nested = walk(op)
    inner: set[object] = {
        *nested,
        *[block for outer in nested if outer.regions for block in blocks_of(outer)],
    }
    used = dict.fromkeys([value for user in nested for value in operands_of(user)])
    return [value for value in used if value.owner not in inner]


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
