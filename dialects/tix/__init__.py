"""The tensor-index dialect: kernels as loop nests over scalars, and the host code around them."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
    i64,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import (
    MemoryAllocEffect,
    Pure,
)

from tilewright.dialects.common.buffers import layout_of, shape_of
from tilewright.dialects.common.effects import WritesBuffer
from tilewright.dialects.common.limits import MAX_WRITTEN_SPLAT
from tilewright.dialects.common.nodes import OwnOp
from tilewright.dialects.common.scalar import element_type, index
from tilewright.dialects.common.schedules import ADOPTED, HOISTED, SCRATCH, SLOT, STACK
from tilewright.dialects.common.syntax import require
from tilewright.dialects.tix.calls import CallOp, Invocation, LibraryOp
from tilewright.dialects.tix.functions import FUNCTION_OPS
from tilewright.dialects.tix.loops import (
    ForOp,
    InnerLoop,
    KernelOp,
    Loop,
    ReduceOp,
    YieldOp,
    enclosing_kernel,
)
from tilewright.dialects.tix.memory import Access, Buffer, CheckOp, LoadOp, PrefetchOp, ScatterOp, StoreOp
from tilewright.dialects.tix.scan import PrefixOp, ScanOp
from tilewright.dialects.tix.sort import SortOp

__all__ = [
    "TIX", "Access", "AllocOp", "Buffer", "CallOp", "CheckOp", "ConstantOp", "DimOp", "EmptyOp", "ForOp",
    "FreeOp", "InnerLoop", "Invocation", "KernelOp", "LibraryOp", "LoadOp", "Loop", "PrefetchOp", "PrefixOp",
    "ReduceOp", "ScanOp", "ScatterOp", "SortOp", "StoreOp", "StrideOp", "YieldOp", "enclosing_kernel",
]  # fmt: skip


class _AxisQuery(OwnOp):
    buffer = operand_def(Buffer)
    axis = prop_def(IntegerAttr.constr(i64))
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$buffer `[` $axis `]` attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, axis: int) -> None:
        super().__init__(operands=[buffer], result_types=[index], properties={"axis": IntegerAttr(axis, i64)})

    def verify_(self) -> None:
        rank, axis = len(shape_of(self.buffer.type)), self.axis.value.data
        require(0 <= axis < rank, f"axis {axis} is out of range for rank {rank}")


@irdl_op_definition
class DimOp(_AxisQuery):
    """The size of a tensor or buffer along one axis.

    %n = tix.dim %x[1] : tensor<4x?xf32>
    """

    name = "tix.dim"


@irdl_op_definition
class StrideOp(_AxisQuery):
    """The distance, in elements, between neighbours along one axis.

    %s = tix.stride %x[0] : memref<?x?xf32, strided<[?, 1]>>
    """

    name = "tix.stride"


class _Allocation(OwnOp):
    sizes = var_operand_def(IndexType)
    assembly_format = "`(` $sizes `)` attr-dict `:` type($result)"

    def __init__(self, type_: Attribute, sizes: Sequence[SSAValue] = ()) -> None:
        super().__init__(operands=[sizes], result_types=[type_])

    def verify_(self) -> None:
        type_ = self.results[0].type
        expected = shape_of(type_).count(None)
        require(len(self.sizes) == expected, f"expected {expected} dynamic sizes, found {len(self.sizes)}")
        require(layout_of(type_) is None, f"expected the row-major layout, found {type_}")


@irdl_op_definition
class EmptyOp(_Allocation):
    """A tensor with undefined contents, for a kernel to fill. It takes one operand per dynamic size.

    %e = tix.empty(%n) : tensor<4x?xf32>
    """

    name = "tix.empty"
    result = result_def(TensorType)
    traits = traits_def(Pure())


@irdl_op_definition
class AllocOp(_Allocation):
    """A new row-major buffer with undefined contents, freed at the end of its block unless returned.

    Inside a kernel it has a static shape and is private to one iteration. `place-buffers` places it.

    At the top of a function, `plan-memory` may give it a `slot` of the arena, which is as large as the
    largest buffer that has it, or mark it as `adopted` from the first library call that has it as an out.

        %b = tix.alloc(%n) : memref<4x?xf32>
    """

    name = "tix.alloc"
    result = result_def(MemRefType)
    traits = traits_def(MemoryAllocEffect())
    irdl_options = (ParsePropInAttrDict(),)
    _stack, _scratch, _hoisted = STACK.define(), SCRATCH.define(), HOISTED.define()
    is_on_stack, is_in_scratch, is_hoisted = STACK, SCRATCH, HOISTED
    _slot, _adopted = SLOT.define(), ADOPTED.define()
    slot, is_adopted = SLOT, ADOPTED

    def verify_(self) -> None:
        super().verify_()
        is_placed = self.is_on_stack or self.is_in_scratch or self.is_hoisted
        require(not (self.sizes and is_placed), "expected a static shape for a buffer that is placed")
        require(not (self.is_on_stack and self.is_in_scratch), "expected 'stack' or 'scratch', found both")
        if self.slot >= 0 or self.is_adopted:
            is_plain = len(self.properties) == 1 and isinstance(self.parent_op(), FuncOp)
            require(is_plain, "expected 'slot' or 'adopted' alone, and outside kernels, loops and branches")


@irdl_op_definition
class FreeOp(OwnOp):
    """Says that an allocation or an argument is not used again. It stands at the top of a function.

    tix.free %b : memref<4x8xf32>
    """

    name = "tix.free"
    buffer = operand_def(MemRefType)
    traits = traits_def(WritesBuffer())
    assembly_format = "$buffer attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue) -> None:
        super().__init__(operands=[buffer])

    @property
    def target(self) -> SSAValue:
        return self.buffer

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), FuncOp), "expected no kernel, loop or branch around it")
        owner = self.buffer.owner
        require(owner is self.parent or isinstance(owner, AllocOp), "expected an allocation or an argument")


@irdl_op_definition
class ConstantOp(OwnOp):
    """Read-only data, as a tensor or a row-major buffer.

    %w = tix.constant dense<[1.0, 2.0]> : tensor<2xf32> -> memref<2xf32>
    """

    name = "tix.constant"
    value = prop_def(DenseIntOrFPElementsAttr)
    result = result_def(Buffer)
    traits = traits_def(Pure())
    assembly_format = "$value attr-dict `->` type($result)"

    def __init__(self, value: Attribute, type_: Attribute) -> None:
        super().__init__(result_types=[type_], properties={"value": value})

    def verify_(self) -> None:
        data, result = self.value.type, self.result.type
        same = shape_of(data) == shape_of(result) and element_type(data) == element_type(result)
        require(same and layout_of(result) is None, f"data of type {data} does not fit {result}")
        count = prod(data.get_shape())
        fits = count <= max(MAX_WRITTEN_SPLAT, len(self.value.data.data))
        require(fits, f"expected a splat of at most 2^26 elements, found {count}: fill a buffer in a kernel")


TIX = Dialect(
    "tix",
    [
        KernelOp, ForOp, ReduceOp, ScanOp, PrefixOp, YieldOp, LoadOp, StoreOp, ScatterOp, PrefetchOp, CheckOp,
        SortOp, DimOp, StrideOp, EmptyOp, AllocOp, FreeOp, ConstantOp, CallOp, LibraryOp, *FUNCTION_OPS,
    ],
)  # fmt: skip
