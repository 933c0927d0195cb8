"""Targets by name. Facts that differ from the name's follow it: `sm_90:multiprocessors=114`."""

from collections.abc import Callable
from typing import TypeVar

from tilewright import plugged
from tilewright.errors import Error
from tilewright.targets import host
from tilewright.targets.cpu import CPUS, Cpu, Isa
from tilewright.targets.gpu import ANY_GPU, CARDS
from tilewright.targets.target import Target
from tilewright.targets.tpu import ANY_TPU

T = TypeVar("T", bound=Target)

_OF_HOST: dict[str, Callable[[], Target]] = {"cpu": host.this_cpu, "gpu": host.this_gpu}
BUILT_IN_TARGETS: dict[str, Target] = {
    "cpu": CPUS["scalar"], "gpu": ANY_GPU, **CPUS, ANY_GPU.name: ANY_GPU, **CARDS, ANY_TPU.name: ANY_TPU,
}  # fmt: skip
"""`cpu` and `gpu` have stand-ins here, which tell their kind without reading a device."""


def _find(name: str) -> Target | None:
    if name in BUILT_IN_TARGETS:
        return BUILT_IN_TARGETS[name]
    return plugged.find("targets", name, Target) if name in plugged.names("targets") else None


def target_names(kind: type[Target] = Target) -> list[str]:
    names = dict.fromkeys([*BUILT_IN_TARGETS, *plugged.names("targets")])
    return [name for name in names if kind is Target or is_known(name, kind)]


def is_known(text: object, kind: type[Target] = Target) -> bool:
    """Whether `text` starts with a name of this kind. It reads no device."""
    return isinstance(text, str) and isinstance(_find(text.partition(":")[0]), kind)


def isa_named(name: str) -> Isa:
    """Each ISA has a target of its name."""
    return target_of_kind(name, Cpu).isa


def target_of_kind(text: str, kind: type[T]) -> T:
    """`cpu` and `gpu` are read from this machine, and give a target whose name holds on any other."""
    if not is_known(text, kind):
        label = "target" if kind is Target else f"{kind.kind} target"
        raise Error(f"unknown {label} '{text}'; expected one of {', '.join(target_names(kind))}")
    name, *given = text.split(":")
    if name in _OF_HOST:
        name, *given = *_OF_HOST[name]().name.split(":"), *given
    pairs = (part.partition("=") for part in given)
    target = _find(name)
    assert isinstance(target, kind)
    return target.with_facts({key: _number(value) for key, _, value in pairs})


def target_named(text: str) -> Target:
    return target_of_kind(text, Target)


def _number(text: str) -> int | str:
    try:
        return int(text)
    except ValueError:
        return text
