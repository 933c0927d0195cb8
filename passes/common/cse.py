"""Common subexpression elimination."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects.common.nodes import blocks_of
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.edits.duplicates import eliminate


@dataclass(frozen=True)
class CSE(ModulePass):
    """Merges ops that compute the same value, and removes those whose results are unused.

    - `a = f(x); b = f(x)` => `a = f(x)`, also with the operands of a commutative function exchanged.
    - An inner region reuses outer values, never the reverse, and sibling regions share nothing.
    - Loads merge unless a store that may alias can run between them, in an enclosing loop too.
    - A repeated `tix.check` or `cf.assert` goes, since the first has already failed or passed.
    - Ops with regions merge when their bodies match, types included.
    """

    name = "cse"
    contract = Contract(Stage.ANY)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            for block in blocks_of(function):
                eliminate(block)
