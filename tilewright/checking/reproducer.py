"""Writes a fault as a lit test that fails until the fault is mended."""

import os
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tilewright.checking.checker import Case, Fault
from tilewright.entry_points import functions_of, isolate_entry
from tilewright.errors import Error
from tilewright.frontends.printer import print_module
from tilewright.lowering.pipelines.syntax import format_pipeline
from tilewright.runtime.npz_files import archive_of


def flags_for(case: Case, plugins: Sequence[str]) -> list[str]:
    """What `opt-tool` and `tilewright reduce` both need besides the files."""
    return [
        *(f"--load-plugin={shlex.quote(os.path.abspath(plugin))}" for plugin in plugins),
        f"--pass-pipeline={shlex.quote(format_pipeline(case.passes))}",
        *([f"--emit={case.language}"] if case.language else []),
    ]


def lit_test(case: Case, message: str, plugins: Sequence[str], data_name: str, locations: bool) -> str:
    """`data_name` is the file beside the test that holds the arguments, if the case has any."""
    module = case.module.clone()
    if case.entry is not None:
        isolate_entry(module, functions_of(module)[case.entry])
    # lit substitutes what follows a percent sign. `END.` keeps it from taking the program's text for orders.
    flags = [flag.replace("%", "%%") for flag in flags_for(case, plugins)]
    flags += [] if case.arguments is None else [f"--inputs=%S/{shlex.quote(data_name).replace('%', '%%')}"]
    command, summary = f"opt-tool %s --check-each-pass {' '.join(flags)}", " ".join(message.split())
    header = f"// RUN: {command}\n// END.\n\n// Found: {summary}\n\n"
    return header + print_module(module, debuginfo=locations)


def with_reproducer(fault: Fault, plugins: Sequence[str] = ()) -> Error:
    """Saves the fault in a new temporary folder, and gives an error that also says where."""
    case = fault.case
    try:
        path = Path(tempfile.mkdtemp(prefix="tilewright-fault-")) / "reproducer.mlir"
        data = path.with_suffix(".npz")
        text = lit_test(case, fault.message, plugins, data.name, locations=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
        flags = [shlex.quote(str(path)), *flags_for(case, plugins)]
        if case.arguments is not None:
            data.write_bytes(archive_of("arg", case.arguments))
            flags.append(f"--inputs={shlex.quote(str(data))}")
    except OSError as error:
        return Error(f"{fault.message}\n  no reproducer was written: {error.strerror}", fault.location)
    lines = [
        fault.message,
        f"  reproducer: {path}",
        f"  run it again: opt-tool --check-each-pass {' '.join(flags)}",
        f"  shrink it: tilewright reduce {' '.join(flags)}",
    ]
    return Error("\n".join(lines), fault.location)
