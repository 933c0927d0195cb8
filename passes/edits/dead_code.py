"""Removes ops, and results of `tix` loops, prefixes, `scf.if` and loops on tensors, that nothing needs."""

from typing import TypeGuard

from xdsl.dialects import scf
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.control import slots_of
from tilewright.dialects.common.effects import effects_of, is_allocation, is_elementwise
from tilewright.dialects.common.nodes import blocks_of, operands_of, ops_of
from tilewright.passes.analysis.walks import backward_slice, inputs_of, terminator
from tilewright.passes.edits.loops import erase_arguments, transplant
from tilewright.passes.edits.rewriting import erase
from tilewright.passes.edits.slots import drop_slots


def remove_dead_code(block: Block) -> None:
    """One backward sweep, which frees each op's operands before it reaches them."""
    for op in reversed(ops_of(block)):
        if op.regions:
            op = _drop_dead_slots(op) if _carries_tensors(op) else _drop_unused_results(op)
            for inner in blocks_of(op):
                remove_dead_code(inner)
        for result in op.results:
            if result.first_use is not None:
                break
        else:
            if _is_removable(op):
                erase(op)


def _is_removable(op: Operation) -> bool:
    if is_elementwise(op) or is_allocation(op):
        return True
    if op.next_op is None and op.has_trait(IsTerminator):
        return False
    return not _ends_in_a_store(op, op) and effects_of(op).removable


def _ends_in_a_store(op: Operation, root: Operation) -> bool:
    """A short way to see that `root` writes to memory from outside, as most loops do last."""
    if op.name in ("tix.store", "vec.store"):
        return not root.is_ancestor(operands_of(op)[1].owner)
    last = blocks[-1].last_op if (blocks := blocks_of(op)) else None
    last = last.prev_op if last is not None and last.name == "scf.yield" else last
    return last is not None and _ends_in_a_store(last, root)


def _carries_tensors(op: Operation) -> TypeGuard[scf.ForOp | scf.WhileOp]:
    values = (*operands_of(op), *op.results) if op.name in ("scf.for", "scf.while") else ()
    return any(type(value.type) is TensorType for value in values)


def _drop_dead_slots(loop: scf.ForOp | scf.WhileOp) -> Operation:
    """What only feeds itself from trip to trip is dead as well."""
    slots = {target: slot for slot in slots_of(loop) for target in slot.targets}
    ops = [op for region in loop.regions for op in region.block.ops]
    pending: list[SSAValue] = [result for result in loop.results if result.first_use is not None]
    for op in ops:
        if isinstance(op, scf.ConditionOp):
            pending.append(op.condition)
        elif not op.has_trait(IsTerminator) and not _is_removable(op):
            pending += inputs_of(op)
    live, unreached = set[SSAValue](), set(ops)
    while pending:
        if (value := pending.pop()) in live:
            continue
        live.add(value)
        if value in slots:
            pending += (source.value for source in slots[value].sources)
        elif isinstance(owner := value.owner, Operation) and owner in unreached:
            unreached.remove(owner)
            pending += inputs_of(owner)
    dead = [slot for slot in slots_of(loop) if live.isdisjoint(slot.targets)]
    return drop_slots(loop, dead) if dead else loop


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
