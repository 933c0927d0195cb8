"""Along which axes the iterations of a scatter are sure to name different elements."""

from collections.abc import Sequence, Set

from tilewright.dialects import tix
from tilewright.dialects.index.algebra import Atom, Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.scatter_conflicts import scatters_to
from tilewright.passes.analysis.walks import nested_ops


def independent_axes(kernel: tix.KernelOp, analysis: IndexAnalysis) -> list[int]:
    """The positions of the axes on which all iterations that update one element agree."""
    atoms = [analysis.expr(axis).atom for axis in kernel.axes]
    independent = {atom for atom in atoms if atom is not None}
    candidates = frozenset(independent)
    for target in {scatter.target for scatter in nested_ops(kernel, tix.ScatterOp)}:
        coordinates = _coordinates(scatters_to(target, kernel), analysis)
        known: set[Atom] = set()
        while found := {
            a for a in candidates - known for c in coordinates if _reveals(c, a, known, analysis)
        }:
            known |= found
        independent &= known
    return [position for position, atom in enumerate(atoms) if atom is None or atom in independent]


def _coordinates(scatters: Sequence[tix.ScatterOp], analysis: IndexAnalysis) -> list[Expr]:
    """What an element's place tells: each run of the indices that the scatters share, as one number."""
    sizes = analysis.sizes(scatters[0].target)
    indices = [{analysis.expr(op.indices[d]) for op in scatters} for d in range(len(sizes))]
    coordinates = []
    for last in range(len(sizes)):
        total = Expr.of(0)
        for first in range(last, -1, -1):
            if len(indices[first]) > 1:
                break
            total += next(iter(indices[first])) * product(sizes[first + 1 : last + 1])
            coordinates.append(analysis.recombine(total))
    return coordinates


def _reveals(coordinate: Expr, axis: Atom, known: Set[Atom], analysis: IndexAnalysis) -> bool:
    """Whether one step along `axis` moves the coordinate further than all that is unknown can."""

    def is_known(value: Expr) -> bool:
        return all(not atom.depth or atom in known for atom in value.variables)

    if (parts := coordinate.split(axis)) is None or not is_known(step := parts[0]):
        return False
    unknown = Expr({atoms: n for atoms, n in parts[1].terms.items() if not is_known(Expr({atoms: n}))})
    return any(analysis.within(unknown * a, step * b) for a in (1, -1) for b in (1, -1))


def lanes_differ(stride: Expr | None, analysis: IndexAnalysis) -> bool:
    """Whether lanes that lie `stride` apart name different elements."""
    return stride is not None and any(analysis.nonnegative(stride * sign - 1) for sign in (1, -1))
