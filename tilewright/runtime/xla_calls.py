"""Calls emitted C++ from a JAX computation on a CPU, on XLA's own buffers."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.element_types import numpy_dtype
from tilewright.emitted import Emitted, Entry
from tilewright.runtime import cache
from tilewright.runtime.cpu import CpuExecutable
from tilewright.runtime.toolchain import build_extension, find_compiler

_SOURCE = Path(__file__).with_suffix(".cpp")
_TARGET = "tilewright_call"


@functools.cache
def _register() -> None:
    jax, compiler = import_module("jax"), find_compiler()
    name = f"{cache.key_of(_SOURCE.read_bytes(), import_module('jaxlib').__version__, compiler.identity)}.so"
    path = build_extension(compiler, name, _SOURCE, ["-w", f"-I{jax.ffi.include_dir()}"])
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(ctypes.CDLL(str(path))[_TARGET]), platform="cpu")


def traceable(emitted: Emitted, entry: Entry) -> Callable[..., Sequence[Any]]:
    """For an entry of static shapes."""
    _register()
    jax, address = import_module("jax"), CpuExecutable(emitted, entry).address
    results = [jax.ShapeDtypeStruct(spec.shape, numpy_dtype(spec.dtype)) for spec in entry.results]
    return functools.partial(jax.ffi.ffi_call(_TARGET, results), entry=np.int64(address))
