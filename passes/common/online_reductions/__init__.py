"""Reductions that depend on each other, in one sweep along their axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import finish_reduction
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.common.schedules import CHAIN
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.chain_tiles import ChainSizes, choose_chain_tile
from tilewright.passes.analysis.chains import Sources, chains, require_chain, tile_of, unwidened
from tilewright.passes.analysis.contractions import factors_of
from tilewright.passes.analysis.nests import extents_of
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import TargetedPass
from tilewright.passes.analysis.walks import functions, ops_in
from tilewright.passes.common.online_reductions.chunks import ChunkLoop, power_of, state_models
from tilewright.passes.common.online_reductions.sweeps import Sweep, Terms
from tilewright.passes.edits.chunks import chunk_length, reduction_like
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import name_axes, new_tensor
from tilewright.passes.edits.recompute import Recompute
from tilewright.passes.edits.rewriting import builder_for, replace
from tilewright.targets.cpu import Cpu
from tilewright.targets.gpu import Gpu
from tilewright.targets.names import target_named

_UNKNOWN_KEYS = 4096
"""What is assumed for a dynamic number of keys or rows."""


@dataclass(frozen=True)
class OnlineReductions(TargetedPass):
    """Takes a chain's reductions through its keys together, a chunk at a time. This changes rounding.

    A sum joins the sweep of the reductions that its terms depend on, if their results factor out:

    - `sum(g * h)` => `sum(g) * h`, and likewise for a quotient and for a choice of 0, if `h` is the same for
      all keys.
    - `sum(g * exp(u + h))` => `sum(g * exp(u - m)) * exp(m + h)`, where `m` is the running maximum of `u`.
      When `m` grows, the sum so far is repaired by `exp(old m - new m)`.
    - Any other reduction starts a further sweep.

    The kernel becomes one task for each block of rows. Each chunk of the middle is computed once, into
    buffers of the task's own. With few tasks and many keys, several tasks share the keys, and a second kernel
    merges their results in a fixed order.

    Options:
    - `target`: a CPU or a GPU, as for `lower`.
    """

    name = "online-reductions"
    contract = Contract(Stage.TENSORS)
    changes_rounding = True
    target: str = "cpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_named(self.target)
        for function in functions(op):
            pending = [kernel for kernel in chains(function) if kernel.results and tile_of(kernel) is None]
            if pending and isinstance(target, Cpu | Gpu):
                analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
                for kernel in pending:
                    require_chain(kernel, analysis)
                    _Tiling(kernel, target, analysis, builder.before(kernel)).run()
                remove_dead_code(function.body.block)


class _Tiling:
    def __init__(self, old: tix.KernelOp, target: Cpu | Gpu, analysis: IndexAnalysis, host: Builder) -> None:
        self.old, self.analysis, self.host, self.is_on_gpu = old, analysis, host, isinstance(target, Gpu)
        self.terms = Terms(old, host)
        self.sweeps, self.columns = self.terms.sweeps(), Sources(old, old.axes[-1:])
        *self.batch, self.rows, self.width = extents_of(old, analysis)
        self.keys = analysis.expr(self.terms.loop.extents[0])
        self.tile = choose_chain_tile(self._sizes(), target)
        self.chunks = analysis.ceildiv(self.keys, self.tile.keys)

    def _sizes(self) -> ChainSizes:
        estimate, body = self.analysis.estimate, self.terms.loop.block
        firsts = ops_in(body, tix.ReduceOp)
        seconds = [r for r in self.terms.reductions if self.columns(r.results[0])]
        factors = [unwidened(factor) for reduce in (*firsts, *seconds) for factor in factors_of(reduce) or ()]
        rows, keys = (int(min(n.range[1], max(_UNKNOWN_KEYS, estimate(n)))) for n in (self.rows, self.keys))
        return ChainSizes(
            max(1, min(estimate(product(self.batch)), 2**20)),
            max(1, rows),
            max(1, keys),
            tuple(estimate(extents_of(first, self.analysis)[0]) for first in firsts),
            (estimate(self.width),) * len(seconds),
            max(byte_width(factor.type) for factor in factors),
        )

    def run(self) -> None:
        if self.tile.splits > 1 and len(self.sweeps) == 1:
            kernel = self._in_splits(self.sweeps[0], self.tile.splits)
        else:
            kernel, again = self._open([], self.old.destinations)
            for sweep in self.sweeps:
                self._finish(sweep, self._loop(sweep, again, Expr.of(0), self.chunks), again)
            self._store(again, kernel.outs)
        replace(self.old, kernel.results)

    def _loop(self, sweep: Sweep, again: Recompute, first: Expr, stop: Expr) -> Sequence[SSAValue]:
        return ChunkLoop(self.terms, sweep, again, self.analysis, self.tile.keys, self.is_on_gpu).write(
            first, stop
        )

    def _again(self, build: Builder, axes: Sequence[SSAValue]) -> Recompute:
        return Recompute(
            [self.old.block, self.terms.loop.block], build, dict(zip(self.old.axes, axes, strict=True))
        )

    def _open(self, splits: list[Expr], destinations: Sequence[SSAValue]) -> tuple[tix.KernelOp, Recompute]:
        analysis, height = self.analysis, self.tile.rows
        extents = [*self.batch, *splits, analysis.ceildiv(self.rows, height)]
        kernel = self.host.insert(
            tix.KernelOp(list(map(IndexWriter(analysis, self.host), extents)), destinations)
        )
        name_axes(kernel)
        CHAIN.set(kernel, True)
        task, start = self.host.at_end(kernel.block), analysis.expr(kernel.axes[-1]) * height
        count = chunk_length(self.rows, start, height, analysis)
        tile = task.insert(tix.ForOp(list(map(IndexWriter(analysis, task), (count, self.width)))))
        name_axes(tile)
        inside = task.at_end(tile.block)
        row = IndexWriter(analysis, inside)(start + analysis.expr(tile.axes[0]))
        return kernel, self._again(inside, [*kernel.axes[: len(self.batch)], row, tile.axes[1]])

    def _finish(self, sweep: Sweep, state: Sequence[SSAValue], again: Recompute) -> None:
        """Gives the source's reductions their values."""
        build, values, maxima = again.build, iter(state), {}
        for peak in sweep.peaks.values():
            maxima[peak] = build.apply("mulf", next(values), build.constant(peak.scale, f32))
            again.known.update((reduce.results[0], maxima[peak]) for reduce in peak.maxima)
        for total in sweep.totals:
            results = [next(values) for _ in total.terms]
            if (factored := total.factored) is not None:
                maximum = None if total.peak is None else maxima[total.peak]
                results = [factored.restore(results[0], maximum, build, again)]
                if not self.analysis.nonnegative(self.keys - 1):
                    has_keys = build.apply("cmpi.sgt", self.terms.loop.extents[0], build.constant(0))
                    results = [build.apply("select", has_keys, results[0], again(total.reduce.identities[0]))]
            again.known.update(zip(total.reduce.results, results, strict=True))

    def _store(self, again: Recompute, outs: Sequence[SSAValue]) -> None:
        for store in ops_in(self.old.block, tix.StoreOp):
            target = outs[cast(Sequence[SSAValue], self.old.outs).index(store.target)]
            new = tix.StoreOp(again(store.value), target, list(map(again, store.indices)))
            again.build.insert(new).location = store.location

    def _in_splits(self, sweep: Sweep, splits: int) -> tix.KernelOp:
        analysis, write, models = self.analysis, IndexWriter(self.analysis, self.host), state_models(sweep)
        each = analysis.maximum(analysis.ceildiv(self.chunks, splits), Expr.of(1))
        count = Expr.of(splits) if each.constant is None else analysis.ceildiv(self.chunks, each.constant)
        is_wide = [bool(self.columns(model)) for model in models]
        shapes = [[count, *self.batch, self.rows, *[self.width] * wide] for wide in is_wide]
        parts, again = self._open(
            [count], [new_tensor(x, s, write) for x, s in zip(models, shapes, strict=True)]
        )
        split = parts.axes[len(self.batch)]
        first = analysis.expr(split) * each
        state = self._loop(sweep, again, first, analysis.minimum(first + each, self.chunks))
        place = [split, *map(again, self.old.axes)]
        for value, out, wide in zip(state, parts.outs, is_wide, strict=True):
            again.build.insert(tix.StoreOp(value, out, place if wide else place[:-1]))

        kernel = self.host.insert(tix.KernelOp(self.old.extents, self.old.destinations))
        name_axes(kernel)
        build, extent = self.host.at_end(kernel.block), write(count)
        tensors, maxima, merged = iter(zip(parts.results, is_wide, strict=True)), {}, list[SSAValue]()

        def part(reduce: tix.ReduceOp, tensor: SSAValue, wide: bool) -> SSAValue:
            load = tix.LoadOp(tensor, [*reduce.axes, *(kernel.axes if wide else kernel.axes[:-1])])
            return build.at_end(reduce.block).insert(load).result

        for peak in sweep.peaks.values():
            reduce, stored = (
                build.insert(tix.ReduceOp([extent], [build.constant(-float("inf"), f32)])),
                next(tensors),
            )
            name_axes(reduce)
            finish_reduction(reduce, build, [part(reduce, *stored)], ["maximumf"])
            maxima[peak] = stored, reduce.results[0]
            merged += reduce.results
        for total in sweep.totals:
            reduce = reduction_like(total.reduce, [extent], build)
            values, inside = [part(reduce, *next(tensors)) for _ in total.terms], build.at_end(reduce.block)
            if total.peak is not None:
                stored, greatest = maxima[total.peak]
                repair = power_of(inside, part(reduce, *stored), greatest, total.peak, self.is_on_gpu)
                values = [inside.apply("mulf", values[0], repair)]
            inside.insert(tix.YieldOp(values))
            merged += reduce.results
        self._finish(sweep, merged, again := self._again(build, kernel.axes))
        self._store(again, kernel.outs)
        return kernel
