"""`tensor.gather` and `tensor.scatter`, which xDSL lacks."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import DenseArrayBase, IndexType, IntegerType, TensorType, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects.common import syntax
from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.syntax import require
from tilewright.dialects.upstream.mending import element_type


class _Indexed(IRDLOperation):
    """Relates a whole tensor to slices of it, at the coordinates along the last axis of `indices`."""

    unique = opt_prop_def(UnitAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())
    DIMS: ClassVar[str]

    @property
    def whole_and_slices(self) -> tuple[SSAValue, SSAValue]:
        raise NotImplementedError

    @property
    def dims(self) -> tuple[int, ...]:
        return syntax.values_of(self.properties[self.DIMS])

    @property
    def keeps_dims(self) -> bool:
        """Whether the slices have an axis of size 1 for each of `dims`, or leave them out."""
        whole, slices, indices = (len(shape_of(x.type)) for x in (*self.whole_and_slices, self.operands[-1]))
        return slices == indices - 1 + whole

    def verify_(self) -> None:
        whole, slices, given = (value.type for value in (*self.whole_and_slices, self.operands[-1]))
        dims, shape, indices = self.dims, shape_of(whole), shape_of(given)
        valid = bool(dims) and list(dims) == sorted(set(dims) & set(range(len(shape))))
        require(valid, f"expected rising {self.DIMS} below {len(shape)}, found {list(dims)}")
        require(
            indices[-1:] == (len(dims),) and isinstance(element_type(given), IntegerType | IndexType),
            f"expected integer indices whose last size is {len(dims)}, found {given}",
        )
        noun = "source" if len(self.operands) > 2 else "result"
        part = [1 if d in dims else size for d, size in enumerate(shape) if self.keeps_dims or d not in dims]
        require(
            shape_of(slices) == (*indices[:-1], *part) and element_type(slices) == element_type(whole),
            f"the {noun} {slices} does not fit {whole} and {given}",
        )

    def print(self, printer: Printer) -> None:
        for text, operand in zip(
            (" ", *[" into "] * (len(self.operands) - 2), "["), self.operands, strict=True
        ):
            printer.print_string(text)
            printer.print_ssa_value(operand)
        printer.print_string(f"] {self.DIMS}({list(self.dims)})" + " unique" * (self.unique is not None))
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = [parser.parse_unresolved_operand()]
        if cls.DIMS == "scatter_dims":
            parser.parse_keyword("into")
            names.append(parser.parse_unresolved_operand())
        with parser.in_square_brackets():
            names.append(parser.parse_unresolved_operand())
        parser.parse_keyword(cls.DIMS)
        with parser.in_parens():
            dims = syntax.parse_integers(parser)
        unique = UnitAttr() if parser.parse_optional_keyword("unique") else None
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start, signature = parser.pos, parser.parse_function_type()
        if (len(signature.inputs), len(signature.outputs)) != (len(names), 1):
            parser.raise_error(f"expected {len(names)} operand types and one result type", start)
        return cls(
            operands=parser.resolve_operands(names, signature.inputs.data, start),
            result_types=signature.outputs.data,
            properties={cls.DIMS: dims, "unique": unique},
            attributes=attributes,
        )


@irdl_op_definition
class GatherOp(_Indexed):
    name = "tensor.gather"
    source = operand_def(TensorType)
    indices = operand_def(TensorType)
    gather_dims = prop_def(DenseArrayBase.constr(i64))
    DIMS: ClassVar[str] = "gather_dims"

    @property
    def whole_and_slices(self) -> tuple[SSAValue, SSAValue]:
        return self.source, self.result


@irdl_op_definition
class ScatterOp(_Indexed):
    name = "tensor.scatter"
    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    indices = operand_def(TensorType)
    scatter_dims = prop_def(DenseArrayBase.constr(i64))
    DIMS: ClassVar[str] = "scatter_dims"

    @property
    def whole_and_slices(self) -> tuple[SSAValue, SSAValue]:
        return self.dest, self.source

    def verify_(self) -> None:
        super().verify_()
        require(self.unique is not None, "expected the keyword 'unique'")
        syntax.require_types("a result", [self.result.type], [self.dest.type])
