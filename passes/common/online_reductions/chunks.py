"""Writes one sweep along the keys as a loop over chunks, whose middle lives in tile-local buffers."""

import math
from collections.abc import Mapping, Sequence
from typing import cast

from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import finish_reduction
from tilewright.dialects.common.buffers import memref_type
from tilewright.dialects.common.scalar import definition
from tilewright.dialects.common.schedules import APPROXIMATE
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.chains import Sources, unwidened
from tilewright.passes.analysis.contractions import factors_of
from tilewright.passes.analysis.walks import backward_slice, inputs_of, ops_in
from tilewright.passes.common.online_reductions.sweeps import Peak, Sweep, Terms, Total
from tilewright.passes.edits.chunks import chunk_length, reduction_like
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.recompute import Recompute
from tilewright.passes.edits.repairs import reference
from tilewright.passes.edits.rewriting import clone_block

_LEAST_NORMAL, _NEGLIGIBLE = -126.0, -100.0
"""Powers of two. Those between them change no sum of at least 1, and their products would be slow."""


def power_of(build: Builder, value: SSAValue, maximum: SSAValue, peak: Peak, is_on_gpu: bool) -> SSAValue:
    """`exp(scale * (value - maximum))`."""
    difference = build.apply("subf", value, reference(build, maximum))
    exponent = build.apply("mulf", difference, build.constant(peak.scale * math.log2(math.e), f32))
    if is_on_gpu:
        APPROXIMATE.set(cast(Operation, (power := build.apply("exp2", exponent)).owner), True)
        return power
    floor = build.constant(_NEGLIGIBLE, f32)
    power = build.apply(
        "exp2", build.apply("select", build.apply("cmpf.olt", exponent, floor), floor, exponent)
    )
    underflows = build.apply("cmpf.olt", exponent, build.constant(_LEAST_NORMAL, f32))
    return build.apply("select", underflows, build.constant(0, f32), power)


def state_models(sweep: Sweep) -> list[SSAValue]:
    """For each value that the loop carries, one that changes along the same axes."""
    return [
        *(peak.value for peak in sweep.peaks.values()),
        *(x for t in sweep.totals for x in t.reduce.results),
    ]


