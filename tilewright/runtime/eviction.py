"""Keeps a cache directory within its size limit, by removing the files that were used longest ago.

A file's access time says when it was last used. (Its modification time must stay, since clang++ compares a
header's with the one in the precompiled header.) A shared lock says that a thread is about to load it.
"""

import fcntl
import os
import re
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from tilewright.errors import Error
from tilewright.runtime.forks import file_lock

DEFAULT_LIMIT = "2G"
HELD_PER_THREAD = 8
"""More than one compilation looks up before it has loaded them all. After that, removal does no harm."""

_BLOCK = 4096
# It has one byte for each block in use. Appending is atomic, so writers keep count without a lock or a scan.
_TALLY = "tally"
_SIZE = re.compile(r"(\d+(?:\.\d*)?) *([KMGT]?)(?:I?B)?", re.ASCII)


def size_limit() -> int:
    """In bytes."""
    text = os.environ.get("TILEWRIGHT_CACHE_SIZE", "").strip() or DEFAULT_LIMIT
    if (match := _SIZE.fullmatch(text.upper())) is None:
        raise Error(f"cannot read TILEWRIGHT_CACHE_SIZE={text}: expected a size such as 500M or 2G")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


class _Descriptor:
    """Closes when it is dropped, as when its thread ends."""

    def __init__(self, number: int) -> None:
        self._number, self._close = number, os.close

    def __del__(self) -> None:
        self._close(self._number)


class _Held(threading.local):
    def __init__(self) -> None:
        self.files: deque[_Descriptor] = deque(maxlen=HELD_PER_THREAD)


_held = _Held()


def hold(path: Path) -> bool:
    """Marks a file as used now, and keeps it while this thread needs it. False if there is no such file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    _held.files.append(_Descriptor(descriptor))
    # Some file systems have no locks, and some are read-only.
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    with suppress(OSError):
        os.utime(descriptor, ns=(time.time_ns(), os.fstat(descriptor).st_mtime_ns))
    return _is_still_at(path, descriptor)


def _is_still_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except OSError:
        return False


def make_room(directory: Path, size: int) -> None:
    """Counts a file of `size` bytes that is about to be written, and removes others if it does not fit."""
    limit, needed = size_limit() // _BLOCK, _blocks(size)
    with open(os.open(directory / _TALLY, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab", 0) as tally:
        tally.write(bytes(needed))
        counted = tally.tell()
        # A new tally knows nothing of what is there. Freeing a quarter makes scans rare.
        if counted > limit or counted == needed:
            used = _trim(directory, limit - needed, limit * 3 // 4 - needed)
            added_meanwhile = max(0, os.fstat(tally.fileno()).st_size - counted)
            tally.truncate(used + needed + added_meanwhile)


def _blocks(size: int) -> int:
    return size // _BLOCK + 1


def _trim(directory: Path, most: int, goal: int) -> int:
    """If more than `most` blocks are in use, removes files down to `goal`. Returns how many are left."""
    files = []
    for name in os.listdir(directory):
        with suppress(OSError):
            status = os.lstat(directory / name)
            files.append((status.st_atime_ns, name, _blocks(status.st_size)))
    used = sum(blocks for _, _, blocks in files)
    for _, name, blocks in sorted(files) if used > most else ():
        if used <= goal:
            break
        if name != _TALLY and _remove_unless_held(directory / name):
            used -= blocks
    return used


def _remove_unless_held(path: Path) -> bool:
    try:
        with file_lock(path, os.O_RDWR, wait=False) as descriptor:
            if _is_still_at(path, descriptor):
                path.unlink()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True
