"""Cheaper functions, where half precision hides the difference."""

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import (
    ROUNDINGS,
    constant_of,
    definition,
    function_of,
    is_float,
    is_half,
)
from tilewright.dialects.common.schedules import APPROXIMATE, CHAIN
from tilewright.passes.analysis.nests import unscheduled_functions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import kernels
from tilewright.passes.edits.rewriting import replace

_DISCONTINUOUS = ROUNDINGS | {"remf", "bitcast"}


@dataclass(frozen=True)
class RelaxPrecision(ModulePass):
    """Lets an f32 `erf` on a GPU be off by 2e-7, and by 3e-5 of its value, if its kernel makes a half of it.

    - `narrow(erf(%a) * %c)` => `narrow(erf(%a) {approximate} * %c)`
    - In a chain, `tanh(extf(narrow(%s)) / %c)` => `tanh(extf(narrow(%s)) * (1 / %c)) {approximate}`. Its
      error of 2^-11 is no more than the rounding of `%s` allows.

    This changes rounding. A result that is compared, rounded to an integer, reduced or stored as f32 stays.
    `lower` runs it ahead of `fuse`, so that the choice follows an op into every kernel.
    """

    name = "relax-precision"
    contract = Contract(Stage.TENSORS)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in (kernel for function in unscheduled_functions(op) for kernel in kernels(function)):
            if CHAIN.of(kernel):
                _relax_caps(kernel)
            exact: set[SSAValue] = set()
            for inner in kernel.walk(reverse=True):
                function = function_of(inner)
                smooth = function not in (None, *_DISCONTINUOUS) and is_float(inner.results[0].type)
                if not smooth or (inner.results[0] in exact and not is_half(inner.results[0].type)):
                    exact.update(inner.operands)
                elif function == "erf" and inner.results[0].type == f32:
                    APPROXIMATE.set(inner, True)


def _relax_caps(kernel: Operation) -> None:
    for cap in [op for op in kernel.walk() if function_of(op) == "tanh" and op.result_types == (f32,)]:
        value, divisions = cap.operands[0], []
        while (step := definition(value))[0] in ("mulf", "divf") and (factor := constant_of(step[1][1])):
            if step[0] == "divf" and 2**-20 < abs(factor) < 2**20:
                divisions.append((cast(Operation, value.owner), 1 / factor))
            value = step[1][0]
        if step[0] == "extf" and definition(step[1][0])[0] == "narrow":
            APPROXIMATE.set(cap, True)
            for division, inverse in divisions:
                build = Builder.ahead_of(division)
                replace(division, [build.apply("mulf", division.operands[0], build.constant(inverse, f32))])
