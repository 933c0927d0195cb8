"""The ops of `memref` and `bufferization` that bufferized linalg has."""

from typing import Any, ClassVar, Self

from xdsl.dialects import bufferization as stock_bufferization
from xdsl.dialects import memref as stock
from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser

from tilewright.dialects.common.buffers import shape_of, shapes_agree
from tilewright.dialects.common.syntax import require, values_of
from tilewright.dialects.upstream.mending import element_type
from tilewright.dialects.upstream.tensor import (
    SliceOp,
    verify_dynamic_count,
    verify_one_per_dimension,
    verify_reassociation,
    verify_same_elements,
)
from tilewright.dialects.upstream.views import value_of_global


class _Allocation(IRDLOperation):
    sizes = var_operand_def(IndexType)
    symbols = var_operand_def(IndexType)
    alignment = opt_prop_def(IntegerAttr[I64])
    result = result_def(MemRefType)
    irdl_options = (AttrSizedOperandSegments(as_property=True), ParsePropInAttrDict())
    assembly_format = "`(` $sizes `)` (`` `[` $symbols^ `]`)? attr-dict `:` type($result)"

    def verify_(self) -> None:
        verify_dynamic_count(self.result.type.get_shape(), len(self.sizes))


@irdl_op_definition
class AllocOp(_Allocation):
    name = "memref.alloc"


@irdl_op_definition
class AllocaOp(_Allocation):
    name = "memref.alloca"


@irdl_op_definition
class SubviewOp(SliceOp):
    name = "memref.subview"
    source = operand_def(MemRefType)
    result = result_def(MemRefType)
    assembly_format = f"$source `` {SliceOp.BOX} attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        self.verify_box(self.source, self.result)


def _verify_alike(op: IRDLOperation) -> None:
    first, second = (*op.operands, *op.results)[:2]
    verify_same_elements(first, second)
    fits = shapes_agree(shape_of(first.type), shape_of(second.type))
    require(fits, f"expected one shape, found {first.type} and {second.type}")


@irdl_op_definition
class CastOp(IRDLOperation):
    name = "memref.cast"
    source = operand_def(MemRefType)
    result = result_def(MemRefType)
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"
    verify_ = _verify_alike


@irdl_op_definition
class CopyOp(IRDLOperation):
    name = "memref.copy"
    source = operand_def(MemRefType)
    target = operand_def(MemRefType)
    assembly_format = "$source `,` $target attr-dict `:` type($source) `to` type($target)"
    verify_ = _verify_alike


@irdl_op_definition
class CollapseShapeOp(IRDLOperation):
    name = "memref.collapse_shape"
    source = operand_def(MemRefType)
    reassociation = prop_def(ArrayAttr[ArrayAttr[IntegerAttr]])
    result = result_def(MemRefType)
    assembly_format = "$source $reassociation attr-dict `:` type($source) `into` type($result)"

    def verify_(self) -> None:
        verify_reassociation(self.result, self.source, self.reassociation)


@irdl_op_definition
class ExpandShapeOp(IRDLOperation):
    name = "memref.expand_shape"
    source = operand_def(MemRefType)
    output_shape = var_operand_def(IndexType)
    reassociation = prop_def(ArrayAttr[ArrayAttr[IntegerAttr]])
    static_output_shape = prop_def(DenseArrayBase.constr(i64))
    result = result_def(MemRefType)
    custom_directives = (DynamicIndexList,)
    assembly_format = (
        "$source $reassociation `output_shape` custom<DynamicIndexList>($output_shape, $static_output_shape)"
        " attr-dict `:` type($source) `into` type($result)"
    )

    def verify_(self) -> None:
        verify_reassociation(self.source, self.result, self.reassociation)
        verify_one_per_dimension(
            "output sizes", len(sizes := values_of(self.static_output_shape)), self.result
        )
        verify_dynamic_count(sizes, len(self.output_shape))


@irdl_op_definition
class GlobalOp(IRDLOperation):
    """Only a constant, since a program keeps no state between calls."""

    name = "memref.global"
    sym_name = prop_def(StringAttr)
    sym_visibility = opt_prop_def(StringAttr)
    type = prop_def(MemRefType)
    initial_value = opt_prop_def(Attribute)
    constant = opt_prop_def(UnitAttr)
    alignment = opt_prop_def(IntegerAttr[I64])
    _ADVICE: ClassVar[str] = "expected a constant with a value: pass any other global as an argument"

    def verify_(self) -> None:
        value = self.initial_value
        require(self.constant is not None and isinstance(value, DenseIntOrFPElementsAttr), self._ADVICE)
        require(getattr(value, "type", None) == _as_tensor(self.type), f"has a value that is no {self.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entries: dict[str, Attribute] = {}
        if (visibility := parser.parse_optional_str_literal()) is not None:
            entries["sym_visibility"] = StringAttr(visibility)
        if parser.parse_optional_keyword("constant") is None:
            parser.raise_error(cls._ADVICE)
        entries |= {"constant": UnitAttr(), "sym_name": parser.parse_symbol_name()}
        parser.parse_punctuation(":")
        entries["type"] = type_ = parser.parse_type()
        parser.parse_punctuation("=")
        if parser.parse_optional_keyword("dense") is None or not isinstance(type_, MemRefType):
            parser.raise_error(cls._ADVICE)
        entries["initial_value"] = parser.parse_dense_int_or_fp_elements_attr(_as_tensor(type_))
        return cls.create(properties=entries, attributes=parser.parse_optional_attr_dict())


def _as_tensor(type_: MemRefType) -> TensorType[Any]:
    return TensorType(element_type(type_), type_.get_shape())


class GetGlobalOp(stock.GetGlobalOp):
    def verify_(self) -> None:
        value_of_global(self)


class ToTensorOp(stock_bufferization.ToTensorOp):
    verify_ = _verify_alike


@irdl_op_definition
class ToBufferOp(IRDLOperation):
    name = "bufferization.to_buffer"
    source = operand_def(TensorType)
    read_only = opt_prop_def(UnitAttr)
    result = result_def(MemRefType)
    assembly_format = "$source (`read_only` $read_only^)? attr-dict `:` type($source) `to` type($result)"
    verify_ = _verify_alike


MEMREF = Dialect(
    "memref",
    [
        AllocOp, AllocaOp, CastOp, CollapseShapeOp, CopyOp, ExpandShapeOp, GlobalOp, SubviewOp,
        stock.DeallocOp, stock.DimOp, GetGlobalOp, stock.LoadOp, stock.StoreOp,
    ],
)  # fmt: skip
BUFFERIZATION = Dialect(
    "bufferization",
    [
        ToBufferOp,
        ToTensorOp,
        stock_bufferization.AllocTensorOp,
        stock_bufferization.MaterializeInDestinationOp,
    ],
)
