"""Guesses sizes for the arguments of a function, keeping to the equalities that the function asserts."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.scalar import index
from tilewright.dialects.index.algebra import Atom, Expr
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.entry_points import functions_of, isolate_entry
from tilewright.lowering.linalg_to_tix import LinalgToTix
from tilewright.passes.analysis.contractions import as_contraction

Sizes = tuple[tuple[int, ...] | int, ...]
"""For each argument its shape, or the value of an `index`."""

_MULTIPLES = (1, 2, 4, 12, 64)
_MOST_STATIC_SIZES = 8


class Proportions(NamedTuple):
    """Sizes to hand out in turn: to dynamic sizes that are some argument's last, and to the others."""

    inner: tuple[int, ...]
    outer: tuple[int, ...]


class SizeGuesser:
    def __init__(self, module: ModuleOp, name: str) -> None:
        function = _with_size_checks(module, name)
        self._analysis = IndexAnalysis.for_function(function.body.blocks[0])
        self._arguments = [self._describe(argument) for argument in function.args]
        shapes = [sizes for sizes in self._arguments if isinstance(sizes, list)]
        self._free = list(dict.fromkeys(a for sizes in shapes for n in sizes for a in _variables(n)))
        self._inner = {atom for sizes in shapes for last in sizes[-1:] for atom in last.variables}
        self._static = list(dict.fromkeys(n.constant for sizes in shapes for n in sizes if n.constant))
        self.is_static = not self._free and len(shapes) == len(self._arguments)
        self.has_serial_work = any(
            op.name == "scf.for" or (isinstance(op, tix.ReduceOp) and as_contraction(op, self._analysis))
            for op in function.walk()
        )
        """Whether the lowered program has loops that the interpreter takes step by step."""

    def _describe(self, argument: SSAValue) -> list[Expr] | None:
        if is_buffer(argument.type):
            return self._analysis.sizes(argument)
        return None if argument.type == index else []

    def guesses(self, proportions: Proportions) -> Iterator[Sizes]:
        """The best guess first. Only running the function tells whether one is valid."""
        seen = set()
        for values in self._assignments(proportions):
            replacements = {atom: Expr.of(int(max(atom.low, size))) for atom, size in values.items()}
            for number in (proportions.outer[0], 2, 1, 0):
                sizes = tuple(
                    number if shape is None else self._evaluate(shape, replacements)
                    for shape in self._arguments
                )
                if sizes not in seen:
                    seen.add(sizes)
                    yield sizes

    def _assignments(self, proportions: Proportions) -> Iterator[dict[Atom, int]]:
        inner, outer = map(itertools.cycle, proportions)
        ragged = {atom: next(inner if atom in self._inner else outer) for atom in self._free}
        for multiple in _MULTIPLES:
            yield {atom: math.ceil(size / multiple) * multiple for atom, size in ragged.items()}
        for size in (proportions.inner[0], proportions.outer[0], *self._static[:_MOST_STATIC_SIZES]):
            yield dict.fromkeys(self._free, size)

    def _evaluate(self, shape: Sequence[Expr], replacements: Mapping[Atom, Expr]) -> tuple[int, ...]:
        return tuple(max(0, self._analysis.substitute(n, replacements).constant or 0) for n in shape)


def element_count(sizes: Sizes) -> int:
    return sum(math.prod(shape) for shape in sizes if isinstance(shape, tuple))


def _variables(size: Expr) -> list[Atom]:
    return sorted(size.variables, key=lambda atom: atom.serial)


def _with_size_checks(module: ModuleOp, name: str) -> FuncOp:
    """The function with its demands on sizes spelled out as asserts, where lowering manages that."""
    function = functions_of(module)[name]
    if any(is_buffer(value.type) and None in shape_of(value.type) for value in function.args):
        # The pass may be the very one that is broken, and a guess can do without it.
        with suppress(Exception):
            copy = module.clone()
            isolate_entry(copy, functions_of(copy)[name])
            LinalgToTix().apply(Context(), copy)
            return functions_of(copy)[name]
    return function
