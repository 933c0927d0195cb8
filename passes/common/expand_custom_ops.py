"""Decomposes the ops of users' dialects that a target cannot spell."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects.common.custom import CustomOp, text_of
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import TargetedPass, choose_cpu
from tilewright.passes.edits.custom_ops import decompose_all
from tilewright.passes.vec.native import vector_text
from tilewright.targets.cpu import Cpu
from tilewright.targets.names import target_named


@dataclass(frozen=True)
class ExpandCustomOps(TargetedPass):
    """Decomposes each [op of your own](extending.md#ops) that has no text for the target.

    An op that has neither is an error. It changes rounding, as far as the op's author does.

    Options:
    - `target`, `simdlen`: as for `lower`.
    """

    name = "expand-custom-ops"
    contract = Contract(Stage.ANY)
    changes_rounding = True
    target: str = "cpu"
    simdlen: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_named(self.target)
        isa = choose_cpu(self.target, self.simdlen).isa if isinstance(target, Cpu) else None

        def has_text(custom: CustomOp) -> bool:
            if isa is not None and "i1" in custom.dtypes:
                return False
            return bool(text_of(custom, target.language) or (isa and vector_text(custom, isa)))

        lack = f"has no decomposition, and no text for {target.language}"
        decompose_all(op, has_text, lack + " (where it cannot take or give i1)" * (isa is not None))
