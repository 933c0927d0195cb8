"""Prints each allocation of a function in the place that the passes chose for it."""

from collections.abc import Callable, Iterable, Sequence
from math import prod

from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.scalar import byte_width
from tilewright.lowering.emit.cpp.code import Code, Variable
from tilewright.lowering.emit.cpp.library import Library
from tilewright.lowering.emit.cpp.registers import MEMORY_TYPES
from tilewright.passes.analysis.walks import ops_in, parent_block
from tilewright.passes.vec.native import machine_type
from tilewright.targets.cpu import CACHE_LINE


class Memory:
    def __init__(self, library: Library, shape: Callable[[tix.AllocOp], Sequence[str]]) -> None:
        self._library, self._shape = library, shape
        self._has_arena = False
        self._owners: dict[SSAValue, int] = {}
        self._unfilled: set[SSAValue] = set()

    def allocate(self, op: tix.AllocOp, variable: Variable, code: Code) -> None:
        name, pointer, element = variable.name, variable.ctype, variable.ctype[:-1]
        length = max(1, prod(size or 0 for size in shape_of(op.result.type)))
        if op.is_on_stack:
            is_never_loaded = all(isinstance(use.operation, vec.StoreOp) for use in op.result.uses)
            code.line(f"{'[[maybe_unused]] ' * is_never_loaded}alignas(64) {element} {name}[{length}];")
        elif op.is_in_scratch:
            address = self._take_scratch(length * byte_width(op.result.type), code)
            code.line(f"{pointer} const __restrict {name} = ({pointer})({address});", variable)
        elif op.slot >= 0:
            if not self._has_arena:
                self._open_arena(op, code)
            code.line(f"{pointer} const {name} = ({pointer})arena.at({op.slot});", variable)
        elif op.is_adopted:
            if not self._owners:
                adopted = [other.result for other in _allocations_beside(op) if other.is_adopted]
                self._owners = {value: number for number, value in enumerate(adopted)}
                code.line(f"{self._library.use('Owner')} owners[{len(adopted)}];")
            self._unfilled.add(op.result)
            code.line(f"{pointer} {name} = nullptr;", variable)
        else:
            sizes = ", ".join(self._shape(op))
            code.line(f"const {self._library.use('Heap')}<{element}> {name}_heap({{{sizes}}});")
            code.line(f"{pointer} const __restrict {name} = {name}_heap.data;")
            code.line(f"if (!{code.read(variable)}) return -1;")

    def asked_for(self, outs: Iterable[SSAValue]) -> list[SSAValue]:
        """Those that have no memory yet, and now get it from a library."""
        unfilled = [out for out in outs if out in self._unfilled]
        self._unfilled.difference_update(unfilled)
        return unfilled

    def owner_of(self, buffer: SSAValue) -> str:
        return f"&owners[{self._owners[buffer]}]" if buffer in self._owners else "nullptr"

    def free(self, buffer: SSAValue, code: Code) -> None:
        """Only adopted memory goes ahead of the end of the function."""
        if buffer in self._owners:
            code.line(f"owners[{self._owners[buffer]}].reset();")

    def _open_arena(self, first: tix.AllocOp, code: Code) -> None:
        self._has_arena = True
        placed = [op for op in _allocations_beside(first) if op.slot >= 0]
        code.line(f"{self._library.use('Arena')}<{1 + max(op.slot for op in placed)}> arena;")
        for line in dict.fromkeys(map(self._need, placed)):
            code.line(line)
        code.line("if (!arena.allocate()) return -1;")

    def _need(self, op: tix.AllocOp) -> str:
        element, sizes = MEMORY_TYPES[machine_type(op.result.type)], ", ".join(self._shape(op))
        return f"arena.need({op.slot}, {self._library.use('bytes_of')}<{element}>({{{sizes}}}));"

    def _take_scratch(self, size: int, code: Code) -> str:
        offset = code.scratch_bytes
        code.scratch_bytes += size + -size % CACHE_LINE
        block = f"const {self._library.use('Scratch')} scratch({code.scratch_bytes});"
        code.prologue = [block, "if (!scratch.memory) return -1;"]
        return f"scratch.at({offset})"


def _allocations_beside(op: Operation) -> list[tix.AllocOp]:
    return ops_in(parent_block(op), tix.AllocOp)
