"""How a pass tells `tilewright explain` why it left something undone."""

from collections.abc import Callable

from xdsl.context import Context
from xdsl.ir import Operation

from tilewright.diagnostics import sink_of

Explain = Callable[[Operation, str], None]


def explainer(context: Context) -> Explain:
    """A function that records a decision about an op."""
    return sink_of(context).explain
