"""Which sums of products a `tile.dot` can compute, and with what operands."""

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.scalar import definition
from tilewright.dialects.tile.reductions import DOT_TOTALS
from tilewright.passes.analysis.walks import terminator

_PRODUCTS = {"addf": "mulf", "addi": "muli"}


def dot_operands(reduce: tix.ReduceOp) -> tuple[SSAValue, ...] | None:
    """The two factors, from before they are widened if both come from one narrower type."""
    if len(reduce.results) != 1:
        return None
    function, factors = definition(terminator(reduce.block).operands[0])
    if function is None or function != _PRODUCTS.get(combiner_of(reduce.merge.block, 0) or ""):
        return None
    for left, right in (map(_unwidened, factors), factors):
        if left.type == right.type and DOT_TOTALS.get(left.type) == reduce.results[0].type:
            return left, right
    return None


def _unwidened(value: SSAValue) -> SSAValue:
    function, arguments = definition(value)
    return arguments[0] if function in ("extf", "extsi") else value
