"""Errors and remarks that point at an op's source."""

import warnings

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation

from tilewright.errors import Error, Location, Remark


def location_of(op: Operation) -> Location | None:
    """The position of `op`, or of the nearest op around it that has one."""
    current: Operation | None = op
    while current is not None:
        if isinstance(position := current.location, FileLineColLoc):
            return Location(position.filename.data, position.line.data, position.column.data)
        current = current.parent_op()
    return None


def error_at(op: Operation, message: str) -> Error:
    return Error(message, location_of(op))


def remark(op: Operation, message: str) -> None:
    warnings.warn(Remark(message, location_of(op)), stacklevel=2)
