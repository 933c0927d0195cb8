"""Loads `callbacks.cpp`, through which emitted C++ calls Python routines and observers."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tilewright.runtime.toolchain import build


@functools.cache
def _native() -> ctypes.PyDLL:
    loaded = ctypes.PyDLL(str(build(Path(__file__).with_suffix(".cpp").read_text(), "scalar")))
    loaded.run.argtypes = [ctypes.c_void_p] * 5
    return loaded


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@functools.cache
def callback(name: str) -> int:
    """The address of `routine`, `observe` or `release`."""
    return address_of(_native()[name])


def run(
    entry: int,
    buffers: bytes,
    sizes: bytes,
    routines: Callable[[int, int, int], None] | None,
    observer: Callable[[int], None] | None,
) -> int:
    """The entry's status. It raises what a handler raised."""
    return int(_native().run(entry, buffers, sizes, routines and id(routines), observer and id(observer)))
