"""Chains of products for CPUs, as nests of ordinary `tix` loops."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import memref_type, shape_of
from tilewright.dialects.common.nodes import blocks_of, walk
from tilewright.dialects.common.scalar import element_type, is_float
from tilewright.dialects.common.schedules import UNROLL
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.axis_dependence import AxisDependence
from tilewright.passes.analysis.chains import chains, tile_of
from tilewright.passes.analysis.contractions import factors_of
from tilewright.passes.analysis.lanes import power_above
from tilewright.passes.analysis.nests import extents_of, is_local
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import CpuPass
from tilewright.passes.analysis.walks import backward_slice, functions, inputs_of, ops_in, terminator
from tilewright.passes.edits.chunks import reduction_like
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.recompute import Recompute
from tilewright.passes.edits.rewriting import ValueMap, builder_for, erase
from tilewright.passes.edits.sums import add_product
from tilewright.targets.cpu import Cpu

_HEIGHTS = {1: (8, 12, 10), 2: (6, 5, 4), 4: (6, 5, 4)}
"""By the registers along the rows, how many keys or columns a register tile may have, the best first."""
_UNROLL = 4


@dataclass(frozen=True)
class BlockChains(CpuPass):
    """Turns the tile of a chain inside out, so that the lanes of each step run along its rows.

    - `for (r, d) { a; b }` => `for r { a }; for r { b }`. Each buffer and carried value gets a buffer of the
      task's, with a row of lanes for each of its elements. No reduction then merges lanes.
    - Each product => a register tile, whose other factor is broadcast. That is read in place if it is a plain
      load of f32, and packed for each chunk otherwise.

    Changes the rounding of sums.

    Options:
    - `target`, `simdlen`: as for `legalize-simd`.
    """

    name = "block-chains"
    contract = Contract(Stage.BUFFERS)
    changes_rounding = True
    target: str = "cpu"
    simdlen: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            tiles = [(kernel, tile_of(kernel)) for kernel in chains(function) if not kernel.results]
            for kernel, tile in tiles:
                if tile is not None:
                    analysis = IndexAnalysis.for_function(function.body.block)
                    _Distribution(
                        kernel, tile, self.cpu(), analysis, builder_for(function).before(tile)
                    ).run()
                    remove_dead_code(kernel.block)


class _Distribution:
    def __init__(
        self, kernel: tix.KernelOp, tile: tix.ForOp, cpu: Cpu, analysis: IndexAnalysis, task: Builder
    ):
        self.kernel, self.tile, self.cpu, self.analysis, self.task = kernel, tile, cpu, analysis, task
        self.dependence, (self.row, self.column) = AxisDependence(kernel), tile.axes
        self.rows, self.columns = extents_of(tile, analysis)
        self.register = max(1, cpu.isa.bits // 32)
        self.height = max(self.register, power_above(int(self.rows.range[1])))
        self.blocks = [block for op in walk(tile) for block in blocks_of(op)]
        self.known: ValueMap = {}
        self.held: dict[SSAValue, tuple[SSAValue, SSAValue | None]] = {}
        """For a value or a buffer, its buffer with the rows last, and the axis that a value has besides."""

    def run(self) -> None:
        self.kernel.set_lanes([1] * len(self.kernel.axes))
        self._distribute(self.tile.block, self.task)
        self._epilogue(ops_in(self.tile.block, tix.StoreOp))
        erase(self.tile)

    # Places

    def _buffer(self, like: SSAValue, *sizes: int) -> SSAValue:
        top = self.task.at_start(self.kernel.block)
        return top.insert(tix.AllocOp(memref_type(element_type(like.type), sizes))).result

    def _hold(self, value: SSAValue) -> None:
        if self.column in self.dependence.of([value]):
            self.held[value] = self._buffer(value, int(self.columns.range[1]), self.height), self.column
        else:
            self.held[value] = self._buffer(value, self.height), None

    def _loop(
        self, build: Builder, *extents: Expr, lanes: int | None = None
    ) -> tuple[Builder, Sequence[SSAValue]]:
        loop = build.insert(tix.ForOp(list(map(IndexWriter(self.analysis, build), extents))))
        name_axes(loop)
        if lanes is not None:
            loop.set_lanes([*[1] * (len(extents) - 1), min(lanes, self.height)])
        return build.at_end(loop.block), loop.axes

    def _along_rows(self, build: Builder, registers: int) -> tuple[Builder, SSAValue]:
        inside, (row,) = self._loop(
            build, self.rows, lanes=self.register * registers if self.cpu.isa.bits else 1
        )
        return inside, row

    def _at(self, build: Builder, axes: Mapping[SSAValue, SSAValue]) -> Recompute:
        def given(value: SSAValue) -> SSAValue | None:
            if value in self.held:
                return build.insert(tix.LoadOp(self.held[value][0], self._place(value, again))).result
            if isinstance(load := value.owner, tix.LoadOp) and is_local(load.source):
                place = [again(load.indices[0]), again(self.row)]
                return build.insert(tix.LoadOp(self.held[load.source][0], place)).result
            return None

        again = Recompute(self.blocks, build, {**self.known, **axes}, given)
        return again

    def _place(self, value: SSAValue, again: Recompute) -> list[SSAValue]:
        axis = self.held[value][1]
        return [again(self.row)] if axis is None else [again(axis), again(self.row)]

    def _extent(self, build: Builder, extent: SSAValue) -> Expr:
        return self.analysis.expr(self._at(build, {})(extent))

    # Steps

    def _distribute(self, block: Block, build: Builder) -> None:
        for op in block.ops:
            build.location = op.location
            if isinstance(op, tix.AllocOp):
                self._allocate(op.result)
            elif isinstance(op, tix.ForOp):
                self._tabulate(op, build)
            elif isinstance(op, tix.ReduceOp) and self.column in self.dependence.of(op.results):
                self._multiply(op, self.column, self.columns, build)
            elif isinstance(op, tix.ReduceOp):
                self._reduce(op, build)
            elif isinstance(op, scf.ForOp):
                self._sweep(op, build)

    def _allocate(self, local: SSAValue) -> None:
        length = shape_of(local.type)[0] or 1
        self.held[local] = (buffer := self._buffer(local, length, self.height)), None
        if self.rows != self.height:
            # Register tiles take all lanes, and whatever the idle ones held could be subnormal and slow.
            start = self.task.after(buffer.owner) if isinstance(buffer.owner, Operation) else self.task
            inside, place = self._loop(start, Expr.of(length), Expr.of(self.height))
            inside.insert(tix.StoreOp(inside.constant(0, local.type), buffer, place))

    def _tabulate(self, loop: tix.ForOp, build: Builder) -> None:
        (axis,), count = loop.axes, self._extent(build, loop.extents[0])
        for product in ops_in(loop.block, tix.ReduceOp):
            self._multiply(product, axis, count, build)
        loads = (
            op
            for op in walk(loop)
            if isinstance(op, tix.LoadOp) and not isinstance(op.parent_op(), tix.ReduceOp)
        )
        if any(not is_local(x.source) and {axis, self.row} <= self.dependence.of(x.results) for x in loads):
            # `schedule-cpu` transposes such a load in registers.
            inside, (position, row) = self._loop(build, count, self.rows)
        else:
            outside, row = self._along_rows(build, 2)
            inside, (position,) = self._loop(outside, count)
        again = self._at(inside, {axis: position, self.row: row})
        for store in ops_in(loop.block, tix.StoreOp):
            inside.insert(tix.StoreOp(again(store.value), self.held[store.target][0], [position, row]))

    def _reduce(self, old: tix.ReduceOp, build: Builder) -> None:
        extent = self._at(build, {})(old.extents[0])
        inside, row = self._along_rows(build, 4)
        new = reduction_like(old, [extent], inside)
        again = self._at(inside.at_end(new.block), {old.axes[0]: new.axes[0], self.row: row})
        again.build.insert(tix.YieldOp(list(map(again, terminator(old.block).operands))))
        for result, value in zip(old.results, new.results, strict=True):
            self._hold(result)
            inside.insert(tix.StoreOp(value, self.held[result][0], [row]))

    def _sweep(self, old: scf.ForOp, build: Builder) -> None:
        counter, *carried = old.body.block.args
        for argument, initial, result in zip(carried, old.iter_args, old.results, strict=True):
            # One loop goes on where another has ended.
            if initial in self.held and initial.has_one_use() and isinstance(initial.owner, scf.ForOp):
                self.held[argument] = self.held[initial]
            else:
                self._hold(argument)
            self.held[result] = self.held[argument]
        fresh = [
            (a, x) for a, x in zip(carried, old.iter_args, strict=True) if self.held.get(x) != self.held[a]
        ]
        self._assign(fresh, build)
        first, stop, step = map(self._at(build, {}), old.operands[:3])
        loop = build.serial_loop(first, stop, step)
        self.known[counter], body = loop.body.block.args[0], build.at_end(loop.body.block)
        self._distribute(old.body.block, body)
        self._assign(list(zip(carried, terminator(old.body.block).operands, strict=True)), body)
        body.end_scf()

    def _assign(self, pairs: Sequence[tuple[SSAValue, SSAValue]], build: Builder) -> None:
        """All new values are computed from the old ones."""
        if not pairs:
            return
        outside, row = self._along_rows(build, 4)
        if wide := [pair for pair in pairs if self.held[pair[0]][1] is not None]:
            inside, (column,) = self._loop(outside, self.columns)
            self._store(wide, self._at(inside, {self.row: row, self.column: column}))
        self._store([pair for pair in pairs if pair not in wide], self._at(outside, {self.row: row}))

    def _store(self, pairs: Sequence[tuple[SSAValue, SSAValue]], again: Recompute) -> None:
        for target, value in [(target, again(value)) for target, value in pairs]:
            again.build.insert(tix.StoreOp(value, self.held[target][0], self._place(target, again)))

    def _epilogue(self, stores: Sequence[tix.StoreOp]) -> None:
        def is_wide(op: Operation) -> bool:
            return self.column in self.dependence.of(inputs_of(op))

        wide = list(filter(is_wide, stores))
        ops = [op for op in backward_slice([store.value for store in wide], self.tile.block) if is_wide(op)]
        inputs = dict.fromkeys(x for op in ops if not op.regions for x in op.operands if is_float(x.type))
        shared = [x for x in inputs if self.dependence.of([x]) & {self.row, self.column} == {self.row}]
        inside, row = self._along_rows(self.task, 2)
        again = self._at(inside, {self.row: row})
        values = {value: again(value) for value in shared if value not in self.held}
        self._repeat([store for store in stores if store not in wide], again)
        for value, computed in values.items():
            self._hold(value)
            inside.insert(tix.StoreOp(computed, self.held[value][0], [row]))
        inside, axes = self._loop(self.task, self.rows, self.columns)
        self._repeat(wide, self._at(inside, dict(zip(self.tile.axes, axes, strict=True))))

    def _repeat(self, stores: Sequence[tix.StoreOp], again: Recompute) -> None:
        for store in stores:
            new = tix.StoreOp(again(store.value), store.target, list(map(again, store.indices)))
            again.build.insert(new).location = store.location

    # Products

    def _multiply(self, product: tix.ReduceOp, axis: SSAValue, count: Expr, build: Builder) -> None:
        """Holds the product's sums for `count` points along `axis`."""
        analysis, most = self.analysis, int(count.range[1])
        own, shared = sorted(factors_of(product) or (), key=lambda x: axis in self.dependence.of([x]))
        registers = min(self.height // self.register, self.cpu.isa.registers // 8 or 1)
        height = min(_HEIGHTS[registers], key=lambda n: -(-most // n) * n * (1 + 0.1 / n))
        sums = self._buffer(product.results[0], -(-most // height) * height, self.height)
        depth = self._extent(build, product.extents[0])
        element = self._broadcast(shared, (axis, product.axes[0]), (count, depth), build)
        outside, (group,) = self._loop(build, analysis.ceildiv(count, height), lanes=1)
        inside, (row,) = self._loop(outside, Expr.of(self.height), lanes=self.register * registers)
        write = IndexWriter(analysis, inside)
        points = [analysis.expr(group) * height + n for n in range(height)]
        is_even = analysis.mod(count, height) == 0
        read = [write(point if is_even else analysis.minimum(point, count - 1)) for point in points]
        steps = inside.serial_loop(write(0), write(depth), write(1), [inside.constant(0, f32)] * height)
        UNROLL.set(steps, _UNROLL)
        body, (step, *totals) = inside.at_end(steps.body.block), steps.body.block.args
        lanes = self._at(body, {product.axes[0]: step, self.row: row})(own)
        body.end_scf(
            [
                add_product(self.cpu, body, element(body, at, step), lanes, x)
                for at, x in zip(read, totals, strict=True)
            ]
        )
        for point, total in zip(points, steps.results, strict=True):
            inside.insert(tix.StoreOp(total, sums, [write(point), row]))
        self.held[product.results[0]] = sums, axis

    def _broadcast(
        self, factor: SSAValue, axes: Sequence[SSAValue], extents: Sequence[Expr], build: Builder
    ) -> Callable[[Builder, SSAValue, SSAValue], SSAValue]:
        """What reads the factor at a point and a step of the sum."""
        if isinstance(factor.owner, tix.LoadOp):
            return lambda body, *place: self._at(body, dict(zip(axes, place, strict=True)))(factor)
        # The keys go first, as they mostly do in memory.
        order = slice(None, None, -1 if axes[0] is self.column else 1)
        packed = self._buffer(factor, *(int(extent.range[1]) for extent in extents[order]))
        inside, place = self._loop(build, *extents[order])
        inside.insert(
            tix.StoreOp(self._at(inside, dict(zip(axes[order], place, strict=True)))(factor), packed, place)
        )
        return lambda body, *place: body.insert(tix.LoadOp(packed, place[order])).result
