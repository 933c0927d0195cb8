"""Lowers the loops in a kernel to serial loops over whole vectors, with masked tails."""

import math
from collections.abc import Callable, Sequence
from typing import cast

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.buffers import memref_type
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import definition, integer_of
from tilewright.dialects.common.schedules import MATRIX, UNROLL
from tilewright.lowering.tix_to_vec.body import BodyLowering
from tilewright.lowering.tix_to_vec.matrices import as_matmul
from tilewright.lowering.tix_to_vec.memory import prefetch
from tilewright.lowering.tix_to_vec.prefixes import first_carries
from tilewright.lowering.tix_to_vec.scope import Lanes, Scope
from tilewright.lowering.tix_to_vec.strips import LARGEST_TILE, Strips
from tilewright.passes.analysis.lanes import power_above
from tilewright.passes.analysis.nests import has_scatter
from tilewright.passes.analysis.strides import dependents
from tilewright.passes.analysis.walks import ops_in, terminator
from tilewright.passes.cpu.lanes import can_vectorize

Values = Sequence[SSAValue]
_DYNAMIC_TAIL_LANES = 16
_UNROLLED_POINTS = 9
_UNROLLED_OPS = 400


def lower_loop(scope: Scope, loop: tix.Loop) -> Values:
    counts = loop.lane_counts
    if MATRIX.of(loop) and scope.lanes is None and (product := as_matmul(scope, loop)) is not None:
        scope.build.insert(product)
        return []
    if scope.lanes is not None or not counts or counts[-1] == 1 or not can_vectorize(loop.axes[-1], loop):
        return _Serial(scope, loop).run()
    square = len(counts) > 1 and counts[-2] == counts[-1] <= LARGEST_TILE
    if isinstance(loop, tix.ForOp) and square and not has_scatter(loop):
        return _Tiled(scope, loop).run()
    return (_VectorizedScan if isinstance(loop, tix.ScanOp) else _Vectorized)(scope, loop).run()


BODY = BodyLowering(lower_loop)


def _repeat(
    scope: Scope,
    start: SSAValue,
    stop: SSAValue,
    step: int,
    carried: Values,
    body: Callable[[Scope, SSAValue, Values], Values],
) -> Values:
    loop = scope.build.serial_loop(start, stop, scope.build.constant(step), carried)
    inner, (position, *arguments) = scope.inside(loop.body.block), loop.body.block.args
    inner.build.end_scf(body(inner, position, arguments))
    return loop.results


class _Serial:
    """One point at a time. In a vectorised outer loop the accumulators are vectors."""

    def __init__(self, scope: Scope, loop: tix.Loop) -> None:
        self.scope = scope
        self.loop = loop
        self.identities = [scope[v] for v in loop.identities] if isinstance(loop, tix.ReduceOp) else []

    def run(self) -> Values:
        scope = self.scope
        if isinstance(self.loop, tix.ScanOp):
            self.nest(scope.inside(), self.loop.axes, first_carries(scope, self.loop), self.step)
            return []
        initial = [
            scope.as_type(v, scope.type_of(r))
            for v, r in zip(self.identities, self.loop.results, strict=True)
        ]
        return self.nest(scope.inside(), self.loop.axes, initial, self.step)

    def nest(
        self, scope: Scope, axes: Values, carried: Values, innermost: Callable[[Scope, Values], Values]
    ) -> Values:
        if not axes:
            return innermost(scope, carried)

        def body(inner: Scope, position: SSAValue, carried: Values) -> Values:
            inner.values[axes[0]] = position
            return self.nest(inner, axes[1:], carried, innermost)

        extent = scope[self.loop.extents[self.loop.axes.index(axes[0])]]
        results = _repeat(scope, scope.build.constant(0), extent, 1, carried, body)
        if results and scope.lanes is not None and self._is_small(axes):
            UNROLL.set(cast(Operation, results[0].owner), integer_of(extent) or 1)
        return results

    def _is_small(self, axes: Values) -> bool:
        """Whether these axes of a window are worth unrolling, which turns their masks into constants."""
        extents = [integer_of(extent) for extent in self.loop.extents[-len(axes) :]]
        points = math.prod(extent or _UNROLLED_POINTS + 1 for extent in extents)
        return points <= _UNROLLED_POINTS and points * len(walk(self.loop)) <= _UNROLLED_OPS

    def step(self, scope: Scope, accumulators: Values) -> Values:
        prefixes, carried = ops_in(self.loop.block, tix.PrefixOp), iter(accumulators)
        scope.carries.update({prefix: [next(carried) for _ in prefix.results] for prefix in prefixes})
        terms = BODY.block(scope, self.loop.block)
        if not isinstance(self.loop, tix.ReduceOp):
            return [value for prefix in prefixes for value in scope.carries[prefix]]
        merged = self.merge(scope, accumulators, terms)
        for k, term in enumerate(terms):
            # The order of a sum is open anyway, so its products may as well skip their rounding.
            function, factors = definition(term)
            is_sum = combiner_of(self.loop.merge.block, k) == "addf"
            if (
                is_sum
                and function == "mulf"
                and terminator(self.loop.block).operands[k].has_one_use()
                and scope.lanes
            ):
                merged[k] = scope.build.apply("fma", *factors, accumulators[k])
        return merged

    def merge(self, scope: Scope, left: Values, right: Values) -> list[SSAValue]:
        assert isinstance(self.loop, tix.ReduceOp)
        inner = scope.inside()
        inner.values.update(zip(self.loop.merge.block.args, (*left, *right), strict=True))
        merged = BODY.block(inner, self.loop.merge.block)
        return [scope.as_type(value, like.type) for value, like in zip(merged, left, strict=True)]


