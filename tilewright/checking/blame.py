"""Picks the op of the source that a wrong result most likely starts at.

If the pass touched a single op on the way to that result, it is that one. Otherwise it is the earliest op
on that way whose values the new program no longer computes.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import FileLineColLoc
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.traits import IsTerminator

from tilewright.diagnostics import location_of
from tilewright.dialects import tix
from tilewright.dialects.common.buffers import is_buffer
from tilewright.dialects.common.scalar import element_type, index
from tilewright.dtypes import Array, DType
from tilewright.errors import Location
from tilewright.reference.machine import Datum, Handler, Machine, Probe
from tilewright.reference.rounding import limits_of
from tilewright.reference.values import Value

_MOST_VALUES = 1 << 20
_NEAR_ULPS, _NEAR_HALF_ULPS = 64, 2


def locate_fault(
    before: FuncOp, after: FuncOp, result: int, run: Callable[[FuncOp, Probe], object]
) -> Location | None:
    """`run` interprets either function on the arguments that show the difference."""
    end = before.body.blocks[0].last_op
    assert end is not None
    returned = end.operands[result : result + 1]
    touched = _touched(before, after, returned)
    # A constant disappears along with its last user.
    computing = [op for op in touched if op.operands] or touched
    if len(locations := set(map(location_of, computing))) == 1:
        return locations.pop()
    old, new = _Trace(), _Trace()
    run(before, old)
    run(after, new)
    lost, seen, pending = None, set(), list(returned)
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if not isinstance(value, OpResult) or value not in old.values:
            pending += reversed(list(_sources(value)))
        elif not new.holds(old.values[value], value.op):
            lost, pending = value.op, list(_sources(value))[::-1]
    writer = next((op for value in returned for op in _writers(value)), None)
    owner = returned[0].op if returned and isinstance(returned[0], OpResult) else end
    return location_of(lost or writer or owner)


def _touched(before: FuncOp, after: FuncOp, returned: Sequence[SSAValue]) -> list[Operation]:
    """The ops that `returned` depends on, and that are no longer there as they were."""

    def signature(op: Operation, with_operands: bool) -> Hashable:
        origins = (
            (value.op.location, value.index) if isinstance(value, OpResult) else getattr(value, "index", None)
            for value in op.operands
        )
        return op.location, op.name, frozenset(op.properties.items()), with_operands and tuple(origins)

    needed, pending = set(returned), list(returned)
    while pending:
        sources = set(_sources(pending.pop())) - needed
        needed |= sources
        pending += sources
    ops = {value.op for value in needed if isinstance(value, OpResult)}
    # The users of a replaced op have new operands too, so operands count only if nothing else has changed.
    for with_operands in (False, True):
        gone = Counter(signature(op, with_operands) for op in before.walk())
        gone -= Counter(signature(op, with_operands) for op in after.walk())
        if touched := [op for op in ops if signature(op, with_operands) in gone]:
            return touched
    return []


def _writers(buffer: SSAValue) -> Iterator[Operation]:
    if isinstance(buffer, OpResult) and isinstance(buffer.op, tix.KernelOp):
        buffer = buffer.op.outs[buffer.index]
    return (use.operation for use in buffer.uses if getattr(use.operation, "target", None) is buffer)


def _sources(value: SSAValue) -> Iterator[SSAValue]:
    """The values that `value` is computed from, also through memory and regions, but not through merges."""
    for writer in _writers(value) if is_buffer(value.type) else ():
        yield from writer.operands
    if isinstance(value, BlockArgument):
        parent = value.block.parent_op()
        yield from parent.operands if parent is not None else ()
    elif isinstance(value, OpResult):
        op = value.op
        for region in (region for region in op.regions if region is not getattr(op, "merge", None)):
            ends = [block.last_op for block in region.blocks if block.last_op is not None]
            for end in (end for end in ends if end.has_trait(IsTerminator)):
                yield from end.operands[value.index : value.index + 1]
        yield from op.operands


class _Trace:
    """A probe that keeps the values that each op computes, apart from indices."""

    def __init__(self) -> None:
        self.values: dict[SSAValue, list[Array]] = defaultdict(list)
        self._sizes: Counter[SSAValue] = Counter()

    def __call__(self, op: Operation, handler: Handler) -> Handler:
        def tracing(machine: Machine, op: Operation, operands: list[Any]) -> Sequence[Datum]:
            results = handler(machine, op, operands)
            for value, result in zip(op.results, results, strict=True):
                wanted = element_type(value.type) != index and self._sizes[value] < _MOST_VALUES
                if wanted and isinstance(result, Value):
                    data, poison = np.broadcast_arrays(
                        result.data, result.poison is not None and result.poison
                    )
                    self.values[value].append(data[~poison])
                    self._sizes[value] += data.size
            return results

        return tracing

    def holds(self, parts: Sequence[Array], origin: Operation) -> bool:
        """Whether nearly these values occur here: in the ops made from `origin`, if any can be told."""
        dtype = parts[0].dtype
        alike = [value for value, own in self.values.items() if _same_kind(own[0].dtype, dtype)]
        places = {value: getattr(value.owner, "location", None) for value in alike}
        if any(place == origin.location for place in places.values()):
            alike = [v for v, at in places.items() if at == origin.location or type(at) is not FileLineColLoc]
        wanted = _finite(parts)
        pool = np.concat([[-np.inf], _finite([part for v in alike for part in self.values[v]]), [np.inf]])
        after = np.searchsorted(pool, wanted)
        gaps = np.minimum(pool[after] - wanted, wanted - pool[after - 1])
        if dtype.kind in "bi" or not wanted.size:
            return not gaps.any()
        ulps = _NEAR_HALF_ULPS if dtype.itemsize == 2 else _NEAR_ULPS
        scale = np.abs(wanted) + np.median(np.abs(wanted))
        return bool((gaps <= scale * ulps * float(limits_of(dtype).eps)).all())


def _same_kind(first: DType, second: DType) -> bool:
    return (first.kind in "bi") == (second.kind in "bi")


def _finite(parts: Sequence[Array]) -> Array:
    """Sorted, and with the infinities as the largest finite values."""
    with np.errstate(all="ignore"):
        joined = np.concat([np.empty(0), *(part.astype(np.float64) for part in parts)])
    return np.unique(np.clip(joined[~np.isnan(joined)], -1e300, 1e300))
