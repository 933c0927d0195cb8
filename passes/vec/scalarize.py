"""Turns every lane into a scalar, for targets without SIMD."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import VectorType, i1
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.dialects import vec
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import element_type, function_of, index, integer_of
from tilewright.dialects.common.syntax import values_of
from tilewright.passes.vec.pieces import PieceRewriter, Pieces, length_of


class Scalarizer(PieceRewriter):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self._lanes: dict[SSAValue, Pieces] = {}

    def define(self, value: SSAValue, pieces: Pieces) -> None:
        self._lanes[value] = pieces

    def carried_types(self, value: SSAValue) -> list[Attribute]:
        return [element_type(value.type)] * length_of(value)

    def carried_pieces(self, value: SSAValue, types: Sequence[Attribute]) -> Pieces:
        return self._lanes[value]

    def rewrite(self, op: Operation, builder: Builder) -> SSAValue | None:
        if isinstance(op, vec.ExtractOp):
            return self._lanes[op.vector][op.lane.value.data]
        if isinstance(op, vec.AnyOp):
            some, *others = dict.fromkeys(self._lanes[op.mask])
            for other in others:
                some = builder.apply("ori", some, other)
            return some
        if isinstance(op, vec.StoreOp | vec.ScatterOp):
            for lane in range(length_of(op.value)):
                self._store(op, lane, builder)
        else:
            result = op.results[0]
            compute = self._lane_function(op, builder)
            self._lanes[result] = [compute(lane) for lane in range(length_of(result))]
        return None

    def _lane_function(self, op: Operation, builder: Builder) -> Callable[[int], SSAValue]:
        element = element_type(op.results[0].type)
        if isinstance(op, vec.LoadOp | vec.GatherOp):
            return lambda lane: self._load(op, lane, builder)
        if isinstance(op, vec.SplatOp):
            return lambda lane: op.value
        if isinstance(op, vec.IotaOp):
            return lambda lane: builder.constant(lane, element)
        if isinstance(op, vec.MaskOp):
            if (count := integer_of(op.count)) is not None:
                return lambda lane: builder.constant(lane < count, i1)
            return lambda lane: builder.apply("cmpi.sgt", op.count, builder.constant(lane))
        if isinstance(op, vec.ShuffleOp):
            joined = [lane for vector in op.vectors for lane in self._lanes[vector]]
            picks = values_of(op.picks)
            return lambda lane: joined[picks[lane]]
        function = function_of(op)
        assert function is not None
        computed: dict[tuple[SSAValue, ...], SSAValue] = {}

        def apply(lane: int) -> SSAValue:
            operands = tuple(
                self._lanes[x][lane] if isinstance(x.type, VectorType) else x for x in op.operands
            )
            if function == "select" and (condition := integer_of(operands[0])) is not None:
                return operands[1 if condition else 2]
            if operands not in computed:
                computed[operands] = builder.apply(function, *operands, to=element)
            return computed[operands]

        return apply

    def _offset(
        self, op: vec.LoadOp | vec.GatherOp | vec.StoreOp | vec.ScatterOp, lane: int, builder: Builder
    ) -> SSAValue:
        if isinstance(op, vec.LoadOp | vec.StoreOp):
            return self.advanced(builder, op.offset, lane)
        step = self._lanes[op.offsets][lane]
        step = step if step.type == index else builder.apply("index_cast", step, to=index)
        return builder.apply("addi", op.offset, step)

    def _load(self, op: vec.LoadOp | vec.GatherOp, lane: int, builder: Builder) -> SSAValue:
        element = element_type(op.result.type)

        def load(place: Builder) -> SSAValue:
            return place.insert(vec.LoadOp(op.source, self._offset(op, lane, place), element)).result

        if op.mask is None or integer_of(active := self._lanes[op.mask][lane]) == 1:
            return load(builder)
        zero = builder.constant(0, element)
        if integer_of(active) == 0:
            return zero
        branch = builder.branch(active, [element])
        inside = builder.at_end(branch.true_region.block)
        inside.end_scf([load(inside)])
        builder.at_end(branch.false_region.block).end_scf([zero])
        return branch.results[0]

    def _store(self, op: vec.StoreOp | vec.ScatterOp, lane: int, builder: Builder) -> None:
        if op.mask is not None and integer_of(active := self._lanes[op.mask][lane]) != 1:
            if integer_of(active) == 0:
                return
            branch = builder.branch(active, [])
            for region in branch.regions:
                builder.at_end(region.block).end_scf()
            builder = builder.at_start(branch.true_region.block)
        builder.insert(vec.StoreOp(self._lanes[op.value][lane], op.target, self._offset(op, lane, builder)))
