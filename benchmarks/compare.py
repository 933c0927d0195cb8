"""Times Tilewright beside PyTorch eager and TorchInductor in one run, and prints a Markdown table.

Run it on an idle machine. `docs/performance.md` describes the method.
"""

import argparse
import ctypes
import functools
import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

EXPORTED = Path(__file__).parent / "exported"
ROUNDS = 7
Call = Callable[[], object]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=("cpu", "avx2", "avx512", "cuda"), default="cpu")
    parser.add_argument("--only", nargs="*", default=[], metavar="NAME", help="workloads or groups")
    parser.add_argument("--no-peers", action="store_true", help="compare with a plain copy alone")
    return parser.parse_args()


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


def measure(name: str, make: Callable[..., Any], options: argparse.Namespace) -> dict[str, float]:
    """Microseconds per call for each contender."""
    import torch
    from workloads import Setting

    import tilewright

    gpu = options.target == "cuda"
    device = "cuda" if gpu else "cpu"
    torch.manual_seed(0)
    function, arguments = make(Setting(gpu, device))
    program = tilewright.compile(EXPORTED / f"{name}.{device}.mlir", options.target)
    check(program, function, arguments)

    contenders: dict[str, Callable[..., Any]] = {"Tilewright": program}
    if not options.no_peers:
        modes = (
            {"Inductor": None, "max-autotune": "max-autotune-no-cudagraphs"} if gpu else {"Inductor": None}
        )
        contenders["eager"] = function
        for peer, mode in modes.items():
            # Dynamo caches by code object, so each mode needs one of its own.
            twin = type(function)(
                function.__code__.replace(), function.__globals__, closure=function.__closure__
            )
            contenders[peer] = torch.compile(twin, fullgraph=True, dynamic=False, mode=mode)
    calls: dict[str, Call] = {key: functools.partial(f, *arguments) for key, f in contenders.items()}
    moved = sum(tensor.nbytes for tensor in (*arguments, *tensors(program(*arguments))))
    source = torch.rand(moved // 8, device=device)
    calls["copy"] = functools.partial(torch.empty_like(source).copy_, source)

    timer = time_on_gpu if gpu else time_on_cpu
    rounds = [{key: timer(call) for key, call in calls.items()} for _ in range(ROUNDS)]
    return {key: 1e6 * statistics.median(times[key] for times in rounds) for key in calls}


def ratios(times: dict[str, float]) -> dict[str, float]:
    peers = [value for key, value in times.items() if key not in ("Tilewright", "copy")]
    speedup = {"Speedup": min(peers) / times["Tilewright"]} if peers else {}
    return speedup | {"Time over copy": times["Tilewright"] / times["copy"]}


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    options = parse_options()
    if options.target in ("avx2", "avx512"):
        # PyTorch reads this on import, and holds both eager and Inductor to it.
        os.environ["ATEN_CPU_CAPABILITY"] = options.target
    # Freed memory stays in the heap (M_MMAP_MAX, M_TRIM_THRESHOLD), so that nobody's time is page faults.
    ctypes.CDLL(None).mallopt(-4, 0)
    ctypes.CDLL(None).mallopt(-1, 2**31 - 1)
    import torch
    from workloads import WORKLOADS

    rows: list[dict[str, float]] = []
    for name, (group, make) in WORKLOADS.items():
        if options.only and {name, group}.isdisjoint(options.only):
            continue
        with torch.no_grad():
            times = measure(name, make, options)
        rows.append(ratios(times))
        if len(rows) == 1:
            print_row(["Workload", *(f"{key} (µs)" for key in times), *rows[0]])
            print_row(["---", *["---:"] * (len(times) + len(rows[0]))])
        print_row([name, *(f"{t:.0f}" for t in times.values()), *(f"{r:.2f}" for r in rows[-1].values())])
    if rows:
        means = [statistics.geometric_mean(row[key] for row in rows) for key in rows[0]]
        print_row(["**Geometric mean**", *[""] * len(times), *(f"**{mean:.2f}**" for mean in means)])


if __name__ == "__main__":
    main()
