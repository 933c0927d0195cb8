"""`tensor`, verified as MLIR verifies it. xDSL checks too little, and for pad and reshape too much."""

from collections.abc import Sequence
from math import prod
from typing import ClassVar, Self, cast

from xdsl.dialects import tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    TensorType,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.syntax import mixed_list, values_of
from tilewright.dialects.upstream.mending import YieldSyntax, element_type, verify_body, with_ops
from tilewright.dialects.upstream.tensor_scatter import GatherOp, ScatterOp

SLICE_PARTS = "static_offsets", "static_sizes", "static_strides"
Mixed = int | SSAValue
Box = Sequence[Sequence[Mixed]]
"""Offsets, sizes and strides."""


def box_of(op: Operation) -> Box:
    """For an op that takes or inserts a slice. Its only indices are the dynamic parts of the box."""
    dynamic = (operand for operand in op.operands if isinstance(operand.type, IndexType))
    return [mixed_list(op.properties[name], dynamic) for name in SLICE_PARTS]


def _shape(value: SSAValue) -> tuple[int, ...]:
    return cast(TensorType[Attribute], value.type).get_shape()


def _format_sizes(sizes: tuple[int, ...]) -> str:
    return f"[{', '.join('?' if size == DYNAMIC_INDEX else str(size) for size in sizes)}]"


def verify_same_elements(first: SSAValue, second: SSAValue) -> None:
    if element_type(first.type) != element_type(second.type):
        raise VerifyException(f"cannot change the element type, found {first.type} and {second.type}")


def verify_dynamic_count(sizes: tuple[int, ...], operand_count: int) -> None:
    if (expected := sizes.count(DYNAMIC_INDEX)) != operand_count:
        raise VerifyException(
            f"expected {expected} size operands for {_format_sizes(sizes)}, found {operand_count}"
        )


def verify_one_per_dimension(what: str, count: int, value: SSAValue) -> None:
    if count != (rank := len(_shape(value))):
        raise VerifyException(f"expected {rank} {what} for {value.type}, found {count}")


def verify_reassociation(
    collapsed: SSAValue, expanded: SSAValue, reassociation: ArrayAttr[ArrayAttr[IntegerAttr]]
) -> None:
    verify_same_elements(collapsed, expanded)
    groups = [[dimension.value.data for dimension in group] for group in reassociation]
    verify_one_per_dimension("reassociation groups", len(groups), collapsed)
    sizes = _shape(expanded)
    if not groups:
        if any(size != 1 for size in sizes):
            raise VerifyException(f"cannot reshape between {collapsed.type} and {expanded.type}")
        return
    if not all(groups) or [dimension for group in groups for dimension in group] != list(range(len(sizes))):
        raise VerifyException(f"reassociation {groups} must list each dimension of {expanded.type} in order")
    for group, size in zip(groups, _shape(collapsed), strict=True):
        factors = [sizes[dimension] for dimension in group]
        if size != (DYNAMIC_INDEX if DYNAMIC_INDEX in factors else prod(factors)):
            raise VerifyException(f"cannot reshape between {collapsed.type} and {expanded.type} by {groups}")


def verify_slice(op: Operation, whole: SSAValue, part: SSAValue) -> None:
    verify_same_elements(whole, part)
    offsets, sizes, strides = (values_of(op.properties[name]) for name in SLICE_PARTS)
    for what, values in (("offsets", offsets), ("sizes", sizes), ("strides", strides)):
        verify_one_per_dimension(what, len(values), whole)
    # The slice's type may leave out dimensions of size 1.
    kept = kept_axes(op, part)
    dropped = [size for axis, size in enumerate(sizes) if axis not in kept]
    if len(kept) != len(_shape(part)) or any(size != 1 for size in dropped):
        raise VerifyException(f"has sizes {_format_sizes(sizes)}, which do not give {part.type}")
    for axis, (extent, offset, size, stride) in enumerate(
        zip(_shape(whole), offsets, sizes, strides, strict=True)
    ):
        if DYNAMIC_INDEX < offset < 0:
            raise VerifyException(f"has the negative offset {offset}")
        if DYNAMIC_INDEX in (extent, offset, size, stride) or size == 0:
            continue
        for index in (offset, offset + (size - 1) * stride):
            if not 0 <= index < extent:
                raise VerifyException(f"reaches index {index} in dimension {axis} of {whole.type}")


