"""What a kernel computes and accesses, in terms of the dimensions of its blocks."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import (
    DIVISIONS,
    TRANSCENDENTALS,
    bit_width,
    byte_width,
    function_of,
    index,
    is_float,
)
from tilewright.dialects.common.schedules import APPROXIMATE
from tilewright.dialects.index.algebra import Atom, Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.axis_dependence import AxisDependence
from tilewright.passes.analysis.nests import guards_of
from tilewright.passes.analysis.walks import ancestors
from tilewright.passes.gpu.schedule.blocking import Dim

Dims = frozenset[int]
"""Positions among the dimensions of a blocking."""
_UNKNOWN_POINTS = 2**24
_INSTRUCTIONS = {
    **dict.fromkeys((*TRANSCENDENTALS, *DIVISIONS, "remf"), 20.0),
    **dict.fromkeys(("rsqrt", "exp2", "sitofp", "fptosi", "floor", "ceil", "trunc"), 4.0),
    **dict.fromkeys(("divf", "sqrt", "sigmoid"), 10.0),
    **dict.fromkeys(("truncf", "narrow"), 0.5),
    "exp": 6.0,
}
_CHECK, _DIVISION = 5.0, 4.0


class Stream(NamedTuple):
    """An access. Those that repeat it in other passes over a row are `passes`."""

    buffer: SSAValue
    is_store: bool
    width: int
    offset: Expr
    guards: tuple[Expr, ...]
    dims: Dims
    passes: int


class Merge(NamedTuple):
    """The end of a reduction, which merges the lanes `along` some dimensions for each lane of the others."""

    along: Dims
    across: Dims
    results: int


def _instructions(op: Operation) -> float:
    if (function := function_of(op)) is None:
        return _CHECK if isinstance(op, tix.CheckOp) or op.name == "cf.assert" else 0
    count = _INSTRUCTIONS.get(function, 1.0) * (0.6 if APPROXIMATE.of(op) else 1)
    is_wide = op.results[0].type != index and bit_width(op.results[0].type) == 64
    return count * (2 if is_wide else 1) * (1 if is_float(op.results[0].type) else 1.5)


class Body:
    """For one grouping of the axes, whatever lanes the groups get."""

    def __init__(
        self, kernel: tix.KernelOp, outer: tuple[Dim, ...], inner: tuple[Dim, ...], analysis: IndexAnalysis
    ) -> None:
        self._analysis, self._dependence = analysis, AxisDependence(kernel)
        self.position = {axis: number for number, dim in enumerate(outer + inner) for axis in dim}
        self._joined: dict[Atom, Expr] = {}
        self.variables: dict[Atom, int] = {}
        self.sizes = [
            self._join(number, dim, number < len(outer)) for number, dim in enumerate(outer + inner)
        ]
        known = math.prod(filter(None, self.sizes))
        self.is_static = all(self.sizes)
        self.sizes = [size or max(2, _UNKNOWN_POINTS // known) for size in self.sizes]
        self.arithmetic: dict[tuple[Dims, int], float] = Counter()  # type: ignore[assignment]
        """Instructions, by the dimensions that they change along and the neighbours that share them."""
        self.merges: list[Merge] = []
        self.from_data: set[SSAValue] = set()
        self._streams: dict[Hashable, Stream] = {}
        self._indices: set[Expr] = set()
        self._read(kernel)
        self._count_index_arithmetic()

    @property
    def streams(self) -> list[Stream]:
        return list(self._streams.values())

    def dims_of(self, values: Iterable[SSAValue]) -> Dims:
        return frozenset(self.position[axis] for axis in self._dependence.of(values))

    def dims_in(self, atoms: Iterable[Atom]) -> Dims:
        variables = {variable for atom in atoms for variable in atom.variables}
        others = (v.source for v in variables if v not in self.variables and isinstance(v.source, SSAValue))
        return self.dims_of(others) | {self.variables[v] for v in variables if v in self.variables}

    def _join(self, number: int, dim: Dim, is_outer: bool) -> int:
        """Gives the dimension a variable, and its size, or 0 if that is not known."""
        analysis = self._analysis
        atoms = [atom for axis in dim if (atom := analysis.expr(axis).atom) is not None]
        extents = [atom.below or Expr.of(1) for atom in atoms]
        size = product(extents if is_outer else extents[:1])
        rest = analysis.counter((dim, is_outer), size, 1)
        self.variables.update(dict.fromkeys(rest.atoms(), number))
        for atom, extent in reversed(list(zip(atoms, extents, strict=True))):
            if is_outer and atom is not atoms[0]:
                rest, self._joined[atom] = analysis.divmod(rest, extent)
            else:
                self._joined[atom] = rest
        return size.constant or (int(size.range[1]) if size.range[1] <= _UNKNOWN_POINTS else 0)

    def _rewritten(self, value: Expr) -> Expr:
        self._indices.add(joined := self._analysis.substitute(value, self._joined))
        return joined

    def _read(self, kernel: tix.KernelOp) -> None:
        analysis, names = self._analysis, dict[SSAValue, Hashable](self.position.items())
        seen: dict[Hashable, int] = {}
        for op in walk(kernel.block):
            if isinstance(op, tix.LoadOp) or not self.from_data.isdisjoint(op.operands):
                self.from_data.update(op.results)
            is_new = (key := (op.name, function_of(op), *(names.get(x, x) for x in op.operands))) not in seen
            if not op.regions:
                names.update(dict.fromkeys(op.results, ("value", seen.setdefault(key, len(seen)))))
            if isinstance(op, tix.Access):
                self._read_access(op)
            elif isinstance(op, tix.ReduceOp):
                along, across = self.dims_of(op.axes), self.dims_of(op.results)
                self.merges.append(Merge(along, across, len(op.results)))
                self.arithmetic[along | across, 1] += sum(map(_instructions, op.merge.block.ops))
            elif is_new and (count := _instructions(op)) and not self._is_in_algebra(op):
                self.arithmetic[self.dims_of(op.operands), 1] += count
                for value in (value for value in op.operands if value.type == index):
                    self._rewritten(analysis.expr(value))

    def _is_in_algebra(self, op: Operation) -> bool:
        if function_of(op) is None or op.results[0].type != index:
            return False
        return all(atom.source is not op.results[0] for atom in self._analysis.expr(op.results[0]).variables)

    def _read_access(self, op: tix.Access) -> None:
        offset = self._rewritten(self._analysis.offset(op.buffer, op.indices))
        guards = tuple(map(self._rewritten, guards_of(op, self._analysis)))
        conditions = [outer.operands[0] for outer in ancestors(op) if outer.name == "scf.if"]
        is_store, dims = not isinstance(op, tix.LoadOp), self.dims_of([*op.operands, *conditions])
        earlier = self._streams.get(key := (op.buffer, is_store, offset, guards))
        passes = 1 + (earlier.passes if earlier else 0)
        self._streams[key] = Stream(
            op.buffer, is_store, byte_width(op.buffer.type), offset, guards, dims, passes
        )

    def _count_index_arithmetic(self) -> None:
        for atom in {atom for value in self._indices for atom in value.all_atoms() if atom.arguments}:
            divisor = atom.arguments[1].constant if atom.kind in ("floordiv", "mod") else 1
            cost = (
                _INSTRUCTIONS["divsi"] if divisor is None else _DIVISION if divisor.bit_count() > 1 else 1.5
            )
            self.arithmetic[self.dims_in([atom]), divisor & -divisor if divisor else 1] += cost
        for monomial, _ in {term for value in self._indices for term in value.terms.items() if term[0]}:
            if any(atom not in self.variables for atom in monomial):
                self.arithmetic[self.dims_in(monomial), 1] += 0.5
