"""Compiles programs of growing size, and prints CPU seconds and peak memory as a Markdown table."""

import argparse
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable

from large_programs import SHAPES, SIZE, as_function, as_module, as_text
from report import Table, add_record_option

import tilewright

ROUTES = ("mlir", "builder", "torch")
_WARM_UP_OPS = 8


def prepare(route: str, target: str, name: str, count: int, dynamic: bool) -> Callable[[], object]:
    """What a user waits for. Building and tracing count, and writing the MLIR text does not."""
    shape, emulate = SHAPES[name], target == "cuda"
    if route == "mlir":
        text = as_text(shape, count, dynamic)
        return lambda: tilewright.compile(text, target, emulate=emulate)
    if route == "builder":
        return lambda: tilewright.compile(as_module(shape, count, dynamic), target, emulate=emulate)
    import torch

    function, arity = as_function(shape, count)
    tensors = [torch.rand(SIZE, SIZE, device=target) for _ in range(arity)]
    torch.compiler.reset()
    compiled = torch.compile(function, backend="tilewright", dynamic=dynamic, options={"strict": True})
    return lambda: compiled(*tensors)


def measure(route: str, target: str, name: str, count: int, dynamic: bool) -> list[float]:
    """Seconds and MiB for this process and then for the C++ compiler, after a small program has warmed up."""
    prepare(route, target, name, _WARM_UP_OPS, dynamic)()
    work, whose = (
        prepare(route, target, name, count, dynamic),
        (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN),
    )
    before = list(map(resource.getrusage, whose))
    work()
    after = list(map(resource.getrusage, whose))
    seconds = [b.ru_utime + b.ru_stime - a.ru_utime - a.ru_stime for a, b in zip(before, after, strict=True)]
    return [
        seconds[0],
        (after[0].ru_maxrss - before[0].ru_maxrss) / 1024,
        seconds[1],
        after[1].ru_maxrss / 1024,
    ]


def measure_in_new_process(*case: object) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, "--one", json.dumps(case)]
        environment = os.environ | {"TILEWRIGHT_CACHE_DIR": cache}
        output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output)


def cells(runs: list[list[float]], counts: list[int], target: str) -> list[str]:
    columns = [" → ".join(f"{run[k]:.{1 - k % 2}f}" for run in runs) for k in range(4)]
    first, last = ((runs[k][0] + runs[k][2]) / counts[k] for k in (0, -1))
    return [*columns[:2], *(columns[2:] if target == "cpu" else ["", ""]), f"{last / first:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", nargs="+", type=int, default=[1000, 10_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["chain", "fan-out", "kernels"])
    parser.add_argument("--targets", nargs="+", choices=["cpu", "cuda"], default=["cpu", "cuda"])
    parser.add_argument(
        "--routes", nargs="+", choices=ROUTES, default=["mlir"], help="torch on cuda needs a GPU"
    )
    parser.add_argument("--dynamic", action="store_true", help="leave the sizes to run time")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    add_record_option(parser)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(*json.loads(options.one))))
        return
    figures = ["Python (s)", "Python (MiB)", "C++ (s)", "C++ (MiB)", "Growth per op"]
    table = Table(["Program", "From", "Target", "Ops", *figures], labels=3)
    for route, target, name in itertools.product(options.routes, options.targets, options.shapes):
        runs = [measure_in_new_process(route, target, name, n, options.dynamic) for n in options.ops]
        row = [name + ", dynamic" * options.dynamic, route, target, " → ".join(map(str, options.ops))]
        table.add([*row, *cells(runs, options.ops, target)])
    table.record(options.record, gpu=False)


if __name__ == "__main__":
    main()
