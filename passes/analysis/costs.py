"""Rough prices of scalar code, in units of one addition."""

from xdsl.ir import Operation

from tilewright.dialects import tix
from tilewright.dialects.common.custom import CustomOp
from tilewright.dialects.common.nodes import blocks_of
from tilewright.dialects.common.scalar import (
    CASTS,
    COMPOSITES,
    DIVISIONS,
    TRANSCENDENTALS,
    function_of,
    index,
)
from tilewright.dialects.index.analysis import TYPICAL_SIZE, IndexAnalysis
from tilewright.passes.analysis.nests import iterations

_PRICES = {
    **dict.fromkeys(CASTS, 0),
    **dict.fromkeys((*DIVISIONS, "divf", "sqrt", "rsqrt"), 4),
    **dict.fromkeys((*TRANSCENDENTALS, *COMPOSITES, "remf"), 12),
}
_MERGES_PER_PREFIX = 4


def price(op: Operation, analysis: IndexAnalysis) -> int:
    """The cost of running `op` once. Index arithmetic is free, since it mostly leaves the inner loops."""
    if function := function_of(op):
        name = "exp" if isinstance(op, CustomOp) else function
        return 0 if op.operands[-1].type == index else _PRICES.get(name, 1)
    inner = sum(price(child, analysis) for block in blocks_of(op) for child in block.ops)
    if isinstance(op, tix.InnerLoop):
        return inner * iterations(op, analysis)
    if isinstance(op, tix.PrefixOp):
        return inner * _MERGES_PER_PREFIX
    return inner * TYPICAL_SIZE if op.name == "scf.for" else inner + isinstance(op, tix.LoadOp)
