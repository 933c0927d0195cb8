"""The loads and stores of the tile dialect: structured ones, and the pointers that they become."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import MemRefType, StringAttr, i1, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
)

from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.effects import ReadsBuffer, WarmsCache, WritesBuffer
from tilewright.dialects.common.scalar import INTEGER_ATOMICS, element_type, index, is_atomic
from tilewright.dialects.common.syntax import require, require_types
from tilewright.dialects.tile.base import TileOp, require_kernel, tile_format
from tilewright.dialects.tile.types import Dims, dims_of, joint_dims, require_broadcast

_EVICT = "(`evict` custom<Word>($evict)^)?"
_LOAD_CLAUSES = f"(`mask` %mask^)? (`fill` %fill^)? {_EVICT} attr-dict `:` type($result)"
_STORE_CLAUSES = f"(`mask` %mask^)? {_EVICT} (`atomic` custom<Word>($atomic)^)? attr-dict"


def require_condition(value: SSAValue | None) -> None:
    if value is not None:
        require_types("a condition's element", [element_type(value.type)], [i1])


def _verify_access(op: "Load | Store", value: SSAValue) -> None:
    require_kernel(op)
    require_types("an element", [element_type(value.type)], [element_type(op.buffer.type)])
    require_condition(op.mask)
    require_broadcast(op.operands, op.dims)
    if op.evict is not None:
        valid = op.evict.data in ("first", "last")
        require(valid, f"expected evict first or evict last, found {op.evict.data}")
    elements = [element_type(position.type) for position in op.indices]
    if op.STRUCTURED:
        require_types("indices", elements, [index] * len(shape_of(op.buffer.type)))
    for element in elements:
        require(element in (index, i32), f"expected offsets of type index or i32, found {element}")


class Load(TileOp):
    STRUCTURED: ClassVar[bool]
    source = operand_def(MemRefType)
    indices = var_operand_def()
    mask = opt_operand_def()
    fill = opt_operand_def()
    evict = opt_prop_def(StringAttr)
    result = result_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(ReadsBuffer())

    def __init__(
        self,
        source: SSAValue,
        indices: Sequence[SSAValue],
        type_: Attribute,
        mask: SSAValue | None = None,
        fill: SSAValue | None = None,
        evict: StringAttr | None = None,
    ) -> None:
        super().__init__(
            operands=[source, indices, mask, fill], result_types=[type_], properties={"evict": evict}
        )

    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    @property
    def dims(self) -> Dims:
        return dims_of(self.result.type)

    def verify_(self) -> None:
        _verify_access(self, self.result)
        if self.fill is not None:
            require(self.mask is not None, "expected a mask beside the fill value")
            require_types("a fill value", [self.fill.type], [element_type(self.result.type)])


class Store(TileOp):
    STRUCTURED: ClassVar[bool]
    value = operand_def()
    target = operand_def(MemRefType)
    indices = var_operand_def()
    mask = opt_operand_def()
    evict = opt_prop_def(StringAttr)
    atomic = opt_prop_def(StringAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(WritesBuffer())

    def __init__(
        self,
        value: SSAValue,
        target: SSAValue,
        indices: Sequence[SSAValue],
        mask: SSAValue | None = None,
        evict: StringAttr | None = None,
        atomic: StringAttr | None = None,
    ) -> None:
        super().__init__(
            operands=[value, target, indices, mask], properties={"evict": evict, "atomic": atomic}
        )

    @property
    def buffer(self) -> SSAValue:
        return self.operands[1]

    @property
    def dims(self) -> Dims:
        return joint_dims(self.operands)

    def verify_(self) -> None:
        _verify_access(self, self.value)
        if self.atomic is not None:
            require(
                is_atomic(self.atomic.data, self.value.type),
                f"expected atomic addf, or one of {', '.join(INTEGER_ATOMICS)} on 32 or 64 bits, "
                f"found {self.atomic.data} on {element_type(self.value.type)}",
            )


@irdl_op_definition
class LoadOp(Load):
    """Reads one element per lane, with one index per axis of the buffer. A scalar index adds no dimension.

    Lanes that are inactive or masked off touch no memory. They hold `fill`, or else poison. `evict first`
    and `evict last` tell the cache whether the data will be read again.

        %v = tile.load %x[%i, %j] mask %m fill %zero : !tile.block<B0 x B1 x f32>
    """

    name = "tile.load"
    STRUCTURED: ClassVar[bool] = True
    assembly_format = tile_format(f"%source `[` %indices `]` {_LOAD_CLAUSES}")


@irdl_op_definition
class StoreOp(Store):
    """Writes one element per lane, except in lanes that are inactive or masked off.

    With `atomic`, each lane combines its value with the element instead, and many may name the same one.

        tile.store %v, %y[%i, %j] mask %m evict first
        tile.store %v, %sums[%row, %j] atomic addf
    """

    name = "tile.store"
    STRUCTURED: ClassVar[bool] = True
    assembly_format = tile_format(f"%value `,` %target `[` %indices `]` {_STORE_CLAUSES}")


@irdl_op_definition
class PointerLoadOp(Load):
    """A `tile.load` at offsets, in elements, that are added in turn to the buffer's 64-bit address.

    %v = tile.pointer_load %x + %start + %lanes mask %m : !tile.block<B0 x f32>
    """

    name = "tile.pointer_load"
    STRUCTURED: ClassVar[bool] = False
    assembly_format = tile_format(f"%source custom<Summands>(%indices) {_LOAD_CLAUSES}")


@irdl_op_definition
class PointerStoreOp(Store):
    """A `tile.store` at offsets, in elements, that are added in turn to the buffer's 64-bit address.

    tile.pointer_store %v, %y + %start + %lanes mask %m
    """

    name = "tile.pointer_store"
    STRUCTURED: ClassVar[bool] = False
    assembly_format = tile_format(f"%value `,` %target custom<Summands>(%indices) {_STORE_CLAUSES}")


@irdl_op_definition
class BarrierOp(TileOp):
    """Orders a program's accesses to a buffer: those ahead of it are over, in all lanes, before others.

    tile.barrier %y
    """

    name = "tile.barrier"
    target = operand_def(MemRefType)
    traits = traits_def(WritesBuffer())
    assembly_format = tile_format("%target attr-dict")

    def __init__(self, target: SSAValue) -> None:
        super().__init__(operands=[target])

    def verify_(self) -> None:
        require_kernel(self)


@irdl_op_definition
class AwaitOp(TileOp):
    """Waits until the earlier kernels of the call have ended. The ops ahead of it may run beside those.

    They must have no effects, but to read what no kernel of the call writes. Each program must reach one.

        tile.await
    """

    name = "tile.await"
    traits = traits_def(WarmsCache())
    assembly_format = "attr-dict"

    def verify_(self) -> None:
        require_kernel(self)
