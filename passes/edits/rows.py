"""Loops over rows, out of which `hoist` can move what a whole row shares, and their guards."""

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import definition
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import inner_loops
from tilewright.passes.edits.loops import keep_axes


def nest_last_axis(loop: tix.Loop, analysis: IndexAnalysis, builder: Builder) -> tix.Loop:
    """Moves the last of several axes into a `tix.for` of its own, and gives the loop that has it."""
    if len(loop.axes) < 2:
        return loop
    keep_axes(loop, range(len(loop.axes) - 1), analysis, builder)
    return inner_loops(loop)[0]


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
