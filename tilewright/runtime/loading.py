"""Makes emitted code of each of our languages ready to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilewright.emitted import Emitted, Entry
from tilewright.runtime import cache
from tilewright.runtime.cpu import CpuExecutable
from tilewright.runtime.dispatch import Executable
from tilewright.runtime.gpu_failures import OnFailure
from tilewright.runtime.library import Library


@dataclass(frozen=True)
class Running:
    """Those options of `tilewright.compile` that do not change the code."""

    emulate: bool
    on_failure: OnFailure
    library: Library | None = None


def file_of(emitted: Emitted) -> Path:
    """A file that holds emitted Python, for Triton to read kernels from and for tracebacks."""
    return cache.file_holding(emitted.source.encode("utf-8", "surrogatepass"), ".py")


def load_cpp(emitted: Emitted, entry: Entry, running: Running) -> Executable:
    return CpuExecutable(emitted, entry, running.emulate, running.library)


def load_triton(emitted: Emitted, entry: Entry, running: Running) -> Executable:
    from tilewright.runtime.gpu import load

    return load(emitted, entry, file_of(emitted), running.emulate, running.on_failure, running.library)


def load_pallas(emitted: Emitted, entry: Entry, running: Running) -> Callable[..., Sequence[Any]]:
    from tilewright.runtime.pallas import PallasFunction

    return PallasFunction(emitted, entry, file_of(emitted), running.emulate).on_host
