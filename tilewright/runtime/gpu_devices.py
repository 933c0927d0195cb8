"""Which GPUs can run emitted Triton, and which of them lack something that a program uses."""

from typing import Any

from tilewright.emitted import Emitted
from tilewright.errors import Error
from tilewright.targets.gpu import OLDEST


def refuse_rocm(is_rocm: bool) -> None:
    if is_rocm:
        raise Error("the target cuda needs an NVIDIA GPU, and does not support ROCm")


def check_capability(emitted: Emitted, name: str, capability: int) -> None:
    if capability < OLDEST:
        raise Error(f"the target cuda needs sm_{OLDEST} (Turing) or newer, and {name} is sm_{capability}")
    for need in emitted.needs:
        if capability < need.capability:
            problem = f"{need.feature} need sm_{need.capability} or newer, and {name} is sm_{capability}"
            raise Error(problem, need.location)


def check_torch_device(emitted: Emitted, torch: Any, device: int) -> None:
    major, minor = torch.cuda.get_device_capability(device)
    check_capability(emitted, torch.cuda.get_device_name(device), 10 * major + minor)


def check_jax_device(emitted: Emitted, device: Any) -> None:
    """For the device that jax-triton compiles for."""
    refuse_rocm("rocm" in device.client.platform_version.lower())
    major, minor = map(int, device.compute_capability.split("."))
    check_capability(emitted, device.device_kind, 10 * major + minor)
