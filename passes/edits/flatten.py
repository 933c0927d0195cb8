"""Joins several axes of a `tix` loop into one."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.index.algebra import product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.nests import extents_of
from tilewright.passes.edits.loops import reindex


def flatten(loop: tix.Loop, groups: Sequence[Sequence[int]], analysis: IndexAnalysis, build: Builder) -> None:
    """Gives the loop one axis for each group of its axes, the last of which changes fastest.

    An axis in no group must have one iteration.
    """
    if [list(group) for group in groups] == [[position] for position in range(len(loop.axes))]:
        return
    sizes, write = extents_of(loop, analysis), IndexWriter(analysis, build)
    extents = [write(size) for size in sizes]

    def old_axes(inside: Builder, axes: Sequence[SSAValue]) -> list[SSAValue]:
        found: dict[int, SSAValue] = {}
        for group, rest in zip(groups, axes, strict=True):
            for position in reversed(group[1:]):
                found[position] = inside.apply("remui", rest, extents[position])
                rest = inside.apply("divui", rest, extents[position])
            found[group[0]] = rest
        return [found[k] if k in found else inside.constant(0) for k in range(len(sizes))]

    reindex(loop, [write(product(sizes[k] for k in group)) for group in groups], old_axes, build)
    analysis.forget(loop)
