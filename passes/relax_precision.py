"""Cheaper division, square roots and `erf` where the stored type cannot show the difference."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr, f32
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tile
from tilewright.dialects.scalar import ROUNDINGS, element_type, function_of, is_float, is_half

_DISCONTINUOUS = ROUNDINGS | {"remf", "bitcast"}


@dataclass(frozen=True)
class RelaxPrecision(ModulePass):
    """Lets an f32 division or square root be off by 2 ulp if its result only ends up as f16 or bf16.

    - `narrow(divf(%a, %b) * %c)` => `narrow(divf(%a, %b) {approximate} * %c)`
    - `erf` likewise, which may then be off by 2e-7, and by 3e-5 of its value.

    This changes rounding. A result that is compared, rounded to an integer, reduced or stored as f32 stays.
    """

    name = "relax-precision"
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in tile.kernels_in(op):
            exact: set[SSAValue] = set()
            for inner in reversed(list(kernel.walk())):
                function = function_of(inner)
                smooth = isinstance(inner, tile.Rearrangement) or (
                    function is not None
                    and function not in _DISCONTINUOUS
                    and is_float(inner.results[0].type)
                )
                if not smooth or (inner.results[0] in exact and not is_half(inner.results[0].type)):
                    exact.update(inner.operands)
                elif function in ("divf", "sqrt", "erf") and element_type(inner.results[0].type) == f32:
                    inner.attributes[tile.APPROXIMATE] = UnitAttr()
