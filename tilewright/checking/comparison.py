"""Compares the results of two runs."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tilewright.checking.leeway import Leeway, distance
from tilewright.dtypes import Array
from tilewright.reference.values import Value


class Difference(NamedTuple):
    description: str
    result: int = 0


def first_difference(
    expected: Sequence[Value], found: Sequence[Value], leeways: Iterable[Leeway]
) -> Difference | None:
    """An element that is undefined in `expected` may hold anything. `leeways` are drawn only as needed."""
    if len(expected) != len(found):
        return Difference(f"there are {len(found)} results, but there were {len(expected)}")
    gaps = []
    for number, (old, new) in enumerate(zip(expected, found, strict=True)):
        if (old.data.dtype, old.data.shape) != (new.data.dtype, new.data.shape):
            types = _type_of(new.data), _type_of(old.data)
            return Difference(f"result {number} is {types[0]}, but was {types[1]}", number)
        gap = distance(old.data, new.data)
        gap = gap if new.poison is None else np.where(new.poison, np.nan, gap)
        gaps.append(gap if old.poison is None else np.where(old.poison, 0.0, gap))
    allowed = [np.zeros(gap.shape) for gap in gaps]

    def wrong() -> list[Array]:
        return [~(gap <= bound) for gap, bound in zip(gaps, allowed, strict=True)]

    remaining = iter(leeways)
    while any(mask.any() for mask in wrong()) and (leeway := next(remaining, None)) is not None:
        while True:
            allowed = [np.maximum(*pair) for pair in zip(allowed, leeway.bounds, strict=True)]
            if not any(mask.any() for mask in wrong()) or not leeway.widen():
                break
    for number, mask in enumerate(wrong()):
        if mask.any():
            place = tuple(np.argwhere(mask)[0].tolist())
            old_text, new_text = (_element(value[number], place) for value in (expected, found))
            bound = f", this one by more than {allowed[number][place]:.1e}" if allowed[number][place] else ""
            return Difference(
                f"result {number} at {list(place)} is {new_text}, but was {old_text} "
                f"({int(mask.sum())} of {mask.size} elements differ{bound})",
                number,
            )
    return None


def _type_of(array: Array) -> str:
    return f"{array.dtype.name}{list(array.shape)}"


def _element(value: Value, place: tuple[int, ...]) -> str:
    return "undefined" if value.poison is not None and value.poison[place] else str(value.data[place])
