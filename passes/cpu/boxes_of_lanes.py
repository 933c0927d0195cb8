"""Chooses a small box of a kernel's iterations to fill the lanes, by its estimated cycles per element."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import byte_width, function_of, index
from tilewright.dialects.index.algebra import Atom, Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.costs import price
from tilewright.passes.analysis.lanes import power_above
from tilewright.passes.analysis.nests import accesses, extents_of, guards_of
from tilewright.passes.analysis.sampling import Sample, Values, distinct
from tilewright.passes.analysis.shuffles import in_registers, plan_loads, plan_stores
from tilewright.passes.analysis.strides import strides_along
from tilewright.passes.cpu.lanes import register_lanes
from tilewright.passes.edits.rows import conjuncts
from tilewright.targets.cpu import CACHE_LINE, Isa

Box = tuple[int, ...]
"""Its length along each axis."""
_MOST_REGISTERS = 16
_MOST_INSTRUCTIONS = 2000
_CYCLES = {"op": 0.5, "load": 0.6, "shuffle": 0.8, "store": 1.3, "line": 1.5, "stream": 1.0, "box": 6.0}


class Boxes:
    """For a kernel without inner loops."""

    def __init__(self, kernel: tix.KernelOp, isa: Isa, analysis: IndexAnalysis) -> None:
        self.kernel, self._isa, self._analysis = kernel, isa, analysis
        self._extents = [extent.constant for extent in extents_of(kernel, analysis)]
        self._atoms = [analysis.expr(axis).atom for axis in kernel.axes]
        self._accesses = accesses(kernel)
        self._offsets = [analysis.offset(x.buffer, x.indices) for x in self._accesses]
        self._guards = [guards_of(x, analysis) for x in self._accesses]
        self.register = register_lanes(kernel, isa.bits)
        self._ops = sum(price(op, analysis) for op in kernel.block.ops) - sum(map(_is_load, self._accesses))
        self.comparisons = [
            condition for op in walk(kernel) if op.name == "scf.if" for condition in conjuncts(op.operands[0])
        ]
        self._as_values = {
            atom
            for op in walk(kernel.block)
            if not self._only_steers(op)
            for value in op.operands
            if value.type == index
            for atom in analysis.expr(value).variables
        }

    def _only_steers(self, op: Operation) -> bool:
        if isinstance(op, tix.Access):
            return isinstance(op, tix.LoadOp) or op.operands[0].type != index
        if function_of(op) is None:
            return False
        result = op.results[0]
        if result.type == index:
            return all(atom.source is not result for atom in self._analysis.expr(result).variables)
        return result in self.comparisons and self._analysis.comparison(result) is not None

    def best(self) -> Box | None:
        costs = {
            box: cost for box in dict.fromkeys(self._candidates()) if (cost := self._cost(box)) is not None
        }
        return min(costs, key=costs.__getitem__, default=None)

    def _candidates(self) -> Iterator[Box]:
        """Each joins a run of what is written with one of what is read."""
        kernel, analysis, axes = self.kernel, self._analysis, range(len(self._extents))
        loads = [x for x in self._accesses if _is_load(x)] or self._accesses
        largest = max(loads, key=lambda x: analysis.estimate(product(analysis.sizes(x.buffer))))
        steps = [strides_along(axis, kernel, analysis)[largest] for axis in kernel.axes]
        known = {k: abs(step.constant) for k, step in enumerate(steps) if step is not None and step.constant}
        most = _MOST_REGISTERS * self.register
        lengths = [1, *(n for shift in range(2, 9) if (n := 1 << shift) <= most)]
        written, read = (
            dict.fromkeys(self._run(order, n) for n in lengths)
            for order in (axes[::-1], sorted(known, key=known.get))  # type: ignore[arg-type]
        )
        for first, second in itertools.product(written, read):
            box = list(map(max, first, second))
            ragged = sorted(
                (k for k in axes if self._is_ragged(k, box[k])), key=lambda k: self._extents[k] or math.inf
            )
            for k in ragged[:-1]:
                box[k] = max(n for n in range(1, box[k] * 3 // 2 + 1) if not self._is_ragged(k, n))
            if 1 < math.prod(box) <= most:
                yield tuple(box)
                yield from self._between_guards(tuple(box))

    def _between_guards(self, box: Box) -> Iterator[Box]:
        """Shorter boxes that no guard runs through, as for a concatenation of two parts of 49."""
        facts = [fact for guards in self._guards for fact in guards]
        for axis, (atom, length) in enumerate(zip(self._atoms, box, strict=True)):
            own = [fact for fact in facts if fact.variables == {atom}]
            shorter = ((*box[:axis], n, *box[axis + 1 :]) for n in range(length, 1, -1))
            if own and length != self._extents[axis]:
                fitting = (x for x in shorter if all(self.is_shared(fact, x) for fact in own))
                yield from itertools.islice(
                    (x for x in fitting if x == box or not self._is_ragged(axis, x[axis])), 1
                )

    def _is_ragged(self, axis: int, length: int) -> bool:
        return length > 1 and ((extent := self._extents[axis]) is None or extent % length > 0)

    def _run(self, order: Sequence[int], length: int) -> Box:
        box = [1] * len(self._extents)
        for axis in order:
            wanted, extent = -(-length // math.prod(box)), self._extents[axis] or math.inf
            power = power_above(wanted)
            box[axis] = int(extent) if extent < 2 * power and wanted > 1 else power
            if box[axis] != extent:
                break
        return tuple(box)

    def is_shared(self, fact: Expr, box: Box) -> bool:
        """Whether it holds for all of a box or for none, as for a concatenation of aligned parts."""
        moving = [
            (atom, n) for atom, n in zip(self._atoms, box, strict=True) if n > 1 and atom in fact.variables
        ]
        if not moving:
            return True
        (atom, length), *others = moving
        parts = None if others or atom is None else fact.split(atom)
        return (
            parts is not None
            and parts[0] in (1, -1)
            and (parts[1] + int(parts[0] == -1)).divisor % length == 0
        )

    def _within(self, value: Expr, box: Box, points: dict[Atom, Values]) -> tuple[Expr, Values] | None:
        """What the whole box shares of `value`, and the rest at each point, if all boxes have it alike."""
        whole = {atom for atom, n, extent in zip(self._atoms, box, self._extents, strict=True) if n == extent}
        own = {}
        for atoms, factor in value.terms.items():
            variables = {variable for atom in atoms for variable in atom.variables}
            if atoms and variables.isdisjoint(points):
                continue
            if not (variables <= whole or (len(atoms) == 1 and atoms[0] in points)) or abs(factor) >= 2**31:
                return None
            own[atoms] = factor
        return value - Expr(own), np.broadcast_to(Sample(points.__getitem__)(Expr(own)), math.prod(box))

    def _cost(self, box: Box) -> float | None:
        count, grids = math.prod(box), np.indices(box).reshape(len(box), -1)
        points = {atom: grids[k] for k, atom in enumerate(self._atoms) if atom is not None and box[k] > 1}
        whole = {atom for atom, n, extent in zip(self._atoms, box, self._extents, strict=True) if n == extent}
        if len(points) > 1 and not self._as_values.isdisjoint(points):
            return None
        padded = -(-count // self.register) * self.register
        groups: dict[tuple[SSAValue, bool, Expr, tuple[Expr, ...]], list[Values]] = defaultdict(list)
        for access, offset, guards in zip(self._accesses, self._offsets, self._guards, strict=True):
            on, shared = np.ones(count, np.bool_), []
            for fact in guards:
                if self.is_shared(fact, box):
                    shared.append(fact)
                elif fact.variables <= whole and (known := self._within(fact, box, points)) is not None:
                    on &= known[1] >= 0
                else:
                    return None
            parts = self._within(offset, box, points)
            if parts is None or any(atom.depth and atom not in self._atoms for atom in offset.variables):
                return None
            if on.any() and not offset.variables.isdisjoint(points):
                lanes = np.pad(np.where(on, parts[1], np.nan), (0, padded - count), constant_values=np.nan)
                groups[access.buffer, _is_load(access), parts[0], tuple(shared)].append(lanes)
        instructions = self._ops * padded // self.register
        cycles = _CYCLES["box"] + instructions * _CYCLES["op"]
        for (buffer, is_load, *_), members in groups.items():
            places = np.concatenate(members)
            if len(places) > _MOST_INSTRUCTIONS * 2:
                return None
            picks = np.nan_to_num(places - np.nanmin(places), nan=-1).astype(np.int64)
            moves, more = self._moving(picks, byte_width(buffer.type), is_load)
            instructions, cycles = instructions + moves, cycles + more
        filled = math.prod(e / (-(-e // n) * n) for e, n in zip(self._extents, box, strict=True) if e)
        crowding = 1 + 0.1 * padded / self.register / self._isa.registers
        is_small = instructions <= _MOST_INSTRUCTIONS or count <= self.register
        return cycles * crowding / count / (0.5 + filled / 2) if is_small else None

    def _moving(self, picks: Values, width: int, is_load: bool) -> tuple[int, float]:
        """The instructions and the cycles."""
        lanes = self._isa.bits // 8 // width
        if is_load:
            network = plan_loads(in_registers(picks.tolist(), min(lanes, self.register)), lanes)
            count = len(network.runs)
        else:
            network, targets = plan_stores(picks.tolist(), lanes)
            count = len(targets)
        shuffles = len(network.steps) - len(network.runs)
        lines = np.unique(picks[picks >= 0] * width // CACHE_LINE)
        cycles = count * _CYCLES["load" if is_load else "store"] + len(lines) * _CYCLES["line"]
        cycles += distinct(lines - np.arange(len(lines))) * _CYCLES["stream"]
        # Without mask registers, a shuffle of two registers is two permutations and a blend.
        steps = 1 if self._isa.has_mask_registers else 2
        return count + shuffles, cycles + shuffles * _CYCLES["shuffle"] * steps


def _is_load(op: Operation) -> bool:
    return isinstance(op, tix.LoadOp)
