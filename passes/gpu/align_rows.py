"""Wide accesses for long rows of odd length."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.contractions import contractions_in
from tilewright.passes.analysis.nests import unscheduled_functions
from tilewright.passes.analysis.occupancy import REGISTER_ROW
from tilewright.passes.analysis.plain import plain_kernels
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import nested_ops
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import builder_for
from tilewright.passes.gpu.row_groups import group_size, peel, streams


@dataclass(frozen=True)
class AlignRows(ModulePass):
    """Separates the ends of a long row from its middle, where a GPU can then access 16 bytes at a time.

    - `for j < 50257 { x[i, j] }` => a loop from the row's first 16-byte boundary to its last, and a short one
      over the rest. The two results of a reduction are merged, which changes the rounding of sums.

    Rows that fit in registers stay whole, and so do those of unknown length.
    """

    name = "align-rows"
    contract = Contract(Stage.TENSORS)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in plain_kernels(function, analysis):
                if contractions_in(kernel, analysis):
                    continue
                for loop in nested_ops(kernel, tix.Loop):
                    moving = streams(loop, analysis)
                    if moving and analysis.expr(loop.extents[0]).range[0] > REGISTER_ROW:
                        peel(loop, group_size(moving), analysis, builder)
            remove_dead_code(function.body.block)
