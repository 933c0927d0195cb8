"""Replaces a user's file all at once."""

import os
import shutil
from pathlib import Path


def replace_file(target: Path, data: bytes, durably: bool = False) -> None:
    """A failed write leaves the old file as it was. With `durably`, so does a crash of the machine."""
    partial = target.with_name(f".tilewright-{os.urandom(8).hex()}.tmp")
    try:
        with partial.open("xb") as file:
            file.write(data)
            if durably:
                file.flush()
                os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
