"""xDSL's parser, mended: locations on every op, exact constants, private resources, located failures."""

import re
from bisect import bisect_right
from collections.abc import Callable
from typing import NoReturn, TypeVar, cast

from xdsl.context import Context
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    FileLineColLoc,
    FloatAttr,
    IntAttr,
    LocationAttr,
    ModuleOp,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnregisteredOp,
)
from xdsl.ir import Attribute, AttributeInvT, Block, Operation, SSAValue, TypeAttribute
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr, AffineMap
from xdsl.parser import AffineParser, ParserState, UnresolvedOperand
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind

from tilewright.dialects.common.limits import MAX_AFFINE_DEPTH
from tilewright.dialects.common.nodes import file_position, walk
from tilewright.dialects.upstream.attributes import separate_properties
from tilewright.dialects.upstream.dense_syntax import Dense, DenseType, inline_resources, parse_dense
from tilewright.dialects.upstream.lexer import Lexer
from tilewright.dialects.upstream.limited_parser import LimitedParser, check_op_count
from tilewright.dialects.upstream.mending import NeedsCompletion

AttributeT = TypeVar("AttributeT", bound=Attribute)
_PLAIN_TYPE = re.compile(r"(?:tensor|memref|vector)<[\w?]++>|(?:[fi]\d++|bf16|index)(?![\w$.])", re.ASCII)
_FLAT_DICTIONARY = re.compile(r"\{[^{}\n]{0,1000}+\}")


class UnknownNameError(ParseError):
    """An op, type or attribute that the context lacks. `msg` is its name."""


class _AffineParser(AffineParser):
    """Also reads products and quotients with symbols, which xDSL refuses."""

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        if max(_depth_of(lhs), _depth_of(rhs)) >= MAX_AFFINE_DEPTH:
            raise ParseError(
                binop.span, f"an affine expression is more than {MAX_AFFINE_DEPTH} operators deep"
            )
        kind = _SCALING_OPERATORS.get(binop.text)
        if kind is None or (kind is AffineBinaryOpKind.Mul and isinstance(lhs, AffineConstantExpr)):
            return super()._create_binop_expr(lhs, rhs, binop)
        if isinstance(rhs, AffineConstantExpr):
            if kind is not AffineBinaryOpKind.Mul and rhs.value < 1:
                raise ParseError(binop.span, f"expected a positive divisor, found {rhs.value}")
            return super()._create_binop_expr(lhs, rhs, binop)
        if rhs.used_dims() and (kind is not AffineBinaryOpKind.Mul or lhs.used_dims()):
            raise ParseError(binop.span, f"'{binop.text}' by a dimension is not affine")
        return AffineBinaryOpExpr(kind, lhs, rhs)


def _depth_of(expr: AffineExpr) -> int:
    return 1 + max(_depth_of(expr.lhs), _depth_of(expr.rhs)) if isinstance(expr, AffineBinaryOpExpr) else 0


_SCALING_OPERATORS = {
    "*": AffineBinaryOpKind.Mul,
    "ceildiv": AffineBinaryOpKind.CeilDiv,
    "floordiv": AffineBinaryOpKind.FloorDiv,
    "mod": AffineBinaryOpKind.Mod,
}


