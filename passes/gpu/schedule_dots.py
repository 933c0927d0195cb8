"""The schedule of matrix products and convolutions on a GPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f64
from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import byte_width, is_float, type_name
from tilewright.dialects.common.schedules import DEFAULT_WARPS
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.dialects.tile.reductions import least_depth
from tilewright.passes.analysis.axis_dependence import AxisDependence
from tilewright.passes.analysis.contractions import Contraction, contractions_in
from tilewright.passes.analysis.dots import dot_operands
from tilewright.passes.analysis.lanes import widest_lane
from tilewright.passes.analysis.nests import extents_of, is_scheduled
from tilewright.passes.analysis.scatter_conflicts import takes_turns
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.strides import is_contiguous, strides_along
from tilewright.passes.analysis.targeted import GpuPass
from tilewright.passes.analysis.walks import backward_slice, functions, inputs_of, kernels, nested_ops
from tilewright.passes.edits.chunks import reduction_like
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.flatten import flatten
from tilewright.passes.edits.loops import name_axes, new_tensor, reindex
from tilewright.passes.edits.resolve_scatters import resolve_scatters
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone, move, replace
from tilewright.passes.gpu.dot_tiles import Product, Tile, choose_tile, pipeline_for
from tilewright.passes.gpu.lay_out_factors import has_aligned_runs, loads_of, make_contiguous
from tilewright.targets.gpu import Gpu

_GROUP = 16
_UNKNOWN_SIDE = 4096
_COPY_WORK = 2**29
_COPY_REUSE = 256
_LONG_RUN = 32
_TINY_MATRIX = 32
_SHALLOW = 4
_CHUNK_STEP = 128
_RANK_ONE_UNROLL = 4
_ONE_SIDED_LANES = 32


@dataclass(frozen=True)
class ScheduleDots(GpuPass):
    """Gives each kernel with a contraction the axes and lanes from which `tix-to-tile` makes `tile.dot`.

    - `kernel(n, o, h, w) { reduce(c, y, x) }` => `kernel(batch..., rows, columns) { reduce(k) }`, where each
      group of axes is flattened into one. So a convolution is a matrix product that gathers one factor.
    - The tile is the largest that still fills a GPU. The kernel gets `warps` and a `group`, the sum `stages`.
    - A factor of many loads, such as a concatenation => fewer stages and shorter steps, to fit shared memory.
    - An operand of a large product whose layout is slow, such as an NCHW image => a transposed copy of it.
    - Few tiles and a long sum => one kernel for partial sums over chunks, and one that adds them in a fixed
      order and runs the epilogue. This changes rounding.
    - Types that `tile.dot` lacks => the same tiles, with one lane along the sum.

    Matrices of a few elements, and sums of a few terms, are left to `schedule-gpu`.

    Options:
    - `target`: a GPU, as for `lower`.
    """

    name = "schedule-dots"
    contract = Contract(Stage.TIX)
    changes_rounding = True
    target: str = "cuda"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            resolve_scatters(function)
            if not (pending := [kernel for kernel in kernels(function) if not is_scheduled(kernel)]):
                continue
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in pending:
                if contractions := _blockable_contractions(kernel, analysis):
                    _Scheduler(kernel, contractions, self.gpu(), analysis, builder.before(kernel)).run()
            remove_dead_code(function.body.block)


def _blockable_contractions(kernel: tix.KernelOp, analysis: IndexAnalysis) -> list[Contraction]:
    """The contractions that have the rows and columns of the first, if each factor lacks one side's lanes."""
    if not (found := contractions_in(kernel, analysis)):
        return []
    dependence = AxisDependence(kernel)
    rows, columns = ({kernel.axes[k] for k in side} for side in (found[0].rows, found[0].columns))
    if dependence.uniform & (rows | columns) or any(map(takes_turns, nested_ops(kernel, tix.ScatterOp))):
        return []
    return [
        c
        for c in found
        if (c.rows, c.columns) == (found[0].rows, found[0].columns)
        and not dependence.of([c.left]) & columns
        and not dependence.of([c.right]) & rows
    ]


