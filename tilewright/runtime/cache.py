"""The on-disk cache: files named by a hash of everything that determines their contents.

Files appear whole or not at all, so threads and processes can share the cache, and each is checked before it
is used. Since they hold code that will be loaded, they live in a directory that only their user can write.
"""

import atexit
import functools
import hashlib
import os
import stat
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from tilewright.errors import Error
from tilewright.runtime.eviction import hold, make_room
from tilewright.runtime.forks import file_lock

_SEAL_LENGTH = 64


def key_of(*parts: str | bytes) -> str:
    """A hash of the exact bytes of `parts`, and of where each one ends."""
    digest = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else part.encode("utf-8", "surrogatepass")
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()


def cache_root() -> Path:
    if chosen := os.environ.get("TILEWRIGHT_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.path.abspath(base), "tilewright")


def _private_directory() -> Path:
    root = cache_root()
    directory = root / f"user-{os.geteuid()}"
    root.mkdir(0o700, parents=True, exist_ok=True)
    directory.mkdir(0o700, exist_ok=True)
    status = directory.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError(f"'{directory}' is not private to this user")
    return directory


_fallbacks: dict[Path, Path] = {}


def _fallback_directory(cause: OSError) -> Path:
    import tempfile  # A warm start does without it.

    root = cache_root()
    if root not in _fallbacks:
        warnings.warn(f"cannot use the cache in '{root}', so a temporary one is used: {cause}", stacklevel=2)
        _fallbacks[root] = Path(tempfile.mkdtemp(prefix="tilewright-"))
        atexit.register(functools.partial(_remove_if_owner, _fallbacks[root], os.getpid()))
    return _fallbacks[root]


def _remove_if_owner(directory: Path, owner: int) -> None:
    import shutil

    if os.getpid() == owner:
        shutil.rmtree(directory, ignore_errors=True)


def _find(name: str) -> Iterator[Path]:
    """The files called `name`, whatever they hold."""
    directories = []
    with suppress(OSError):
        directories.append(_private_directory())
    if (fallback := _fallbacks.get(cache_root())) is not None:
        directories.append(fallback)
    return (directory / name for directory in directories if hold(directory / name))


def _write(name: str, data: bytes) -> Path:
    try:
        return _write_atomically(_private_directory() / name, data)
    except OSError as cause:
        try:
            return _write_atomically(_fallback_directory(cause) / name, data)
        except OSError as error:
            raise Error(f"cannot write to the cache or to a temporary directory: {error}") from None


def _write_atomically(path: Path, data: bytes) -> Path:
    make_room(path.parent, len(data))
    while True:
        partial = path.with_name(f"{os.urandom(8).hex()}.partial")
        try:
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                if not hold(partial) and not partial.exists():
                    continue  # Another process has just made room.
                file.write(data)
            _publish(partial, path, data)
            return path
        finally:
            with suppress(OSError):
                partial.unlink()


def _publish(partial: Path, path: Path, data: bytes) -> None:
    try:
        os.link(partial, path)
    except OSError:
        # Whoever wrote the same bytes first holds that file, and would not hold its replacement.
        if not (hold(path) and _has_contents(path, data)):
            os.replace(partial, path)


def _has_contents(path: Path, data: bytes) -> bool:
    try:
        return path.read_bytes() == data
    except OSError:
        return False


def file_holding(data: bytes, suffix: str) -> Path:
    """A cached file with exactly these bytes. Its stem is an identifier, so Python can import it."""
    name = f"source_{key_of(data)}{suffix}"
    return next((path for path in _find(name) if _has_contents(path, data)), None) or _write(name, data)


_collected: ContextVar[dict[str, bytes] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting(files: dict[str, bytes]) -> Iterator[None]:
    """Adds to `files` the emitted source and the machine code that this thread makes or uses meanwhile."""
    token = _collected.set(files)
    try:
        yield
    finally:
        _collected.reset(token)


def _note(name: str, data: bytes) -> None:
    if (files := _collected.get()) is not None and name.endswith((".translation", ".so")):
        files[name] = data


def write_sealed(name: str, data: bytes) -> Path:
    """Writes `data` and then its checksum, which a shared object's loader ignores."""
    _note(name, data)
    return _write(name, data + key_of(name, data).encode())


def read_sealed(name: str) -> tuple[Path, bytes] | None:
    """The file that `write_sealed` made and its data, unless it is missing or damaged."""
    for path in _find(name):
        with suppress(OSError):
            contents = path.read_bytes()
            data, seal = contents[:-_SEAL_LENGTH], contents[-_SEAL_LENGTH:]
            if seal == key_of(name, data).encode():
                _note(name, data)
                return path, data
    return None


def write_large(name: str, data: bytes) -> Path:
    """For a file that must hold `data` alone, as a precompiled header must. Its checksum lies apart."""
    write_sealed(f"{name}.checksum", _checksum(data))
    return _write(name, data)


def find_large(name: str) -> Iterator[Path]:
    """The files that `write_large` made, unless they are damaged."""
    if (recorded := read_sealed(f"{name}.checksum")) is not None:
        for path in _find(name):
            with suppress(OSError):
                status = path.stat()
                if _checksum_of_file(path, status.st_ino, status.st_size, status.st_mtime_ns) == recorded[1]:
                    yield path


def _checksum(data: bytes) -> bytes:
    import zlib

    return f"{len(data)} {zlib.crc32(data)}".encode()


@functools.lru_cache(maxsize=16)
def _checksum_of_file(path: Path, *version: int) -> bytes:
    return _checksum(path.read_bytes())


@contextmanager
def exclusively(name: str) -> Iterator[None]:
    """Keeps others from repeating slow work at the same time, where the file system has locks."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(file_lock(_private_directory() / f"{name}.lock", os.O_WRONLY | os.O_CREAT))
        yield
