"""Whole models through `torch.compile`, beside eager and Inductor: inference, first call and peak memory."""

import argparse
import ctypes
import functools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

from report import Table, add_record_option
from timing import compiled, microseconds, peak_bytes_on_gpu, prepare

CONTENDERS = ("tilewright", "inductor", "eager")


class HeapStatistics(ctypes.Structure):
    _fields_ = (("fields", ctypes.c_size_t * 10),)


def load(name: str, options: argparse.Namespace) -> tuple[Any, Any]:
    import networks
    import torch

    torch.set_grad_enabled(False)
    model, inputs = networks.make(name, options.batch)
    return model.to(options.device), inputs.to(options.device)


def run_by(contender: str, model: Any) -> Callable[..., Any]:
    if contender == "eager":
        return model
    settings = {"options": {"strict": True}} if contender == "tilewright" else {}
    return compiled(lambda inputs: model(inputs), backend=contender, **settings)


def peak_bytes_on_cpu(call: Callable[[], Any]) -> int:
    """How far a call raises the memory in use, its result included."""
    import torch

    # Resident memory would also count pages that the heap has freed and kept, so this samples the allocator.
    statistics_of_heap = ctypes.CDLL(None).mallinfo2
    statistics_of_heap.restype = HeapStatistics

    def in_use() -> int:
        fields = statistics_of_heap().fields
        return fields[4] + fields[7]  # mapped apart, and in the heap

    def repeat() -> None:
        torch.set_grad_enabled(False)
        for _ in range(10):
            call()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(repeat).result()  # A new thread's first calls allocate buffers that stay.
        before = peak = in_use()
        running = pool.submit(repeat)
        while not running.done():
            peak = max(peak, in_use())
    return peak - before


def start_cold(name: str, contender: str, options: argparse.Namespace) -> tuple[float, int]:
    """Seconds for the first call and the peak memory of a later one, in a process of their own."""
    model, inputs = load(name, options)
    start = time.perf_counter()
    call = functools.partial(run_by(contender, model), inputs)
    call().cpu()
    seconds = time.perf_counter() - start
    return seconds, peak_bytes_on_gpu(call) if options.device == "cuda" else peak_bytes_on_cpu(call)


def time_warm(name: str, options: argparse.Namespace) -> dict[str, float]:
    prepare(options.device)
    import torch

    model, inputs = load(name, options)
    calls = {contender: functools.partial(run_by(contender, model), inputs) for contender in CONTENDERS}
    expected = calls["eager"]()
    slack = 5e-3 if options.device == "cuda" else 1e-4  # cuDNN's convolutions use tf32
    torch.testing.assert_close(
        calls["tilewright"](), expected, rtol=slack, atol=slack * expected.abs().max().item()
    )
    return microseconds(calls, options.device == "cuda")


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--only", nargs="*", default=["gpt2", "bert", "llama", "resnet18"], metavar="NAME")
    add_record_option(parser)
    options = parser.parse_args()
    table = Table(
        ["Model", "Tilewright (ms)", "Inductor (ms)", "eager (ms)", "Speedup",
         "First call (s)", "Inductor's (s)",
         "Peak memory (MB)", "Eager's (MB)"]
    )  # fmt: skip
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TMPDIR"] = folder  # Inductor keeps its precompiled headers there.
            for system in ("TORCHINDUCTOR", "TRITON", "TILEWRIGHT"):
                os.environ[f"{system}_CACHE_DIR"] = f"{folder}/{system}"
            cold = {
                contender: in_new_process(start_cold, name, contender, options) for contender in CONTENDERS
            }
            ours, *peers = in_new_process(time_warm, name, options).values()
        figures = [f"{value / 1e3:.1f}" for value in (ours, *peers)] + [f"{min(peers) / ours:.2f}"]
        figures += [f"{cold[contender][0]:.1f}" for contender in ("tilewright", "inductor")]
        table.add(
            [name, *figures, *(f"{cold[contender][1] / 1e6:.1f}" for contender in ("tilewright", "eager"))]
        )
    table.record(options.record, options.device == "cuda")


if __name__ == "__main__":
    main()
