"""An extension that makes calls cheaper. Without Python's headers to build it, Python does the same work."""

import functools
import os
import sys
from contextlib import suppress
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType

import numpy as np

from tilewright.errors import Error
from tilewright.runtime import cache
from tilewright.runtime.toolchain import build_extension, find_compiler

_SOURCE = Path(__file__).with_suffix(".cpp")
_NAME = "tilewright_fast_calls"
_loaded: list[ModuleType] = []
_unable_to_build: set[str] = set()


@functools.cache
def _cache_name() -> str:
    # Flags in CXX, such as a sanitizer's, can make a library that other processes cannot load.
    facts = sys.version, sys.abiflags, np.__version__, os.environ.get("CXX", "")
    return f"{cache.key_of(_SOURCE.read_bytes(), *facts)}.so"


def build() -> None:
    """Puts the extension in the cache, if it is not there and can be built."""
    if sys.implementation.name != "cpython" or cache.read_sealed(_cache_name()):
        return
    import sysconfig

    folders = [sysconfig.get_path("include"), sysconfig.get_path("platinclude"), np.get_include()]
    if not Path(folders[0], "Python.h").exists():
        return
    if (compiler := find_compiler()).identity not in _unable_to_build:
        try:
            build_extension(compiler, _cache_name(), _SOURCE, [f"-I{folder}" for folder in folders])
        except Error:
            _unable_to_build.add(compiler.identity)


def load() -> ModuleType | None:
    if not _loaded and (found := cache.read_sealed(_cache_name())) is not None:
        loader = ExtensionFileLoader(_NAME, str(found[0]))
        with suppress(ImportError):
            _loaded.append(loader.create_module(ModuleSpec(_NAME, loader, origin=loader.path)))
    return _loaded[0] if _loaded else None
