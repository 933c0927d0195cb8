"""Pieces of Python text: expressions and indented functions."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from tilewright.lowering.emit.interface import SourceLines

WIDTH = 110
ATOM, PRODUCT, SUM, LOOSE = 3, 2, 1, 0
_BINDING = {"*": PRODUCT, "/": PRODUCT, "//": PRODUCT, "%": PRODUCT, "+": SUM, "-": SUM}


class Code(NamedTuple):
    """An expression, and how tightly it binds."""

    text: str
    binding: int = ATOM

    def within(self, binding: int = ATOM) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def as_tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def infix(left: Code, operator: str, right: Code) -> Code:
    binding = _BINDING.get(operator, LOOSE)
    return Code(f"{left.within(max(binding, SUM))} {operator} {right.within(binding + 1)}", binding)


def fill(template: str, operands: Sequence[Code], **fields: object) -> Code:
    """An operator such as "+", or a format string in which `{0}` is the first operand."""
    if "{" not in template and len(operands) == 2:
        return infix(operands[0], template, operands[1])

    def filled(field: re.Match[str]) -> str:
        if not field[1].isdigit():
            return str(fields[field[1]])
        code, before, after = operands[int(field[1])], template[: field.start()], template[field.end() :]
        is_whole_argument = before.endswith(("(", ", ")) and after.startswith((",", ")"))
        return code.text if is_whole_argument else code.within()

    text = re.sub(r"\{(\w+)\}", filled, template)
    # An operator outside all parentheses shows as a space or a sign.
    outermost = template
    while (shorter := re.sub(r"\([^()]*\)", "", outermost)) != outermost:
        outermost = shorter
    return Code(text, LOOSE if re.search(r"[ ~-]", outermost) else ATOM)


class Function:
    """The lines of one function, and names numbered in the order in which they are asked for."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._depth = 0
        self.source_lines = SourceLines("#")
        self._counts: Counter[str] = Counter()

    def name(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix] - 1}"

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text + self.source_lines.take())

    def call(self, head: str, arguments: Sequence[str], tail: str = "") -> None:
        """`head(arguments)tail`, over several lines if it is long."""
        if 4 * self._depth + len(text := f"{head}({', '.join(arguments)}){tail}") <= WIDTH:
            self.line(text)
            return
        self.line(f"{head}(")
        row = "   "
        for argument in arguments:
            if row.strip() and 4 * self._depth + len(row) + len(argument) + 2 > WIDTH:
                self.line(row)
                row = "   "
            row += f" {argument},"
        self.line(row)
        self.line(f"){tail}")

    def block(self, head: str) -> AbstractContextManager[None]:
        """The line `head`, under which what follows is indented."""
        self.line(head)
        return self.indented()

    @contextmanager
    def indented(self) -> Iterator[None]:
        self._depth += 1
        count = len(self.lines)
        yield
        if len(self.lines) == count:
            self.line("pass")
        self._depth -= 1
