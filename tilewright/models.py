"""Recognises a `torch.export` program. PyTorch is imported only when there is one."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tilewright.runtime.packages import require

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from tilewright.runtime.library import Library

_ZIP = b"PK\x03\x04"


@dataclass(frozen=True)
class Interface:
    """A model's module takes the `arguments` that are not `constants`, and then the `weights`."""

    arguments: tuple[str, ...]
    """The names of the model's own, flattened."""
    constants: dict[str, Any]
    """The arguments whose values were fixed when it was exported."""
    weights: dict[str, Any]
    """The tensors that it reads, by their names in the model."""
    results: int
    """How many of the module's results are the model's. The others are updates in place."""

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.arguments if name not in self.constants]


@dataclass(frozen=True)
class Model:
    module: "ModuleOp"
    interface: Interface
    library: "Library | None"
    """For the ops that have no lowering."""
    preparation: "ModuleOp | None"
    """If there is one, it takes the interface's weights, and `module` takes its results in their place."""


def is_archive(path: str | os.PathLike[str]) -> bool:
    # Opening a pipe would take its first bytes away.
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return os.fspath(path).endswith(".pt2") or file.read(len(_ZIP)) == _ZIP
    return False


def as_model(source: object, frozen_for: str | None = None) -> Model | None:
    """For an `ExportedProgram`, or the path of one."""
    is_program = isinstance(source, getattr(sys.modules.get("torch.export"), "ExportedProgram", ()))
    if not is_program and not (isinstance(source, os.PathLike) and is_archive(source)):
        return None
    if not is_program:
        require("torch", "torch", f"reading '{source}'")
    # That frontend is built on the public API, and so lies above this module.
    frontend = import_module("tilewright.pytorch.exported")
    model: Model = frontend.lower(source if is_program else frontend.load(source), frozen_for)
    return model
