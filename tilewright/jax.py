"""Compiles programs into functions of JAX arrays, which can be called inside `jax.jit`."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from tilewright.driver.translation import Request
from tilewright.errors import Error
from tilewright.program import file_of, request_for, translate_with_remarks
from tilewright.runtime.jax_calls import JaxFunction, require
from tilewright.runtime.jax_triton import TritonFunction
from tilewright.runtime.pallas import PallasFunction

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

__all__ = ["JaxFunction", "compile"]


def compile(
    source: "str | os.PathLike[str] | ModuleOp",
    target: str = "cuda",
    entry: str | None = None,
    emulate: bool = False,
    checks: bool = True,
) -> JaxFunction:
    """Compiles one function of an MLIR module. `source` and `entry` are as for `tilewright.compile`.

    `target` is "cuda", whose kernels run through `jax_triton.triton_call`, or "pallas".
    `emulate` runs Pallas in interpret mode.
    `checks=False` leaves a check that fails in a kernel unreported. No bad access is made either way.
    """
    if target not in ("cuda", "pallas"):
        raise Error(f"JAX cannot call the target {target!r}: choose cuda or pallas")
    if emulate and target == "cuda":
        raise Error("jax-triton has no emulation: without a GPU, choose the target pallas with emulate=True")
    # jax-triton 0.3 cannot pass a tensor descriptor.
    return _function(replace(request_for(source, target, entry), tma="never"), emulate, checks)


def _function(request: Request, emulate: bool, checks: bool) -> JaxFunction:
    require("jax", "jax" if request.target == "cuda" else "pallas")
    translation = translate_with_remarks(request)
    emitted, entry = translation.emitted, translation.entry
    function = (
        PallasFunction(emitted, entry, file_of(emitted), emulate, checks)
        if request.target == "pallas"
        else TritonFunction(emitted, entry, file_of(emitted), checks)
    )
    return function.made_by(_function, request, emulate, checks)
