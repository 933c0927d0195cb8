"""The routines that `tix.library` ops call, and what holds a Python function to its op's promises."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilewright.element_types import DTYPE_NAMES
from tilewright.emitted import ALLOCATE, LibraryCall
from tilewright.errors import Error
from tilewright.runtime.arguments import format_shape
from tilewright.runtime.arrays import ArrayKind
from tilewright.runtime.layouts import row_major

Routine = Callable[..., list[Any]]
"""Takes a call's operands, where a shape may stand for an out that is asked for, and gives those outs."""


@dataclass(frozen=True)
class Library:
    """What runs the `tix.library` ops of a program. `docs/api.md` has the conventions."""

    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """By routine. Each takes the arguments and the outs, and returns an array for each out."""
    cpp: str = ""
    """Source with `extern "C" int routine_NAME(...)`, which a CPU prefers to `functions`."""
    replayable: Collection[str] = ()
    """The routines that only launch work on the current CUDA stream, and the same work at each call."""
    settings: Callable[[], Hashable] = tuple
    """Gives whatever else that work depends on."""


def python_routine(library: Library | None, call: LibraryCall, kind: ArrayKind) -> Routine:
    if call.routine == ALLOCATE:
        return lambda shape: [kind.allocator(shape, call.outs[0].spec.dtype)()]
    function, count = function_for(library, call), len(call.arguments)

    def routine(*operands: Any) -> list[Any]:
        outs = operands[count:]
        try:
            returned = function(*operands[:count], *[None if type(out) is tuple else out for out in outs])
        except Exception as error:
            error.add_note(f"{call.location or 'tilewright'}: in the library call {call.routine}")
            raise
        results = () if returned is None else returned if isinstance(returned, tuple | list) else (returned,)
        if len(results) != len(outs):
            raise Error(f"{call.routine} has {len(outs)} outs, but returned {len(results)}", call.location)
        given: list[Any] = []
        for number, (result, out, operand) in enumerate(zip(results, outs, call.outs, strict=True)):
            element = operand.spec.dtype
            if type(out) is not tuple:
                if result is not out:
                    kind.assign(out, _checked(call, number, kind, result, out.shape))
                result = out
            # The program goes on to overwrite its own buffers, so it adopts no part of them.
            elif not kind.is_row_major(result, out, element) or kind.shares_memory(
                result, (*operands, *given)
            ):
                result = kind.copy(_checked(call, number, kind, result, out), element, row_major(out))
            if operand.is_asked_for:
                given.append(result)
        return given

    return routine


def function_for(library: Library | None, call: LibraryCall) -> Callable[..., Any]:
    if library is None:
        raise Error(f"{call.routine} has no kernels of our own, so it needs a library", call.location)
    if call.routine not in library.functions:
        raise Error(f"the library has no routine {call.routine}", call.location)
    return library.functions[call.routine]


def _checked(call: LibraryCall, number: int, kind: ArrayKind, result: Any, shape: Sequence[int]) -> Any:
    dtype = DTYPE_NAMES[call.outs[number].spec.dtype]
    result = np.asarray(result) if np.isscalar(result) else result
    if not kind.holds(result):
        found = f"a {type(result).__name__} of another kind or on another device than the arguments"
    elif result.shape != shape or kind.dtype_name(result) != dtype:
        found = f"{kind.dtype_name(result)}{format_shape(result.shape)}"
    else:
        return result
    problem = f"expected {dtype}{format_shape(shape)} as result {number} of {call.routine}, found {found}"
    raise Error(problem, call.location)
