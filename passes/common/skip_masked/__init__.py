"""Chunks of keys that a mask rules out, or leaves whole."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, cast

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, i1
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import function_of, integer_of
from tilewright.dialects.common.schedules import PEELED
from tilewright.dialects.index.algebra import Atom, Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.chains import chains, key_loops, tile_of
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, is_inside, ops_in
from tilewright.passes.common.skip_masked.bounds import Bound, each_of, extreme, solve
from tilewright.passes.common.skip_masked.idle import is_idle, logic
from tilewright.passes.common.skip_masked.summaries import Summary
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import reindex
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone, replace


@dataclass(frozen=True)
class SkipMasked(ModulePass):
    """Narrows a chain's loop over chunks to those that its masks let in.

    A condition is a mask if a chunk in which it always fails changes no carried value.

    - `for c in 0..n { select(key <= row, s, -inf) }` => `for c in 0..last row / length + 1`
    - The chunks that are whole, and in which it always holds => a loop of their own without it.
    - A mask from a tensor that several rows or heads share => two small kernels, which find the first and the
      last chunk that each block of rows needs.

    A NaN or an infinity in a skipped chunk no longer reaches the results as a product with 0.

    Options:
    - `device`: a `gpu` gets the loop without masks, and starts with the blocks of rows that take longest.
      On a `cpu` the products hide a mask's cost.
    """

    name = "skip-masked"
    contract = Contract(Stage.TIX)
    hides_nans = True
    device: Literal["cpu", "gpu"] = "gpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            for kernel in chains(function):
                if (tile := tile_of(kernel)) is None or PEELED.of(tile):
                    continue
                analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
                sweeps = [_Sweep(loop, tile, analysis) for loop in key_loops(tile)]
                if sum(sweep.narrow(builder, self.device == "gpu") for sweep in sweeps):
                    PEELED.set(tile, True)
                    if self.device == "gpu" and any(sweep.grows_with(kernel.axes[-1]) for sweep in sweeps):
                        _reverse_blocks(kernel, builder)
                    remove_dead_code(kernel.block)


def _fold(loop: Operation, constants: dict[SSAValue, int], builder: Builder) -> None:
    for value, constant in constants.items():
        value.replace_all_uses_with(builder.constant(constant, value.type))
    for op in list(walk(loop)):
        function, numbers = function_of(op), list(map(integer_of, op.operands))
        if function == "select" and numbers[0] is not None:
            replace(op, [op.operands[1 if numbers[0] else 2]])
        elif op.result_types == (i1,) and (outcome := logic(function, numbers)) is not None:
            replace(op, [builder.constant(int(outcome), i1)])


def _reverse_blocks(kernel: tix.KernelOp, builder: Builder) -> None:
    def backward(build: Builder, axes: Sequence[SSAValue]) -> list[SSAValue]:
        last = build.apply("subi", kernel.extents[-1], build.constant(1))
        return [*axes[:-1], build.apply("subi", last, axes[-1])]

    reindex(kernel, list(kernel.extents), backward, builder)


class _Sweep:
    def __init__(self, loop: scf.ForOp, tile: tix.ForOp, analysis: IndexAnalysis) -> None:
        self.loop, self.tile, self.analysis, body = loop, tile, analysis, loop.body.block
        self.chunk = analysis.expr(body.args[0]).atom
        self.steps = [step for step in ops_in(body, tix.ForOp) if len(step.axes) == 1]
        self.length = max((shape_of(x.result.type)[0] or 1 for x in ops_in(body, tix.AllocOp)), default=1)
        lasts = {tile.axes[0]: analysis.expr(tile.extents[0]) - 1}
        lasts |= {step.axes[0]: Expr.of(self.length - 1) for step in self.steps}
        self.lasts = {atom: last for axis, last in lasts.items() if (atom := analysis.expr(axis).atom)}
        """The last value of each position within a tile."""
        self.count = Expr.of(0)
        """How many chunks `narrow` has left."""

    def grows_with(self, block: SSAValue) -> bool:
        if (atom := self.analysis.expr(block).atom) is None or atom.below is None:
            return False
        first, last = (
            self.analysis.substitute(self.count, {atom: end}) for end in (Expr.of(0), atom.below - 1)
        )
        return self.analysis.estimate(last - first) > 0

    def narrow(self, builder: Builder, wants_interior: bool) -> bool:
        if self.chunk is None or self.analysis.expr(self.loop.step) != 1:
            return False
        live, whole, constants = list[Bound](), list[Bound](), dict[SSAValue, int]()
        for tests, passing, facts in self._masks():
            live += filter(None, (self._bound(fact, upward=True) for fact in facts))
            if all(inner := [self._bound(fact, upward=False) for fact in facts]):
                whole += cast(list[Bound], inner)
                constants |= dict.fromkeys(tests, passing)
        for extent in dict.fromkeys(step.extents[0] for step in self.steps):
            facts = each_of(self.analysis.expr(extent) - self.length)
            ends = [self._bound(fact, upward=False) for fact in facts if not self.analysis.nonnegative(fact)]
            if ends and all(ends):
                whole += cast(list[Bound], ends)
                constants[extent] = self.length
        live += Summary(self.loop, self.tile, self.analysis).bounds(builder)
        first, stop = self._within(self.analysis.expr(self.loop.lb), self.analysis.expr(self.loop.ub), live)
        self.count = stop - first
        edges = [first, *(self._within(first, stop, whole) if wants_interior and whole else ()), stop]
        if not live and len(edges) == 2:
            return False
        self._rewrite(edges, constants, builder)
        return True

    def _masks(self) -> Iterable[tuple[list[SSAValue], bool, list[Expr]]]:
        """Equal comparisons, the outcome that lets an element in, and what then is at least 0."""
        position = next(iter(self.lasts.keys() - self.analysis.expr(self.tile.axes[0]).variables), None)
        if position is None:
            return
        groups: dict[tuple[bool, tuple[Expr, ...]], list[SSAValue]] = {}
        for step in self.steps:
            own = cast(Atom, self.analysis.expr(step.axes[0]).atom)
            for test in (op.results[0] for op in walk(step) if op.result_types == (i1,)):
                for passing in (True, False):
                    facts = self.analysis.comparison(test, passing) or ()
                    alike = tuple(self.analysis.substitute(x, {own: Expr.of(position)}) for x in facts)
                    groups.setdefault((passing, alike), []).append(test)
        for (passing, alike), tests in groups.items():
            if alike and is_idle(self.loop, dict.fromkeys(tests, not passing)):
                yield tests, passing, [part for fact in alike for part in each_of(fact)]

    def _bound(self, fact: Expr, upward: bool) -> Bound | None:
        """The chunks outside which `fact` never holds, or else those within which it always does."""
        value = extreme(fact, self.lasts, upward, self.analysis)
        bound = None if value is None else solve(value, cast(Atom, self.chunk), self.analysis)
        sources = [atom.source for atom in bound.chunk.variables] if bound else []
        return None if any(isinstance(x, SSAValue) and is_inside(x, self.tile) for x in sources) else bound

    def _within(self, first: Expr, stop: Expr, bounds: Sequence[Bound]) -> tuple[Expr, Expr]:
        least, most = self.analysis.minimum, self.analysis.maximum
        if lower := [bound.chunk for bound in bounds if bound.is_lower]:
            first = most(first, least(functools.reduce(most, lower), stop))
        if upper := [bound.chunk for bound in bounds if not bound.is_lower]:
            stop = least(stop, most(functools.reduce(least, upper), first))
        return first, stop

    def _rewrite(self, edges: Sequence[Expr], constants: dict[SSAValue, int], builder: Builder) -> None:
        """One loop between each two edges. Of three, the middle one has the whole chunks and no masks."""
        write, state = IndexWriter(self.analysis, builder.before(self.tile)), list(self.loop.iter_args)
        for number in range(len(edges) - 1):
            if edges[number] == edges[number + 1] and (number < len(edges) - 2 or len(set(edges)) > 1):
                continue
            mapping = ValueMap()
            (copy,) = clone([self.loop], builder.before(self.loop), mapping)
            copy.operands = [write(edges[number]), write(edges[number + 1]), self.loop.step, *state]
            if number == 1:
                _fold(copy, {mapping[value]: constant for value, constant in constants.items()}, builder)
            state = list(copy.results)
        replace(self.loop, state)
