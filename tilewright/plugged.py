"""What plugins have added to this process, and what installed packages declare. It needs no xDSL."""

import functools
import glob
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tilewright.errors import Error, Location

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Group = Literal["dialects", "passes", "patterns", "targets", "emitters"]

_added: dict[tuple[str, str], object] = {}
_versions: list[str] = []


def add(things: dict[tuple[str, str], object], version: str) -> None:
    """By group and name. `version` must differ whenever their behaviour may."""
    _added.update(things)
    _versions.append(version)


def names(group: Group) -> list[str]:
    return sorted({name for kind, name in (*_added, *_installed(*sys.path)) if kind == group})


def find(group: Group, name: str, kind: type, is_class: bool = False) -> Any:
    """An instance of `kind`, or a subclass. An installed package is imported only now."""
    if (group, name) in _added:
        return _added[group, name]
    point = _installed(*sys.path)[group, name]
    with blaming(f"cannot load '{name}' from {point.value}", None):
        found = point.load()
    if not (isinstance(found, type) and issubclass(found, kind) if is_class else isinstance(found, kind)):
        raise Error(f"expected the entry point {point.value} to be a {kind.__name__}")
    if group in ("targets", "emitters") and getattr(found, "name", None) != name:
        raise Error(f"expected the entry point {point.value} to have the name '{name}'")
    return found


def fingerprint() -> list[str]:
    """For the keys of the cache."""
    return [*_versions, *_installed_versions(*sys.path)]


def stamps(files: Iterable[str | Path]) -> str:
    found = [(str(file), os.stat(file)) for file in files if os.path.isfile(file)]
    return ascii(sorted((file, status.st_size, status.st_mtime_ns) for file, status in found))


@functools.cache
def _installed(*folders: str) -> "dict[tuple[str, str], EntryPoint]":
    # Importing `importlib.metadata` would take longer than the rest of a cache hit.
    lists = (glob.glob(os.path.join(glob.escape(folder), "*-info/entry_points.txt")) for folder in folders)
    readable = (file for files in lists for file in files if os.access(file, os.R_OK))
    if not any(b"[tilewright." in Path(file).read_bytes() for file in readable):
        return {}
    from importlib.metadata import entry_points

    points = entry_points()
    groups = [group for group in points.groups if group.startswith("tilewright.")]
    return {(g.partition(".")[2], point.name): point for g in groups for point in points.select(group=g)}


@functools.cache
def _installed_versions(*folders: str) -> list[str]:
    points, files = _installed(*folders), list[Path]()
    for spec in filter(None, map(find_spec, {point.module.partition(".")[0] for point in points.values()})):
        files += [Path(spec.origin or "")]
        files += [
            file for folder in spec.submodule_search_locations or () for file in Path(folder).rglob("*")
        ]
    declared = sorted(f"{key} {point.value}" for key, point in points.items())
    return [*declared, stamps(file for file in files if "__pycache__" not in file.parts)]


def failure_in(error: Exception, what: str, file: str | None) -> Error:
    """An exception from a user's code, located at its last line in `file`."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else None
    return Error(
        f"{what}: {type(error).__name__}: {error}", Location(file, line, 1) if file and line else None
    )


@contextmanager
def blaming(what: str, function: Callable[..., Any] | None) -> Iterator[None]:
    """Surrounds a call of a user's function."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        file = getattr(getattr(function, "__code__", None), "co_filename", None)
        raise failure_in(error, what, file) from error
