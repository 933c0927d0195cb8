"""What all targets have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

from tilewright.errors import Error

_MOST = 2**40


def fact(least: int) -> Any:
    """A number that the name of a target may change, as in `sm_90:multiprocessors=114`."""
    return field(metadata={"least": least})


@dataclass(frozen=True)
class Target:
    """Facts about one machine. Heuristics belong to the passes."""

    name: str
    """Gives all of its facts back on any machine, so it stands for them in pipelines and in the cache."""
    kind: ClassVar[str] = "other"
    """As messages call it."""
    language: ClassVar[str]
    """Its emitter."""

    def adjust(self, passes: list[Any]) -> Sequence[Any]:
        """What `lower` runs in place of the usual `passes`. A step is a pass, or text that names some."""
        return passes

    def with_facts(self, facts: Mapping[str, object]) -> Self:
        """For a target whose name has no facts yet. The new name lists those that differ, in field order."""
        least = {f.name: f.metadata["least"] for f in fields(self) if "least" in f.metadata}
        for key, value in facts.items():
            if key not in least:
                raise Error(
                    f"the target '{self.name}' has no fact '{key}'; its facts are: {', '.join(least)}"
                )
            if not isinstance(value, int) or not least[key] <= value <= _MOST:
                raise Error(f"expected a number from {least[key]} to 2^40 as '{key}', found '{value}'")
        changed: dict[str, Any] = {
            key: facts[key] for key in least if key in facts and facts[key] != getattr(self, key)
        }
        name = ":".join([self.name, *(f"{key}={value}" for key, value in changed.items())])
        return replace(self, name=name, **changed)
