"""Times Tilewright beside PyTorch eager and TorchInductor in one run, and prints a Markdown table.

Run it on an idle machine. `docs/performance.md` describes the method.
"""

import argparse
import functools
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from report import MEAN, Table, add_record_option, cells, mean_cells
from timing import TARGETS, Call, check, compiled, microseconds, prepare, tensors

EXPORTED = Path(__file__).parent / "exported"
PEERS = ("eager", "Inductor", "max-autotune")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=TARGETS, default="cpu")
    parser.add_argument("--drawn", metavar="SEED", help="time drawn workloads, and not the chosen ones")
    parser.add_argument("--only", nargs="*", default=[], metavar="NAME", help="workloads or groups")
    parser.add_argument("--mlir", action="store_true", help="call the exported files, without torch.compile")
    parser.add_argument("--threads", type=int, help="for every contender (default: one for each core)")
    parser.add_argument("--dynamic", action="store_true", help="also time Tilewright with dynamic shapes")
    parser.add_argument("--tune", type=float, metavar="SECONDS", help="also time it after tuning each case")
    parser.add_argument("--no-peers", action="store_true", help="compare with a plain copy alone")
    add_record_option(parser)
    options = parser.parse_args()
    if options.mlir and (options.dynamic or options.drawn):
        parser.error("only the chosen workloads are exported, and with static shapes")
    return options


def ours(name: str, function: Callable[..., Any], options: argparse.Namespace, folder: str) -> dict[str, Any]:
    import tilewright

    gpu = options.target == "cuda"

    def build(dynamic: bool = False, **tuning: Any) -> Callable[..., Any]:
        if options.mlir:
            path = EXPORTED / f"{name}.{'cuda' if gpu else 'cpu'}.mlir"
            return tilewright.compile(path, options.target, **tuning)
        settings = {"strict": True, "cpu": "cpu" if gpu else options.target, **tuning}
        return compiled(function, dynamic, backend="tilewright", options=settings)

    programs = {"Tilewright": build()}
    if options.dynamic:
        programs["dynamic"] = build(dynamic=True)
    if options.tune:
        programs["tuned"] = build(tuning=f"{folder}/{name}.tuning", tune=options.tune)
    return programs


def measure(name: str, group: str, make: Callable[..., Any], options: argparse.Namespace) -> dict[str, float]:
    """Microseconds per call for each contender."""
    import torch
    from workloads import Setting

    gpu = options.target == "cuda"
    device = "cuda" if gpu else "cpu"
    torch.manual_seed(0)
    function, arguments = make(Setting(gpu, device))
    with tempfile.TemporaryDirectory() as folder:
        contenders = ours(name, function, options, folder)
        for program in contenders.values():
            check(program, function, arguments)
    if not options.no_peers:
        contenders |= {"eager": function, "Inductor": compiled(function)}
        if gpu and not options.drawn:
            contenders["max-autotune"] = compiled(function, mode="max-autotune-no-cudagraphs")
    calls: dict[str, Call] = {key: functools.partial(f, *arguments) for key, f in contenders.items()}
    if group != "contraction":
        moved = sum(tensor.nbytes for tensor in (*arguments, *tensors(function(*arguments))))
        source = torch.rand(moved // 8, device=device)
        calls["copy"] = functools.partial(torch.empty_like(source).copy_, source)

    times = microseconds(calls, gpu)
    return times | {"copy": times.get("copy", math.nan)}


def ratios(times: dict[str, float]) -> dict[str, float]:
    own = times["Tilewright"]
    peers = [times[peer] for peer in PEERS if peer in times]
    found = {"Speedup": min(peers) / own} if peers else {}
    found["Time over copy"] = own / times["copy"]
    return found | {
        f"{key.title()} over default": times[key] / own for key in ("dynamic", "tuned") if key in times
    }


def main() -> None:
    options = parse_options()
    prepare(options.target, options.threads)
    import torch
    from drawn_workloads import drawn
    from workloads import WORKLOADS

    table, rows = None, []
    for name, (group, make) in (drawn(options.drawn) if options.drawn else WORKLOADS).items():
        if options.only and {name, group}.isdisjoint(options.only):
            continue
        with torch.no_grad():
            times = measure(name, group, make, options)
        rows.append(ratios(times))
        shown = {key: value for key, value in times.items() if key not in ("dynamic", "tuned")}
        table = table or Table(["Workload", *(f"{key} (µs)" for key in shown), *rows[0]])
        table.add([name, *cells(shown.values(), 0), *cells(rows[-1].values(), 2)])
    if table is None:
        raise SystemExit(f"no workload or group is named {' or '.join(options.only)}")
    table.add([MEAN, *[""] * len(shown), *mean_cells([row[key] for row in rows] for key in rows[0])])
    table.record(options.record, options.target == "cuda")


if __name__ == "__main__":
    main()
