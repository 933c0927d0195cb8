"""When each buffer of a function's host code is in use."""

import itertools
from collections import defaultdict

from xdsl.ir import Block, Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.common.buffers import is_buffer
from tilewright.dialects.common.control import Control
from tilewright.dialects.common.nodes import ops_of
from tilewright.dialects.common.scalar import ELEMENT_TYPES
from tilewright.passes.analysis.walks import inputs_of

Lifetime = tuple[int, int]
"""The places in the block of the first and the last op that use it."""


def lifetimes(body: Block) -> dict[SSAValue, Lifetime]:
    """A buffer is also in use under the names that loops, branches and descriptors give it."""
    spans: dict[SSAValue, Lifetime] = {}
    named: dict[SSAValue, set[SSAValue]] = {}
    for time, op in enumerate(ops_of(body)):
        inputs = [] if isinstance(op, tix.FreeOp) else inputs_of(op)
        used = {buffer for v in inputs for buffer in named.get(v, [v] if is_buffer(v.type) else ())}
        for buffer in used:
            spans[buffer] = spans.get(buffer, (time,))[0], time
        if used and (isinstance(op, Control) or not op.regions):
            named.update((result, used) for result in op.results if result.type not in ELEMENT_TYPES.values())
    return spans


def verify_memory_plan(body: Block) -> None:
    ops = ops_of(body)
    placed = [(time, op) for time, op in enumerate(ops) if isinstance(op, tix.AllocOp) and op.slot >= 0]
    frees = [(time, op) for time, op in enumerate(ops) if isinstance(op, tix.FreeOp)]
    if not placed and not frees:
        return
    spans, freed = lifetimes(body), set[SSAValue]()
    for time, free in frees:
        if free.buffer in freed or spans.get(free.buffer, (0, 0))[1] > time:
            raise error_at(free, "'tix.free' op frees a buffer that is used or freed again")
        freed.add(free.buffer)
    slots: dict[int, list[tuple[Lifetime, Operation]]] = defaultdict(list)
    for number, (time, op) in enumerate(placed):
        span = spans.get(op.result)
        if time != placed[0][0] + number or (span is not None and span[1] == len(ops) - 1):
            raise error_at(op, "'tix.alloc' op expected the buffers with slots in a row, and none returned")
        slots[op.slot] += [(span, op)] if span else []
    for slot, members in slots.items():
        for (early, _), (late, holder) in itertools.pairwise(sorted(members, key=lambda pair: pair[0])):
            if late[0] <= early[1]:
                raise error_at(holder, f"'tix.alloc' op is in use while another buffer has slot {slot}")
