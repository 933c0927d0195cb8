"""`tensor.scatter`, which xDSL lacks."""

from xdsl.dialects.builtin import DenseArrayBase, IndexType, IntegerType, TensorType, UnitAttr, i64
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


@irdl_op_definition
class ScatterOp(IRDLOperation):
    """`dest`, with a slice of `source` at each of the coordinates along the last axis of `indices`."""

    name = "tensor.scatter"
    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    indices = operand_def(TensorType)
    scatter_dims = prop_def(DenseArrayBase.constr(i64))
    unique = opt_prop_def(UnitAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    @property
    def dims(self) -> tuple[int, ...]:
        return syntax.values_of(self.scatter_dims)

    @property
    def keeps_dims(self) -> bool:
        """Whether `source` has an axis of size 1 for each of `dims`, or leaves them out."""
        batch, rank = len(shape_of(self.indices.type)) - 1, len(shape_of(self.dest.type))
        return len(shape_of(self.source.type)) == batch + rank

    def verify_(self) -> None:
        dims, shape, indices = self.dims, shape_of(self.dest.type), shape_of(self.indices.type)
        valid = bool(dims) and list(dims) == sorted(set(dims) & set(range(len(shape))))
        require(valid, f"expected rising scatter_dims below {len(shape)}, found {list(dims)}")
        require(
            indices[-1:] == (len(dims),)
            and isinstance(element_type(self.indices.type), IntegerType | IndexType),
            f"expected integer indices whose last size is {len(dims)}, found {self.indices.type}",
        )
        require(self.unique is not None, "expected the keyword 'unique'")
        part = [1 if d in dims else size for d, size in enumerate(shape) if self.keeps_dims or d not in dims]
        require(
            shape_of(self.source.type) == (*indices[:-1], *part)
            and element_type(self.source.type) == element_type(self.dest.type),
            f"the source {self.source.type} does not fit {self.dest.type} and {self.indices.type}",
        )
        syntax.require_types("a result", [self.result.type], [self.dest.type])

    def print(self, printer: Printer) -> None:
        for text, operand in zip((" ", " into ", "["), self.operands, strict=True):
            printer.print_string(text)
            printer.print_ssa_value(operand)
        printer.print_string(f"] scatter_dims({list(self.dims)})" + " unique" * (self.unique is not None))
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> "ScatterOp":
        names = [parser.parse_unresolved_operand()]
        parser.parse_keyword("into")
        names.append(parser.parse_unresolved_operand())
        with parser.in_square_brackets():
            names.append(parser.parse_unresolved_operand())
        parser.parse_keyword("scatter_dims")
        with parser.in_parens():
            dims = syntax.parse_integers(parser)
        unique = UnitAttr() if parser.parse_optional_keyword("unique") else None
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start, signature = parser.pos, parser.parse_function_type()
        if (len(signature.inputs), len(signature.outputs)) != (3, 1):
            parser.raise_error("expected three operand types and one result type", start)
        return cls(
            operands=parser.resolve_operands(names, signature.inputs.data, start),
            result_types=signature.outputs.data,
            properties={"scatter_dims": dims, "unique": unique},
            attributes=attributes,
        )
