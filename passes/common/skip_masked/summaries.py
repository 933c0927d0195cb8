"""For a mask in data, small kernels that find the first and the last chunk with any element let in."""

import math
from collections.abc import Iterator, Sequence
from typing import cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1, i32
from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import finish_reduction
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import is_float
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter, is_host
from tilewright.passes.analysis.chains import Sources
from tilewright.passes.analysis.nests import extents_of, is_local
from tilewright.passes.analysis.walks import nested_ops, ops_in
from tilewright.passes.common.skip_masked.bounds import Bound, extreme
from tilewright.passes.common.skip_masked.idle import is_idle
from tilewright.passes.edits.loops import name_axes, new_tensor
from tilewright.passes.edits.recompute import Recompute

_FEWEST_CHUNKS = 8
_LEAST_SHARING = 4
"""How many elements of the middle one element of a mask must decide, for its summary to be cheap."""


class Summary:
    def __init__(self, loop: scf.ForOp, tile: tix.ForOp, analysis: IndexAnalysis) -> None:
        self._loop, self._tile, self._analysis = loop, tile, analysis
        self._kernel = kernel = cast(tix.KernelOp, tile.parent_op())
        loads = nested_ops(kernel, tix.LoadOp)
        self._data = {load.result for load in loads if not is_local(load.source)}
        self._reads = Sources(kernel, [load.result for load in loads])
        self._steps = ops_in(loop.body.block, tix.ForOp)
        own = (x for step in self._steps for x in step.axes)
        self._axes = Sources(kernel, [*kernel.axes, *tile.axes, *own, *loop.body.block.args, *self._totals()])

    def _totals(self) -> Iterator[SSAValue]:
        loops = (op for op in walk(self._tile) if isinstance(op, tix.ReduceOp | scf.ForOp))
        return (result for op in loops for result in op.results)

    def bounds(self, builder: Builder) -> list[Bound]:
        analysis, kernel = self._analysis, self._kernel
        extents = zip(kernel.axes, extents_of(kernel, analysis), strict=True)
        lasts = {atom: extent - 1 for axis, extent in extents if (atom := analysis.expr(axis).atom)}
        chunks = extreme(analysis.expr(self._loop.ub), lasts, True, analysis)
        if (
            not kernel.results
            or chunks is None
            or not is_host(chunks)
            or analysis.estimate(chunks) < _FEWEST_CHUNKS
        ):
            return []
        for step, value, hiding in reversed(list(self._candidates())):
            if self._is_cheap(value) and is_idle(self._loop, {value: hiding}):
                return self._summarise(step, value, hiding, chunks, builder)
        return []

    def _candidates(self) -> Iterator[tuple[tix.ForOp, SSAValue, float]]:
        """Values that come from tensors and positions alone, each with what it would be where it hides."""
        for step in self._steps:
            allowed = {*self._kernel.axes, self._tile.axes[0], self._loop.body.block.args[0], step.axes[0]}
            for value in (op.results[0] for op in step.block.ops if len(op.results) == 1):
                is_mask = step.axes[0] in self._axes(value) and self._axes(value) <= allowed
                if is_mask and self._reads(value) and self._reads(value) <= self._data:
                    hidings = [0.0, 1.0] if value.type == i1 else [-math.inf] * is_float(value.type)
                    yield from ((step, value, hiding) for hiding in hidings)

    def _is_cheap(self, value: SSAValue) -> bool:
        axes = zip(
            (*self._kernel.axes, self._tile.axes[0]),
            (*self._kernel.extents, self._tile.extents[0]),
            strict=True,
        )
        unused = (self._analysis.expr(extent) for axis, extent in axes if axis not in self._axes(value))
        return self._analysis.estimate(product(unused)) >= _LEAST_SHARING

    def _summarise(
        self, step: tix.ForOp, value: SSAValue, hiding: float, chunks: Expr, builder: Builder
    ) -> list[Bound]:
        kernel, tile, host = self._kernel, self._tile, builder.before(self._kernel)
        has_rows = tile.axes[0] in self._axes(value)
        needed = self._axes(value) | (self._axes(tile.extents[0]) if has_rows else frozenset())
        axes = [axis for axis in kernel.axes if axis in needed]
        sizes = [self._analysis.expr(kernel.extents[axis.index]) for axis in axes]

        flags, build = self._open([*sizes, chunks], 1, host)
        blocks = [kernel.block, tile.block, self._loop.body.block, step.block]
        known = dict(zip([*axes, self._loop.body.block.args[0]], flags.axes, strict=True))
        again = Recompute(blocks, build, cast(dict[SSAValue, SSAValue], known))
        loops = [*[tile] * has_rows, step]
        found = build.insert(tix.ReduceOp([again(x.extents[0]) for x in loops], [build.constant(0, i32)]))
        name_axes(found)
        again.build = inside = build.at_end(found.block)
        again.known.update(zip((loop.axes[0] for loop in loops), found.axes, strict=True))
        test = "cmpi.ne" if value.type == i1 else "cmpf.une"
        passes = inside.apply(
            test, again(value), inside.constant(hiding if is_float(value.type) else int(hiding), value.type)
        )
        finish_reduction(found, inside, [inside.apply("extui", passes, to=i32)], ["maxsi"])
        build.insert(tix.StoreOp(found.results[0], flags.outs[0], flags.axes))

        ends, build = self._open(sizes, 2, host)
        count = IndexWriter(self._analysis, host.before(ends))(chunks)
        nowhere = build.constant(2**31 - 1, i32), build.constant(0, i32)
        span = build.insert(tix.ReduceOp([count], nowhere))
        name_axes(span)
        inside = build.at_end(span.block)
        flag = inside.insert(tix.LoadOp(flags.results[0], [*ends.axes, *span.axes])).result
        is_live, number = (
            inside.apply("cmpi.ne", flag, nowhere[1]),
            inside.apply("index_cast", span.axes[0], to=i32),
        )
        places = number, inside.apply("addi", number, inside.constant(1, i32))
        terms = [inside.apply("select", is_live, *pair) for pair in zip(places, nowhere, strict=True)]
        finish_reduction(span, inside, terms, ["minsi", "maxsi"])
        for result, out in zip(span.results, ends.outs, strict=True):
            build.insert(tix.StoreOp(result, out, ends.axes))

        loads = (builder.before(tile).insert(tix.LoadOp(end, axes)).result for end in ends.results)
        return [
            Bound(is_lower, self._analysis.expr(x)) for is_lower, x in zip((True, False), loads, strict=True)
        ]

    def _open(self, sizes: Sequence[Expr], results: int, host: Builder) -> tuple[tix.KernelOp, Builder]:
        write = IndexWriter(self._analysis, host)
        tensors = [new_tensor(host.constant(0, i32), sizes, write) for _ in range(results)]
        kernel = host.insert(tix.KernelOp(list(map(write, sizes)), tensors))
        name_axes(kernel)
        return kernel, host.at_end(kernel.block)
