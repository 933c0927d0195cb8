"""Removes ops, and results of `tix` loops, prefixes and `scf.if`, that nothing needs."""

from xdsl.dialects import scf
from xdsl.ir import Block, BlockArgument, Operation, Region
from xdsl.traits import IsTerminator

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of, is_allocation
from tilewright.passes.analysis.walks import backward_slice, terminator
from tilewright.passes.edits.loops import erase_arguments, transplant
from tilewright.passes.edits.rewriting import erase


def remove_dead_code(block: Block) -> None:
    """One backward sweep, which frees each op's operands before it reaches them."""
    op = block.last_op
    while op is not None:
        previous = op.prev_op
        if op.regions:
            op = _drop_unused_results(op)
            for inner in (inner for region in op.regions for inner in region.blocks):
                remove_dead_code(inner)
        if all(result.first_use is None for result in op.results) and _is_removable(op):
            erase(op)
        op = previous


def _is_removable(op: Operation) -> bool:
    return not op.has_trait(IsTerminator) and (is_allocation(op) or effects_of(op).removable)


def _drop_unused_results(op: Operation) -> Operation:
    live = [result.index for result in op.results if result.first_use is not None]
    if len(live) == len(op.results):
        return op
    if isinstance(op, tix.KernelOp):
        live = [k for k, out in enumerate(op.outs) if k in live or _is_read(out)]
    elif isinstance(op, tix.ReduceOp) or (isinstance(op, tix.PrefixOp) and live):
        live = _values_needed_by_merge(op, live)
    elif not isinstance(op, scf.IfOp):
        return op
    dead = [k for k in range(len(op.results)) if k not in live]
    if not dead:
        return op
    builder = Builder.ahead_of(op)
    new: Operation
    if isinstance(op, tix.KernelOp):
        for store in [use.operation for k in dead for use in op.outs[k].uses]:
            erase(store)
        erase_arguments(op.block, [len(op.extents) + k for k in dead])
        new = tix.KernelOp(op.extents, [op.destinations[k] for k in live])
    else:
        for region in op.regions:
            last = terminator(region.block)
            last.operands = [last.operands[k] for k in live]
        if isinstance(op, tix.ReduceOp | tix.PrefixOp):
            remove_dead_code(op.merge.block)
            erase_arguments(op.merge.block, [k + side * len(op.results) for k in dead for side in (0, 1)])
            identities = [op.identities[k] for k in live]
            if isinstance(op, tix.ReduceOp):
                new = tix.ReduceOp(op.extents, identities)
            else:
                new = tix.PrefixOp(op.axis, [op.values[k] for k in live], identities)
        else:
            new = scf.IfOp(op.operands[0], [op.result_types[k] for k in live], Region(), Region())
    transplant(op, new, builder)
    for k, result in zip(live, new.results, strict=True):
        op.results[k].replace_all_uses_with(result)
    erase(op)
    return new


def _is_read(out: BlockArgument) -> bool:
    return not all(isinstance(use.operation, tix.StoreOp | tix.ScatterOp) for use in out.uses)


def _values_needed_by_merge(op: tix.ReduceOp | tix.PrefixOp, live: list[int]) -> list[int]:
    block, count = op.merge.block, len(op.results)
    while True:
        merged = [terminator(block).operands[k] for k in live]
        used = {*merged, *(value for user in backward_slice(merged, block) for value in user.operands)}
        needed = sorted({*live, *(arg.index % count for arg in block.args if arg in used)})
        if needed == live:
            return live
        live = needed
