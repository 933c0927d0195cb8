"""Lowers `tix.for` and `tix.reduce` to serial loops over whole vectors, with masked tails."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.buffers import memref_type
from tilewright.dialects.merges import combiner_of
from tilewright.dialects.scalar import definition
from tilewright.lowering.schedule_cpu import can_vectorize
from tilewright.lowering.tix_to_vec.body import BodyLowering
from tilewright.lowering.tix_to_vec.scope import Lanes, Scope
from tilewright.passes.rewriting import ops_in, terminator
from tilewright.passes.strides import dependents, stride_along

Values = Sequence[SSAValue]
_DYNAMIC_TAIL_LANES = 16


def lower_loop(scope: Scope, loop: tix.Loop) -> Values:
    counts = loop.lane_counts
    if scope.lanes is not None or not counts or counts[-1] == 1 or not can_vectorize(loop.axes[-1], loop):
        return _Serial(scope, loop).run()
    if isinstance(loop, tix.ForOp) and len(counts) > 1 and counts[-2] == counts[-1]:
        return _Tiled(scope, loop).run()
    return _Vectorized(scope, loop).run()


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
        return _repeat(scope, scope.build.constant(0), extent, 1, carried, body)

    def step(self, scope: Scope, accumulators: Values) -> Values:
        terms = BODY.block(scope, self.loop.block)
        if not isinstance(self.loop, tix.ReduceOp):
            return []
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
            self.tail_count = self.rest.constant and 1 << (self.rest.constant - 1).bit_length()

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
        main, tail = carried[:size], carried[size:]
        stop, extent = scope.first_lane(self.extent - self.rest), scope.first_lane(self.extent)
        if self.has_main:
            main = _repeat(scope, scope.build.constant(0), stop, self.count, main, self.whole_vector)
        if self.rest.constant is None:
            tail = _repeat(scope, stop, extent, self.tail_count, tail, self.partial_vector)
        elif self.tail_count:
            tail = self.partial_vector(scope, stop, tail)
        return [*main, *tail]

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
        if mask is None:
            return merged
        return [build.apply("select", mask, new, old) for new, old in zip(merged, accumulators, strict=True)]


class _Tiled(_Vectorized):
    """Square tiles over the last two axes. Loads that run across them are transposed in registers first."""

    def run(self) -> Values:
        return self.nest(self.scope.inside(), self.loop.axes[:-2], [], self.tiles)

    def tiles(self, scope: Scope, _: Values) -> Values:
        analysis, zero, size = scope.analysis, scope.build.constant(0), self.count
        rows = analysis.expr(self.loop.extents[-2])
        last_rows = analysis.mod(rows, size)
        whole_rows, whole_columns = (
            scope.first_lane(rows - last_rows),
            scope.first_lane(self.extent - self.rest),
        )

        def column(scope: Scope, start: SSAValue, _: Values) -> Values:
            return _repeat(
                scope, zero, whole_rows, size, [], lambda inner, top, _: self.tile(inner, top, start)
            )

        def right_edge(scope: Scope, row: SSAValue, _: Values) -> Values:
            scope.values[self.loop.axes[-2]] = row
            return _repeat(
                scope, whole_columns, scope.first_lane(self.extent), self.tail_count, [], self.partial_vector
            )

        def bottom_edge(scope: Scope, row: SSAValue, _: Values) -> Values:
            scope.values[self.loop.axes[-2]] = row
            return _repeat(scope, zero, whole_columns, size, [], self.whole_vector)

        _repeat(scope, zero, whole_columns, size, [], column)
        if last_rows != 0:
            _repeat(scope, whole_rows, scope.first_lane(rows), 1, [], bottom_edge)
        if self.tail_count:
            _repeat(scope, zero, scope.first_lane(rows), 1, [], right_edge)
        return []

    def tile(self, scope: Scope, top: SSAValue, left: SSAValue) -> Values:
        analysis, build, size = scope.analysis, scope.build, self.count
        row_axis, lanes = self.loop.axes[-2], Lanes(self.axis, left, self.count, self.varying)
        corner = scope.with_lanes(lanes, None)
        corner.values[row_axis] = top
        row_varying, buffers = dependents(row_axis, self.loop), {}
        for load in ops_in(self.loop.block, tix.LoadOp):
            offset = analysis.offset(load.source, load.indices)
            stride = corner.stride(offset)
            local = any(atom.source in self.defined_in_body for atom in offset.variables)
            if (
                local
                or stride is None
                or stride in (0, 1)
                or stride_along(offset, row_axis, row_varying, analysis) != 1
            ):
                continue
            buffers[load] = build.insert(tix.AllocOp(memref_type(load.result.type, [size * size]))).result
            source = scope[load.source], corner.first_lane(offset), corner.first_lane(stride)
            build.insert(
                vec.TransposeOp(size, source, (buffers[load], build.constant(0), build.constant(size)))
            )

        def row(inner: Scope, number: SSAValue, _: Values) -> Values:
            inner = inner.with_lanes(lanes, None)
            inner.values[row_axis] = inner.build.apply("addi", top, number)
            start = inner.build.apply("muli", number, build.constant(size))
            for load, buffer in buffers.items():
                type_ = vec.vector_type(load.result.type, size)
                inner.values[load.result] = inner.build.insert(vec.LoadOp(buffer, start, type_)).result
            return BODY.block(inner, self.loop.block)

        return _repeat(scope, build.constant(0), build.constant(size), 1, [], row)

    @property
    def defined_in_body(self) -> set[SSAValue]:
        return {result for op in self.loop.block.ops for result in op.results}
