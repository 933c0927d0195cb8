"""Row passes and column sums of one matrix in one read, as in the backward pass of a normalisation."""

from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import unscheduled_functions
from tilewright.passes.analysis.plain import plain_kernels
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.common.share_rows.in_cache import has_enough_chunks, share_in_cache
from tilewright.passes.common.share_rows.in_registers import share_in_registers
from tilewright.passes.common.share_rows.pairs import is_row_kernel, pair_for
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import builder_for


@dataclass(frozen=True)
class ShareRows(ModulePass):
    """Lets a kernel over rows also accumulate the chunks of a column reduction. Changes the rounding of sums.

    - `kernel(i) { r = reduce j; for j { store f(r) } }` and `kernel(c, j) { reduce i in chunk c { g } }`
      => `kernel(c, part, j) { reduce i in that part { r = reduce j; store f(r); g } }`, and the second
      kernel merges the parts.

    The new kernel gets lanes for a whole row, so `r` is computed once. The rows must fit in registers.

    Options:
    - `device`: with `cpu` the result is `kernel(c) { for i in chunk c { ... }; for j { reduce i { g } } }`,
      whose second read finds the chunk in the cache. That keeps the rounding.
    """

    name = "share-rows"
    contract = Contract(Stage.TENSORS)
    changes_rounding = True
    device: Literal["cpu", "gpu"] = "gpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        share = share_in_cache if self.device == "cpu" else share_in_registers
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            by_rows = [
                kernel for kernel in plain_kernels(function, analysis) if is_row_kernel(kernel, analysis)
            ]
            for columns in plain_kernels(function, analysis):
                if columns.parent is None or (
                    self.device == "cpu" and not has_enough_chunks(columns, analysis)
                ):
                    continue
                if (pair := pair_for(columns, by_rows, analysis)) is not None:
                    by_rows.remove(pair.rows)
                    share(pair, analysis, builder.before(columns))
            remove_dead_code(function.body.block)
