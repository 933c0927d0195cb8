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
"""Takes a call's operands, with a shape for each out that is asked for, and gives those outs."""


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
    asked, elements = [out.is_asked_for for out in call.outs], [out.spec.dtype for out in call.outs]
    blanks = [None] * len(asked) if all(asked) else None

    def routine(*operands: Any) -> list[Any]:
        outs = operands[count:]
        try:
            shown = blanks or [None if is_asked else out for is_asked, out in zip(asked, outs, strict=True)]
            returned = function(*operands[:count], *shown)
        except Exception as error:
            error.add_note(f"{call.location or 'tilewright'}: in the library call {call.routine}")
            raise
        results = () if returned is None else returned if isinstance(returned, tuple | list) else (returned,)
        if len(results) != len(outs):
            raise Error(f"{call.routine} has {len(outs)} outs, but returned {len(results)}", call.location)
        given: list[Any] = []
        for number, result in enumerate(results):
            if not asked[number]:
                if result is not outs[number]:
                    kind.assign(outs[number], _checked(call, number, kind, result, outs[number].shape))
            elif kind.is_row_major(result, outs[number], elements[number]) and not kind.shares_memory(
                result, (*operands, *given)
            ):
                given.append(result)
            else:
                # The program goes on to overwrite its own buffers.
                result = _checked(call, number, kind, result, outs[number])
                given.append(kind.copy(result, elements[number], row_major(result.shape)))
        return given

    return routine


def function_for(library: Library | None, call: LibraryCall) -> Callable[..., Any]:
    if library is None:
        raise Error(f"{call.routine} has no kernels of our own, so it needs a library", call.location)
    if call.routine not in library.functions:
        raise Error(f"the library has no routine {call.routine}", call.location)
    return library.functions[call.routine]


def _checked(call: LibraryCall, number: int, kind: ArrayKind, result: Any, shape: Sequence[int]) -> Any:
    dtype, result = (
        DTYPE_NAMES[call.outs[number].spec.dtype],
        np.asarray(result) if np.isscalar(result) else result,
    )
    if not kind.holds(result):
        found = f"a {type(result).__name__} of another kind or on another device than the arguments"
    elif result.shape != shape or kind.dtype_name(result) != dtype:
        found = f"{kind.dtype_name(result)}{format_shape(result.shape)}"
    else:
        return result
    problem = f"expected {dtype}{format_shape(shape)} as result {number} of {call.routine}, found {found}"
    raise Error(problem, call.location)
