"""How the updates that a scatter makes to one element are kept from colliding on a GPU."""

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.aliases import may_be_same
from tilewright.dialects.common.scalar import is_atomic
from tilewright.passes.analysis.walks import ancestors, nested_ops


def loops_around(scatter: tix.ScatterOp) -> list[tix.Loop]:
    """The kernel first."""
    return [op for op in ancestors(scatter) if isinstance(op, tix.Loop)][::-1]


def scatters_to(target: SSAValue, kernel: tix.Loop) -> list[tix.ScatterOp]:
    return [scatter for scatter in nested_ops(kernel, tix.ScatterOp) if may_be_same(scatter.target, target)]


def colliding_axes(scatter: tix.ScatterOp) -> list[SSAValue]:
    """The axes along which iterations may name one element: those that are not themselves an index."""
    loops = loops_around(scatter)
    others = scatters_to(scatter.target, loops[0])
    apart = {axis for k, axis in enumerate(scatter.indices) if all(o.indices[k] is axis for o in others)}
    return [axis for loop in loops for axis in loop.axes if axis not in apart]


def takes_turns(scatter: tix.ScatterOp) -> bool:
    """Whether no atomic can make the update, so that one program must walk the colliding axes in order."""
    return not is_atomic(scatter.combiner, scatter.value.type)
