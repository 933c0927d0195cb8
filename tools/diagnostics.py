"""Errors and remarks as the tools print them, and the check behind --verify-diagnostics."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tilewright.errors import Error, Location


class Diagnostic(NamedTuple):
    severity: str
    message: str
    location: Location | None

    def format(self, program: str) -> str:
        return f"{self.location or program}: {self.severity}: {self.message}"


class _Expectation(NamedTuple):
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int
    comment: Location

    def matches(self, diagnostic: Diagnostic) -> bool:
        return (
            diagnostic.location is not None
            and diagnostic.location[:2] == (self.comment.file, self.line)
            and diagnostic.severity == self.severity
            and self.pattern.search(diagnostic.message) is not None
        )


_COMMENT = re.compile(
    r"expected-(?P<severity>error|remark|warning|note)(?P<regex>-re)? *"
    r"(?:@(?P<where>[+-]\d+|above|below))? *\{\{(?P<text>.*)\}\}"
)


def check_expectations(
    diagnostics: Iterable[Diagnostic], text: str, filename: str, first_line: int
) -> list[Diagnostic]:
    """An error for each diagnostic that no `expected-...` comment in `text` predicts, and the reverse."""
    waiting = _read_expectations(text, filename, first_line)
    failures = []
    for diagnostic in diagnostics:
        if (expected := next((e for e in waiting if e.matches(diagnostic)), None)) is not None:
            waiting.remove(expected)
        else:
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            failures.append(Diagnostic("error", message, diagnostic.location))
    for missing in waiting:
        message = f'expected {missing.severity} "{missing.text}" was not produced'
        failures.append(Diagnostic("error", message, missing.comment))
    return failures


def _read_expectations(text: str, filename: str, first_line: int) -> list[_Expectation]:
    comments = {
        number: match
        for number, line in enumerate(text.split("\n"), first_line)
        if (match := _COMMENT.search(line))
    }
    expectations = []
    for number, match in comments.items():
        if match["where"] in ("above", "below"):
            step = 1 if match["where"] == "below" else -1
            line = number + step
            while line in comments:
                line += step
        else:
            line = number + int(match["where"] or 0)
        comment = Location(filename, number, match.start() + 1)
        pattern = _compile(match["text"], comment) if match["regex"] else re.compile(re.escape(match["text"]))
        expectations.append(_Expectation(match["severity"], match["text"], pattern, line, comment))
    return expectations


def _compile(text: str, comment: Location) -> re.Pattern[str]:
    """In `expected-error-re`, the parts in double braces are regular expressions and the rest is literal."""
    parts = re.split(r"\{\{(.*?)\}\}", text)
    try:
        return re.compile(
            "".join(f"(?:{part})" if i % 2 else re.escape(part) for i, part in enumerate(parts))
        )
    except re.error as error:
        raise Error(f"invalid regular expression in '{text}': {error.msg}", comment) from None
