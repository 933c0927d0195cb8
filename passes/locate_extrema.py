"""Argmax as two plain reductions."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import merges, tix
from tilewright.dialects.builder import Builder
from tilewright.dialects.effects import effects_of
from tilewright.dialects.index_analysis import IndexAnalysis, IndexWriter
from tilewright.dialects.scalar import bit_width, index, is_float, signed_range
from tilewright.passes.costs import price
from tilewright.passes.dead_code import remove_dead_code
from tilewright.passes.loops import name_axes, unscheduled_functions
from tilewright.passes.rewriting import ValueMap, backward_slice, builder_for, clone, nested_ops, terminator

_CHEAP_TO_REPEAT = 8


@dataclass(frozen=True)
class LocateExtrema(ModulePass):
    """Finds the extremum of a row first and its position second, where the elements are cheap to read again.

    Two short merges over a cached row beat one long merge, and positions take 32-bit lanes where they fit.

    - `m, p = reduce k argmax(v, k)` => `m = reduce k max(v); p = reduce k min(v == m or isnan(v) ? k : none)`
    """

    name = "locate-extrema"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for reduce in nested_ops(function, tix.ReduceOp):
                for pair in merges.arg_extrema(reduce.merge.block):
                    _locate(reduce, pair, analysis, builder)
            remove_dead_code(function.body.block)


def _locate(
    reduce: tix.ReduceOp, pair: merges.ArgExtremum, analysis: IndexAnalysis, builder: Builder
) -> None:
    value, position = (terminator(reduce.block).operands[k] for k in (pair.value, pair.position))
    ops = backward_slice([value, position], reduce.block)
    if sum(price(op, analysis) for op in ops) > _CHEAP_TO_REPEAT or any(effects_of(op).writes for op in ops):
        return
    build = builder.after(reduce)
    (low, high), (least, most) = analysis.expr(position).range, signed_range(i32)
    narrow = bit_width(position.type) > 32 and least <= low and high < most
    none = build.constant(most, i32) if narrow else reduce.identities[pair.position]

    search = build.insert(tix.ReduceOp(reduce.extents, [none]))
    name_axes(search)
    body = build.at_end(search.block)
    copies: ValueMap = dict(zip(reduce.axes, search.axes, strict=True))
    clone(ops, body, copies)
    value, position = copies.get(value, value), copies.get(position, position)
    if narrow:
        position = body.apply("index_cast", IndexWriter(analysis, body)(analysis.expr(position)), to=i32)
    extremum = reduce.results[pair.value]
    found = body.apply("cmpf.oeq" if is_float(value.type) else "cmpi.eq", value, extremum)
    if is_float(value.type):
        found = body.apply("ori", found, body.apply("cmpf.uno", value, value))
    merges.finish_reduction(search, build, [body.apply("select", found, position, none)], ["minsi"])

    result: SSAValue = search.results[0]
    identity = reduce.identities[pair.position]
    if narrow:
        wide = build.apply("index_cast" if identity.type == index else "extsi", result, to=identity.type)
        result = build.apply("select", build.apply("cmpi.eq", result, none), identity, wide)
    reduce.results[pair.position].replace_all_uses_with(result)
