"""Drops roundings that cannot change a value."""

from xdsl.ir import Operation

from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import bit_width, definition, function_of
from tilewright.passes.edits.rewriting import replace


def skip_exact_roundings(kernel: Operation) -> None:
    """A half holds any byte. Products for matrix units must have taken their narrow factors by now."""
    for op in [op for op in walk(kernel) if function_of(op) == "extf"]:
        rounding, wide = definition(op.operands[0])
        if rounding in ("truncf", "narrow") and wide[0].type == op.results[0].type:
            conversion, whole = definition(wide[0])
            if conversion in ("sitofp", "uitofp") and bit_width(whole[0].type) <= 8:
                replace(op, wide)
