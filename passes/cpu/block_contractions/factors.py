"""One side of a contraction: how it lies in memory, and its elements wherever they are needed."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import layout_of, memref_type
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.dtypes import Array
from tilewright.passes.analysis.contractions import Contraction, axes_of, factor_ops
from tilewright.passes.analysis.nests import extents_of, iterations
from tilewright.passes.analysis.strides import SHUFFLED_STRIDES, dependents, strides_along
from tilewright.passes.analysis.walks import inputs_of, is_inside, nested_ops
from tilewright.passes.edits.rewriting import ValueMap, clone


def _step_evenly(strides: Sequence[Expr | None], extents: Sequence[Expr]) -> bool:
    return all(
        inner is not None and extent.constant is not None and outer == inner * extent
        for (outer, inner), extent in zip(pairwise(strides), extents[1:], strict=True)
    )


class Factor:
    """The left factor of a contraction, whose own axes are the rows."""

    def __init__(self, contraction: Contraction, analysis: IndexAnalysis) -> None:
        self.analysis = analysis
        self.reduce, self.value, self.own = contraction.reduce, contraction.left, contraction.rows
        self.kernel = kernel = cast(tix.KernelOp, self.reduce.parent_op())
        self.ops = factor_ops(self.value, self.reduce)
        self.batch = tuple(sorted(axes_of([self.value], kernel, analysis) & set(contraction.batch)))
        loads = [op for op in nested_ops(self.reduce, tix.LoadOp) if any(o.is_ancestor(op) for o in self.ops)]
        self.loads = loads
        axes = (kernel.axes[self.own[-1]], *self.reduce.axes)
        by_axis = (strides_along(axis, kernel, analysis) for axis in axes)
        own, *deep = ([strides[load] for load in loads] for strides in by_axis)
        self.is_plain = loads == [self.value.owner] and self._is_one_run([strides[0] for strides in deep])
        """Whether it is just a load, of neighbouring elements from one step of the sum to the next."""
        own_length, depth_length = (
            analysis.estimate(analysis.expr(n))
            for n in (kernel.extents[self.own[-1]], self.reduce.extents[-1])
        )
        depth_length = iterations(self.reduce, analysis) if self.is_plain else depth_length
        self.own_run = own_length * all(stride in (0, 1, *SHUFFLED_STRIDES) for stride in own)
        self.depth_run = depth_length * all(stride in (0, 1) for stride in deep[-1])
        """How many elements lie side by side along its own axes and along the sum; 0 if none do."""
        self.is_streamed = len(loads) == 1 and own == [1] and len(deep) == 1 and loads[0] in self.ops
        """Whether each step of the sum reads one run of memory, under no guard."""
        self._captured = list(
            dict.fromkeys(v for op in self.ops for v in inputs_of(op) if not is_inside(v, kernel))
        )

    def _is_one_run(self, strides: Sequence[Expr | None]) -> bool:
        return strides[-1] == 1 and _step_evenly(strides, extents_of(self.reduce, self.analysis))

    @cached_property
    def has_even_rows(self) -> bool:
        """Whether it is plain, and one stride leads from each point of its own axes to the next."""
        if not self.is_plain:
            return False
        axes = [self.kernel.axes[k] for k in self.own]
        strides = [strides_along(axis, self.kernel, self.analysis)[self.loads[0]] for axis in axes]
        return strides[-1] is not None and _step_evenly(strides, self.extents[-len(axes) :])

    def strip(self, group: int) -> int:
        """The width of its strips if it is a load of packed weights, and otherwise 0.

        In a strip, each `group` of terms has one dense row. The last strip is as wide as the others.
        """
        analysis, loads = self.analysis, self.loads
        if loads != [self.value.owner] or layout_of(loads[0].source.type) is not None:
            return 0
        sizes, indices = analysis.sizes(loads[0].source), list(map(analysis.expr, loads[0].indices))
        if group > 1 and (
            sizes[-1] != group or indices.pop() != analysis.mod(analysis.expr(self.reduce.axes[-1]), group)
        ):
            return 0
        column = analysis.expr(self.kernel.axes[self.own[-1]])
        if (
            not indices
            or not (width := sizes[len(indices) - 1].constant)
            or indices.pop() != analysis.mod(column, width)
        ):
            return 0
        number = analysis.floordiv(column, width)
        if not all(x == number or x.variables.isdisjoint(column.variables) for x in indices):
            return 0
        return width if len(self.own) == 1 or analysis.mod(self.extents[-1], width) == 0 else 0

    @property
    def extents(self) -> list[Expr]:
        """Of the batch axes that it depends on, then of the reduced axes, then of its own."""
        outer = extents_of(self.kernel, self.analysis)
        deep = extents_of(self.reduce, self.analysis)
        return [*(outer[k] for k in self.batch), *deep, *(outer[k] for k in self.own)]

    @property
    def is_constant(self) -> bool:
        owners = [value.owner for value in self._captured]
        fixed = all(isinstance(op, Operation) and op.name.endswith(".constant") for op in owners)
        static = all(extent.constant is not None for extent in self.extents)
        return bool(self.ops) and fixed and static and not any(effects_of(op).may_fail for op in self.ops)

    def axes_free_of_guards(self) -> list[int]:
        """The reduced axes that no guard depends on, if one depends on the last of the factor's own."""
        conditions = [op.operands[0] for top in self.ops for op in walk(top) if op.name == "scf.if"]
        if not self.own_run or self.own[-1] not in axes_of(conditions, self.kernel, self.analysis):
            return []
        return [a.index for a in self.reduce.axes if dependents(a, self.reduce).isdisjoint(conditions)]

    def element(self, build: Builder, point: Sequence[Expr], mapping: ValueMap | None = None) -> SSAValue:
        """Computes the factor at a point of `extents`."""
        axes = self.kernel.axes
        used = [*(axes[k] for k in self.batch), *self.reduce.axes, *(axes[k] for k in self.own)]
        mapping = (mapping or {}) | dict.fromkeys(axes, build.constant(0))
        mapping.update(zip(used, map(IndexWriter(self.analysis, build), point), strict=True))
        clone(self.ops, build, mapping)
        return mapping.get(self.value, self.value)

    def evaluate(self) -> Array:
        """All the elements of a constant factor."""
        from tilewright.reference.interpreter import interpret  # Slow to import, and seldom needed.

        shape = [cast(int, extent.constant) for extent in self.extents]
        type_ = memref_type(self.value.type, shape)
        function = FuncOp("factor", ([], [type_]))
        build, mapping = Builder(function.body.block, None, self.reduce.location), ValueMap()
        clone([cast(Operation, value.owner) for value in self._captured], build, mapping)
        result = build.insert(tix.AllocOp(type_)).result
        kernel = build.insert(tix.KernelOp([build.constant(size) for size in shape]))
        inside = build.at_end(kernel.block)
        value = self.element(inside, list(map(self.analysis.expr, kernel.axes)), mapping)
        inside.insert(tix.StoreOp(value, result, kernel.axes))
        build.insert(ReturnOp(result))
        return interpret(ModuleOp([function]), [])[0]
