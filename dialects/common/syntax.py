"""Pieces of custom syntax and verification that several ops share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.scalar import index
from tilewright.dialects.common.schedules import attributes_of

T = TypeVar("T")


def integers(values: Iterable[int]) -> DenseArrayBase:
    return DenseArrayBase.from_list(i64, list(values))


def values_of(array: Attribute) -> tuple[int, ...]:
    assert isinstance(array, DenseArrayBase)
    return tuple(int(value) for value in array.get_values())


def parse_integers(parser: Parser) -> DenseArrayBase:
    """`[1, 2, 3]`"""
    return integers(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer))


def print_integers(printer: Printer, array: Attribute) -> None:
    printer.print_string(str(list(values_of(array))))


def parse_axes(parser: Parser) -> tuple[list[Parser.Argument], list[SSAValue]]:
    """`(%i < %n, %j < %m)`: the block arguments and their extents."""

    def parse_axis() -> tuple[Parser.Argument, SSAValue]:
        variable = parser.parse_argument(expect_type=False).resolve(index)
        parser.parse_punctuation("<")
        return variable, parser.parse_operand(index)

    axes = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_axis)
    return [variable for variable, _ in axes], [extent for _, extent in axes]


def print_axes(printer: Printer, variables: Sequence[SSAValue], extents: Sequence[SSAValue]) -> None:
    def print_axis(axis: tuple[SSAValue, SSAValue]) -> None:
        printer.print_ssa_value(axis[0])
        printer.print_string(" < ")
        printer.print_ssa_value(axis[1])

    printer.print_string(" ")
    with printer.in_parens():
        printer.print_list(zip(variables, extents, strict=True), print_axis)


def print_typed(printer: Printer, value: SSAValue) -> None:
    printer.print_ssa_value(value)
    printer.print_string(" : ")
    printer.print_attribute(value.type)


def parse_typed(parser: Parser) -> SSAValue:
    operand = parser.parse_unresolved_operand()
    parser.parse_punctuation(":")
    return parser.resolve_operand(operand, parser.parse_type())


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument]) -> Region:
    region = parser.parse_region(arguments)
    if not region.blocks:
        region.add_block(Block(arg_types=[argument.type for argument in arguments]))
    return region


def parse_body_into(parser: Parser, region: Region, arguments: Sequence[Parser.Argument]) -> None:
    """Replaces the empty block that an op's constructor has put in `region`."""
    region.detach_block(region.block)
    parse_body(parser, arguments).move_blocks(region)


def print_body(printer: Printer, region: Region) -> None:
    printer.print_string(" ")
    printer.print_region(region, print_entry_block_args=False, print_empty_block=False)


def print_attributes(printer: Printer, op: Operation) -> None:
    """`attributes {...}`, with the settings of an op that has regions."""
    printer.print_op_attributes(attributes_of(op), print_keyword=True)


def parse_attributes(parser: Parser) -> dict[str, Attribute]:
    attributes = parser.parse_optional_attr_dict_with_keyword()
    return dict(attributes.data) if attributes else {}


def is_power_of_two(number: int) -> bool:
    return number > 0 and number.bit_count() == 1


def require(condition: bool, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def require_types(what: str, found: Sequence[Attribute], expected: Sequence[Attribute]) -> None:
    if tuple(found) != tuple(expected):
        spelled = [", ".join(map(str, types)) for types in (expected, found)]
        raise VerifyException(f"expected {what} of type ({spelled[0]}), found ({spelled[1]})")


def mixed_list(static: Attribute, dynamic: Iterator[T]) -> list[int | T]:
    """The numbers of an array, with the next of `dynamic` in each gap that `DYNAMIC_INDEX` marks."""
    return [next(dynamic) if number == DYNAMIC_INDEX else number for number in values_of(static)]


def parse_mixed(parser: Parser, delimiter: Parser.Delimiter) -> tuple[DenseArrayBase, list[SSAValue]]:
    """A list of numbers and indices, as static values with gaps, and the operands that fill those."""

    def item() -> int | SSAValue:
        if (name := parser.parse_optional_unresolved_operand()) is None:
            return parser.parse_integer(allow_boolean=False)
        return parser.resolve_operand(name, index)

    items = parser.parse_comma_separated_list(delimiter, item)
    static = integers([x if isinstance(x, int) else DYNAMIC_INDEX for x in items])
    return static, [x for x in items if not isinstance(x, int)]


def print_mixed(printer: Printer, items: Sequence[int | SSAValue]) -> None:
    printer.print_list(
        items, lambda x: printer.print_int(x) if isinstance(x, int) else printer.print_operand(x)
    )
