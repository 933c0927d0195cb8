"""The maximum of a long row and the sums that depend on it, in one read."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.schedules import APPROXIMATE
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.chains import Sources
from tilewright.passes.analysis.nests import computed_alike, extents_of, inner_loops, unscheduled_functions
from tilewright.passes.analysis.occupancy import REGISTER_ROW
from tilewright.passes.analysis.plain import plain_reductions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import ops_in, parent_block, terminator
from tilewright.passes.edits.chunks import reduction_like
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.recompute import Recompute
from tilewright.passes.edits.repairs import Entangled, Factored, Factoring, reference
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone_block, replace
from tilewright.passes.gpu.row_groups import group_count, group_size, peel, reduce_group, streams


@dataclass(frozen=True)
class OnlineSoftmax(ModulePass):
    """Joins f32 passes over a row that does not fit in registers. Changes the rounding of the sums.

    By the rule of `online-reductions`, a sum joins the pass of `m = max(x)` if what waits for `m` factors
    out of its terms and leaves `g * exp(x - m)`. The merge repairs each sum to the greater maximum.

    Each group of 16 bytes is merged once, so repairs cost little. A row of `-inf` gives what the source does.
    A row of unknown length is joined only if it has no further pass, which a short one shares with these.
    """

    name = "online-softmax"
    contract = Contract(Stage.TENSORS)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for maximum in plain_reductions(function, analysis):
                if maximum.parent is not None and (sums := _sums_to_join(maximum, analysis, builder)):
                    _join(maximum, sums, analysis, builder.before(maximum))
            remove_dead_code(function.body.block)


def _is_only(reduce: tix.ReduceOp, combiner: str) -> bool:
    plain = reduce.result_types == (f32,) and combiner_of(reduce.merge.block, 0) == combiner
    return plain and effects_of(reduce).removable


def _sums_to_join(
    maximum: tix.ReduceOp, analysis: IndexAnalysis, builder: Builder
) -> dict[tix.ReduceOp, Factored]:
    if not _is_only(maximum, "maximumf") or not streams(maximum, analysis):
        return {}
    extents, loops = extents_of(maximum, analysis), ops_in(parent_block(maximum), tix.Loop)
    if extents[0].range[1] <= REGISTER_ROW:
        return {}
    later, sums = loops[loops.index(maximum) :], {}
    results = frozenset(result for loop in later for result in loop.results)
    for total in (loop for loop in later if isinstance(loop, tix.ReduceOp) and _is_only(loop, "addf")):
        if extents_of(total, analysis) == extents and not inner_loops(total):
            factored = _factored(total, results, builder)
            shift, element = factored and factored.shift, terminator(maximum.block).operands[0]
            if factored and shift and computed_alike(element, shift.exponent, maximum, total):
                sums[total] = factored
    return sums if extents[0].range[0] > REGISTER_ROW or len(loops) == 1 + len(sums) else {}


def _factored(total: tix.ReduceOp, results: frozenset[SSAValue], builder: Builder) -> Factored | None:
    sources = Sources(parent_block(total).parent_op() or total, [*total.axes, *results])
    end = terminator(total.block)
    factoring = Factoring(
        builder.before(end),
        lambda x: not results.isdisjoint(sources(x)),
        lambda x: total.axes[0] in sources(x),
    )
    try:
        return factoring.of(end.operands[0])
    except Entangled:
        return None


def _shifted_exp(build: Builder, value: SSAValue, maximum: SSAValue) -> SSAValue:
    power = build.apply("exp", build.apply("subf", value, reference(build, maximum)))
    # The greatest of them is 1, beside which a subnormal number does not count.
    APPROXIMATE.set(cast(Operation, power.owner), True)
    return power


def _repairing_reduction(extents: Sequence[SSAValue], sums: int, build: Builder) -> tix.ReduceOp:
    identities = [build.constant(-math.inf, f32), *[build.constant(0.0, f32)] * sums]
    joined = build.insert(tix.ReduceOp(extents, identities))
    name_axes(joined)
    merge, sides = build.at_end(joined.merge.block), joined.merge.block.args
    (a, *a_sums), (b, *b_sums) = sides[: 1 + sums], sides[1 + sums :]
    greater = merge.apply("maximumf", a, b)
    a_repair, b_repair = (_shifted_exp(merge, side, greater) for side in (a, b))
    repaired = [
        merge.apply("fma", b_sum, b_repair, merge.apply("mulf", a_sum, a_repair))
        for a_sum, b_sum in zip(a_sums, b_sums, strict=True)
    ]
    merge.insert(tix.YieldOp([greater, *repaired]))
    return joined


def _join(
    maximum: tix.ReduceOp, sums: dict[tix.ReduceOp, Factored], analysis: IndexAnalysis, build: Builder
) -> None:
    joined = _repairing_reduction(maximum.extents, len(sums), build)
    body, block = build.at_end(joined.block), parent_block(maximum)
    (element,) = clone_block(maximum.block, body, {maximum.axes[0]: joined.axes[0]})
    power, terms = _shifted_exp(body, element, element), []
    ahead = set(itertools.takewhile(lambda op: op is not maximum, block.ops))
    results: ValueMap = {maximum.results[0]: joined.results[0]}
    for (total, factored), result in zip(sums.items(), joined.results[1:], strict=True):
        assert factored.shift is not None
        known = {total.axes[0]: joined.axes[0], factored.shift.exponent: element, factored.shift.power: power}
        again = Recompute([total.block, block], body, known, lambda x: x if x.owner in ahead else None)
        terms.append(again(factored.term))
        after = build.before(total)
        restored = factored.restore(
            result, joined.results[0], after, Recompute([total.block], after, results)
        )
        if not analysis.nonnegative(analysis.expr(joined.extents[0]) - 1):
            has_terms = after.apply("cmpi.sgt", joined.extents[0], after.constant(0))
            restored = after.apply("select", has_terms, restored, total.identities[0])
        results[total.results[0]] = restored
    body.insert(tix.YieldOp([element, *terms]))
    for old in (*sums, maximum):
        replace(old, [results[old.results[0]]])
    _merge_by_groups(joined, power, analysis, build.before(joined))


def _merge_by_groups(joined: tix.ReduceOp, power: SSAValue, analysis: IndexAnalysis, build: Builder) -> None:
    """`power` is the exponential in its body, which is then taken against the maximum of a group."""

    def against_peak(term: SSAValue, again: Recompute) -> SSAValue:
        again.known[power] = _shifted_exp(again.build, again(element), peak)
        return again(term)

    group = group_size(streams(joined, analysis))
    peel(joined, group, analysis, build)
    grouped = reduction_like(joined, [group_count(joined, group, analysis, build)], build)
    body, (element, *terms) = build.at_end(grouped.block), terminator(joined.block).operands
    reduce = functools.partial(reduce_group, joined, grouped.axes[0], group, type_like=element, build=body)
    peak = reduce("maximumf", lambda again: again(element))
    body.insert(tix.YieldOp([peak, *(reduce("addf", functools.partial(against_peak, x)) for x in terms)]))
    replace(joined, grouped.results)
