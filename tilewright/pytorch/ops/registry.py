"""The table from PyTorch's ops to their lowerings."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

Lower = Callable[..., Any]
LowerT = TypeVar("LowerT", bound=Lower)


@dataclass(frozen=True)
class Rule:
    lower: Lower
    """Takes a `Context` and the op's arguments in the order of its schema, with tensors as `Value`s."""
    when: Callable[..., Any] | None
    """Takes the same arguments as fake tensors, and says whether `lower` handles them."""


RULES: dict[str, Rule] = {}
LIBRARY = torch.library.Library("tilewright", "DEF")
"""The ops that we add to graphs."""


def lowers(names: str, when: Callable[..., Any] | None = None) -> Callable[[LowerT], LowerT]:
    """Registers ops such as "sum", "max.dim" or "prims.sum". A name without an overload covers them all."""

    def register(lower: LowerT) -> LowerT:
        for name in names.split():
            RULES[name if name.startswith(("prims.", "tilewright.")) else f"aten.{name}"] = Rule(lower, when)
        return lower

    return register


def rule_for(op: Any) -> Rule | None:
    return RULES.get(str(op)) or RULES.get(str(getattr(op, "overloadpacket", "")))


@functools.cache
def lowered_ops() -> list[Any]:
    """Every overload of ATen that has a rule."""
    names = sorted({name.split(".")[1] for name in RULES if name.startswith("aten.")})
    packets = [getattr(torch.ops.aten, name) for name in names if hasattr(torch.ops.aten, name)]
    overloads = [getattr(packet, overload) for packet in packets for overload in packet.overloads()]
    return [op for op in overloads if rule_for(op) is not None]


def bind(op: Any, arguments: Any, keywords: Any) -> tuple[list[Any], dict[str, Any]]:
    """Every parameter of the op's schema, by position unless it is keyword-only."""
    positional, named = list(arguments), {}
    for parameter in op._schema.arguments[len(arguments) :]:
        value = keywords.get(parameter.name, parameter.default_value)
        if parameter.kwarg_only:
            named[parameter.name] = value
        else:
            positional.append(value)
    return positional, named
