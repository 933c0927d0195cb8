"""Whether a loop can run in the lanes of a register."""

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.merges import is_running_product
from tilewright.dialects.common.effects import is_allocation
from tilewright.passes.analysis.nests import inner_loops, keeps_order
from tilewright.passes.analysis.strides import (
    dependents,
)
from tilewright.passes.analysis.walks import nested_ops, ops_in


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
