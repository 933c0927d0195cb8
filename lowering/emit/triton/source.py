"""One emitted file of Triton."""

from xdsl.ir import Operation

from tilewright.diagnostics import error_at
from tilewright.dialects.common.scalar import COMPOSITES, function_of
from tilewright.lowering.emit.interface import LibraryTable
from tilewright.lowering.emit.python.source import Source
from tilewright.lowering.emit.triton.helpers import HELPERS

_IMPORTS = {
    "atexit": "import atexit",
    "base64": "import base64",
    "contextlib": "import contextlib",
    "functools": "import functools",
    "os": "import os",
    "sys": "import sys",
    "np": "import numpy as np",
    "torch": "import torch",
    "triton": "import triton",
    "tl": "import triton.language as tl",
    "libdevice": "from triton.language.extra import libdevice",
    "tensor_descriptor": "from triton.tools import tensor_descriptor",
}
_LOWERED_BY = {
    **dict.fromkeys(("tile.range", "tile.guard", "tile.check", "tile.pad"), "infer-masks"),
    **dict.fromkeys(("tile.load", "tile.store"), "tile-to-pointers"),
    "tix.kernel": "tix-to-tile",
}
_FAILURES_COMMENT = """\
# A kernel that fails check n sets failed[n] and traps, which ends the CUDA context. If the caller gives
# `failed`, zeroed int8 flags in memory that the GPU can write, the kernel instead skips the accesses that
# depend on the check, and runs on. A launcher that fails a check raises CheckFailed."""


def unsupported(op: Operation) -> Exception:
    function = function_of(op)
    first = "decompose" if function in COMPOSITES else _LOWERED_BY.get(op.name, "lower{target=cuda}")
    return error_at(op, f"cannot emit '{function or op.name}' as Triton: run {first} first")


class TritonSource(Source):
    title = "Triton kernels and their launchers"
    imports = _IMPORTS
    helpers = HELPERS
    failures_comment = _FAILURES_COMMENT

    def __init__(self) -> None:
        super().__init__()
        self.library = LibraryTable()
