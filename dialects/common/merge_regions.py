"""The syntax and checks of a region that takes two sets of scalars: a `merge`, or the `less` of a sort."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Attribute, Operation, Region
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.common.scalar import constant_of, function_of
from tilewright.dialects.common.syntax import parse_body_into, print_body, require, require_types


def require_yield(region: Region, types: Sequence[Attribute]) -> None:
    """The region ends in the `yield` of its op's dialect, with values of these types."""
    name, last = f"{cast(Operation, region.parent).dialect_name()}.yield", region.block.last_op
    require(last is not None and last.name == name, f"expected the region to end in {name}")
    require_types("yielded values", cast(Operation, last).operand_types, types)


def verify_merge(
    merge: Region, types: Sequence[Attribute], yielded: Sequence[Attribute] | None = None, word: str = "merge"
) -> None:
    require_types(f"{word} arguments", merge.block.arg_types, [*types, *types])
    require_yield(merge, types if yielded is None else yielded)
    for op in list(merge.block.ops)[:-1]:
        elementwise = function_of(op) is not None or op.name == "arith.constant"
        require(elementwise, f"expected only elementwise ops in {word}, found {op.name}")


def require_closed(region: Region, word: str) -> None:
    block = region.block
    own = {*block.args, *(result for op in block.ops for result in op.results)}
    closed = all(v in own or constant_of(v) is not None for op in block.ops for v in op.operands)
    require(closed, f"expected {word} to use only its arguments and constants")


def print_merge(printer: Printer, merge: Region, word: str = "merge") -> None:
    printer.print_string(f" {word} ")
    with printer.in_parens():
        printer.print_list(merge.block.args, printer.print_ssa_value)
    print_body(printer, merge)


def parse_merge(parser: Parser, merge: Region, word: str = "merge") -> None:
    """Fills `merge`, whose block already has its arguments."""
    parser.parse_keyword(word)
    names = parser.parse_comma_separated_list(
        parser.Delimiter.PAREN, lambda: parser.parse_argument(expect_type=False)
    )
    types = merge.block.arg_types
    if len(names) != len(types):
        parser.raise_error(f"expected {len(types)} {word} arguments, found {len(names)}")
    parse_body_into(parser, merge, [name.resolve(type_) for name, type_ in zip(names, types, strict=True)])