class ModuleParser(LimitedParser):
    """Reads one module with `read_module`. Every failure is a ParseError."""

    def __init__(self, context: Context, text: str, filename: str, first_line: int = 1) -> None:
        super().__init__(context, filename)
        self._text = Input(text, filename)
        # A path may hold bytes that are not text, which could not be printed.
        self._filename = StringAttr(filename.encode(errors="replace").decode())
        self._first_line = first_line
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._op_starts: dict[Operation, Span] = {}
        self._undefined_values: dict[str, Span] = {}
        self._undefined_aliases: dict[str, Span] = {}
        self._resources: dict[str, str] = {}
        self._parsed: dict[str, Attribute] = {}

    def line_and_column(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, offset) - 1
        return line + self._first_line, offset - self._line_starts[line] + 1

    def read_module(self) -> ModuleOp:
        check_op_count(self._text)
        self._parser_state = ParserState(Lexer(self._text))
        try:
            module = self._parse_top_level()
        except ParseError:
            raise
        except RecursionError:
            self.raise_error("this is nested too deeply")
        except UnicodeError:
            self.raise_error("a name or message before this point is not UTF-8 text")
        except Exception as error:
            # xDSL's constructors assert, or raise whatever comes, on text that is well-formed but senseless.
            self.raise_error(f"invalid IR before this point: {str(error) or type(error).__name__}")
        for name in self.forward_ssa_references:
            self.raise_error(f"use of undefined value %{name}", self._undefined_values[name])
        for name, span in self._undefined_aliases.items():
            if not isinstance(self.attribute_aliases.get(name), LocationAttr):
                self.raise_error(f"undefined location alias {name}", span)
        for op in walk(module):
            self._settle_location(op)
            self._inline_resources(op)
        return module

    def read_attribute(self) -> Attribute:
        """For a text that is one attribute."""
        self._parser_state = ParserState(Lexer(self._text))
        return self.parse_attribute()

    def _parse_top_level(self) -> ModuleOp:
        ops = []
        while (token := self._current_token).kind is not MLIRTokenKind.EOF:
            if token.kind in (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT):
                self.parse_alias_definition()
                self._parsed.clear()
            elif token.kind is MLIRTokenKind.FILE_METADATA_BEGIN:
                self._parse_file_metadata_dictionary()
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected an operation"))
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        self._op_starts[module] = Span(0, 0, self._text)
        return module

    # Operations

    def parse_operation(self) -> Operation:
        start = self._current_token.span
        op = super().parse_operation()
        self._op_starts[op] = start
        try:
            separate_properties(op)
            if isinstance(op, NeedsCompletion):
                op.complete()
        except VerifyException as error:
            self.raise_error(f"'{op.name}' op {error}", start)
        return op

    def _parse_block(self) -> Block:
        if self._current_token.kind is not MLIRTokenKind.CARET_IDENT:
            self.raise_error("expected an operation or '}'")
        return super()._parse_block()

    def _get_op_by_name(self, name: str) -> type[Operation]:
        op_class = self.ctx.get_optional_op(name, dialect_stack=self._parser_state.dialect_stack)
        if op_class is not None and issubclass(op_class, UnregisteredOp):
            is_generic = (
                '"' in self._text.content[max(0, self.pos - 2) : self.pos] and self._current_token.text == "("
            )
            is_foreign = name.partition(".")[0] not in self.ctx.registered_dialect_names
            op_class = op_class if is_generic and is_foreign else None
        if op_class is None:
            self._raise_unknown_name(name)
        return op_class

    def _parse_dialect_type_or_attribute_body(
        self, attr_name: str, is_type: bool, is_opaque: bool, starting_opaque_pos: int | None
    ) -> Attribute:
        if (self.ctx.get_optional_type if is_type else self.ctx.get_optional_attr)(attr_name) is None:
            self._raise_unknown_name(("!" if is_type else "#") + attr_name)
        attr: Attribute = super()._parse_dialect_type_or_attribute_body(
            attr_name, is_type, is_opaque, starting_opaque_pos
        )
        return attr

    def _raise_unknown_name(self, name: str) -> NoReturn:
        # The name is already consumed.
        start = self._text.content.rfind(name, 0, self.pos)
        start = self.pos if start < 0 else start
        raise UnknownNameError(Span(start, start, self._text), name)

    def resolve_operand(self, operand: UnresolvedOperand, type: AttributeInvT) -> SSAValue[AttributeInvT]:
        name = operand.operand_name
        if name not in self.ssa_values and name not in self.forward_ssa_references:
            self._undefined_values[name] = operand.span
        return super().resolve_operand(operand, type)

    # Attributes

    def parse_optional_attribute(self) -> Attribute | None:
        start = self._current_token.span
        attribute = self._recalled(_FLAT_DICTIONARY, super().parse_optional_attribute)
        if isinstance(attribute, FloatAttr) and attribute.type.bitwidth > 64:
            self.raise_error(f"constants of {attribute.type} are not supported", start)
        return attribute

    def parse_optional_type(self) -> TypeAttribute | None:
        return self._recalled(_PLAIN_TYPE, super().parse_optional_type)

    def _recalled(
        self, pattern: re.Pattern[str], parse: Callable[[], AttributeT | None]
    ) -> AttributeT | None:
        """Most of a program's text is the same few types and dictionaries, so each is parsed once."""
        text = self._text.content
        if not self._region_depth or (match := pattern.match(text, self.pos)) is None:
            return parse()
        if (known := self._parsed.get(match[0])) is not None:
            self._resume_from(match.end())
            return cast(AttributeT, known)
        attribute = parse()
        if attribute is not None and self.pos >= match.end() and not text[match.end() : self.pos].strip():
            self._parsed[match[0]] = attribute
        return attribute

    def parse_affine_map(self) -> AffineMap:
        return _AffineParser(self._parser_state).parse_affine_map()

    def parse_dense_int_or_fp_elements_attr(self, type: DenseType | None) -> Dense:
        start = self.pos
        if (attr := parse_dense(self, type)) is not None:
            return attr
        self._resume_from(start)
        return super().parse_dense_int_or_fp_elements_attr(type)

    # Resources. xDSL keeps them in one table per process; here they become plain dense attributes.

    def _parse_dialect_resource_handle(self, dialect_name: str, interface: object) -> str:
        return self.expect(self.parse_optional_identifier_or_str_literal, "expected the name of a resource")

    def _parse_resource(self, dialect_name: str, interface: object) -> None:
        name = self._parse_dialect_resource_handle(dialect_name, interface)
        self.parse_punctuation(":")
        self._resources[name] = self.parse_str_literal()

    def _parse_external_resources(self) -> None:
        self.raise_error("external resources are not supported: delete this section")

    def _inline_resources(self, op: Operation) -> None:
        try:
            inline_resources(op, self._resources.get)
        except ValueError as error:
            self.raise_error(str(error), self._start_of(op))

    def _start_of(self, op: Operation) -> Span:
        """Where the op's text starts. The text of an implied op, such as a matmul's body, is its parent's."""
        while op not in self._op_starts:
            op = cast(Operation, op.parent_op())
        return self._op_starts[op]

    # Locations. Each is reduced to its first file position, or to unknown. An alias that is
    # defined further down waits as a NameLoc.

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        if self._parse_optional_token(MLIRTokenKind.HASH_IDENT):
            if isinstance(known := self.attribute_aliases.get(token.text), LocationAttr):
                return known
            self._undefined_aliases.setdefault(token.text, token.span)
            return NameLoc(StringAttr(token.text), NoneAttr())
        if self.parse_optional_keyword("unknown"):
            return UNKNOWN_LOC
        if self.parse_optional_keyword("callsite"):
            with self.in_parens():
                parts = [self._parse_location()]
                self.parse_keyword("at")
                parts.append(self._parse_location())
        elif self.parse_optional_keyword("fused"):
            if self.parse_optional_punctuation("<"):
                self.parse_attribute()
                self.parse_punctuation(">")
            parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
        else:
            if (raw := self.parse_optional_bytes_literal()) is not None:
                name = raw.decode(errors="replace")
            else:
                name = self.expect(self.parse_optional_str_literal, "expected a location")
            if self.parse_optional_punctuation(":"):
                return self._parse_file_position(name)
            parts = self.parse_optional_comma_separated_list(self.Delimiter.PAREN, self._parse_location) or []
        return next((part for part in parts if part != UNKNOWN_LOC), UNKNOWN_LOC)

    def _parse_file_position(self, filename: str) -> LocationAttr:
        line = self.parse_integer(False, False)
        column = self.parse_integer(False, False) if self.parse_optional_punctuation(":") else 0
        if self.parse_optional_keyword("to"):
            self.parse_optional_integer(False, False)
            self.parse_punctuation(":")
            self.parse_integer(False, False)
        return FileLineColLoc(StringAttr(filename), IntAttr(line), IntAttr(column)) if line else UNKNOWN_LOC

    def _resolve_alias(self, location: LocationAttr) -> LocationAttr:
        seen = set()
        while isinstance(location, NameLoc):
            name = location.desc.data
            if name in seen:
                self.raise_error(f"location alias {name} is defined by itself", self._undefined_aliases[name])
            seen.add(name)
            location = cast(LocationAttr, self.attribute_aliases[name])
        return location

    def _settle_location(self, op: Operation) -> None:
        op.location = self._resolve_alias(op.location)
        if not isinstance(op.location, FileLineColLoc):
            if op in self._op_starts:
                line, column = self.line_and_column(self._op_starts[op].start)
                op.location = file_position(self._filename, line, column)
            else:
                op.location = cast(Operation, op.parent_op()).location
        for region in op.regions:
            for block in region.blocks:
                for argument in block.args:
                    argument.location = self._resolve_alias(argument.location)
