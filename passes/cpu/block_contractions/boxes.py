"""Cuts a group of axes into boxes whose points are numbered like those of a single axis."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis

_ONE = Expr.of(1)


@dataclass(frozen=True)
class Cut:
    """Inner axes stay whole while they fit, one is cut, and a box takes a single step along the others."""

    extents: tuple[Expr, ...]
    sizes: tuple[Expr, ...]
    counts: tuple[Expr, ...]
    """How many boxes there are along each axis."""
    capacity: int
    """The most points in a box."""

    def box(self, numbers: Sequence[Expr], analysis: IndexAnalysis) -> "Box":
        starts = [number * size for number, size in zip(numbers, self.sizes, strict=True)]
        lengths = [
            size if count * size == extent else analysis.minimum(size, extent - start)
            for size, count, extent, start in zip(self.sizes, self.counts, self.extents, starts, strict=True)
        ]
        return Box(self, tuple(numbers), tuple(starts), tuple(lengths))


@dataclass(frozen=True)
class Box:
    cut: Cut
    numbers: tuple[Expr, ...]
    starts: tuple[Expr, ...]
    lengths: tuple[Expr, ...]

    @property
    def points(self) -> Expr:
        return product(self.lengths)

    def number_of(self, steps: Sequence[Expr]) -> Expr:
        """The number of the point that lies `steps` from the corner. The numbers leave no gaps."""
        return sum((step * product(self.cut.sizes[k + 1 :]) for k, step in enumerate(steps)), Expr.of(0))

    def at(self, steps: Sequence[Expr]) -> list[Expr]:
        return [start + step for start, step in zip(self.starts, steps, strict=True)]

    def point(self, number: Expr, analysis: IndexAnalysis) -> list[Expr]:
        steps = [Expr.of(0)] * len(self.starts)
        outermost, *inner = [k for k, size in enumerate(self.cut.sizes) if size != 1] or [0]
        for k in reversed(inner):
            number, steps[k] = analysis.divmod(number, self.cut.sizes[k])
        steps[outermost] = number
        return self.at(steps)


def cut(extents: Sequence[Expr], most: int, multiple: int, analysis: IndexAnalysis) -> Cut:
    """Boxes of at most `most` points, evened out where sizes are known, at a `multiple` where that can be."""
    sizes: list[Expr] = []
    room = Expr.of(most)
    for position, extent in reversed(list(enumerate(extents))):
        if extent.constant is not None and room.constant is not None:
            even = -(-extent.constant // -(-extent.constant // room.constant))
            inner = product(sizes).constant or multiple
            rounded = even if multiple % inner else round_up(even, multiple // inner)
            size = Expr.of(min(rounded, room.constant, extent.constant))
        else:
            size = analysis.maximum(_ONE, analysis.minimum(extent, room)) if position else room
        sizes.insert(0, size)
        room = analysis.maximum(_ONE, analysis.floordiv(room, size))
    counts = [analysis.floordiv(extent + size - 1, size) for extent, size in zip(extents, sizes, strict=True)]
    return Cut(tuple(extents), tuple(sizes), tuple(counts), product(sizes).constant or most)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
