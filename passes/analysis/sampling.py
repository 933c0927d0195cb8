"""The values of index expressions at many points at once, from which the cost models count accesses."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from tilewright.dialects.index.algebra import Atom, Expr

Values: TypeAlias = npt.NDArray[np.int64]
_RULES = {"floordiv": np.floor_divide, "mod": np.mod, "min": np.minimum, "max": np.maximum}


class Sample:
    """`variable` gives arrays that broadcast against each other."""

    def __init__(self, variable: Callable[[Atom], Values | int]) -> None:
        self._variable = variable
        self._known: dict[Atom, Values | int] = {}

    def __call__(self, value: Expr) -> Values:
        total: Values | int = 0
        for monomial, factor in value.terms.items():
            term: Values | int = (factor + 2**63) % 2**64 - 2**63
            for atom in monomial:
                term = np.multiply(term, self._atom(atom))
            total = np.add(total, term)
        return np.asarray(total)

    def _atom(self, wanted: Atom) -> Values | int:
        for atom in () if wanted in self._known else Expr.of(wanted).all_atoms():
            if atom in self._known:
                continue
            if not atom.arguments:
                self._known[atom] = self._variable(atom)
                continue
            left, right = map(self, atom.arguments)
            is_division = atom.kind in ("floordiv", "mod")
            self._known[atom] = _RULES[atom.kind](left, np.maximum(right, 1) if is_division else right)
        return self._known[wanted]


def distinct(values: Values) -> int:
    """The different values along the last axis, added up over the others."""
    if not values.size:
        return 0
    return int(np.count_nonzero(np.diff(np.sort(values)))) + values.size // int(values.shape[-1])
