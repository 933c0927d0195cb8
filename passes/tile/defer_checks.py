"""Moves the checks of a kernel with a matrix product out of the product's way."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, i1
from xdsl.ir import Block
from xdsl.passes import ModulePass

from tilewright.dialects import tile
from tilewright.dialects.tile.builder import TileBuilder
from tilewright.dialects.tile.types import joint_dims
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import nested_ops, ops_in, terminator
from tilewright.passes.edits.rewriting import erase, move
from tilewright.passes.edits.slots import carry


@dataclass(frozen=True)
class DeferChecks(ModulePass):
    """Makes each `tile.assert` last in a kernel that has a `tile.dot`. Masks keep the accesses safe.

    A check may trap, and ahead of such a branch the assembler waits for all products that are in flight.

    - `for { assert %c mask %m }` => a loop that carries `%ok & (%c | ~%m)`, and `assert %ok` after it.
    - Any other assert => the same one at the end of its block.

    Kernels that still hold a `tile.range` stay.
    """

    name = "defer-checks"
    contract = Contract(Stage.TILE)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in tile.kernels_in(op):
            if nested_ops(kernel, tile.DotOp) and not nested_ops(kernel, tile.RangeOp):
                _defer(kernel.body.block, TileBuilder.ahead_of(kernel))


def _defer(block: Block, builder: TileBuilder) -> None:
    for op in list(block.ops):
        if isinstance(op, scf.ForOp | scf.IfOp):
            for inner in (inner for region in op.regions for inner in region.blocks):
                _defer(inner, builder)
        if isinstance(op, scf.ForOp) and (checks := ops_in(op.body.block, tile.AssertOp)):
            _carry(op, checks, builder)
    last = block.last_op
    move(
        ops_in(block, tile.AssertOp),
        builder.before(last) if isinstance(last, scf.YieldOp) else builder.at_end(block),
    )


def _carry(loop: scf.ForOp, checks: list[tile.AssertOp], builder: TileBuilder) -> None:
    block, outside = loop.body.block, builder.before(loop)
    end, true = terminator(block), outside.constant(1, i1)
    carrying = carry(loop, [outside.broadcast(true, joint_dims(check.operands)) for check in checks])
    after, count = builder.after(carrying), len(checks)
    for check, so_far, passed in zip(checks, block.args[-count:], carrying.results[-count:], strict=True):
        build, holds = builder.before(check), check.condition
        if check.mask is not None:
            holds = build.apply("select", check.mask, holds, true)
        end.operands = [*end.operands, build.apply("andi", so_far, holds)]
        after.location = check.location
        after.insert(tile.AssertOp(passed, check.message))
        erase(check)
