"""Follows `torch.use_deterministic_algorithms`, which may change between any two calls."""

import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from tilewright.errors import Error, Remark
from tilewright.runtime.arrays import ArrayKind
from tilewright.runtime.dispatch import Executable, Launch


class SwitchedExecutable:
    """Runs `fast`, or while PyTorch asks for determinism the executable that `make_stable` gives."""

    def __init__(self, fast: Executable, make_stable: Callable[[], Executable]) -> None:
        self.entry, self.device = fast.entry, fast.device
        self._fast = fast
        self._make_stable = make_stable
        self._stable: Executable | Error | None = None

    def bind(self, kind: ArrayKind, arguments: Sequence[Any]) -> Launch:
        launches: dict[Executable, Launch] = {}

        def launch(values: Sequence[Any]) -> Sequence[Any]:
            torch = sys.modules.get("torch")
            asked = torch is not None and torch.are_deterministic_algorithms_enabled()
            executable = self._for_determinism(torch) if asked else self._fast
            if executable not in launches:
                launches[executable] = executable.bind(kind, values)
            return launches[executable](values)

        return launch

    def _for_determinism(self, torch: Any) -> Executable:
        if self._stable is None:
            try:
                self._stable = self._make_stable()
            except Error as refusal:
                self._stable = refusal
        if not isinstance(self._stable, Error):
            return self._stable
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise Error(self._stable.message, self._stable.location)
        warnings.warn(Remark(self._stable.message, self._stable.location), stacklevel=2)
        return self._fast
