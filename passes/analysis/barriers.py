"""Where the threads of a GPU program must wait for each other, so that its accesses keep their order.

Any thread may hold any element, and several may load one of which a single thread stores.
"""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.aliases import may_be_same
from tilewright.dialects.common.nodes import blocks_of, ops_of
from tilewright.passes.analysis.nests import accesses, is_local
from tilewright.passes.analysis.walks import ancestors


class _Use(NamedTuple):
    buffer: SSAValue
    is_store: bool
    loop: Operation | None
    """The innermost `tix` loop around the access. A peeled one counts as the loop over its borders."""

    def must_precede(self, later: "_Use") -> bool:
        """Stores in one loop meet only within an iteration, and so in a thread."""
        if not may_be_same(self.buffer, later.buffer):
            return False
        return self.is_store != later.is_store or (self.is_store and self.loop is not later.loop)


def barriers_in(kernel: tix.KernelOp) -> dict[Operation, SSAValue]:
    """The ops that need a barrier ahead of them, each with the buffer that is stored to."""
    uses = _uses_in(kernel)
    is_free = not any(first.must_precede(second) for first in uses if first.is_store for second in uses)
    return {} if is_free else dict(_barriers(kernel.block, []))


def _barriers(block: Block, pending: list[_Use]) -> Iterator[tuple[Operation, SSAValue]]:
    for op in ops_of(block):
        uses = _uses_in(op)
        meetings = ((early, late) for late in uses for early in pending if early.must_precede(late))
        if meeting := next(meetings, None):
            yield op, next(use.buffer for use in meeting if use.is_store)
            pending = []
        pending = list(dict.fromkeys([*pending, *uses]))
        for inner in blocks_of(op):
            # Only a trip of `scf.for` may depend on the one before.
            yield from _barriers(inner, uses if isinstance(op, scf.ForOp) else [])


def _uses_in(op: Operation) -> list[_Use]:
    """A scatter orders its own updates, and a kernel's own buffer becomes a value."""
    plain = (x for x in accesses(op) if not isinstance(x, tix.ScatterOp) and not is_local(x.buffer))
    return list(dict.fromkeys(_Use(x.buffer, isinstance(x, tix.StoreOp), _loop_around(x)) for x in plain))


def _loop_around(op: Operation) -> Operation | None:
    loop = next((outer for outer in ancestors(op) if isinstance(outer, tix.Loop)), None)
    if not isinstance(loop, tix.ForOp) or not loop.is_peeled:
        return loop
    borders = loop.prev_op
    while borders is not None and not borders.regions:
        borders = borders.prev_op
    return borders if isinstance(borders, tix.ForOp) else loop
