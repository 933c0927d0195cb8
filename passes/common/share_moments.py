"""A variance in the same read as its mean, for reductions that have been split into chunks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import combiner_of, finish_reduction
from tilewright.dialects.common.buffers import is_buffer
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import constant_of, definition
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.nests import extents_of, unscheduled_functions
from tilewright.passes.analysis.plain import plain_kernels
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import (
    backward_slice,
    inputs_of,
    is_inside,
    nested_ops,
    ops_in,
    parent_block,
    terminator,
)
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import add_outputs, name_axes, new_tensor
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone, replace

_SAMPLE = 32
"""How many elements the pivot is the mean of. A whole chunk has at most 2^5 times as many."""
_LONGEST_CHUNK = 1024


@dataclass(frozen=True)
class ShareMoments(ModulePass):
    """Moves a chunk's sum of squared deviations into the kernel that sums that chunk. Changes rounding.

    - `sum((x - m)^2)` => `m2 + n * (mean - m)^2`, where the chunk's own `mean` and `m2` do not need `m`.
    - `sum(x - m)` in the same reduction => `n * (mean - m)`.

    Both come from sums of `x - pivot`, the pivot being the mean of the chunk's first 32 elements, so they
    lose at most 5 bits to cancellation however far the data lies from 0.
    """

    name = "share-moments"
    contract = Contract(Stage.TENSORS)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for reduce in [
                r for kernel in plain_kernels(function, analysis) for r in ops_in(kernel.block, tix.ReduceOp)
            ]:
                if (squares := _squared_deviations(reduce, analysis)) is None:
                    continue
                if (earlier := _earlier_reader(squares, analysis)) is not None:
                    _use_moments(squares, _add_moments(squares, earlier, analysis, builder), builder)
            remove_dead_code(function.body.block)


@dataclass(frozen=True)
class _Squares:
    kernel: tix.KernelOp
    reduce: tix.ReduceOp
    element: SSAValue
    centre: SSAValue
    outside: list[Operation]
    """The ops of the kernel that the extent and the element need."""
    inside: list[Operation]


def _squared_deviations(reduce: tix.ReduceOp, analysis: IndexAnalysis) -> _Squares | None:
    kernel = reduce.parent_op()
    combiners = {combiner_of(reduce.merge.block, k) for k in range(len(reduce.results))}
    plain = len(reduce.axes) == 1 and combiners == {"addf"}
    if not plain or not isinstance(kernel, tix.KernelOp) or not effects_of(reduce).removable:
        return None
    square, *others = terminator(reduce.block).operands
    function, factors = definition(square)
    is_square = function == "mulf" and len({*factors, *others}) == 1
    function, sides = definition(factors[0]) if is_square else (None, ())
    length = analysis.expr(reduce.extents[0])
    if function != "subf" or is_inside(sides[1], reduce):
        return None
    if length.range[1] > _LONGEST_CHUNK or not analysis.nonnegative(length - 1):
        return None
    inside = backward_slice(sides[:1], reduce.block)
    needed = [*reduce.extents, sides[0], *(value for op in inside for value in inputs_of(op))]
    outside = backward_slice(needed, kernel.block)
    if any(op.regions or not effects_of(op).removable for op in outside):
        return None
    return _Squares(kernel, reduce, sides[0], sides[1], outside, inside)


def _earlier_reader(squares: _Squares, analysis: IndexAnalysis) -> tix.KernelOp | None:
    """A kernel over the same domain that reads the same data, and ahead of which all of it is at hand."""
    used = {value for op in (*squares.outside, *squares.inside) for value in inputs_of(op)}
    used = {v for v in (*used, *squares.reduce.extents) if not is_inside(v, squares.kernel)}
    data = {value for value in used if is_buffer(value.type)}
    op, extents = squares.kernel.prev_op, extents_of(squares.kernel, analysis)
    while op is not None and data and all(constant_of(v) is not None for v in used.intersection(op.results)):
        if isinstance(op, tix.KernelOp) and extents_of(op, analysis) == extents:
            reduced = {x.source for r in nested_ops(op, tix.ReduceOp) for x in nested_ops(r, tix.LoadOp)}
            if data <= reduced:
                return op if _all_precede(used, op) else None
        op = op.prev_op
    return None


def _all_precede(values: set[SSAValue], op: Operation) -> bool:
    """A value from a block further out is there already."""
    block = parent_block(op)
    owners = (v.owner for v in values if isinstance(v.owner, Operation) and v.owner.parent is block)
    return all(block.get_operation_index(owner) < block.get_operation_index(op) for owner in owners)


def _count(build: Builder, extent: SSAValue, like: SSAValue) -> SSAValue:
    if (number := constant_of(extent)) is not None:
        return build.constant(number, like.type)
    return build.apply("sitofp", build.apply("index_cast", extent, to=i64), to=like.type)


def _add_moments(
    squares: _Squares, earlier: tix.KernelOp, analysis: IndexAnalysis, builder: Builder
) -> Sequence[SSAValue]:
    """Makes `earlier` store each chunk's pivot, and its sums of `x - pivot` and of the square of that."""
    element, sizes = squares.element, extents_of(earlier, analysis)
    write = IndexWriter(analysis, builder.before(earlier))
    earlier = add_outputs(earlier, [new_tensor(element, sizes, write) for _ in range(3)], builder)
    build = builder.before(squares.reduce).at_start(earlier.block)
    copies: ValueMap = dict(zip(squares.kernel.axes, earlier.axes, strict=True))
    clone(squares.outside, build, copies)
    extent = copies.get(squares.reduce.extents[0], squares.reduce.extents[0])

    def begin_sums(length: SSAValue, count: int) -> tuple[tix.ReduceOp, Builder, SSAValue]:
        sums = build.insert(tix.ReduceOp([length], [build.constant(0.0, element.type)] * count))
        name_axes(sums)
        mapping = {**copies, squares.reduce.axes[0]: sums.axes[0]}
        clone(squares.inside, build.at_end(sums.block), mapping)
        return sums, build.at_end(sums.block), mapping.get(element, element)

    few = IndexWriter(analysis, build)(analysis.minimum(analysis.expr(extent), Expr.of(_SAMPLE)))
    sample, _, value = begin_sums(few, 1)
    finish_reduction(sample, build, [value], ["addf"])
    pivot = build.apply("divf", sample.results[0], _count(build, few, element))
    sums, body, value = begin_sums(extent, 2)
    deviation = body.apply("subf", value, pivot)
    finish_reduction(sums, build, [deviation, body.apply("mulf", deviation, deviation)], ["addf", "addf"])
    for value, out in zip((pivot, *sums.results), earlier.outs[-3:], strict=True):
        build.insert(tix.StoreOp(value, out, earlier.axes))
    return earlier.results[-3:]


def _use_moments(squares: _Squares, moments: Sequence[SSAValue], builder: Builder) -> None:
    build, element = builder.before(squares.reduce), squares.element
    pivot, first, second = (build.insert(tix.LoadOp(r, squares.kernel.axes)).result for r in moments)
    count = _count(build, squares.reduce.extents[0], element)
    shift = build.apply("divf", first, count)
    own = build.apply("subf", second, build.apply("mulf", first, shift))
    overflowed = build.apply("cmpf.oeq", second, build.constant(math.inf, element.type))
    own = build.apply(
        "select", overflowed, second, build.apply("maximumf", own, build.constant(0.0, own.type))
    )
    apart = build.apply("addf", build.apply("subf", pivot, squares.centre), shift)
    total = build.apply("fma", build.apply("mulf", apart, apart), count, own)
    deviations = [build.apply("mulf", apart, count) for _ in squares.reduce.results[1:]]
    replace(squares.reduce, [total, *deviations])
