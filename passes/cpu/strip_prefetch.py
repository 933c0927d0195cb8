"""Prefetches for a task that walks down a strip of columns."""

from typing import cast

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.strides import dependents, stride_along, strides_along
from tilewright.passes.analysis.walks import defining_block

_ROWS_AHEAD = 4


def prefetch_strip(row: tix.Loop, down: SSAValue, analysis: IndexAnalysis, builder: Builder) -> None:
    """Fetches the piece of a row that `row` walks a few steps further along `down`.

    The processor's own prefetcher would start afresh in each piece, and run past its end.
    """
    varying = dependents(down, cast(Operation, defining_block(down).parent_op()))
    for access, along in strides_along(row.axes[-1], row, analysis).items():
        offset = analysis.offset(access.buffer, access.indices)
        step = stride_along(offset, down, varying, analysis)
        on_buffer = isinstance(access.buffer.type, MemRefType)
        if on_buffer and along == 1 and step is not None and step != 0 and access.parent is row.block:
            build = builder.before(access)
            place = IndexWriter(analysis, build)(offset + step * _ROWS_AHEAD)
            build.insert(tix.PrefetchOp(access.buffer, place))
