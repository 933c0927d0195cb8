"""Adds what users define, from Python and from files."""

import os
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.ir import Dialect
from xdsl.passes import ModulePass

from tilewright import plugged
from tilewright.errors import Error
from tilewright.frontends.reader import BUILT_IN_DIALECTS, make_context
from tilewright.frontends.text import read_text
from tilewright.lowering.pipelines.emitters import EMITTERS, Emitter
from tilewright.lowering.pipelines.registry import PASSES, all_passes
from tilewright.passes.edits.patterns import Canonicalization
from tilewright.targets.names import BUILT_IN_TARGETS
from tilewright.targets.target import Target

T = TypeVar("T")

_BUILT_IN = {
    "passes": ("a pass", PASSES),
    "dialects": ("a dialect", BUILT_IN_DIALECTS),
    "targets": ("a target", (*BUILT_IN_TARGETS, "interpreter")),
    "emitters": ("an emitter", EMITTERS),
    "patterns": ("a pattern", ()),
}
_KINDS = "ModulePass, Canonicalization, Dialect, Target or Emitter"
_SOURCE_SUFFIXES = (".h", ".hpp", ".inc", ".c", ".cpp")


class _PluginLoader(SourceFileLoader):
    """Reads the file as any other of the user's. Python applies a coding comment to the bytes."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(read_text(self.path).encode(errors="surrogateescape"), self.path)


class Extensions:
    """The passes and dialects of this process, and more for one use."""

    def __init__(self, passes: Iterable[type[ModulePass]] = (), dialects: Iterable[Dialect] = ()) -> None:
        self.passes, self._dialects = all_passes(), list(dialects)
        for pass_class in passes:
            if not _is_pass(pass_class):
                raise Error(f"expected a ModulePass class with a name, found {pass_class!r}")
            self.passes[_new_key(pass_class)[1]] = _giving(pass_class)
        for dialect in self._dialects:
            _new_key(dialect)

    def context(self) -> Context:
        return make_context({dialect.name: _giving(dialect) for dialect in self._dialects})


def register(*things: type[ModulePass] | type[Canonicalization] | Dialect | Target | Emitter) -> None:
    """Adds them to this process. One takes the place of an earlier one of its name."""
    # They may be closures over anything, so no other process can share what they compile.
    plugged.add({_new_key(thing): thing for thing in things}, os.urandom(16).hex())


def load_plugin(path: "str | os.PathLike[str]") -> None:
    """Runs a Python file, and registers the classes that it defines and the other kinds that it holds."""
    name, path = f"tilewright_plugin_{len(sys.modules)}", os.fspath(path)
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
        raise plugged.failure_in(error, f"cannot load the plugin '{path}'", spec.origin) from None
    things = [value for value in vars(module).values() if _is_from(value, name)]
    if not things:
        raise Error(f"the plugin '{path}' defines no {_KINDS}")
    beside = [file for file in Path(path).resolve().parent.glob("*") if file.suffix in _SOURCE_SUFFIXES]
    version = ascii(Path(path).read_bytes()) + plugged.stamps([*beside, *_users_modules()])
    plugged.add({_new_key(thing): thing for thing in things}, version)


def failure_of(pass_: ModulePass, error: Exception) -> Error:
    """An exception from a pass, located in the file that defines the pass."""
    file = getattr(sys.modules.get(type(pass_).__module__), "__file__", None)
    return plugged.failure_in(error, f"pass '{pass_.name}' failed", file)


def _users_modules() -> list[str]:
    """The files of the loaded modules that no installer keeps."""
    others = (module for name, module in list(sys.modules.items()) if name.partition(".")[0] != "tilewright")
    files = (getattr(module, "__dict__", {}).get("__file__") for module in others)
    kept = (os.path.dirname(os.__file__), os.path.join(sys.prefix, "lib"), os.path.join(sys.prefix, "bin"))
    return [file for file in files if isinstance(file, str) and not file.startswith(kept)]


def _giving(thing: T) -> Callable[[], T]:
    return lambda: thing


def _is_pass(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, ModulePass) and hasattr(value, "name")


def _key(thing: Any) -> tuple[str, str] | None:
    if isinstance(thing, type) and issubclass(thing, Canonicalization):
        return "patterns", thing.__qualname__
    if _is_pass(thing):
        return "passes", thing.name
    groups: dict[Any, str] = {Dialect: "dialects", Target: "targets", Emitter: "emitters"}
    return next(((group, thing.name) for kind, group in groups.items() if isinstance(thing, kind)), None)


def _new_key(thing: object) -> tuple[str, str]:
    if (key := _key(thing)) is None:
        raise Error(f"expected a {_KINDS}, found {thing!r}")
    noun, ours = _BUILT_IN[key[0]]
    if key[1] in ours:
        raise Error(f"Tilewright already has {noun} called '{key[1]}'")
    return key


def _is_from(value: object, module: str) -> bool:
    """A plugin also holds what it imports, such as our own dialects."""
    if _key(value) is None:
        return False
    if isinstance(value, type):
        return value.__module__ == module
    if isinstance(value, Dialect):
        return value.name not in BUILT_IN_DIALECTS
    return value not in (*BUILT_IN_TARGETS.values(), *EMITTERS.values())
