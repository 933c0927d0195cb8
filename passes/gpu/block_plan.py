"""The block dimensions that the axes of a scheduled `tix` kernel become."""

from collections.abc import Iterable
from typing import cast

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from tilewright.diagnostics import Sink
from tilewright.dialects import tix
from tilewright.dialects.common.schedules import CHAIN
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.dialects.tile.reductions import DOT_LANES, least_depth
from tilewright.dialects.tile.types import Dims, ordered
from tilewright.passes.analysis.axis_dependence import AxisDependence
from tilewright.passes.analysis.dots import dot_operands
from tilewright.passes.analysis.nests import accesses, has_scatter, is_local
from tilewright.passes.analysis.walks import ancestors, inputs_of, nested_ops


class BlockPlan:
    def __init__(self, kernel: tix.KernelOp, analysis: IndexAnalysis) -> None:
        self.analysis = analysis
        self.dependence = AxisDependence(kernel)
        self._is_chain = CHAIN.of(kernel)
        self.sizes: dict[str, int] = {}
        self.dim_of: dict[SSAValue, str] = {}
        self._extents: dict[str, Expr] = {}
        self._held: dict[SSAValue, str] = {}
        """For a buffer of the kernel's own, the dimension of the block that it becomes."""
        self.narrowed: list[tuple[tix.Loop, int]] = []
        """The axes that get one lane although their schedule asks for more."""
        self._name_dims(kernel)
        self.dots = {
            reduce: operands
            for reduce in nested_ops(kernel, tix.ReduceOp)
            if (operands := self._dot_operands(reduce)) is not None
        }

    def report(self, sink: Sink) -> None:
        for loop, axis in self.narrowed:
            sink.remark(loop, f"axis {axis} gets one lane, since its iterations cannot run in step")

    def fits(self, axis: SSAValue, extent: SSAValue) -> bool:
        """Whether the axis is proved to take exactly one step."""
        lanes = self.sizes[self.dim_of[axis]] if axis in self.dim_of else 1
        if self._is_chain:
            # Its chunks are never empty, which their bounds may no longer show.
            return self.analysis.nonnegative(-self.analysis.expr(extent) + lanes)
        return self.analysis.within(self.analysis.expr(extent) - 1, Expr.of(lanes))

    def dims(self, axes: Iterable[SSAValue]) -> Dims:
        return ordered(self.dim_of[axis] for axis in axes if axis in self.dim_of)

    def _name_dims(self, op: Operation) -> None:
        """Axes of one extent and width share a name, so that `cse` can merge what their loops repeat.

        A loop may even reuse the name of an enclosing axis on which nothing in it depends.
        """
        if isinstance(op, tix.Loop):
            conditions = [outer.cond for outer in ancestors(op) if isinstance(outer, scf.IfOp)]
            # A scatter counts every iteration, also along axes that it does not depend on.
            around = [a for outer in ancestors(op) if isinstance(outer, tix.Loop) for a in outer.axes]
            taken = self.dims(
                around if has_scatter(op) else self.dependence.of([*inputs_of(op), *conditions])
            )
            for axis, extent, lanes in zip(op.axes, op.extents, op.lane_counts, strict=True):
                if lanes > 1 and axis in self.dependence.uniform:
                    self.narrowed.append((op, axis.index))
                elif lanes > 1 and (held := _buffers_along(axis, op)):
                    dim = next((self._held[x] for x in held if x in self._held), None)
                    dim = dim or self._dim_to_hold(held[0], lanes)
                    self.dim_of[axis] = dim
                    self._extents.setdefault(dim, self.analysis.expr(extent))
                    self.sizes.setdefault(dim, lanes)
                    self._held.update(dict.fromkeys(held, dim))
                elif lanes > 1:
                    key = (lanes, self.analysis.expr(extent))
                    free = (
                        d for d in self.sizes if d not in taken and (self.sizes[d], self._extents[d]) == key
                    )
                    dim = self.dim_of[axis] = next(free, f"B{len(self.sizes)}")
                    self.sizes[dim], self._extents[dim] = key
                    taken = (*taken, dim)
        for inner in (inner for region in op.regions for block in region.blocks for inner in block.ops):
            self._name_dims(inner)

    def _dim_to_hold(self, buffer: SSAValue, lanes: int) -> str:
        """Keys share theirs between loops. A first product's terms share the columns', so loads merge."""
        holder = cast(Operation, buffer.owner).parent_op()
        if isinstance(holder, tix.ForOp):
            others = [self.dim_of.get(holder.axes[-1])] if len(holder.axes) > 1 else []
        else:
            others = [
                dim
                for x, dim in self._held.items()
                if not isinstance(cast(Operation, x.owner).parent_op(), tix.ForOp)
            ]
        return next((dim for dim in others if dim and self.sizes[dim] == lanes), f"B{len(self.sizes)}")

    def _dot_operands(self, reduce: tix.ReduceOp) -> list[SSAValue] | None:
        """The left and the right operand, if the reduction's blocks are those of a `tile.dot`."""
        operands, depth = dot_operands(reduce), self.dims(reduce.axes)
        if operands is None or len(depth) != 1 or self.sizes[depth[0]] < least_depth(operands[0].type):
            return None
        sides = {self.dims(self.dependence.of([value]) - set(reduce.axes)): value for value in operands}
        dims = self.dims(self.dependence.of(reduce.results))
        if len(dims) != 2 or set(sides) != {dims[:1], dims[1:]}:
            return None
        return [sides[dim,] for dim in dims] if all(self.sizes[dim] >= DOT_LANES for dim in dims) else None


def _buffers_along(axis: SSAValue, loop: tix.Loop) -> list[SSAValue]:
    return [x.buffer for x in accesses(loop) if is_local(x.buffer) and tuple(x.indices) == (axis,)]
