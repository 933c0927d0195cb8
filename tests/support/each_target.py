"""Compiles one program for a CPU, for Triton, for Pallas or for the interpreter."""

import pytest

import tilewright
from support import has_isa, needs_gpu

GPU = pytest.param("gpu", marks=needs_gpu)
on_each_target = pytest.mark.parametrize("target", ["interpreter", "cpu", "emulated", GPU, "pallas"])
_PACKAGES = {"cuda": "triton", "pallas": "jax"}


def skip_without_package(target):
    if target in _PACKAGES:
        pytest.importorskip(_PACKAGES[target])


def compiled(source, target, entry=None, **options):
    """A function of NumPy arrays. A target that this CPU cannot run is emulated, and so "cuda" always is.

    "emulated" and "gpu" are the devices of `triton_support.compile_for`, whose results are always a tuple.
    """
    if target in ("emulated", "gpu"):
        from support.triton_support import compile_for  # It skips the test if Triton is missing.

        return compile_for(target, source, entry=entry, **options)
    skip_without_package(target)
    is_native = target in ("interpreter", "cpu") or has_isa(target)
    return tilewright.compile(source, target, entry, emulate=not is_native, **options)
