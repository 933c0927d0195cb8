"""How long a user waits on a CPU: for a first call, for a new process, and for a tiny call."""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from compare import EXPORTED
from report import Table, add_record_option
from timing import compiled, microseconds

PROCESSES = 21
CALLS = 1000
ADDITION = """
func.func @main(%a: tensor<16xf32>, %b: tensor<16xf32>) -> tensor<16xf32> {
  %out = tensor.empty() : tensor<16xf32>
  %sum = linalg.add ins(%a, %b : tensor<16xf32>, tensor<16xf32>) outs(%out : tensor<16xf32>) -> tensor<16xf32>
  return %sum : tensor<16xf32>
}
"""
FIRST_RESULT = """
import pathlib, sys, numpy, tilewright
x = numpy.ones(16, "f")
assert tilewright.compile(pathlib.Path(sys.argv[1]))(x, x)[0] == 2
"""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def first_calls() -> dict[str, float]:
    """The median over the usual workloads. Each is new to every cache."""
    import torch
    from workloads import WORKLOADS, Setting

    import tilewright

    def first_call(route: str, name: str, function: Callable[..., Any], arguments: Any) -> None:
        if route == "mlir":
            tilewright.compile(EXPORTED / f"{name}.cpu.mlir")(*arguments)
        else:
            compiled(function, backend=route)(*arguments)

    times: dict[str, list[float]] = {"inductor": [], "tilewright": [], "mlir": []}
    with torch.no_grad():
        for name, (_, make) in WORKLOADS.items():
            case = make(Setting(gpu=False, device="cpu"))
            for route, found in times.items():
                found.append(seconds(functools.partial(first_call, route, name, *case)))
    return {route: statistics.median(found) for route, found in times.items()}


def new_processes(folder: Path) -> list[float]:
    (path := folder / "addition.mlir").write_text(ADDITION)
    commands = ([sys.executable, "-c", script, path] for script in (FIRST_RESULT, "import numpy"))
    runs = [functools.partial(subprocess.run, command, check=True) for command in commands]
    runs[0]()  # This fills the cache.
    rounds = [list(map(seconds, runs)) for _ in range(PROCESSES)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def tiny_calls() -> list[float]:
    import numpy as np
    import torch

    import tilewright

    def add(a: Any, b: Any) -> Any:
        return a + b

    def repeat(function: Callable[..., Any], x: Any) -> None:
        for _ in range(CALLS):
            function(x, x)

    array, tensor = np.ones(16, "f"), torch.ones(16)
    pairs = [(tilewright.compile(ADDITION), array), (np.add, array)]
    pairs += [(compiled(add, backend=backend), tensor) for backend in ("tilewright", "inductor")]
    calls = {str(number): functools.partial(repeat, *pair) for number, pair in enumerate(pairs)}
    return [total / CALLS for total in microseconds(calls, gpu=False).values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_record_option(parser)
    options = parser.parse_args()
    table = Table(["Wait", "Peer", "Tilewright", "Peer's", "Ours over peer's"], labels=2)

    def add(wait: str, peer: str, unit: str, own: float, theirs: float) -> None:
        table.add([wait, peer, f"{own:.3g} {unit}", f"{theirs:.3g} {unit}", f"{own / theirs:.2f}"])

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for system in ("TORCHINDUCTOR", "TILEWRIGHT"):
            os.environ[f"{system}_CACHE_DIR"] = f"{folder}/{system}"
        first = first_calls()
        add("First call through `torch.compile`", "Inductor", "s", first["tilewright"], first["inductor"])
        add("First call of an `.mlir` file", "Inductor", "s", first["mlir"], first["inductor"])
        started = (1e3 * wait for wait in new_processes(Path(folder)))
        add("First result of a new process, warm cache", "`import numpy`", "ms", *started)
        tiny = tiny_calls()
        add("Direct call on 16 elements", "`numpy.add`", "µs", *tiny[:2])
        add("Call on 16 elements through `torch.compile`", "Inductor", "µs", *tiny[2:])
    table.record(options.record, gpu=False)


if __name__ == "__main__":
    main()