def kept_axes(op: Operation, part: SSAValue) -> list[int]:
    """The axes of the whole that a slice of lower rank keeps."""
    shape, kept = _shape(part), list[int]()
    for axis, size in enumerate(values_of(op.properties["static_sizes"])):
        if len(kept) < len(shape) and shape[len(kept)] == size:
            kept.append(axis)
    return kept


class CastOp(tensor.CastOp):
    def verify_(self) -> None:
        super().verify_()  # type: ignore[no-untyped-call]
        if isinstance(self.source.type, TensorType) and isinstance(self.dest.type, TensorType):
            verify_same_elements(self.source, self.dest)


class CollapseShapeOp(tensor.CollapseShapeOp):
    def verify_(self) -> None:
        super().verify_()
        verify_reassociation(self.result, self.src, self.reassociation)


class ConcatOp(tensor.ConcatOp):
    # xDSL's `functional-type` parser looks for these in the class itself, not in its bases.
    inputs = vars(tensor.ConcatOp)["inputs"]
    result = vars(tensor.ConcatOp)["result"]

    def verify_(self) -> None:
        super().verify_()
        if self.dim.value.data < 0:
            raise VerifyException(f"has the negative dimension {self.dim.value.data}")


class EmptyOp(tensor.EmptyOp):
    def verify_(self) -> None:
        super().verify_()
        verify_dynamic_count(_shape(self.tensor), len(self.dynamic_sizes))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        sizes = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operands = parser.resolve_operands(sizes, [IndexType()] * len(sizes), position)
        return cls.create(operands=operands, result_types=[parser.parse_type()], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_operands(self.dynamic_sizes)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.tensor.type)


class ExpandShapeOp(tensor.ExpandShapeOp):
    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        verify_reassociation(self.src, self.result, self.reassociation)
        sizes = self.static_output_shape.get_values()
        verify_one_per_dimension("output sizes", len(sizes), self.result)
        verify_dynamic_count(sizes, len(self.dynamic_output_shape))
        if any(
            typed not in (DYNAMIC_INDEX, size) for size, typed in zip(sizes, _shape(self.result), strict=True)
        ):
            raise VerifyException(f"has sizes {_format_sizes(sizes)}, which do not give {self.result.type}")


class ExtractOp(tensor.ExtractOp):
    def verify_(self) -> None:
        super().verify_()
        verify_one_per_dimension("indices", len(self.indices), self.tensor)


class ExtractSliceOp(tensor.ExtractSliceOp):
    def verify_(self) -> None:
        super().verify_()
        verify_slice(self, self.source, self.result)


class FromElementsOp(tensor.FromElementsOp):
    def verify_(self) -> None:
        super().verify_()
        shape = _shape(self.result)
        if DYNAMIC_INDEX in shape or prod(shape) != len(self.elements):
            raise VerifyException(f"cannot make {self.result.type} from {len(self.elements)} elements")


@irdl_op_definition
class GenerateOp(IRDLOperation):
    """A tensor whose body computes each element from its indices."""

    name = "tensor.generate"

    dynamic_extents = var_operand_def(IndexType)
    body = region_def("single_block")
    result = result_def(TensorType[Attribute])

    traits = traits_def(RecursiveMemoryEffect())
    assembly_format = "$dynamic_extents $body attr-dict `:` type($result)"

    def verify_(self) -> None:
        shape = _shape(self.result)
        verify_dynamic_count(shape, len(self.dynamic_extents))
        verify_body(self.body, [IndexType()] * len(shape), "tensor.yield", [element_type(self.result.type)])


class InsertOp(tensor.InsertOp):
    def verify_(self) -> None:
        super().verify_()
        verify_one_per_dimension("indices", len(self.indices), self.dest)


class InsertSliceOp(tensor.InsertSliceOp):
    def verify_(self) -> None:
        super().verify_()
        verify_slice(self, self.dest, self.source)


