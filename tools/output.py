"""Writes a tool's result to standard output or, all at once, to a file."""

import os
import shutil
import sys
from pathlib import Path

from tilewright.errors import Error


def write_output(path: str, data: bytes) -> None:
    """Writes `data` to `path`, where "-" is standard output. A failed write leaves the old file as it was."""
    try:
        if path == "-":
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        elif os.path.exists(path) and not os.path.isfile(path):
            # A device or a pipe, such as /dev/null, must not be replaced.
            Path(path).write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror}") from None


def _replace(target: Path, data: bytes) -> None:
    temporary = target.with_name(f".tilewright-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as stream:
            stream.write(data)
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