class _Vectorized(_Serial):
    """Lanes along the last axis. Whole vectors and the tail each have their own accumulators."""

    def __init__(self, scope: Scope, loop: tix.Loop) -> None:
        super().__init__(scope, loop)
        self.axis, self.count = loop.axes[-1], loop.lane_counts[-1]
        self.varying = dependents(self.axis, loop)
        self.extent = scope.analysis.expr(loop.extents[-1])
        self.rest = scope.analysis.mod(self.extent, self.count)
        self.has_main = self.extent.range[1] >= self.count
        if self.rest.constant is None:
            self.tail_count = min(self.count, _DYNAMIC_TAIL_LANES)
        else:
            self.tail_count = self.rest.constant and power_above(self.rest.constant)

    def run(self) -> Values:
        scope, size = self.scope, len(self.identities)
        widths = [self.count] * self.has_main + [self.tail_count] * (self.tail_count > 0)
        initial = [scope.build.splat(identity, width) for width in widths for identity in self.identities]
        results = self.nest(scope.inside(), self.loop.axes[:-1], initial, self.row)
        if not results:
            return self.identities
        total = self.fold(results[:size], widths[-1])
        if len(widths) == 2:
            total = self.merge(scope, total, results[size:])
        return [scope.build.insert(vec.ExtractOp(vector, 0)).result for vector in self.fold(total, 1)]

    def fold(self, vectors: Values, width: int) -> Values:
        """Merges the halves of the vectors until they have `width` lanes."""
        insert = self.scope.build.insert
        while (count := vec.lanes_of(vectors[0].type) or 1) > width:
            halves = (range(count // 2), range(count // 2, count))
            low, high = (
                [insert(vec.ShuffleOp([vector], half)).result for vector in vectors] for half in halves
            )
            vectors = self.merge(self.scope, low, high)
        return vectors

    def row(self, scope: Scope, carried: Values) -> Values:
        size = len(self.identities) * self.has_main
        stop = scope.first_lane(self.extent - self.rest)
        return [*self.main(scope, stop, carried[:size]), *self.tail(scope, stop, carried[size:])]

    def main(self, scope: Scope, stop: SSAValue, carried: Values) -> Values:
        if not self.has_main:
            return carried
        if integer_of(stop) == self.count:
            return self.whole_vector(scope, scope.build.constant(0), carried)
        return _repeat(scope, scope.build.constant(0), stop, self.count, carried, self.whole_vector)

    def tail(self, scope: Scope, start: SSAValue, carried: Values) -> Values:
        if self.rest.constant is None:
            stop = scope.first_lane(self.extent)
            return _repeat(scope, start, stop, self.tail_count, carried, self.partial_vector)
        return self.partial_vector(scope, start, carried) if self.tail_count else carried

    def whole_vector(self, scope: Scope, start: SSAValue, accumulators: Values) -> Values:
        return self.step(
            scope.with_lanes(Lanes(self.axis, start, self.count, self.varying), None), accumulators
        )

    def partial_vector(self, scope: Scope, start: SSAValue, accumulators: Values) -> Values:
        build, count = scope.build, self.tail_count
        if self.rest.constant is None:
            remaining = build.apply("subi", scope.first_lane(self.extent), start)
        else:
            remaining = build.constant(self.rest.constant)
        full = self.rest.constant == count
        mask = None if full else build.insert(vec.MaskOp(remaining, count)).result
        merged = self.step(scope.with_lanes(Lanes(self.axis, start, count, self.varying), mask), accumulators)
        if mask is None or not isinstance(self.loop, tix.ReduceOp):
            return merged
        return [build.apply("select", mask, new, old) for new, old in zip(merged, accumulators, strict=True)]


class _VectorizedScan(_Vectorized):
    """Lanes along the scan. Its carries are scalars, which the tail takes over from the whole vectors."""

    def run(self) -> Values:
        assert isinstance(self.loop, tix.ScanOp)
        scope = self.scope.inside()
        stop = scope.first_lane(self.extent - self.rest)
        self.tail(scope, stop, self.main(scope, stop, first_carries(scope, self.loop)))
        return []


class _Tiled(_Vectorized):
    """Tiles over the last two axes. Loads that run across them are transposed in registers first."""

    def __init__(self, scope: Scope, loop: tix.Loop) -> None:
        super().__init__(scope, loop)
        self.row_axis, self.strips = loop.axes[-2], Strips(loop, scope.analysis)

    def run(self) -> Values:
        return self.nest(self.scope.inside(), self.loop.axes[:-2], [], self.tiles)

    def tiles(self, scope: Scope, _: Values) -> Values:
        zero, size = scope.build.constant(0), self.count
        rows = scope.analysis.expr(self.loop.extents[-2])
        last_rows = scope.analysis.mod(rows, size)
        whole_rows, whole_columns = map(scope.first_lane, (rows - last_rows, self.extent - self.rest))

        def strips(scope: Scope, top: SSAValue, _: Values) -> Values:
            def strip(inner: Scope, left: SSAValue, _: Values) -> Values:
                remaining = inner.build.apply("subi", whole_columns, left)
                width = inner.build.apply("minsi", remaining, scope.build.constant(self.strips.width))
                return self.strip(inner, top, left, width)

            return _repeat(scope, zero, whole_columns, self.strips.width, [], strip)

        def right_edge(scope: Scope, row: SSAValue, _: Values) -> Values:
            scope.values[self.row_axis] = row
            stop = scope.first_lane(self.extent)
            return _repeat(scope, whole_columns, stop, self.tail_count, [], self.partial_vector)

        def bottom_edge(scope: Scope, row: SSAValue, _: Values) -> Values:
            scope.values[self.row_axis] = row
            return _repeat(scope, zero, whole_columns, size, [], self.whole_vector)

        _repeat(scope, zero, whole_rows, size, [], strips)
        if last_rows != 0:
            _repeat(scope, whole_rows, scope.first_lane(rows), 1, [], bottom_edge)
        if self.tail_count:
            _repeat(scope, zero, scope.first_lane(rows), 1, [], right_edge)
        return []

    def strip(self, scope: Scope, top: SSAValue, left: SSAValue, width: SSAValue) -> Values:
        """A few tiles side by side: first all of their transposes, and then the body row by row."""
        constant, size, pitch = scope.build.constant, self.count, self.strips.pitch
        staged = {
            load: scope.build.insert(tix.AllocOp(memref_type(load.result.type, [size * pitch]))).result
            for load in self.strips.transposed
        }

        def at(scope: Scope, row: SSAValue, column: SSAValue) -> Scope:
            start = scope.build.apply("addi", left, column)
            inner = scope.with_lanes(Lanes(self.axis, start, size, self.varying), None)
            inner.values[self.row_axis] = inner.build.apply("addi", top, row)
            return inner

        def transpose(scope: Scope, column: SSAValue, _: Values) -> Values:
            corner = at(scope, constant(0), column)
            for load, (offset, stride, ahead) in self.strips.transposed.items():
                for lane in range(size):
                    prefetch(corner, load.source, ahead + stride * lane)
                source = scope[load.source], corner.first_lane(offset), corner.first_lane(stride)
                corner.build.insert(vec.TransposeOp(size, source, (staged[load], column, constant(pitch))))
            return []

        def row(scope: Scope, number: SSAValue, _: Values) -> Values:
            def vector(scope: Scope, column: SSAValue, _: Values) -> Values:
                inner = at(scope, number, column)
                start = inner.build.apply("addi", inner.build.apply("muli", number, constant(pitch)), column)
                for load, tile in staged.items():
                    type_ = vec.vector_type(load.result.type, size)
                    inner.values[load.result] = inner.build.insert(vec.LoadOp(tile, start, type_)).result
                for buffer, offset in self.strips.streams:
                    prefetch(inner, buffer, offset)
                return BODY.block(inner, self.loop.block)

            return _repeat(scope, constant(0), width, size, [], vector)

        _repeat(scope, constant(0), width, size, [], transpose)
        return _repeat(scope, constant(0), constant(size), 1, [], row)
