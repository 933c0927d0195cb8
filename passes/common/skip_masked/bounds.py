"""Turns a condition on the positions within a tile into bounds on the number of its chunk."""

from collections.abc import Mapping
from typing import NamedTuple

from tilewright.dialects.index.algebra import Algebra, Atom, Expr


class Bound(NamedTuple):
    is_lower: bool
    chunk: Expr
    """The first one, or the one after the last."""


def extreme(value: Expr, lasts: Mapping[Atom, Expr], upward: bool, algebra: Algebra) -> Expr | None:
    """A bound that holds while each of those variables goes from 0 to its last value."""
    total = Expr.of(0)
    for monomial, factor in value.terms.items():
        term: Expr | None = Expr({monomial: 1})
        if not Expr({monomial: 1}).variables.isdisjoint(lasts):
            term = (
                _of_atom(monomial[0], lasts, upward == (factor > 0), algebra) if len(monomial) == 1 else None
            )
        if term is None:
            return None
        total += term * factor
    return total


def _of_atom(atom: Atom, lasts: Mapping[Atom, Expr], upward: bool, algebra: Algebra) -> Expr | None:
    if atom in lasts:
        return lasts[atom] if upward else Expr.of(0)
    left, right = (extreme(argument, lasts, upward, algebra) for argument in atom.arguments)
    if left is None or right is None:
        return None
    if atom.kind in ("min", "max"):
        return algebra.minimum(left, right) if atom.kind == "min" else algebra.maximum(left, right)
    if right != atom.arguments[1]:
        return None
    if atom.kind == "floordiv":
        return algebra.floordiv(left, right)
    return right - 1 if upward else Expr.of(0)


def solve(fact: Expr, chunk: Atom, algebra: Algebra) -> Bound | None:
    """The chunks for which `fact` is at least 0, if they are all those on one side."""
    moving = [
        (monomial, factor)
        for monomial, factor in fact.terms.items()
        if chunk in Expr({monomial: 1}).variables
    ]
    if len(moving) != 1 or len(moving[0][0]) != 1:
        return None
    ((atom,), slope), rest = moving[0], fact - Expr(dict(moving))
    edge = algebra.ceildiv(-rest, slope) if slope > 0 else algebra.floordiv(rest, -slope) + 1
    if atom is chunk:
        return Bound(slope > 0, edge)
    if atom.kind != "floordiv" or atom.arguments[1].constant is None:
        return None
    beyond = atom.arguments[0] - edge * atom.arguments[1]
    return solve(beyond if slope > 0 else -beyond - 1, chunk, algebra)


def each_of(fact: Expr) -> list[Expr]:
    """Facts that all hold exactly where this one does: `a - max(b, c)` gives `a - b` and `a - c`."""
    for monomial, factor in fact.terms.items():
        if len(monomial) == 1 and monomial[0].kind == ("min" if factor > 0 else "max") and monomial[0].depth:
            rest = fact - Expr({monomial: factor})
            return [part for argument in monomial[0].arguments for part in each_of(rest + argument * factor)]
    return [fact]
