"""Runs emitted Pallas on a TPU, or in interpret mode."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.emitted import Emitted, Entry
from tilewright.errors import Error
from tilewright.runtime.emitted_python import execute
from tilewright.runtime.jax_calls import JaxFunction
from tilewright.runtime.packages import require


class PallasFunction(JaxFunction):
    """`entry` as a function of JAX arrays. `path` holds the source, for tracebacks."""

    def __init__(
        self, emitted: Emitted, entry: Entry, path: Path, emulate: bool, checks: bool = True
    ) -> None:
        jax = require("jax", "pallas", "the target pallas")
        if not emulate and emitted.interpret_only:
            raise emitted.interpret_only[0].error("; emulate=True runs it in interpret mode")
        if not emulate and jax.default_backend() != "tpu":
            raise Error("the target pallas needs a TPU, and JAX sees none; emulate=True runs without one")
        scope = execute(emitted, path)
        count = len(entry.results)

        def call(*arguments: Any) -> tuple[Sequence[Any], Any]:
            try:
                results = scope[entry.symbol](*arguments, interpret=emulate)
            except scope.get("CheckFailed", ()) as failure:
                raise emitted.failures[failure.check].error() from None
            except OverflowError as error:
                raise Error(f"a size is too large for '{entry.name}': {error}") from None
            return results[:count], results[count] if len(results) > count else None

        call.__name__ = entry.symbol
        super().__init__(entry, emitted, call, emitted.needs_x64, checks)
        self._emulate = emulate

    def run(self, arguments: Sequence[Any]) -> Sequence[Any]:
        jax = self._jax
        # Interpret mode expands a kernel only when the caller's computation is compiled, under its settings.
        if self._wide and not jax.config.jax_enable_x64 and isinstance(jax.numpy.zeros(1), jax.core.Tracer):
            problem = "uses 64-bit types, so a jax.jit that calls it must run under jax.enable_x64(True)"
            raise Error(f"'{self.entry.name}' {problem}")
        return super().run(arguments)

    def on_host(self, *arguments: Any) -> list[Any]:
        """For checked NumPy arrays. The results are NumPy arrays too."""
        jax = self._jax
        with jax.default_device(jax.devices("cpu")[0]) if self._emulate else nullcontext():
            return [np.array(result) for result in self.run(arguments)]
