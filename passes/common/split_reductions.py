"""Parallelism for kernels whose work lies in a few long inner loops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.index.algebra import product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.contractions import contractions_in
from tilewright.passes.analysis.nests import (
    extents_of,
    has_reduction,
    iterations,
    unscheduled_functions,
)
from tilewright.passes.analysis.occupancy import wave
from tilewright.passes.analysis.plain import plain_kernels
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.strides import runs_down_columns, strides_along
from tilewright.passes.analysis.targeted import DevicePass
from tilewright.passes.analysis.walks import backward_slice, inputs_of, is_inside, nested_ops, ops_in
from tilewright.passes.edits.chunks import (
    ChunkSizes,
    chunk_counts,
    chunk_sizes,
    reduction_like,
    restrict_to_chunk,
)
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import name_axes, new_tensor
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone, erase, replace
from tilewright.targets.gpu import Gpu

_WIDEST_GROUP = 24
_FEWEST_ROWS = 32
"""These two bound a group of columns that is reduced column by column first."""
_UNKNOWN_LENGTH = 2**20
"""A reduction of unknown length is planned as a long one: splitting a short one costs little."""


@dataclass(frozen=True)
class SplitReductions(DevicePass):
    """Cuts long reductions of kernels with too few iterations into chunks. Changes the rounding of sums.

    - `kernel(i) { reduce k }` => `kernel(i, c) { reduce k in chunk c }; kernel(i) { reduce c }`
    - The kernel's other passes over the same data become kernels of their own. All are marked `split`.
    - On a CPU, a reduction over a narrow group of columns first reduces each column, as in a group
      normalisation with the channels last.
    - Chunks depend on the shape and the options alone, never on the number of threads.

    Options:
    - `device`: `cpu` or `gpu`, which need different amounts of parallelism.
    - `target`: with `gpu`, the card, as for `lower`. The default is `cuda`.
    """

    name = "split-reductions"
    contract = Contract(Stage.TENSORS)
    changes_rounding = True
    device: Literal["cpu", "gpu"] = "cpu"
    target: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in plain_kernels(function, analysis):
                if not _can_split(kernel) or contractions_in(kernel, analysis):
                    continue
                if self.device == "cpu" and _reduces_groups_of_columns(kernel, analysis):
                    _Split(kernel, None, analysis, builder.before(kernel)).run()
                elif points := self._chunk_length(kernel, analysis):
                    _Split(kernel, points, analysis, builder.before(kernel)).run()
            remove_dead_code(function.body.block)

    def _chunk_length(self, kernel: tix.KernelOp, analysis: IndexAnalysis) -> int | None:
        loops = ops_in(kernel.block, tix.Loop)
        lengths = [product(extents_of(loop, analysis)).constant for loop in loops]
        length = max(_UNKNOWN_LENGTH if length is None else length for length in lengths)
        rows, gpu = max(1, iterations(kernel, analysis)), self.gpu()
        if runs_down_columns(kernel, analysis):
            if self.device == "cpu" and None in lengths and len(kernel.axes) > 1:
                return None  # Its other axes make tasks, and a short sum would pay for a second pass.
            columns = analysis.estimate(analysis.expr(kernel.extents[-1]))
            return _column_chunk(gpu, rows, columns, length, len(loops))
        if None in lengths and rows >= 8:
            return None
        return _row_chunk(gpu, rows, length, len(loops))


def _reduces_groups_of_columns(kernel: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    """Whether each iteration reads a few neighbouring columns of many rows, next to the last one's."""
    reductions = ops_in(kernel.block, tix.ReduceOp)
    across = strides_along(kernel.axes[-1], kernel, analysis) if kernel.axes and reductions else {}

    def fits(reduce: tix.ReduceOp) -> bool:
        width = analysis.expr(reduce.extents[-1]).constant if len(reduce.axes) > 1 else None
        if not width or width > _WIDEST_GROUP or iterations(reduce, analysis) < _FEWEST_ROWS * width:
            return False
        along = strides_along(reduce.axes[-1], reduce, analysis)
        return any(step == 1 and across[access] == width for access, step in along.items())

    return bool(across) and all(map(fits, reductions))


def _power_of_two_below(number: int) -> int:
    return 1 << max(1, number).bit_length() - 1


