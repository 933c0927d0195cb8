"""xDSL's lexer, mended for strings and with a fast path for common tokens."""

import re
import unicodedata

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Position, Span, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

# Possessive, because the stock pattern takes exponential time on a string that is never closed.
_STRING = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')
_COMMON_TOKEN = re.compile(
    r"(?:\s++|//[^\n]*+)*+(?:([a-zA-Z_][\w$.]*+)|(%(?:\d++|[a-zA-Z$._-][\w$.-]*+))|([:,()}\[\]<>=]|->|\{(?!-)))?",
    re.ASCII,
)
_PUNCTUATION = {kind.value: kind for kind in MLIRTokenKind if kind.is_punctuation()}


class Lexer(MLIRLexer):
    def lex(self) -> MLIRToken:
        match = _COMMON_TOKEN.match(self.input.content, self.pos)
        assert match is not None
        self.pos = match.end()
        group = match.lastindex
        if group is None:
            self._refuse_stray_character()
            return super().lex()
        if group == 3:
            kind = _PUNCTUATION[match[3]]
        else:
            kind = MLIRTokenKind.BARE_IDENT if group == 1 else MLIRTokenKind.PERCENT_IDENT
        # A frozen dataclass takes several times as long to set its own fields.
        span = object.__new__(Span)
        span.__dict__.update(start=match.start(group), end=self.pos, input=self.input)
        return Token(kind, span)

    def _refuse_stray_character(self) -> None:
        """Names it, since one that comes with pasted text is invisible or looks like ASCII."""
        character = self.input.content[self.pos : self.pos + 1]
        if character and not (character.isascii() and character.isprintable()):
            name = f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
            message = f"unexpected character {name}: outside strings and comments, use plain ASCII"
            raise ParseError(Span(self.pos, self.pos + 1, self.input), message)

    def _lex_string_literal(self, start_pos: Position) -> MLIRToken:
        match = _STRING.match(self.input.content, start_pos)
        if match is None:
            span = Span(start_pos, start_pos + 1, self.input)
            raise ParseError(span, "this string has an unknown escape or is not closed on its line")
        self.pos = match.end()
        literal = StringLiteral(start_pos, self.pos, self.input)
        # MLIR prints non-ASCII text as escapes, which the stock lexer takes for raw bytes.
        if "\\" in match[0]:
            try:
                literal.bytes_contents.decode()
            except UnicodeDecodeError:
                return Token(MLIRTokenKind.BYTES_LIT, literal)
        return Token(MLIRTokenKind.STRING_LIT, literal)
