"""Argmax as two plain reductions."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building import merges
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import bit_width, index, is_float, signed_range
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.costs import price
from tilewright.passes.analysis.nests import unscheduled_functions
from tilewright.passes.analysis.plain import plain_reductions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.strides import dependents, is_contiguous, stride_along, strides_along
from tilewright.passes.analysis.walks import backward_slice, terminator
from tilewright.passes.edits.chunks import chunk_counts, reduction_like, restrict_to_chunk
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone

_CHEAP_TO_REPEAT = 8
_CHUNK = 2048


@dataclass(frozen=True)
class LocateExtrema(ModulePass):
    """Finds the extremum of a row first and its position second, where the elements are cheap to read again.

    Two short merges over a cached row beat one long merge, and positions take 32-bit lanes where they fit.

    - `m, p = reduce k argmax(v, k)` => `m = reduce k max(v); p = reduce k min(v == m or isnan(v) ? k : none)`
    - A long row first finds its best chunk of 2048 elements, and searches only that.
    """

    name = "locate-extrema"
    contract = Contract(Stage.TENSORS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for reduce in plain_reductions(function, analysis):
                for pair in merges.arg_extrema(reduce.merge.block):
                    if _is_long_and_in_order(reduce, pair, analysis):
                        _narrow_to_best_chunk(reduce, pair, analysis, builder)
                    _locate(reduce, pair, analysis, builder)
            remove_dead_code(function.body.block)


def _is_long_and_in_order(reduce: tix.ReduceOp, pair: merges.ArgExtremum, analysis: IndexAnalysis) -> bool:
    if len(reduce.axes) != 1 or len(reduce.results) != 2 or not effects_of(reduce).removable:
        return False
    (axis,), position = reduce.axes, terminator(reduce.block).operands[pair.position]
    rises = stride_along(analysis.expr(position), axis, dependents(axis, reduce), analysis) == 1
    along_rows = all(is_contiguous(s) or s == 0 for s in strides_along(axis, reduce, analysis).values())
    return rises and along_rows and analysis.expr(reduce.extents[0]).range[1] > 2 * _CHUNK


def _narrow_to_best_chunk(
    reduce: tix.ReduceOp, pair: merges.ArgExtremum, analysis: IndexAnalysis, builder: Builder
) -> None:
    build, sizes, none = builder.before(reduce), {0: _CHUNK}, reduce.identities[pair.position]
    counts = map(IndexWriter(analysis, build), chunk_counts(reduce, sizes, analysis))
    chunks = reduction_like(reduce, list(counts), build)
    body = build.at_end(chunks.block)
    (within,) = clone([reduce], body, {})
    assert isinstance(within, tix.ReduceOp)
    restrict_to_chunk(within, sizes, chunks.axes, analysis, builder)
    values: list[SSAValue] = list(within.results)
    values[pair.position] = _cast(body, chunks.axes[0], none.type)
    body.insert(tix.YieldOp(values))

    best = chunks.results[pair.position]
    is_empty = build.apply("cmpi.eq", best, none)
    chunk = build.apply("select", is_empty, build.constant(0), _cast(build, best, index))
    # The range of a chunk's number is stated for the index analysis, which cannot see it.
    last = IndexWriter(analysis, build)(analysis.expr(chunks.extents[0]) - 1)
    chunk = build.apply("maxsi", build.apply("minsi", chunk, last), build.constant(0))
    restrict_to_chunk(reduce, sizes, [chunk], analysis, builder)


def _cast(build: Builder, value: SSAValue, type_: Attribute) -> SSAValue:
    return value if value.type == type_ else build.apply("index_cast", value, to=type_)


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
