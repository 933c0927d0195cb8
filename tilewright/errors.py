"""The one exception type, and the one warning, that users see."""

from typing import NamedTuple


class Location(NamedTuple):
    """A place in a source file; lines and columns count from 1."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Error(Exception):
    """Anything a user can cause: bad input, bad arguments, a missing tool, a failed check."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        return f"{self.location}: error: {self.message}" if self.location else self.message


class Remark(UserWarning):
    """Says why a pass did something other than what was asked. The result is still right."""

    def __init__(self, message: str, location: Location | None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        return f"{self.location}: remark: {self.message}" if self.location else self.message
