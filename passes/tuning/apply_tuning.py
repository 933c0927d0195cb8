"""Writes tuning choices into the IR."""

import re
from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.diagnostics import error_at
from tilewright.errors import Error
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.edits.knobs import all_kernels, mark

_CHOICE = re.compile(r"(\d{1,9}):([A-Za-z]\w*)=(\d{1,9})", re.ASCII)


@dataclass(frozen=True)
class ApplyTuning(ModulePass):
    """Numbers the kernels from 0, and gives each the values chosen for its knobs.

    - `choices=0:lanes=32` => `attributes {number = 0, chosen = {lanes = 32}}` on the first kernel

    `block-contractions`, `tune-cpu`, `tune-gpu` and `choose-configs` then list the `candidates` for each
    knob that they have, and follow a choice that is among them.

    Options:
    - `choices`: any number of `KERNEL:KNOB=VALUE`.
    """

    name = "apply-tuning"
    contract = Contract(Stage.TIX | Stage.TILE)
    choices: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels, chosen = all_kernels(op), defaultdict[int, dict[str, int]](dict)
        for choice in self.choices:
            if (match := _CHOICE.fullmatch(choice)) is None:
                raise Error(f"expected a choice such as 0:lanes=32, found '{choice}'")
            if int(match[1]) >= len(kernels):
                raise error_at(op, f"cannot apply '{choice}': the number of kernels is {len(kernels)}")
            chosen[int(match[1])][match[2]] = int(match[3])
        for number, kernel in enumerate(kernels):
            mark(kernel, number, chosen[number])
