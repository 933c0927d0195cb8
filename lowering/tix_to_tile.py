"""From loops over scalars to program instances over blocks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import VerifyException

from tilewright.diagnostics import error_at, sink_of
from tilewright.dialects import tile, tix
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import CASTS, constant_of, element_type, function_of, index, integer_of
from tilewright.dialects.common.schedules import CHAIN, GROUP, UNROLL, copy_attributes
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.dialects.tile.builder import TileBuilder
from tilewright.dialects.tile.types import (
    MAX_LANES,
    Configuration,
    Dims,
    block_type,
    dims_of,
    joint_dims,
    ordered,
)
from tilewright.passes.analysis.barriers import barriers_in
from tilewright.passes.analysis.nests import is_local
from tilewright.passes.analysis.scatter_conflicts import colliding_axes, loops_around, takes_turns
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, kernels, terminator
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.knobs import hand_over
from tilewright.passes.edits.rewriting import ValueMap, erase
from tilewright.passes.gpu.block_plan import BlockPlan
from tilewright.passes.gpu.check_accesses import check_accesses_after_failures

_SCHEDULE = "schedule-gpu|schedule-tpu"


@dataclass(frozen=True)
class TixToTile(ModulePass):
    """Turns each kernel into a grid of programs over blocks, following the `lanes` of its loops.

    - A kernel axis with `B` lanes => a program id `p` and `tile.range p * B to extent`.
    - A nested axis => an `scf.for` over such ranges, or one range if the extent is known to fit.
    - `tix.reduce` => a block of partial results, padded with the identity, and then `tile.reduce`.
    - A sum of products whose factors each have one more axis of 16 or more lanes => `tile.dot` of the
      factors, padded with zeros, and not widened.
    - A buffer of the kernel's own, which loops of one step write and read along their axis => a block.
    - `tix.prefix` => `tile.scan`, merged into the `tile.last` of the step before.
    - `tix.scatter` => an atomic `tile.store`, or else a load, a store and a `tile.barrier`.
    - An access that must follow one by another thread, such as a load of what was stored => a `tile.barrier`.
    - `scf.if` => a `tile.guard` for each side and a `select`. A uniform one around loops stays a branch.
    """

    name = "tix-to-tile"
    # The copies that `bufferize` makes need a schedule too.
    contract = Contract(Stage.TIX, Stage.TILE, ("widen", "decompose", _SCHEDULE, "bufferize", _SCHEDULE))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            if not (pending := kernels(function)):
                continue
            analysis = IndexAnalysis.for_function(function.body.block)
            builder = TileBuilder.ahead_of(pending[0])
            for kernel in pending:
                check_accesses_after_failures(kernel, analysis, builder)
                lowering = _KernelLowering(kernel, analysis, builder)
                lowering.plan.report(sink_of(ctx))
                lowering.run()
            remove_dead_code(function.body.block)


class _KernelLowering:
    def __init__(self, kernel: tix.KernelOp, analysis: IndexAnalysis, builder: TileBuilder) -> None:
        self.kernel = kernel
        self.builder = builder.before(kernel)
        self.plan = BlockPlan(kernel, analysis)
        self.values: ValueMap = {}
        self.carries: ValueMap = {}
        """For the result of a prefix, the merge of the steps ahead of the current one."""
        self.locals: dict[SSAValue, tuple[str, SSAValue]] = {}
        """For a buffer of the kernel's own, the dimension of the block that stands for it, and the block."""
        self.barriers = barriers_in(kernel)

    def run(self) -> None:
        old = self.kernel
        spread = [pair for pair in zip(old.axes, old.extents, strict=True) if not self.plan.fits(*pair)]
        configuration = Configuration(self.plan.sizes, old.warps)
        try:
            configuration.verify()
        except VerifyException as error:
            raise error_at(old, str(error)) from None
        grid = [(extent, self.plan.dim_of.get(axis)) for axis, extent in spread]
        kernel = self.builder.insert(tile.KernelOp(grid, [configuration]))
        hand_over(old, kernel)
        if GROUP.is_on(old) and len(spread) > 1 and [axis for axis, _ in spread[-2:]] == list(old.axes[-2:]):
            kernel.group = old.group
        build = self.builder.at_end(kernel.body.block)
        ids = dict(zip((axis for axis, _ in spread), kernel.program_ids, strict=True))
        for axis, extent in zip(old.axes, old.extents, strict=True):
            start: SSAValue = ids.get(axis) or build.constant(0)
            if axis in ids:
                start.name_hint = "p"
                if axis in self.plan.dim_of:
                    start = build.apply("muli", start, self._step(axis, build))
            self._enter(axis, start, extent, build)
        self._lower_block(old.block, build, ())
        remove_dead_code(kernel.body.block)
        shapes = {dims_of(result.type) for op in kernel.walk() for result in op.results}
        most = max((math.prod(self.plan.sizes[d] for d in dims) for dims in shapes), default=1)
        if most > MAX_LANES:
            raise error_at(old, f"expected blocks of at most {MAX_LANES} lanes, found {most}")
        erase(old)

    def _step(self, axis: SSAValue, build: TileBuilder) -> SSAValue:
        if axis not in self.plan.dim_of:
            return build.constant(1)
        return build.insert(tile.BlockSizeOp(self.plan.dim_of[axis])).result

    def _enter(self, axis: SSAValue, start: SSAValue, stop: SSAValue, build: TileBuilder) -> None:
        if axis in self.plan.dim_of:
            start = build.insert(tile.RangeOp(start, stop, self.plan.dim_of[axis])).result
            start.name_hint = axis.name_hint
        self.values[axis] = start

    def _get(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [self.values.get(value, value) for value in values]

    def _ranges(self, loop: tix.Loop) -> list[SSAValue]:
        """Of its axes that have lanes."""
        return [self.values[axis] for axis in loop.axes if axis in self.plan.dim_of]

    def _lower_block(self, block: Block, build: TileBuilder, guards: Dims) -> list[SSAValue]:
        """Lowers the ops, under guards with the dimensions `guards`, and gives the yielded values."""
        for op in block.ops:
            if isinstance(op, tix.YieldOp | scf.YieldOp):
                return self._get(op.operands)
            here = build.at_end(build.block)
            here.location = op.location
            if op in self.barriers:
                here.insert(tile.BarrierOp(self.barriers[op]))
            self.values.update(zip(op.results, self._lower(op, here, guards), strict=True))
        return []

    def _lower(self, op: Operation, build: TileBuilder, guards: Dims) -> Sequence[SSAValue]:
        operands = self._get(op.operands)
        if (function := function_of(op)) == "addf" and (dot := self._dot_into(op, operands)) is not None:
            return build.insert(tile.DotOp(dot.left, dot.right, operands[0])).results
        if function is not None:
            result = build.apply(function, *operands, to=op.results[0].type if function in CASTS else None)
            copy_attributes(op, cast(Operation, result.owner))
            return [result]
        match op:
            case tix.AllocOp():
                return [op.result]
            case tix.LoadOp() | tix.StoreOp() if is_local(op.buffer):
                return self._lower_local(op, build)
            case tix.LoadOp():
                type_ = block_type(op.result.type, ordered([*joint_dims(operands), *guards]))
                return build.insert(tile.LoadOp(operands[0], operands[1:], type_)).results
            case tix.StoreOp():
                return build.insert(tile.StoreOp(operands[0], operands[1], operands[2:])).results
            case tix.ScatterOp():
                return self._lower_scatter(op, build)
            case tix.ScanOp():
                return self._lower_scan(op, build, guards)
            case tix.PrefixOp():
                return self._lower_prefix(op, build)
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
            # The op ahead of the old kernel is the new one.
            host = self.builder.before(cast(Operation, self.kernel.prev_op))
            return host.place(op.clone_without_regions()).results
        raise error_at(op, f"cannot lower '{op.name}' inside a kernel for the GPU")

    def _dot_into(self, total: Operation, operands: Sequence[SSAValue]) -> tile.DotOp | None:
        """In a chain, a product that is only added to the total so far can start from it."""
        dot, is_sole = operands[1].owner, CHAIN.of(self.kernel) and total.operands[1].has_one_use()
        fits = isinstance(dot, tile.DotOp) and dot.result.type == operands[0].type and _starts_at_zero(dot)
        return cast(tile.DotOp, dot) if is_sole and fits else None

    def _lower_local(self, op: tix.LoadOp | tix.StoreOp, build: TileBuilder) -> list[SSAValue]:
        axis = op.indices[0] if len(op.indices) == 1 else None
        loop = axis.owner.parent_op() if isinstance(axis, BlockArgument) else None
        dim, held = None if axis is None else self.plan.dim_of.get(axis), self.locals.get(op.buffer)
        is_whole = isinstance(loop, tix.Loop) and axis is not None and self.plan.fits(axis, loop.extents[0])
        if (
            dim is not None
            and is_whole
            and isinstance(op, tix.StoreOp)
            and held is None
            and op.parent_op() is loop
        ):
            self.locals[op.buffer] = dim, self._get([op.value])[0]
            return []
        if is_whole and isinstance(op, tix.LoadOp) and held is not None and held[0] == dim:
            return [build.broadcast(held[1], self.plan.dims(self.plan.dependence.of(op.results)))]
        problem = "expected a kernel's own buffer to be written once and then read, by loops of one step each"
        raise error_at(op, problem)

    def _walk_axes(
        self, loop: tix.Loop, position: int, partials: list[SSAValue], build: TileBuilder, guards: Dims
    ) -> list[SSAValue]:
        """Runs the body over the axes from `position` on. A reduction merges its values into `partials`."""
        if position == len(loop.axes):
            values = self._lower_block(loop.block, build, guards)
            if isinstance(loop, tix.ReduceOp) and loop in self.plan.dots:
                return self._add_products(loop, partials, build)
            return self._accumulate(loop, values, partials, build) if isinstance(loop, tix.ReduceOp) else []
        axis, (extent,) = loop.axes[position], self._get([loop.extents[position]])
        if self.plan.fits(axis, loop.extents[position]):
            self._enter(axis, build.constant(0), extent, build)
            return self._walk_axes(loop, position + 1, partials, build, guards)
        if isinstance(loop, tix.ReduceOp) and not partials:
            partials = self._identities(loop, build)
        steps = build.serial_loop(build.constant(0), extent, self._step(axis, build), partials)
        if position == len(loop.axes) - 1:
            copy_attributes(loop, steps)
        if math.prod(counts := _step_counts(loop)[position:]) <= UNROLL.of(loop):
            UNROLL.set(steps, int(counts[0]))
        inside = build.at_end(steps.body.block)
        start, *carried = steps.body.block.args
        self._enter(axis, start, extent, inside)
        inside.end_scf(self._walk_axes(loop, position + 1, list(carried), inside, guards))
        return list(steps.results)

    def _identities(self, reduce: tix.ReduceOp, build: TileBuilder) -> list[SSAValue]:
        axes = (
            self.plan.dependence.of(reduce.results)
            if reduce in self.plan.dots
            else self.plan.dependence.of_partials(reduce)
        )
        return [build.broadcast(identity, self.plan.dims(axes)) for identity in self._get(reduce.identities)]

    def _add_products(
        self, reduce: tix.ReduceOp, partials: list[SSAValue], build: TileBuilder
    ) -> list[SSAValue]:
        # Both factors are padded: a zero in one would not hide a NaN in the other.
        ranges = self._ranges(reduce)
        left, right = (
            build.insert(tile.PadOp(value, build.constant(0, element_type(value.type)), ranges)).result
            for value in self._get(self.plan.dots[reduce])
        )
        (total,) = partials or self._identities(reduce, build)
        return [build.insert(tile.DotOp(left, right, total)).result]

    def _accumulate(
        self, reduce: tix.ReduceOp, values: list[SSAValue], partials: list[SSAValue], build: TileBuilder
    ) -> list[SSAValue]:
        if ranges := self._ranges(reduce):
            pairs = zip(values, self._get(reduce.identities), strict=True)
            values = [build.insert(tile.PadOp(value, identity, ranges)).result for value, identity in pairs]
        if partials:
            values = self._merge(reduce.merge.block, [*partials, *values], build)
        dims = joint_dims([*values, *partials])
        return [build.broadcast(value, dims) for value in values]

    def _lower_reduce(self, op: tix.ReduceOp, build: TileBuilder, guards: Dims) -> list[SSAValue]:
        values = self._walk_axes(op, 0, [], build, guards)
        for dim in reversed(() if op in self.plan.dots else self.plan.dims(op.axes)):
            values = self._merge_lanes(tile.ReduceOp(values, dim), op.merge.block, build)
        return values

    def _merge(self, merge: Block, arguments: Sequence[SSAValue], build: TileBuilder) -> list[SSAValue]:
        self.values.update(zip(merge.args, arguments, strict=True))
        return self._lower_block(merge, build, ())

    def _merge_lanes(self, op: tile.Merging, merge: Block, build: TileBuilder) -> list[SSAValue]:
        inside = build.at_end(build.insert(op).merge.block)
        inside.insert(tile.YieldOp(self._merge(merge, op.merge.block.args, inside)))
        return list(op.results)

    def _lower_scan(self, op: tix.ScanOp, build: TileBuilder, guards: Dims) -> list[SSAValue]:
        """A loop that carries, for each prefix, the merge of all earlier steps."""
        (extent,) = self._get(op.extents)
        if self.plan.fits(op.axis, op.extents[0]):
            self._enter(op.axis, build.constant(0), extent, build)
            return self._lower_block(op.block, build, guards)
        results = [value for prefix in op.prefixes for value in prefix.results]
        identities = self._get(value for prefix in op.prefixes for value in prefix.identities)
        shapes = (self.plan.dims(self.plan.dependence.of([value]) - {op.axis}) for value in results)
        initial = [build.broadcast(*pair) for pair in zip(identities, shapes, strict=True)]
        steps = build.serial_loop(build.constant(0), extent, self._step(op.axis, build), initial)
        copy_attributes(op, steps)
        inside = build.at_end(steps.body.block)
        start, *carried = steps.body.block.args
        self.carries.update(zip(results, carried, strict=True))
        self._enter(op.axis, start, extent, inside)
        self._lower_block(op.block, inside, guards)
        values = self._get(results)
        if (dim := self.plan.dim_of.get(op.axis)) is not None:
            values = [inside.insert(tile.LastOp(value, dim)).result for value in values]
        inside.end_scf(values)
        return []

    def _lower_prefix(self, op: tix.PrefixOp, build: TileBuilder) -> list[SSAValue]:
        dims, values = self.plan.dims(self.plan.dependence.of(op.results)), self._get(op.values)
        if (dim := self.plan.dim_of.get(op.axis)) is not None:
            # A value that is the same in every iteration must still be inactive past the end.
            values = [
                value
                if dim in dims_of(value.type)
                else build.apply("select", self._active(op.axis, build), value, identity)
                for value, identity in zip(values, self._get(op.identities), strict=True)
            ]
            blocks = [build.broadcast(value, dims) for value in values]
            values = self._merge_lanes(tile.ScanOp(blocks, dim), op.merge.block, build)
        if op.results[0] in self.carries:
            values = self._merge(op.merge.block, [*(self.carries[r] for r in op.results), *values], build)
        return [build.broadcast(value, dims) for value in values]

    def _active(self, axis: SSAValue, build: TileBuilder) -> SSAValue:
        """True in the lanes of the axis's range, and inactive beyond."""
        return build.apply("cmpi.sge", self.values[axis], build.constant(0))

    def _lower_scatter(self, op: tix.ScatterOp, build: TileBuilder) -> list[SSAValue]:
        value, target, *indices = self._get(op.operands)
        axes = [axis for loop in loops_around(op) for axis in loop.axes if axis in self.plan.dim_of]
        if takes_turns(op):
            if op.combiner is not None:
                old = tile.LoadOp(target, indices, block_type(value.type, self.plan.dims(axes)))
                value = build.apply(op.combiner, build.insert(old).result, value)
            build.insert(tile.StoreOp(value, target, indices))
            if colliding_axes(op) or op.combiner is not None:
                build.insert(tile.BarrierOp(target))
            return []
        value = build.broadcast(value, self.plan.dims(axes))
        for axis in (axis for axis in axes if axis not in self.plan.dependence.of(op.indices)):
            guard = build.insert(tile.GuardOp(self._active(axis, build), []))
            build = build.before(build.at_end(guard.body.block).insert(tile.YieldOp([])))
        build.insert(tile.StoreOp(value, target, indices, atomic=op.function))
        return []

    def _types(self, values: Iterable[SSAValue]) -> list[Attribute]:
        return [block_type(value.type, self.plan.dims(self.plan.dependence.of([value]))) for value in values]

    def _lower_fold(self, op: scf.ForOp, build: TileBuilder, guards: Dims) -> Sequence[SSAValue]:
        start, stop, step, *initial = self._get(op.operands)
        types = self._types(op.results)
        loop = build.serial_loop(start, stop, step, _broadcast_all(initial, types, build))
        loop.attributes.update(op.attributes)
        if start.type != index:
            raise error_at(op, f"expected a loop over index values, found {start.type}")
        self.values.update(zip(op.body.block.args, loop.body.block.args, strict=True))
        inside = build.at_end(loop.body.block)
        inside.end_scf(_broadcast_all(self._lower_block(op.body.block, inside, guards), types, inside))
        return loop.results

    def _lower_branch(self, op: scf.IfOp, build: TileBuilder, guards: Dims) -> Sequence[SSAValue]:
        (condition,) = self._get([op.cond])
        has_loops = any(isinstance(inner, tix.Loop | scf.ForOp) for inner in walk(op))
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


def _starts_at_zero(dot: tile.DotOp) -> bool:
    return isinstance(start := dot.total.owner, tile.BroadcastOp) and constant_of(start.operands[0]) == 0


def _step_counts(loop: tix.Loop) -> list[float]:
    sizes = zip(map(integer_of, loop.extents), loop.lane_counts, strict=True)
    return [math.inf if size is None or size < 1 else -(-size // lanes) for size, lanes in sizes]


def _broadcast_all(
    values: Sequence[SSAValue], types: Sequence[Attribute], build: TileBuilder
) -> list[SSAValue]:
    return [build.broadcast(value, dims_of(type_)) for value, type_ in zip(values, types, strict=True)]
