"""A cheaper `erf` inside ops whose results are half precision."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects.common.scalar import ROUNDINGS, function_of, is_float, is_half
from tilewright.dialects.common.schedules import APPROXIMATE
from tilewright.passes.analysis.nests import unscheduled_functions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import kernels

_DISCONTINUOUS = ROUNDINGS | {"remf", "bitcast"}


@dataclass(frozen=True)
class RelaxPrecision(ModulePass):
    """Lets an f32 `erf` on a GPU be off by 2e-7, and by 3e-5 of its value, if its kernel makes a half of it.

    - `narrow(erf(%a) * %c)` => `narrow(erf(%a) {approximate} * %c)`

    This changes rounding. A result that is compared, rounded to an integer, reduced or stored as f32 stays.
    `lower` runs it ahead of `fuse`, so that the choice follows an op into every kernel.
    """

    name = "relax-precision"
    contract = Contract(Stage.TENSORS)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in (kernel for function in unscheduled_functions(op) for kernel in kernels(function)):
            exact: set[SSAValue] = set()
            for inner in kernel.walk(reverse=True):
                function = function_of(inner)
                smooth = function not in (None, *_DISCONTINUOUS) and is_float(inner.results[0].type)
                if not smooth or (inner.results[0] in exact and not is_half(inner.results[0].type)):
                    exact.update(inner.operands)
                elif function == "erf" and inner.results[0].type == f32:
                    APPROXIMATE.set(inner, True)