class SliceOp(IRDLOperation):
    """What has a box of offsets, sizes and strides, after its other operands."""

    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    custom_directives = (DynamicIndexList,)
    BOX: ClassVar[str] = " ".join(
        f"custom<DynamicIndexList>(${name}, $static_{name})" for name in ("offsets", "sizes", "strides")
    )

    def verify_box(self, whole: SSAValue, part: SSAValue) -> None:
        for name, operands in zip(SLICE_PARTS, (self.offsets, self.sizes, self.strides), strict=True):
            verify_dynamic_count(values_of(self.properties[name]), len(operands))
        verify_slice(self, whole, part)


@irdl_op_definition
class ParallelInsertSliceOp(SliceOp):
    name = "tensor.parallel_insert_slice"
    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    assembly_format = f"$source `into` $dest `` {SliceOp.BOX} attr-dict `:` type($source) `into` type($dest)"

    def verify_(self) -> None:
        if getattr(self.parent_op(), "name", None) != "scf.forall.in_parallel":
            raise VerifyException("must be directly inside scf.forall.in_parallel")
        self.verify_box(self.dest, self.source)


@irdl_op_definition
class BitcastOp(IRDLOperation):
    name = "tensor.bitcast"
    source = operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        widths = {getattr(element_type(x.type), "bitwidth", None) for x in (self.source, self.result)}
        if len(widths) > 1 or None in widths or _shape(self.source) != _shape(self.result):
            raise VerifyException(f"cannot keep the bits of {self.source.type} in {self.result.type}")


class PadOp(tensor.PadOp):
    traits = traits_def(RecursiveMemoryEffect())

    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        verify_same_elements(self.source, self.result)
        lows, highs = self.static_low.get_values(), self.static_high.get_values()
        for amounts, operands in ((lows, self.low), (highs, self.high)):
            verify_one_per_dimension("padding sizes", len(amounts), self.source)
            verify_dynamic_count(amounts, len(operands))
        sizes = tuple(
            DYNAMIC_INDEX if DYNAMIC_INDEX in parts else sum(parts)
            for parts in zip(lows, _shape(self.source), highs, strict=True)
        )
        shape = _shape(self.result)
        if len(sizes) != len(shape) or any(
            size not in (DYNAMIC_INDEX, typed) for size, typed in zip(sizes, shape, strict=True)
        ):
            raise VerifyException(f"has sizes {_format_sizes(sizes)}, which do not give {self.result.type}")
        verify_body(self.region, [IndexType()] * len(shape), "tensor.yield", [element_type(self.result.type)])


class ReshapeOp(tensor.ReshapeOp):
    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        verify_same_elements(self.source, self.result)
        before, after = _shape(self.source), _shape(self.result)
        if _shape(self.shape) != (len(after),):
            raise VerifyException(f"expected a shape operand of {len(after)} sizes, found {self.shape.type}")
        if DYNAMIC_INDEX not in before + after and prod(before) != prod(after):
            raise VerifyException(f"cannot reshape between {self.source.type} and {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, operands = parser.pos, [parser.parse_unresolved_operand()]
        with parser.in_parens():
            operands.append(parser.parse_unresolved_operand())
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        signature = parser.parse_function_type()
        return cls.create(
            operands=parser.resolve_operands(operands, signature.inputs.data, position),
            result_types=signature.outputs.data,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.source)
        printer.print_operands([self.shape])
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)


class YieldOp(YieldSyntax, tensor.YieldOp):
    traits = traits_def(IsTerminator(), Pure())


TENSOR = with_ops(
    tensor.Tensor,
    [
        CastOp,
        CollapseShapeOp,
        ConcatOp,
        EmptyOp,
        ExpandShapeOp,
        ExtractOp,
        ExtractSliceOp,
        FromElementsOp,
        BitcastOp,
        GatherOp,
        GenerateOp,
        ParallelInsertSliceOp,
        InsertOp,
        InsertSliceOp,
        PadOp,
        ReshapeOp,
        ScatterOp,
        YieldOp,
    ],
)
