"""The way from fused `tix` to a running program, for each language. It needs no xDSL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from tilewright import plugged
from tilewright.emitted import Emitted, Entry
from tilewright.errors import Error

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from tilewright.runtime.dispatch import Executable
    from tilewright.runtime.loading import Running


@dataclass(frozen=True)
class Emitter:
    name: str
    """What `--emit` takes, and the `language` of its targets."""
    suffix: str
    """Of the file that `tilewright export` writes."""
    passes: "Callable[[Any], Sequence[ModulePass | str]]"
    """For the options of `lower`, the passes that follow those which all targets share."""
    emit: "Callable[[ModuleOp], str | Emitted]"
    load: "Callable[[Emitted, Entry, Running], Callable[..., Sequence[Any]] | Executable] | None" = None
    """Gives one entry as a function from NumPy arrays to a sequence of them. Without it nothing can run."""
    prerequisites: tuple[str, ...] = ()
    """Passes that must have run ahead of `emit`, and are inserted if they have not."""


def _late(path: str) -> Callable[..., Any]:
    """Imported when it is called, since defining ops and passes takes time."""
    return lambda *arguments: resolve_name(f"tilewright.{path}")(*arguments)


EMITTERS = {
    language: Emitter(
        language,
        suffix,
        _late(f"lowering.pipelines.{pipeline}:passes"),
        _late(f"lowering.emit.{language}:emit_{language}"),
        _late(f"runtime.loading:load_{language}"),
        prerequisites,
    )
    for language, suffix, pipeline, prerequisites in (
        ("cpp", ".cpp", "cpu", ("place-buffers",)),
        ("triton", ".py", "gpu", ("infer-masks", "tile-to-pointers")),
        ("pallas", ".py", "pallas", ()),
    )
}


def emitter_names() -> list[str]:
    return list(dict.fromkeys([*EMITTERS, *plugged.names("emitters")]))


def emitter_named(language: str) -> Emitter:
    if language in EMITTERS:
        return EMITTERS[language]
    if language not in emitter_names():
        raise Error(f"cannot emit '{language}': choose one of {', '.join(emitter_names())}")
    emitter: Emitter = plugged.find("emitters", language, Emitter)
    return emitter


def emit(module: "ModuleOp", language: str) -> Emitted:
    emitter = emitter_named(language)
    if language in EMITTERS:
        found = emitter.emit(module)
    else:
        with plugged.blaming(f"emitting {language} failed", emitter.emit):
            found = emitter.emit(module)
    if isinstance(found, Emitted):
        return found
    if not isinstance(found, str):
        raise Error(f"expected the emitter '{language}' to give text, found {type(found).__name__}")
    from tilewright.lowering.emit.interface import entries_of

    return Emitted(found, language, tuple(entry for _, entry in entries_of(module)), ())


def load(emitted: Emitted, entry: Entry, running: "Running") -> "Executable":
    from tilewright.runtime.dispatch import FunctionExecutable

    emitter = emitter_named(emitted.language)
    if emitter.load is None:
        raise Error(f"the emitter '{emitter.name}' has no `load`, so its code can be exported but not run")
    loaded = emitter.load(emitted, entry, running)
    return FunctionExecutable(entry, loaded) if callable(loaded) else loaded
