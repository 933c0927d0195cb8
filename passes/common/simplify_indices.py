"""Index arithmetic in its simplest form."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.edits.indices import simplify_indices


@dataclass(frozen=True)
class SimplifyIndices(ModulePass):
    """Rewrites the indices, extents and guards of `tix` kernels, using the range of each axis.

    - `(i * 4 + j) floordiv 4` => `i` and `(i * 4 + j) mod 4` => `j`, where `j < 4`; also for dynamic sizes.
    - `n == 1 ? 0 : i` => `i`, where `i < n`. Sizes that a host assert equates are the same size.
    - A comparison that ranges and enclosing guards decide => a constant; its `scf.if` => one branch.
    - A `tix.check` or `cf.assert` that cannot fail goes.
    - `fptosi(sitofp(i) * 0.5)` => `i floordiv 2`, where the floats are exact.
    """

    name = "simplify-indices"
    contract = Contract(Stage.TIX)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        simplify_indices(op)
