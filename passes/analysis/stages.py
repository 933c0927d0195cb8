"""How far a module has been lowered, and what a pass says about that."""

import enum
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.func import FuncOp

from tilewright.passes.analysis.nests import has_lanes
from tilewright.passes.analysis.walks import functions, host_ops, kernels


class Stage(enum.Flag):
    UPSTREAM = enum.auto()
    TENSORS = enum.auto()
    SCHEDULED = enum.auto()
    BUFFERS = enum.auto()
    VEC = enum.auto()
    TILE = enum.auto()
    TIX = TENSORS | SCHEDULED | BUFFERS
    ANY = UPSTREAM | TIX | VEC | TILE

    def __str__(self) -> str:
        if self not in _NAMES and Stage.TIX in self:
            return f"{Stage.TIX} or {self & ~Stage.TIX}"
        return _NAMES.get(self) or " or ".join(_NAMES[stage] for stage in self)


_NAMES = {
    Stage.UPSTREAM: "upstream ops on tensors",
    Stage.TENSORS: "unscheduled tix on tensors",
    Stage.SCHEDULED: "scheduled tix on tensors",
    Stage.BUFFERS: "tix on buffers",
    Stage.VEC: "vec",
    Stage.TILE: "tile",
    Stage.TIX: "tix",
    Stage.ANY: "any stage",
}


@dataclass(frozen=True)
class Contract:
    """The class attribute `contract` of each of our passes."""

    acts_on: Stage
    leaves: Stage | None = None
    """`None` if it leaves the stage that it finds."""
    prerequisites: tuple[str, ...] = ()
    """Passes that must have run, in this order. Each does nothing when it runs again."""
    brings_source_ops: bool = False
    """Whether its result may need the prerequisites of later passes again."""


def stages_in(module: ModuleOp) -> Stage:
    """Empty if the module only passes scalars or arguments on."""
    found = Stage(0)
    for function in functions(module):
        found |= _stage_of_kernels(function)
        for op in host_ops(function.body.block):
            dialect = op.name.partition(".")[0]
            if dialect in ("vec", "tile"):
                found |= Stage.VEC if dialect == "vec" else Stage.TILE
            elif op.name == "tix.sort":
                found |= Stage.TENSORS
            elif dialect not in ("tix", "scf") and any(isinstance(t, TensorType) for t in op.result_types):
                found |= Stage.UPSTREAM
    return found


def _stage_of_kernels(function: FuncOp) -> Stage:
    if not (own := kernels(function)):
        return Stage(0)
    if not any(kernel.results for kernel in own):
        return Stage.BUFFERS
    return Stage.SCHEDULED if any(map(has_lanes, own)) else Stage.TENSORS
