"""Matrix products and convolutions for CPUs, as nests of ordinary `tix` loops."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import memref_type
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import bit_width, byte_width
from tilewright.dialects.common.schedules import UNROLL
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.contractions import Contraction, contractions_in
from tilewright.passes.analysis.nests import extents_of, is_scheduled, iterations, keeps_order
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import CpuPass
from tilewright.passes.analysis.walks import functions, kernels
from tilewright.passes.cpu.block_contractions.boxes import round_up
from tilewright.passes.cpu.block_contractions.factors import Factor
from tilewright.passes.cpu.block_contractions.panels import Panel, Reader, open_loop, padded_row
from tilewright.passes.cpu.block_contractions.plan import Plan, choose_plan, depth_cut
from tilewright.passes.cpu.block_contractions.units import interleaved, multiply_on_unit, narrowed
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.knobs import hand_over
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.rewriting import builder_for, erase, move, replace
from tilewright.passes.edits.rows import nest_last_axis
from tilewright.passes.edits.shaping import Shaper
from tilewright.passes.edits.sums import add, add_product
from tilewright.targets.cpu import Cpu

_SHORT_SUM = 4
_UNROLL = 4
_FEW_GROUPS = 8


@dataclass(frozen=True)
class BlockContractions(CpuPass):
    """Gives each contraction cache blocks, packed operands and a register tile.

    `kernel(i, j) { s = reduce k { a(i, k) * b(k, j) }; rest(s) }` => one task per block of `i` and `j`, with

    - for each chunk of `k`, a loop that packs `b`, and one for `a` unless it can be read in place;
    - a loop over `j` with lanes, around a loop over `k` that sums several rows at once into a buffer;
    - the epilogue `rest`, as a loop over that buffer which `schedule-cpu` treats like any other.

    Packing evaluates a factor, so it absorbs casts, padding and a convolution's windows. A constant factor is
    packed by the pass itself, and one that already lies in strips is read in place. The roles of `a` and `b`
    are exchanged where that saves packing or lanes. Changes the rounding of sums.

    If the target has a matrix unit for the factors, the loop over `j` is one marked `matrix`.

    After `apply-tuning` it has the knobs `tile_rows`, `tile_lanes`, `block_rows`, `block_columns` and
    `transposed`, and takes the best plan that has the chosen values.

    Options:
    - `target`, `simdlen`: as for `legalize-simd`.
    """

    name = "block-contractions"
    contract = Contract(Stage.BUFFERS)
    changes_rounding = True
    target: str = "cpu"
    simdlen: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        cpu = self.cpu()
        for function in functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            candidates = [k for k in kernels(function) if not k.results and not is_scheduled(k)]
            found = {kernel: _worth_blocking(kernel, analysis) for kernel in candidates}
            for kernel, contractions in found.items():
                if contractions:
                    _Nest(kernel, contractions, cpu, analysis, builder.before(kernel)).build()
            if any(found.values()):
                remove_dead_code(function.body.block)


def _worth_blocking(kernel: tix.KernelOp, analysis: IndexAnalysis) -> list[Contraction]:
    """The contractions that can share one set of blocks."""
    found = [
        contraction
        for contraction in contractions_in(kernel, analysis)
        if iterations(contraction.reduce, analysis) > _SHORT_SUM and bit_width(contraction.left.type) >= 32
    ]
    if product(extents_of(kernel, analysis)) == 0 or keeps_order(kernel):
        return []
    return [c for c in found if (c.rows, c.columns) == (found[0].rows, found[0].columns)]


class _Nest:
    def __init__(
        self,
        kernel: tix.KernelOp,
        found: Sequence[Contraction],
        cpu: Cpu,
        analysis: IndexAnalysis,
        host: Builder,
    ) -> None:
        self.old = kernel
        self.cpu = cpu
        self.analysis = analysis
        self.host = host
        unit, found = narrowed(found, cpu, analysis)
        pairs = [(Factor(c, analysis), Factor(c.transposed(), analysis)) for c in found]
        widest = max(pairs, key=lambda pair: byte_width(pair[0].value.type))
        # Transposed tiles would repeat an epilogue's checks for each vector of a row.
        checks = any(effects_of(op).may_fail for op in kernel.block.ops if not isinstance(op, tix.ReduceOp))
        self.plan: Plan = choose_plan(*widest, cpu, unit, not checks, analysis)
        self.pairs = [pair[::-1] if self.plan.transposed else pair for pair in pairs]
        self.batch_axes = found[0].batch

    def build(self) -> None:
        analysis, plan = self.analysis, self.plan
        extents = extents_of(self.old, analysis)
        counts = [*(extents[k] for k in self.batch_axes), *plan.rows.counts, *plan.columns.counts]
        write = IndexWriter(analysis, self.host)
        kernel = self.host.insert(tix.KernelOp([write(count) for count in counts if count != 1]))
        kernel.set_lanes([1] * len(kernel.axes))
        name_axes(kernel)
        hand_over(self.old, kernel)
        self.host = self.host.before(kernel)
        self.task = self.host.at_end(kernel.block)

        axes = iter(kernel.axes)
        numbers = iter([Expr.of(0) if count == 1 else analysis.expr(next(axes)) for count in counts])
        self.batch = {k: next(numbers) for k in self.batch_axes}
        self.rows = plan.rows.box([next(numbers) for _ in plan.rows.counts], analysis)
        self.columns = plan.columns.box(list(numbers), analysis)
        self._epilogue([self._accumulate(*pair) for pair in self.pairs])
        erase(self.old)

    def _accumulate(self, left: Factor, right: Factor) -> SSAValue:
        """Sums one contraction over the task's block, and gives the buffer that holds it."""
        analysis, plan, type_ = self.analysis, self.plan, left.reduce.results[0].type
        shape = [
            round_up(plan.rows.capacity, plan.tile_rows),
            padded_row(round_up(plan.columns.capacity, plan.lanes), byte_width(type_)),
        ]
        build = self.task.at_end(self.task.block)
        build.location = left.reduce.location
        top = build.at_start(build.block)
        sums = top.insert(tix.AllocOp(memref_type(type_, shape))).result
        sums.name_hint = "sums"

        cut, chunk = depth_cut(left, self.cpu, plan.unit, analysis), Expr.of(0)
        # An empty sum still takes one chunk, which stores its identity.
        counts = [analysis.maximum(count, Expr.of(1)) for count in cut.counts]
        if product(counts) != 1:
            loop = build.serial_loop(
                build.constant(0), IndexWriter(analysis, build)(product(counts)), build.constant(1)
            )
            build.at_end(loop.body.block).end_scf()
            build, chunk = build.at_start(loop.body.block), analysis.expr(loop.body.block.args[0])
        rest, numbers = chunk, list[Expr]()
        for count in counts[:0:-1]:
            rest, number = analysis.divmod(rest, count)
            numbers.insert(0, number)
        depth = cut.box([rest, *numbers], analysis)

        top = top.at_start(top.block)
        rows = Panel(left, [self.batch[k] for k in left.batch], depth, self.rows, plan.tile_rows)
        columns = Panel(right, [self.batch[k] for k in right.batch], depth, self.columns, plan.lanes)
        unit, is_packed = plan.unit, right.strip(plan.unit.group if plan.unit else 1) == plan.lanes
        if left.has_even_rows if unit else left.is_plain:
            read_left = rows.in_place(is_clamped=not unit)
        elif unit:
            read_left = rows.packed(build, top, by_steps=False)
        else:
            read_left = self._pack(rows, build, top, left.own_run >= left.depth_run)
        read_right = (
            columns.in_place(is_clamped=False) if is_packed else self._pack(columns, build, top, True)
        )
        if unit is None:
            self._multiply((rows, columns), read_left, read_right, chunk, sums, build)
            return sums
        readers = read_left, read_right if is_packed else interleaved(columns, read_right, unit, build, top)
        places = [build] if chunk == 0 else self._first_and_later(chunk, [], build)[1]
        for place in places:
            multiply_on_unit((rows, columns), readers, unit, sums, place is not places[0], place)
            if chunk != 0:
                place.end_scf()
        return sums

    def _first_and_later(
        self, chunk: Expr, types: Sequence[Attribute], build: Builder
    ) -> tuple[Sequence[SSAValue], list[Builder]]:
        is_first = build.apply("cmpi.eq", IndexWriter(self.analysis, build)(chunk), build.constant(0))
        branch = build.branch(is_first, types)
        return branch.results, [build.at_end(region.block) for region in branch.regions]

    def _pack(self, panel: Panel, build: Builder, top: Builder, by_steps: bool) -> Reader:
        return panel.constant(self.host) if panel.factor.is_constant else panel.packed(build, top, by_steps)

    def _multiply(
        self,
        panels: Sequence[Panel],
        left: Reader,
        right: Reader,
        chunk: Expr,
        sums: SSAValue,
        build: Builder,
    ) -> None:
        factor, depth = panels[0].factor, panels[0].depth
        analysis, height, lanes = self.analysis, self.plan.tile_rows, self.plan.lanes
        counts = [analysis.ceildiv(self.rows.points, height), analysis.ceildiv(self.columns.points, lanes)]
        tiles, build, (group, strip) = open_loop(counts, build, analysis)
        tiles.set_lanes([1, 1])
        if factor.is_plain:
            next_rows = [(group + 1) * height + row for row in range(height)]
            panels[0].prefetch(build, next_rows, strip, -(-self.plan.columns.capacity // lanes))
        tile, build, (lane,) = open_loop([Expr.of(lanes)], build, analysis)
        tile.set_lanes([lanes])
        rows, column = [group * height + row for row in range(height)], strip * lanes + lane

        write = IndexWriter(analysis, build)
        steps = build.serial_loop(
            write(0), write(depth.points), write(1), [factor.reduce.identities[0]] * height
        )
        UNROLL.set(steps, _UNROLL)
        inside, (counter, *held) = build.at_end(steps.body.block), steps.body.block.args
        step = analysis.expr(counter)
        groups, streamed = -(-self.plan.rows.capacity // height), panels[1].factor
        if is_packed := streamed.strip(1) == lanes:
            panels[1].prefetch_strips(inside, step, strip * lanes, group, groups)
        elif groups <= _FEW_GROUPS and chunk != 0 and streamed.is_streamed and not streamed.is_constant:
            # Packing would otherwise wait on memory for longer than these sums take.
            panels[1].prefetch_next_chunk(inside, step, strip * lanes, group, groups)
        shared = right(inside, step, column)
        if not is_packed:
            panels[1].prefetch_packed(inside, shared, self.cpu.l1_bytes)
        # Each broadcast is used before the next is made, since compilers keep this order and would spill.
        inside.end_scf(
            [
                add_product(self.cpu, inside, left(inside, step, r), shared, sum_)
                for r, sum_ in zip(rows, held, strict=True)
            ]
        )

        places = [[write(row), write(column)] for row in rows]
        totals: Sequence[SSAValue] = steps.results
        if chunk != 0:
            results, (first, later) = self._first_and_later(chunk, steps.result_types, build)
            first.end_scf(totals)
            so_far = [later.insert(tix.LoadOp(sums, place)).result for place in places]
            later.end_scf([add(later, *pair) for pair in zip(so_far, totals, strict=True)])
            totals = results
        for total, place in zip(totals, places, strict=True):
            build.insert(tix.StoreOp(total, sums, place))

    def _epilogue(self, buffers: Sequence[SSAValue]) -> None:
        analysis, (left, right) = self.analysis, self.pairs[0]
        loop, inside, axes = open_loop([*self.rows.lengths, *self.columns.lengths], self.task, analysis)
        rows, columns = axes[: len(left.own)], axes[len(left.own) :]
        write = IndexWriter(analysis, inside)
        point = [*self.rows.at(rows), *self.columns.at(columns)]
        for position, value in [*self.batch.items(), *zip((*left.own, *right.own), point, strict=True)]:
            self.old.axes[position].replace_all_uses_with(write(value))
        place = [write(self.rows.number_of(rows)), write(self.columns.number_of(columns))]
        for (factor, _), sums in zip(self.pairs, buffers, strict=True):
            replace(factor.reduce, inside.before(factor.reduce).insert(tix.LoadOp(sums, place)).results)
        move(self.old.block.ops, inside)
        remove_dead_code(loop.block)
        analysis.forget(loop)
        Shaper(analysis, self.task).shape(loop)
        if not self.plan.transposed:
            nest_last_axis(loop, analysis, self.task)
