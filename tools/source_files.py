"""Reads the MLIR file that a command names."""

import sys

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tilewright.frontends.reader import decode_text, parse_module, read_text


def read_module(path: str, context: Context) -> ModuleOp:
    """`-` is standard input."""
    if path == "-":
        return parse_module(decode_text(sys.stdin.buffer.read(), "<stdin>"), "<stdin>", context=context)
    return parse_module(read_text(path), path, context=context)
