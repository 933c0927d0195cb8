"""The jobs of `jobs.py` by the wall clock, beside eager, Inductor and tuned libraries."""

import argparse
import contextlib
import functools
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from math import nan
from typing import Any

import timing
from report import MEAN, Table, add_record_option, cells, mean_cells

CONTENDERS = ("Tilewright", "eager", "Inductor", "Inductor's best")
BESIDE_ATTENTION = ("Our own kernels", "FlexAttention", "Best SDPA")


def step(function: Callable[..., Any], job: Any) -> list[Any]:
    """The results, and then the gradients if the job trains."""
    import torch

    with torch.set_grad_enabled(job.trains):
        results = torch.utils._pytree.tree_leaves(function(*job.args))
        if not job.trains:
            return results
        leaves = [x for x in (*job.args, *(job.model.parameters() if job.model else ())) if x.requires_grad]
        seeds = [result.detach() if result.ndim else torch.ones_like(result) for result in results]
        return [*seeds, *torch.autograd.grad(results, leaves, seeds)]


def contenders(job: Any, gpu: bool) -> dict[str, Callable[[], list[Any]]]:
    """Inductor's best has CUDA graphs on a GPU, and frozen weights on a CPU."""
    from torch._inductor import config

    compiled = functools.partial(timing.compiled, lambda *arguments: job.fn(*arguments), fullgraph=False)
    best = compiled(mode="reduce-overhead" if gpu else "default")
    functions = [
        compiled(backend="tilewright"),
        job.fn,
        compiled(),
        best if gpu or job.trains else config.patch(freezing=True)(best),
    ]
    named = dict(zip(CONTENDERS, functions, strict=True)) | job.libraries
    if not gpu and not job.trains and not job.libraries:
        named["frozen"] = compiled(backend="tilewright", options={"frozen": True})
    if job.libraries:
        named["own"] = compiled(backend="tilewright", options={"products": "own"})
    return {name: functools.partial(step, function, job) for name, function in named.items()}


def check(ours: list[Any], eagers: list[Any], job: Any) -> None:
    import torch

    actual, expected = (torch.cat([x.flatten().float() for x in side]) for side in (ours, eagers))
    error = (
        abs(actual.norm() / expected.norm() - 1)
        if job.random
        else (actual - expected).norm() / expected.norm()
    )
    allowed = 0.25 if job.random else 0.05 if eagers[0].itemsize == 2 else 1e-4
    assert error <= allowed, f"the results are off by {error:.1e}"


def milliseconds(call: Callable[[], object], wait: Callable[[], None]) -> float:
    def timed(count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return (time.perf_counter() - start) / count

    return 1e3 * timed(max(1, min(200, int(0.05 / timed(1)))))


def measure(name: str, gpu: bool, ready: Any, turn: Any) -> tuple[dict[str, float], list[float]]:
    """The times. On a GPU also our peak memory, what our graphs keep besides, and Inductor's peak."""
    timing.prepare("cuda" if gpu else "cpu")
    import torch
    from jobs import JOBS
    from workloads import Setting

    from tilewright.runtime.cuda_graphs import bytes_kept

    try:
        torch.manual_seed(0)
        job = JOBS[name][1](Setting(gpu=gpu, device="cuda" if gpu else "cpu"))
        calls = contenders(job, gpu)
        for call in [*calls.values()] * 4:
            call()
        for ours in calls.keys() & {"Tilewright", "own", "frozen"}:
            check(calls[ours](), calls["eager"](), job)
        torch.cuda.empty_cache()
    finally:
        ready.wait()
    with turn:
        wait = torch.cuda.synchronize if gpu else lambda: None
        rounds = [
            {key: milliseconds(call, wait) for key, call in calls.items()} for _ in range(timing.ROUNDS)
        ]
        peak = timing.peak_bytes_on_gpu
        peaks = [peak(calls["Tilewright"]), bytes_kept(), peak(calls["Inductor"])] if gpu else []
    return {key: statistics.median(times[key] for times in rounds) for key in calls}, [n / 1e6 for n in peaks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument(
        "--only", nargs="*", default=["decoder", "encoder", "training"], metavar="JOB_OR_GROUP"
    )
    parser.add_argument(
        "--together", action="store_true", help="compile all jobs at once, and time them in turn"
    )
    add_record_option(parser)
    options, spawn = parser.parse_args(), multiprocessing.get_context("spawn")
    from jobs import JOBS

    names = [name for name, (group, _) in JOBS.items() if {name, group} & set(options.only)]
    if not names:
        parser.error(f"no job or group is named {' or '.join(options.only)}")
    gpu, count = options.device == "cuda", len(names) if options.together else 1
    has_libraries = any(JOBS[name][0] == "attention" for name in names)
    has_frozen = not gpu and not has_libraries
    columns = (*CONTENDERS, *BESIDE_ATTENTION * has_libraries, *["Ours, frozen"] * has_frozen)
    heads = [f"{name} (ms)" for name in columns]
    memory = ["Peak (MB)", "Kept for graphs (MB)", "Inductor's peak (MB)"] * gpu
    table, ratios = Table(["Job", *heads, "Speedup over defaults", "Speedup over all", *memory]), []
    with contextlib.ExitStack() as stack:
        manager = stack.enter_context(spawn.Manager())
        pool = stack.enter_context(ProcessPoolExecutor(count, spawn, max_tasks_per_child=1))
        run = functools.partial(measure, gpu=gpu, ready=manager.Barrier(count), turn=manager.Lock())
        for name, (times, peaks) in zip(names, pool.map(run, names), strict=True):
            own, frozen = times.pop("own", nan), times.pop("frozen", nan)
            ours, eager, inductor, best, *libraries = times.values()
            fastest = min(eager, inductor, *libraries)
            ratios.append([fastest / ours, min(fastest, best) / (frozen if frozen < ours else ours)])
            sdpa = min((times[key] for key in times.keys() & {"sdpa", "cudnn"}), default=nan)
            shown = [ours, eager, inductor, best, *[own, times.get("flex", nan), sdpa] * has_libraries]
            shown += [frozen] * has_frozen
            table.add([name, *cells(shown, 2 if gpu else 1), *cells(ratios[-1], 2), *cells(peaks, 0)])
    table.add([MEAN, *[""] * len(heads), *mean_cells(zip(*ratios, strict=True)), *[""] * len(memory)])
    table.record(options.record, gpu)


if __name__ == "__main__":
    main()
