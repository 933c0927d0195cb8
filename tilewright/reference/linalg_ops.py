"""Every structured `linalg` op, run as the `linalg.generic` that it stands for.

Parallel loops run in lockstep and reduction loops in order. Two kinds of accumulation run as a tree
instead, which keeps long reductions fast:

- `out = f(out, x)` for an associative `f`. Float sums and products are kept in f64 and rounded once.
- An arg-reduction, `best = maximumf(x, best)` beside `at = select(cmpf ogt x, best; index, at)`, or the
  same with a minimum or with integers. Read literally, a NaN would win `best` but never `at`. Here the
  first NaN wins both, as it does in the PyTorch programs that are exported this way.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from tilewright.dialects.building.merges import BEATS
from tilewright.dialects.common.scalar import definition
from tilewright.dialects.tix.memory import COMBINERS
from tilewright.dialects.upstream.structured import Structured, as_structured, split_operands
from tilewright.errors import Error
from tilewright.reference.control_ops import apply_map
from tilewright.reference.functions import implementation
from tilewright.reference.machine import Handler, Machine
from tilewright.reference.memory import Buffer, load, on_memrefs, store
from tilewright.reference.rounding import F64, round_float
from tilewright.reference.values import Unsupported, Value, apply

_ROUNDING = ("addf", "mulf")


@dataclass(frozen=True)
class _Accumulation:
    """Outputs that a tree can compute: one that `function` accumulates, then any that follow its winner."""

    function: str
    outputs: tuple[int, ...]
    terms: tuple[SSAValue, ...]
    """What each iteration contributes to each output."""
    ops: frozenset[Operation]

    def widen(self, values: list[Value]) -> list[Value]:
        return [Value(v.data.astype(F64), v.poison) for v in values] if self.function in _ROUNDING else values

    def merge(self, first: list[Value], second: list[Value]) -> list[Value]:
        merged = [apply(self.function, implementation(self.function), [first[0], second[0]])]
        if len(first) > 1:
            beats = implementation(BEATS[self.function])
            wins = apply("wins", lambda a, b: beats(b, a) | ((b != b) & (a == a)), [first[0], second[0]])
            followers = zip(first[1:], second[1:], strict=True)
            merged += [apply("select", np.where, [wins, b, a]) for a, b in followers]
        return merged


def _users(value: SSAValue) -> list[Operation]:
    return [use.operation for use in value.uses]


def _accumulation_of(structured: Structured, output: int) -> _Accumulation | None:
    terminator = cast(Operation, structured.body.last_op)
    carried, yielded = structured.body.args[len(structured.inputs) :], terminator.operands
    best, update = carried[output], yielded[output]
    function, operands = definition(update)
    if function not in COMBINERS or operands.count(best) != 1 or _users(update) != [terminator]:
        return None
    assert function is not None
    outputs, terms = [output], [operands[1 - operands.index(best)]]
    ops = {cast(Operation, update.owner)}
    for other, (previous, chosen) in enumerate(zip(carried, yielded, strict=True)):
        name, arms = definition(chosen)
        if (
            name == "select"
            and definition(arms[0]) == (BEATS.get(function, ""), (terms[0], best))
            and arms[2] is previous
            and _users(previous) == [chosen.owner]
            and _users(chosen) == [terminator]
            and structured.maps[len(structured.inputs) + other]
            == structured.maps[len(structured.inputs) + output]
        ):
            outputs.append(other)
            terms.append(arms[1])
            ops |= {cast(Operation, arms[0].owner), cast(Operation, chosen.owner)}
    return _Accumulation(function, tuple(outputs), tuple(terms), frozenset(ops))


class _Nest:
    """One run of a structured op."""

    def __init__(self, machine: Machine, structured: Structured, operands: Sequence[Value]) -> None:
        self.machine, self.structured = machine, structured
        count = len(structured.inputs)
        self.inputs = operands[:count]
        self.results = [Buffer.holding(operand) for operand in operands[count:]]
        self.output_maps = structured.maps[count:]
        self.carried = structured.body.args[count:]
        self.terminator = cast(Operation, structured.body.last_op)
        self.extents = _loop_extents(structured, operands)
        self.parallel = [loop for loop, reduces in enumerate(structured.reduction) if not reduces]
        self.reduced = [loop for loop, reduces in enumerate(structured.reduction) if reduces]
        self.point = [Value(np.zeros((), np.int64))] * len(self.extents)

    def run(self) -> list[Value]:
        dependent = self._ops_reading_outputs()
        trees = self._accumulations(dependent)
        independent = [op for op in self.structured.body.ops if op not in dependent][:-1]
        in_trees = {output for tree in trees for output in tree.outputs}
        needs_steps = len(in_trees) < len(self.results) or dependent.difference(*(t.ops for t in trees))
        for axes in self.machine.iterate(self._box(self.parallel)):
            self._move(self.parallel, axes)
            totals = self._run_trees(trees, independent) if trees else {}
            if needs_steps:
                self._run_in_order()
            for output, total in totals.items():
                self._write(output, total)
        return [result.contents() for result in self.results]

    def _ops_reading_outputs(self) -> set[Operation]:
        tainted: set[SSAValue] = set(self.carried)
        dependent = set()
        for op in self.structured.body.ops:
            if op is not self.terminator and any(tainted.intersection(inner.operands) for inner in op.walk()):
                dependent.add(op)
                tainted.update(op.results)
        return dependent

    def _accumulations(self, dependent: set[Operation]) -> list[_Accumulation]:
        varying = {AffineDimExpr(loop) for loop in self.reduced}
        trees = []
        for output, map_ in enumerate(self.output_maps):
            tree = _accumulation_of(self.structured, output)
            if (
                self.reduced
                and tree is not None
                and not any(term in self.carried or term.owner in dependent for term in tree.terms)
                and not any(part in varying for result in map_.results for part in result.dfs())
            ):
                trees.append(tree)
        return trees

    def _box(self, loops: Sequence[int]) -> list[Value]:
        return [Value(np.asarray(self.extents[loop])) for loop in loops]

    def _move(self, loops: Sequence[int], positions: Sequence[Value]) -> None:
        for loop, position in zip(loops, positions, strict=True):
            self.point[loop] = position

    def _read_inputs(self) -> list[Value]:
        self.machine.loop_points[self.structured.body] = self.point
        pairs = zip(self.inputs, self.structured.maps, strict=False)
        return [
            load(source, apply_map(map_, self.point), self.machine.active) if map_.results else source
            for source, map_ in pairs
        ]

    def _read(self, output: int) -> Value:
        return load(
            self.results[output], apply_map(self.output_maps[output], self.point), self.machine.active
        )

    def _write(self, output: int, value: Value) -> None:
        store(
            self.results[output], apply_map(self.output_maps[output], self.point), value, self.machine.active
        )

    def _run_in_order(self) -> None:
        for step in itertools.product(*(range(self.extents[loop]) for loop in self.reduced)):
            self._move(self.reduced, [Value(np.asarray(position, np.int64)) for position in step])
            arguments = [*self._read_inputs(), *map(self._read, range(len(self.results)))]
            for output, value in enumerate(self.machine.run_block(self.structured.body, arguments)):
                self._write(output, value)

    def _run_trees(self, trees: Sequence[_Accumulation], ops: Sequence[Operation]) -> dict[int, Value]:
        machine = self.machine
        bounds = list(itertools.pairwise(itertools.accumulate((len(t.outputs) for t in trees), initial=0)))

        def terms(axes: list[Value]) -> list[Value]:
            self._move(self.reduced, axes)
            machine.values.update(zip(self.structured.body.args, self._read_inputs(), strict=False))
            for op in ops:
                machine.run_op(op)
            return [v for tree in trees for v in tree.widen([machine.values[term] for term in tree.terms])]

        def merge(first: list[Value], second: list[Value]) -> list[Value]:
            parts = zip(trees, bounds, strict=True)
            return [
                v for tree, (start, stop) in parts for v in tree.merge(first[start:stop], second[start:stop])
            ]

        initial = [v for tree in trees for v in tree.widen([self._read(output) for output in tree.outputs])]
        merged = machine.reduce(self._box(self.reduced), initial, terms, merge)
        totals = {}
        for output, total in zip((output for tree in trees for output in tree.outputs), merged, strict=True):
            dtype = self.results[output].storage.dtype
            totals[output] = (
                Value(round_float(total.data, dtype), total.poison) if total.data.dtype == F64 else total
            )
        return totals


def _loop_extents(structured: Structured, operands: Sequence[Value]) -> list[int]:
    extents: dict[int, int] = {}
    for number, (operand, map_) in enumerate(zip(operands, structured.maps, strict=True)):
        for axis, (index, size) in enumerate(zip(map_.results, operand.data.shape, strict=False)):
            if isinstance(index, AffineDimExpr) and extents.setdefault(index.position, size) != size:
                expected = extents[index.position]
                raise Error(f"expected size {expected} along axis {axis} of operand {number}, found {size}")
    return [extents[loop] for loop in range(len(structured.reduction))]


def _structured(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    structured = as_structured(op)
    if structured is None:
        raise Unsupported(f"the interpreter does not support {op.name}")
    machine.require_no_loop(op)
    return _Nest(machine, structured, operands).run()


def _index(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    block = op.parent
    while block is not None and block not in machine.loop_points:
        block = block.parent_block()
    assert block is not None
    return [machine.loop_points[block][cast(IntegerAttr, op.properties["dim"]).value.data]]


HANDLERS: dict[str, Handler] = {
    "linalg.index": _index,
    "linalg.*": on_memrefs(_structured, lambda op: split_operands(op)[1]),
}
