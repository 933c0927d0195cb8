"""The `tilewright` command. Each subcommand is the function of its name, in the module of its name."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import tilewright
from tilewright.errors import Error
from tilewright.program import TMA_MODES
from tilewright.targets.names import BUILT_IN_TARGETS, target_names
from tilewright.tools.interrupts import INTERRUPTED
from tilewright.tools.output import discard_stdout


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilewright", description=tilewright.__doc__)
    parser.add_argument("--version", action="version", version=f"tilewright {tilewright.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    run = _add_command(commands, "run", "compile a function of an MLIR file and run it")
    _add_target_options(run, [*target_names(), "interpreter"])
    _add_call_options(run, "follow this tuning record")
    run.add_argument(
        "-o", dest="output", metavar="RESULTS.npz", help="save res0, res1, ... instead of printing"
    )

    tune = _add_command(commands, "tune", "search for faster configurations, and record the winners")
    _add_target_options(tune, [target for target in BUILT_IN_TARGETS if target != "pallas"])
    _add_call_options(tune, "the record to add to (default: the file's name with .tuning)")
    _add_budget(tune, 60)
    tune.add_argument("--again", action="store_true", help="also search the kernels that are finished")

    export = _add_command(commands, "export", "write a function as source that runs without Tilewright")
    _add_target_options(export, target_names())
    export.add_argument(
        "-o", dest="output", metavar="PATH", help="a folder, or the files' name (default: here)"
    )

    reduce = _add_command(commands, "reduce", "shrink a module and a pipeline that fail to a lit test")
    _add_inputs(reduce)
    reduce.add_argument("--emit", metavar="LANGUAGE", help="as for opt-tool (default: what the IR is for)")
    reduce.add_argument(
        "-p", "--pass-pipeline", metavar="PIPELINE", default="lower", help="as for opt-tool (default: lower)"
    )
    _add_budget(reduce, 600)
    reduce.add_argument("-o", dest="output", default="-", metavar="TEST.mlir", help="(default: -)")

    explain = _add_command(commands, "explain", "write an HTML page on what each pass did, and why")
    _add_target_options(explain, target_names())
    _add_tma(explain)
    _add_inputs(explain)
    explain.add_argument("-p", "--pass-pipeline", metavar="PIPELINE", help="passes to run in place of lower")
    explain.add_argument("-o", dest="output", default="-", metavar="REPORT.html", help="(default: -)")
    return parser


def _add_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    command: argparse.ArgumentParser = commands.add_parser(name, help=summary)
    command.add_argument(
        "file", help="an MLIR file at any stage, a .pt2 from torch.export, or - for standard input"
    )
    command.add_argument(
        "--load-plugin", action="append", default=[], metavar="FILE.py", help="add what a Python file defines"
    )
    return command


def _add_target_options(command: argparse.ArgumentParser, targets: Sequence[str]) -> None:
    command.add_argument("--target", default="cpu", help=f"one of {', '.join(targets)} (default: cpu)")
    command.add_argument("--entry", help="the function to take (default: the only public one, or main)")
    command.add_argument("--simdlen", type=int, metavar="BITS", help="the vector width; 1 turns SIMD off")


def _add_call_options(command: argparse.ArgumentParser, tuning: str) -> None:
    _add_tma(command)
    command.add_argument("--emulate", action="store_true", help="run the emitted code without its hardware")
    _add_inputs(command)
    command.add_argument("--tuning", metavar="RECORD", help=tuning)


def _add_tma(command: argparse.ArgumentParser) -> None:
    modes = ", ".join(TMA_MODES)
    command.add_argument("--tma", default="auto", help=f"tensor descriptors: {modes} (default: auto)")


def _add_inputs(command: argparse.ArgumentParser) -> None:
    command.add_argument("--inputs", metavar="DATA.npz", help="arg0, arg1, ... (default: generated ones)")


def _add_budget(command: argparse.ArgumentParser, seconds: int) -> None:
    description = f"when to stop (default: {seconds})"
    command.add_argument("--budget", type=float, default=seconds, metavar="SECONDS", help=description)


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            # These imports are late, since most bring in xDSL, which `run` does without on a warm cache.
            for plugin in options.load_plugin:
                from tilewright.frontends.plugins import load_plugin

                load_plugin(plugin)
            getattr(import_module(f"tilewright.tools.{options.command}"), options.command)(options)
        sys.stdout.flush()
    except Error as error:
        print(error if error.location else f"tilewright: error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        discard_stdout()
    except Exception as error:
        print(f"tilewright: internal error: {type(error).__name__}: {error}", file=sys.stderr)
    else:
        return 0
    return 1


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    located = getattr(message, "location", None) is not None
    print(message if located else f"tilewright: warning: {message}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
