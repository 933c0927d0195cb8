"""Rows whose parts come from different places, as after a concatenation or a padding."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, i1
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import function_of, integer_of
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.nests import has_scatter, inner_loops
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import backward_slice, functions, is_inside, kernels, nested_ops, ops_in
from tilewright.passes.cpu.lanes import nest_lanes
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import reindex
from tilewright.passes.edits.rewriting import builder_for, clone, erase, replace, take_branch
from tilewright.passes.edits.rows import conjuncts
from tilewright.passes.edits.tidying import tidy

_MOST_PARTS = 8
_MOST_OPS = 600
"""The size of the loop's body times the number of its parts."""
_SHORTEST_ROW = 32


@dataclass(frozen=True)
class SplitRanges(ModulePass):
    """Cuts an innermost loop where a guard or a piecewise index changes, so that each part runs straight.

    - `for j < n { if j < m {a} else {b} }` => `for j < m {a}; for j < n - m {b}`
    - Likewise for an index such as `min(j, m)`, `abs(j - m)` or `(j + m) mod n`, which would need a gather.

    Runs after `schedule-cpu`, on the loops that hold the lanes. A row of 32 elements or more gets up to 8
    parts, which are simplified, unless it is static and fits in one block of lanes.
    """

    name = "split-ranges"
    contract = Contract(Stage.TIX)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            changed = set()
            for loop in nested_ops(function, tix.ForOp):
                if _is_candidate(loop, analysis) and _first_turn(loop, analysis) is not None:
                    changed.add(tix.enclosing_kernel(loop))
                    _split_up(nest_lanes(loop, analysis, builder), analysis, builder)
            tidy(function, [kernel for kernel in kernels(function) if kernel in changed])


@dataclass(frozen=True)
class _Turn:
    """An op that does one thing while `slope * j + rest >= 0`, and another otherwise."""

    op: Operation
    slope: int
    rest: Expr


def _is_candidate(loop: tix.ForOp, analysis: IndexAnalysis) -> bool:
    if loop.lanes is None or not loop.axes or inner_loops(loop) or has_scatter(loop):
        return False
    *outer, lanes = loop.lane_counts
    least, longest = analysis.expr(loop.extents[-1]).range
    # Within one block of lanes, guards follow a fixed pattern already.
    is_long = longest >= _SHORTEST_ROW and not least == longest <= lanes
    return is_long and lanes > 1 == max(outer, default=1) and 2 * _size(loop) <= _MOST_OPS


def _size(loop: tix.Loop) -> int:
    return len(walk(loop))


def _deciding_expression(op: Operation, analysis: IndexAnalysis) -> Expr | None:
    """It is at least 0 where a comparison holds, or where `op` gives its first operand."""
    function = function_of(op) or ""
    if function.startswith("cmpi"):
        facts = analysis.comparison(op.results[0])
        return facts[0] if facts is not None and len(facts) == 1 else None
    if function not in ("absi", "minsi", "maxsi", "remsi", "remui") or op.results[0].type == i1:
        return None
    first, last = analysis.expr(op.operands[0]), analysis.expr(op.operands[-1])
    if function.startswith("rem"):
        return last - first - 1 if analysis.within(first, last * 2) else None
    return first if function == "absi" else first - last if function == "maxsi" else last - first


def _first_turn(loop: tix.Loop, analysis: IndexAnalysis) -> _Turn | None:
    axis = analysis.expr(loop.axes[-1]).atom
    if axis is None:
        return None
    steering: list[SSAValue] = [guard.cond for guard in ops_in(loop.block, scf.IfOp)]
    steering += [position for load in ops_in(loop.block, tix.LoadOp) for position in load.indices]
    for op in backward_slice(steering, loop.block):
        value = _deciding_expression(op, analysis)
        parts = None if value is None else value.split(axis)
        if parts is None or not parts[0].constant or max(map(abs, parts[1].range)) >= 2**62:
            continue
        sources = [atom.source for atom in parts[1].variables if isinstance(atom.source, SSAValue)]
        if not any(is_inside(source, loop) and source not in loop.axes for source in sources):
            return _Turn(op, parts[0].constant, parts[1])
    return None


def _split_up(row: tix.Loop, analysis: IndexAnalysis, builder: Builder) -> None:
    pending, room = [row], min(_MOST_PARTS, _MOST_OPS // _size(row)) - 1
    while pending:
        loop = pending.pop(0)
        if (turn := _first_turn(loop, analysis)) is None:
            continue
        extent, rising = analysis.expr(loop.extents[0]), turn.slope > 0
        last = analysis.floordiv(-turn.rest - 1 if rising else turn.rest, abs(turn.slope))
        cut = analysis.minimum(analysis.maximum(last + 1, Expr.of(0)), extent)
        parts = [
            (a, b, holds) for a, b, holds in [(Expr.of(0), cut, not rising), (cut, extent, rising)] if a != b
        ]
        if len(parts) - 1 <= room:
            room -= len(parts) - 1
            pending += [_part(loop, turn.op, *part, analysis, builder.before(loop)) for part in parts]
            erase(loop)


def _part(
    loop: tix.Loop,
    op: Operation,
    start: Expr,
    stop: Expr,
    holds: bool,
    analysis: IndexAnalysis,
    build: Builder,
) -> tix.Loop:
    write = IndexWriter(analysis, build)
    first, length = write(start), write(stop - start)
    (copy,) = clone([loop], build, {})
    assert isinstance(copy, tix.ForOp)
    twin = dict(zip(loop.block.ops, copy.block.ops, strict=True))[op]
    replace(twin, [_settled(twin, holds, build.before(twin))])
    reindex(copy, [length], lambda inside, axes: [inside.apply("addi", first, axes[0])], build)
    copy.set_lanes(loop.lane_counts)
    for guard in ops_in(copy.block, scf.IfOp):
        if (outcome := _known(guard.cond)) is not None:
            take_branch(guard, outcome)
    remove_dead_code(copy.block)
    return copy


def _settled(op: Operation, holds: bool, build: Builder) -> SSAValue:
    if op.results[0].type == i1:
        return build.constant(holds, i1)
    if holds or function_of(op) in ("minsi", "maxsi"):
        return op.operands[not holds]
    if function_of(op) == "absi":
        return build.apply("subi", build.constant(0, op.results[0].type), op.operands[0])
    return build.apply("subi", *op.operands)


def _known(condition: SSAValue) -> bool | None:
    """The value of a conjunction, if its constants decide it."""
    outcomes = {integer_of(term) for term in conjuncts(condition)}
    return False if 0 in outcomes else None if None in outcomes else True
