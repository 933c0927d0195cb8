"""Times Tilewright beside PyTorch eager and TorchInductor in one run, and prints a Markdown table.

Run it on an idle machine. `docs/performance.md` describes the method.
"""

import argparse
import functools
import math
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from timing import TARGETS, Call, check, microseconds, prepare, print_row, tensors

EXPORTED = Path(__file__).parent / "exported"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=TARGETS, default="cpu")
    parser.add_argument("--only", nargs="*", default=[], metavar="NAME", help="workloads or groups")
    parser.add_argument("--no-peers", action="store_true", help="compare with a plain copy alone")
    return parser.parse_args()


def measure(name: str, group: str, make: Callable[..., Any], options: argparse.Namespace) -> dict[str, float]:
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
    if group != "contraction":
        moved = sum(tensor.nbytes for tensor in (*arguments, *tensors(program(*arguments))))
        source = torch.rand(moved // 8, device=device)
        calls["copy"] = functools.partial(torch.empty_like(source).copy_, source)

    times = microseconds(calls, gpu)
    return times | {"copy": times.get("copy", math.nan)}


def ratios(times: dict[str, float]) -> dict[str, float]:
    peers = [value for key, value in times.items() if key not in ("Tilewright", "copy")]
    speedup = {"Speedup": min(peers) / times["Tilewright"]} if peers else {}
    return speedup | {"Time over copy": times["Tilewright"] / times["copy"]}


def cells(figures: Iterable[float], decimals: int) -> list[str]:
    """A product is not bound by memory, so it has no figures for the copy."""
    return ["" if math.isnan(figure) else f"{figure:.{decimals}f}" for figure in figures]


def main() -> None:
    options = parse_options()
    prepare(options.target)
    import torch
    from workloads import WORKLOADS

    rows: list[dict[str, float]] = []
    for name, (group, make) in WORKLOADS.items():
        if options.only and {name, group}.isdisjoint(options.only):
            continue
        with torch.no_grad():
            times = measure(name, group, make, options)
        rows.append(ratios(times))
        if len(rows) == 1:
            print_row(["Workload", *(f"{key} (µs)" for key in times), *rows[0]])
            print_row(["---", *["---:"] * (len(times) + len(rows[0]))])
        print_row([name, *cells(times.values(), 0), *cells(rows[-1].values(), 2)])
    if rows:
        columns = ([row[key] for row in rows if not math.isnan(row[key])] for key in rows[0])
        means = [statistics.geometric_mean(column or [math.nan]) for column in columns]
        print_row(["**Geometric mean**", *[""] * len(times), *cells(means, 2)])


if __name__ == "__main__":
    main()
