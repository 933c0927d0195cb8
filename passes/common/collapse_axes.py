"""Loop nests that follow memory."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import unscheduled_functions
from tilewright.passes.analysis.plain import plain_kernels
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import builder_for
from tilewright.passes.edits.shaping import Shaper


@dataclass(frozen=True)
class CollapseAxes(ModulePass):
    """Gives each `tix` loop as few axes as its accesses allow, with the one of shortest stride last.

    - `kernel(i) { for j {...} }` => `kernel(i, j) {...}` when nothing else in it loops, stores or reads
      what the loop stores, and no check would be lost if the loop were empty.
    - `(k < 12) { x[k mod 4] }` => `(a < 3, b < 4) { x[b] }`, so that no offset needs a division.
    - Axes are sorted by falling stride, that of the stores first. Small inputs do not count.
    - `(i < m, j < n)` => `(k < m * n)` when every offset has the form `(i * n + j) * stride + rest`.
    - A `tix.scan` keeps its axis, and the axes around a `tix.scatter` without a combiner keep their order.
    """

    name = "collapse-axes"
    contract = Contract(Stage.TENSORS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis = IndexAnalysis.for_function(function.body.block)
            shaper = Shaper(analysis, builder_for(function))
            for kernel in plain_kernels(function, analysis):
                shaper.shape(kernel)
            remove_dead_code(function.body.block)
