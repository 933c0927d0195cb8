"""How every benchmark checks and times. `docs/performance.md` describes the method."""

import ctypes
import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

TARGETS = ("cpu", "avx2", "avx512", "cuda")
ROUNDS = 7
Call = Callable[[], object]


def prepare(target: str, threads: int | None = None) -> None:
    """Call this before importing torch."""
    if threads is not None:
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)
    if target in ("avx2", "avx512"):
        # PyTorch reads this on import, and holds both eager and Inductor to it.
        os.environ["ATEN_CPU_CAPABILITY"] = target
    if target == "avx2":
        os.environ["MKL_ENABLE_INSTRUCTIONS"] = os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    # Freed memory stays in the heap (M_MMAP_MAX, M_TRIM_THRESHOLD), so that nobody's time is page faults.
    ctypes.CDLL(None).mallopt(-4, 0)
    ctypes.CDLL(None).mallopt(-1, 2**31 - 1)


def compiled(
    function: Any, dynamic: bool = False, fullgraph: bool = True, **settings: Any
) -> Callable[..., Any]:
    import torch

    # Dynamo caches by code object, so each contender needs one of its own.
    twin = type(function)(function.__code__.replace(), function.__globals__, closure=function.__closure__)
    return torch.compile(twin, fullgraph=fullgraph, dynamic=dynamic, **settings)


def time_on_cpu(call: Call) -> float:
    call()
    seconds: list[float] = []
    while len(seconds) < 3 or sum(seconds) < 0.04:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def time_on_gpu(call: Call) -> float:
    from triton.testing import do_bench

    return float(do_bench(call, warmup=3, rep=15, return_mode="median")) / 1e3


def peak_bytes_on_gpu(call: Call) -> int:
    """How far a call raises the memory in use, its result included."""
    import torch

    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before


def tensors(results: Any) -> Sequence[Any]:
    return results if isinstance(results, tuple) else (results,)


def check(program: Callable[..., Any], function: Callable[..., Any], arguments: Sequence[Any]) -> None:
    """A wrong kernel has no time worth reporting: compares with the same function in float64."""
    import torch

    exact = function(*(a.double() if a.is_floating_point() else a for a in arguments))
    for actual, expected in zip(tensors(program(*arguments)), tensors(exact), strict=True):
        share = {torch.bfloat16: 2e-2, torch.float32: 2e-5}.get(actual.dtype, 0.0)
        typical = expected.double().square().mean().sqrt().item()
        torch.testing.assert_close(actual.double(), expected.double(), rtol=share, atol=share * typical)


def microseconds(calls: Mapping[str, Call], gpu: bool) -> dict[str, float]:
    """The contenders take turns, so that a slow spell of the machine touches all of them."""
    timer = time_on_gpu if gpu else time_on_cpu
    rounds = [{key: timer(call) for key, call in calls.items()} for _ in range(ROUNDS)]
    return {key: 1e6 * statistics.median(times[key] for times in rounds) for key in calls}
