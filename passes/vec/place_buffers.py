"""Chooses the memory of each buffer, so that C++ runs in a thread with a small stack and allocates seldom."""

from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects import tix, vec
from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.scalar import byte_width
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, host_ops, nested_ops, terminator
from tilewright.targets.cpu import CACHE_LINE

# An entry and the kernel that it calls take 64 KiB at most, of the 128 KiB that musl gives a thread.
_SMALL_BUFFER, _STACK_FOR_SMALL = 2 << 10, 8 << 10
_STACK_OF_ENTRY, _STACK_OF_KERNEL = 8 << 10, 40 << 10
_SCRATCH = 1 << 20


@dataclass(frozen=True)
class PlaceBuffers(ModulePass):
    """Says where each `tix.alloc` of static size lives, unless it is a result.

    - `{stack}`, while a function and a kernel together keep to 64 KiB.
    - `{scratch}`, in a kernel: a part of the one block that its thread allocates as it starts.
    - Neither, for the largest: a heap allocation of its own, unless `plan-memory` finds it a place.
    - `{hoisted}` as well, at the top of a task: one buffer serves all tasks of a thread.
    """

    name = "place-buffers"
    contract = Contract(Stage.VEC)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            results = terminator(function.body.block).operands
            frame = _Frame(_STACK_OF_ENTRY, scratch=0)
            for inner in host_ops(function.body.block):
                if isinstance(inner, vec.ParallelOp):
                    _place_in_kernel(inner)
                elif isinstance(inner, tix.AllocOp) and inner.result not in results and not inner.properties:
                    frame.place(inner)


def _place_in_kernel(kernel: vec.ParallelOp) -> None:
    frame, allocations = _Frame(_STACK_OF_KERNEL, _SCRATCH), nested_ops(kernel, tix.AllocOp)
    for op in allocations:
        op.is_hoisted = op.parent is kernel.body.block and not op.sizes
    for op in sorted(allocations, key=lambda op: not op.is_hoisted):
        frame.place(op)


class _Frame:
    """Small buffers have stack of their own, since the compiler may keep them in registers."""

    def __init__(self, stack: int, scratch: int) -> None:
        self._stack, self._stack_for_small = stack, _STACK_FOR_SMALL
        self._scratch = scratch

    def place(self, op: tix.AllocOp) -> None:
        if op.sizes:
            return
        size = max(1, prod(n or 0 for n in shape_of(op.result.type))) * byte_width(op.result.type)
        size += -size % CACHE_LINE
        op.is_on_stack = op.is_in_scratch = False
        if size <= min(_SMALL_BUFFER, self._stack_for_small):
            self._stack_for_small -= size
            op.is_on_stack = True
        elif size <= self._stack:
            self._stack -= size
            op.is_on_stack = True
        elif size <= self._scratch:
            self._scratch -= size
            op.is_in_scratch = True
