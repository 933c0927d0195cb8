"""From inactive lanes to explicit masks."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects.tile.builder import functions_with_kernels
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.tile.masks import make_masks_explicit


@dataclass(frozen=True)
class InferMasks(ModulePass):
    """Gives each access the masks of the ranges and checks that its index depends on, and of its guards.

    - `%i = tile.range %a to %b` => `%i = %a + tile.lanes`, with the mask `%i < %b`.
    - `tile.load %x[f(%i)]` => `tile.load %x[f(%i)] mask (%i < %b)`, also when `f` loads from memory.
      A scalar index depends on no range.
    - `tile.guard %c { ... }` => its body, with `%c` in every mask.
    - `tile.check %p < %n` => `tile.assert`, and a mask on the accesses through `%p`.
    - `tile.pad %v with %identity` => `select(mask, %v, %identity)`, or the `fill` of the load of `%v`.
    - `select(%c, tile.load mask %c, %constant)` => `tile.load mask %c fill %constant`
    - A mask that is proved true in every lane, for every configuration, goes.
    """

    name = "infer-masks"
    contract = Contract(Stage.TILE)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function, kernels in functions_with_kernels(op):
            make_masks_explicit(function, kernels)
