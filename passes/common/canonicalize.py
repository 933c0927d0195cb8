"""Exact local simplifications."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.edits.folding import fold_scalars
from tilewright.passes.edits.patterns import plugged_patterns


@dataclass(frozen=True)
class Canonicalize(ModulePass):
    """Folds constants and identities of scalars, and gathers the constants at the top of the function.

    - `truncf(1e-5 : f64)` => `1e-5 : f32`; `x * 1.0`, `x + -0.0`, `max(x, -inf)` => `x`, but not `x + 0.0`.
    - `x / 4.0` => `x * 0.25`, for powers of two only.
    - `extf(tix.narrow(x))` => `x`, if nothing else uses the rounded value. This is the one rule that changes
      rounding; `extf(truncf(x))` stays.
    - A math function of a constant stays, since a target's own may differ from ours in the last bit.
    - `sitofp(extui(x))` => `uitofp(x)`, and likewise for `extsi`.
    - `select` and `scf.if` on a constant => one side. A load from `tix.empty` => 0.
    - An op that [a pattern of your own](extending.md#patterns) matches => what that makes of it.
    """

    name = "canonicalize"
    contract = Contract(Stage.ANY)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        fold_scalars(op, plugged_patterns())
