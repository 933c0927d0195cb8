"""Prints the `tile` dialect as Pallas kernels, and the host code around them as a JAX function."""

from xdsl.dialects.builtin import ModuleOp

from tilewright.emitted import Emitted
from tilewright.lowering.emit.interface import entries_of
from tilewright.lowering.emit.pallas.launcher import LauncherPrinter
from tilewright.lowering.emit.pallas.source import PallasSource

__all__ = ["emit_pallas"]


def emit_pallas(module: ModuleOp) -> Emitted:
    source = PallasSource()
    entries = entries_of(module)
    for function, entry in entries:
        LauncherPrinter(function, entry.symbol, source).print()
    return Emitted(
        source.text(),
        "pallas",
        tuple(entry for _, entry in entries),
        tuple(source.failures.failures),
        interpret_only=tuple(source.interpret_only.values()),
        needs_x64=source.needs_x64,
    )