class _Scheduler:
    def __init__(
        self,
        kernel: tix.KernelOp,
        contractions: list[Contraction],
        gpu: Gpu,
        analysis: IndexAnalysis,
        build: Builder,
    ) -> None:
        self.kernel = kernel
        self.gpu = gpu
        self.sums = [contraction.reduce for contraction in contractions]
        self.contractions = contractions
        self.first = contractions[0]
        self.analysis = analysis
        self.build = build

    def _size(self, positions: Sequence[int]) -> int:
        extents = extents_of(self.kernel, self.analysis)
        size = product(extents[position] for position in positions)
        return max(1, int(min(size.range[1], max(_UNKNOWN_SIDE, self.analysis.estimate(size)))))

    def _depth(self, reduce: tix.ReduceOp) -> int | None:
        most = product(extents_of(reduce, self.analysis)).range[1]
        return int(most) if most < 2**40 else None

    def _product(self) -> Product:
        extents = extents_of(self.kernel, self.analysis)
        depths = [self._depth(reduce) for reduce in self.sums]
        operands = [_operands(reduce) for reduce in self.sums]
        rows, columns = (
            {self.kernel.axes[k] for k in side} for side in (self.first.rows, self.first.columns)
        )
        return Product(
            batch=max(1, self.analysis.estimate(product(extents[axis] for axis in self.first.batch))),
            rows=self._size(self.first.rows),
            columns=self._size(self.first.columns),
            depth=None if None in depths else max(depth or 0 for depth in depths),
            width=max(map(_loaded_width, self.sums)),
            totals=sum(max(1, byte_width(reduce.results[0].type) // 4) for reduce in self.sums),
            tensor_cores=all(
                pair is not None and type_name(pair[0].type) in self.gpu.matrix_types for pair in operands
            ),
            widest=widest_lane(
                self.kernel, AxisDependence(self.kernel), lambda axes: bool(axes & rows and axes & columns)
            ),
        )

    def run(self) -> None:
        sizes, first = self._product(), self.first
        block, chunks = choose_tile(sizes, self.gpu)
        chunks = chunks if self.kernel.results else 1
        small = sizes.rows * sizes.columns <= _TINY_MATRIX
        if (small and chunks == 1) or (sizes.depth is not None and sizes.depth <= _SHALLOW):
            return
        groups = [*([axis] for axis in first.batch), first.rows, first.columns]
        work = sizes.batch * sizes.rows * sizes.columns * (sizes.depth or _UNKNOWN_SIDE)
        for contraction in self.contractions if work >= _COPY_WORK and self.kernel.results else ():
            self._lay_out(contraction, sizes)
        for reduce in self.sums:
            flatten(reduce, [self._order_of_sum(reduce)], self.analysis, self.build)
        if chunks == 1:
            self._schedule(self.kernel, self.sums, groups, block, sizes)
            return
        for reduce in self.sums:
            kernel, partial = self._split(reduce, chunks)
            if not small:
                shifted = [[0], *([axis + 1 for axis in group] for group in groups)]
                self._schedule(kernel, [partial], shifted, block, sizes)

    def _lay_out(self, contraction: Contraction, sizes: Product) -> None:
        """Tensor cores want long aligned runs along the sum, and plain FMAs want them along the columns."""
        reduce, analysis = contraction.reduce, self.analysis
        left, right = (loads_of(factor, reduce) for factor in (contraction.left, contraction.right))
        if not sizes.tensor_cores:
            # With an unknown number of rows, a copy might cost more than the product.
            rows = product(extents_of(self.kernel, analysis)[axis] for axis in contraction.rows)
            if _operands(reduce) is not None and sizes.width == 4 and rows.range[0] >= _COPY_REUSE:
                for load in right:
                    make_contiguous(load, self.kernel.axes[contraction.columns[-1]], analysis, self.build)
            return
        lengths = [extent.constant or 0 for extent in extents_of(reduce, analysis)]
        if len(lengths) == 1 or (longest := max(lengths)) < _LONG_RUN or longest % 8:
            return
        axis = reduce.axes[lengths.index(longest)]
        window = math.prod(lengths) // longest
        if window > 1 and window * min(sizes.rows, sizes.columns) >= _COPY_REUSE:
            for load in dict.fromkeys([*left, *right]):
                if not has_aligned_runs(load, self.kernel, analysis):
                    make_contiguous(load, axis, analysis, self.build)

    def _order_of_sum(self, reduce: tix.ReduceOp) -> list[int]:
        """Puts last the axis along which the factors have the longest runs in memory."""
        extents = extents_of(reduce, self.analysis)

        def run_length(position: int) -> int:
            strides = strides_along(reduce.axes[position], reduce, self.analysis).values()
            return sum(map(is_contiguous, strides)) * (self.analysis.estimate(extents[position]) // 8)

        last = max(reversed(range(len(extents))), key=run_length)
        return sorted(range(len(extents)), key=lambda position: position == last)

    def _split(self, reduce: tix.ReduceOp, chunks: int) -> tuple[tix.KernelOp, tix.ReduceOp]:
        """Moves the sum to a kernel whose first axis is the chunk, and leaves a sum over the chunks."""
        old, analysis, write = self.kernel, self.analysis, IndexWriter(self.analysis, self.build)
        (depth,) = extents_of(reduce, analysis)
        length = analysis.maximum(analysis.ceildiv(depth, chunks * _CHUNK_STEP), Expr.of(1)) * _CHUNK_STEP
        count = analysis.floordiv(depth + length - 1, length)
        sizes = [count, *extents_of(old, analysis)]
        partials = new_tensor(reduce.results[0], sizes, write)
        kernel = self.build.insert(tix.KernelOp([write(size) for size in sizes], [partials]))
        name_axes(kernel)
        inside = self.build.at_end(kernel.block)
        mapping = ValueMap(zip(old.axes, kernel.axes[1:], strict=True))
        start = analysis.expr(kernel.axes[0]) * length
        steps = length if analysis.mod(depth, length) == 0 else analysis.minimum(length, depth - start)
        offset, extent = map(IndexWriter(analysis, inside), (start, steps))
        *_, partial = clone(backward_slice(reduce.results, old.block), inside, mapping)
        assert isinstance(partial, tix.ReduceOp)
        reindex(partial, [extent], lambda body, axes: [body.apply("addi", offset, axes[0])], inside)
        inside.insert(tix.StoreOp(partial.results[0], kernel.outs[0], kernel.axes))

        total = reduction_like(reduce, [write(count)], self.build.before(reduce))
        body = self.build.at_end(total.block)
        body.insert(tix.YieldOp(body.insert(tix.LoadOp(kernel.results[0], [*total.axes, *old.axes])).results))
        replace(reduce, total.results)
        return kernel, partial

    def _schedule(
        self,
        kernel: tix.KernelOp,
        sums: list[tix.ReduceOp],
        groups: Sequence[Sequence[int]],
        block: Tile,
        sizes: Product,
    ) -> None:
        flatten(kernel, groups, self.analysis, self.build)
        # What only the epilogue needs would take registers all through the sums.
        ahead = set(backward_slice([reduce.results[0] for reduce in sums], kernel.block))
        move([op for op in kernel.block.ops if op not in ahead], self.build.at_end(kernel.block))
        kernel.set_lanes([*[1] * (len(groups) - 2), block.rows, block.columns])
        kernel.warps = DEFAULT_WARPS
        if sizes.rows > block.rows and sizes.columns > block.columns:
            kernel.group = _GROUP
        dependence = AxisDependence(kernel)
        for loop in nested_ops(kernel, tix.Loop):
            lanes = [1] * len(loop.axes)
            if isinstance(loop, tix.ReduceOp) and loop in sums:
                lanes = [self._schedule_sum(loop, block, _bytes_loaded(loop, kernel, dependence))]
            elif (
                lanes
                and not nested_ops(loop, tix.Loop)
                and not dependence.of(inputs_of(loop)) >= {*kernel.axes[-2:]}
            ):
                lanes[-1] = 1 if loop.axes[-1] in dependence.uniform else _ONE_SIDED_LANES
            loop.set_lanes(lanes)

    def _schedule_sum(self, reduce: tix.ReduceOp, block: Tile, loaded: int) -> int:
        if (operands := _operands(reduce)) is None:
            reduce.unroll = _RANK_ONE_UNROLL
            return 1
        least = least_depth(operands[0].type)
        lanes, stages = pipeline_for(
            block, _loaded_width(reduce), self._depth(reduce), least, loaded, self.gpu
        )
        reduce.stages = stages
        return lanes


def _operands(reduce: tix.ReduceOp) -> tuple[SSAValue, ...] | None:
    """Triton cannot compile an f64 dot whose operands are converted or selected on their way from memory."""
    operands = dot_operands(reduce)
    if operands is not None and operands[0].type == f64:
        loads = nested_ops(reduce, tix.LoadOp)
        return operands if all(load.result.type == f64 for load in loads) else None
    return operands


def _bytes_loaded(reduce: tix.ReduceOp, kernel: tix.KernelOp, dependence: AxisDependence) -> int:
    """By one program, for one term of the sum."""
    lanes = dict[SSAValue, int](zip(kernel.axes, kernel.lane_counts, strict=True))
    return sum(
        byte_width(load.result.type) * math.prod(lanes.get(axis, 1) for axis in dependence.of(load.results))
        for load in nested_ops(reduce, tix.LoadOp)
    )


def _loaded_width(reduce: tix.ReduceOp) -> int:
    """The widest element of the factors and of the data that they are made from. Indices do not count."""
    factors = dot_operands(reduce) or reduce.results
    loads = (load.result for load in nested_ops(reduce, tix.LoadOp) if is_float(load.result.type))
    return max(byte_width(value.type) for value in (*factors, *loads))
