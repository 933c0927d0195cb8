"""Loops over rows, out of which `hoist` can move what a whole row shares, and their guards."""

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import definition
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.edits.loops import name_axes, reindex
from tilewright.passes.edits.rewriting import move


def nest_last_axis(loop: tix.Loop, analysis: IndexAnalysis, builder: Builder) -> tix.Loop:
    """Moves the last of several axes into a `tix.for` of its own, and gives the loop that has it."""
    if len(loop.axes) < 2:
        return loop
    body = list(loop.block.ops)
    row = builder.before(loop).at_end(loop.block).insert(tix.ForOp(loop.extents[-1:]))
    name_axes(row)
    move(body, builder.at_end(row.block))
    reindex(loop, loop.extents[:-1], lambda _, axes: [*axes, *row.axes], builder)
    analysis.forget(loop)
    return row


def conjuncts(condition: SSAValue) -> list[SSAValue]:
    """The conditions that must all hold for a guard to pass."""
    found: dict[SSAValue, None] = {}
    pending, seen = [condition], set()
    while pending:
        function, arguments = definition(value := pending.pop())
        if function != "andi":
            found[value] = None
        elif value not in seen:
            seen.add(value)
            pending += reversed(arguments)
    return list(found)