def _row_chunk(gpu: Gpu | None, rows: int, length: int, passes: int) -> int | None:
    """The points in a chunk of a long row, or `None` if the rows alone keep the device busy."""
    if gpu is None:
        # Several passes over a row that fits in cache are better left together.
        return 16384 if rows < 16 and length >= (65536 if passes == 1 else 262144) else None
    if rows >= 2 * wave(gpu) or length < (32768 if passes == 1 else 65536):
        return None
    return min(65536, max(8192, _power_of_two_below(rows * length // (8 * wave(gpu)))))


def _column_chunk(gpu: Gpu | None, outputs: int, columns: int, length: int, passes: int) -> int | None:
    """The same for a walk down columns, whose `outputs` lie side by side in the lanes."""
    if gpu is None:
        # A walk down long columns visits a new page at every step; short chunks keep few of them in use.
        # Several passes, such as those of a variance, leave several partial results for each chunk.
        fewest = 128 if passes > 1 and length >= 512 else 32
        points = max(fewest, _power_of_two_below(16384 // max(1, columns)))
        return points if length >= 4 * points and outputs * length >= 65536 else None
    programs = -(-outputs // 128)
    if programs >= 8 * wave(gpu) or length < 512:
        return None
    return min(1024, max(128, _power_of_two_below(length * programs // (16 * wave(gpu)))))


def _can_split(kernel: tix.KernelOp) -> bool:
    """Whether the inner loops can each move to a kernel of their own, with the results that they store."""
    loops = ops_in(kernel.block, tix.Loop)
    if (
        not loops
        or nested_ops(kernel, tix.ScanOp)
        or kernel.is_split
        or any(is_inside(extent, kernel) for loop in loops for extent in loop.extents)
    ):
        return False
    fresh = all(isinstance(destination.owner, tix.EmptyOp) for destination in kernel.destinations)
    stored = [store.target for store in nested_ops(kernel, tix.StoreOp)]
    return fresh and all(out.has_one_use() and out in stored for out in kernel.outs)


class _Split:
    """Moves each inner loop of a kernel, in turn, to a new kernel ahead of it."""

    def __init__(
        self, kernel: tix.KernelOp, points: int | None, analysis: IndexAnalysis, build: Builder
    ) -> None:
        """A chunk has `points` iterations, or else is one step along the last axis."""
        self.kernel = kernel
        self.points = points
        self.analysis = analysis
        self.build = build
        self.write = IndexWriter(analysis, build)
        self.chunks_first = points is not None and runs_down_columns(kernel, analysis)

    def run(self) -> None:
        self.kernel.is_split = True
        for loop in ops_in(self.kernel.block, tix.Loop):
            sizes = self._chunk_sizes(loop) if isinstance(loop, tix.ReduceOp) else {}
            if sizes or isinstance(loop, tix.ForOp):
                self._store_reduced_inputs(loop)
                self._move_out(loop, sizes)

    def _chunk_sizes(self, reduce: tix.ReduceOp) -> ChunkSizes:
        if self.points is None:
            return {len(reduce.axes) - 1: 1}
        return chunk_sizes(reduce, self.points, self.analysis)

    def _new_kernel(
        self, extents: Sequence[SSAValue], destinations: Sequence[SSAValue], first_own_axis: int
    ) -> tuple[tix.KernelOp, Builder, ValueMap]:
        kernel = self.build.insert(tix.KernelOp(extents, destinations))
        kernel.is_split = True
        name_axes(kernel)
        own_axes = zip(self.kernel.axes, kernel.axes[first_own_axis:], strict=False)
        return kernel, self.build.at_end(kernel.block), dict(own_axes)

    def _store_reduced_inputs(self, loop: tix.Loop) -> None:
        """Computes once, in a kernel of their own, the inputs of `loop` that took a reduction."""
        block, reduced = self.kernel.block, set[SSAValue]()
        for op in backward_slice(inputs_of(loop), block):
            if has_reduction(op) or not reduced.isdisjoint(inputs_of(op)):
                reduced.update(op.results)
        values = [value for value in inputs_of(loop) if value in reduced]
        if not values:
            return
        sizes = extents_of(self.kernel, self.analysis)
        tensors = [new_tensor(value, sizes, self.write) for value in values]
        kernel, inside, mapping = self._new_kernel(self.kernel.extents, tensors, 0)
        self._copy(backward_slice(values, block), inside, mapping)
        for value, out, result in zip(values, kernel.outs, kernel.results, strict=True):
            inside.insert(tix.StoreOp(mapping[value], out, kernel.axes))
            value.replace_all_uses_with(
                self.build.at_start(block).insert(tix.LoadOp(result, self.kernel.axes)).result
            )

    def _copy(self, ops: Sequence[Operation], build: Builder, mapping: ValueMap) -> None:
        """Copies ops for their values; their stores stay with the originals."""
        for copy in clone(ops, build, mapping):
            for store in nested_ops(copy, tix.StoreOp):
                erase(store)

    def _move_out(self, loop: tix.Loop, sizes: ChunkSizes) -> None:
        old, analysis = self.kernel, self.analysis
        counts = chunk_counts(loop, sizes, analysis)
        own = extents_of(old, analysis)
        extents = [*counts, *own] if self.chunks_first else [*own, *counts]
        partials = [new_tensor(result, extents, self.write) for result in loop.results]
        stored = [old.outs.index(store.target) for store in nested_ops(loop, tix.StoreOp)]
        destinations = [*partials, *(old.destinations[k] for k in stored)]
        first_own_axis = len(counts) if self.chunks_first else 0
        kernel, inside, mapping = self._new_kernel(
            list(map(self.write, extents)), destinations, first_own_axis
        )
        for k, out, result in zip(
            stored, kernel.outs[len(partials) :], kernel.results[len(partials) :], strict=True
        ):
            mapping[old.outs[k]] = out
            old.results[k].replace_all_uses_with(result)
        self._copy(backward_slice(inputs_of(loop), old.block), inside, mapping)
        (moved,) = clone([loop], inside, mapping)
        if not isinstance(loop, tix.ReduceOp):
            erase(loop)
            return
        assert isinstance(moved, tix.Loop)
        chunks = kernel.axes[: len(counts)] if self.chunks_first else kernel.axes[len(own) :]
        restrict_to_chunk(moved, sizes, chunks, analysis, self.build)
        for value, out in zip(moved.results, kernel.outs, strict=False):
            inside.insert(tix.StoreOp(value, out, kernel.axes))

        total = reduction_like(loop, list(map(self.write, counts)), self.build.before(loop))
        at = [*total.axes, *old.axes] if self.chunks_first else [*old.axes, *total.axes]
        body = self.build.at_end(total.block)
        body.insert(
            tix.YieldOp(
                [body.insert(tix.LoadOp(part, at)).result for part in kernel.results[: len(partials)]]
            )
        )
        replace(loop, total.results)
