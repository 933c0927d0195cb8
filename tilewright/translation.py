"""What the compiler is asked for and what it answers, as plain data that the cache can hold."""

import functools
import json
import os
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from tilewright.emitted import Emitted, Entry, Failure, ValueSpec
from tilewright.errors import Location
from tilewright.runtime import cache
from tilewright.runtime.host import best_isa


@dataclass(frozen=True)
class Request:
    source: str | bytes
    """MLIR text, or the bytes of a file."""
    filename: str
    target: str
    entry: str | None
    simdlen: int | None
    layouts: tuple[str, ...] = ()
    tma: Literal["auto", "always", "never"] = "auto"

    def key(self) -> str:
        options = (type(self.source), self.filename, self.target, self.entry, self.simdlen, self.layouts)
        return cache.key_of(_compiler_fingerprint(), best_isa(), ascii(options), self.tma, self.source)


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


def translate(request: Request) -> Translation:
    """Lowers and emits, unless the cache has the answer. Only a miss imports xDSL."""
    name = f"{request.key()}.translation"
    if (found := cache.read_sealed(name)) is not None:
        return _decode(json.loads(found[1]))
    from tilewright.compiler import lower_and_emit

    translation = lower_and_emit(request)
    cache.write_sealed(name, json.dumps(asdict(translation)).encode())
    return translation


@functools.cache
def _compiler_fingerprint() -> str:
    """Covers Tilewright's own sources and the version of xDSL."""
    parts: list[str | bytes] = []
    # Plain strings, since `Path` would take most of the time.
    package = os.path.dirname(__file__)
    for folder, subfolders, files in os.walk(package, followlinks=True):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for path in (f"{folder}/{name}" for name in sorted(files) if name.endswith((".py", ".h"))):
            with open(path, "rb", buffering=0) as file:
                parts += [path.removeprefix(package), file.read()]
    # Importing `importlib.metadata` would take longer than the rest of a cache hit.
    if (xdsl := find_spec("xdsl")) is not None and xdsl.origin is not None:
        parts += sorted(path.name for path in Path(xdsl.origin).parents[1].glob("xdsl-*-info"))
    return cache.key_of(*parts)


def _decode(record: dict[str, Any]) -> Translation:
    def location(fields: list[Any] | None) -> Location | None:
        return None if fields is None else Location(*fields)

    def specs(records: list[dict[str, Any]]) -> tuple[ValueSpec, ...]:
        return tuple(ValueSpec(**_with_tuples(fields)) for fields in records)

    emitted = record["emitted"]
    emitted["entries"] = [
        Entry(**entry | {side: specs(entry[side]) for side in ("arguments", "results")})
        for entry in emitted["entries"]
    ]
    for field in ("failures", "interpret_only"):
        emitted[field] = [
            Failure(**item | {"location": location(item["location"])}) for item in emitted[field]
        ]
    remarks = tuple((message, location(place)) for message, place in record["remarks"])
    return Translation(
        Emitted(**_with_tuples(emitted)), record["entry_name"], record["has_fixed_layouts"], remarks
    )


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
