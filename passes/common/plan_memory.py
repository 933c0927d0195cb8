"""One plan for the temporaries of a function, by their lifetimes."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.common.donation import is_donated
from tilewright.dialects.common.effects import is_elementwise
from tilewright.dialects.common.nodes import ops_of
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.index.algebra import product
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.emitted import ALLOCATE
from tilewright.passes.analysis.lifetimes import Lifetime, lifetimes
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, nested_ops, ops_in, terminator
from tilewright.passes.edits.host_code import move_independent
from tilewright.passes.edits.rewriting import builder_for, move


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Lets temporaries whose lifetimes do not meet take the same memory.

    - With `arena`: `tix.alloc` => `tix.alloc {slot = 0}`, ahead of the first kernel. The largest buffers
      choose first. One whose sizes are known only after a later check or kernel has no slot.
    - Without: a `tix.free` follows its last use, for an allocator that is as quick as PyTorch's on a GPU.
    - An out of a library call that `allocates` => `tix.alloc {adopted}`, and a `tix.free`. With `arena`, what
      a call `retains` is adopted from the routine `tilewright_allocate`.
    - A function with library calls frees its arguments too, in case that the caller has handed them over.

    Options:
    - `arena`: as above. The caller then allocates every result.
    """

    name = "plan-memory"
    contract = Contract(Stage.BUFFERS | Stage.VEC | Stage.TILE)
    arena: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            body = function.body.block
            is_planned = ops_in(body, tix.FreeOp) or any(a.slot >= 0 for a in ops_in(body, tix.AllocOp))
            if not is_planned:
                _adopt(function, self.arena)
                if self.arena:
                    _assign_slots(function)
                _free(function, self.arena)


def _temporaries(function: FuncOp) -> list[tix.AllocOp]:
    results = set(terminator(function.body.block).operands)
    return [op for op in ops_in(function.body.block, tix.AllocOp) if op.result not in results]


def _adopt(function: FuncOp, arena: bool) -> None:
    body = function.body.block
    if not (calls := ops_in(body, tix.LibraryOp)):
        return
    ops, spans = ops_of(body), lifetimes(body)
    retained = {value for call in calls if call.retains is not None for value in call.operands}
    for op in _temporaries(function) if arena else ops_in(body, tix.AllocOp):
        if op.result not in spans:
            continue
        first = ops[spans[op.result][0]]
        is_given = isinstance(first, tix.LibraryOp) and first.allocates and op.result in first.destinations
        if is_given or (arena and op.result in retained):
            op.is_on_stack, op.is_in_scratch, op.is_adopted = False, False, True
            if not is_given:
                builder_for(function).before(first).insert(
                    tix.LibraryOp(ALLOCATE, [], [op.result], None, True)
                )


def _is_size(op: Operation) -> bool:
    return is_elementwise(op) or isinstance(op, tix.DimOp | tix.StrideOp)


def _assign_slots(function: FuncOp) -> None:
    body, analysis = function.body.block, IndexAnalysis()
    spans = lifetimes(body)
    ops, end = ops_of(body), len(body.ops) - 1
    wanted = [
        op
        for op in _temporaries(function)
        if not (op.is_on_stack or op.is_in_scratch or op.is_adopted)
        and spans.get(op.result, (0, end))[1] < end
    ]
    if not wanted:
        return
    start = min(spans[op.result][0] for op in wanted)
    # A check may be what makes a later size harmless.
    unchecked = list(itertools.takewhile(lambda op: op.name != "cf.assert", ops[start + 1 :]))
    build = builder_for(function).before(ops[start])
    move_independent([ops[start], *unchecked], build, lambda op: op is not ops[start] and _is_size(op))
    ahead = itertools.takewhile(lambda op: op is not ops[start], body.ops)
    known = {*body.args, *(r for op in ahead for r in op.results)}
    placed = [op for op in wanted if known.issuperset(op.sizes) and not _is_measured(op)]
    move(placed, build)

    def size(op: tix.AllocOp) -> int:
        return analysis.estimate(product(analysis.sizes(op.result))) * byte_width(op.result.type)

    slots: list[list[Lifetime]] = []
    for op in sorted(placed, key=size, reverse=True):
        span = spans[op.result]
        op.slot = next((n for n, taken in enumerate(slots) if _has_room(taken, span)), len(slots))
        if op.slot == len(slots):
            slots.append([])
        bisect.insort(slots[op.slot], span)


def _is_measured(op: tix.AllocOp) -> bool:
    """What asks for its sizes must stay after it."""
    return any(isinstance(use.operation, tix.DimOp | tix.StrideOp) for use in op.result.uses)


def _has_room(taken: Sequence[Lifetime], span: Lifetime) -> bool:
    place = bisect.bisect(taken, span)
    return all(last < span[0] or span[1] < first for first, last in taken[max(0, place - 1) : place + 1])


def _free(function: FuncOp, arena: bool) -> None:
    body = function.body.block
    buffers = [op.result for op in _temporaries(function) if op.is_adopted or not arena]
    handed = [x for x in body.args if not is_donated(x)] if nested_ops(function, tix.LibraryOp) else []
    if not buffers and not handed:
        return
    ops, spans, build = ops_of(body), lifetimes(body), builder_for(function)
    # The return frees all that is left.
    for buffer in (*handed, *buffers):
        if buffer in spans and (last := spans[buffer][1]) < len(ops) - 2:
            build.before(ops[last + 1]).insert(tix.FreeOp(buffer)).location = ops[last].location
