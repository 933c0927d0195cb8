"""The options of `tilewright reduce` and `tilewright explain`. Their code loads only when they run."""

import argparse
from importlib import import_module
from typing import Any

from tilewright.program import TMA_MODES
from tilewright.targets.names import target_names


def add_debugging_commands(commands: Any) -> None:
    reduce = _add_command(commands, "reduce", "shrink a module and a pipeline that fail to a lit test")
    reduce.add_argument("--emit", metavar="LANGUAGE", help="as for opt-tool (default: what the IR is for)")
    reduce.add_argument(
        "-p", "--pass-pipeline", metavar="PIPELINE", default="lower", help="as for opt-tool (default: lower)"
    )
    reduce.add_argument(
        "--budget", type=float, default=600, metavar="SECONDS", help="when to stop (default: 600)"
    )
    reduce.add_argument("-o", dest="output", default="-", metavar="TEST.mlir", help="(default: -)")

    explain = _add_command(commands, "explain", "write an HTML page on what each pass did, and why")
    targets = ", ".join(target_names())
    explain.add_argument("--target", default="cpu", help=f"one of {targets} (default: cpu)")
    explain.add_argument("--entry", help="the function to take (default: the only public one, or main)")
    explain.add_argument("--simdlen", type=int, metavar="BITS", help="the vector width; 1 turns SIMD off")
    explain.add_argument("--tma", default="auto", help=f"one of {', '.join(TMA_MODES)} (default: auto)")
    explain.add_argument("-p", "--pass-pipeline", metavar="PIPELINE", help="passes to run in place of lower")
    explain.add_argument("-o", dest="output", default="-", metavar="REPORT.html", help="(default: -)")


def _add_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    def run(options: argparse.Namespace) -> None:
        getattr(import_module(f"tilewright.tools.{name}"), name)(options)

    command: argparse.ArgumentParser = commands.add_parser(name, help=summary)
    command.set_defaults(command=run)
    command.add_argument("file", help="an MLIR file at any stage of lowering, or - for standard input")
    command.add_argument("--inputs", metavar="DATA.npz", help="arg0, arg1, ... (default: generated ones)")
    return command
