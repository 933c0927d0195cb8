"""Targets by name. Facts that differ from the name's follow it: `sm_90:multiprocessors=114`."""

from collections.abc import Callable
from typing import TypeVar

from tilewright.errors import Error
from tilewright.targets import host
from tilewright.targets.cpu import CPUS, Cpu
from tilewright.targets.gpu import ANY_GPU, CARDS, Gpu
from tilewright.targets.target import Target
from tilewright.targets.tpu import ANY_TPU

T = TypeVar("T", bound=Target)

_NAMED: dict[str, Target] = {**CPUS, ANY_GPU.name: ANY_GPU, **CARDS, ANY_TPU.name: ANY_TPU}
_OF_HOST: dict[str, tuple[type[Target], Callable[[], Target]]] = {
    "cpu": (Cpu, host.this_cpu),
    "gpu": (Gpu, host.this_gpu),
}
_KINDS = {name: kind for name, (kind, _) in _OF_HOST.items()} | {n: type(t) for n, t in _NAMED.items()}


def target_names(kind: type[Target] = Target) -> list[str]:
    return [name for name in _KINDS if issubclass(_KINDS[name], kind)]


def is_known(text: object, kind: type[Target] = Target) -> bool:
    """Whether `text` starts with a name of this kind. It reads no device."""
    return isinstance(text, str) and text.partition(":")[0] in target_names(kind)


def target_of_kind(text: str, kind: type[T]) -> T:
    """`cpu` and `gpu` are read from this machine, and give a target whose name holds on any other."""
    if not is_known(text, kind):
        label = "target" if kind is Target else f"{kind.kind} target"
        raise Error(f"unknown {label} '{text}'; expected one of {', '.join(target_names(kind))}")
    name, *given = text.split(":")
    if name in _OF_HOST:
        name, *given = *_OF_HOST[name][1]().name.split(":"), *given
    pairs = (part.partition("=") for part in given)
    target = _NAMED[name].with_facts({key: _number(value) for key, _, value in pairs})
    assert isinstance(target, kind)
    return target


def target_named(text: str) -> Target:
    return target_of_kind(text, Target)


def _number(text: str) -> int | str:
    try:
        return int(text)
    except ValueError:
        return text
