"""Pass pipelines as text, in MLIR's nested syntax or xDSL's comma syntax.

    pipeline := element ("," element)*
    element  := anchor "(" pipeline? ")"  |  pass ("{" option* "}")?
    option   := name ("=" value)?

Every pass runs on the whole module, so anchors only group.
"""

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, NoReturn, Union, get_args, get_origin, get_type_hints

from xdsl.passes import ModulePass

from tilewright.errors import Error
from tilewright.lowering.pipelines.registry import PASSES

PassTable = Mapping[str, Callable[[], type[ModulePass]]]

_ANCHORS = ("builtin.module", "func.func", "any")
_NAME = re.compile(r"[\w.-]+")
_BARE_VALUE = re.compile(r"""[^\s{}"',]+""")
_VALUE = re.compile(rf""""(?:[^"\\]|\\.)*"|'[^']*'|{_BARE_VALUE.pattern}""", re.DOTALL)
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


class Option(NamedTuple):
    """A field of a pass, as the command line sees it."""

    name: str
    field: str
    type: Any
    default: Any
    """`dataclasses.MISSING` if the option must be given."""

    @property
    def allowed(self) -> str:
        return _describe(self.type)


def options_of(pass_class: type[ModulePass]) -> list[Option]:
    types = get_type_hints(pass_class)
    return [
        Option(
            field.name.replace("_", "-"),
            field.name,
            types[field.name],
            field.default if field.default_factory is dataclasses.MISSING else field.default_factory(),
        )
        for field in dataclasses.fields(pass_class)
        if field.init
    ]


def parse_pipeline(text: str, passes: PassTable = PASSES) -> list[ModulePass]:
    """The passes that `text` names, in order."""
    reader = _Reader(text, passes)
    return [] if reader.at_end() else reader.read_pipeline()


def parse_pass(name: str, options: str, passes: PassTable = PASSES) -> ModulePass:
    """The pass called `name`, with options as they stand between its braces: "a=1 b=x"."""
    reader = _Reader(options, passes)
    given = reader.read_options()
    if not reader.at_end():
        reader.fail("an option")
    return _build_pass(name, given, passes)


def format_pipeline(passes: Iterable[ModulePass]) -> str:
    """Text that `parse_pipeline` reads back to equal passes. It spells out every option that is set."""
    return f"builtin.module({','.join(map(format_pass, passes))})"


def format_pass(pass_: ModulePass) -> str:
    options = [
        f"{option.name}={format_value(value)}"
        for option in options_of(type(pass_))
        if (value := getattr(pass_, option.field)) is not None or option.default is not None
    ]
    return f"{pass_.name}{{{' '.join(options)}}}" if options else pass_.name


def format_value(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(format_value, value)) or "{}"
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    text = str(value)
    return text if _BARE_VALUE.fullmatch(text) else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


# An option's name, and its comma-separated values; None if it has no "=".
_Given = list[tuple[str, list[str] | None]]


