"""Takes what earlier reductions contribute out of the terms of a later sum."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from xdsl.dialects.builtin import f16, f32
from xdsl.ir import Operation, SSAValue

from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import constant_of, definition
from tilewright.passes.analysis.chains import LOWEST

Again = Callable[[SSAValue], SSAValue]
Undo = Callable[[Builder, Again, SSAValue], SSAValue]
"""Applies to a total what was taken out of each term. It is given a way to compute that again."""


class Entangled(Exception):
    """The term depends on an earlier result in a way that does not factor out."""


@dataclass
class Shift:
    """`exp(exponent + offset)`, where only the exponent changes along the axis and only the offset waits."""

    exponent: SSAValue
    offset: SSAValue
    power: SSAValue
    """Stands in the term for the exponential of the exponent less its running maximum."""


@dataclass
class Factored:
    term: SSAValue
    shift: Shift | None = None
    undo: list[Undo] = field(default_factory=list)

    def restore(self, total: SSAValue, maximum: SSAValue | None, build: Builder, again: Again) -> SSAValue:
        """The source's sum, from that of `term`. `maximum` is the greatest exponent, if there is a shift."""
        if self.shift is not None and maximum is not None:
            excess = build.apply("addf", reference(build, maximum), again(self.shift.offset))
            total = build.apply("mulf", total, build.apply("exp", excess))
        for undo in self.undo:
            total = undo(build, again, total)
        return total


def reference(build: Builder, maximum: SSAValue) -> SSAValue:
    """Finite, so that a masked element gives 0 even while all before it are masked too, and `inf` no NaN."""
    finite = build.apply("maximumf", maximum, build.constant(LOWEST, f32))
    return build.apply("minimumf", finite, build.constant(-LOWEST, f32))


class Factoring:
    """`waits` tells a value that needs a result of the same pass, and `varies` one that changes along it."""

    def __init__(
        self, build: Builder, waits: Callable[[SSAValue], bool], varies: Callable[[SSAValue], bool]
    ) -> None:
        self._build, self._waits, self._varies = build, waits, varies
        self._power = functools.cache(lambda exponent: build.apply("exp", exponent))
        self._apply = functools.cache(build.apply)

    def of(self, term: SSAValue) -> Factored:
        if term.type != f32:
            raise Entangled
        factored = Factored(term)
        factored.term = self._without_waits(term, factored)
        return factored

    def _is_shared(self, value: SSAValue) -> bool:
        return self._waits(value) and not self._varies(value)

    def _without_waits(self, value: SSAValue, found: Factored) -> SSAValue:
        if not self._waits(value):
            return value
        function, arguments = definition(value)
        if not self._varies(value) or function is None:
            raise Entangled
        if function in ("mulf", "divf") and self._is_shared(arguments[1]):
            return self._scaled(function, arguments[0], arguments[1], found)
        if function == "mulf" and self._is_shared(arguments[0]):
            return self._scaled(function, arguments[1], arguments[0], found)
        if function in ("mulf", "negf", "extf") or (function == "divf" and not self._waits(arguments[1])):
            return self._apply(function, *(self._without_waits(x, found) for x in arguments), to=value.type)
        if function in ("truncf", "narrow"):
            inner = self._without_waits(arguments[0], found)
            # Without its divisor, anything but an exponential of at most 1 could leave the range of f16.
            if value.type == f16 and found.shift is None:
                raise Entangled
            return self._apply(function, inner, to=value.type)
        if function == "select":
            return self._selected(arguments, found)
        if function == "exp" and found.shift is None and value.type == f32:
            exponent, offset = self._addends(arguments[0])
            assert exponent is not None and offset is not None
            found.shift = Shift(exponent, offset, self._power(exponent))
            return found.shift.power
        raise Entangled

    def _scaled(self, function: str, own: SSAValue, shared: SSAValue, found: Factored) -> SSAValue:
        if shared.type != f32:
            raise Entangled
        rest = self._without_waits(own, found)
        found.undo.append(lambda build, again, total: build.apply(function, total, again(shared)))
        return rest

    def _selected(self, arguments: tuple[SSAValue, ...], found: Factored) -> SSAValue:
        condition, *sides = arguments
        zeros = [constant_of(side) == 0 for side in sides]
        if sum(zeros) != 1 or (self._waits(condition) and self._varies(condition)):
            raise Entangled
        kept = self._without_waits(sides[zeros[0]], found)

        def choose(build: Builder, test: SSAValue, value: SSAValue) -> SSAValue:
            zero = build.constant(0, value.type)
            return build.apply("select", test, *((zero, value) if zeros[0] else (value, zero)))

        if not self._waits(condition):
            return choose(self._build, condition, kept)
        found.undo.append(lambda build, again, total: choose(build, again(condition), total))
        return kept

    def _addends(self, value: SSAValue) -> tuple[SSAValue | None, SSAValue | None]:
        """The part that needs no earlier result, and the part that is the same all along the axis."""
        if not self._waits(value):
            return value, None
        if not self._varies(value):
            return None, value
        function, arguments = definition(value)
        if function in ("addf", "subf"):
            first, second = (
                self._combined(function, *pair) for pair in zip(*map(self._addends, arguments), strict=True)
            )
            return first, second
        if function in ("mulf", "divf") and constant_of(arguments[1]) is not None:
            first, second = (
                part and self._apply(function, part, arguments[1]) for part in self._addends(arguments[0])
            )
            return first, second
        raise Entangled

    def _combined(self, function: str, left: SSAValue | None, right: SSAValue | None) -> SSAValue | None:
        if right is None:
            return left
        if left is None:
            return right if function == "addf" else self._apply("negf", right)
        return self._apply(function, left, right)


def without_scale(exponent: SSAValue, build: Builder) -> tuple[SSAValue, float]:
    """A value and a positive constant whose product it is, so that one multiplication serves for two."""
    function, arguments = definition(exponent)
    numbers = [constant_of(argument) for argument in arguments]
    for side in (0, 1) if function == "mulf" else ():
        if (scale := numbers[side]) is not None and 2**-20 < scale < 2**20:
            return arguments[1 - side], scale
    if function == "select" and numbers[1:].count(-float("inf")) == 1:
        side = 2 if numbers[1] == -float("inf") else 1
        inner, scale = without_scale(arguments[side], build)
        if scale != 1 and isinstance(exponent.owner, Operation):
            return build.apply("select", *(inner if k == side else x for k, x in enumerate(arguments))), scale
    return exponent, 1.0
