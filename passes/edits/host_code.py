"""Moves the scalars and the sizes of host code to where they are first at hand."""

from collections.abc import Callable, Iterable
from typing import cast

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter, destination_of
from tilewright.passes.analysis.walks import defining_block, nested_ops, parent_block
from tilewright.passes.edits.rewriting import move, replace


def move_independent(ops: Iterable[Operation], build: Builder, may_move: Callable[[Operation], bool]) -> None:
    """Moves those of `ops` that may move, and that need no result of one that stays."""
    staying: set[object] = set()
    for op in list(ops):
        if may_move(op) and staying.isdisjoint(operand.owner for operand in op.operands):
            move([op], build)
        else:
            staying.add(op)


def blocks_around(block: Block) -> list[Block]:
    """`block` and those that hold it, out to the body of the function."""
    blocks = [block]
    while (op := blocks[-1].parent_op()) is not None and op.name != "func.func":
        blocks.append(parent_block(op))
    return blocks


def home_of(sizes: Iterable[Expr], block: Block) -> Block:
    """The outermost block around `block` in which `sizes` have their values."""
    sources = (atom.source for size in sizes for atom in size.variables)
    defining = {defining_block(source) for source in sources if isinstance(source, SSAValue)}
    blocks = blocks_around(block)
    return next((outer for outer in blocks if outer in defining), blocks[-1])


def holder_in(block: Block, op: Operation) -> Operation:
    """The op of `block` that is or holds `op`."""
    return cast(Operation, block.find_ancestor_op_in_block(op))


def sizes_ahead(sizes: Iterable[Expr], analysis: IndexAnalysis, build: Builder) -> list[SSAValue]:
    """Sizes for an allocation ahead of the checks that vouch for them, where any values must do no harm."""
    sizes, write = list(sizes), IndexWriter(analysis, build)
    for atom in (atom for size in sizes for atom in size.all_atoms() if atom.kind in ("floordiv", "mod")):
        dividend, divisor = atom.arguments
        if atom not in write.atoms and not analysis.nonnegative(divisor - 1):
            parts = analysis.divmod(dividend, analysis.maximum(divisor, Expr.of(1)))
            write.atoms[atom] = write(parts[atom.kind == "mod"])
    return [
        write(size if analysis.nonnegative(size) else analysis.maximum(size, Expr.of(0))) for size in sizes
    ]


def forward_sizes(function: FuncOp) -> None:
    """Makes no `tix.dim` wait for the op that fills its tensor, which is then free to move or to go."""
    for query in nested_ops(function, tix.DimOp):
        tensor, axis = query.buffer, query.axis.value.data
        while (destination := destination_of(tensor)) is not None:
            tensor = destination
        if not isinstance(empty := tensor.owner, tix.EmptyOp):
            query.operands[0] = tensor
        elif (size := (shape := shape_of(tensor.type))[axis]) is None:
            replace(query, [empty.sizes[shape[:axis].count(None)]])
        else:
            replace(query, [Builder.ahead_of(query).constant(size)])
