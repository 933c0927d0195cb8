"""Which sums of products a `tile.dot` can compute, and with what operands."""

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.scalar import definition
from tilewright.dialects.tile.reductions import DOT_TOTALS
from tilewright.passes.analysis.contractions import factors_of


def dot_operands(reduce: tix.ReduceOp) -> tuple[SSAValue, ...] | None:
    """The two factors, from before they are widened if both come from one narrower type."""
    if (factors := factors_of(reduce)) is None:
        return None
    for left, right in (map(_unwidened, factors), factors):
        if left.type == right.type and DOT_TOTALS.get(left.type) == reduce.results[0].type:
            return left, right
    return None


def _unwidened(value: SSAValue) -> SSAValue:
    function, arguments = definition(value)
    return arguments[0] if function in ("extf", "extsi") else value
