"""The command line of opt-tool."""

import argparse
import dataclasses
import inspect
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from xdsl.passes import ModulePass

from tilewright.errors import Error
from tilewright.frontends.plugins import Extensions, load_plugin
from tilewright.lowering.pipelines.emitters import emitter_named, emitter_names
from tilewright.lowering.pipelines.syntax import (
    PassTable,
    format_value,
    options_of,
    parse_pass,
    parse_pipeline,
)

_SWITCHES = {
    "--split-input-file": "treat the parts between '// -----' lines as separate files",
    "--verify-diagnostics": "check errors and remarks against expected-error and expected-remark comments",
    "--check-each-pass": "run the program after each pass, and name the first that changes its results",
    "--mlir-print-ir-after-all": "print the IR to standard error after each pass",
    "--mlir-print-ir-before-all": "print the IR to standard error before each pass",
    "--mlir-print-ir-after-change": "print the IR after a pass only if that has changed it",
    "--mlir-print-ir-after-failure": "print the IR after a pass only if that has failed",
    "--allow-unregistered-dialect": "read the ops of unknown dialects, in generic form",
    "--mlir-print-op-generic": "print ops in generic form",
    "--mlir-print-debuginfo": "print source locations",
    "--mlir-timing": "print the time of each step to standard error",
    "--dump-pass-pipeline": "print the expanded pipeline to standard error",
}
_AROUND_PASSES = "--mlir-print-ir-before", "--mlir-print-ir-after"
_ELIDE = "--mlir-elide-elementsattrs-if-larger"
_LONG_OPTIONS = (
    *_SWITCHES,
    *_AROUND_PASSES,
    _ELIDE,
    "--pass-pipeline",
    "--emit",
    "--inputs",
    "--load-plugin",
    "--help",
    "--version",
)


@dataclasses.dataclass(frozen=True)
class Arguments:
    input: str
    output: str
    passes: list[ModulePass]
    extensions: Extensions
    plugins: list[str]
    emit: str | None
    inputs: str | None
    check_each_pass: bool
    split_input_file: bool
    verify_diagnostics: bool
    allow_unregistered_dialect: bool
    mlir_print_ir_before: list[str]
    mlir_print_ir_before_all: bool
    mlir_print_ir_after: list[str]
    mlir_print_ir_after_all: bool
    mlir_print_ir_after_change: bool
    mlir_print_ir_after_failure: bool
    mlir_elide_elementsattrs_if_larger: int | None
    mlir_print_op_generic: bool
    mlir_print_debuginfo: bool
    mlir_timing: bool
    dump_pass_pipeline: bool


class _ArgumentParser(argparse.ArgumentParser):
    passes: PassTable

    def error(self, message: str) -> NoReturn:
        raise Error(f"{message} (see opt-tool --help)")

    def format_help(self) -> str:
        # Describing the passes imports them all, so it waits until help is asked for.
        return f"{super().format_help()}\n{_describe_passes(self.passes)}"

    @property
    def version(self) -> str:
        from importlib.metadata import version  # slow to import

        return f"opt-tool (Tilewright {version('tilewright')}, xDSL {version('xdsl')})"


def _make_parser(passes: PassTable) -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="opt-tool",
        usage="opt-tool [options] [--PASS[=OPTIONS] ...] [input]",
        description="Reads MLIR, runs passes on it, and prints the IR or emits source code.",
        allow_abbrev=False,
    )
    parser.passes = passes
    parser.add_argument(
        "input",
        nargs="?",
        default="-",
        help="an MLIR, StableHLO or .pt2 file, or - for standard input (default)",
    )
    parser.add_argument(
        "-o", dest="output", default="-", metavar="FILE", help="write here, only on success (default: -)"
    )
    parser.add_argument(
        "-p",
        "--pass-pipeline",
        metavar="PIPELINE",
        help="for example 'builtin.module(cse,lower{target=avx2})'",
    )
    parser.add_argument("--emit", metavar="|".join(emitter_names()), help="print source code instead of IR")
    parser.add_argument(
        "--load-plugin",
        action="append",
        metavar="FILE.py",
        help="add what a Python file defines",
    )
    for switch, description in _SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=description)
    parser.add_argument(
        "--inputs", metavar="DATA.npz", help="arg0, arg1, ... for --check-each-pass (default: generated ones)"
    )
    for flag in _AROUND_PASSES:
        description = f"print the IR to standard error {flag.rpartition('-')[2]} these passes"
        parser.add_argument(
            flag,
            action="extend",
            type=lambda x: x.split(","),
            default=[],
            metavar="PASS,...",
            help=description,
        )
    parser.add_argument(_ELIDE, type=int, metavar="N", help="leave out constants of more than N elements")
    parser.add_argument("--version", action="version")
    return parser


def parse_arguments(argv: Sequence[str]) -> Arguments:
    # Plugins come first, since they decide which flags exist.
    for argument, following in zip(argv, [*argv[1:], ""], strict=False):
        flag, separator, path = argument.partition("=")
        if flag in ("-load-plugin", "--load-plugin"):
            load_plugin(path if separator else following)
    extensions = Extensions()
    table, flagged_passes, rest = extensions.passes, [], []
    for argument in argv:
        flag, _, options = argument.partition("=")
        # As in LLVM's tools, a long option takes one dash or two.
        name = flag.removeprefix("-").removeprefix("-")
        if flag.startswith("-") and name in table:
            flagged_passes.append((name, options))
        else:
            rest.append(f"-{argument}" if f"-{flag}" in _LONG_OPTIONS else argument)
    values = vars(_make_parser(table).parse_args(rest))
    values["plugins"] = values.pop("load_plugin") or []
    if values["inputs"] is not None and not values["check_each_pass"]:
        raise Error("--inputs is used only by --check-each-pass")
    for name in (*values["mlir_print_ir_before"], *values["mlir_print_ir_after"]):
        if name not in table:
            raise Error(f"cannot print the IR around '{name}', which is no pass (see opt-tool --help)")
    pipeline = values.pop("pass_pipeline")
    if pipeline is not None and flagged_passes:
        raise Error(f"--pass-pipeline cannot be combined with a pass flag such as --{flagged_passes[0][0]}")
    if values["emit"] is not None:
        emitter_named(values["emit"])
    passes = parse_pipeline(pipeline or "", table) + [
        parse_pass(*flagged, table) for flagged in flagged_passes
    ]
    return Arguments(passes=passes, extensions=extensions, **values)


def _describe_passes(passes: PassTable) -> str:
    lines = ["passes:"]
    for name, load in sorted(passes.items()):
        pass_class = load()
        summary = " ".join((inspect.getdoc(pass_class) or "").partition("\n\n")[0].split())
        lines.append(
            textwrap.fill(summary, 100, initial_indent=f"  --{name:<19} ", subsequent_indent=" " * 24)
        )
        for option in options_of(pass_class):
            required = option.default is dataclasses.MISSING
            note = "required" if required else f"default: {format_value(option.default)}"
            lines.append(f"{'':24}  {option.name}={option.allowed} ({note})")
    return "\n".join(lines) + "\n"
