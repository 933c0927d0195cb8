"""The maximum of a long row and the sum of its exponentials, in one read."""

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
from tilewright.dialects.common.scalar import definition
from tilewright.dialects.common.schedules import APPROXIMATE
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.chains import plain_reductions
from tilewright.passes.analysis.nests import computed_alike, extents_of, unscheduled_functions
from tilewright.passes.analysis.occupancy import REGISTER_ROW
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import ops_in, terminator
from tilewright.passes.edits.chunks import reduction_like
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.rewriting import builder_for, clone_block, replace
from tilewright.passes.gpu.row_groups import group_count, group_size, peel, reduce_group, streams

_LOWEST = -3.4028234663852886e38


@dataclass(frozen=True)
class OnlineSoftmax(ModulePass):
    """Joins two f32 passes over a row that does not fit in registers. Changes the rounding of the sum.

    - `m = reduce k max(x); s = reduce k sum(exp(x - m))` => one reduction of pairs `(m, s)`, whose merge
      rescales each sum to the greater maximum.

    Each group of 16 bytes makes one pair, so rescaling costs little. A row of `-inf` still gives a NaN sum.
    A row of unknown length is joined only if it has no further pass, which a short one shares with these.
    """

    name = "online-softmax"
    contract = Contract(Stage.TENSORS)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for total in plain_reductions(function):
                if (maximum := _matching_maximum(total, analysis)) is not None:
                    _join(maximum, total, analysis, builder.before(maximum))
            remove_dead_code(function.body.block)


def _is_only(reduce: tix.ReduceOp, combiner: str) -> bool:
    plain = reduce.result_types == (f32,) and combiner_of(reduce.merge.block, 0) == combiner
    return plain and effects_of(reduce).removable


def _matching_maximum(total: tix.ReduceOp, analysis: IndexAnalysis) -> tix.ReduceOp | None:
    if total.parent is None or not _is_only(total, "addf"):
        return None
    outer, arguments = definition(terminator(total.block).operands[0])
    inner, arguments = definition(arguments[0]) if outer == "exp" else (None, ())
    maximum = arguments[1].owner if inner == "subf" else None
    if not isinstance(maximum, tix.ReduceOp) or maximum.parent is not total.parent:
        return None
    extents = extents_of(total, analysis)
    if not _is_only(maximum, "maximumf") or extents_of(maximum, analysis) != extents:
        return None
    if not streams(maximum, analysis):
        return None
    shortest, longest = extents[0].range
    alone = len(ops_in(total.parent, tix.Loop)) == 2
    if shortest <= REGISTER_ROW and not (alone and longest > REGISTER_ROW):
        return None
    element = terminator(maximum.block).operands[0]
    return maximum if computed_alike(element, arguments[0], maximum, total) else None


def _shifted_exp(build: Builder, value: SSAValue, maximum: SSAValue) -> SSAValue:
    """`exp(value - maximum)`, but 0 and not NaN where both are `-inf`."""
    finite = build.apply("maximumf", maximum, build.constant(_LOWEST, f32))
    power = build.apply("exp", build.apply("subf", value, finite))
    # It is a term of a sum that is at least 1, which a subnormal number cannot change.
    APPROXIMATE.set(cast(Operation, power.owner), True)
    return power


def _reduction_of_pairs(extents: Sequence[SSAValue], build: Builder) -> tix.ReduceOp:
    pairs = build.insert(tix.ReduceOp(extents, [build.constant(-math.inf, f32), build.constant(0.0, f32)]))
    name_axes(pairs)
    merge, (a, a_sum, b, b_sum) = build.at_end(pairs.merge.block), pairs.merge.block.args
    greater = merge.apply("maximumf", a, b)
    scaled = merge.apply("mulf", a_sum, _shifted_exp(merge, a, greater))
    merge.insert(tix.YieldOp([greater, merge.apply("fma", b_sum, _shifted_exp(merge, b, greater), scaled)]))
    return pairs


def _join(maximum: tix.ReduceOp, total: tix.ReduceOp, analysis: IndexAnalysis, build: Builder) -> None:
    pairs = _reduction_of_pairs(maximum.extents, build)
    body = build.at_end(pairs.block)
    (element,) = clone_block(maximum.block, body, {maximum.axes[0]: pairs.axes[0]})
    body.insert(tix.YieldOp([element, _shifted_exp(body, element, element)]))
    nothing = build.apply("cmpf.oeq", pairs.results[0], pairs.identities[0])
    if not analysis.nonnegative(analysis.expr(pairs.extents[0]) - 1):
        nothing = build.apply("andi", nothing, build.apply("cmpi.sgt", pairs.extents[0], build.constant(0)))
    replace(total, [build.apply("select", nothing, build.constant(math.nan, f32), pairs.results[1])])
    replace(maximum, pairs.results[:1])

    group = group_size(streams(pairs, analysis))
    peel(pairs, group, analysis, build)
    build = build.before(pairs)
    grouped = reduction_like(pairs, [group_count(pairs, group, analysis, build)], build)
    body, number = build.at_end(grouped.block), grouped.axes[0]
    greatest = reduce_group(pairs, number, group, "maximumf", lambda _, values: values[0], element, body)
    summed = reduce_group(
        pairs, number, group, "addf", lambda b, values: _shifted_exp(b, values[0], greatest), element, body
    )
    body.insert(tix.YieldOp([greatest, summed]))
    replace(pairs, grouped.results)
