"""From loops over scalars to program instances over blocks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.diagnostics import error_at, remark
from tilewright.dialects import tile, tix
from tilewright.dialects.index_algebra import Expr
from tilewright.dialects.index_analysis import IndexAnalysis
from tilewright.dialects.scalar import CASTS, element_type, function_of, index
from tilewright.dialects.tile_builder import TileBuilder
from tilewright.dialects.tile_reductions import DOT_LANES, least_depth
from tilewright.dialects.tile_types import (
    MAX_LANES,
    Configuration,
    Dims,
    block_type,
    dims_of,
    joint_dims,
    ordered,
)
from tilewright.passes.axis_dependence import AxisDependence
from tilewright.passes.bufferize import Bufferize
from tilewright.passes.check_accesses import check_accesses_after_failures
from tilewright.passes.dead_code import remove_dead_code
from tilewright.passes.decompose import Decompose
from tilewright.passes.dots import dot_operands
from tilewright.passes.rewriting import (
    ValueMap,
    ancestors,
    erase,
    functions,
    inputs_of,
    kernels,
    nested_ops,
    terminator,
)
from tilewright.passes.schedule_gpu import DEFAULT_WARPS, WARPS, ScheduleGPU
from tilewright.passes.widen import Widen


@dataclass(frozen=True)
class TixToTile(ModulePass):
    """Turns each kernel into a grid of programs over blocks, following the `lanes` of its loops.

    - A kernel axis with `B` lanes => a program id `p` and `tile.range p * B to extent`.
    - A nested axis => an `scf.for` over such ranges, or one range if the extent is known to fit.
    - `tix.reduce` => a block of partial results, padded with the identity, and then `tile.reduce`.
    - A sum of products whose factors each have one more axis of 16 or more lanes => `tile.dot` of the
      factors, padded with zeros, and not widened.
    - `scf.if` => a `tile.guard` for each side and a `select`. A uniform one around loops stays a branch.

    Runs `widen`, `decompose`, `schedule-gpu` and `bufferize` first, where they have not run.
    """

    name = "tix-to-tile"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for prerequisite in (Widen(), Decompose(), ScheduleGPU(), Bufferize()):
            prerequisite.apply(ctx, op)
        for function in functions(op):
            if not (pending := kernels(function)):
                continue
            analysis = IndexAnalysis.for_function(function.body.block)
            builder = TileBuilder.ahead_of(pending[0])
            for kernel in pending:
                check_accesses_after_failures(kernel, analysis, builder)
                _KernelLowering(kernel, analysis, builder).run()
            remove_dead_code(function.body.block)


class _KernelLowering:
    def __init__(self, kernel: tix.KernelOp, analysis: IndexAnalysis, builder: TileBuilder) -> None:
        self.kernel = kernel
        self.analysis = analysis
        self.builder = builder.before(kernel)
        self.dependence = AxisDependence(kernel)
        self.values: ValueMap = {}
        self.sizes: dict[str, int] = {}
        self.dim_of: dict[SSAValue, str] = {}
        self._extents: dict[str, Expr] = {}
        self._name_dims(kernel)
        self.dots = {
            reduce: operands
            for reduce in nested_ops(kernel, tix.ReduceOp)
            if (operands := self._dot_operands(reduce)) is not None
        }

    def _name_dims(self, op: Operation) -> None:
        """Axes of one extent and width share a name, so that `cse` can merge what their loops repeat.

        A loop may even reuse the name of an enclosing axis on which nothing in it depends.
        """
        if isinstance(op, tix.Loop):
            conditions = [outer.cond for outer in ancestors(op) if isinstance(outer, scf.IfOp)]
            taken = self._dims(self.dependence.of([*inputs_of(op), *conditions]))
            for axis, extent, lanes in zip(op.axes, op.extents, op.lane_counts, strict=True):
                if lanes > 1 and axis in self.dependence.uniform:
                    remark(op, f"axis {axis.index} gets one lane, since a loop's trip count depends on it")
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

    def _dot_operands(self, reduce: tix.ReduceOp) -> list[SSAValue] | None:
        """The left and the right operand, if the reduction's blocks are those of a `tile.dot`."""
        operands, depth = dot_operands(reduce), self._dims(reduce.axes)
        if operands is None or len(depth) != 1 or self.sizes[depth[0]] < least_depth(operands[0].type):
            return None
        sides = {self._dims(self.dependence.of([value]) - set(reduce.axes)): value for value in operands}
        dims = self._dims(self.dependence.of(reduce.results))
        if len(dims) != 2 or set(sides) != {dims[:1], dims[1:]}:
            return None
        return [sides[dim,] for dim in dims] if all(self.sizes[dim] >= DOT_LANES for dim in dims) else None

    def run(self) -> None:
        old = self.kernel
        spread = [pair for pair in zip(old.axes, old.extents, strict=True) if not self._fits(*pair)]
        warps = old.attributes.get(WARPS)
        configuration = Configuration(
            self.sizes, warps.value.data if isinstance(warps, IntegerAttr) else DEFAULT_WARPS
        )
        grid = [(extent, self.dim_of.get(axis)) for axis, extent in spread]
        kernel = self.builder.insert(tile.KernelOp(grid, [configuration]))
        if tile.GROUP in old.attributes and [axis for axis, _ in spread[-2:]] == list(old.axes[-2:]):
            kernel.attributes.update({tile.GROUP: old.attributes[tile.GROUP]} if len(spread) > 1 else {})
        build = self.builder.at_end(kernel.body.block)
        ids = dict(zip((axis for axis, _ in spread), kernel.program_ids, strict=True))
        for axis, extent in zip(old.axes, old.extents, strict=True):
            start: SSAValue = ids.get(axis) or build.constant(0)
            if axis in ids:
                start.name_hint = "p"
                if axis in self.dim_of:
                    start = build.apply("muli", start, self._step(axis, build))
            self._enter(axis, start, extent, build)
        self._lower_block(old.block, build, ())
        remove_dead_code(kernel.body.block)
        shapes = {dims_of(result.type) for op in kernel.walk() for result in op.results}
        if (most := max((math.prod(self.sizes[d] for d in dims) for dims in shapes), default=1)) > MAX_LANES:
            raise error_at(old, f"expected blocks of at most {MAX_LANES} lanes, found {most}")
        erase(old)

    def _fits(self, axis: SSAValue, extent: SSAValue) -> bool:
        """Whether the axis is proved to take exactly one step."""
        lanes = self.sizes[self.dim_of[axis]] if axis in self.dim_of else 1
        return self.analysis.within(self.analysis.expr(extent) - 1, Expr.of(lanes))

    def _step(self, axis: SSAValue, build: TileBuilder) -> SSAValue:
        if axis not in self.dim_of:
            return build.constant(1)
        return build.insert(tile.BlockSizeOp(self.dim_of[axis])).result

    def _enter(self, axis: SSAValue, start: SSAValue, stop: SSAValue, build: TileBuilder) -> None:
        if axis in self.dim_of:
            start = build.insert(tile.RangeOp(start, stop, self.dim_of[axis])).result
            start.name_hint = axis.name_hint
        self.values[axis] = start

    def _get(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [self.values.get(value, value) for value in values]

    def _dims(self, axes: Iterable[SSAValue]) -> Dims:
        return ordered(self.dim_of[axis] for axis in axes if axis in self.dim_of)

    def _lower_block(self, block: Block, build: TileBuilder, guards: Dims) -> list[SSAValue]:
        """Lowers the ops, under guards with the dimensions `guards`, and gives the yielded values."""
        for op in block.ops:
            if isinstance(op, tix.YieldOp | scf.YieldOp):
                return self._get(op.operands)
            here = build.at_end(build.block)
            here.location = op.location
            self.values.update(zip(op.results, self._lower(op, here, guards), strict=True))
        return []

    def _lower(self, op: Operation, build: TileBuilder, guards: Dims) -> Sequence[SSAValue]:
        operands = self._get(op.operands)
        if (function := function_of(op)) is not None:
            result = build.apply(function, *operands, to=op.results[0].type if function in CASTS else None)
            cast(Operation, result.owner).attributes.update(op.attributes)
            return [result]
        match op:
            case tix.LoadOp():
                type_ = block_type(op.result.type, ordered([*joint_dims(operands), *guards]))
                return build.insert(tile.LoadOp(operands[0], operands[1:], type_)).results
            case tix.StoreOp():
                return build.insert(tile.StoreOp(operands[0], operands[1], operands[2:])).results
            case tix.CheckOp():
                return build.insert(tile.CheckOp(operands[0], operands[1], op.message)).results
            case tix.PrefetchOp():
                return []
            case tix.ForOp():
                return self._walk_axes(op, 0, [], build, guards)
            case tix.ReduceOp():
                return self._lower_reduce(op, build, guards)
            case scf.ForOp():
                return self._lower_fold(op, build, guards)
            case scf.IfOp():
                return self._lower_branch(op, build, guards)
        if op.name == "cf.assert":
            return build.insert(
                tile.AssertOp(operands[0], cast(StringAttr, op.get_attr_or_prop("msg")))
            ).results
        if op.name == "arith.constant":
            return build.place(op.clone_without_regions()).results
        if isinstance(op, tix.DimOp | tix.StrideOp):
            host = self.builder.before(cast(Operation, self.kernel.prev_op))
            return host.place(op.clone_without_regions()).results
        raise error_at(op, f"cannot lower '{op.name}' inside a kernel for the GPU")

    def _walk_axes(
        self, loop: tix.Loop, position: int, partials: list[SSAValue], build: TileBuilder, guards: Dims
    ) -> list[SSAValue]:
        """Runs the body over the axes from `position` on. A reduction merges its values into `partials`."""
        if position == len(loop.axes):
            values = self._lower_block(loop.block, build, guards)
            if isinstance(loop, tix.ReduceOp) and loop in self.dots:
                return self._add_products(loop, partials, build)
            return self._accumulate(loop, values, partials, build) if isinstance(loop, tix.ReduceOp) else []
        axis, (extent,) = loop.axes[position], self._get([loop.extents[position]])
        if self._fits(axis, loop.extents[position]):
            self._enter(axis, build.constant(0), extent, build)
            return self._walk_axes(loop, position + 1, partials, build, guards)
        if isinstance(loop, tix.ReduceOp) and not partials:
            partials = self._identities(loop, build)
        steps = build.serial_loop(build.constant(0), extent, self._step(axis, build), partials)
        if position == len(loop.axes) - 1:
            steps.attributes.update(loop.attributes)
        inside = build.at_end(steps.body.block)
        start, *carried = steps.body.block.args
        self._enter(axis, start, extent, inside)
        inside.end_scf(self._walk_axes(loop, position + 1, list(carried), inside, guards))
        return list(steps.results)

    def _identities(self, reduce: tix.ReduceOp, build: TileBuilder) -> list[SSAValue]:
        axes = (
            self.dependence.of(reduce.results) if reduce in self.dots else self.dependence.of_partials(reduce)
        )
        return [build.broadcast(identity, self._dims(axes)) for identity in self._get(reduce.identities)]

    def _add_products(
        self, reduce: tix.ReduceOp, partials: list[SSAValue], build: TileBuilder
    ) -> list[SSAValue]:
        # Both factors are padded: a zero in one would not hide a NaN in the other.
        ranges = [self.values[axis] for axis in reduce.axes if axis in self.dim_of]
        left, right = (
            build.insert(tile.PadOp(value, build.constant(0, element_type(value.type)), ranges)).result
            for value in self._get(self.dots[reduce])
        )
        (total,) = partials or self._identities(reduce, build)
        return [build.insert(tile.DotOp(left, right, total)).result]

    def _accumulate(
        self, reduce: tix.ReduceOp, values: list[SSAValue], partials: list[SSAValue], build: TileBuilder
    ) -> list[SSAValue]:
        if ranges := [self.values[axis] for axis in reduce.axes if axis in self.dim_of]:
            pairs = zip(values, self._get(reduce.identities), strict=True)
            values = [build.insert(tile.PadOp(value, identity, ranges)).result for value, identity in pairs]
        if partials:
            self.values.update(zip(reduce.merge.block.args, [*partials, *values], strict=True))
            values = self._lower_block(reduce.merge.block, build, ())
        dims = joint_dims([*values, *partials])
        return [build.broadcast(value, dims) for value in values]

    def _lower_reduce(self, op: tix.ReduceOp, build: TileBuilder, guards: Dims) -> list[SSAValue]:
        values = self._walk_axes(op, 0, [], build, guards)
        for dim in reversed(() if op in self.dots else self._dims(op.axes)):
            reduce = build.insert(tile.ReduceOp(values, dim))
            self.values.update(zip(op.merge.block.args, reduce.merge.block.args, strict=True))
            inside = build.at_end(reduce.merge.block)
            inside.insert(tile.YieldOp(self._lower_block(op.merge.block, inside, ())))
            values = list(reduce.results)
        return values

    def _types(self, values: Iterable[SSAValue]) -> list[Attribute]:
        return [block_type(value.type, self._dims(self.dependence.of([value]))) for value in values]

    def _lower_fold(self, op: scf.ForOp, build: TileBuilder, guards: Dims) -> Sequence[SSAValue]:
        start, stop, step, *initial = self._get(op.operands)
        types = self._types(op.results)
        loop = build.serial_loop(start, stop, step, _broadcast_all(initial, types, build))
        if start.type != index:
            raise error_at(op, f"expected a loop over index values, found {start.type}")
        self.values.update(zip(op.body.block.args, loop.body.block.args, strict=True))
        inside = build.at_end(loop.body.block)
        inside.end_scf(_broadcast_all(self._lower_block(op.body.block, inside, guards), types, inside))
        return loop.results

    def _lower_branch(self, op: scf.IfOp, build: TileBuilder, guards: Dims) -> Sequence[SSAValue]:
        (condition,) = self._get([op.cond])
        has_loops = any(isinstance(inner, tix.Loop | scf.ForOp) for inner in nested_ops(op, Operation))
        if has_loops and not dims_of(condition.type):
            types = self._types(op.results)
            branch = build.branch(condition, types)
            for old, new in zip(op.regions, branch.regions, strict=True):
                inside = build.at_end(new.block)
                values = self._lower_block(old.block, inside, guards) if old.blocks else []
                inside.end_scf(_broadcast_all(values, types, inside))
            return branch.results
        guards = ordered([*guards, *dims_of(condition.type)])
        sides = [
            self._guarded(region.block, condition if holds else build.logical_not(condition), build, guards)
            for region, holds in ((op.true_region, True), (op.false_region, False))
            if region.blocks
        ]
        return [build.apply("select", condition, *pair) for pair in zip(*sides, strict=True)]

    def _guarded(
        self, block: Block, condition: SSAValue, build: TileBuilder, guards: Dims
    ) -> Sequence[SSAValue]:
        if block.first_op is block.last_op:
            return self._get(terminator(block).operands)
        # The result types are known only once the body is lowered, and builders need it in place by then.
        draft = build.insert(tile.GuardOp(condition, []))
        inside = build.at_end(draft.body.block)
        values = self._lower_block(block, inside, guards)
        inside.insert(tile.YieldOp(values))
        guard = build.insert(
            tile.GuardOp(condition, [v.type for v in values], draft.detach_region(draft.body))
        )
        erase(draft)
        return guard.results


def _broadcast_all(
    values: Sequence[SSAValue], types: Sequence[Attribute], build: TileBuilder
) -> list[SSAValue]:
    return [build.broadcast(value, dims_of(type_)) for value, type_ in zip(values, types, strict=True)]
