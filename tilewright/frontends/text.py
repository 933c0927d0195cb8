"""Turns the bytes of any user's file into text. It imports no xDSL."""

import json
import os
import re
from pathlib import Path

from tilewright.errors import Error, Location

_STABLEHLO_BYTECODE = re.compile(rb"ML\xefR(?:.StableHLO_v|.*?(?:stablehlo|chlo|vhlo)\0)", re.DOTALL)
_UNDECODED = re.compile("[\udc80-\udcff]")


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a file, without a byte order mark and with "\\n" line ends."""
    return decode_text(read_bytes(path), os.fspath(path))


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read '{os.fspath(path)}': {error.strerror}") from None


def is_binary_stablehlo(data: bytes) -> bool:
    """Bytecode names its producer and its dialects. A `jax.export` artifact holds bytecode."""
    return _STABLEHLO_BYTECODE.search(data) is not None


def decode_text(data: bytes, filename: str) -> str:
    """UTF-8, UTF-16 or UTF-32. A byte of another encoding is kept, since it does no harm in a comment."""
    try:
        return normalize(data.decode(json.detect_encoding(data), "surrogateescape"))
    except UnicodeDecodeError as error:
        problem = f"invalid {error.encoding.upper()} at byte {error.start} ({error.reason})"
        raise Error(f"{problem}: save the file as UTF-8 text", Location(filename, 1, 1)) from None


def undecoded_byte(text: str) -> tuple[int, str] | None:
    """Where `decode_text` first kept a byte, and a message about it."""
    if text.isascii() or (match := _UNDECODED.search(text)) is None:
        return None
    return match.start(), f"invalid byte 0x{ord(match[0]) & 0xFF:02X}: save the file as UTF-8 text"


def normalize(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
