"""xDSL's parser, refusing text that is too large or too deep before it spends time or stack on it."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, Region, TypeAttribute
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from tilewright.dialects.common.limits import MAX_ALIASED_PARTS, MAX_DEPTH, MAX_INTEGER_WIDTH, MAX_OPS

T = TypeVar("T")

_OP_NAME = r'(?:"[a-z_]\w*+\.[\w.]++"\s*+\(|[a-z_]\w*+\.[\w.]++)'
# Everything up to the end of the next op's name, skipping comments, strings and other words whole.
_NEXT_OP = re.compile(
    rf'(?:[^"/\w#!@%^]++|(?!{_OP_NAME})(?:[\w#!@%^][\w$.-]*+|//[^\n]*+|"(?:[^"\\\n]++|\\.)*+"?|/))*+'
    rf"(?:({_OP_NAME})|\Z)",
    re.ASCII,
)


def check_op_count(text: Input) -> None:
    """Counts by the ops' names, which takes a few thousandths of the time that parsing them would."""
    if text.content.count(".") > MAX_OPS:
        excess = next(islice(_NEXT_OP.finditer(text.content), MAX_OPS, None), None)
        if excess is not None and excess[1] is not None:
            message = f"the file has more than {MAX_OPS:,} ops: split the program"
            raise ParseError(Span(*excess.span(1), text), message)


class _Alias(NamedTuple):
    depth: int
    parts: int


class LimitedParser(Parser):
    def __init__(self, context: Context, filename: str) -> None:
        super().__init__(context, "", filename)
        self._region_depth = self._attribute_depth = 0
        self._aliases: dict[str, _Alias] = {}
        # These three measure the alias that is being defined.
        self._deepest = self._own_parts = self._aliased_parts = 0

    def parse_optional_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Region | None:
        if self._region_depth == MAX_DEPTH and self._current_token.kind is MLIRTokenKind.L_BRACE:
            self.raise_error(f"regions are nested more than {MAX_DEPTH} deep")
        self._region_depth += 1
        region = super().parse_optional_region(arguments)
        self._region_depth -= 1
        return region

    def parse_optional_attribute(self) -> Attribute | None:
        return self._nested(super().parse_optional_attribute)

    def parse_optional_type(self) -> TypeAttribute | None:
        return self._nested(super().parse_optional_type)

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        start = self._current_token.span
        type_ = super()._parse_optional_integer_or_float_type()
        if isinstance(type_, IntegerType) and type_.bitwidth > MAX_INTEGER_WIDTH:
            self.raise_error(f"expected an integer type of at most {MAX_INTEGER_WIDTH} bits", start)
        return type_

    def _nested(self, parse: Callable[[], T]) -> T:
        depth = self._attribute_depth = self._attribute_depth + 1
        if self._aliases and (alias := self._aliases.get(self._current_token.text)) is not None:
            depth += alias.depth - 1
            self._aliased_parts += alias.parts
        if depth > MAX_DEPTH:
            self.raise_error(f"attributes or types are nested more than {MAX_DEPTH} deep")
        self._deepest = max(self._deepest, depth)
        self._own_parts += 1
        try:
            return parse()
        finally:
            self._attribute_depth -= 1

    def parse_alias_definition(self) -> None:
        name = self._current_token
        self._deepest = self._own_parts = self._aliased_parts = 0
        self._parse_alias_def()  # type: ignore[no-untyped-call]
        if self._aliased_parts > MAX_ALIASED_PARTS:
            self.raise_error(f"{name.text} expands to more than {MAX_ALIASED_PARTS:,} attributes", name.span)
        self._aliases[name.text] = _Alias(self._deepest, self._own_parts + self._aliased_parts)
