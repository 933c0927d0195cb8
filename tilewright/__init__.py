"""Tilewright compiles tensor programs in MLIR to C++ with SIMD intrinsics, to Triton and to Pallas."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tilewright.errors import Error

__version__ = "0.1.0"
__all__ = ["Error", "Library", "Program", "__version__", "compile", "synchronize"]

if TYPE_CHECKING:
    from tilewright.program import Program, compile, synchronize
    from tilewright.runtime.library import Library
else:

    def __getattr__(name: str) -> Any:
        """The runtime loads on first use, so that opt-tool starts without it."""
        if name not in __all__:
            raise AttributeError(f"module 'tilewright' has no attribute '{name}'")
        globals()[name] = getattr(import_module("tilewright.program"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
