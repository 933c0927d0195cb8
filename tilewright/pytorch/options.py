"""The options of the backend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, Literal

from tilewright import Error
from tilewright.targets.cpu import Cpu
from tilewright.targets.names import target_names

_CHOICES: dict[str, Sequence[Any]] = {
    "strict": (False, True),
    "frozen": (False, True),
    "products": ("auto", "vendor", "own"),
    "on_failure": ("trap", "flag"),
    "random": ("own", "eager"),
}
_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


@dataclass(frozen=True)
class Options:
    strict: bool = False
    dump: str | PathLike[str] | None = None
    products: Literal["auto", "vendor", "own"] = "auto"
    cpu: str = "cpu"
    tuning: str | PathLike[str] | None = None
    tune: float = 0
    on_failure: Literal["trap", "flag"] = "trap"
    frozen: bool = False
    random: Literal["own", "eager"] = "own"
    mode: str = "default"
    """An argument of `torch.compile`, and none of its `options`."""


def read_options(given: Mapping[str, Any], mode: str) -> Options:
    if mode not in _MODES:
        raise Error(f"unknown mode {mode!r}: expected one of {', '.join(_MODES)}")
    known = [field.name for field in fields(Options) if field.name != "mode"]
    for name, value in given.items():
        if name not in known:
            raise Error(f"unknown option {name!r}: expected one of {', '.join(known)}")
        choices = [*target_names(Cpu), "interpreter"] if name == "cpu" else _CHOICES.get(name, [value])
        if value not in choices:
            raise Error(f"expected one of {', '.join(map(str, choices))} as {name!r}, found {value!r}")
    if not isinstance(folder := given.get("dump"), str | PathLike | None):
        raise Error(f"expected the path of a directory as 'dump', found {folder!r}")
    return Options(**given, mode=mode)
