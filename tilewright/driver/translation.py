"""What the compiler is asked for and what it answers, as plain data that the cache can hold."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from tilewright import plugged
from tilewright.emitted import Emitted, Entry
from tilewright.errors import Location
from tilewright.runtime import cache
from tilewright.targets.cpu import Cpu
from tilewright.targets.gpu import Gpu
from tilewright.targets.names import is_known, target_named
from tilewright.targets.tpu import Tpu

Choices = Mapping[int, Mapping[str, int]]
"""For the number of a kernel, the values of some of its knobs."""


@dataclass(frozen=True)
class Request:
    source: str | bytes
    """MLIR text, or the bytes of a file."""
    filename: str
    target: str
    """As the user names it, or "interpreter"."""
    entry: str | None
    simdlen: int | None
    layouts: tuple[str, ...] = ()
    tma: Literal["auto", "always", "never"] = "auto"
    choices: tuple[str, ...] = ()
    """What applies of a tuning record, as `apply-tuning` takes it."""
    deterministic: bool = False
    has_library: bool = False

    @property
    def is_for_gpu(self) -> bool:
        return is_known(self.target, Gpu)

    @property
    def is_for_tpu(self) -> bool:
        return is_known(self.target, Tpu)

    @property
    def is_for_cpu_or_gpu(self) -> bool:
        return self.is_for_gpu or is_known(self.target, Cpu)

    def key(self) -> str:
        facts = target_named(self.target).name
        options = (type(self.source), self.filename, self.target, self.entry, self.simdlen, self.layouts)
        lowering = (self.tma, self.choices, self.deterministic, self.has_library)
        return cache.key_of(
            _compiler_fingerprint(),
            *plugged.fingerprint(),
            facts,
            ascii(options),
            ascii(lowering),
            self.source,
        )


@dataclass(frozen=True)
class Translation:
    emitted: Emitted
    entry_name: str
    has_fixed_layouts: bool
    """Whether the source already states its arguments' layouts, so that there can be no variants."""
    remarks: tuple[tuple[str, Location | None], ...]

    @property
    def entry(self) -> Entry:
        return next(entry for entry in self.emitted.entries if entry.name == self.entry_name)


@dataclass(frozen=True)
class TunableKernel:
    number: int
    key: str
    sizes: tuple[int | tuple[int, int | None], ...]
    """Numbers, or where a call has them: an argument and its axis, or no axis for an `index`."""
    knobs: Mapping[str, Sequence[int]]
    """For each knob, the default and then the other values."""
    work: int
    """A rough cost, to compare with that of other kernels."""
    location: Location | None

    def sizes_in(self, arguments: Sequence[Any] | None) -> list[int] | None:
        """`None` if some size needs the arguments, and there are none."""
        sizes = []
        for size in self.sizes:
            if isinstance(size, int):
                sizes.append(size)
            elif arguments is None:
                return None
            else:
                sizes.append(
                    int(arguments[size[0]] if size[1] is None else arguments[size[0]].shape[size[1]])
                )
        return sizes


def spell_choices(choices: Choices) -> tuple[str, ...]:
    triples = ((number, *pair) for number, choice in choices.items() for pair in choice.items())
    return tuple(f"{number}:{knob}={value}" for number, knob, value in sorted(triples))


@functools.cache
def _compiler_fingerprint() -> str:
    """Covers Tilewright's own sources and the versions of xDSL and jaxlib."""
    parts: list[str | bytes] = []
    # Plain strings, since `Path` would take most of the time.
    package = os.path.dirname(os.path.dirname(__file__))
    for folder, subfolders, files in os.walk(package, followlinks=True):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for path in (f"{folder}/{name}" for name in sorted(files) if name.endswith((".py", ".h"))):
            with open(path, "rb", buffering=0) as file:
                parts += [path.removeprefix(package), file.read()]
    # Importing `importlib.metadata` would take longer than the rest of a cache hit.
    for name in ("xdsl", "jaxlib"):
        if (found := find_spec(name)) is not None and found.origin is not None:
            parts += sorted(path.name for path in Path(found.origin).parents[1].glob(f"{name}-*-info"))
    return cache.key_of(*parts)
