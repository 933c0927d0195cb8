"""Prints the ops that are one C++ expression: functions, lane movement and memory accesses."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.dialects import vec
from tilewright.dialects.common.nodes import operands_of
from tilewright.dialects.common.scalar import definition
from tilewright.dialects.common.syntax import values_of
from tilewright.lowering.emit.cpp.isas import table_of
from tilewright.lowering.emit.cpp.isas.table import Intrinsics
from tilewright.lowering.emit.cpp.library import Library
from tilewright.lowering.emit.cpp.per_lane import per_lane
from tilewright.lowering.emit.cpp.registers import MEMORY_TYPES, Lanes, Operand, vector_of
from tilewright.lowering.emit.cpp.scalars import scalar_function
from tilewright.lowering.emit.cpp.transpose import transpose_helper
from tilewright.passes.vec.expand import uniform_constant
from tilewright.passes.vec.native import machine_type, signature_of
from tilewright.targets.cpu import Isa


def as_extremum(op: Operation) -> str | None:
    """ "max" for a vector `a > b ? a : b` and "min" for `a < b ? a : b`: exactly what x86 computes."""
    if op.name != "arith.select" or not vec.lanes_of(op.operands[0].type):
        return None
    comparison, compared = definition(op.operands[0])
    if comparison not in ("cmpf.ogt", "cmpf.olt"):
        return None
    choices = tuple(op.operands[1:])
    if choices not in (compared, compared[::-1]):
        return None
    return "max" if (comparison == "cmpf.ogt") == (choices == compared) else "min"


def is_absorbed(op: Operation) -> bool:
    """Whether `op` is a comparison that only extrema use."""
    return op.name == "arith.cmpf" and all(as_extremum(use.operation) for use in op.results[0].uses)


def _is_never_positive(value: SSAValue) -> bool:
    function, arguments = definition(value)
    if function == "copysign":
        return (uniform_constant(arguments[1]) or 0) < 0
    return function == "negf" and definition(arguments[0])[0] == "absf"


class Expressions:
    def __init__(self, isa: Isa, library: Library, operand: Callable[[SSAValue], Operand]) -> None:
        self.isa = isa
        self.library = library
        self.operand = operand

    @cached_property
    def table(self) -> Intrinsics[Any]:
        """Code without SIMD has none, and never asks."""
        return table_of(self.isa)(self.library)

    def of(self, op: Operation) -> str:
        if (wanted := signature_of(op)) is not None:
            values = operands_of(op)
            if (extremum := as_extremum(op)) is not None:
                return self.table.extremum(
                    extremum, list(map(self.operand, values[1:])), self._vector(values[-1])
                )
            operands = [self.operand(value) for value in values]
            if not vec.lanes_of(op.results[0].type):
                return scalar_function(wanted, [x.text for x in operands], self.isa, self.library)
            if wanted == ("exp", "f32", "f32") and _is_never_positive(op.operands[0]):
                return self.library.call("exp_below_70", *operands)
            if isinstance(op, vec.PerLaneOp):
                return per_lane(wanted, operands, self._vector(values[-1]), self.table)
            return self.table.function(wanted, operands, self._vector(values[-1]))
        match op:
            case vec.SplatOp():
                return self.table.splat(self.operand(op.value), self._vector(op.result))
            case vec.IotaOp():
                return self.table.iota(self._vector(op.result))
            case vec.MaskOp():
                return self.table.first_lanes(self.operand(op.count), self._vector(op.result))
            case vec.AnyOp():
                return self.table.any_lane(self._text(op.mask), self._vector(op.mask))
            case vec.ExtractOp():
                return self.table.extract(self._text(op.vector), self._vector(op.vector), op.lane.value.data)
            case vec.ShuffleOp():
                return self.table.shuffle(
                    [self._text(x) for x in op.vectors], self._vector(op.vectors[0]), values_of(op.picks)
                )
            case vec.PrefetchOp():
                helper = f"{self.library.use('prefetch')}<{op.level.value.data}>"
                return f"{helper}({self._text(op.buffer)}, {self._text(op.offset)})"
            case vec.MatmulOp():
                return self._matmul(op)
            case vec.TransposeOp():
                element, size = machine_type(op.source.type), op.size.value.data
                # The lambda asks for the table only if a tile fits in registers.
                helper = transpose_helper(
                    element, size, self.isa, self.library, lambda *tile: self.table.transpose(*tile)
                )
                source_place = self._address(op.source, op.source_offset), self._text(op.source_stride)
                target_place = self._address(op.target, op.target_offset), self._text(op.target_stride)
                return self.library.call(helper, *source_place, *target_place)
        assert isinstance(op, vec.LoadOp | vec.StoreOp | vec.GatherOp | vec.ScatterOp)
        return self._access(op)

    def _matmul(self, op: vec.MatmulOp) -> str:
        self.library.has_matrix_units = True
        places = (op.operands[k : k + 3] for k in (0, 3, 6))
        fields = [x for buffer, at, step in places for x in (self._address(buffer, at), self._text(step))]
        fields += [self._text(op.rows), self._text(op.steps), "true" if op.accumulates else "false"]
        types = ", ".join(MEMORY_TYPES[machine_type(buffer.type)] for buffer in (op.left, op.target))
        unit = op.unit.data if op.unit else "plain"
        return f"tw::product<tw::Unit::{unit}, {op.columns.value.data}, {types}>({{{', '.join(fields)}}})"

    def _access(self, op: vec.LoadOp | vec.StoreOp | vec.GatherOp | vec.ScatterOp) -> str:
        buffer, data = (
            (op.source, op.result) if isinstance(op, vec.LoadOp | vec.GatherOp) else (op.target, op.value)
        )
        if not vec.lanes_of(data.type):
            element = f"{self._text(buffer)}[{self._text(op.offset)}]"
            return element if isinstance(op, vec.LoadOp) else f"{element} = {self._text(data)}"
        address, vector = self._address(buffer, op.offset), self._vector(data)
        if isinstance(op, vec.StoreOp) and (count := self._leading_lanes(op)) is not None:
            return self.table.store_first(self._text(data), address, self._text(count), vector)
        mask = None if op.mask is None else self._text(op.mask)
        if isinstance(op, vec.LoadOp):
            return self.table.load(address, mask, vector)
        if isinstance(op, vec.StoreOp):
            return self.table.store(self._text(data), address, mask, vector)
        offsets, steps = self._text(op.offsets), self._vector(op.offsets)
        if isinstance(op, vec.GatherOp):
            return self.table.gather(address, offsets, steps, mask, vector)
        return self.table.scatter(self._text(data), address, offsets, steps, mask, vector)

    def _leading_lanes(self, op: vec.StoreOp) -> SSAValue | None:
        """The count behind the mask of a store, where the ISA is better off with that."""
        source = op.mask and op.mask.owner
        return source.count if isinstance(source, vec.MaskOp) and self.table.stores_by_count else None

    def vector(self, type_: Attribute) -> Lanes:
        vector: Lanes = self.table.vector_type(*vector_of(type_, self.isa))
        return vector

    def _vector(self, value: SSAValue) -> Lanes:
        return self.vector(value.type)

    def _text(self, value: SSAValue) -> str:
        return self.operand(value).text

    def _address(self, buffer: SSAValue, offset: SSAValue) -> str:
        base, distance = self._text(buffer), self.operand(offset)
        return base if distance.constant == 0 else f"{base} + {distance}"
