"""Fewer passes over a row."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.builder import Builder
from tilewright.dialects.effects import effects_of
from tilewright.dialects.index_analysis import IndexAnalysis
from tilewright.passes.contractions import as_contraction
from tilewright.passes.loops import extents_of, keeps_order, name_axes, unscheduled_functions
from tilewright.passes.rewriting import (
    backward_slice,
    builder_for,
    erase,
    inputs_of,
    kernels,
    move,
    ops_in,
    replace,
    terminator,
)


@dataclass(frozen=True)
class MergeLoops(ModulePass):
    """Joins a kernel's inner loops that have the same extents and do not depend on each other.

    - `a = reduce k {f}; b = reduce k {g}` => `a, b = reduce k {f; g}`
    - `reduce k {f}; for j {store g}` => `reduce k {f; store g}`
    - A `tix.scan` joins scans and `tix.for`, but no reduction, whose order is open.
    """

    name = "merge-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in kernels(function):
                reads_own_output = any(
                    isinstance(u.operation, tix.LoadOp) for o in kernel.outs for u in o.uses
                )
                if not reads_own_output and not effects_of(kernel).unknown:
                    _merge_in(kernel.block, analysis, builder)


def _merge_in(block: Block, analysis: IndexAnalysis, builder: Builder) -> None:
    done: list[tix.Loop] = []
    for loop in [loop for loop in ops_in(block, tix.Loop) if as_contraction(loop, analysis) is None]:
        needed = backward_slice(inputs_of(loop), block)
        after = max((k for k, earlier in enumerate(done) if earlier in needed), default=-1)
        written = effects_of(loop).writes
        after = max([after, *(k for k, earlier in enumerate(done) if written & effects_of(earlier).writes)])
        partner = next((k for k in range(after + 1, len(done)) if _fit(done[k], loop, analysis)), None)
        if partner is None:
            done.append(loop)
        else:
            later = set(_ops_after(done[partner]))
            move([op for op in needed if op in later], builder.before(done[partner]))
            done[partner] = _merge(done[partner], loop, builder.before(done[partner]))


def _fit(first: tix.Loop, second: tix.Loop, analysis: IndexAnalysis) -> bool:
    pair = first, second
    ordered = any(isinstance(loop, tix.ScanOp) or keeps_order(loop) for loop in pair)
    if ordered and any(isinstance(loop, tix.ReduceOp) for loop in pair):
        return False
    return extents_of(first, analysis) == extents_of(second, analysis)


def _ops_after(op: Operation) -> list[Operation]:
    ops = []
    while op.next_op is not None:
        op = op.next_op
        ops.append(op)
    return ops


def _merge(first: tix.Loop, second: tix.Loop, build: Builder) -> tix.Loop:
    reductions = [loop for loop in (first, second) if isinstance(loop, tix.ReduceOp)]
    identities = [identity for reduce in reductions for identity in reduce.identities]
    kind = tix.ScanOp if tix.ScanOp in (type(first), type(second)) else tix.ForOp
    merged = build.insert(tix.ReduceOp(first.extents, identities) if reductions else kind(first.extents))
    name_axes(merged)
    for loop in (first, second):
        for axis, new in zip(loop.axes, merged.axes, strict=True):
            axis.replace_all_uses_with(new)
    if isinstance(merged, tix.ReduceOp):
        arguments = iter(merged.merge.block.args)
        for side in (0, 1):
            for reduce in reductions:
                count = len(reduce.results)
                for argument in reduce.merge.block.args[side * count : (side + 1) * count]:
                    argument.replace_all_uses_with(next(arguments))
        _concatenate([reduce.merge.block for reduce in reductions], merged.merge.block, build, yields=True)
    _concatenate([first.block, second.block], merged.block, build, yields=bool(reductions))
    replace(first, merged.results[: len(first.results)])
    replace(second, merged.results[len(merged.results) - len(second.results) :])
    return merged


def _concatenate(blocks: list[Block], target: Block, build: Builder, yields: bool) -> None:
    values: list[SSAValue] = []
    for block in blocks:
        if isinstance(block.last_op, tix.YieldOp):
            values += block.last_op.operands
            erase(terminator(block))
        move(block.ops, build.at_end(target))
    if yields:
        build.at_end(target).insert(tix.YieldOp(values))
