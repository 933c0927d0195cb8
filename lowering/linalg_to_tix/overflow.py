"""Checks that size arithmetic stays within 64 bits, where the sizes of real arrays do not prove it.

The index algebra computes with unbounded integers. A size that wrapped around would make its proofs false.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import prod

from xdsl.dialects.builtin import f64, i64
from xdsl.ir import SSAValue

from tilewright.dialects.common.buffers import is_buffer
from tilewright.dialects.common.limits import MAX_SIZE
from tilewright.dialects.index.algebra import Atom, Expr
from tilewright.dialects.index.analysis import ArgumentFact, IndexWriter

# The checks compute in f64, whose rounding cannot hide a factor of two.
_LARGEST_SUM = 2**62


class OverflowChecks:
    def __init__(self, write: IndexWriter, arguments: Sequence[SSAValue]) -> None:
        self._write, self._build = write, write.builder
        self._arrays = [argument for argument in arguments if is_buffer(argument.type)]
        self._seen: set[Expr | Atom | tuple[Expr, ...]] = set()

    def require_exact(self, value: Expr, subject: str) -> None:
        """Fails the call unless `value`, and each expression inside it, fits in 64 bits."""
        parts, pending = [value], list(value.atoms())
        while pending:
            if (atom := pending.pop()) not in self._seen:
                self._seen.add(atom)
                parts += atom.arguments
                pending += (inner for argument in atom.arguments for inner in argument.atoms())
        for part in parts:
            if part not in self._seen and not self._fits(part):
                total, *terms = (self._magnitude(map(Expr.of, m), n) for m, n in part.terms.items())
                for term in terms:
                    total = self._build.apply("addf", total, term)
                self._require_at_most(total, _LARGEST_SUM, f"the size arithmetic of {subject} overflows")
            self._seen.add(part)

    def require_countable(self, sizes: Sequence[Expr], subject: str) -> None:
        """Fails the call if such a tensor is above the limit. Once fused, it has no allocation to fail."""
        sizes = tuple(size for size in sizes if size != 1)
        if sizes in self._seen or prod(max(1, size.range[1]) for size in sizes) <= MAX_SIZE:
            return
        self._seen.add(sizes)
        # The result of a product, or of a broadcast, takes its sizes from two arrays.
        variables = Counter(variable for size in sizes for variable in size.variables)
        if not self._uncovered(variables, most_arrays=2)[0]:
            return
        count = self._magnitude(sizes, 1)
        self._require_at_most(count, MAX_SIZE, f"{subject} would have more than 2^47 elements")

    def _fits(self, value: Expr) -> bool:
        low, high = value.range
        if low >= -(2**63) and high < 2**63:
            return True
        total: float = 0
        for monomial, factor in value.terms.items():
            others, arrays = self._uncovered(Counter(monomial), len(monomial))
            bounds = (max(-atom.low, atom.high) for atom in others.elements())
            total += abs(factor) * MAX_SIZE**arrays * prod(bounds)
        return total < 2**63

    def _uncovered(self, factors: Counter[Atom], most_arrays: int) -> tuple[Counter[Atom], int]:
        """The factors that are left without the sizes of a few arguments, and how many that took."""
        for count in range(most_arrays):
            if not any(isinstance(atom.source, ArgumentFact) for atom in factors):
                return factors, count
            factors = min(
                (factors - sizes for sizes in self._argument_sizes()), key=Counter.total, default=factors
            )
        return factors, most_arrays

    def _argument_sizes(self) -> Iterable[Counter[Atom]]:
        for array in self._arrays:
            atoms = (size.atom for size in self._write.analysis.sizes(array))
            yield Counter(atom for atom in atoms if atom is not None)

    def _magnitude(self, factors: Iterable[Expr], scale: int) -> SSAValue:
        build = self._build
        result = build.constant(float(min(abs(scale), 2**64)), f64)
        for factor in factors:
            number = build.apply("sitofp", build.apply("index_cast", self._write(factor), to=i64), to=f64)
            result = build.apply("mulf", result, build.apply("absf", number))
        return result

    def _require_at_most(self, value: SSAValue, bound: int, message: str) -> None:
        build = self._build
        build.require(build.apply("cmpf.ole", value, build.constant(float(bound), f64)), message)
