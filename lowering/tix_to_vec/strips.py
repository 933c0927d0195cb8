"""Plans a loop of square tiles: which loads are transposed, how many at once, and what to prefetch."""

from typing import NamedTuple

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import accesses
from tilewright.passes.analysis.strides import dependents, stride_along

LARGEST_TILE = 64
_WIDEST_STRIP = 512
_STAGED_BYTES = 32 << 10
_SHORT_ROW, _SHORT_ROW_OF_A_COPY = 256, 1024
_ROWS_AHEAD = 2
_TILES_AHEAD = 2


class Transposed(NamedTuple):
    offset: Expr
    stride: Expr
    """Along the last axis."""
    ahead: Expr
    """The offset that a later tile has."""


class Strips:
    """Hardware prefetchers lose track of many short streams, so strips are long and ask for later data."""

    def __init__(self, loop: tix.Loop, analysis: IndexAnalysis) -> None:
        *_, row_axis, axis = loop.axes
        size, extent = loop.lane_counts[-1], analysis.expr(loop.extents[-1])
        varying, row_varying = dependents(axis, loop), dependents(row_axis, loop)
        local = {result for op in loop.block.ops for result in op.results}
        # A plain copy of a small plane has no other stream that a long strip would help.
        is_copy = len(accesses(loop)) == 2 and _SHORT_ROW < extent.range[1] <= _SHORT_ROW_OF_A_COPY
        longest = _SHORT_ROW_OF_A_COPY if is_copy else _SHORT_ROW
        # This is 1 or 0, and may be known only at run time.
        is_short = analysis.minimum(analysis.maximum(-extent + longest + 1, Expr.of(0)), Expr.of(1))

        def by_length(short: Expr, long: Expr) -> Expr:
            return is_short * (short - long) + long

        self.transposed: dict[tix.LoadOp, Transposed] = {}
        self.streams: list[tuple[SSAValue, Expr]] = []
        """For each contiguous access, its buffer and an offset that a later row has."""
        for access in [access for access in accesses(loop) if access.parent is loop.block]:
            offset = analysis.offset(access.buffer, access.indices)
            along = stride_along(offset, axis, varying, analysis)
            down = stride_along(offset, row_axis, row_varying, analysis)
            if along is None or down is None or any(atom.source in local for atom in offset.variables):
                continue
            if along == 1 and down != 0:
                self.streams.append((access.buffer, offset + by_length(down * size, down * _ROWS_AHEAD)))
            elif along not in (0, 1) and down == 1 and isinstance(access, tix.LoadOp):
                # A tile's rows may straddle two lines, and the tile above has fetched the first.
                step = by_length(Expr.of(size), along * (_TILES_AHEAD * size)) + (size - 1)
                self.transposed[access] = Transposed(offset, along, offset + step)

        column_bytes = size * sum(byte_width(load.source.type) for load in self.transposed)
        room = max(LARGEST_TILE, _STAGED_BYTES // max(column_bytes, 1))
        self.width = (
            max(1, int(min(size if is_copy else _WIDEST_STRIP, room, extent.range[1])) // size) * size
        )
        """How many columns are transposed before any is used."""
        self.pitch = self.width + size * (self.width > LARGEST_TILE)
        """Of the staged rows, which are padded so that they fall into different sets of the cache."""
