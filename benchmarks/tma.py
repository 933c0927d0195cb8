"""Times the workloads on a GPU with `tma=never`, `auto` and `always`, and prints a Markdown table."""

import argparse
import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from compare import EXPORTED
from report import Table, mean_cells
from timing import check, microseconds
from workloads import WORKLOADS, Setting

import tilewright
from tilewright.errors import Remark

SETTINGS = ("never", "auto", "always")


def compile_with(text: str, tma: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=Remark):
        return tilewright.compile(text, "cuda", tma=tma)


def programs_for(name: str) -> dict[str, Any]:
    text = (EXPORTED / f"{name}.cuda.mlir").read_text()
    return {tma: compile_with(text, tma) for tma in SETTINGS}


def measure(programs: dict[str, Any], make: Callable[..., Any]) -> dict[str, float]:
    torch.manual_seed(0)
    function, arguments = make(Setting(True, "cuda"))
    for program in programs.values():
        check(program, function, arguments)
    return microseconds({key: functools.partial(p, *arguments) for key, p in programs.items()}, gpu=True)


def row_for(name: str, programs: dict[str, Any], times: dict[str, float]) -> list[str]:
    described = (str(programs[tma].source.count("= describe(")) for tma in SETTINGS[1:])
    return [name, *(f"{time:.0f}" for time in times.values()), " / ".join(described)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=[], metavar="NAME", help="workloads or groups")
    options = parser.parse_args()
    table = Table(["Workload", *(f"`{tma}` (µs)" for tma in SETTINGS), "Descriptors, `auto` / `always`"])
    rows = []
    for name, (group, make) in WORKLOADS.items():
        if not options.only or {name, group} & set(options.only):
            programs = programs_for(name)
            rows.append(measure(programs, make))
            table.add(row_for(name, programs, rows[-1]))
    means = mean_cells([row[tma] / row["never"] for row in rows] for tma in SETTINGS)
    table.add(["**Geometric mean, over `never`**", *means, ""])


if __name__ == "__main__":
    main()
