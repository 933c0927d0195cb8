"""Prints the `tile` dialect as Triton kernels, and the host code around them as their launcher."""

from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects import tile
from tilewright.emitted import Emitted
from tilewright.lowering.emit.interface import entries_of
from tilewright.lowering.emit.triton.launcher import LauncherPrinter
from tilewright.lowering.emit.triton.needs import host_reads_of, needs_of
from tilewright.lowering.emit.triton.source import TritonSource

__all__ = ["emit_triton"]


def emit_triton(module: ModuleOp) -> Emitted:
    source = TritonSource()
    entries = entries_of(module)
    for function, entry in entries:
        LauncherPrinter(function, entry.symbol, source).print()
    failures = tuple(source.failures.failures)
    atomics = {op.atomic.data for op in module.walk() if isinstance(op, tile.Store) and op.atomic is not None}
    return Emitted(
        source.text(),
        "triton",
        tuple(entry for _, entry in entries),
        failures,
        needs=needs_of(module),
        has_float_atomics="addf" in atomics,
        host_reads=host_reads_of(module),
        library_calls=tuple(source.library.calls),
    )
