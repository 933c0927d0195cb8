"""Copies of a large contraction's operands, in the layouts from which a GPU multiplies fastest."""

from xdsl.ir import BlockArgument, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.contractions import factor_ops
from tilewright.passes.analysis.walks import is_inside
from tilewright.passes.edits.flatten import flatten
from tilewright.passes.edits.loops import name_axes, new_tensor
from tilewright.passes.edits.rewriting import replace


def loads_of(factor: SSAValue, reduce: tix.ReduceOp) -> list[tix.LoadOp]:
    """The loads that the sum makes for a factor."""
    ops = set(factor_ops(factor, reduce))
    return [
        load for op in reduce.block.ops if op in ops for load in op.walk() if isinstance(load, tix.LoadOp)
    ]


def has_aligned_runs(load: tix.LoadOp, kernel: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    """Whether the load already reads whole vectors of 8 elements along one of the kernel's axes."""
    layout = zip(load.indices, analysis.sizes(load.source), analysis.strides(load.source), strict=True)
    return any(at in kernel.axes and step == 1 and analysis.mod(size, 8) == 0 for at, size, step in layout)


def make_contiguous(load: tix.LoadOp, axis: SSAValue, analysis: IndexAnalysis, build: Builder) -> None:
    """Reads from a transposed copy instead, if `axis` is one of the load's indices and has a stride."""
    kernel, indices = tix.enclosing_kernel(load), list[SSAValue](load.indices)
    if kernel is None or is_inside(load.source, kernel) or indices.count(axis) != 1:
        return
    if analysis.strides(load.source)[last := indices.index(axis)] == 1:
        return
    # A slice of a large tensor, or some rows of a table, would not repay a copy of the whole.
    sizes = analysis.sizes(load.source)
    for position, size in zip(map(analysis.expr, indices), sizes, strict=True):
        low, high = position.range
        gathers = any(
            atom.depth and not isinstance(atom.source, BlockArgument) for atom in position.variables
        )
        if gathers or 2 * (high - low + 1) < analysis.estimate(size):
            return
    order = sorted(range(len(indices)), key=lambda position: position == last)
    write = IndexWriter(analysis, build)
    empty = new_tensor(load.result, [sizes[k] for k in order], write)
    copy = build.insert(tix.KernelOp([write(sizes[k]) for k in order], [empty]))
    name_axes(copy)
    inside = build.at_end(copy.block)
    value = inside.insert(tix.LoadOp(load.source, [copy.axes[order.index(k)] for k in range(len(order))]))
    inside.insert(tix.StoreOp(value.result, copy.outs[0], copy.axes))
    groups = range(last), range(last, len(order) - 1), [len(order) - 1]
    flatten(copy, [group for group in groups if group], analysis, build.before(copy))
    replace(load, build.before(load).insert(tix.LoadOp(copy.results[0], [indices[k] for k in order])).results)
