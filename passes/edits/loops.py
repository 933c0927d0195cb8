"""Edits to the domains and results of `tix` loops."""

from collections.abc import Callable, Iterable, Sequence

from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import tensor_type
from tilewright.dialects.common.scalar import element_type, index
from tilewright.dialects.common.schedules import copy_attributes
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter, is_host
from tilewright.passes.analysis.walks import OpT
from tilewright.passes.edits.rewriting import erase, move

_MAX_SPLITS = 8
_AXIS_NAMES = {tix.KernelOp: "i", tix.ForOp: "j", tix.ReduceOp: "k", tix.ScanOp: "k"}


def name_axes(loop: tix.Loop) -> None:
    for axis in loop.axes:
        axis.name_hint = _AXIS_NAMES[type(loop)]


def new_tensor(like: SSAValue, sizes: Sequence[Expr], write: IndexWriter) -> SSAValue:
    """An empty tensor for elements of the type of `like`."""
    type_ = tensor_type(element_type(like.type), [size.constant for size in sizes])
    dynamic = [write(size) for size in sizes if size.constant is None]
    return write.builder.insert(tix.EmptyOp(type_, dynamic)).result


def reindex(
    loop: tix.Loop,
    extents: Sequence[SSAValue],
    old_axes: Callable[[Builder, Sequence[BlockArgument]], Sequence[SSAValue]],
    builder: Builder,
) -> None:
    """Gives `loop` a new domain. `old_axes` computes the former axes from the new ones."""
    old = loop.axes
    rest = loop.operands[len(old) :]
    new = [loop.block.insert_arg(index, position) for position in range(len(extents))]
    values = old_axes(builder.before(loop).at_start(loop.block), new)
    for axis, value in zip(old, values, strict=True):
        axis.replace_all_uses_with(value)
        loop.block.erase_arg(axis)
    loop.operands = [*extents, *rest]
    if "operandSegmentSizes" in loop.properties:
        loop.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, [len(extents), len(rest)])
    loop.lanes = None
    name_axes(loop)


def reorder_axes(loop: tix.Loop, order: Sequence[int], analysis: IndexAnalysis, builder: Builder) -> None:
    """`order` lists the present positions of the axes, outermost first."""
    extents = [loop.extents[k] for k in order]
    reindex(loop, extents, lambda _, axes: [axes[order.index(k)] for k in range(len(order))], builder)
    analysis.forget(loop)


def split_axis(loop: tix.Loop, position: int, inner: Expr, analysis: IndexAnalysis, builder: Builder) -> None:
    """Replaces an axis whose extent `inner` divides by an outer and an inner one."""
    write = IndexWriter(analysis, builder.before(loop))
    extents = list(loop.extents)
    size = write(inner)
    extents[position : position + 1] = [
        write(analysis.floordiv(analysis.expr(extents[position]), inner)),
        size,
    ]

    def old_axes(build: Builder, axes: Sequence[SSAValue]) -> list[SSAValue]:
        joined = build.apply("addi", build.apply("muli", axes[position], size), axes[position + 1])
        return [*axes[:position], joined, *axes[position + 2 :]]

    reindex(loop, extents, old_axes, builder)
    analysis.forget(loop)


def split_for_divisions(
    loop: tix.Loop, exprs: Callable[[], Iterable[Expr]], analysis: IndexAnalysis, builder: Builder
) -> None:
    """Splits axes until `exprs()` no longer divides any of them by a factor of its extent."""
    for _ in range(_MAX_SPLITS):
        positions = {analysis.expr(axis): axis.index for axis in loop.axes}
        divisions = [a.arguments for e in exprs() for a in e.all_atoms() if a.kind in ("floordiv", "mod")]
        for dividend, divisor in divisions:
            position = positions.get(dividend)
            if position is None or not is_host(divisor):
                continue
            if analysis.mod(analysis.expr(loop.extents[position]), divisor) == 0:
                split_axis(loop, position, divisor, analysis, builder)
                break
        else:
            return


def keep_axes(loop: tix.Loop, kept: Sequence[int], analysis: IndexAnalysis, builder: Builder) -> None:
    """Leaves a kernel or a `tix.for` the axes `kept`, in that order, and moves the others into a new loop."""
    if list(kept) == list(range(len(loop.extents))):
        return
    sunk = [position for position in range(len(loop.extents)) if position not in kept]
    inner_axes: Sequence[SSAValue] = ()
    if sunk:
        body = list(loop.block.ops)
        inner = builder.before(loop).at_end(loop.block).insert(tix.ForOp([loop.extents[p] for p in sunk]))
        name_axes(inner)
        move(body, builder.at_end(inner.block))
        inner_axes = inner.axes

    def old_axes(_: Builder, axes: Sequence[SSAValue]) -> list[SSAValue]:
        placed = dict(zip([*kept, *sunk], [*axes, *inner_axes], strict=True))
        return [placed[position] for position in sorted(placed)]

    reindex(loop, [loop.extents[position] for position in kept], old_axes, builder)
    analysis.forget(loop)


def scan_along(
    loop: tix.Loop, position: int, reverse: bool, analysis: IndexAnalysis, builder: Builder
) -> tix.ScanOp:
    """Moves one axis of a kernel or a `tix.for`, and the body, into a `tix.scan` that may run backwards."""
    body, extent = list(loop.block.ops), loop.extents[position]
    scan = builder.before(loop).at_end(loop.block).insert(tix.ScanOp([extent]))
    name_axes(scan)
    inside = builder.before(loop).at_end(scan.block)
    point: SSAValue = scan.axis
    if reverse:
        point = inside.apply("subi", inside.apply("subi", extent, inside.constant(1)), point)
    move(body, inside)
    analysis.forget(loop)
    others = [*loop.extents[:position], *loop.extents[position + 1 :]]
    reindex(loop, others, lambda _, axes: [*axes[:position], point, *axes[position:]], builder)
    if isinstance(loop, tix.ForOp) and not others:
        move([scan], builder.before(loop))
        erase(loop)
    return scan


def transplant(old: Operation, new: OpT, builder: Builder) -> OpT:
    """Puts `new` in place of `old` and hands it the blocks of `old`. Results are the caller's to replace."""
    for source, target in zip(old.regions, new.regions, strict=True):
        if target.blocks:
            target.detach_block(target.block)
        source.move_blocks(target)
    copy_attributes(old, new)
    if isinstance(old, tix.Loop) and isinstance(new, tix.Loop):
        new.lanes = old.lanes
    return builder.before(old).insert(new)


def add_outputs(kernel: tix.KernelOp, destinations: Sequence[SSAValue], builder: Builder) -> tix.KernelOp:
    """The same kernel with further results."""
    new = transplant(kernel, tix.KernelOp(kernel.extents, [*kernel.destinations, *destinations]), builder)
    for destination in destinations:
        new.block.insert_arg(destination.type, len(new.block.args)).name_hint = "out"
    for result, value in zip(kernel.results, new.results, strict=False):
        result.replace_all_uses_with(value)
    erase(kernel)
    return new


def erase_arguments(block: Block, positions: Sequence[int]) -> None:
    for position in sorted(positions, reverse=True):
        block.erase_arg(block.args[position])
