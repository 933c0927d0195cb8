"""Scans down columns, a strip of whole cache lines at a time."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import memref_type
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter, is_host
from tilewright.passes.analysis.nests import extents_of, has_scatter, iterations, work_of
from tilewright.passes.analysis.strides import runs_down_columns
from tilewright.passes.cpu import carries
from tilewright.passes.cpu.strip_prefetch import prefetch_strip
from tilewright.passes.edits.chunks import chunk_counts
from tilewright.passes.edits.loops import name_axes, reindex
from tilewright.passes.edits.rewriting import erase, move, replace

_NARROWEST, _WIDEST = 256, 1024
_FEWEST_COLUMNS = 64
_SMALLEST_KERNEL = 2**15
_WANTED_TASKS = 4


def scan_in_strips(kernel: tix.KernelOp, analysis: IndexAnalysis, builder: Builder) -> None:
    """`kernel(j) { scan k }` => `kernel(strip) { scf.for k { for j in strip } }`, with carries in a buffer.

    Carries in registers span only a few cache lines, and each step down them would wait for memory.
    """
    *ahead, scan = list(kernel.block.ops) or [kernel]
    if not isinstance(scan, tix.ScanOp) or not is_host(analysis.expr(scan.extents[0])):
        return
    effects = effects_of(kernel)
    if effects.unknown or effects.reads & effects.writes or has_scatter(kernel):
        return
    if any(op.regions or effects_of(op).writes or effects_of(op).allocates for op in ahead):
        return
    if work_of(kernel, analysis) < _SMALLEST_KERNEL or not runs_down_columns(kernel, analysis):
        return
    columns = extents_of(kernel, analysis)[-1]
    if analysis.estimate(columns) < _FEWEST_COLUMNS:
        return
    width = _WIDEST
    while width > _NARROWEST and iterations(kernel, analysis) < width * _WANTED_TASKS:
        width //= 2

    host = IndexWriter(analysis, builder.before(kernel))
    length, last = host(analysis.expr(scan.extents[0])), len(kernel.axes) - 1
    strips, whole = host(chunk_counts(kernel, {last: width}, analysis)[0]), host(columns)
    build = builder.before(scan).at_end(kernel.block)
    rows = build.serial_loop(build.constant(0), length, build.constant(1))
    row = build.at_end(rows.body.block).insert(tix.ForOp([whole]))
    build.at_end(rows.body.block).end_scf()
    name_axes(row)
    scan.axis.replace_all_uses_with(rows.body.block.args[0])
    prefixes = scan.prefixes
    move([*ahead, *scan.block.ops], build.at_end(row.block))
    erase(scan)

    def old_axes(top: Builder, axes: Sequence[SSAValue]) -> list[SSAValue]:
        start = top.apply("muli", axes[last], top.constant(width))
        row.operands = [top.apply("minsi", top.apply("subi", whole, start), top.constant(width))]
        return [*axes[:last], build.at_start(row.block).apply("addi", start, row.axes[0])]

    reindex(kernel, [*kernel.extents[:last], strips], old_axes, builder)
    for prefix in prefixes:
        _carry_in_buffers(prefix, row, width, build.before(rows))
    kernel.set_lanes([1] * len(kernel.axes))
    analysis.forget(kernel)
    prefetch_strip(row, rows.body.block.args[0], analysis, builder)


def _carry_in_buffers(prefix: tix.PrefixOp, row: tix.ForOp, width: int, ahead: Builder) -> None:
    first = carries.first_carry(prefix, ahead)
    buffers = [ahead.insert(tix.AllocOp(memref_type(value.type, [width]))).result for value in first]
    fill = ahead.insert(tix.ForOp(row.extents))
    name_axes(fill)
    build = ahead.before(prefix)
    carry: list[SSAValue] = [build.insert(tix.LoadOp(buffer, row.axes)).result for buffer in buffers]
    results, carry = carries.step(prefix, carry, prefix.values, build)
    for buffer, start, value in zip(buffers, first, carry, strict=True):
        ahead.at_end(fill.block).insert(tix.StoreOp(start, buffer, fill.axes))
        build.insert(tix.StoreOp(value, buffer, row.axes))
    replace(prefix, results)
