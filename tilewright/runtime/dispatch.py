"""Turns a call into a launch.

Everything that follows from the arguments' types, shapes and strides is worked out once and kept as a
plan: the checks, the variant to run, the copies to make and the shapes of the results.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from tilewright.emitted import Entry
from tilewright.runtime import fast_calls, forks
from tilewright.runtime.arguments import (
    Handed,
    argument_error,
    as_index,
    check_array,
    check_count,
    format_shape,
    in_place_of,
    is_by_value,
    is_number,
    kind_of,
    number_as_array,
)
from tilewright.runtime.arrays import NUMPY, ArrayKind, TorchKind, has_masked_elements, has_tangent, is_tensor
from tilewright.runtime.donation import donating
from tilewright.runtime.layouts import fits, layout_name, strides_of_copy

Launch = Callable[[Sequence[Any]], Sequence[Any]]

MAX_VARIANTS = 8
"""After this many layouts besides the row-major one, arguments are copied instead."""
_MAX_PLANS = 1024


class Executable(Protocol):
    entry: Entry
    device: str
    """Where its arguments live: "cpu" or "cuda"."""

    def bind(self, kind: ArrayKind, arguments: Sequence[Any]) -> Launch:
        """A launch for all arguments with the types, shapes, strides and index values of these."""


class FunctionExecutable:
    """Runs a Python function of checked arguments, which sees them as NumPy arrays."""

    device = "cpu"

    def __init__(self, entry: Entry, function: Callable[..., Sequence[Any]]) -> None:
        self.entry, self._function = entry, function

    def bind(self, kind: ArrayKind, arguments: Sequence[Any]) -> Launch:
        function = self._function

        def launch(values: Sequence[Any]) -> list[Any]:
            results = function(*(value if is_number(value) else kind.to_numpy(value) for value in values))
            return [kind.from_numpy(np.asarray(result)) for result in results]

        return launch


def _traits(value: Any) -> object:
    """All that a plan depends on. Arguments with equal traits pass the same checks."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides, value.flags.aligned, has_masked_elements(value)
    if is_tensor(value):
        try:
            address = value.data_ptr()
            misalignment = address & 7 if address else None
            place = value.shape, value.stride(), value.device, misalignment
            return value.dtype, place, value.is_neg(), has_tangent(value)
        except RuntimeError:
            pass
    return type(value)


class Dispatcher:
    """Calls `executable`, or a variant from `specialize` when arguments are not row-major."""

    def __init__(
        self, executable: Executable, specialize: Callable[[tuple[str, ...]], Executable] | None = None
    ) -> None:
        self.entry = executable.entry
        self._general = executable
        self._specialize = specialize
        self._variants: dict[tuple[str, ...], Executable] = {}
        self._plans: dict[Hashable, Launch] = {}
        self._lock = forks.Lock()
        self._extension = extension = fast_calls.load()
        self._fast_traits: Callable[[tuple[Any, ...]], bytes | None] = (
            extension.traits_of if extension else lambda _: None
        )
        self._indices = [number for number, spec in enumerate(self.entry.arguments) if is_by_value(spec)]

    def __call__(self, *arguments: Any) -> Any:
        """One array, or a tuple unless the function has exactly one result."""
        launch, values = self._launch_for(arguments)
        results = launch(values)
        return results[0] if len(results) == 1 else tuple(results)

    def consume(self, arguments: list[Any]) -> Any:
        """As a call, but empties the list, so that an argument can be freed while the program still runs."""
        launch, values = self._launch_for(tuple(arguments))
        values = Handed(values)
        arguments.clear()
        results = launch(values)
        return results[0] if len(results) == 1 else tuple(results)

    def _launch_for(self, arguments: tuple[Any, ...]) -> tuple[Launch, Sequence[Any]]:
        values: Sequence[Any] = arguments
        key: Hashable = self._fast_traits(arguments) or tuple(map(_traits, arguments))
        if self._indices:
            check_count(self.entry, arguments)
            values = list(arguments)
            for number in self._indices:
                values[number] = as_index(self.entry, number, values[number])
                key = key, values[number]
        launch = self._plans.get(key)
        if launch is None:
            launch = self._plan(values)
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            self._plans[key] = launch
        return launch, values

    def _plan(self, arguments: Sequence[Any]) -> Launch:
        entry = self.entry
        check_count(entry, arguments)
        kind = kind_of(entry, arguments, self._general.device)
        if self._extension is not None and isinstance(kind, TorchKind):
            self._extension.learn_tensors(*kind.c_interface())
        values, layouts = list(arguments), [""] * len(arguments)
        fixes: dict[int, Callable[[Any], Any]] = {}
        donated = dict(entry.donations)
        arrays = [number for number in range(len(values)) if number not in self._indices]
        for number in arrays:
            if is_number(value := values[number]):
                check_array(entry, number, NUMPY, number_as_array(entry, number, value))
                fixes[number] = functools.partial(self._from_number, kind, number)
                values[number] = fixes[number](value)
            else:
                check_array(entry, number, kind, value)
                if number not in donated:
                    layouts[number] = layout_name(entry.arguments[number], value.shape, kind.strides(value))
        executable = self._variant(tuple(layouts))
        for number in arrays:
            if (copy := _copier(executable.entry, number, kind, values[number])) is not None:
                fixes[number] = copy
                values[number] = copy(values[number])
        bound = executable.bind(kind, values)

        def fixed(given: Sequence[Any]) -> Sequence[Any]:
            return bound(in_place_of(given, (fixes[n](x) if n in fixes else x for n, x in enumerate(given))))

        launch = fixed if fixes else bound
        return donating(entry, kind, arguments, launch) if donated else launch

    def _from_number(self, kind: ArrayKind, number: int, value: Any) -> Any:
        return kind.from_numpy(number_as_array(self.entry, number, value))

    def _variant(self, layouts: tuple[str, ...]) -> Executable:
        if self._specialize is None or not any(layouts):
            return self._general
        with self._lock:
            if layouts not in self._variants and len(self._variants) < MAX_VARIANTS:
                self._variants[layouts] = self._specialize(layouts)
            return self._variants.get(layouts, self._general)


def _copier(entry: Entry, number: int, kind: ArrayKind, array: Any) -> Callable[[Any], Any] | None:
    """What brings arrays like this one into the layout that `entry` has, unless they have it already."""
    spec, strides = entry.arguments[number], kind.strides(array)
    if strides is not None and fits(array.shape, strides, spec.strides):
        return None
    if (wanted := strides_of_copy(array.shape, spec.strides)) is None:
        problem = f"expected an aligned array with strides {format_shape(spec.strides or ())}, in elements"
        raise argument_error(entry, number, problem)
    return functools.partial(kind.copy, element=spec.dtype, strides=wanted)
