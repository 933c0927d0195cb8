"""Cuts the domain of a `tix` loop into chunks of a fixed size, the last of which may be short."""

from collections.abc import Mapping, Sequence

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.nests import extents_of
from tilewright.passes.edits.loops import name_axes, reindex
from tilewright.passes.edits.rewriting import clone

ChunkSizes = Mapping[int, int | Expr]
"""For each axis that is cut, the length of a chunk."""


def chunk_sizes(loop: tix.Loop, points: int, analysis: IndexAnalysis) -> dict[int, int]:
    """Chunks of about `points` iterations that keep inner axes whole where they fit."""
    sizes = {}
    for position, extent in reversed(list(enumerate(extents_of(loop, analysis)))):
        if extent.range[1] > points:
            sizes[position] = points
        points = max(1, points // max(1, min(points, analysis.estimate(extent))))
    return dict(sorted(sizes.items()))


def chunk_counts(loop: tix.Loop, sizes: ChunkSizes, analysis: IndexAnalysis) -> list[Expr]:
    extents = extents_of(loop, analysis)
    return [analysis.floordiv(extents[position] + size - 1, size) for position, size in sizes.items()]


def chunk_length(whole: Expr, start: Expr, size: int | Expr, analysis: IndexAnalysis) -> Expr:
    """Of the chunk that begins at `start`: `size`, or what is left of `whole`."""
    return Expr.of(size) if analysis.mod(whole, size) == 0 else analysis.minimum(Expr.of(size), whole - start)


def restrict_to_chunk(
    loop: tix.Loop, sizes: ChunkSizes, chunks: Sequence[SSAValue], analysis: IndexAnalysis, builder: Builder
) -> None:
    """Makes `loop` visit only the chunk whose number along each cut axis is in `chunks`."""
    write = IndexWriter(analysis, builder.before(loop))
    extents, starts, lanes = list(loop.extents), {}, loop.lanes
    for (position, size), chunk in zip(sizes.items(), chunks, strict=True):
        start, whole = analysis.expr(chunk) * size, analysis.expr(extents[position])
        extents[position] = write(chunk_length(whole, start, size, analysis))
        starts[position] = write(start)

    def old_axes(build: Builder, axes: Sequence[SSAValue]) -> list[SSAValue]:
        return [build.apply("addi", starts[k], axis) if k in starts else axis for k, axis in enumerate(axes)]

    reindex(loop, extents, old_axes, builder)
    loop.lanes = lanes
    analysis.forget(loop)


def reduction_like(reduce: tix.ReduceOp, extents: Sequence[SSAValue], build: Builder) -> tix.ReduceOp:
    """A reduction with the same merge over another domain, with an empty body."""
    new = build.insert(tix.ReduceOp(extents, reduce.identities))
    name_axes(new)
    sides = zip(reduce.merge.block.args, new.merge.block.args, strict=True)
    clone(reduce.merge.block.ops, build.at_end(new.merge.block), dict(sides))
    return new
