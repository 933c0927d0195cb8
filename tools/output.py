"""Writes a tool's result to standard output or, all at once, to a file."""

import os
import sys
from pathlib import Path

from tilewright.errors import Error
from tilewright.runtime.files import replace_file


def is_stream(path: str) -> bool:
    """Whether it is standard output, a device or a pipe, which is written to and never replaced."""
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path))


def write_output(path: str, data: bytes) -> None:
    """Writes `data` to `path`, where "-" is standard output. A failed write leaves the old file as it was."""
    try:
        if path == "-":
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        elif is_stream(path):
            Path(path).write_bytes(data)
        else:
            replace_file(Path(os.path.realpath(path)), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror}") from None


def discard_stdout() -> None:
    """For when its reader has gone: Python would complain as it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
