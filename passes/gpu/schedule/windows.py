"""Finds the short loops that slide over a kernel's own axes, as in pooling and depthwise convolution."""

from xdsl.dialects import scf
from xdsl.ir import Operation

from tilewright.dialects import tix
from tilewright.dialects.common.scalar import integer_of
from tilewright.dialects.index.analysis import IndexAnalysis, is_host
from tilewright.passes.analysis.nests import extents_of, inner_loops
from tilewright.passes.analysis.walks import nested_ops

_LONGEST_EDGE = 32


def windows_in(kernel: tix.KernelOp, analysis: IndexAnalysis) -> list[Operation]:
    """A window's counter and a kernel axis add up to one index of a load, with nothing read from data."""
    counters = {
        fold.body.block.args[0]: fold for fold in nested_ops(kernel, scf.ForOp) if _is_short(fold, analysis)
    }
    loops = dict[object, Operation](counters.items())
    for loop in inner_loops(kernel):
        if isinstance(loop, tix.ReduceOp) and not inner_loops(loop) and _is_short(loop, analysis):
            loops.update(dict.fromkeys(loop.axes, loop))
    found: dict[Operation, None] = {}
    for load in nested_ops(kernel, tix.LoadOp):
        for position in load.indices:
            sources = {atom.source for atom in analysis.expr(position).variables if atom.depth}
            axes = [axis for axis in kernel.axes if axis in sources]
            own = sources.difference(axes)
            if axes and own and own <= loops.keys():
                found.update({loop: None for counter, loop in loops.items() if counter in own})
    return list(found)


def _is_short(loop: tix.Loop | scf.ForOp, analysis: IndexAnalysis) -> bool:
    if isinstance(loop, scf.ForOp):
        return 0 < trips_of(loop) <= _LONGEST_EDGE
    return all(is_host(extent) and extent.range[1] <= _LONGEST_EDGE for extent in extents_of(loop, analysis))


def trips_of(loop: scf.ForOp) -> int:
    """0 unless the bounds are constants."""
    start, stop, step = map(integer_of, loop.operands[:3])
    return 0 if start is None or stop is None or not step else len(range(start, stop, step))
