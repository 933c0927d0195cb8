"""Where the register tile reads a factor: in place, from a packed copy, or from a constant packed once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import memref_type
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.dialects.upstream.dense import numpy_to_dense
from tilewright.dtypes import Array
from tilewright.passes.analysis.walks import backward_slice
from tilewright.passes.cpu.block_contractions.boxes import Box, Cut, round_up
from tilewright.passes.cpu.block_contractions.factors import Factor
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.shaping import Shaper
from tilewright.targets.cpu import CACHE_LINE

Reader = Callable[[Builder, Expr, Expr], SSAValue]
"""Gives the element at a step of the sum and a row or column, both numbered within their boxes."""
_STEPS_AHEAD = 4


def open_loop(
    extents: Sequence[Expr], build: Builder, analysis: IndexAnalysis
) -> tuple[tix.ForOp, Builder, list[Expr]]:
    """A new `tix.for`, a builder for its body, and its axes."""
    loop = build.insert(tix.ForOp(list(map(IndexWriter(analysis, build), extents))))
    name_axes(loop)
    return loop, build.at_end(loop.block), list(map(analysis.expr, loop.axes))


def padded_row(length: int, width: int) -> int:
    """An odd number of cache lines, so that the rows of a buffer fall into all sets of the cache."""
    return (-(-length * width // CACHE_LINE) | 1) * CACHE_LINE // width


@dataclass
class Panel:
    """The part of a factor that one task needs for one chunk of the sum."""

    factor: Factor
    batch: list[Expr]
    depth: Box
    own: Box
    multiple: int
    """Reads go on past the box, up to a multiple of this. What they give is never used."""

    @property
    def analysis(self) -> IndexAnalysis:
        return self.factor.analysis

    def in_place(self, is_clamped: bool = True) -> Reader:
        def read(build: Builder, step: Expr, own: Expr) -> SSAValue:
            own = self.analysis.minimum(own, self.own.points - 1) if is_clamped else own
            place = [*self.depth.point(step, self.analysis), *self.own.point(own, self.analysis)]
            return self.factor.element(build, [*self.batch, *place])

        return read

    def prefetch(self, build: Builder, rows: Sequence[Expr], share: Expr, shares: int) -> None:
        """Asks for one of several shares of the cache lines that these rows will have read in place."""
        line = CACHE_LINE // byte_width(self.factor.value.type)
        count = -(-self.depth.cut.capacity // (line * shares))
        loop, inside, (number,) = open_loop([Expr.of(count)], build, self.analysis)
        loop.set_lanes([1])
        for row in rows:
            self._prefetch(inside, Expr.of(0), row, (share * count + number) * line)

    def prefetch_next_chunk(self, build: Builder, step: Expr, first: Expr, share: Expr, shares: int) -> None:
        """Asks for one of several shares of what the strip at `first` packs a whole chunk later."""
        (load,) = self.factor.loads
        line = CACHE_LINE // byte_width(load.source.type)
        count = -(-self.multiple // (line * shares))
        ahead = self.analysis.minimum(
            step + self.depth.cut.capacity, self.depth.cut.extents[0] - self.depth.starts[0] - 1
        )
        for number in range(count):
            self._prefetch(build, ahead, first, (share * count + number) * line)

    def prefetch_strips(self, build: Builder, step: Expr, first: Expr, share: Expr, shares: int) -> None:
        """Asks for one of several shares of the packed weights that follow, in this task or in the next."""
        analysis, (load,), depth = self.analysis, self.factor.loads, self.depth
        terms, line = product(depth.cut.extents), CACHE_LINE // byte_width(load.source.type)
        done = sum(
            (start * product(depth.cut.extents[k + 1 :]) for k, start in enumerate(depth.starts)),
            depth.points,
        )
        is_last = analysis.floordiv(done, analysis.maximum(terms, Expr.of(1)))
        strips = -(-self.own.cut.capacity // self.multiple)
        ahead = (depth.points + is_last * terms * (strips - 1)) * self.multiple
        each = -(-self.multiple // shares)
        for further in range(0, each, line):
            self._prefetch(
                build, Expr.of(0), first, ahead + (share * depth.cut.capacity + step) * each + further
            )

    def prefetch_packed(self, build: Builder, element: SSAValue, first_cache: int) -> None:
        """Asks for what follows this packed element by a few steps, if it comes from the second cache.

        A step that reads several lines gains nothing by it.
        """
        load, analysis, width = cast(tix.LoadOp, element.owner), self.analysis, byte_width(element.type)
        panel_bytes = self.depth.cut.capacity * self.own.cut.capacity * width
        if panel_bytes > first_cache and self.multiple * width <= CACHE_LINE:
            row = analysis.sizes(load.source)[-1]
            ahead = analysis.offset(load.source, load.indices) + row * _STEPS_AHEAD
            build.insert(tix.PrefetchOp(load.source, IndexWriter(analysis, build)(ahead), imminent=True))

    def _prefetch(self, build: Builder, step: Expr, own: Expr, further: Expr) -> None:
        element = self.in_place()(build, step, own)
        load = [op for op in backward_slice([element], build.block) if isinstance(op, tix.LoadOp)][-1]
        offset = self.analysis.offset(load.source, load.indices) + further
        build.insert(tix.PrefetchOp(load.source, IndexWriter(self.analysis, build)(offset)))

    def packed(self, build: Builder, task: Builder, by_steps: bool) -> Reader:
        """Copies the panel at `build`, to a buffer of the `task` with one row per step or per own point."""
        analysis, type_ = self.analysis, self.factor.value.type
        order = slice(None, None, 1 if by_steps else -1)
        rows, length = [self.depth.cut.capacity, round_up(self.own.cut.capacity, self.multiple)][order]
        buffer = task.insert(
            tix.AllocOp(memref_type(type_, [rows, padded_row(length, byte_width(type_))]))
        ).result
        buffer.name_hint = "packed"

        def indices(build: Builder, step: Expr, own: Expr) -> list[SSAValue]:
            return list(map(IndexWriter(analysis, build), [step, own][order]))

        # A window's guards are the same in every channel, so the channels go inside the lanes.
        lengths, count = [*self.depth.lengths, *self.own.lengths], len(self.depth.lengths)
        sunk = self.factor.axes_free_of_guards() if by_steps else []
        kept = [k for k in range(len(lengths)) if k not in sunk]
        loop, inside, axes = open_loop([lengths[k] for k in kept], build, analysis)
        steps = dict(zip(kept, axes, strict=True))
        if sunk:
            _, inside, axes = open_loop([lengths[k] for k in sunk], inside, analysis)
            steps.update(zip(sunk, axes, strict=True))
        deep, own = [steps[k] for k in range(count)], [steps[k] for k in range(count, len(lengths))]
        value = self.factor.element(inside, [*self.batch, *self.depth.at(deep), *self.own.at(own)])
        at = indices(inside, self.depth.number_of(deep), self.own.number_of(own))
        inside.insert(tix.StoreOp(value, buffer, at))
        if not sunk:
            Shaper(analysis, build).shape(loop)

        # Whatever the buffer held could be subnormal, which is slow to multiply.
        if (excess := analysis.mod(-self.own.points, self.multiple)) != 0:
            loop, inside, (step, past) = open_loop([self.depth.points, excess], build, analysis)
            at = indices(inside, step, self.own.points + past)
            inside.insert(tix.StoreOp(inside.constant(0, type_), buffer, at))
            Shaper(analysis, build).shape(loop)
        return lambda build, step, own: build.insert(tix.LoadOp(buffer, indices(build, step, own))).result

    def constant(self, host: Builder) -> Reader:
        """Packs every panel of the factor now, in strips that are each read from start to end."""
        batch, analysis = len(self.batch), self.analysis
        data = _in_boxes(self.factor.evaluate(), batch, self.depth.cut)
        data = _in_boxes(data, batch + len(self.depth.starts) + 1, self.own.cut)
        data = np.pad(data, [(0, 0)] * (data.ndim - 1) + [(0, -data.shape[-1] % self.multiple)])
        data = data.reshape(*data.shape[:-1], -1, self.multiple)
        deep = list(range(batch, batch + len(self.depth.starts)))
        boxes = list(range(deep[-1] + 2, data.ndim - 2))
        data = data.transpose(*range(batch), *boxes, *deep, -2, deep[-1] + 1, -1)
        type_ = memref_type(self.factor.value.type, data.shape)
        dense = numpy_to_dense(data, TensorType(self.factor.value.type, data.shape))  # type: ignore[arg-type]
        buffer = host.insert(tix.ConstantOp(dense, type_)).result
        buffer.name_hint = "packed"

        def read(build: Builder, step: Expr, own: Expr) -> SSAValue:
            strip, lane = analysis.divmod(own, Expr.of(self.multiple))
            place = [*self.batch, *self.own.numbers, *self.depth.numbers, strip, step, lane]
            return build.insert(tix.LoadOp(buffer, list(map(IndexWriter(analysis, build), place)))).result

        return read


def _in_boxes(data: Array, first: int, cut: Cut) -> Array:
    """Replaces the axes of `cut`, from `first` on, by the numbers of a box and of a point in it."""
    pairs = [
        cast(tuple[int, int], (n.constant, size.constant))
        for n, size in zip(cut.counts, cut.sizes, strict=True)
    ]
    last = first + len(pairs)
    before, after = data.shape[:first], data.shape[last:]
    padding = [(0, count * size - n) for (count, size), n in zip(pairs, data.shape[first:last], strict=True)]
    data = np.pad(data, [(0, 0)] * first + padding + [(0, 0)] * len(after))
    data = data.reshape(*before, *(n for pair in pairs for n in pair), *after)
    data = np.moveaxis(data, range(first, first + 2 * len(pairs), 2), range(first, last))
    return data.reshape(*data.shape[:last], cut.capacity, *after)
