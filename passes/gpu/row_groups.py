"""Cuts a pass over a row into groups of neighbours that one GPU thread reads in one aligned access."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building import merges
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter, is_host
from tilewright.passes.analysis.nests import inner_loops
from tilewright.passes.analysis.strides import strides_along
from tilewright.passes.edits.loops import name_axes, reindex
from tilewright.passes.edits.recompute import Recompute
from tilewright.passes.edits.rewriting import ValueMap, clone, clone_block
from tilewright.targets.gpu import VECTOR_BYTES


def streams(loop: tix.Loop, analysis: IndexAnalysis) -> list[tix.Access]:
    """The accesses that step to the next element with each iteration of an innermost loop of one axis."""
    if len(loop.axes) != 1 or inner_loops(loop):
        return []
    return [access for access, stride in strides_along(loop.axes[0], loop, analysis).items() if stride == 1]


def group_size(accesses: Sequence[tix.Access]) -> int:
    return VECTOR_BYTES // min(byte_width(access.buffer.type) for access in accesses)


def _row_start(loop: tix.Loop, group: int, analysis: IndexAnalysis) -> Expr:
    """Where the row starts in memory, if that matters: it is misaligned for most streams, and alike."""
    axis = analysis.expr(loop.axes[0])
    starts = [analysis.offset(access.buffer, access.indices) - axis for access in streams(loop, analysis)]
    for start in starts:
        alike = sum((start - other).divisor % group == 0 for other in starts)
        if start.divisor % group and 2 * alike > len(starts) and analysis.nonnegative(start):
            return start
    return Expr.of(0)


def peel(loop: tix.Loop, group: int, analysis: IndexAnalysis, builder: Builder) -> None:
    """Leaves `loop` with whole, aligned groups. A copy of it takes the few iterations at both ends."""
    extent = analysis.expr(loop.extents[0])
    start = _row_start(loop, group, analysis) if analysis.nonnegative(extent - group) else Expr.of(0)
    head = analysis.mod(start * (group - 1), group)
    groups, tail = analysis.divmod(extent - head, Expr.of(group))
    if head == 0 and tail == 0:
        return
    write = IndexWriter(analysis, builder.before(loop))
    head_length, middle, edges = write(head), write(groups * group), write(head + tail)
    # The head again, in a form that cancels the row's start and leaves an evident multiple of the group.
    skipped = write(analysis.ceildiv(start, group) * group - start)

    def either_end(build: Builder, axes: Sequence[SSAValue]) -> list[SSAValue]:
        after = build.apply("addi", axes[0], middle)
        in_head = build.apply("cmpi.slt", axes[0], head_length)
        return [after if head == 0 else build.apply("select", in_head, axes[0], after)]

    (ends,) = clone([loop], builder.before(loop), {})
    assert isinstance(ends, tix.Loop)
    reindex(ends, [edges], either_end, builder)
    reindex(loop, [middle], lambda build, axes: [build.apply("addi", skipped, axes[0])], builder)
    analysis.forget(loop)
    if isinstance(loop, tix.ForOp):
        loop.is_peeled = True
    elif isinstance(loop, tix.ReduceOp):
        uses = [list(result.uses) for result in loop.results]
        sides: ValueMap = dict(zip(loop.merge.block.args, [*ends.results, *loop.results], strict=True))
        for value, users in zip(clone_block(loop.merge.block, builder.after(loop), sides), uses, strict=True):
            for use in users:
                use.operation.operands[use.index] = value


def group_count(loop: tix.Loop, group: int, analysis: IndexAnalysis, builder: Builder) -> SSAValue:
    """The groups of a peeled loop. The host computes it if it can, so that a launch may fit blocks to it."""
    count = analysis.floordiv(analysis.expr(loop.extents[0]), group)
    place = tix.enclosing_kernel(loop) if is_host(count) else None
    return IndexWriter(analysis, builder.before(place or loop))(count)


def reduce_group(
    source: tix.ReduceOp,
    number: SSAValue,
    group: int,
    combiner: str,
    term: Callable[[Recompute], SSAValue],
    type_like: SSAValue,
    build: Builder,
) -> SSAValue:
    """Combines `term` over the iterations of one group. It can ask for any value of the body of `source`."""
    identity = build.constant(merges.identity_of(combiner, type_like.type), type_like.type)
    reduce = build.insert(tix.ReduceOp([build.constant(group)], [identity]))
    name_axes(reduce)
    body = build.at_end(reduce.block)
    position = body.apply("addi", body.apply("muli", number, body.constant(group)), reduce.axes[0])
    value = term(Recompute([source.block], body, {source.axes[0]: position}))
    merges.finish_reduction(reduce, build, [value], [combiner])
    return reduce.results[0]
