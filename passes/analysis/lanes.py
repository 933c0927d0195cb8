"""How many lanes an axis can take in a block."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import byte_width, is_float
from tilewright.passes.analysis.axis_dependence import Axes, AxisDependence
from tilewright.targets.gpu import WARP_THREADS


def power_above(number: int) -> int:
    return 1 << max(0, number - 1).bit_length()


def lanes_for(extent: int, budget: int) -> int:
    """The most lanes within the budget that leave little of the last block empty."""
    lanes = min(power_above(extent), max(1, budget))
    while lanes > WARP_THREADS and -(-extent // lanes) * lanes > extent * 1.2:
        lanes //= 2
    return lanes


def widest_lane(kernel: tix.KernelOp, dependence: AxisDependence, counts: Callable[[Axes], bool]) -> int:
    """The bytes of the widest value whose axes count, and at least 4.

    Integers that come from the axes alone are left out, since Triton recomputes them where it needs them.
    """
    data: set[SSAValue] = set()
    for op in walk(kernel):
        is_data = isinstance(op, tix.LoadOp) or not data.isdisjoint(op.operands)
        values = [op.value] if isinstance(op, tix.StoreOp | tix.ScatterOp) else []
        values += [result for result in op.results if is_data or is_float(result.type)]
        data.update(value for value in values if counts(dependence.of([value])))
    return max([4, *(byte_width(value.type) for value in data)])
