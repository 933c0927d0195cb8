"""The helper functions that one emitted file needs, and no others.

Most come from the headers in this folder, which are never included: they are cut into definitions. After
the opening comment, each runs up to a line that starts in the first column and ends in `}` or `;`.
"""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from tilewright.lowering.emit.cpp.registers import call

_DEFINED_NAME = re.compile(r"^(?:using (\w+) =|.*class (\w+) \{|[^/ ].*?(\w+)\()", re.MULTILINE)


@cache
def _definitions(header: str) -> dict[str, str]:
    _, _, text = files(__package__).joinpath(header).read_text(encoding="utf-8").partition("\n\n")
    definitions = {}
    lines: list[str] = []
    for line in filter(None, text.splitlines()):
        lines.append(line)
        if line[0] not in "/ " and line[-1] in "};":
            definition, lines = "\n".join(lines), []
            match = _DEFINED_NAME.search(definition)
            assert match is not None, definition
            definitions[next(filter(None, match.groups()))] = definition
    return definitions


class Library:
    def __init__(self, headers: Sequence[str]) -> None:
        self._available = {
            name: text for header in ("support.h", *headers) for name, text in _definitions(header).items()
        }
        self._used: dict[str, str] = {}
        self.has_matrix_units = False

    def __contains__(self, name: str) -> bool:
        return name in self._used

    def use(self, name: str) -> str:
        """The qualified name of a helper, which is now part of the file."""
        if name not in self._used:
            text = self._available[name]
            code = re.sub(r"//.*", "", text)
            for word in re.findall(r"\b(?:[A-Z]\w*|\w+(?=[(<]))", code):
                if word != name and word in self._available:
                    self.use(word)
            self._used[name] = text
        return f"tw::{name}"

    def call(self, name: str, *arguments: object) -> str:
        return call(self.use(name), *arguments)

    def define(self, name: str, result: str, parameters: Sequence[str], body: str | Sequence[str]) -> None:
        """Adds a function whose body is an expression to return, or lines. The first definition stands."""
        head = f"static inline {result} {name}({', '.join(parameters)})"
        if isinstance(body, str):
            self._used.setdefault(name, f"{head} {{ return {body}; }}")
        else:
            self._used.setdefault(name, "\n".join([f"{head} {{", *(f"  {line}" for line in body), "}"]))

    def declare(self, name: str, declaration: str) -> None:
        self._used.setdefault(name, declaration)

    def outline(
        self, name: str, result: str, types: Sequence[str], body: str | Sequence[str], *arguments: str
    ) -> str:
        """A call of a new function whose parameters are `a`, `b` and `c`."""
        self.define(
            name, result, [f"{type_} {letter}" for type_, letter in zip(types, "abc", strict=False)], body
        )
        return self.call(name, *arguments)

    def matrix_units(self, header: str) -> str:
        """These headers go in whole, since they have conditions for the preprocessor."""
        headers = ("matrix_units.h", header) if self.has_matrix_units else ()
        return "\n".join(files(__package__).joinpath(x).read_text(encoding="utf-8") for x in headers).rstrip()

    def text(self) -> str:
        if not self._used:
            return ""
        spaced = "\n".join(f"\n{text}\n" if "\n" in text else text for text in self._used.values())
        body = spaced.replace("\n\n\n", "\n\n").strip("\n")
        return f"namespace tw {{\n\n{body}\n\n}}  // namespace tw"
