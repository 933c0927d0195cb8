"""Sorts the reductions of a chain into as few sweeps along its keys as their dependences allow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import combiner_of
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import constant_of, function_of, index
from tilewright.passes.analysis.chains import Sources
from tilewright.passes.analysis.walks import ancestors, is_inside, ops_in, terminator
from tilewright.passes.edits.duplicates import eliminate
from tilewright.passes.edits.repairs import Entangled, Factored, Factoring, without_scale
from tilewright.passes.edits.rewriting import clone_block, move

_INDEX_ARITHMETIC = ("addi", "subi", "muli", "divui", "remui")


@dataclass(eq=False)
class Peak:
    """The running maximum of `value`, against which the exponential of `scale * value` is taken."""

    value: SSAValue
    scale: float
    power: SSAValue
    maxima: list[tix.ReduceOp] = field(default_factory=list)
    """The reductions of the source that it stands for."""


@dataclass(eq=False)
class Total:
    reduce: tix.ReduceOp
    terms: Sequence[SSAValue]
    factored: Factored | None = None
    peak: Peak | None = None


@dataclass
class Sweep:
    totals: list[Total] = field(default_factory=list)
    peaks: dict[SSAValue, Peak] = field(default_factory=dict)


class Terms:
    """The bodies of all reductions of a kernel in one loop, where what they share is one value."""

    def __init__(self, kernel: tix.KernelOp, builder: Builder) -> None:
        _share_indices(kernel, builder)
        self.reductions = ops_in(kernel.block, tix.ReduceOp)
        first = self.reductions[0]
        self.loop = builder.before(first).at_end(kernel.block).insert(tix.ForOp(first.extents))
        (self.key,), body = self.loop.axes, builder.before(first).at_end(self.loop.block)
        terms = [x for r in self.reductions for x in clone_block(r.block, body, {r.axes[0]: self.key})]
        end = body.insert(tix.YieldOp(terms))
        eliminate(self.loop.block)
        self._build, self._kernel = body.before(end), kernel
        self._moving = Sources(kernel, [self.key, *(x for r in self.reductions for x in r.results)])

    def varies(self, value: SSAValue) -> bool:
        return self.key in self._moving(value)

    def sweeps(self) -> list[Sweep]:
        sweeps, values, results = [Sweep()], iter(terminator(self.loop.block).operands), set[SSAValue]()

        def waits(value: SSAValue) -> bool:
            return not results.isdisjoint(self._moving(value))

        factoring = Factoring(self._build, waits, self.varies)
        for reduce in self.reductions:
            total = Total(reduce, [next(values) for _ in reduce.results])
            if any(map(waits, total.terms)):
                try:
                    self._repair(total, factoring, sweeps[-1])
                except Entangled:
                    sweeps.append(Sweep())
                    results.clear()
            sweeps[-1].totals.append(total)
            results.update(reduce.results)
        for sweep in sweeps:
            for total in [t for t in sweep.totals if _is_maximum(t.reduce) and t.terms[0] in sweep.peaks]:
                sweep.peaks[total.terms[0]].maxima.append(total.reduce)
                sweep.totals.remove(total)
        return sweeps

    def _repair(self, total: Total, factoring: Factoring, sweep: Sweep) -> None:
        if len(total.terms) != 1 or combiner_of(total.reduce.merge.block, 0) != "addf":
            raise Entangled
        factored = factoring.of(total.terms[0])
        if (shift := factored.shift) is not None:
            if Sources(self._kernel, self._kernel.axes[-1:])(shift.exponent):
                raise Entangled
            if shift.exponent not in sweep.peaks:
                sweep.peaks[shift.exponent] = Peak(*without_scale(shift.exponent, self._build), shift.power)
            total.peak = sweep.peaks[shift.exponent]
        total.terms, total.factored = [factored.term], factored


def _share_indices(kernel: tix.KernelOp, builder: Builder) -> None:
    """Equal products are then equal op by op, wherever their indices were computed."""
    for reduce in ops_in(kernel.block, tix.ReduceOp):
        for op in list(walk(reduce)):
            is_index = function_of(op) in _INDEX_ARITHMETIC and op.results[0].type == index
            is_unguarded = all(isinstance(outer, tix.Loop) for outer in ancestors(op))
            if is_index and is_unguarded and not any(is_inside(x, reduce) for x in op.operands):
                move([op], builder.before(reduce))
    eliminate(kernel.block)


def _is_maximum(reduce: tix.ReduceOp) -> bool:
    is_plain = reduce.result_types == (f32,) and constant_of(reduce.identities[0]) == -math.inf
    return is_plain and combiner_of(reduce.merge.block, 0) == "maximumf"
