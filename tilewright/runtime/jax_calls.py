"""What calls from JAX share, on any target: checks of traced arguments, and reports of failed checks.

Inside a traced computation the flags go to the host only when one is set. The callback then raises, so that
JAX fails the computation, and the located error also waits for `tilewright.synchronize`.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Any

import numpy as np

from tilewright.emitted import Emitted, Entry, Failure
from tilewright.errors import Error
from tilewright.runtime.arguments import (
    argument_error,
    as_index,
    check_array,
    check_count,
    format_shape,
    format_type,
    is_by_value,
    is_number,
    number_as_array,
)
from tilewright.runtime.arrays import NUMPY
from tilewright.runtime.copying import Rebuildable
from tilewright.runtime.layouts import fits, row_major

Traceable = Callable[..., tuple[Sequence[Any], Any]]
"""Takes checked arguments. Gives the results, and one flag per check or `None` if kernels hold none."""

_FAILED = "a Tilewright kernel failed a check"
_pending: list[Failure] = []


def is_jax_array(value: object) -> bool:
    """Whether `value` is a JAX array or tracer. There can be none unless someone has imported JAX."""
    return isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))


def raise_pending() -> None:
    """Waits for JAX's callbacks, and raises the first check that has failed in a traced call."""
    if (jax := sys.modules.get("jax")) is not None:
        try:
            jax.effects_barrier()
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            # JAX repeats the error of its last computation with a callback until there is another.
            if _FAILED not in str(error):
                raise
    if _pending:
        raise _pending.pop().error()


class JaxFunction(Rebuildable):
    """Calls `function` on JAX arrays, traced or not. `wide` turns on 64-bit types for the call alone."""

    def __init__(
        self, entry: Entry, emitted: Emitted, function: Traceable, wide: bool, checks: bool = True
    ) -> None:
        self.entry = entry
        self.source = emitted.source
        self._jax = jax = import_module("jax")
        self._failures = emitted.failures
        self._wide = wide
        self._checks = checks
        indices = [number for number, spec in enumerate(entry.arguments) if is_by_value(spec)]
        self._jitted = jax.jit(function, static_argnums=indices)

    def __call__(self, *arguments: Any) -> Any:
        """One array, or a tuple unless the function has exactly one result."""
        check_count(self.entry, arguments)
        results = self.run([self._checked(number, value) for number, value in enumerate(arguments)])
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """For arguments that are checked already."""
        jax = self._jax
        try:
            with jax.enable_x64(True) if self._wide else nullcontext():
                results, flags = self._jitted(*arguments)
        except RecursionError:
            raise Error(f"loops or branches in '{self.entry.name}' nest too deeply for JAX") from None
        except jax.errors.JaxRuntimeError as error:
            if not str(error).startswith("RESOURCE_EXHAUSTED"):
                raise
            raise Error(f"cannot allocate the buffers of '{self.entry.name}': {error}") from None
        if flags is None or not self._checks:
            return results  # type: ignore[no-any-return]
        if isinstance(flags, jax.core.Tracer):
            jax.lax.cond(flags.any(), lambda: jax.debug.callback(self._report, flags), lambda: None)
        elif (failure := self._first_failure(flags)) is not None:
            raise failure.error()
        return results  # type: ignore[no-any-return]

    def _first_failure(self, flags: Any) -> Failure | None:
        """Later ones may only follow from it."""
        return next((self._failures[int(number)] for number in np.flatnonzero(np.asarray(flags))), None)

    def _report(self, flags: Any) -> None:
        if (failure := self._first_failure(flags)) is not None:
            _pending[:] = _pending or [failure]
            raise failure.error(f" ({_FAILED})")

    def _checked(self, number: int, value: Any) -> Any:
        entry, spec = self.entry, self.entry.arguments[number]
        if is_by_value(spec):
            if isinstance(value, self._jax.core.Tracer):
                raise argument_error(entry, number, "an index must be known while tracing: make it static")
            return as_index(entry, number, value)
        if is_number(value):
            value = number_as_array(entry, number, value)
        if not is_jax_array(value) and not isinstance(value, np.ndarray):
            raise argument_error(entry, number, f"expected a JAX array, found {format_type(value)}")
        narrowed = {"i64": "int32", "ui64": "uint32", "index": "int32", "f64": "float32"}.get(spec.dtype)
        if value.dtype.name == narrowed and not self._jax.config.jax_enable_x64:
            problem = f"expected 64-bit elements, found {narrowed}: make the array under jax.enable_x64(True)"
            raise argument_error(entry, number, problem)
        check_array(entry, number, NUMPY, value)
        if not fits(value.shape, row_major(value.shape), spec.strides):
            problem = f"expected strides {format_shape(spec.strides or ())}, but JAX arrays are row-major"
            raise argument_error(entry, number, problem)
        return value
