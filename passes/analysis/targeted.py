"""Passes that take a target as an option."""

from collections.abc import Callable
from typing import ClassVar, Literal

from xdsl.passes import ModulePass

from tilewright.errors import Error
from tilewright.targets.cpu import ISAS, SCALAR, Cpu
from tilewright.targets.gpu import ANY_GPU, Gpu
from tilewright.targets.names import target_of_kind
from tilewright.targets.target import Target


def _pin(pass_: ModulePass, target: str, kind: type[Target]) -> None:
    try:
        object.__setattr__(pass_, "target", target_of_kind(target, kind).name)
    except Error as error:
        raise ValueError(error.message) from None


class TargetedPass(ModulePass):
    """Reads `cpu` or `gpu` from the machine as it is made, so its options alone decide what it does."""

    kind: ClassVar[type[Target]] = Target
    target: str

    def __post_init__(self) -> None:
        _pin(self, self.target, self.kind)


def choose_cpu(target: str, simdlen: int | None, report: Callable[[str], None] | None = None) -> Cpu:
    """With the ISA that `simdlen` selects. A width that it lacks turns SIMD off, and `report` is told so."""
    cpu = target_of_kind(target, Cpu)
    if simdlen is None:
        return cpu
    available = {isa.bits: isa for isa in (*ISAS.values(), cpu.isa) if isa.bits and cpu.isa.runs(isa)}
    if simdlen > 1 and simdlen not in available and report is not None:
        widths = " and ".join(map(str, available)) or "none"
        report(f"SIMD is off: {cpu.isa.name} has no {simdlen}-bit vectors (it has {widths})")
    return cpu.narrowed(available.get(simdlen, SCALAR))


class CpuPass(TargetedPass):
    kind = Cpu
    simdlen: int | None

    def cpu(self, report: Callable[[str], None] | None = None) -> Cpu:
        return choose_cpu(self.target, self.simdlen, report)


class GpuPass(TargetedPass):
    kind = Gpu

    def gpu(self) -> Gpu:
        return target_of_kind(self.target, Gpu)


class DevicePass(ModulePass):
    """For either kind of `device`. Only a GPU's facts matter to it."""

    device: Literal["cpu", "gpu"]
    target: str | None

    def __post_init__(self) -> None:
        if self.target is not None:
            if self.device != "gpu":
                raise ValueError("the option target needs device=gpu")
            _pin(self, self.target, Gpu)

    def gpu(self) -> Gpu | None:
        return target_of_kind(self.target or ANY_GPU.name, Gpu) if self.device == "gpu" else None
