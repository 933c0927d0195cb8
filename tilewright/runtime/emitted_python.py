"""Loads an emitted file of Triton or Pallas, and knows the conventions of its launchers."""

import builtins
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from tilewright.dialects.common.limits import MAX_PROGRAMS
from tilewright.emitted import Emitted, Entry
from tilewright.errors import Error


def execute(emitted: Emitted, path: Path, stand_ins: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Runs the emitted file and gives its globals. It imports `stand_ins` in place of those modules."""

    def import_(name: str, *arguments: Any) -> Any:
        return stand_ins[name] if stand_ins and name in stand_ins else __import__(name, *arguments)

    scope = vars(ModuleType("tilewright_kernels"))
    scope["__builtins__"] = {**vars(builtins), "__import__": import_}
    exec(compile(emitted.source, str(path), "exec"), scope)
    scope["__builtins__"]["__import__"] = __import__
    return scope


def kernel_names(scope: Mapping[str, Any], entry: Entry) -> list[str]:
    return [
        name for name in scope[entry.symbol].__code__.co_names if name.startswith(f"{entry.symbol}_kernel")
    ]


def takes_flags(launcher: Callable[..., Any]) -> bool:
    code = launcher.__code__
    return "failed" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def check_grid(grid: tuple[int]) -> None:
    if grid[0] > MAX_PROGRAMS:
        raise Error(
            f"a kernel would need {grid[0]} program instances, and a launch has {MAX_PROGRAMS} at most"
        )
