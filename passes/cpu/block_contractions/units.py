"""Contractions of bf16 or of int8, in the form that a matrix unit takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import bf16, f32, i8, i32
from xdsl.ir import Attribute, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import memref_type
from tilewright.dialects.common.scalar import byte_width, definition, is_float
from tilewright.dialects.common.schedules import MATRIX
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.contractions import Contraction
from tilewright.passes.analysis.nests import extents_of
from tilewright.passes.cpu.block_contractions.panels import Panel, Reader, open_loop
from tilewright.passes.edits.chunks import reduction_like
from tilewright.passes.edits.loops import name_axes
from tilewright.targets.cpu import TILE_PRODUCTS, Cpu

_WIDENINGS: dict[Attribute, tuple[str, Attribute]] = {f32: ("extf", bf16), i32: ("extsi", i8)}


@dataclass(frozen=True)
class Unit:
    group: int
    """How many neighbouring terms of a sum share a lane."""
    products: int
    """In each cycle."""

    @property
    def rows(self) -> int:
        return 32 if self.products >= TILE_PRODUCTS else 6


def narrowed(
    found: Sequence[Contraction], cpu: Cpu, analysis: IndexAnalysis
) -> tuple[Unit | None, Sequence[Contraction]]:
    """If one unit can take all of them, it comes with the factors as they are before they are widened."""
    wide = found[0].left.type
    if wide not in _WIDENINGS:
        return None, found
    (widening, type_), narrow = _WIDENINGS[wide], []
    unit = Unit(4 // byte_width(type_), cpu.products_of(str(type_)))
    for contraction in found:
        sides = [definition(factor) for factor in (contraction.left, contraction.right)]
        is_narrow = all(name == widening and operands[0].type == type_ for name, operands in sides)
        terms = extents_of(contraction.reduce, analysis)[-1]
        if not (unit.products and is_narrow and contraction.left.type == wide) or terms.divisor % unit.group:
            return None, found
        narrow.append(replace(contraction, left=sides[0][1][0], right=sides[1][1][0]))
    return unit, narrow


def interleaved(panel: Panel, read: Reader, unit: Unit, build: Builder, task: Builder) -> Reader:
    """Copies the panel in strips, with the terms of each group side by side."""
    analysis, lanes, group = panel.analysis, panel.multiple, unit.group
    shape = [-(-panel.own.cut.capacity // lanes), -(-panel.depth.cut.capacity // group), lanes, group]
    buffer = task.insert(tix.AllocOp(memref_type(panel.factor.value.type, shape))).result
    buffer.name_hint = "interleaved"
    counts = analysis.ceildiv(panel.own.points, lanes), analysis.floordiv(panel.depth.points, group)
    loop, inside, (strip, step, lane) = open_loop([*counts, Expr.of(lanes)], build, analysis)
    loop.set_lanes([1, 1, lanes])
    for term in range(group):
        value = read(inside, step * group + term, strip * lanes + lane)
        place = map(IndexWriter(analysis, inside), [strip, step, lane, Expr.of(term)])
        inside.insert(tix.StoreOp(value, buffer, list(place)))

    def read_back(build: Builder, term: Expr, own: Expr) -> SSAValue:
        strip, lane = analysis.divmod(own, Expr.of(lanes))
        step, part = analysis.divmod(term, Expr.of(group))
        place = map(IndexWriter(analysis, build), [strip, step, lane, part])
        return build.insert(tix.LoadOp(buffer, list(place))).result

    return read_back


def multiply_on_unit(
    panels: Sequence[Panel],
    readers: Sequence[Reader],
    unit: Unit,
    sums: SSAValue,
    accumulates: bool,
    build: Builder,
) -> None:
    """One loop for each strip of columns, which `tix-to-vec` makes a `vec.matmul`."""
    (rows, columns), analysis = panels, panels[0].analysis
    lanes, model, type_ = columns.multiple, rows.factor.reduce, rows.factor.reduce.results[0].type
    strips, build, (strip,) = open_loop([analysis.ceildiv(columns.own.points, lanes)], build, analysis)
    strips.set_lanes([1])
    extents = [
        IndexWriter(analysis, build)(n)
        for n in (analysis.floordiv(rows.depth.points, unit.group), unit.group)
    ]
    tile, build, (row, lane) = open_loop([rows.own.points, Expr.of(lanes)], build, analysis)
    tile.set_lanes([1, lanes])
    MATRIX.set(tile, True)
    reduce, column = reduction_like(model, extents, build), strip * lanes + lane
    reduce.set_lanes([1, 1])
    name_axes(reduce)
    inside, (step, part) = build.at_end(reduce.block), map(analysis.expr, reduce.axes)
    factors = [
        inside.apply(_WIDENINGS[type_][0], read(inside, step * unit.group + part, own), to=type_)
        for read, own in zip(readers, (row, column), strict=True)
    ]
    suffix = "f" if is_float(type_) else "i"
    inside.insert(tix.YieldOp([inside.apply(f"mul{suffix}", *factors)]))
    place, total = list(map(IndexWriter(analysis, build), (row, column))), list[SSAValue](reduce.results)[0]
    if accumulates:
        total = build.apply(f"add{suffix}", build.insert(tix.LoadOp(sums, place)).result, total)
    build.insert(tix.StoreOp(total, sums, place))
