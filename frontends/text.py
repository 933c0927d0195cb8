"""Turns a file's bytes into MLIR text. It imports no xDSL."""

import codecs
import os
from pathlib import Path

from tilewright.errors import Error, Location

_BYTECODE_MAGIC = b"ML\xefR"


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of an MLIR file, without a byte order mark and with "\\n" line ends."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read '{os.fspath(path)}': {error.strerror}") from None
    return decode_text(data, os.fspath(path))


def decode_text(data: bytes, filename: str) -> str:
    """As `read_text`, for bytes that are already read."""
    if data.startswith(_BYTECODE_MAGIC):
        message = "this is MLIR bytecode: convert it to text with 'mlir-opt in.mlirbc -o out.mlir'"
        raise Error(message, Location(filename, 1, 1))
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        return normalize(data.decode(encoding))
    except UnicodeDecodeError as error:
        lines = normalize(data[: error.start].decode(encoding, "replace")).split("\n")
        message = f"invalid byte 0x{data[error.start]:02X}: save the file as UTF-8 text"
        raise Error(message, Location(filename, len(lines), len(lines[-1]) + 1)) from None


def normalize(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
