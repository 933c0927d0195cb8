"""Markdown tables of figures, which `--record` writes into their place in `docs/performance.md`."""

import argparse
import math
import os
import re
import shlex
import statistics
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
MEAN = "**Geometric mean**"


def add_record_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--record", metavar="TABLE", type=_existing, help=f"replace that table of {PAGE.name}"
    )


def _existing(name: str) -> str:
    """A misspelt name must fail before the run, and not after it."""
    if name not in (known := re.findall(r"<!-- table: (\S+) -->", PAGE.read_text())):
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(known)}")
    return name


def _place_of(name: str, page: str) -> slice:
    start = page.index("\n", page.index(f"<!-- table: {name} -->")) + 1
    return slice(start, page.index("<!-- end -->", start))


class Table:
    """Prints each row as it comes. The first `labels` columns are text, and the others figures."""

    def __init__(self, heads: Sequence[str], labels: int = 1) -> None:
        self._lines: list[str] = []
        self.add(heads)
        self.add(["---"] * labels + ["---:"] * (len(heads) - labels))

    def add(self, cells: Sequence[str]) -> None:
        self._lines.append(f"| {' | '.join(cells)} |")
        print(self._lines[-1], flush=True)

    def record(self, name: str | None, gpu: bool, framework: str = "PyTorch") -> None:
        if name is None:
            return
        arguments = re.sub(r" ?--record[ =]\S+", "", shlex.join(sys.argv[1:]))
        command = f"python benchmarks/{Path(sys.argv[0]).name} {arguments}".strip()
        page = PAGE.read_text()
        place = _place_of(name, page)
        block = "\n".join([f"`{command}` on {_machine(gpu, framework)}:", "", *self._lines, ""])
        PAGE.write_text(page[: place.start] + block + page[place.stop :])


def recorded_column(name: str, head: str) -> dict[str, float]:
    """The figures under `head` in a table of the page, by the first cell of their row."""
    page = PAGE.read_text()
    lines = [line for line in page[_place_of(name, page)].splitlines() if line.startswith("|")]
    heads, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: float(row[heads.index(head)].strip("*")) for row in rows}


def cells(figures: Iterable[float], decimals: int) -> list[str]:
    """NaN stands for a figure that does not apply."""
    return ["" if math.isnan(figure) else f"{figure:.{decimals}f}" for figure in figures]


def mean_cells(columns: Iterable[Iterable[float]]) -> list[str]:
    figures = ([figure for figure in column if not math.isnan(figure)] for column in columns)
    return [f"**{statistics.geometric_mean(column):.2f}**" if column else "" for column in figures]


def _machine(gpu: bool, framework: str) -> str:
    software = f"{framework} {version(framework.lower().removeprefix('py')).partition('+')[0]}"
    if gpu:
        import torch

        return f"an {torch.cuda.get_device_name()}, with Triton {version('triton')} and {software}"
    facts = dict(re.findall(r"^([a-z ]+?)\t*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    processor = f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"
    compiler = shlex.split(os.environ.get("CXX", "g++"))
    release = subprocess.run([*compiler, "-dumpversion"], capture_output=True, text=True).stdout.strip()
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of an {processor}, with {Path(compiler[0]).name} {release} and {software}"
