"""Costly values that several passes over a row need, computed once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import memref_type
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import byte_width
from tilewright.dialects.index.algebra import product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.costs import price
from tilewright.passes.analysis.nests import accesses, extents_of, is_scheduled
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.strides import runs_down_columns
from tilewright.passes.analysis.walks import backward_slice, functions, inputs_of, kernels, nested_ops, ops_in
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.duplicates import structure_of
from tilewright.passes.edits.rewriting import ValueMap, builder_for

_WORTH_STORING = 8
_SCRATCH_BYTES = 65536
_MAX_ROWS = 4


@dataclass(frozen=True)
class CacheRows(ModulePass):
    """Stores a costly value in the first pass over a row and loads it in the later ones.

    - `reduce k { e = exp(..) }; for j { y[i, j] = exp(..) * r }` =>
      `reduce k { y[i, k] = e }; for j { y[i, j] = y[i, j] * r }`
    - Where no row of a result can hold the value meanwhile, a short row gets a buffer of its own.
    """

    name = "cache-rows"
    contract = Contract(Stage.BUFFERS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in kernels(function):
                if not _can_cache(kernel):
                    continue
                for _ in range(_MAX_ROWS):
                    copies = _costliest_repeat(kernel, analysis)
                    if not copies or not _cache(kernel, copies, analysis, builder):
                        break
                    remove_dead_code(kernel.block)


def _can_cache(kernel: tix.KernelOp) -> bool:
    """Equal loads must give equal values. A kernel's effects leave out the buffers that it allocates."""
    effects = effects_of(kernel)
    may_change = effects.unknown or effects.reads & effects.writes or nested_ops(kernel, tix.AllocOp)
    return not (kernel.results or is_scheduled(kernel) or may_change)


def _costliest_repeat(kernel: tix.KernelOp, analysis: IndexAnalysis) -> list[tuple[tix.Loop, SSAValue]]:
    """The same value in each of the loops that compute it."""
    numbers: dict[Hashable, int] = {}
    copies: dict[int, dict[tix.Loop, SSAValue]] = {}
    written = effects_of(kernel).writes
    for loop in ops_in(kernel.block, tix.Loop):
        domain = tuple(extents_of(loop, analysis))
        names: dict[SSAValue, Hashable] = {axis: (domain, axis.index) for axis in loop.axes}
        for op in loop.block.ops:
            effects = effects_of(op)
            stable = not effects.writes and effects.reads.isdisjoint(written)
            key = structure_of(op, {v: names[v] for v in inputs_of(op) if v in names}) if stable else op
            for result in op.results:
                number = numbers.setdefault((domain, key, result.index), len(numbers))
                names[result] = ("value", number)
                copies.setdefault(number, {}).setdefault(loop, result)
    repeats = [list(by_loop.items()) for by_loop in copies.values() if len(by_loop) > 1]
    # A value that only feeds other repeats is covered by the last of them.
    covered = {v for (_, first), *_ in repeats for v in inputs_of(cast(Operation, first.owner))}

    def saving(repeat: Sequence[tuple[tix.Loop, SSAValue]]) -> int:
        loop, value = repeat[0]
        return (
            0 if value in covered else sum(price(op, analysis) for op in backward_slice([value], loop.block))
        )

    best = max(repeats, key=saving, default=[])
    return best if best and saving(best) >= _WORTH_STORING else []


def _cache(
    kernel: tix.KernelOp,
    copies: Sequence[tuple[tix.Loop, SSAValue]],
    analysis: IndexAnalysis,
    builder: Builder,
) -> bool:
    (first, value), last = copies[0], copies[-1][0]
    store = next(
        (s for s in ops_in(last.block, tix.StoreOp) if _can_hold(s, value, last, kernel, analysis)), None
    )
    if store is not None:
        buffer, place = store.target, [analysis.expr(position) for position in store.indices]
    else:
        extents = extents_of(first, analysis)
        length = product(extents).constant
        if (
            length is None
            or length * byte_width(value.type) > _SCRATCH_BYTES
            or runs_down_columns(kernel, analysis)
        ):
            return False
        type_ = memref_type(value.type, [extent.constant for extent in extents])
        buffer = builder.before(first).at_start(kernel.block).insert(tix.AllocOp(type_)).result
        place = [analysis.expr(axis) for axis in last.axes]

    def indices(loop: tix.Loop, build: Builder) -> list[SSAValue]:
        axes: ValueMap = dict(zip(last.axes, loop.axes, strict=True))
        return list(map(IndexWriter(analysis, build, lambda value: axes.get(value, value)), place))

    build = builder.after(cast(Operation, value.owner))
    build.insert(tix.StoreOp(value, buffer, indices(first, build)))
    for loop, copy in copies[1:]:
        # The load comes first in its loop, ahead of the store that finally overwrites the element.
        build = builder.before(loop).at_start(loop.block)
        copy.replace_all_uses_with(build.insert(tix.LoadOp(buffer, indices(loop, build))).result)
    return True


def _can_hold(
    store: tix.StoreOp, value: SSAValue, loop: tix.Loop, kernel: tix.KernelOp, analysis: IndexAnalysis
) -> bool:
    """Whether the elements that `store` writes are free until then, at places that every pass can name."""
    if store.value.type != value.type or [a for a in accesses(kernel) if a.buffer is store.target] != [store]:
        return False
    variables = {atom for position in store.indices for atom in analysis.expr(position).variables}
    return all(atom.depth == 0 or atom.source in (*kernel.axes, *loop.axes) for atom in variables)
