"""Fewer passes over a row."""

import itertools
from collections import Counter
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.contractions import as_contraction
from tilewright.passes.analysis.nests import extents_of, keeps_order, unscheduled_functions
from tilewright.passes.analysis.plain import plain_kernels
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import inputs_of, ops_in, terminator
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.rewriting import builder_for, erase, move, replace

_LARGEST_GROUP = 16
"""The accumulators of more loops than this would not stay in registers."""
_CANDIDATES = 32
"""How many of the latest groups a loop tries to join, which keeps the search linear."""


@dataclass(frozen=True)
class MergeLoops(ModulePass):
    """Joins a kernel's inner loops that have the same extents and do not depend on each other.

    - `a = reduce k {f}; b = reduce k {g}` => `a, b = reduce k {f; g}`
    - `reduce k {f}; for j {store g}` => `reduce k {f; store g}`
    - A `tix.scan` joins scans and `tix.for`, but no reduction, whose order is open.
    - At most 16 loops become one.
    """

    name = "merge-loops"
    contract = Contract(Stage.TENSORS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in plain_kernels(function, analysis):
                if not effects_of(kernel).unknown:
                    _Merger(kernel.block, analysis, builder).run()


class _Merger:
    """One walk over a block. Each loop joins an earlier group of loops, or starts one."""

    def __init__(self, block: Block, analysis: IndexAnalysis, builder: Builder) -> None:
        self.block = block
        self.analysis = analysis
        self.builder = builder
        self.groups: list[tix.Loop] = []
        self.members = Counter[int]()
        self.needs: dict[object, int] = {}
        """For each op, how many of the groups have to come before its users."""
        self.writers: dict[SSAValue, int] = {}
        """For each buffer, how many of the groups have to come before its next writer."""
        self.places: dict[object, tuple[int, int]] = {}
        """For each op outside the groups, how many of them are ahead of it, and its turn."""
        self.turns = itertools.count()

    def run(self) -> None:
        loops = {loop for loop in ops_in(self.block, tix.Loop) if as_contraction(loop, self.analysis) is None}
        for op in list(self.block.ops) if len(loops) > 1 else ():
            needs = max((self.needs.get(value.owner, 0) for value in inputs_of(op)), default=0)
            if isinstance(op, tix.Loop) and op in loops:
                self._place(op, needs)
            else:
                if written := effects_of(op).writes:
                    # It stays where it is, and a later write to its buffers stays after it.
                    needs = len(self.groups)
                    self.writers.update(dict.fromkeys(written, needs))
                self.needs[op], self.places[op] = needs, (len(self.groups), next(self.turns))

    def _place(self, loop: tix.Loop, needs: int) -> None:
        groups, written = self.groups, effects_of(loop).writes
        first = max(needs, len(groups) - _CANDIDATES, *(self.writers.get(buffer, 0) for buffer in written))
        free = (k for k in range(first, len(groups)) if self.members[k] < _LARGEST_GROUP)
        number = next((k for k in free if _fit(groups[k], loop, self.analysis)), len(groups))
        if number == len(groups):
            groups.append(loop)
        else:
            self._move_inputs_ahead(loop, number)
            groups[number] = _merge(groups[number], loop, self.builder.before(groups[number]))
        self.members[number] += 1
        self.needs[groups[number]] = number + 1
        self.writers.update(dict.fromkeys(written, number + 1))

    def _move_inputs_ahead(self, loop: tix.Loop, number: int) -> None:
        late: set[Operation] = set()
        pending = inputs_of(loop)
        while pending:
            op = pending.pop().owner
            if isinstance(op, Operation) and op not in late and self.places.get(op, (0, 0))[0] > number:
                late.add(op)
                pending += inputs_of(op)
        ordered = sorted(late, key=self.places.__getitem__)
        move(ordered, self.builder.before(self.groups[number]))
        self.places.update({op: (number, next(self.turns)) for op in ordered})


def _fit(first: tix.Loop, second: tix.Loop, analysis: IndexAnalysis) -> bool:
    pair = first, second
    ordered = any(isinstance(loop, tix.ScanOp) or keeps_order(loop) for loop in pair)
    if ordered and any(isinstance(loop, tix.ReduceOp) for loop in pair):
        return False
    return extents_of(first, analysis) == extents_of(second, analysis)


def _merge(first: tix.Loop, second: tix.Loop, build: Builder) -> tix.Loop:
    reductions = [loop for loop in (first, second) if isinstance(loop, tix.ReduceOp)]
    identities = [identity for reduce in reductions for identity in reduce.identities]
    kind = tix.ScanOp if tix.ScanOp in (type(first), type(second)) else tix.ForOp
    merged = build.insert(tix.ReduceOp(first.extents, identities) if reductions else kind(first.extents))
    name_axes(merged)
    for loop in (first, second):
        for axis, new in zip(loop.axes, merged.axes, strict=True):
            axis.replace_all_uses_with(new)
    if isinstance(merged, tix.ReduceOp):
        arguments = iter(merged.merge.block.args)
        for side in (0, 1):
            for reduce in reductions:
                count = len(reduce.results)
                for argument in reduce.merge.block.args[side * count : (side + 1) * count]:
                    argument.replace_all_uses_with(next(arguments))
        _concatenate([reduce.merge.block for reduce in reductions], merged.merge.block, build, yields=True)
    _concatenate([first.block, second.block], merged.block, build, yields=bool(reductions))
    replace(first, merged.results[: len(first.results)])
    replace(second, merged.results[len(merged.results) - len(second.results) :])
    return merged


def _concatenate(blocks: list[Block], target: Block, build: Builder, yields: bool) -> None:
    values: list[SSAValue] = []
    for block in blocks:
        if isinstance(block.last_op, tix.YieldOp):
            values += block.last_op.operands
            erase(terminator(block))
        move(block.ops, build.at_end(target))
    if yields:
        build.at_end(target).insert(tix.YieldOp(values))
