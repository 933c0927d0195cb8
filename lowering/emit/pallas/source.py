"""One emitted file of Pallas."""

from xdsl.ir import Operation

from tilewright.diagnostics import error_at, location_of
from tilewright.dialects.common.scalar import COMPOSITES, function_of
from tilewright.emitted import Failure
from tilewright.errors import Error
from tilewright.lowering.emit.pallas.helpers import HELPERS
from tilewright.lowering.emit.python.source import Source

_IMPORTS = {
    "base64": "import base64",
    "functools": "import functools",
    "math": "import math",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "np": "import numpy as np",
    "lax": "from jax import lax",
    "pl": "from jax.experimental import pallas as pl",
    "pltpu": "from jax.experimental.pallas import tpu as pltpu",
}
_LOWERED_BY = {
    **dict.fromkeys(("tile.range", "tile.guard", "tile.check", "tile.pad"), "infer-masks"),
    **dict.fromkeys(("tile.load", "tile.store"), "form-block-specs"),
}
_FAILURES_COMMENT = """\
# A function whose kernels hold checks returns one more array, in which element n is set if check n has
# failed. The accesses that depend on it are skipped. Host code that fails one raises CheckFailed."""


def name_of(op: Operation) -> str:
    return function_of(op) or op.name


def unsupported(op: Operation) -> Error:
    if op.name.startswith(("tile.", "vec.")) and op.name not in (*_LOWERED_BY, "tile.apply"):
        return error_at(op, f"cannot emit '{op.name}' as Pallas: it belongs to another target's lowering")
    first = "decompose" if function_of(op) in COMPOSITES else _LOWERED_BY.get(op.name, "lower{target=pallas}")
    return error_at(op, f"cannot emit '{name_of(op)}' as Pallas: run {first} first")


class PallasSource(Source):
    title = "Pallas kernels and their callers"
    imports = _IMPORTS
    helpers = HELPERS
    failures_comment = _FAILURES_COMMENT

    def __init__(self) -> None:
        super().__init__()
        self.interpret_only: dict[str, Failure] = {}
        self.needs_x64 = False

    def lacks_on_tpu(self, op: Operation, what: str) -> None:
        """Records the first op that needs `what`."""
        message = f"'{name_of(op)}' needs {what}, which Pallas lacks on a TPU"
        self.interpret_only.setdefault(what, Failure(message, location_of(op)))

    def notes(self) -> list[str]:
        reasons = [f"# - {failure.message}." for failure in self.interpret_only.values()]
        return ["\n".join(["# This runs only with interpret=True:", *reasons])] if reasons else []
