"""The parts of an emitted program that every emitter describes alike: its entries and its failures."""

import re
from collections.abc import Collection
from functools import lru_cache
from pathlib import PurePath
from typing import cast

from xdsl.dialects.builtin import ModuleOp, ShapedType, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.diagnostics import error_at, location_of
from tilewright.dialects import tix
from tilewright.dialects.common.boundary import outer_elements, outer_name
from tilewright.dialects.common.buffers import is_buffer, layout_of, shape_of
from tilewright.dialects.common.donation import donations, is_donated
from tilewright.dialects.common.scalar import is_supported, type_name
from tilewright.dialects.upstream.views import out_parameters
from tilewright.emitted import FREE, Entry, Failure, LibraryCall, Operand, ValueSpec
from tilewright.entry_points import shared_functions


def entries_of(module: ModuleOp) -> list[tuple[FuncOp, Entry]]:
    """Each function that a user can call, under a distinct symbol that suits both C++ and Python."""
    entries = []
    taken: set[str] = set()
    shared = shared_functions(module).values()
    for function in module.ops:
        if not isinstance(function, FuncOp) or function.is_declaration or function in shared:
            continue
        check_signature(function)
        name = function.sym_name.data
        symbol = "tw_" + (re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_") or "function")
        # Emitters name a function's helpers `<symbol>_...`, so no symbol may extend another.
        while any(
            f"{a}_".startswith(f"{b}_") for other in taken for a, b in ((symbol, other), (other, symbol))
        ):
            symbol = f"tw{len(taken)}" + symbol[2:]
        taken.add(symbol)
        entries.append((function, entry_of(function, symbol)))
    return entries


def entry_of(function: FuncOp, symbol: str) -> Entry:
    signature = function.function_type
    arguments, results = (
        tuple(spec_of(type_, marks.get(number)) for number, type_ in enumerate(types))
        for types, marks in (
            (signature.inputs, outer_elements(function.arg_attrs)),
            (signature.outputs, outer_elements(function.res_attrs)),
        )
    )
    written = out_parameters(function)
    results += tuple(arguments[number] for number, result in written.items() if result >= len(results))
    return Entry(
        function.sym_name.data, symbol, arguments, results, tuple((donations(function) | written).items())
    )


def check_signature(function: FuncOp) -> None:
    for type_ in (*function.function_type.inputs, *function.function_type.outputs):
        if not (is_supported(type_) or outer_name(type_)) or (
            isinstance(type_, ShapedType) and not is_buffer(type_)
        ):
            raise error_at(function, f"cannot pass a value of type {type_} to or from a program")


def spec_of(type_: Attribute, element: str | None = None) -> ValueSpec:
    element = element or outer_name(type_) or type_name(type_)
    return (
        ValueSpec(element, shape_of(type_), layout_of(type_))
        if is_buffer(type_)
        else ValueSpec(element, None)
    )


class FailureTable:
    """Numbers a module's checks from 1, in the order in which they are emitted."""

    def __init__(self) -> None:
        self.failures: list[Failure] = []

    def code_for(self, op: Operation, message: str | None = None) -> int:
        """A new code for `op`. The message defaults to that of a `cf.assert`."""
        text = cast(StringAttr, op.get_attr_or_prop("msg")).data if message is None else message
        self.failures.append(Failure(text, location_of(op)))
        return len(self.failures)


def line_suffix(kernel: Operation) -> str:
    """What a kernel's name says of the line of Python that it comes from, for profilers."""
    if (location := location_of(kernel)) is None or (path := PurePath(location.file)).suffix != ".py":
        return ""
    return "_".join(["", *re.findall("[A-Za-z0-9]+", path.stem), str(location.line)])


@lru_cache
def _name_in_comments(file: str) -> str:
    return re.sub(r"[^\w.<>-]", "_", PurePath(file).name, flags=re.ASCII)


class SourceLines:
    """Comments that lead from emitted code to the ops of the source. They stand where the line changes."""

    def __init__(self, marker: str) -> None:
        self._marker, self._pending, self._shown = marker, "", ""

    def enter(self, op: Operation) -> None:
        if (location := location_of(op)) is not None:
            self._pending = f"  {self._marker} {_name_in_comments(location.file)}:{location.line}"

    def take(self) -> str:
        """What the next line of code ends in."""
        comment, self._shown = self._pending * (self._pending != self._shown), self._pending
        return comment


class LibraryTable:
    """Numbers a module's library calls from 0, in the order in which they are emitted."""

    def __init__(self) -> None:
        self.calls: list[LibraryCall] = []
        self._places: dict[SSAValue, int] = {}

    def enter(self, function: FuncOp) -> None:
        end = function.get_return_op()
        results = [value for value in end.operands if not is_donated(value)] if end else []
        self._places = {value: number for number, value in enumerate((*function.args, *results))}

    def number_for(self, op: tix.LibraryOp | tix.FreeOp, asked_for: Collection[SSAValue] = ()) -> int:
        def operand(value: SSAValue) -> Operand:
            return Operand(spec_of(value.type), self._places.get(value), value in asked_for)

        if isinstance(op, tix.FreeOp):
            call = LibraryCall(FREE, (operand(op.buffer),), (), None)
        else:
            arguments, outs = (tuple(map(operand, values)) for values in (op.arguments, op.destinations))
            call = LibraryCall(op.routine.data, arguments, outs, location_of(op))
        self.calls.append(call)
        return len(self.calls) - 1
