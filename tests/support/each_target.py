"""Compiles one program for a CPU, for Triton, for Pallas or for the interpreter."""

import shutil

import pytest

import tilewright

_HAS_GPU = shutil.which("nvidia-smi") is not None
GPU = pytest.param("gpu", marks=pytest.mark.skipif(not _HAS_GPU, reason="this machine has no NVIDIA GPU"))
on_each_target = pytest.mark.parametrize("target", ["interpreter", "cpu", "emulated", GPU, "pallas"])


def compiled(text, target):
    if target in ("emulated", "gpu"):
        pytest.importorskip("triton")
        from support.triton_support import compile_for

        return compile_for(target, text)
    if target == "pallas":
        pytest.importorskip("jax")
    return tilewright.compile(text, target=target, emulate=target == "pallas")
