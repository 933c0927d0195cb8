"""The registers that hold each vector, and the shuffles that regroup them.

A layout is a number of lanes per piece. Arithmetic wants full registers; the narrow side of a cast wants as
many lanes as its wide side; a mask takes the layout of whatever it guards. A vector shorter than a piece
fills its low lanes. Layouts are made on demand, next to the definition, so each is made once.
"""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from tilewright.dialects import vec
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import bit_width, element_type
from tilewright.passes.vec.pieces import Pieces, length_of

Recipe = Callable[[Builder, int], Pieces]
"""Makes the pieces of a vector with the given number of lanes each."""


def is_mask(value: SSAValue) -> bool:
    return element_type(value.type) == i1


def piece_count(value: SSAValue, lanes: int) -> int:
    return max(1, length_of(value) // lanes)


class Layouts:
    def __init__(self, builder_at_definition: Callable[[SSAValue], Builder]) -> None:
        self._builder_at_definition = builder_at_definition
        self._pieces: dict[SSAValue, dict[int, Pieces]] = {}
        self._recipes: dict[SSAValue, Recipe] = {}

    def define(self, value: SSAValue, pieces: Pieces) -> None:
        self._pieces[value] = {length_of(pieces[0]): pieces}

    def define_freely(self, value: SSAValue, recipe: Recipe) -> None:
        """For a vector that costs the same in any layout, such as a splat."""
        self._pieces[value] = {}
        self._recipes[value] = recipe

    def own(self, value: SSAValue) -> int | None:
        """The layout in which `value` is computed, unless it is free."""
        return None if value in self._recipes else next(iter(self._pieces[value]))

    def pieces(self, value: SSAValue, lanes: int) -> Pieces:
        layouts = self._pieces[value]
        if lanes not in layouts:
            builder = self._builder_at_definition(value)
            if value in self._recipes:
                layouts[lanes] = self._recipes[value](builder, lanes)
            else:
                own = next(iter(layouts.values()))
                layouts[lanes] = pick_lanes(builder, own, range(length_of(value)), lanes)
        return layouts[lanes]


def pick_lanes(builder: Builder, sources: Pieces, picks: Sequence[int], lanes: int) -> Pieces:
    """Pieces that hold the picked lanes of `sources`, by shuffles of at most two registers."""
    width = length_of(sources[0])
    made: dict[tuple[tuple[SSAValue, int] | None, ...], SSAValue] = {}
    pieces = []
    for start in range(0, len(picks), lanes):
        chunk = [*picks[start : start + lanes], *[-1] * (lanes - len(picks))]
        origins = tuple(None if pick < 0 else (sources[pick // width], pick % width) for pick in chunk)
        if origins not in made:
            made[origins] = _merge(builder, origins if any(origins) else [(sources[0], 0)] * lanes)
        pieces.append(made[origins])
    return pieces


def _blended(builder: Builder, origins: Sequence[tuple[SSAValue, int] | None]) -> SSAValue | None:
    """One register with each origin still in its own lane, where that saves AVX2 some permutations."""
    by_lane = {origin[1]: origin for origin in origins if origin}
    register = next(iter(by_lane.values()))[0]
    width, bits = length_of(register), bit_width(register.type)
    in_place = [by_lane.get(lane) for lane in range(width)]
    if (
        width * bits != 256
        or bits < 32
        or len(by_lane) < len(set(origins) - {None})
        or in_place == list(origins)
    ):
        return None
    return _merge(builder, in_place)


def _merge(builder: Builder, origins: Sequence[tuple[SSAValue, int] | None]) -> SSAValue:
    registers = list(dict.fromkeys(origin[0] for origin in origins if origin))
    if len(registers) > 2 and (blended := _blended(builder, origins)) is not None:
        return _merge(builder, [origin and (blended, origin[1]) for origin in origins])
    if len(registers) > 2:
        early = set(registers[: len(registers) // 2])
        sides = [origin is not None and origin[0] not in early for origin in origins]
        halves = [
            _merge(
                builder,
                [origin if side == wanted else None for origin, side in zip(origins, sides, strict=True)],
            )
            for wanted in (False, True)
        ]
        return _merge(
            builder, [origin and (halves[sides[lane]], lane) for lane, origin in enumerate(origins)]
        )
    width = length_of(registers[0])
    picks = [registers.index(origin[0]) * width + origin[1] if origin else -1 for origin in origins]
    if width == len(picks) and all(pick in (-1, lane) for lane, pick in enumerate(picks)):
        return registers[0]
    return builder.insert(vec.ShuffleOp(registers, picks)).result
