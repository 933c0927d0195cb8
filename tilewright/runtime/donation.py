"""Leaves results in the arguments that are donated to them, however those lie in memory."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from tilewright.emitted import Entry
from tilewright.runtime.arguments import argument_error, in_place_of, is_number
from tilewright.runtime.arrays import ArrayKind
from tilewright.runtime.layouts import overlaps_itself, row_major


def donating(
    entry: Entry, kind: ArrayKind, arguments: Sequence[Any], launch: Callable[[Sequence[Any]], Sequence[Any]]
) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """For all arguments with the shapes and strides of these. `launch` may have worked on copies."""
    donated = dict(entry.donations)
    for number in donated:
        if is_number(value := arguments[number]):
            raise argument_error(entry, number, "it is donated, so pass an array and not a number")
        if overlaps_itself(value.shape, kind.byte_strides(value), value.itemsize):
            raise argument_error(entry, number, "it is donated, so its elements must not overlap")
    spans = [
        (number, *_span(value.shape, kind.byte_strides(value), value.itemsize))
        for number, (spec, value) in enumerate(zip(entry.arguments, arguments, strict=True))
        if spec.shape is not None and not is_number(value) and 0 not in value.shape
    ]

    known_apart: list[int] = []

    def launch_in_place(given: Sequence[Any]) -> list[Any]:
        nonlocal known_apart
        homes = {number: given[number] for number in donated}
        for number, home in homes.items():
            if not kind.is_writable(home):
                raise argument_error(entry, number, "it is donated, but read-only")
        values = in_place_of(given, given)
        if (starts := [kind.address(values[number]) for number, _, _ in spans]) != known_apart:
            places = [(at + low, at + high, n) for at, (n, low, high) in zip(starts, spans, strict=True)]
            for number in (overlapping := _overlapping(places, donated)):
                values[number] = private_copy(entry, kind, values, number)
            known_apart = [] if overlapping else starts
        kind.note_writes(list(homes.values()))
        results = list(launch(values))
        for number, result in donated.items():
            if results[result] is not homes[number]:
                kind.assign(homes[number], results[result])
                results[result] = homes[number]
        return results

    return launch_in_place


def private_copy(entry: Entry, kind: ArrayKind, arguments: Sequence[Any], number: int) -> Any:
    array = arguments[number]
    return kind.copy(array, entry.arguments[number].dtype, row_major(array.shape))


def sparing(entry: Entry, kind: ArrayKind, arguments: Sequence[Any]) -> list[Any]:
    """The arguments for a call that must leave these as they are."""
    donated = dict(entry.donations)
    return [private_copy(entry, kind, arguments, n) if n in donated else x for n, x in enumerate(arguments)]


def _span(shape: Sequence[int], steps: Sequence[int], width: int) -> tuple[int, int]:
    """The bytes that an array touches, counted from its first element."""
    reaches = [(size - 1) * step for size, step in zip(shape, steps, strict=True)]
    return sum(min(0, reach) for reach in reaches), sum(max(0, reach) for reach in reaches) + width


def _overlapping(places: Iterable[tuple[int, int, int]], donated: Collection[int]) -> list[int]:
    """The donated arguments that may share memory with another argument."""
    groups: list[list[int]] = []
    reach = 0
    for start, end, number in sorted(places):
        if start >= reach:
            groups.append([])
        groups[-1].append(number)
        reach = max(reach, end)
    return [number for group in groups if len(group) > 1 for number in group if number in donated]