class ChunkLoop:
    """`outer` computes whatever is the same for all keys, ahead of the loop."""

    def __init__(
        self,
        terms: Terms,
        sweep: Sweep,
        outer: Recompute,
        analysis: IndexAnalysis,
        length: int,
        is_on_gpu: bool,
    ) -> None:
        self._terms, self._sweep, self._outer, self._analysis = terms, sweep, outer, analysis
        self._length, self._is_on_gpu, self._block = length, is_on_gpu, terms.loop.block
        kernel = cast(tix.KernelOp, terms.loop.parent_op())
        self._columns = Sources(kernel, kernel.axes[-1:])
        self._late = Sources(kernel, [peak.power for peak in sweep.peaks.values()])
        self._buffers: dict[SSAValue, SSAValue] = {}
        self._packed: dict[tix.ReduceOp, tuple[SSAValue, SSAValue]] = {}

    def write(self, first: Expr, stop: Expr) -> Sequence[SSAValue]:
        """Over those chunks. Gives the running maxima, and then the totals."""
        build, peaks, totals = self._outer.build, list(self._sweep.peaks.values()), self._sweep.totals
        wanted = [*(peak.value for peak in peaks), *(x for total in totals for x in self._held_for(total))]
        for product in (op for op in backward_slice(wanted, self._block) if isinstance(op, tix.ReduceOp)):
            self._pack(product)
        initial = [build.constant(-math.inf, f32)] * len(peaks)
        initial += [self._outer(identity) for total in totals for identity in total.reduce.identities]
        write = IndexWriter(self._analysis, build)
        loop = build.serial_loop(write(first), write(stop), write(1), initial)
        self._outer.build, (chunk, *carried) = build.before(loop), loop.body.block.args
        self._build = body = build.at_end(loop.body.block)
        self._start = self._analysis.expr(chunk) * self._length
        keys = self._analysis.expr(self._terms.loop.extents[0])
        count = chunk_length(keys, self._start, self._length, self._analysis)
        self._extent = IndexWriter(self._analysis, body)(count)

        late = [value for value in wanted if self._late(value)]
        self._tabulate([*(value for value in wanted if value not in late), *self._costly_parts(late)], {})
        old = dict(zip(peaks, carried, strict=False))
        new = {peak: body.apply("maximumf", old[peak], self._maximum(peak)) for peak in peaks}
        self._tabulate(late, new)
        repairs = {peak: power_of(body, old[peak], new[peak], peak, self._is_on_gpu) for peak in peaks}
        following, held = list(new.values()), iter(carried[len(peaks) :])
        for total in totals:
            so_far: list[SSAValue] = [next(held) for _ in total.terms]
            so_far = so_far if total.peak is None else [body.apply("mulf", so_far[0], repairs[total.peak])]
            merge = total.reduce.merge.block
            following += clone_block(
                merge, body, dict(zip(merge.args, [*so_far, *self._partial(total)], strict=True))
            )
        body.end_scf(following)
        self._outer.build = build
        return loop.results

    def _narrowest(self, factor: SSAValue) -> SSAValue:
        """Tensor cores take halves as they are."""
        return unwidened(factor) if self._is_on_gpu else factor

    def _held_for(self, total: Total) -> list[SSAValue]:
        """The values of the middle that it reads."""
        if not any(map(self._columns, total.terms)):
            return list(total.terms)
        return [self._narrowest(x) for x in definition(total.terms[0])[1] if not self._columns(x)]

    def _costly_parts(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        """What these need of the first products, apart from the exponentials."""
        products = Sources(self._terms.loop, [r.results[0] for r in ops_in(self._block, tix.ReduceOp)])
        powers = [peak.power for peak in self._sweep.peaks.values()]
        ops = [op for op in backward_slice(values, self._block) if self._late(op.results[0])]
        inputs = (value for op in ops if op.results[0] not in powers for value in inputs_of(op))
        return [value for value in inputs if products(value) and not self._late(value)]

    def _pack(self, product: tix.ReduceOp) -> None:
        """Holds the factor that belongs to the rows, which all chunks share."""
        build, depth = self._outer.build, self._analysis.expr(product.extents[0]).constant
        (factor,) = (self._narrowest(x) for x in factors_of(product) or () if not self._terms.varies(x))
        buffer = build.insert(tix.AllocOp(memref_type(factor.type, [depth]))).result
        buffer.name_hint = "held"
        loop = tix.ForOp([self._outer(product.extents[0])])
        name_axes(build.insert(loop))
        self._outer.build = build.before(loop)
        terms = Sources(product, product.axes)
        again = Recompute(
            [product.block],
            build.at_end(loop.block),
            {product.axes[0]: loop.axes[0]},
            lambda x: None if x.owner.parent is product.block or terms(x) else self._outer(x),
        )
        again.build.insert(tix.StoreOp(again(factor), buffer, loop.axes))
        self._outer.build, self._packed[product] = build, (factor, buffer)

    def _at_key(self, build: Builder, position: SSAValue, maxima: Mapping[Peak, SSAValue]) -> Recompute:
        powers = {peak.power: peak for peak in maxima}

        def given(value: SSAValue) -> SSAValue | None:
            if value in self._buffers:
                return build.insert(tix.LoadOp(self._buffers[value], [position])).result
            if (peak := powers.get(value)) is not None:
                return power_of(build, again(peak.value), maxima[peak], peak, self._is_on_gpu)
            if isinstance(value.owner, tix.ReduceOp) and value.owner in self._packed:
                return self._product(value.owner, again)
            return None if self._terms.varies(value) else self._outer(value)

        key = IndexWriter(self._analysis, build)(self._start + self._analysis.expr(position))
        again = Recompute([self._block], build, {self._terms.key: key}, given)
        return again

    def _product(self, product: tix.ReduceOp, at_key: Recompute) -> SSAValue:
        factor, buffer = self._packed[product]
        for value in inputs_of(product):
            at_key(value)
        new = reduction_like(product, [at_key(product.extents[0])], at_key.build)
        inside = at_key.build.at_end(new.block)
        known = {product.axes[0]: new.axes[0], factor: inside.insert(tix.LoadOp(buffer, new.axes)).result}
        again = Recompute([product.block], inside, at_key.known | known)
        inside.insert(tix.YieldOp([inside.apply("mulf", *map(again, factors_of(product) or ()))]))
        return new.results[0]

    def _tabulate(self, values: Sequence[SSAValue], maxima: Mapping[Peak, SSAValue]) -> None:
        if not (values := list(dict.fromkeys(values))):
            return
        buffers = [
            self._build.insert(tix.AllocOp(memref_type(x.type, [self._length]))).result for x in values
        ]
        loop = self._build.insert(tix.ForOp([self._extent]))
        name_axes(loop)
        again = self._at_key(self._build.at_end(loop.block), loop.axes[0], maxima)
        for buffer, value in list(zip(buffers, map(again, values), strict=True)):
            buffer.name_hint = "tile"
            again.build.insert(tix.StoreOp(value, buffer, loop.axes))
        self._buffers.update(zip(values, buffers, strict=True))

    def _inside(self, reduce: tix.ReduceOp) -> Recompute:
        return self._at_key(self._build.at_end(reduce.block), reduce.axes[0], {})

    def _maximum(self, peak: Peak) -> SSAValue:
        reduce = self._build.insert(tix.ReduceOp([self._extent], [self._build.constant(-math.inf, f32)]))
        name_axes(reduce)
        finish_reduction(reduce, self._build, [self._inside(reduce)(peak.value)], ["maximumf"])
        return reduce.results[0]

    def _partial(self, total: Total) -> Sequence[SSAValue]:
        reduce = reduction_like(total.reduce, [self._extent], self._build)
        again = self._inside(reduce)
        again.build.insert(tix.YieldOp(list(map(again, total.terms))))
        return reduce.results
