"""Tools to replace a stock xDSL op without touching it."""

from collections.abc import Iterable
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import MemRefType, TensorType, VectorType
from xdsl.ir import Attribute, Dialect, Operation, OpTraits, Region
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException


def redefine(
    stock: type[Operation], definition: type[Operation], traits: OpTraits | None = None
) -> type[Operation]:
    """A subclass of `stock` with the operands, properties, syntax and verifier of `definition`.

    xDSL cannot derive one op definition from another, so the two are joined after both are complete.
    """
    members = {"name": stock.name, "traits": traits or stock.traits, "__module__": definition.__module__}
    return cast(type[Operation], type(stock.__name__, (definition, stock), members))


def with_ops(stock: Dialect, ops: Iterable[type[Operation]]) -> Dialect:
    """A copy of `stock` in which `ops` are added, or take the place of their namesakes."""
    by_name = {op.name: op for op in (*stock.operations, *ops)}
    return Dialect(stock.name, list(by_name.values()), list(stock.attributes), stock._interfaces)


class NeedsCompletion(IRDLOperation):
    """An op with parts that its text may leave out. Readers call `complete` once its operands are set."""

    HAS_IMPLIED_BODY: ClassVar[bool] = False

    def complete(self) -> None:
        raise NotImplementedError


class YieldSyntax(IRDLOperation):
    """`name %a, %b {attributes} : types`, where xDSL has the attributes first."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, operands, types = parser.pos, [], []
        while (operand := parser.parse_optional_unresolved_operand()) is not None:
            operands.append(operand)
            if parser.parse_optional_punctuation(",") is None:
                break
        attributes = parser.parse_optional_attr_dict()
        if operands:
            parser.parse_punctuation(":")
            types = list(parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type))
        return cls.create(operands=parser.resolve_operands(operands, types, position), attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" " if self.operands else "")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : " if self.operands else "")
        printer.print_list(self.operand_types, printer.print_attribute)


def element_type(type: Attribute) -> Attribute:
    """That of a tensor, memref or vector. Unlike `scalar.element_type`, it leaves a complex number whole."""
    return type.element_type if isinstance(type, TensorType | VectorType | MemRefType) else type


def with_element_type(type: Attribute, element: Attribute) -> Attribute:
    """The tensor, memref, vector or scalar type that has the shape of `type` and holds `element`."""
    if isinstance(type, TensorType):
        return TensorType(element, type.shape, type.encoding)
    if isinstance(type, MemRefType):
        return MemRefType(element, type.shape, type.layout, type.memory_space)
    if isinstance(type, VectorType):
        return VectorType(element, type.shape, type.scalable_dims)
    return element


def parse_result_types(parser: Parser) -> list[Attribute]:
    """Reads `-> type` or `-> (types)`, if present."""
    if parser.parse_optional_punctuation("->") is None:
        return []
    types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if types is None else list(types)


def type_list(types: Iterable[Attribute]) -> str:
    return f"({', '.join(map(str, types))})"


def verify_body(
    region: Region, arguments: Iterable[Attribute], terminator: str, yielded: Iterable[Attribute]
) -> None:
    """Checks what the single block of `region` takes and what it yields."""
    block, arguments, yielded = region.block, tuple(arguments), tuple(yielded)
    if tuple(block.arg_types) != arguments:
        raise VerifyException(
            f"expected a body with arguments {type_list(arguments)}, found {type_list(block.arg_types)}"
        )
    last = block.last_op
    if last is None or last.name != terminator:
        raise VerifyException(f"expected a body that ends in {terminator}")
    if tuple(last.operand_types) != yielded:
        raise VerifyException(
            f"expected a body that yields {type_list(yielded)}, found {type_list(last.operand_types)}"
        )
