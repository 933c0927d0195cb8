"""Reads the facts of this machine's CPU and GPU."""

import ctypes
import functools
import platform
import sys

from tilewright.errors import Error
from tilewright.targets.cpu import CPUS, ISAS, Cpu, caches_within
from tilewright.targets.gpu import CARDS, OLDEST, Gpu

_CACHES = "/sys/devices/system/cpu/cpu0/cache"
_CUDA_DRIVER = "libcuda.so.1"
# Of the driver's CUdevice_attribute.
_MAJOR, _MINOR = 75, 76
_GPU_FACTS = {"shared_bytes": 97, "multiprocessors": 16, "l2_bytes": 38}


@functools.cache
def cpu_features() -> frozenset[str]:
    """The features that both the CPU and the operating system support."""
    if platform.machine().lower() in ("aarch64", "arm64"):
        return frozenset(["asimd", *cpu_info("Features").split()])
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return frozenset()
    if sys.platform != "darwin":
        return frozenset(cpu_info("flags").split())
    import subprocess  # It is slow to import, and only macOS needs it.

    query = ["sysctl", "-n", "machdep.cpu.features", "machdep.cpu.leaf7_features"]
    try:
        return frozenset(subprocess.run(query, capture_output=True, text=True).stdout.lower().split())
    except OSError:
        return frozenset()


@functools.cache
def is_intel() -> bool:
    """It is taken to be, unless Linux says otherwise."""
    return "AuthenticAMD" not in cpu_info("vendor_id")


def cpu_info(name: str) -> str:
    """What Linux gives as this field of the first processor, or else nothing."""
    try:
        with open("/proc/cpuinfo", encoding="ascii", errors="replace") as lines:
            return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), "")
    except OSError:
        return ""


def host_isas() -> tuple[str, ...]:
    """The ISAs that run here, with the best one last."""
    return tuple(name for name, isa in ISAS.items() if cpu_features().issuperset(isa.features))


def best_isa() -> str:
    return host_isas()[-1]


@functools.cache
def this_cpu() -> Cpu:
    """Its cores are left out, since a process may run on any number of them."""
    usual = CPUS[best_isa()]
    sizes = _data_caches()
    units = {fact: rate for fact, feature, rate in usual.isa.matrix_units if feature in cpu_features()}
    caches = caches_within(usual.isa, sizes.get(1, usual.l1_bytes), sizes.get(2, usual.l2_bytes))
    return usual.with_facts(caches | units)


def _data_caches() -> dict[int, int]:
    """The bytes at each level, where Linux gives a plausible number. Virtual machines may not."""

    def read(index: int, name: str) -> str:
        with open(f"{_CACHES}/index{index}/{name}", "rb", buffering=0) as file:
            return file.read().decode("ascii").strip()

    sizes = {}
    for index in range(3):
        try:
            if read(index, "type") != "Instruction":
                sizes[int(read(index, "level"))] = int(read(index, "size").removesuffix("K")) << 10
        except (OSError, ValueError):
            continue
    return {level: size for level, size in sizes.items() if size >= 2**14}


def this_gpu() -> Gpu:
    """The card of this thread's CUDA context, or else the first. The driver is asked, and not PyTorch."""
    advice = "choose cuda, or name a card such as sm_90"
    try:
        driver = ctypes.CDLL(_CUDA_DRIVER)
    except OSError:
        raise Error(
            f"the target gpu is read from a GPU, and this machine has no CUDA driver: {advice}"
        ) from None

    def call(function: str, *arguments: object) -> None:
        if status := driver[function](*arguments):
            raise Error(f"the target gpu is read from a GPU, and {function} gave error {status}: {advice}")

    def attribute(number: int) -> int:
        value = ctypes.c_int()
        call("cuDeviceGetAttribute", ctypes.byref(value), number, device)
        return value.value

    device = ctypes.c_int()
    call("cuInit", 0)
    if driver.cuCtxGetDevice(ctypes.byref(device)):
        call("cuDeviceGet", ctypes.byref(device), 0)
    capability = 10 * attribute(_MAJOR) + attribute(_MINOR)
    if capability < OLDEST:
        raise Error(f"the target gpu needs sm_{OLDEST} (Turing) or newer, and this card is sm_{capability}")
    *_, nearest = (card for card in CARDS.values() if card.capability <= capability)
    facts = {fact: attribute(number) for fact, number in _GPU_FACTS.items()}
    return nearest.with_facts({"capability": capability, **facts})
