"""Imports the packages that only some uses need."""

from importlib import import_module
from typing import Any

from tilewright.errors import Error


def require(module: str, extra: str, use: str) -> Any:
    """The module, or an error that says what `use` needs it and which extra of ours installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise Error(f"{use} needs {module} ({error}); install tilewright[{extra}]") from None
