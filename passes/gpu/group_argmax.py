"""A cheap argmax for long rows on a GPU."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i32, i64
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building import merges
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import index, signed_range
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.nests import unscheduled_functions
from tilewright.passes.analysis.plain import plain_reductions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.strides import dependents, stride_along
from tilewright.passes.analysis.walks import terminator
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import name_axes, reindex
from tilewright.passes.edits.rewriting import builder_for
from tilewright.passes.gpu.row_groups import group_count, group_size, peel, reduce_group, streams

_LONG_ROW = 2048


@dataclass(frozen=True)
class GroupArgmax(ModulePass):
    """Tracks the best group of 16 bytes in a long row, and looks for the position only in that group.

    - `reduce k argmax(x[k], k)` => `best = reduce g argmax(reduce k < 8 max(x[8g + k]), g)` and
      `reduce k < 8 argmax(x[8 best + k], 8 best + k)`

    The first position still wins a tie, and a NaN wins over all. The same goes for argmin.
    """

    name = "group-argmax"
    contract = Contract(Stage.TENSORS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for reduce in plain_reductions(function, analysis):
                pairs = merges.arg_extrema(reduce.merge.block) if len(reduce.results) == 2 else []
                if pairs and _is_worth_grouping(reduce, pairs[0], analysis):
                    _group(reduce, pairs[0], analysis, builder)
            remove_dead_code(function.body.block)


def _is_worth_grouping(reduce: tix.ReduceOp, pair: merges.ArgExtremum, analysis: IndexAnalysis) -> bool:
    if not streams(reduce, analysis) or not effects_of(reduce).removable:
        return False
    axis, position = reduce.axes[0], analysis.expr(terminator(reduce.block).operands[pair.position])
    rises = stride_along(position, axis, dependents(axis, reduce), analysis) == 1
    return rises and analysis.expr(reduce.extents[0]).range[1] >= _LONG_ROW


def _group(reduce: tix.ReduceOp, pair: merges.ArgExtremum, analysis: IndexAnalysis, builder: Builder) -> None:
    group = group_size(streams(reduce, analysis))
    peel(reduce, group, analysis, builder)
    build = builder.before(reduce)
    write = IndexWriter(analysis, build)
    count = analysis.floordiv(analysis.expr(reduce.extents[0]), group)
    neutral = reduce.identities[pair.value]
    type_ = i32 if count.range[1] <= signed_range(i32)[1] else i64
    none = build.constant(signed_range(type_)[1], type_)
    groups = build.insert(tix.ReduceOp([group_count(reduce, group, analysis, build)], [neutral, none]))
    name_axes(groups)
    body, number = build.at_end(groups.block), groups.axes[0]
    element = terminator(reduce.block).operands[pair.value]
    best = reduce_group(reduce, number, group, pair.extremum, lambda again: again(element), neutral, body)
    body.insert(tix.YieldOp([best, body.apply("index_cast", number, to=type_)]))
    merge, sides = build.at_end(groups.merge.block), groups.merge.block.args
    extremum = merge.apply(pair.extremum, sides[0], sides[2])
    merge.insert(tix.YieldOp([extremum, merges.winning_position(merge, pair.extremum, sides[:2], sides[2:])]))

    first = build.apply("muli", build.apply("index_cast", groups.results[1], to=index), build.constant(group))
    length = write(analysis.minimum(count, Expr.of(1)) * group)
    reindex(reduce, [length], lambda inside, axes: [inside.apply("addi", first, axes[0])], builder)
    analysis.forget(reduce)
