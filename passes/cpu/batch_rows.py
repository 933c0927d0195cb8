"""Short rows in batches, so that what is computed once for a row fills the lanes."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import memref_type, shape_of
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import byte_width, element_type, index
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter, is_host
from tilewright.passes.analysis.costs import price
from tilewright.passes.analysis.nests import (
    accesses,
    extents_of,
    has_scatter,
    inner_loops,
    is_scheduled,
    iterations,
)
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.strides import is_contiguous, strides_along
from tilewright.passes.analysis.targeted import CpuPass
from tilewright.passes.analysis.walks import backward_slice, functions, inputs_of, kernels, ops_in
from tilewright.passes.edits.chunks import chunk_counts
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import name_axes, reindex
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone, erase
from tilewright.targets.cpu import Cpu

_MOST_ROWS, _FEWEST_ROWS = 16, 4
_MERGE_CYCLES, _OP_CYCLES = 30, 3
"""How long the next step waits for the merge of a register's lanes, and for each unit of a scalar's price."""
_HIDDEN_BY = 4
"""A wait is not worth hiding beside so many times as much work."""


@dataclass(frozen=True)
class BatchRows(CpuPass):
    """Runs each pass over short rows for up to 16 rows before the next pass.

    - `kernel(i) { s = reduce k; r = rsqrt(s); for j { x[i, j] * r } }` =>
      `kernel(b) { for i { S[i] = reduce k }; for i { R[i] = rsqrt(S[i]) };
      for i { for j { x[i, j] * R[i] } } }`

    The middle loop then gets lanes, and no row waits for the merge of the one before. A batch takes at most
    half of the first cache.

    Options:
    - `target`, `simdlen`: as for `legalize-simd`.
    """

    name = "batch-rows"
    contract = Contract(Stage.BUFFERS)
    target: str = "cpu"
    simdlen: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        cpu = self.cpu()
        for function in functions(op) if cpu.isa.bits else ():
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in kernels(function):
                if (
                    _can_batch(kernel, analysis)
                    and (rows := _batch_size(kernel, cpu, analysis)) >= _FEWEST_ROWS
                ):
                    _Batching(kernel, rows, analysis, builder.before(kernel)).run()


def _can_batch(kernel: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    loops, effects = inner_loops(kernel), effects_of(kernel)
    if kernel.results or not kernel.axes or is_scheduled(kernel) or effects.may_fail or effects.unknown:
        return False
    has_other_regions = any(op.regions and op not in loops for op in kernel.block.ops)
    if has_other_regions or not ops_in(kernel.block, tix.ReduceOp):
        return False
    if has_scatter(kernel) or any(isinstance(loop, tix.ScanOp) for loop in loops):
        return False
    # A value that is not stored is read again in each pass that needs it.
    if any(load.source in effects.writes for load in ops_in(kernel.block, tix.LoadOp)):
        return False
    allocations = ops_in(kernel.block, tix.AllocOp)
    if any(
        op.sizes or any(use.operation.parent_op() not in loops for use in op.result.uses)
        for op in allocations
    ):
        return False
    return all(
        loop.axes
        and not inner_loops(loop)
        and all(extent.constant and is_host(extent) for extent in extents_of(loop, analysis))
        and any(map(is_contiguous, strides_along(loop.axes[-1], loop, analysis).values()))
        and analysis.expr(loop.extents[-1]).range[0] > _FEWEST_ROWS
        for loop in loops
    )


def _batch_size(kernel: tix.KernelOp, cpu: Cpu, analysis: IndexAnalysis) -> int:
    loops = inner_loops(kernel)
    scalars = sum(price(op, analysis) for op in kernel.block.ops if op not in loops)
    waits = _MERGE_CYCLES * len(ops_in(kernel.block, tix.ReduceOp)) + _OP_CYCLES * scalars
    work = sum(price(loop, analysis) for loop in loops) / (cpu.isa.bits // 32) / 2
    if work > _HIDDEN_BY * waits or (len(loops) == 1 and scalars < _OP_CYCLES):
        return 0
    row = {
        x.buffer: byte_width(x.buffer.type) * iterations(loop, analysis)
        for loop in loops
        for x in accesses(loop)
    }
    fitting = cpu.l1_bytes // 2 // max(1, sum(row.values())) if len(loops) > 1 else _MOST_ROWS
    most = min(_MOST_ROWS, fitting, analysis.estimate(analysis.expr(kernel.extents[-1])) // 2)
    return 1 << most.bit_length() >> 1  # Rounded down to a power of two, or 0.


class _Batching:
    def __init__(self, kernel: tix.KernelOp, rows: int, analysis: IndexAnalysis, build: Builder) -> None:
        self.kernel, self.rows, self.analysis, self.build = kernel, rows, analysis, build
        self.body = list(kernel.block.ops)
        self.reduced: set[SSAValue] = set()
        """What follows from a reduction. It is kept for each row, and all else is computed again."""
        self.buffers: ValueMap = {}

    def run(self) -> None:
        kernel, analysis, last = self.kernel, self.analysis, len(self.kernel.axes) - 1
        staged = []
        for op in self.body:
            if isinstance(op, tix.Loop | tix.StoreOp) or not self.reduced.isdisjoint(op.operands):
                staged.append(op)
                self.reduced.update(op.results)
        extent = analysis.expr(kernel.extents[-1])
        (count,) = chunk_counts(kernel, {last: self.rows}, analysis)
        number = kernel.block.insert_arg(index, len(kernel.block.args))
        inside, write = self.build.at_end(kernel.block), IndexWriter(analysis, self.build)
        first, length = inside.apply("muli", number, inside.constant(self.rows)), inside.constant(self.rows)
        if analysis.mod(extent, self.rows) != 0:
            length = inside.apply("minsi", length, inside.apply("subi", write(extent), first))
        for _, stage in itertools.groupby(staged, lambda op: isinstance(op, tix.Loop) and op):
            self._stage(list(stage), first, length, inside)
        for op in reversed(self.body):
            erase(op)
        number.replace_all_uses_with(kernel.axes[-1])
        kernel.block.erase_arg(number)
        reindex(kernel, [*kernel.extents[:-1], write(count)], lambda _, axes: axes, self.build)
        analysis.forget(kernel)
        remove_dead_code(kernel.block)

    def _buffer(self, value: SSAValue, shape: Sequence[int | None] = ()) -> SSAValue:
        if value not in self.buffers:
            type_ = memref_type(element_type(value.type), [self.rows, *shape])
            self.buffers[value] = self.build.at_start(self.kernel.block).insert(tix.AllocOp(type_)).result
        return self.buffers[value]

    def _stage(self, ops: list[Operation], first: SSAValue, length: SSAValue, build: Builder) -> None:
        loop = build.insert(tix.ForOp([length]))
        name_axes(loop)
        inside, row = build.at_end(loop.block), loop.axes[0]
        copies: ValueMap = {self.kernel.axes[-1]: inside.apply("addi", first, row)}
        needed = list(dict.fromkeys(x for op in ops for x in inputs_of(op) if x.owner not in ops))
        for value in (value for value in needed if value in self.reduced):
            copies[value] = inside.insert(tix.LoadOp(self.buffers[value], [row])).result
        ahead = backward_slice([x for x in needed if x not in self.reduced], self.kernel.block)
        copied = clone([*(op for op in ahead if not isinstance(op, tix.AllocOp)), *ops], inside, copies)
        for access in (x for op in copied for x in accesses(op) if x.buffer.owner in self.body):
            place = access.operands.index(own := access.buffer)
            buffer = self._buffer(own, shape_of(own.type))
            access.operands = [*access.operands[:place], buffer, row, *access.indices]
        for value in (result for op in ops for result in op.results):
            users = (self.kernel.block.find_ancestor_op_in_block(use.operation) for use in value.uses)
            if any(user in self.body and user not in ops for user in users):
                inside.insert(tix.StoreOp(copies[value], self._buffer(value), [row]))
