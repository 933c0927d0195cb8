"""Wide accesses for long rows of odd length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.index.algebra import product
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.chains import plain_kernels
from tilewright.passes.analysis.contractions import contractions_in
from tilewright.passes.analysis.nests import (
    accesses,
    extents_of,
    has_reduction,
    inner_loops,
    unscheduled_functions,
)
from tilewright.passes.analysis.occupancy import REGISTER_ROW
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.strides import strides_along
from tilewright.passes.analysis.walks import nested_ops
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import name_axes, reindex
from tilewright.passes.edits.rewriting import builder_for, clone, erase
from tilewright.passes.gpu.row_groups import group_size, peel, streams

_LONG_KERNEL = 2**18
_VECTORS_PER_PROGRAM = 256


@dataclass(frozen=True)
class AlignRows(ModulePass):
    """Separates the ends of a long row from its middle, where a GPU can then access 16 bytes at a time.

    - `for j < 50257 { x[i, j] }` => a loop from the row's first 16-byte boundary to its last, and a short one
      over the rest. The two results of a reduction are merged, which changes the rounding of sums.
    - `kernel(i, j < 197) { x[i, j] + b[j] }` => `kernel(k) { x[k] + b[k mod 197] }`, if the accesses that
      move along both axes run on from row to row.
    - `kernel(k < 1000003) {...}` => `kernel(c) { if chunk c is whole { for j {...} } else { for j {...} } }`

    Rows that fit in registers stay whole, and so do those of unknown length.
    """

    name = "align-rows"
    contract = Contract(Stage.TENSORS)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in plain_kernels(function):
                if contractions_in(kernel, analysis):
                    continue
                for loop in nested_ops(kernel, tix.Loop):
                    moving = streams(loop, analysis)
                    if moving and analysis.expr(loop.extents[0]).range[0] > REGISTER_ROW:
                        peel(loop, group_size(moving), analysis, builder)
                count = product(extents_of(kernel, analysis)).constant or 0
                if count >= _LONG_KERNEL and not inner_loops(kernel) and not has_reduction(kernel):
                    _align_kernel(kernel, count, analysis, builder)
            remove_dead_code(function.body.block)


def _align_kernel(kernel: tix.KernelOp, count: int, analysis: IndexAnalysis, builder: Builder) -> None:
    sizes = [extent.constant or 0 for extent in extents_of(kernel, analysis)]
    strides = [strides_along(axis, kernel, analysis) for axis in kernel.axes]
    whole = [access for access in accesses(kernel) if all(along[access] != 0 for along in strides)]
    dense = all(
        along[access] == math.prod(sizes[axis + 1 :])
        for axis, along in enumerate(strides)
        for access in whole
    )
    if not whole or not dense or sizes[-1] % (group := group_size(whole)) == 0:
        return

    def old_axes(build: Builder, axes: Sequence[SSAValue]) -> list[SSAValue]:
        rest, inner = axes[0], []
        for size in reversed(sizes[1:]):
            inner.append(build.apply("remui", rest, build.constant(size)))
            rest = build.apply("divui", rest, build.constant(size))
        return [rest, *reversed(inner)]

    reindex(kernel, [builder.constant(count)], old_axes, builder)
    if count % group:
        _separate_last_chunk(kernel, count, group * _VECTORS_PER_PROGRAM, builder)
    analysis.forget(kernel)


def _separate_last_chunk(kernel: tix.KernelOp, count: int, chunk: int, builder: Builder) -> None:
    build, body = builder.before(kernel).at_end(kernel.block), list(kernel.block.ops)
    number = kernel.axes[0]
    whole = build.apply("cmpi.slt", number, build.constant(count // chunk))
    branch = build.branch(whole, [])
    for region, length in zip(branch.regions, (chunk, count % chunk), strict=True):
        side = build.at_end(region.block)
        loop = side.insert(tix.ForOp([side.constant(length)]))
        name_axes(loop)
        inside = side.at_end(loop.block)
        first = (
            inside.apply("muli", number, side.constant(chunk))
            if length == chunk
            else side.constant(count - length)
        )
        clone(body, inside, {number: inside.apply("addi", first, loop.axes[0])})
        side.end_scf()
    for op in reversed(body):
        erase(op)
    reindex(kernel, [build.constant(count // chunk + 1)], lambda _, axes: axes, builder)
