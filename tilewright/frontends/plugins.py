"""Users' passes and dialects: from Python, from entry points and from files."""

import sys
import traceback
from collections.abc import Callable, Iterable
from importlib.machinery import SourceFileLoader
from importlib.metadata import EntryPoint, entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import Any

from xdsl.context import Context
from xdsl.ir import Dialect
from xdsl.passes import ModulePass

from tilewright.errors import Error, Location
from tilewright.frontends.reader import make_context
from tilewright.frontends.text import read_text
from tilewright.lowering.pipelines.registry import PASSES


class _PluginLoader(SourceFileLoader):
    """Reads the file as any other of the user's. Python applies a coding comment to the bytes."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(read_text(self.path).encode(errors="surrogateescape"), self.path)


class Extensions:
    """Our passes and dialects, those that installed packages declare, and any that are added."""

    def __init__(self, passes: Iterable[type[ModulePass]] = (), dialects: Iterable[Dialect] = ()) -> None:
        self.passes = dict(PASSES)
        self._dialects: dict[str, Callable[[], Dialect]] = {}
        installed = entry_points()
        # A package that takes one of our names must not break every use of ours.
        for point in installed.select(group="tilewright.passes"):
            self.passes.setdefault(point.name, _loader(point, _is_pass, "a ModulePass"))
        for point in installed.select(group="tilewright.dialects"):
            self._dialects[point.name] = _loader(point, lambda found: isinstance(found, Dialect), "a Dialect")
        for pass_class in passes:
            self.add_pass(pass_class)
        for dialect in dialects:
            self.add_dialect(dialect)

    def add_pass(self, pass_class: type[ModulePass]) -> None:
        if not _is_pass(pass_class):
            raise Error(f"expected a ModulePass class with a name, found {pass_class!r}")
        if pass_class.name in PASSES:
            raise Error(f"Tilewright already has a pass called '{pass_class.name}'")
        self.passes[pass_class.name] = lambda: pass_class

    def add_dialect(self, dialect: Dialect) -> None:
        if dialect.name in make_context().registered_dialect_names:
            raise Error(f"Tilewright already has a dialect called '{dialect.name}'")
        self._dialects[dialect.name] = lambda: dialect

    def load_file(self, path: str) -> None:
        """Runs a Python file, and adds the passes that it defines and the dialects that it holds."""
        name = f"tilewright_plugin_{len(sys.modules)}"
        spec = spec_from_file_location(name, path)
        if spec is None or spec.loader is None or not Path(path).is_file():
            raise Error(f"cannot load the plugin '{path}': expected a Python file")
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _PluginLoader(name, spec.loader.path)
        # Dataclasses look their module up by name.
        module = sys.modules[name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            raise failure_in(error, f"cannot load the plugin '{path}'", spec.origin) from None
        found = list(vars(module).values())
        passes = [value for value in found if _is_pass(value) and value.__module__ == name]
        ours = set(make_context().registered_dialect_names)
        dialects = [value for value in found if isinstance(value, Dialect) and value.name not in ours]
        if not passes and not dialects:
            raise Error(f"the plugin '{path}' defines no ModulePass and no Dialect")
        for pass_class in passes:
            self.add_pass(pass_class)
        for dialect in dialects:
            self.add_dialect(dialect)

    def context(self) -> Context:
        context = make_context()
        for name in sorted(self._dialects.keys() - context.registered_dialect_names):
            context.register_dialect(name, self._dialects[name])
        return context


def failure_in(error: Exception, what: str, file: str | None) -> Error:
    """An exception from a user's code, located at its last line in `file`."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else None
    return Error(
        f"{what}: {type(error).__name__}: {error}", Location(file, line, 1) if file and line else None
    )


def failure_of(pass_: ModulePass, error: Exception) -> Error:
    """An exception from a pass, located in the file that defines the pass."""
    file = getattr(sys.modules.get(type(pass_).__module__), "__file__", None)
    return failure_in(error, f"pass '{pass_.name}' failed", file)


def _is_pass(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, ModulePass) and hasattr(value, "name")


def _loader(point: EntryPoint, is_valid: Callable[[object], bool], kind: str) -> Callable[[], Any]:
    def load() -> Any:
        try:
            found = point.load()
        except Exception as error:
            raise failure_in(error, f"cannot load '{point.name}' from {point.value}", None) from None
        if not is_valid(found):
            raise Error(f"expected the entry point {point.value} to be {kind}")
        return found

    return load
