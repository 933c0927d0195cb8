"""Integer expressions in a normal form, with the ranges needed to simplify and compare them.

An `Expr` is a polynomial over `Atom`s. An atom is a variable, or a floor division, remainder, minimum or
maximum of two expressions. Atoms are unique per `Algebra`, so expressions are shared DAGs that compare in
time proportional to their own terms.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["variable", "floordiv", "mod", "min", "max"]
Bound = int | float
Monomial = tuple["Atom", ...]
_PROOF_STEPS = 64
_SERIAL = operator.attrgetter("serial")


@dataclass(eq=False)
class Atom:
    serial: int
    """Creation order. An atom's arguments and bounds hold only earlier atoms."""
    kind: Kind
    low: Bound
    high: Bound
    depth: int = 0
    """How deep in a loop nest it changes."""
    arguments: tuple[Expr, ...] = ()
    source: Hashable = None
    """What a variable stands for."""
    below: Expr | None = None
    """For a variable, an expression that it is less than."""
    variables: frozenset[Atom] = field(default=frozenset(), repr=False)


class Expr:
    """Immutable. Compile time is mostly spent here, so constants take short paths."""

    __slots__ = ("_hash", "_variables", "constant", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        """Keeps `terms`, which nothing may change afterwards."""
        if 0 in terms.values():
            terms = {monomial: factor for monomial, factor in terms.items() if factor}
        self.terms = terms
        self.constant: int | None = terms.get(()) if len(terms) == 1 else None if terms else 0
        self._hash: int | None = None
        self._variables: frozenset[Atom] | None = None

    @staticmethod
    def of(value: Expr | Atom | int) -> Expr:
        if isinstance(value, Expr):
            return value
        return Expr({(value,): 1}) if isinstance(value, Atom) else _constant(value)

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return self.constant == other
        return isinstance(other, Expr) and self.terms == other.terms

    def __add__(self, other: Expr | int) -> Expr:
        return self._plus(other, 1)

    def __sub__(self, other: Expr | int) -> Expr:
        return self._plus(other, -1)

    def _plus(self, other: Expr | int, scale: int) -> Expr:
        if isinstance(other, int):
            other = _constant(other)
        if other.constant == 0:
            return self
        if self.constant is not None and other.constant is not None:
            return _constant(self.constant + scale * other.constant)
        if self.constant == 0 and scale == 1:
            return other
        terms = self.terms.copy()
        for monomial, factor in other.terms.items():
            terms[monomial] = terms.get(monomial, 0) + scale * factor
        return Expr(terms)

    def __neg__(self) -> Expr:
        return self._scaled(-1)

    def __mul__(self, other: Expr | int) -> Expr:
        if isinstance(other, int):
            return self._scaled(other)
        if other.constant is not None:
            return self._scaled(other.constant)
        if self.constant is not None:
            return other._scaled(self.constant)
        terms: dict[Monomial, int] = {}
        for left, left_factor in self.terms.items():
            for right, right_factor in other.terms.items():
                monomial = tuple(sorted(left + right, key=_SERIAL))
                terms[monomial] = terms.get(monomial, 0) + left_factor * right_factor
        return Expr(terms)

    def _scaled(self, scale: int) -> Expr:
        if scale == 1:
            return self
        if self.constant is not None:
            return _constant(self.constant * scale)
        return Expr({monomial: factor * scale for monomial, factor in self.terms.items()})

    @property
    def atom(self) -> Atom | None:
        """The atom that this expression is, if it is nothing more."""
        if len(self.terms) != 1:
            return None
        ((monomial, factor),) = self.terms.items()
        return monomial[0] if factor == 1 and len(monomial) == 1 else None

    def atoms(self) -> Iterator[Atom]:
        return itertools.chain.from_iterable(self.terms)

    def all_atoms(self) -> list[Atom]:
        """Every atom at any depth, arguments before their users."""
        seen: set[Atom] = set()
        pending = list(self.atoms())
        while pending:
            if (atom := pending.pop()) not in seen:
                seen.add(atom)
                for argument in atom.arguments:
                    pending += argument.atoms()
        return sorted(seen, key=_SERIAL)

    @property
    def variables(self) -> frozenset[Atom]:
        if self._variables is None:
            self._variables = frozenset().union(*[atom.variables for atom in self.atoms()])
        return self._variables

    @property
    def divisor(self) -> int:
        """The largest constant known to divide the value; 0 for the constant 0."""
        return math.gcd(*self.terms.values())

    @property
    def range(self) -> tuple[Bound, Bound]:
        low: Bound = 0
        high: Bound = 0
        for monomial, factor in self.terms.items():
            ends: Sequence[Bound] = (factor, factor)
            if monomial:
                ends = (factor * monomial[0].low, factor * monomial[0].high)
                ends = ends if ends[0] <= ends[1] else ends[::-1]
            for atom in monomial[1:]:
                products = [a * b if a and b else 0 for a in ends for b in (atom.low, atom.high)]
                ends = (min(products), max(products))
            low, high = low + ends[0], high + ends[1]
        return low, high

    def split(self, atom: Atom) -> tuple[Expr, Expr] | None:
        """`(slope, rest)` with `self == slope * atom + rest`, if `atom` occurs in neither of them."""
        slope: dict[Monomial, int] = {}
        rest: dict[Monomial, int] = {}
        for monomial, factor in self.terms.items():
            if atom in monomial:
                place = monomial.index(atom)
                others = monomial[:place] + monomial[place + 1 :]
                slope[others] = factor
            else:
                rest[others := monomial] = factor
            for other in others:
                if other is atom or atom in other.variables:
                    return None
        return Expr(slope), Expr(rest)


@functools.lru_cache(maxsize=4096)
def _constant(value: int) -> Expr:
    return Expr({(): int(value)})


def product(factors: Iterable[Expr]) -> Expr:
    result = Expr.of(1)
    for factor in factors:
        result = result * factor
    return result


class Algebra:
    """Makes atoms, simplifying where ranges allow. A divisor is taken to be positive wherever it is used."""

    def __init__(self) -> None:
        self._atoms: dict[Hashable, Atom] = {}
        self._serials = itertools.count()
        self._facts: dict[Atom, dict[Expr, None]] = {}
        """For each variable, the expressions in it that are known to be at least 0."""

    def add_fact(self, fact: Expr) -> None:
        for variable in fact.variables:
            self._facts.setdefault(variable, {})[fact] = None

    def take_facts(self, variable: Atom) -> list[Expr]:
        """Forgets the facts about a variable, and returns them."""
        facts = list(self._facts.get(variable, ()))
        for fact in facts:
            for other in fact.variables:
                del self._facts[other][fact]
        return facts

    def variable(
        self, source: Hashable, low: Bound, high: Bound, depth: int = 0, below: Expr | None = None
    ) -> Expr:
        """The variable for `source`. The other arguments count only the first time."""
        if source not in self._atoms:
            atom = Atom(next(self._serials), "variable", low, high, depth, source=source, below=below)
            atom.variables = frozenset([atom])
            self._atoms[source] = atom
        return Expr.of(self._atoms[source])

    def counter(self, source: Hashable, extent: Expr, depth: int = 0) -> Expr:
        """A variable that runs from 0 to `extent - 1`."""
        if extent == 1:
            return Expr.of(0)
        return self.variable(source, 0, max(0, extent.range[1] - 1), depth, below=extent)

    def _compound(self, kind: Kind, left: Expr, right: Expr, low: Bound, high: Bound) -> Expr:
        if low == high:
            return Expr.of(int(low))
        key = (kind, frozenset((left, right)) if kind in ("min", "max") else (left, right))
        if key not in self._atoms:
            depth = max((atom.depth for atom in (*left.atoms(), *right.atoms())), default=0)
            variables = left.variables | right.variables
            self._atoms[key] = Atom(
                next(self._serials), kind, low, high, depth, (left, right), variables=variables
            )
        return Expr.of(self._atoms[key])

    def minimum(self, left: Expr, right: Expr) -> Expr:
        if self.nonnegative(right - left):
            return left
        if self.nonnegative(left - right):
            return right
        (a, b), (c, d) = left.range, right.range
        return self._compound("min", left, right, min(a, c), min(b, d))

    def maximum(self, left: Expr, right: Expr) -> Expr:
        if self.nonnegative(left - right):
            return left
        if self.nonnegative(right - left):
            return right
        (a, b), (c, d) = left.range, right.range
        return self._compound("max", left, right, max(a, c), max(b, d))

    def floordiv(self, value: Expr, divisor: Expr | int) -> Expr:
        return self.divmod(value, Expr.of(divisor))[0]

    def ceildiv(self, value: Expr, divisor: int) -> Expr:
        return self.floordiv(value + (divisor - 1), divisor)

    def mod(self, value: Expr, divisor: Expr | int) -> Expr:
        return self.divmod(value, Expr.of(divisor))[1]

    def divmod(self, value: Expr, divisor: Expr) -> tuple[Expr, Expr]:
        if divisor == 0:
            # Only an empty loop divides by a zero size, and it uses neither result.
            return Expr.of(0), Expr.of(0)
        if value.constant is not None and divisor.constant is not None and divisor.constant > 0:
            return _constant(value.constant // divisor.constant), _constant(value.constant % divisor.constant)
        whole, rest = _divide_terms(value, divisor)
        if (size := divisor.constant) is not None:
            carried = rest.terms.get((), 0) // size
            whole, rest = whole + carried, rest - carried * size
        # A remainder that can be negative costs a correction that the whole value may not need.
        if whole != 0 and not self.nonnegative(rest) and self.nonnegative(value):
            low, high = rest.range
            if size is None or math.isinf(high - low) or low // size != high // size:
                whole, rest = Expr.of(0), value
        quotient, remainder = self._divide_rest(rest, divisor)
        return whole + quotient, remainder

    def _divide_rest(self, value: Expr, divisor: Expr) -> tuple[Expr, Expr]:
        if value == 0 or self.within(value, divisor):
            return Expr.of(0), value
        for factor in _common_factors(value, divisor):
            multiple, small = _divide_terms(value, factor)
            if small == 0 or self.within(small, factor):
                quotient, remainder = self.divmod(multiple, _divide_terms(divisor, factor)[0])
                return quotient, remainder * factor + small
        inner = value.atom
        if inner is not None and inner.kind == "mod":
            times, left_over = _divide_terms(inner.arguments[1], divisor)
            if left_over == 0:
                quotient, remainder = self.divmod(inner.arguments[0], divisor)
                return self.mod(quotient, times), remainder
        low, high = value.range
        least, most = max(1, divisor.range[0]), max(1, divisor.range[1])
        ends = [_floor_quotient(end, by) for end in (low, high) for by in (least, most)]
        if min(ends) == max(ends):
            return Expr.of(int(ends[0])), value - divisor * int(ends[0])
        if inner is not None and inner.kind == "floordiv":
            quotient = self.floordiv(inner.arguments[0], inner.arguments[1] * divisor)
        else:
            quotient = self._compound("floordiv", value, divisor, min(ends), max(ends))
        return quotient, self._compound(
            "mod", value, divisor, 0, min(most - 1, high) if low >= 0 else most - 1
        )

    def recombine(self, value: Expr) -> Expr:
        """Joins quotients and remainders again, as in `x floordiv 4 * 4 + x mod 4`."""
        best = expanded = value
        for _ in range(len(value.terms)):
            remainders = [atom for atom in expanded.atoms() if atom.kind == "mod"]
            if not remainders:
                break
            atom = max(remainders, key=_SERIAL)
            if (parts := expanded.split(atom)) is None:
                break
            dividend, divisor = atom.arguments
            expanded = parts[1] + parts[0] * (dividend - divisor * self.floordiv(dividend, divisor))
            if _compound_count(expanded) < _compound_count(best):
                best = expanded
        return best

    def substitute(self, value: Expr, replacements: Mapping[Atom, Expr]) -> Expr:
        """`value` with variables replaced, simplified again."""
        if value.constant is not None:
            return value
        done = dict(replacements)

        def rebuild(expr: Expr) -> Expr:
            terms = (
                product(done.get(atom) or Expr.of(atom) for atom in monomial) * factor
                for monomial, factor in expr.terms.items()
            )
            return sum(terms, Expr.of(0))

        rules = {"floordiv": self.floordiv, "mod": self.mod, "min": self.minimum, "max": self.maximum}
        for atom in value.all_atoms():
            if atom.arguments and not atom.variables.isdisjoint(replacements):
                done[atom] = rules[atom.kind](*map(rebuild, atom.arguments))
        return self.recombine(rebuild(value))

    def within(self, value: Expr, bound: Expr, facts: Sequence[Expr] = ()) -> bool:
        """Whether `0 <= value < bound` is proved."""
        return self.nonnegative(value, facts) and self.nonnegative(bound - value - 1, facts)

    def nonnegative(self, value: Expr, facts: Sequence[Expr] = ()) -> bool:
        """Whether `value >= 0` is proved, given further expressions known to be at least 0."""
        if value.constant is not None:
            return value.constant >= 0
        if _prove(value):
            return True
        known = {fact for variable in value.variables for fact in self._facts.get(variable, ())}
        for fact in (*facts, *known):
            shared = [monomial for monomial in fact.terms if monomial and monomial in value.terms]
            scales = {max(1, value.terms[monomial] // fact.terms[monomial]) for monomial in shared}
            related = not fact.variables.isdisjoint(value.variables)
            if any(_prove(value - fact * scale) for scale in scales or ([1] if related else [])):
                return True
        # A fact about `x` bounds `x floordiv d` only on the scale of `x`.
        quotients = (atom for atom in value.atoms() if atom.kind == "floordiv")
        divisors = {divisor for atom in quotients if (divisor := atom.arguments[1]).range[0] >= 1}
        related_facts = [fact for fact in facts if not fact.variables.isdisjoint(value.variables)]
        return any(_prove((value + 1) * d - 1 - fact) for d in divisors for fact in related_facts)


def _prove(goal: Expr) -> bool:
    """Replaces the newest bounded atom by its worst case until plain ranges decide, in bounded time."""
    steps = 0

    def holds(value: Expr) -> bool:
        nonlocal steps
        low, high = value.range
        if low >= 0 or high < 0 or (steps := steps + 1) > _PROOF_STEPS:
            return low >= 0
        bounded = [atom for atom in value.atoms() if atom.arguments or atom.below is not None]
        if not bounded:
            return False
        atom = max(bounded, key=_SERIAL)
        if (parts := value.split(atom)) is None:
            return False
        slope, rest = parts
        rising = holds(slope)
        if not rising and not holds(-slope):
            return False
        if atom.kind in ("min", "max"):
            needed = all if rising == (atom.kind == "min") else any
            return needed(holds(slope * argument + rest) for argument in atom.arguments)
        if atom.kind == "floordiv":
            dividend, divisor = atom.arguments
            worst = dividend - divisor + 1 if rising else dividend
            if holds(slope * worst + rest * divisor + divisor - 1):
                return True
            end = atom.low if rising else atom.high
            return not math.isinf(end) and holds(slope * int(end) + rest)
        if rising:
            return not math.isinf(atom.low) and holds(slope * int(atom.low) + rest)
        return holds(slope * ((atom.below or atom.arguments[1]) - 1) + rest)

    return holds(goal)


def _floor_quotient(value: Bound, divisor: Bound) -> Bound:
    if math.isinf(value):
        return value
    return -(value < 0) if math.isinf(divisor) else value // divisor


def _compound_count(value: Expr) -> int:
    return sum(atom.kind != "variable" for atom in value.all_atoms())


def _without(monomial: Monomial, part: Monomial) -> Monomial | None:
    remaining = list(monomial)
    for atom in part:
        if atom not in remaining:
            return None
        remaining.remove(atom)
    return tuple(remaining)


def _divide_terms(value: Expr, divisor: Expr) -> tuple[Expr, Expr]:
    """`(whole, rest)` with `value == whole * divisor + rest`, taking the terms that divide exactly."""
    lead = max(divisor.terms, key=lambda monomial: (len(monomial), [atom.serial for atom in monomial]))
    lead_factor = divisor.terms[lead]
    whole = Expr(
        {
            reduced: factor // lead_factor
            for monomial, factor in value.terms.items()
            if factor % lead_factor == 0 and (reduced := _without(monomial, lead)) is not None
        }
    )
    rest = value - whole * divisor
    return (whole, rest) if len(rest.terms) < len(value.terms) else (Expr.of(0), value)


def _common_factors(value: Expr, divisor: Expr) -> Iterator[Expr]:
    """The proper factors of a one-term divisor that also divide some term of `value`."""
    if len(divisor.terms) != 1:
        return
    ((lead, lead_factor),) = divisor.terms.items()
    for monomial, factor in sorted(value.terms.items(), key=lambda term: -abs(term[1])):
        shared = tuple(atom for atom in dict.fromkeys(lead) if atom in monomial)
        common = Expr({shared: math.gcd(factor, lead_factor)})
        if common not in (1, divisor) and all(atom.low >= 0 for atom in shared):
            yield common
