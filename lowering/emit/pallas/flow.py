"""Which values of host code JAX traces, and which allocations each memref may stand for."""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tile, tix
from tilewright.dialects.common.aliases import origins
from tilewright.dialects.common.buffers import is_buffer
from tilewright.dialects.common.control import Control, slots_of
from tilewright.dialects.common.scalar import function_of
from tilewright.dialects.pallas import ViewOp
from tilewright.lowering.emit.pallas.source import name_of
from tilewright.lowering.emit.python.code import Code
from tilewright.lowering.emit.python.scalars import spell_on_host
from tilewright.passes.analysis.walks import is_inside, terminator


class Flow:
    """For the host ops of one function, in the order of the text.

    JAX needs every size while it traces. So a loop that a size depends on runs in Python, as does a branch
    whose condition is known by then. All others are traced, along with what they carry.
    """

    def __init__(self, ops: Sequence[Operation]) -> None:
        self._sources: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        for op in (op for op in ops if isinstance(op, Control)):
            for slot in slots_of(op):
                for target in slot.targets:
                    self._sources[target] += (source.value for source in slot.sources)
        self._beyond_python = {op for op in ops if _is_beyond_python(op)}
        self._in_python = self._settling_sizes(ops)
        self._buffers = {value: self._find_buffers(value) for value in self._sources if is_buffer(value.type)}
        self.traced: set[SSAValue] = set()
        """Scalars, and memrefs for which the choice of a buffer is traced."""
        self._find_traced(ops)

    def is_traced(self, op: Operation) -> bool:
        """Whether `op` is a loop or a branch of JAX's own."""
        if isinstance(op, scf.IfOp):
            return op.cond in self.traced
        return isinstance(op, Control) and op not in self._in_python

    def buffers(self, memref: SSAValue) -> list[SSAValue]:
        """The allocations, constants and arguments that it may stand for."""
        return self._buffers.get(memref) or [memref]

    def _find_buffers(self, memref: SSAValue) -> list[SSAValue]:
        buffers, op = origins(memref), _op_of(memref)
        if any(is_inside(buffer, op) for buffer in buffers):
            raise error_at(op, f"cannot emit '{op.name}' as Pallas: it yields a buffer that it allocates")
        return buffers

    def _settling_sizes(self, ops: Sequence[Operation]) -> set[Operation]:
        """The loops and branches that some size depends on."""
        found: set[Operation] = set()
        pending, seen = [size for op in ops for size in _sizes_of(op)], set[SSAValue]()
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            if (op := _op_of(value)) in self._beyond_python:
                problem = "a size depends on its result, and JAX needs sizes while it traces"
                raise error_at(op, f"cannot emit '{name_of(op)}' as Pallas: {problem}")
            if isinstance(op, Control):
                found.add(op)
                pending += [*_deciding(op), *self._sources.get(value, ())]
            elif function_of(op) is not None:
                pending += op.operands
        return found

    def _find_traced(self, ops: Sequence[Operation]) -> None:
        traced, count = self.traced, -1
        while count != len(traced):
            count = len(traced)
            for op in ops:
                if isinstance(op, Control):
                    own = [*op.results, *(a for r in op.regions for block in r.blocks for a in block.args)]
                    fed = (value for value in own if not traced.isdisjoint(self._sources.get(value, ())))
                    traced.update(own if self.is_traced(op) else fed)
                elif op in self._beyond_python or (function_of(op) and not traced.isdisjoint(op.operands)):
                    traced.update(op.results)


def _op_of(value: SSAValue) -> Operation:
    op = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
    assert isinstance(op, Operation)
    return op


def _is_beyond_python(op: Operation) -> bool:
    if (function := function_of(op)) is None:
        return isinstance(op, tix.LoadOp)
    codes = [Code("x")] * len(op.operands)
    return spell_on_host(function, codes, op.operand_types[-1], op.result_types[0]) is None


def _sizes_of(op: Operation) -> Sequence[SSAValue]:
    if isinstance(op, ViewOp):
        return [*op.sizes, *op.steps]
    return op.extents if isinstance(op, tile.KernelOp) else op.sizes if isinstance(op, tix.AllocOp) else ()


def _deciding(op: Control) -> Sequence[SSAValue]:
    if isinstance(op, scf.WhileOp):
        return terminator(op.before_region.block).operands[:1]
    return [op.cond] if isinstance(op, scf.IfOp) else [op.lb, op.ub, op.step]
