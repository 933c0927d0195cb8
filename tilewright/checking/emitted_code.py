"""Runs the source that an emitter prints for a module: on its hardware, or else under emulation."""

from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from tilewright.dtypes import Array
from tilewright.element_types import held_as, numpy_dtype
from tilewright.emitted import Emitted
from tilewright.lowering.pipelines import emitters
from tilewright.passes.vec.native import recorded_isa
from tilewright.program import synchronize
from tilewright.runtime.arrays import NUMPY, TorchKind
from tilewright.runtime.cpu import missing_features
from tilewright.runtime.dispatch import Dispatcher
from tilewright.runtime.donation import sparing
from tilewright.runtime.loading import Running

_TITLES = {"cpp": "C++", "triton": "Triton", "pallas": "Pallas"}
_PACKAGES = {"triton": "triton", "pallas": "jax"}


class Venue(NamedTuple):
    """Where emitted code runs on this machine."""

    hardware: str
    is_emulated: bool

    def __str__(self) -> str:
        if self.is_emulated:
            return f"under emulation, not on real hardware: this machine has no {self.hardware}"
        return f"on this machine's {self.hardware}"


def language_of(module: ModuleOp, lowered_for: str | None = None) -> str | None:
    """The emitter that the module is lowered for. The IR tells that only for ours."""
    if lowered_for is not None and lowered_for not in emitters.EMITTERS:
        return lowered_for
    dialects = {op.name.partition(".")[0] for op in module.walk()}
    if recorded_isa(module) is not None:
        return "cpp"
    return "pallas" if "pallas" in dialects else "triton" if "tile" in dialects else None


def title_of(language: str) -> str:
    return _TITLES.get(language, language)


def missing_package(language: str) -> str | None:
    package = _PACKAGES.get(language)
    return package if package is not None and find_spec(package) is None else None


def venue_of(emitted: Emitted) -> Venue:
    if emitted.language == "triton":
        return Venue("GPU", find_spec("torch") is None or not import_module("torch").cuda.is_available())
    if emitted.language == "pallas":
        return Venue("TPU", import_module("jax").default_backend() != "tpu")
    if emitted.isa is None:
        return Venue(f"{emitted.language} runtime", False)
    hardware = "CPU" if emitted.isa == "scalar" else f"{emitted.isa} CPU"
    return Venue(hardware, bool(missing_features(emitted.isa)))


def load_emitted(emitted: Emitted, name: str, venue: Venue) -> Callable[[Sequence[Array]], list[Array]]:
    """One function of the emitted code, on NumPy arrays that it leaves as they are."""
    entry = next(entry for entry in emitted.entries if entry.name == name)
    executable = emitters.load(emitted, entry, Running(venue.is_emulated, "flag"))
    dispatcher, device = Dispatcher(executable), TorchKind("cuda") if executable.device == "cuda" else None

    def run(arguments: Sequence[Array]) -> list[Array]:
        arguments = [
            x.view(numpy_dtype(spec.dtype)) for spec, x in zip(entry.arguments, arguments, strict=True)
        ]
        values: list[Any] = [
            int(array) if spec.shape is None else array if device is None else device.from_numpy(array)
            for spec, array in zip(entry.arguments, arguments, strict=True)
        ]
        results = dispatcher(*sparing(entry, device or NUMPY, values))
        results = results if isinstance(results, tuple) else (results,)
        if device is not None:
            synchronize()
        arrays = map(np.asarray if device is None else device.to_numpy, results)
        return [
            x.view(numpy_dtype(held_as(spec.dtype))) for spec, x in zip(entry.results, arrays, strict=True)
        ]

    return run
