"""Errors, remarks and decisions that point at an op's source, and the sink that passes report to."""

import warnings
from collections.abc import Callable
from dataclasses import fields
from typing import NamedTuple

from xdsl.context import Context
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


class Note(NamedTuple):
    message: str
    location: Location | None


Explain = Callable[[Operation, str], None]
"""The `explain` of a sink."""


class Sink:
    """Keeps what passes say."""

    def __init__(self) -> None:
        self.remarks: list[Note] = []
        self.decisions: list[Note] = []

    def remark(self, op: Operation, message: str) -> None:
        """Tells the user why a pass did something other than what was asked."""
        self.remarks.append(Note(message, location_of(op)))

    def explain(self, op: Operation, message: str) -> None:
        """Gives the reason for a routine decision, which only `tilewright explain` shows."""
        self.decisions.append(Note(message, location_of(op)))


class _Warner(Sink):
    def remark(self, op: Operation, message: str) -> None:
        warnings.warn(Remark(message, location_of(op)), stacklevel=2)


class PassContext(Context):
    """The dialects of `context`, if there is one, and a sink for the passes that run with it."""

    def __init__(self, sink: Sink, context: Context | None = None) -> None:
        super().__init__(*(getattr(context, field.name) for field in fields(Context) if context is not None))
        self.sink = sink

    def clone(self) -> "PassContext":
        return PassContext(self.sink, super().clone())


def sink_of(context: Context) -> Sink:
    """Under a plain xDSL context each remark is a `Remark` warning."""
    return context.sink if isinstance(context, PassContext) else _Warner()
