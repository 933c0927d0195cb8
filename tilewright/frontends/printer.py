"""Writes a module as MLIR text."""

from io import StringIO

from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects.upstream.printer import ExactPrinter


def print_module(
    module: ModuleOp, generic: bool = False, debuginfo: bool = False, largest: int | None = None
) -> str:
    """Text that reads back to the same module, ending in a newline.

    `debuginfo` keeps the locations. Constants of more than `largest` elements are left out, and so lost.
    """
    stream = StringIO()
    printer = ExactPrinter(stream, print_generic_format=generic, print_debuginfo=debuginfo)
    printer.largest = largest
    printer.print_op(module)
    return stream.getvalue() + "\n"
