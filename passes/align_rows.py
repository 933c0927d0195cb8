"""Wide accesses for long rows of odd length."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.builder import Builder
from tilewright.dialects.index_analysis import IndexAnalysis
from tilewright.passes.dead_code import remove_dead_code
from tilewright.passes.loops import has_reduction, name_axes, reindex, unscheduled_functions
from tilewright.passes.rewriting import builder_for, clone, erase, kernels, nested_ops
from tilewright.passes.row_groups import group_size, peel, streams
from tilewright.passes.schedule_gpu import REGISTER_ROW

_LONG_KERNEL = 2**18
_VECTORS_PER_PROGRAM = 256


@dataclass(frozen=True)
class AlignRows(ModulePass):
    """Separates the ends of a long row from its middle, where a GPU can then access 16 bytes at a time.

    - `for j < 50257 { x[i, j] }` => a loop from the row's first 16-byte boundary to its last, and a short one
      over the rest. The two results of a reduction are merged, which changes the rounding of sums.
    - `kernel(i < 1000003) {...}` => `kernel(c) { if chunk c is whole { for j {...} } else { for j {...} } }`

    Rows that fit in registers stay whole, and so do those of unknown length.
    """

    name = "align-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in kernels(function):
                for loop in [kernel, *nested_ops(kernel, tix.Loop)]:
                    length = analysis.expr(loop.extents[0]).range[0] if loop.extents else 0
                    if length <= REGISTER_ROW or not (accesses := streams(loop, analysis)):
                        continue
                    group = group_size(accesses)
                    if loop is not kernel:
                        peel(loop, group, analysis, builder)
                    elif (count := analysis.expr(loop.extents[0]).constant or 0) % group and _is_plain(
                        kernel, count
                    ):
                        _separate_last_chunk(kernel, count, group * _VECTORS_PER_PROGRAM, builder)
                        analysis.forget(kernel)
            remove_dead_code(function.body.block)


def _is_plain(kernel: tix.KernelOp, count: int) -> bool:
    return count >= _LONG_KERNEL and not has_reduction(kernel)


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
