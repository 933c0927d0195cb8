"""Short axes, such as colours, small planes or the rows of a narrow table, spread over the lanes together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import integer_of
from tilewright.dialects.common.schedules import CHAIN
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.lanes import power_above
from tilewright.passes.analysis.nests import (
    accesses,
    extents_of,
    guards_of,
    inner_loops,
    is_scheduled,
    iterations,
)
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.strides import SHUFFLED_STRIDES, strides_along
from tilewright.passes.analysis.targeted import CpuPass
from tilewright.passes.analysis.walks import functions, kernels
from tilewright.passes.cpu.boxes_of_lanes import Box, Boxes
from tilewright.passes.cpu.tasks import axes_for_tasks
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.exact_casts import skip_exact_roundings
from tilewright.passes.edits.loops import keep_axes, name_axes, reindex, reorder_axes
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone, erase
from tilewright.passes.edits.tidying import tidy
from tilewright.passes.edits.unrolling import unroll_cases, unroll_last_axis, unroll_packed_terms
from tilewright.targets.cpu import Isa

_FEWEST_POINTS = 32
_MOST_STEPS, _MOST_OPS = 16, 800
_WIDEST_STRIDE = 32
_LONGEST_ROW = 256


@dataclass(frozen=True)
class UnrollShortAxes(CpuPass):
    """Fills the lanes from several axes, where the last alone would waste them or need gathers.

    - `kernel(i) { reduce k < 3 { g(i, k) } }` => `kernel(i) { merge(merge(g(i, 0), g(i, 1)), g(i, 2)) }`, for
      inner loops of up to 16 steps over short rows or windows. This changes the rounding of sums.
    - `kernel(i < 197, j < 12)` =>
      `kernel(b) { for p < 192 lanes [256] { i = 16 * b + p / 12; j = p mod 12 } }`
    - The last 2 to 8 terms of a reduction => written out, if they are parts of one element, as 4 bits are.
    - `kernel(i < 2, j) { select(i == 0, a[j] + b[j], a[j] - b[j]) }` => `kernel(j)` with both stores.

    A cost model picks that box of iterations by its loads, shuffles, stores and cache lines. Each offset and
    guard in it follows a fixed pattern, so `tix-to-vec` needs no gather and no mask for them.

    Options:
    - `target`, `simdlen`: as for `legalize-simd`.
    """

    name = "unroll-short-axes"
    contract = Contract(Stage.TIX)
    changes_rounding = True
    target: str = "cpu"
    simdlen: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        isa = self.cpu().isa
        for function in functions(op) if isa.bits else ():
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            pending = [k for k in kernels(function) if k.axes and not is_scheduled(k) and not CHAIN.of(k)]
            for kernel in pending:
                skip_exact_roundings(kernel)
            unrolled = [kernel for kernel in pending if unroll_packed_terms(kernel, analysis, builder)]
            pending = [kernel for kernel in pending if _is_plain(kernel, analysis)]
            pending = [kernel for kernel in pending if not unroll_cases(function, kernel, analysis, builder)]
            unrolled += [kernel for kernel in pending if _unroll(kernel, isa, analysis, builder)]
            tidy(function, list(dict.fromkeys(unrolled)))
            for kernel in pending:
                if inner_loops(kernel) or not accesses(kernel) or not kernel.axes:
                    continue
                if _is_awkward(kernel, isa.bits // 32, analysis) or kernel in unrolled:
                    boxes = Boxes(kernel, isa, analysis)
                    if (box := boxes.best()) is not None:
                        _Boxing(boxes, box, analysis, builder.before(kernel)).run()


def _is_plain(kernel: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    effects, ordered = effects_of(kernel), tix.ScatterOp | tix.ScanOp | tix.AllocOp
    if any(isinstance(op, ordered) or op.name == "scf.for" for op in walk(kernel)):
        return False
    is_in_place = effects.unknown or not effects.reads.isdisjoint(effects.writes)
    return not is_in_place and iterations(kernel, analysis) >= _FEWEST_POINTS


def _steps_along(kernel: tix.KernelOp, position: int, analysis: IndexAnalysis) -> set[int | None]:
    strides = strides_along(kernel.axes[position], kernel, analysis).values()
    return {None if stride is None else stride.constant for stride in strides}


def _has_guards_on_row(kernel: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    row = analysis.expr(kernel.axes[-1]).variables
    return any(row & fact.variables for access in accesses(kernel) for fact in guards_of(access, analysis))


def _fills_tiles(length: int | None) -> bool:
    """Whether whole tiles of 16 leave less than an eighth of it."""
    return length is None or length % 16 * 8 < length


def _is_awkward(kernel: tix.KernelOp, register: int, analysis: IndexAnalysis) -> bool:
    """Whether lanes along the last axis, or square tiles, leave much to gain."""
    extents = [extent.constant for extent in extents_of(kernel, analysis)]
    length, steps = extents[-1], _steps_along(kernel, -1, analysis)
    if len(extents) == 1 or not steps <= {-1, 0, 1}:
        across = [n for k, n in enumerate(extents[:-1]) if 1 in _steps_along(kernel, k, analysis)]
        has_tiles = any(map(_fills_tiles, across)) and _fills_tiles(length)
        return not has_tiles and not steps <= {-1, 0, 1}
    if length is None or length > _LONGEST_ROW:
        return False
    return length <= register or -length % register * 6 > length or _has_guards_on_row(kernel, analysis)


def _unroll(kernel: tix.KernelOp, isa: Isa, analysis: IndexAnalysis, builder: Builder) -> bool:
    if not (loops := inner_loops(kernel)):
        return _unroll_interleaved_axis(kernel, analysis, builder)
    counts = [math.prod(integer_of(extent) or math.inf for extent in loop.extents) for loop in loops]
    size = sum(count * len(walk(loop)) for count, loop in zip(counts, loops, strict=True))
    if any(map(inner_loops, loops)) or not 0 < min(counts) <= max(counts) <= _MOST_STEPS or size > _MOST_OPS:
        return False
    # One merge of a full register costs less than turning the rows there and back.
    if counts == [_MOST_STEPS] * 2 and isinstance(loops[-1], tix.ForOp):
        return False
    steps, length = _steps_along(kernel, -1, analysis), analysis.expr(kernel.extents[-1]).range[1]
    if any(step is None or abs(step) > _WIDEST_STRIDE for step in steps):
        return False
    is_guarded, is_dense = _has_guards_on_row(kernel, analysis), steps <= {0, 1}
    longest_guarded = _LONGEST_ROW // (2 if isa.has_mask_registers else 8)
    if length > longest_guarded if is_guarded else is_dense and length >= _MOST_STEPS:
        return False
    for loop in loops:
        for extent in reversed(loop.extents):
            unroll_last_axis(loop, integer_of(extent) or 1, builder)
    analysis.forget(kernel)
    return True


def _unroll_interleaved_axis(kernel: tix.KernelOp, analysis: IndexAnalysis, builder: Builder) -> bool:
    """One that is innermost for some accesses, and for others has a stride that is not known."""
    for position, extent in enumerate(kernel.extents if len(kernel.axes) > 1 else ()):
        length = integer_of(extent) or 0
        if length in SHUFFLED_STRIDES and {1, None} <= _steps_along(kernel, position, analysis):
            others = [k for k in range(len(kernel.axes)) if k != position]
            steps = _steps_along(kernel, others[-1], analysis)
            if length in steps and steps <= {0, 1, length} and length * len(walk(kernel)) <= _MOST_OPS:
                reorder_axes(kernel, [*others, position], analysis, builder)
                unroll_last_axis(kernel, length, builder)
                analysis.forget(kernel)
                return True
    return False


class _Boxing:
    def __init__(self, boxes: Boxes, box: Box, analysis: IndexAnalysis, build: Builder) -> None:
        self.kernel, self.box, self.analysis, self.build = boxes.kernel, box, analysis, build
        self.extents = extents_of(self.kernel, analysis)
        self.shared_guards = {
            condition: facts[0]
            for condition in boxes.comparisons
            if (facts := analysis.comparison(condition))
            and len(facts) == 1
            and boxes.is_shared(facts[0], box)
        }
        """Those that are the same throughout a box, and so are decided at its corner."""

    def run(self) -> None:
        """The kernel's axes come to count boxes. One axis may end in a shorter box."""
        kernel, box, analysis = self.kernel, self.box, self.analysis
        write = IndexWriter(analysis, self.build)
        body, axes = list(kernel.block.ops), list(kernel.axes)
        counts = [analysis.ceildiv(extent, n) for extent, n in zip(self.extents, box, strict=True)]
        kept = [k for k, count in enumerate(counts) if count != 1]
        numbers = {k: kernel.block.insert_arg(axes[k].type, len(kernel.block.args)) for k in kept}
        inside = self.build.at_end(kernel.block)
        starts = [
            inside.apply("muli", numbers[k], inside.constant(n)) if k in numbers else inside.constant(0)
            for k, n in enumerate(box)
        ]
        # An axis that fits in one box need not fill it.
        lengths = [Expr.of(n) if k in kept else self.extents[k] for k, n in enumerate(box)]
        ragged = [k for k in kept if analysis.mod(self.extents[k], box[k]) != 0]
        if ragged:
            (k,) = ragged
            whole, rest = analysis.divmod(self.extents[k], Expr.of(box[k]))
            branch = inside.branch(inside.apply("cmpi.slt", numbers[k], write(whole)), [])
            first, last = (inside.at_end(region.block) for region in branch.regions)
            self._copy(body, axes, starts, lengths, first)
            self._copy(body, axes, starts, [*lengths[:k], rest, *lengths[k + 1 :]], last)
            first.end_scf()
            last.end_scf()
        else:
            self._copy(body, axes, starts, lengths, inside)
        for op in reversed(body):
            erase(op)
        for k, number in numbers.items():
            number.replace_all_uses_with(axes[k])
            kernel.block.erase_arg(number)

        def old_axes(build: Builder, new: Sequence[SSAValue]) -> list[SSAValue]:
            return [new[kept.index(k)] if k in kept else build.constant(0) for k in range(len(axes))]

        reindex(kernel, [write(counts[k]) for k in kept], old_axes, self.build)
        analysis.forget(kernel)
        remove_dead_code(kernel.block)
        self._form_tasks([counts[k] for k in kept])

    def _copy(
        self,
        body: Sequence[Operation],
        axes: Sequence[SSAValue],
        starts: Sequence[SSAValue],
        lengths: Sequence[Expr],
        build: Builder,
    ) -> None:
        write, count = IndexWriter(self.analysis, self.build), product(lengths)
        loop = build.insert(tix.ForOp([write(count)]))
        loop.set_lanes([power_above(count.constant or _MOST_STEPS)])
        name_axes(loop)
        inside, places = build.at_end(loop.block), ValueMap()
        rest: SSAValue = loop.axes[0]
        moving = [k for k, n in enumerate(lengths) if n != 1]
        for k in reversed(range(len(axes))):
            step: SSAValue = rest if k in moving else inside.constant(0)
            if k in moving[1:]:
                step = inside.apply("remui", rest, write(lengths[k]))
                rest = inside.apply("divui", rest, write(lengths[k]))
            places[axes[k]] = inside.apply("addi", starts[k], step)
        clone(body, inside, places)
        corner = places | dict(zip(axes, starts, strict=True))
        for condition, fact in self.shared_guards.items():
            build = build.before(cast(Operation, places[condition].owner))
            value = IndexWriter(self.analysis, build, lambda source: corner.get(source, source))(fact)
            places[condition].replace_all_uses_with(build.apply("cmpi.sge", value, build.constant(0)))

    def _form_tasks(self, counts: Sequence[Expr]) -> None:
        kernel = self.kernel
        if (first := axes_for_tasks(counts)) is not None and first < len(counts):
            keep_axes(kernel, range(first), self.analysis, self.build)
            (boxes,) = inner_loops(kernel)
            boxes.set_lanes([1] * len(boxes.axes))
        kernel.set_lanes([1] * len(kernel.axes))
