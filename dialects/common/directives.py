"""Custom directives for the `assembly_format` of our ops."""

from collections.abc import Callable
from typing import Any, cast

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, VerificationContext
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    TypeDirective,
    VariableDirective,
    VariadicOperandVariable,
    irdl_custom_directive,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common import syntax
from tilewright.dialects.common.scalar import element_type


@irdl_custom_directive
class Word(CustomDirective):
    """A string without its quotes."""

    word: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.word.set(state, StringAttr(parser.parse_identifier()))

    def parse_optional(self, parser: Parser, state: ParsingState) -> None:
        if (word := parser.parse_optional_identifier()) is not None:
            self.word.set(state, StringAttr(word))

    def can_start_optional_group(self) -> bool:
        return True

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        state.print_whitespace(printer)
        printer.print_string(cast(StringAttr, self.word.get(op)).data)

    def is_anchorable(self) -> bool:
        return True

    def is_present(self, op: IRDLOperation) -> bool:
        return self.word.get(op) is not None


@irdl_custom_directive
class Integers(CustomDirective):
    """`[1, 2, 3]`"""

    array: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.array.set(state, syntax.parse_integers(parser))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        state.print_whitespace(printer)
        syntax.print_integers(printer, cast(Attribute, self.array.get(op)))


@irdl_custom_directive
class Summands(CustomDirective):
    """`+ %a + %b`, or nothing."""

    values: VariadicOperandVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        values = []
        while parser.parse_optional_punctuation("+"):
            values.append(parser.parse_unresolved_operand())
        self.values.set(state, values)

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        for value in self.values.get(op):
            printer.print_string(" + ")
            printer.print_ssa_value(value)


class _Silent(CustomDirective):
    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        pass


@irdl_custom_directive
class Defined(_Silent):
    """The type of an operand is the one that its definition has already given."""

    types: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        operands = state.operands[cast(VariableDirective, self.types.inner).index] or ()
        self.types.set(state, [defined_value(parser, operand).type for operand in operands])


@irdl_custom_directive
class Element(_Silent):
    """A type is the element type of the one type that the format spells out."""

    types: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        groups = zip(state.operands, state.operand_types, strict=True)
        operand, container = next((group[0], types[0]) for group, types in groups if group and types)
        # A type that the operand does not have is the fault to report, ahead of any constraint.
        parser.resolve_operand(operand, container)
        self.types.set(state, [element_type(container)])


@irdl_custom_directive
class Checked(_Silent):
    """Ends a format. xDSL checks the same constraints next, but names neither the op nor its line."""

    def parse(self, parser: Parser, state: ParsingState) -> None:
        op = state.op_type.get_irdl_definition()

        def check(name: str, verify: Callable[[Any, VerificationContext], None], found: object) -> None:
            try:
                verify(found, VerificationContext())
            except VerifyException as error:
                first = next(operand.span for group in state.operands for operand in group or ())
                parser.raise_error(f"'{op.name}' op '{name}' does not verify: {error}", first)

        values = zip((*op.operands, *op.results), (*state.operand_types, *state.result_types), strict=True)
        for (name, definition), types in values:
            if types is not None:
                check(name, cast(Any, definition).constr.verify, types)
        for name, value in state.properties.items():
            check(name, op.properties[name].constr.verify, value)


def defined_value(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(
            f"expected a value that is already defined, found %{operand.operand_name}", operand.span
        )
    return values[operand.index]
