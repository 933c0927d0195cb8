"""Which loop axes each value of a `tix` kernel changes along."""

from collections.abc import Iterable

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.nodes import blocks_of
from tilewright.passes.analysis.nests import is_local
from tilewright.passes.analysis.scatter_conflicts import colliding_axes, takes_turns
from tilewright.passes.analysis.walks import inputs_of, terminator

Axes = frozenset[SSAValue]


class AxisDependence:
    """A load also changes along the axes of the conditions around it, since they decide where it is made."""

    def __init__(self, kernel: tix.KernelOp) -> None:
        self._axes: dict[SSAValue, Axes] = {axis: frozenset([axis]) for axis in kernel.axes}
        self.uniform: set[SSAValue] = set()
        """The axes that can have no lanes, since lanes run in step: a loop's trip count changes along them,
        or a scatter's updates take turns along them."""
        self._visit(kernel.block, frozenset())

    def of(self, values: Iterable[SSAValue]) -> Axes:
        return frozenset().union(*(self._axes.get(value, ()) for value in values))

    def of_partials(self, reduce: tix.ReduceOp) -> Axes:
        """The axes along which a reduction's partial results differ, its own included."""
        captured = (value for op in reduce.merge.block.ops for value in inputs_of(op))
        return self.of([*reduce.axes, *reduce.operands, *terminator(reduce.block).operands, *captured])

    def _visit(self, block: Block, guards: Axes) -> None:
        for op in block.ops:
            if isinstance(op, tix.Loop):
                self.uniform |= self.of(op.extents)
                self._axes.update({axis: frozenset([axis]) for axis in op.axes})
                self._visit(op.block, guards)
                if isinstance(op, tix.ReduceOp):
                    self._axes.update(dict.fromkeys(op.results, self.of_partials(op) - set(op.axes)))
            elif isinstance(op, scf.ForOp):
                self._visit_fold(op, guards)
            elif isinstance(op, scf.IfOp):
                self._visit_branch(op, guards)
            elif isinstance(op, tix.StoreOp) and is_local(op.target):
                self._axes[op.target] = self.of([op.target, op.value]) - self.of(op.indices)
            elif isinstance(op, tix.ScatterOp) and takes_turns(op):
                self.uniform.update(colliding_axes(op))
            else:
                axes = self.of(op.operands) | (guards if isinstance(op, tix.LoadOp) else frozenset())
                self._axes.update(dict.fromkeys(op.results, axes))

    def _visit_branch(self, op: Operation, guards: Axes) -> None:
        blocks = blocks_of(op)
        for block in blocks:
            self._visit(block, guards | self.of(op.operands))
        for result in op.results:
            self._axes[result] = self.of(
                [*op.operands, *(terminator(b).operands[result.index] for b in blocks)]
            )

    def _visit_fold(self, op: scf.ForOp, guards: Axes) -> None:
        self.uniform |= self.of(op.operands[:3])
        block = op.body.block
        carried = [self.of([value, *op.operands[:3]]) for value in op.iter_args]
        self._axes[block.args[0]] = self.of(op.operands[:3])
        while True:
            self._axes.update(zip(block.args[1:], carried, strict=True))
            self._visit(block, guards)
            grown = [
                old | self.of([new]) for old, new in zip(carried, terminator(block).operands, strict=True)
            ]
            if grown == carried:
                break
            carried = grown
        self._axes.update(zip(op.results, carried, strict=True))
