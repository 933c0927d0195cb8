"""What this machine's CPU can run."""

import functools
import platform
import sys

ISA_FEATURES = {
    "scalar": (),
    "avx2": ("avx2", "fma", "f16c"),
    "avx512": ("avx2", "fma", "f16c", "avx512f", "avx512dq", "avx512bw", "avx512vl"),
}
"""From the plainest ISA to the best. Each feature is also the name of a compiler's `-m` flag."""


@functools.cache
def cpu_features() -> frozenset[str]:
    """The x86 features that both the CPU and the operating system support."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return frozenset()
    try:
        if sys.platform == "darwin":
            import subprocess

            query = ["sysctl", "-n", "machdep.cpu.features", "machdep.cpu.leaf7_features"]
            return frozenset(subprocess.run(query, capture_output=True, text=True).stdout.lower().split())
        with open("/proc/cpuinfo", encoding="ascii", errors="replace") as lines:
            return frozenset(next((line for line in lines if line.startswith("flags")), "").split())
    except OSError:
        return frozenset()


def host_isas() -> tuple[str, ...]:
    """The ISAs that run here, with the best one last."""
    return tuple(isa for isa, features in ISA_FEATURES.items() if cpu_features().issuperset(features))


def best_isa() -> str:
    return host_isas()[-1]
