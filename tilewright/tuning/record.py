"""The tuning record, a stored format: a header and then one entry on each line, all JSON.

`docs/tuning.md` specifies it. Every later release must read what this one writes.
"""

import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tilewright.errors import Error, Location
from tilewright.frontends.text import decode_text, undecoded_byte
from tilewright.runtime.files import replace_file
from tilewright.runtime.forks import file_lock

FORMAT, VERSION = "tilewright-tuning", 1
Range = tuple[int, int]


def range_of(size: int) -> Range:
    """The sizes that round up to the same power of two."""
    if size <= 1:
        return size, size
    most = 1 << (size - 1).bit_length()
    return most // 2 + 1, most


@dataclass(frozen=True)
class Entry:
    device: str
    kernel: str
    sizes: tuple[Range, ...]
    choice: Mapping[str, int]
    """The knobs that differ from their defaults."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """The other fields, which are kept whether this release knows them or not."""
    location: Location | None = field(default=None, compare=False)

    @property
    def identity(self) -> tuple[str, str, tuple[Range, ...]]:
        return self.device, self.kernel, self.sizes

    def covers(self, sizes: Sequence[int]) -> bool:
        pairs = zip(self.sizes, sizes, strict=False)
        return len(sizes) == len(self.sizes) and all(low <= size <= high for (low, high), size in pairs)

    def __str__(self) -> str:
        fields = {"device": self.device, "kernel": self.kernel, "sizes": self.sizes}
        return json.dumps({**fields, "choice": dict(sorted(self.choice.items())), **self.notes})


class Record:
    """What a file held when it was read. An empty file is an empty record."""

    def __init__(self, path: Path, may_be_missing: bool = False) -> None:
        self.path = path
        self.damage: list[Error] = []
        """One error for each line that is not an entry."""
        self._entries: dict[str, dict[object, Entry]] = {}
        try:
            data = path.read_bytes()
        except (OSError, ValueError) as error:
            if not (may_be_missing and isinstance(error, FileNotFoundError)):
                reason = error.strerror if isinstance(error, OSError) else error
                raise Error(f"cannot read the tuning record '{path}': {reason}") from None
            data = b""
        # Records that were joined end to end may each start with a byte order mark.
        lines = [line.removeprefix("\ufeff") for line in decode_text(data, str(path)).split("\n")]
        placed = [(Location(str(path), n, 1), line) for n, line in enumerate(lines, 1) if line.strip()]
        self._header = _read_header(*placed[0]) if placed else {"format": FORMAT, "version": VERSION}
        for location, line in placed[1:]:
            try:
                # Records that were joined end to end repeat the header.
                if (fields := _parse(line)) != self._header:
                    self._add(_read_entry(fields, location))
            except ValueError as error:
                self.damage.append(Error(f"damaged tuning entry: {error}", location))

    def _add(self, entry: Entry) -> None:
        self._entries.setdefault(entry.kernel, {})[entry.identity] = entry

    def entries_of(self, kernel: str) -> list[Entry]:
        return list(self._entries.get(kernel, {}).values())

    def find(self, device: str, kernel: str, sizes: Sequence[int]) -> Entry | None:
        """Where ranges overlap, the narrowest counts."""
        found = [entry for entry in self.entries_of(kernel) if entry.device == device and entry.covers(sizes)]
        return min(found, key=lambda e: (math.prod(b - a + 1 for a, b in e.sizes), e.sizes), default=None)

    def save(self, entries: Sequence[Entry]) -> "Record":
        """Merges `entries` with what the file holds by now, and gives the result."""
        target = Path(os.path.realpath(self.path))
        try:
            # The record itself is replaced, and a lock file would litter the user's repository.
            with file_lock(target.parent, os.O_RDONLY):
                merged = Record(self.path, may_be_missing=True)
                if merged.damage:
                    first = merged.damage[0]
                    raise Error(f"{first.message}; mend or delete this line before tuning", first.location)
                for entry in entries:
                    merged._add(entry)
                if entries or not target.exists():
                    _replace(target, merged._text())
        except OSError as error:
            raise Error(f"cannot write the tuning record '{self.path}': {error.strerror}") from None
        return merged

    def _text(self) -> bytes:
        entries = [entry for by_identity in self._entries.values() for entry in by_identity.values()]
        lines = [json.dumps(self._header), *map(str, sorted(entries, key=lambda entry: entry.identity))]
        return "".join(f"{line}\n" for line in lines).encode()


def _parse(line: str) -> Any:
    if (found := undecoded_byte(line)) is not None:
        raise ValueError(found[1])
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        raise ValueError("expected a JSON object on one line") from None


def _read_header(location: Location, line: str) -> dict[str, Any]:
    header = None
    with suppress(ValueError):
        header = _parse(line)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        expected = json.dumps({"format": FORMAT, "version": VERSION})
        cause = "" if (byte := undecoded_byte(line)) is None else f" ({byte[1]})"
        raise Error(f"this is not a tuning record, whose first line is {expected}{cause}", location)
    if header.get("version") != VERSION:
        found = json.dumps(header.get("version"))
        if type(header.get("version")) is not int:
            raise Error(f'expected a whole number as "version", found {found}', location)
        raise Error(
            f"this tuning record has version {found}, and this release reads version {VERSION}: "
            "upgrade Tilewright, or tune into another file",
            location,
        )
    return header


def _read_entry(fields: Any, location: Location) -> Entry:
    if not isinstance(fields, dict):
        raise ValueError("expected a JSON object on one line")
    device, kernel, sizes, choice = (
        fields.pop(name, None) for name in ("device", "kernel", "sizes", "choice")
    )
    if not isinstance(device, str) or not isinstance(kernel, str):
        raise ValueError('expected strings as "device" and "kernel"')
    if not isinstance(sizes, list) or not all(map(_is_range, sizes)):
        raise ValueError('expected a list of [least, most] as "sizes"')
    if not isinstance(choice, dict) or not all(type(value) is int for value in choice.values()):
        raise ValueError('expected an object of integers as "choice"')
    return Entry(device, kernel, tuple(map(tuple, sizes)), choice, fields, location)


def _is_range(pair: object) -> bool:
    return isinstance(pair, list) and list(map(type, pair)) == [int, int] and pair[0] <= pair[1]


def _replace(target: Path, data: bytes) -> None:
    if target.exists() and not target.is_file():
        raise Error(f"cannot write the tuning record '{target}': it is not a regular file")
    replace_file(target, data, durably=True)
