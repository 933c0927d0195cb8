"""The knob of a tile kernel that lists several configurations."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.diagnostics import sink_of
from tilewright.dialects import tile
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.edits.knobs import all_kernels, choose, report_unused
from tilewright.passes.tile.configurations import with_configurations


@dataclass(frozen=True)
class ChooseConfigs(ModulePass):
    """Leaves a kernel that `apply-tuning` has numbered with one of its `configs`.

    - `config=2` and `configs [a, b, c] fit B to %n` => `configs [b]`. This changes the rounding of sums.

    The default is 1, or 0 for a kernel whose launcher picks by `fit`.
    """

    name = "choose-configs"
    contract = Contract(Stage.TILE)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in all_kernels(op):
            if isinstance(kernel, tile.KernelOp) and len(listed := kernel.configurations) > 1:
                default = int(kernel.fit_size is None)
                if (chosen := choose(kernel, "config", default, range(1, len(listed) + 1))) != default:
                    kernel = with_configurations(kernel, [listed[chosen - 1]], None)
            report_unused(kernel, sink_of(ctx))