class _Reader:
    def __init__(self, text: str, passes: PassTable) -> None:
        self._text = text
        self._passes = passes
        self._position = 0

    def at_end(self) -> bool:
        self._skip_space()
        return self._position == len(self._text)

    def fail(self, expected: str) -> NoReturn:
        rest = self._text[self._position :]
        found = f"'{rest}'" if rest else "the end"
        raise Error(f"cannot read '{self._text}': expected {expected}, found {found}")

    def read_pipeline(self) -> list[ModulePass]:
        passes = []
        depth = 0
        while True:
            name = self._match(_NAME) or self.fail("a pass name")
            if self._accept("("):
                if name not in _ANCHORS:
                    raise Error(f"cannot nest passes under '{name}'; allowed: {', '.join(_ANCHORS)}")
                if not self._accept(")"):
                    depth += 1
                    continue
            else:
                passes.append(_build_pass(name, self._read_braced_options(), self._passes))
            while depth and self._accept(")"):
                depth -= 1
            if not depth and self.at_end():
                return passes
            if not self._accept(","):
                self.fail("',' or ')'" if depth else "','")

    def read_options(self) -> _Given:
        given: _Given = []
        while name := self._match(_NAME):
            given.append((name, self._read_values() if self._accept("=") else None))
        return given

    def _read_braced_options(self) -> _Given:
        if not self._accept("{"):
            return []
        given = self.read_options()
        if not self._accept("}"):
            self.fail("an option or '}'")
        return given

    def _read_values(self) -> list[str]:
        braced = self._accept("{")
        if braced and self._accept("}"):
            return []
        values = [self._read_value()]
        while self._accept(","):
            values.append(self._read_value())
        if braced and not self._accept("}"):
            self.fail("'}'")
        return values

    def _read_value(self) -> str:
        value = self._match(_VALUE) or self.fail("a value")
        if value[0] == '"':
            return re.sub(r"\\(.)", r"\1", value[1:-1], flags=re.DOTALL)
        return value.strip("'")

    def _skip_space(self) -> None:
        while self._text[self._position : self._position + 1].isspace():
            self._position += 1

    def _accept(self, character: str) -> bool:
        self._skip_space()
        found = self._text.startswith(character, self._position)
        self._position += found
        return found

    def _match(self, pattern: re.Pattern[str]) -> str | None:
        self._skip_space()
        if (match := pattern.match(self._text, self._position)) is None:
            return None
        self._position = match.end()
        return match[0]


def _build_pass(name: str, given: _Given, passes: PassTable) -> ModulePass:
    if name not in passes:
        close = get_close_matches(name, list(passes), n=1)
        hint = f" (did you mean '{close[0]}'?)" if close else ""
        raise Error(f"unknown pass '{name}'{hint}; the passes are: {', '.join(sorted(passes))}")
    pass_class = passes[name]()
    options = {option.name: option for option in options_of(pass_class)}
    arguments: dict[str, object] = {}
    for key, values in given:
        option = options.get(key.replace("_", "-"))
        if option is None:
            raise Error(
                f"pass '{name}' has no option '{key}'; its options are: {', '.join(options) or 'none'}"
            )
        if option.field in arguments:
            raise Error(f"option '{key}' of pass '{name}' is given twice")
        try:
            arguments[option.field] = _convert(values, option.type)
        except ValueError:
            found = "no value" if values is None else f"'{','.join(values)}'"
            raise Error(f"option '{key}' of pass '{name}' takes {option.allowed}, found {found}") from None
    for option in options.values():
        if option.default is dataclasses.MISSING and option.field not in arguments:
            raise Error(f"pass '{name}' needs the option {option.name}={option.allowed}")
    try:
        return pass_class(**arguments)
    except ValueError as error:
        raise Error(f"pass '{name}': {error}") from None


def _convert(values: list[str] | None, type: Any) -> object:
    """The value of an option of `type`. Raises ValueError if `values` do not spell one."""
    origin, arguments = get_origin(type), get_args(type)
    if origin in (Union, UnionType):
        if NoneType in arguments and values == ["none"]:
            return None
        for alternative in arguments:
            try:
                return _convert(values, alternative)
            except ValueError:
                continue
    elif values is None:
        if type is bool:
            return True
    elif origin is tuple:
        return tuple(_convert([value], arguments[0]) for value in values)
    elif type is str:
        return ",".join(values)
    elif type in (int, float):
        return type(",".join(values))
    else:
        choices = _BOOLEANS if type is bool else {format_value(choice): choice for choice in arguments}
        if len(values) == 1 and values[0] in choices:
            return choices[values[0]]
    raise ValueError(values)


def _describe(type: Any) -> str:
    origin, arguments = get_origin(type), get_args(type)
    if origin in (Union, UnionType):
        return "|".join(map(_describe, arguments))
    if origin is Literal:
        return "|".join(map(format_value, arguments))
    if origin is tuple:
        return f"{_describe(arguments[0])},..."
    return {bool: "true|false", NoneType: "none"}.get(type) or f"<{type.__name__}>"
