"""How a pass tells `tilewright explain` why it left something undone.

Unlike a remark, a decision is routine and is never printed. It goes to a list that the context carries.
"""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.context import Context
from xdsl.ir import Operation

from tilewright.diagnostics import location_of
from tilewright.errors import Location

Explain = Callable[[Operation, str], None]

_ATTRIBUTE = "tilewright_decisions"


class Decision(NamedTuple):
    message: str
    location: Location | None


def recording(context: Context) -> list[Decision]:
    """A new list, to which the passes that run with `context` add their decisions from now on."""
    decisions: list[Decision] = []
    setattr(context, _ATTRIBUTE, decisions)
    return decisions


def explainer(context: Context) -> Explain:
    """A function that records a decision about an op, if anybody has asked."""
    decisions: list[Decision] | None = getattr(context, _ATTRIBUTE, None)

    def explain(op: Operation, message: str) -> None:
        if decisions is not None:
            decisions.append(Decision(message, location_of(op)))

    return explain
