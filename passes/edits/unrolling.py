"""Writes out the short axes of `tix` loops."""

import math

from xdsl.dialects import arith, func
from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import index, integer_of
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import guards_of, inner_loops
from tilewright.passes.analysis.walks import nested_ops, terminator
from tilewright.passes.edits.loops import reindex, reorder_axes, split_for_divisions
from tilewright.passes.edits.rewriting import ValueMap, clone, clone_block, erase, move, replace
from tilewright.passes.edits.tidying import tidy

_MOST_PACKED = 8
"""The longest axis that is written out."""
_MOST_CASES = 36
"""The most copies of a body, over all such axes."""


def unroll_last_axis(loop: tix.Loop, length: int, builder: Builder) -> None:
    """A reduction merges the copies of its terms. An inner loop without other axes gives way to its body."""
    if isinstance(loop, tix.ReduceOp):
        *body, end = loop.block.ops
        build, terms = builder.before(end), [list[SSAValue](end.operands)]
        for step in range(1, length):
            copies: ValueMap = {loop.axes[-1]: build.constant(step)}
            clone(body, build, copies)
            terms.append([copies.get(value, value) for value in end.operands])
        # They merge in pairs, level by level. An odd one waits for the next level.
        while len(terms) > 1:
            pairs = (
                zip(loop.merge.block.args, a + b, strict=True)
                for a, b in zip(terms[::2], terms[1::2], strict=False)
            )
            terms = [
                *(clone_block(loop.merge.block, build, dict(pair)) for pair in pairs),
                *terms[len(terms) // 2 * 2 :],
            ]
        end.operands = terms[0]
    else:
        body, build = list(loop.block.ops), builder.at_end(loop.block)
        for step in range(1, length):
            clone(body, build, {loop.axes[-1]: build.constant(step)})
    reindex(loop, loop.extents[:-1], lambda _, axes: [*axes, build.constant(0)], builder)
    if loop.axes or isinstance(loop, tix.KernelOp):
        return
    if isinstance(loop, tix.ReduceOp):
        end, build = terminator(loop.block), builder.before(loop)
        move([op for op in loop.block.ops if op is not end], build)
        sides = zip(loop.merge.block.args, [*loop.identities, *end.operands], strict=True)
        replace(loop, clone_block(loop.merge.block, build, dict(sides)))
    else:
        move(loop.block.ops, builder.before(loop))
        erase(loop)


def unroll_packed_terms(kernel: tix.KernelOp, analysis: IndexAnalysis, builder: Builder) -> bool:
    """For a reduction whose last few terms each come from a part of one element, as 4-bit weights do."""
    changed = False
    for reduce in nested_ops(kernel, tix.ReduceOp):
        length = integer_of(reduce.extents[-1]) if len(reduce.axes) > 1 else None
        if not length or length > _MOST_PACKED or inner_loops(reduce):
            continue
        axis = analysis.expr(reduce.axes[-1]).variables
        loads = nested_ops(reduce, tix.LoadOp)
        shared = (x for x in loads if axis.isdisjoint(analysis.offset(x.source, x.indices).variables))
        if any(guard.variables == axis for load in shared for guard in guards_of(load, analysis)):
            unroll_last_axis(reduce, length, builder)
            analysis.forget(kernel)
            changed = True
    return changed


def unroll_cases(
    function: func.FuncOp, kernel: tix.KernelOp, analysis: IndexAnalysis, builder: Builder
) -> bool:
    """For short axes that pick among values, most of whose loads all the steps share."""

    def cases() -> list[Expr]:
        tests = [op.cond.owner for op in kernel.block.ops if isinstance(op, arith.SelectOp)]
        sides = [x.lhs for x in tests if isinstance(x, arith.CmpiOp) and integer_of(x.rhs) is not None]
        found = dict.fromkeys(analysis.expr(side) for side in sides if side.type == index)
        return [case for case in found if case.range[0] == 0 < case.range[1] < _MOST_PACKED]

    def is_shared(case: Expr) -> bool:
        offsets = [analysis.offset(load.source, load.indices) for load in nested_ops(kernel, tix.LoadOp)]
        parts = [{atom.arguments for atom in x.all_atoms() if atom.kind == "floordiv"} for x in offsets]
        own = {atom.arguments for atom in case.all_atoms() if atom.kind == "mod"}
        shared = [
            own & part or case.variables.isdisjoint(x.variables)
            for x, part in zip(offsets, parts, strict=True)
        ]
        return sum(map(bool, shared)) >= max(2, len(offsets) / 2)

    if inner_loops(kernel):
        return False
    split_for_divisions(kernel, lambda: filter(is_shared, cases()), analysis, builder)
    picked = list(filter(is_shared, cases()))
    short = [k for k, axis in enumerate(kernel.axes[:-1]) if analysis.expr(axis) in picked]
    lengths = [integer_of(kernel.extents[k]) or 0 for k in short]
    if not short or not 0 < math.prod(lengths) <= _MOST_CASES:
        return False
    reorder_axes(kernel, [*(k for k in range(len(kernel.axes)) if k not in short), *short], analysis, builder)
    for length in reversed(lengths):
        unroll_last_axis(kernel, length, builder)
        analysis.forget(kernel)
        tidy(function, [kernel])
    return True
