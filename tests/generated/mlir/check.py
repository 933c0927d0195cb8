"""Runs a trial on one target, and compares its results with the expected ones."""

import functools
from unittest import mock

from support import HAS_GPU, as_tuple, assert_close, has_isa, qemu, run_pipeline
from support.each_target import compiled

import tilewright
from generated.mlir import mlir_runner
from generated.mlir.layouts import LAYOUTS, guarded, guarded_empty
from generated.mlir.orders import passes_for
from tilewright.element_types import numpy_dtype
from tilewright.frontends.printer import print_module
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.reference.interpreter import interpret
from tilewright.runtime.arrays import NUMPY

CPU_TARGETS = ("scalar", "avx2", "avx512")
TARGETS = (*CPU_TARGETS, "neon", "qemu", "cuda", "pallas", "mlir-runner")


def has_hardware(target):
    if target == "cuda":
        return HAS_GPU
    return target in ("mlir-runner", "qemu") or has_isa(target)


@functools.lru_cache(maxsize=1)
def _interpreted(trial):
    return interpret(run_pipeline(trial.text), trial.arguments, trial.entry)


def _source(trial, target):
    if trial.order is None:
        return trial.text
    module = run_pipeline(trial.text)
    run_passes(module, passes_for(target, *trial.order), verify_each=True)
    return print_module(module)


def _arguments(trial, side):
    layouts = trial.layouts or [LAYOUTS[0]] * len(trial.arguments)
    return [guarded(array, side, layout) for array, layout in zip(trial.arguments, layouts, strict=True)]


def _run_between_guards(trial, source, target, emulate, side):
    """Results lie at guard pages too, so the runtime's allocator is replaced."""
    program, allocated = tilewright.compile(source, target, trial.entry, emulate=emulate), []

    def allocate(shape, element):
        allocated.append(guarded_empty(shape, numpy_dtype(element), side))
        return allocated[-1]

    arguments = _arguments(trial, side)
    with mock.patch.object(NUMPY, "allocator", lambda *spec: functools.partial(allocate, *spec)):
        results = program(*arguments)
    assert allocated, "the runtime no longer allocates results through NUMPY.allocator"
    for given, original in zip(arguments, trial.arguments, strict=True):
        assert given.tobytes() == original.tobytes(), "an argument has changed"
    return results


def _runs(trial, target, emulate, expected):
    """Yields the results of each run."""
    if target == "mlir-runner":
        yield mlir_runner.run_upstream(trial.text, trial.arguments, expected)
        return
    source = _source(trial, "neon" if target == "qemu" else target)
    if target == "qemu":
        yield qemu.compile(source, entry=trial.entry)(*_arguments(trial, "end"))
    elif target == "cuda":
        yield compiled(source, "emulated" if emulate else "gpu", trial.entry)(*_arguments(trial, "end"))
    elif target == "pallas":
        yield tilewright.compile(source, target, trial.entry, emulate=True)(*_arguments(trial, "end"))
    else:
        for side in ("end", "start"):
            yield _run_between_guards(trial, source, target, emulate, side)


def check(trial, target, emulate=False):
    """Raises if `target` gives other results. It is emulated where its hardware is absent."""
    expected = trial.expected or _interpreted(trial)
    for results in _runs(trial, target, emulate or not has_hardware(target), expected):
        for actual, wanted, atol in zip(as_tuple(results), expected, trial.atol, strict=True):
            assert_close(actual, wanted, trial.rtol, atol)
