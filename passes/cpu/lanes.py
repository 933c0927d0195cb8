"""Whether a loop can run in the lanes of a register, how many it gets, and which loop holds them."""

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import is_running_product
from tilewright.dialects.common.effects import is_allocation
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import byte_width, is_float
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import accesses, inner_loops, keeps_order
from tilewright.passes.analysis.strides import dependents
from tilewright.passes.analysis.walks import nested_ops, ops_in
from tilewright.passes.edits.rows import nest_last_axis


def register_lanes(loop: tix.Loop, bits: int) -> int:
    """Of the loop's widest float, a half counting as an f32. Without floats, of its widest access."""
    widths = [max(4, byte_width(x.type)) for op in walk(loop.block) for x in op.results if is_float(x.type)]
    return bits // 8 // max(widths or [byte_width(access.buffer.type) for access in accesses(loop)] or [4])


def nest_lanes(loop: tix.Loop, analysis: IndexAnalysis, builder: Builder) -> tix.Loop:
    """As `nest_last_axis`, for a scheduled loop. Each axis keeps its lanes."""
    *outer, lanes = loop.lane_counts
    row = nest_last_axis(loop, analysis, builder)
    loop.set_lanes(outer)
    row.set_lanes([lanes])
    return row


def can_vectorize(axis: SSAValue, loop: tix.Loop) -> bool:
    """Whether all lanes along `axis` would run the inner loops equally often, with no private buffer."""
    return obstacle_to_lanes(axis, loop) is None


def obstacle_to_lanes(axis: SSAValue, loop: tix.Loop) -> str | None:
    if any(map(keeps_order, inner_loops(loop))):
        # Lanes in step would put a later lane's early iterations ahead of an earlier lane's late ones.
        return "an inner loop scatters, and must keep its order"
    if any(map(is_running_product, ops_in(loop.block, tix.PrefixOp))):
        return "its factors could overflow in groups, where the running product does not"
    varying = dependents(axis, loop)
    for op in nested_ops(loop, Operation):
        bounds = op.extents if isinstance(op, tix.Loop) else op.operands[:3] if op.name == "scf.for" else ()
        if is_allocation(op):
            return "each iteration has a buffer of its own"
        if not varying.isdisjoint(bounds):
            return "the length of an inner loop differs from lane to lane"
    return None
