"""Compiles programs into functions of JAX arrays, which can be called inside `jax.jit`."""

import os
from typing import TYPE_CHECKING

from tilewright.emitted import Emitted, Entry
from tilewright.errors import Error
from tilewright.program import file_of, request_for, translate_with_remarks
from tilewright.runtime.jax_calls import JaxFunction, require
from tilewright.runtime.jax_triton import TracedLauncher

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

__all__ = ["Function", "compile"]


class Function(JaxFunction):
    """A compiled function. It takes and returns JAX arrays, and specialises to their shapes."""

    def __init__(self, emitted: Emitted, entry: Entry, checks: bool) -> None:
        launcher = TracedLauncher(emitted, entry, file_of(emitted))
        super().__init__(entry, emitted.failures, launcher, wide=True, checks=checks)
        self.source = emitted.source
        """The emitted Triton."""


def compile(
    source: "str | os.PathLike[str] | ModuleOp",
    target: str = "cuda",
    entry: str | None = None,
    checks: bool = True,
) -> Function:
    """Compiles one function of an MLIR module. `source` and `entry` are as for `tilewright.compile`.

    `target` is "cuda", whose kernels run through `jax_triton.triton_call`.
    `checks=False` leaves a check that fails in a kernel unreported. No bad access is made either way.
    """
    if target != "cuda":
        raise Error(f"JAX cannot call the target {target!r}: choose cuda")
    require("jax", "jax")
    translation = translate_with_remarks(request_for(source, target, entry))
    return Function(translation.emitted, translation.entry, checks)
