"""What a record calls the device at hand, and how a call is timed on it."""

import itertools
import os
import platform
import statistics
import time
from collections.abc import Callable
from contextlib import suppress

from tilewright.errors import Error
from tilewright.targets.cpu import Cpu
from tilewright.targets.gpu import Gpu
from tilewright.targets.host import cpu_info
from tilewright.targets.names import is_known, target_of_kind

Timer = Callable[[Callable[[], object]], float]
"""Gives the seconds that one call takes."""

_SAMPLE_SECONDS = 0.005


def device_name(target: str, simdlen: int | None, emulate: bool) -> str:
    if emulate:
        return f"emulated {target}"
    if is_known(target, Gpu):
        from tilewright.runtime.gpu import require_gpu

        return str(require_gpu().cuda.get_device_name())
    isa = target_of_kind(target, Cpu).isa.name + f" at {simdlen} bits" * (simdlen is not None)
    processor = " ".join(cpu_info("model name").split()) or platform.machine()
    return f"{processor}, {isa}, {_threads()} threads"


def _threads() -> int:
    with suppress(ValueError):
        return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0])
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def timer_for(target: str, emulate: bool) -> Timer:
    if emulate:
        raise Error("cannot tune under emulation, whose times say nothing about the hardware")
    return _time_on_gpu if is_known(target, Gpu) else _time_on_cpu


def _time_on_cpu(call: Callable[[], object]) -> float:
    call()
    times = [time.perf_counter()]
    while times[-1] - times[0] < _SAMPLE_SECONDS:
        call()
        times.append(time.perf_counter())
    return statistics.median(end - start for start, end in itertools.pairwise(times))


def _time_on_gpu(call: Callable[[], object]) -> float:
    from triton.testing import do_bench

    return float(do_bench(call, warmup=1, rep=1000 * _SAMPLE_SECONDS, return_mode="median")) / 1000
