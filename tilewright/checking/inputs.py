"""Makes valid arguments for a function. They are seeded, so the same function always gets the same ones."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from tilewright.checking.sizes import Proportions, SizeGuesser, Sizes, element_count
from tilewright.diagnostics import error_at
from tilewright.dialects.common.boundary import outer_name
from tilewright.dtypes import Array, DType
from tilewright.element_types import HELD_AS, numpy_dtype
from tilewright.errors import Error
from tilewright.reference.rounding import limits_of
from tilewright.reference.values import Unsupported, dtype_of

Style = Literal["mixed", "negative", "positive", "special"]
Run = Callable[[list[Array]], Sequence[Array]]

_LARGE = 1 << 21
"""Arguments with more elements than this get only the first two samples."""
_MOST_DYNAMIC_ELEMENTS = 1 << 19
_MOST_ELEMENTS = 1 << 29
_WIDEST_INDEX_RANGE = 128
_ENOUGH_FINITE = 0.9
_SPECIAL_VALUES = 8


class Recipe(NamedTuple):
    style: Style
    proportions: Proportions


def _recipes(guesser: SizeGuesser) -> list[Recipe]:
    """Values of one sign show a wrong identity of a maximum or minimum, which mixed ones hide."""
    long = 263 if guesser.has_serial_work else 2083
    recipes = [
        Recipe("mixed", Proportions((37, 21, 13), (5, 3, 7, 2))),
        Recipe("special", Proportions((71, 19, 9), (11, 2, 3))),
        Recipe("negative", Proportions((3, 5, 7), (67, 2, 3))),
        Recipe("positive", Proportions((long, 3, 2, 5), (2, 3))),
    ]
    tiny = [Recipe("mixed", Proportions((1,), (1,))), Recipe("mixed", Proportions((0, 3), (0, 2)))]
    return recipes if guesser.is_static else recipes + tiny


def generate_inputs(
    module: ModuleOp, function: FuncOp, run: Run, only: Recipe | None = None
) -> Iterator[list[Array]]:
    """Yields at least one list of arguments that `run` accepts, or raises the first reason why it did not."""
    guesser, maker = SizeGuesser(module, function.sym_name.data), _Maker(function, run)
    seen = set()
    for number, (style, proportions) in enumerate(_recipes(guesser) if only is None else [only]):
        for sizes in guesser.guesses(proportions):
            count = element_count(sizes)
            if count > _MOST_ELEMENTS:
                raise error_at(function, f"cannot make inputs of {count} elements: use smaller sizes")
            too_large = _LARGE if guesser.is_static else _MOST_DYNAMIC_ELEMENTS
            if (style, sizes) in seen or (number >= 2 and count > too_large):
                break
            if (arguments := maker.make(sizes, style, np.random.default_rng(number))) is not None:
                seen.add((style, sizes))
                yield arguments
                # Small arguments have no room for all special values at once.
                for turn in range(1, _turns_for(sizes) if style == "special" else 0):
                    if more := maker.make(sizes, style, np.random.default_rng([number, turn]), turn):
                        yield more
                break
        if seen and not function.args:
            return
    if not seen:
        assert maker.first_error is not None
        raise maker.first_error


def _special_count(size: int) -> int:
    """Few, so that most rows of a reduction still have an ordinary result."""
    return min(_SPECIAL_VALUES, size // 2 + 1)


def _turns_for(sizes: Sizes) -> int:
    largest = max((math.prod(shape) for shape in sizes if isinstance(shape, tuple)), default=0)
    return math.ceil(_SPECIAL_VALUES / _special_count(largest)) if largest else 1


class _Maker:
    """Draws arguments of given sizes, and tames them until `run` accepts them."""

    def __init__(self, function: FuncOp, run: Run) -> None:
        self._dtypes = [
            numpy_dtype(HELD_AS[name]) if (name := outer_name(x.type)) else dtype_of(x.type)
            for x in function.args
        ]
        self._run = run
        self._positive: set[int] | None = None
        """The arguments that give little but NaN unless they are positive, such as a variance."""
        self.first_error: Error | None = None

    def make(
        self, sizes: Sizes, style: Style, random: np.random.Generator, turn: int = 0
    ) -> list[Array] | None:
        pairs = list(zip(sizes, self._dtypes, strict=True))
        drawn = [_random_argument(size, dtype, style, random) for size, dtype in pairs]
        for number, array in enumerate(drawn if style == "special" else ()):
            if isinstance(sizes[number], tuple) and array.size and array.dtype.kind != "b":
                _add_special_values(array, number + turn * _special_count(array.size), random)
        tame = [_random_argument(size, dtype, "positive", random) for size, dtype in pairs]
        integers = [n for n, (size, dtype) in enumerate(pairs) if dtype.kind == "i" and type(size) is tuple]
        floats = {number for number, dtype in enumerate(self._dtypes) if _is_float(dtype)}
        known = self._positive or set()
        # A function may assert something of its floats too, such as that a variance is no NaN.
        for tamed in dict.fromkeys(map(frozenset, (set(), known, floats))):
            arguments = _with_positive(drawn, known)
            arguments = [tame[n] if n in tamed else array for n, array in enumerate(arguments)]
            if self._results(arguments) is not None or self._bring_into_range(arguments, integers, random):
                break
        else:
            return None
        if self._positive is None and style == "mixed":
            signed = [drawn[n] if n in floats else array for n, array in enumerate(arguments)]
            self._positive = self._find_positive(signed)
            if self._results(signed := _with_positive(signed, self._positive)) is not None:
                return signed
        return arguments

    def _results(self, arguments: list[Array]) -> Sequence[Array] | None:
        try:
            return self._run(arguments)
        except Unsupported:
            raise
        except Error as error:
            self.first_error = self.first_error or error
            return None

    def _bring_into_range(
        self, arguments: list[Array], integers: Sequence[int], random: np.random.Generator
    ) -> bool:
        """Gives each integer argument the widest range that the function accepts, in place."""
        wide = list(arguments)
        for fill in (0, 1) if integers else ():
            for number in integers:
                arguments[number] = np.full_like(wide[number], fill)
            if self._results(arguments) is not None:
                break
        else:
            return False

        def accepts(number: int, values: Array) -> bool:
            trial = [*arguments[:number], np.asarray(values, wide[number].dtype), *arguments[number + 1 :]]
            if valid := self._results(trial) is not None:
                arguments[number] = trial[number]
            return valid

        for number in (number for number in integers if not accepts(number, wide[number])):
            shares, good, bad = random.random(wide[number].shape), 1, _WIDEST_INDEX_RANGE + 1
            while bad - good > 1:
                middle = (good + bad) // 2
                good, bad = (middle, bad) if accepts(number, np.floor(shares * middle)) else (good, middle)
            # Many programs count a negative index from the end.
            accepts(number, np.floor((2 * shares - 1) * good))
        return True

    def _find_positive(self, arguments: list[Array]) -> set[int]:
        def finite_share(positive: set[int]) -> float:
            results = self._results(_with_positive(arguments, positive))
            shares = [np.isfinite(x).mean() for x in results or () if x.size and _is_float(x.dtype)]
            return 0.0 if results is None else float(min(shares, default=1.0))

        positive = {number for number, array in enumerate(arguments) if _is_float(array.dtype)}
        if (plain := finite_share(set())) >= _ENOUGH_FINITE or (best := finite_share(positive)) <= plain:
            return set()
        for number in sorted(positive):
            if finite_share(positive - {number}) >= best * _ENOUGH_FINITE:
                positive.remove(number)
        return positive


def _is_float(dtype: DType) -> bool:
    return dtype.kind not in "bi"


def _with_positive(arguments: Sequence[Array], positive: set[int]) -> list[Array]:
    return [np.asarray(np.abs(x)) if number in positive else x for number, x in enumerate(arguments)]


def _random_argument(
    shape: tuple[int, ...] | int, dtype: DType, style: Style, random: np.random.Generator
) -> Array:
    if isinstance(shape, int):
        return np.asarray(shape, dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < {"negative": 0.02, "positive": 0.98}.get(style, 0.5))
    if dtype.kind == "i":
        low, high = {"negative": (-9, 0), "positive": (1, 100)}.get(style, (-100, 100))
        return np.asarray(random.integers(low, high, shape), dtype)
    normal = random.standard_normal(shape)
    # Few distinct values make ties.
    signed = {"negative": -np.ceil(np.abs(normal) * 4) / 4, "positive": np.abs(normal) + 0.125}
    return np.asarray(signed.get(style, normal)).astype(dtype)


def _add_special_values(array: Array, first: int, random: np.random.Generator) -> None:
    special: list[float]
    if array.dtype.kind == "i":
        low, high = np.iinfo(array.dtype).min, np.iinfo(array.dtype).max
        special = [low, high, 0, -1, 1, low + 1, high // 2 + 1, 2]
    else:
        subnormal = 3 * float(limits_of(array.dtype).smallest_subnormal)
        special = [np.nan, np.inf, -np.inf, 0.0, -0.0, subnormal, 100.0, -100.0]
    places = random.choice(array.size, _special_count(array.size), replace=False)
    array.reshape(-1)[places] = np.roll(np.array(special, array.dtype), -first)[: len(places)]
