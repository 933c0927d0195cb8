"""What the ops of the tile dialect share: pieces of syntax, checks, and the end of a region."""

import re
from collections.abc import Sequence
from typing import Self, cast

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from tilewright.dialects.common.directives import Checked, Defined, Integers, Summands, Word, defined_value
from tilewright.dialects.common.nodes import OwnOp
from tilewright.dialects.common.schedules import add_attributes, attributes_of
from tilewright.dialects.common.syntax import parse_attributes, require
from tilewright.dialects.tile.kernel import KernelOp, enclosing_kernel


def tile_format(text: str) -> str:
    """An `assembly_format` in which `%name` is an operand without its type."""
    types = "".join(f" custom<Defined>(type(${name}))" for name in re.findall(r"%(\w+)", text))
    return f"{text.replace('%', '$')}{types} custom<Checked>()"


def parse_value(parser: Parser) -> SSAValue:
    """An operand without its type, which its definition has already given."""
    return defined_value(parser, parser.parse_unresolved_operand())


def print_clause(printer: Printer, keyword: str, value: SSAValue | None) -> None:
    if value is not None:
        printer.print_string(f" {keyword} ")
        printer.print_ssa_value(value)


def print_operands(printer: Printer, values: Sequence[SSAValue]) -> None:
    printer.print_string(" " if values else "")
    printer.print_list(values, printer.print_ssa_value)


def print_results(printer: Printer, op: Operation) -> None:
    printer.print_op_attributes(attributes_of(op), print_keyword=bool(op.regions))
    printer.print_string(" : " if op.results else "")
    printer.print_list(op.result_types, printer.print_attribute)


def parse_region_results(parser: Parser) -> tuple[dict[str, Attribute], list[Attribute]]:
    attributes = parse_attributes(parser)
    typed = parser.parse_optional_punctuation(":")
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type) if typed else []
    return attributes, list(types)


def require_kernel(op: Operation) -> KernelOp:
    kernel = enclosing_kernel(op)
    require(kernel is not None, f"expected {op.name} inside a tile.kernel")
    return cast(KernelOp, kernel)


class TileOp(OwnOp):
    custom_directives = (Checked, Defined, Integers, Summands, Word)

    def with_attributes(self, attributes: dict[str, Attribute]) -> Self:
        add_attributes(self, attributes)
        return self


@irdl_op_definition
class YieldOp(TileOp):
    """Ends the region of `tile.reduce`, `tile.scan` or `tile.guard` with its values."""

    name = "tile.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())
    assembly_format = "attr-dict ($values^ `:` type($values))?"

    def __init__(self, values: Sequence[SSAValue]) -> None:
        super().__init__(operands=[values])
