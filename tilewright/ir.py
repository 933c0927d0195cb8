"""Modules, text and passes, for compilers built on Tilewright. `docs/embedding.md` describes them."""

from xdsl.dialects.builtin import ModuleOp

from tilewright.frontends.printer import print_module


def to_text(module: ModuleOp, locations: bool = False) -> str:
    return print_module(module, debuginfo=locations)
