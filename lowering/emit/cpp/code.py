"""The text of one C++ function as it is built: its variables, its lines and what it takes from outside."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tilewright.lowering.emit.interface import SourceLines

_LINE_LENGTH = 110


@dataclass(eq=False)
class Variable:
    name: str
    ctype: str
    owner: "Code"
    is_unaliased: bool = False
    """Whether it points to a whole argument, allocation or constant, and so may be `restrict`."""
    is_read: bool = False

    def declared(self, text: str) -> str:
        return text if self.is_read else f"[[maybe_unused]] {text}"


class Code:
    def __init__(self) -> None:
        self.captures: dict[Variable, None] = {}
        """The variables of enclosing functions that this one reads, in order of first use."""
        self.prologue: list[str] = []
        """Lines that go ahead of all others."""
        self.scratch_bytes = 0
        self._lines: list[tuple[int, str, Variable | None]] = []
        self._depth = 1
        self.source_lines = SourceLines("//")

    def read(self, variable: Variable) -> str:
        variable.is_read = True
        if variable.owner is not self:
            self.captures[variable] = None
        return variable.name

    def line(self, text: str, declares: Variable | None = None) -> None:
        self._lines.append((self._depth, text + self.source_lines.take(), declares))

    @contextmanager
    def indented(self) -> Iterator[None]:
        self._depth += 1
        yield
        self._depth -= 1

    def function(self, head: str, parameters: Sequence[Variable | str]) -> str:
        """The whole definition. It returns 0 unless a line returns first."""
        pointers = [x for x in parameters if isinstance(x, Variable) and x.ctype.endswith("*")]
        restrict = " __restrict" if all(pointer.is_unaliased for pointer in pointers) else ""
        spelled = [
            x if isinstance(x, str) else x.declared(f"{x.ctype}{restrict * (x in pointers)} {x.name}")
            for x in parameters
        ]
        opening = f"{head}({', '.join(spelled)}) {{"
        if len(opening) > _LINE_LENGTH:
            opening = f"{head}(\n    " + ",\n    ".join(spelled) + ") {"
        body = [
            "  " * depth + (variable.declared(text) if variable else text)
            for depth, text, variable in self._lines
        ]
        return "\n".join([opening, *(f"  {line}" for line in self.prologue), *body, "  return 0;", "}"])
