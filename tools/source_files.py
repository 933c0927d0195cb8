"""Reads the program that a command names: MLIR, StableHLO, or a model from `torch.export`."""

import sys
from pathlib import Path
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tilewright.frontends.printer import print_module
from tilewright.frontends.reader import parse_module, read_binary
from tilewright.frontends.text import decode_text, read_bytes
from tilewright.models import Interface, as_model


class Source(NamedTuple):
    text: str
    filename: str
    model: Interface | None = None
    preparation: ModuleOp | None = None

    def parse(self, context: Context | None = None) -> ModuleOp:
        return parse_module(self.text, self.filename, context=context)


def read_source(path: str, frozen_for: str | None = None) -> Source:
    """`-` is standard input."""
    if path != "-" and (model := as_model(Path(path), frozen_for)) is not None:
        return Source(print_module(model.module, debuginfo=True), path, model.interface, model.preparation)
    data, filename = (sys.stdin.buffer.read(), "<stdin>") if path == "-" else (read_bytes(path), path)
    module = read_binary(data, filename)
    return Source(
        decode_text(data, filename) if module is None else print_module(module, debuginfo=True), filename
    )
