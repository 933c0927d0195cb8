"""What fusion must respect so that a contraction stays one, with operands that are cheap to fetch."""

import itertools
from collections.abc import Sequence

from xdsl.ir import Operation

from tilewright.dialects import tix
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import CASTS, bit_width, function_of, index
from tilewright.dialects.index.algebra import product
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.contractions import as_contraction, axes_of, contractions_in
from tilewright.passes.analysis.nests import extents_of, has_scatter
from tilewright.passes.analysis.producers import Producer
from tilewright.passes.analysis.sites import Site, axis_position
from tilewright.passes.analysis.walks import ancestors, nested_ops

_ONE_BLOCK = 64
"""The most rows that one block of a contraction is taken to hold."""
_MOVES = ("tix.load", "tix.check", "scf.if", "scf.yield", "arith.constant")


class Products:
    def __init__(self, producers: Sequence[Producer], analysis: IndexAnalysis) -> None:
        self.analysis = analysis
        self.sides: dict[tix.KernelOp, list[list[int]]] = {}
        """For each contraction, the dimensions of its result that are rows, columns and batch."""
        self.operands: set[Operation] = set()
        """The kernels that compute an operand. Inlining one would repeat it for every block."""
        feeding: set[object] = set()
        for producer in reversed(producers):
            kernel = producer.kernel
            found = contractions_in(kernel, analysis) if producer.heavy else []
            for contraction in found:
                groups = contraction.rows, contraction.columns, contraction.batch
                self.sides[kernel] = [[producer.dimensions[kernel.axes[k]] for k in axes] for axes in groups]
                feeding.update(load.source.owner for load in nested_ops(contraction.reduce, tix.LoadOp))
            if kernel in feeding and all(_only_moves_data(op) for top in producer.ops for op in walk(top)):
                feeding.update(load.source.owner for load in nested_ops(kernel, tix.LoadOp))
            elif kernel in feeding:
                self.operands.add(kernel)

    def sharing(self, site: Site) -> int:
        """The rows that share each element read there, if one block holds them all, and otherwise 1."""
        reduce = next((op for op in ancestors(site.load) if op.parent is site.kernel.block), None)
        if reduce is None or (contraction := as_contraction(reduce, self.analysis)) is None:
            return 1
        extents, moving = (
            extents_of(site.kernel, self.analysis),
            axes_of(site.load.indices, site.kernel, self.analysis),
        )
        for few, many in itertools.permutations((contraction.rows, contraction.columns)):
            count, others = (product(extents[k] for k in side).constant for side in (few, many))
            if count and others and count <= _ONE_BLOCK < others and moving.isdisjoint(few):
                return count
        return 1

    def survives(self, producer: Producer, site: Site) -> bool:
        """Whether the producer, if it is a contraction, can be blocked like those in the site's kernel."""
        if producer.kernel not in self.sides:
            return True
        if has_scatter(site.kernel):
            return False
        rows, columns, batch = (
            frozenset(
                axis_position(a, site.kernel) for d in side for a in site.indices[d].variables if a.depth
            )
            for side in self.sides[producer.kernel]
        )
        if rows & columns or batch & (rows | columns) or None in rows | columns | batch:
            return False
        return all(
            {frozenset(other.rows), frozenset(other.columns)} == {rows, columns}
            for other in contractions_in(site.kernel, self.analysis)
        )


def _only_moves_data(op: Operation) -> bool:
    if (function := function_of(op)) is None:
        return op.name in _MOVES
    return function in CASTS or all(type_ == index or bit_width(type_) == 1 for type_ in op.operand_types)
