"""Gives each tensor a variable, and adds the copies that this takes.

A block owns the tensors that it computes, carries or is donated, and a branch also those that nothing
needs after it. Only the last use of an owned tensor may overwrite it or pass it on.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, OpResult, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.common.buffers import shape_of, tensor_type
from tilewright.dialects.common.control import Control, Slot, Source, carried_slots, leaving_slots, slots_of
from tilewright.dialects.common.donation import donations
from tilewright.dialects.common.nodes import ops_of
from tilewright.dialects.common.scalar import element_type
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.walks import inputs_of, ops_in, terminator
from tilewright.passes.common.bufferize.overwriting import store_over
from tilewright.passes.common.bufferize.variables import Pool, Variable, buffer_type
from tilewright.passes.edits.call_sizes import CalleeSizes
from tilewright.passes.edits.copies import copy_of
from tilewright.passes.edits.rewriting import builder_for, move


def on_tensors(slots: Iterable[Slot]) -> list[Slot]:
    return [slot for slot in slots if isinstance(slot.targets[0].type, TensorType)]


class Plan:
    def __init__(self, function: FuncOp, callees: Mapping[str, FuncOp]) -> None:
        self.callees = callees
        self.callee_sizes = functools.cache(CalleeSizes)
        self.outs: dict[tix.Invocation, list[Variable]] = {}
        self.variable: dict[SSAValue, Variable] = {}
        self.swaps: dict[Operation, list[tuple[Variable, Variable]]] = defaultdict(list)
        """Those that a terminator makes, in order, to leave each value in the variable of its slot."""
        self.builder, body = builder_for(function), function.body.block
        self.pool = Pool(self.builder, body if ops_in(body, tix.LibraryOp) else None)
        self.wanted: dict[SSAValue, Variable | None] = {}
        """The tensors that are on their way out of a region, and the variable that awaits each, if known."""
        self.homes: dict[int, Variable] = {}
        """For the number of a result, the variable of the argument that is donated to it."""
        donated = {body.args[number]: result for number, result in donations(function).items()}
        for argument, result in donated.items():
            self.variable[argument] = self.homes[result] = self.pool.stand_in_for(argument)
            self.want(terminator(body).operands[result], self.homes[result], function)
        self.donated = set(self.homes.values())
        self.pool.reserved |= self.donated
        _BlockPlan(self, body, donated).run_function()

    def want(self, value: SSAValue, variable: Variable | None, op: Operation) -> None:
        """Marks `value`, and what it is updated from within `op`."""
        pending, seen = [value], set[SSAValue]()
        while pending:
            value = pending.pop()
            owner = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
            if value in seen or owner is None or owner is op or not op.is_ancestor(owner):
                continue
            seen.add(value)
            self.wanted[value] = variable or self.wanted.get(value)
            if isinstance(owner, tix.KernelOp | tix.Invocation) and owner.destinations:
                pending.append(owner.destinations[owner.results.index(value)])
            elif isinstance(owner, Control):
                slots = (slot for slot in slots_of(owner) if value in slot.targets)
                pending += (source.value for slot in slots for source in slot.sources)


class _BlockPlan:
    def __init__(self, plan: Plan, block: Block, owned: Iterable[SSAValue]) -> None:
        self.plan, self.pool, self.block = plan, plan.pool, block
        self.end = terminator(block)
        self.last_use = {value: op for op in ops_of(block) for value in inputs_of(op)}
        self.owned: set[SSAValue] = set()
        self.dying: dict[Operation | None, list[SSAValue]] = defaultdict(list)
        self._own(owned, None)
        self._bury(None)

    @functools.cached_property
    def analysis(self) -> IndexAnalysis:
        return IndexAnalysis.for_block(self.block)

    def run(self) -> "_BlockPlan":
        for op in ops_of(self.block):
            if isinstance(op, tix.KernelOp) and op.results:
                first = len(op.operands) - len(op.results)
                for result in op.results:
                    source = Source(op, first + result.index)
                    self.plan.variable[result] = self._overwritten(op, result) or self._claim(source, result)
            elif isinstance(op, tix.CallOp) and op.results:
                self._call(op)
            elif isinstance(op, tix.LibraryOp):
                self._library(op)
            elif isinstance(op, scf.IfOp):
                self._branch(op)
            elif isinstance(op, scf.ForOp | scf.WhileOp):
                self._loop(op)
            if op is not self.end:
                self._own((result for result in op.results if result in self.plan.variable), op)
                self._bury(op)
        return self

    def run_function(self) -> None:
        """The caller of emitted code allocates the results, so each must stay where it was allocated."""
        self.run()
        plan, misplaced = self.plan, []
        for position, value in enumerate(self.end.operands):
            if not isinstance(value.type, TensorType):
                problem = f"cannot bufferize a result of type {value.type}: run linalg-to-tix first"
                raise error_at(self.end, problem)
            variable, home = plan.variable.get(value), plan.homes.get(position)
            if variable is not None and variable is home and not variable.moves:
                continue
            # The copies into donated arguments come last, and must overwrite nothing that is returned.
            is_exposed = variable is not None and (variable.moves or variable in plan.donated)
            if is_exposed or (home is None and value not in self.owned):
                self._copy(Source(self.end, position), None, False)
            if home is None:
                self.owned.discard(value)
            else:
                misplaced.append(position)
        for position in misplaced:
            self._copy_home(Source(self.end, position), position)

    def _copy_home(self, source: Source, position: int) -> None:
        home, build = self.plan.homes[position], self.plan.builder.before(self.end)
        buffer, analysis = home.allocation.result, self.analysis
        for found, expected in zip(analysis.sizes(source.value), analysis.sizes(buffer), strict=True):
            if found != expected:
                is_equal = build.apply("cmpi.eq", *map(IndexWriter(analysis, build), (found, expected)))
                build.require(is_equal, f"result {position} does not have the shape of its donated argument")
        source.set(copy_of(source.value, build, like=buffer))
        self.plan.variable[source.value] = self.pool.pinned_to(home)

    # Ownership

    def _own(self, values: Iterable[SSAValue], maker: Operation | None) -> None:
        for value in values:
            self.owned.add(value)
            self.dying[self.last_use.get(value, maker)].append(value)

    def _bury(self, op: Operation | None) -> None:
        for value in self.dying.pop(op, ()):
            if value in self.owned:
                self.owned.remove(value)
                self.pool.release(self.plan.variable[value])

    def _claim(self, source: Source, target: SSAValue, wanted: Variable | None = None) -> Variable:
        """The variable of an operand that its user overwrites or passes on, to become `target`."""
        value, user = source.value, source.user
        leaves = user is self.end or target in self.plan.wanted
        wanted = wanted or self.plan.wanted.get(target)
        if isinstance(value.owner, tix.EmptyOp):
            return self._take(value, user, wanted, leaves)
        is_last = value in self.owned and self.last_use[value] is user
        is_last = is_last and not self.plan.variable[value].is_shared
        if is_last and (user is self.end or sum(user.is_ancestor(use.operation) for use in value.uses) == 1):
            self.owned.remove(value)
            return self.plan.variable[value]
        return self._copy(source, wanted, leaves)

    def _overwritten(self, kernel: tix.KernelOp, result: OpResult) -> Variable | None:
        """The donated variable that awaits `result`, if the kernel can replace what it holds as it goes."""
        home, destination = self.plan.wanted.get(result), kernel.destinations[result.index]
        if home not in self.plan.donated or not isinstance(destination.owner, tix.EmptyOp):
            return None
        old = next((v for v in self.dying[kernel] if v in self.owned and self.plan.variable[v] is home), None)
        if old is None or not self._has_sizes(destination, home):
            return None
        if (store := store_over(old, kernel.outs[result.index], kernel, self.analysis)) is None:
            return None
        move([store], self.plan.builder.at_end(kernel.block))
        self.owned.remove(old)
        return home

    def _copy(self, source: Source, wanted: Variable | None, leaves: bool) -> Variable:
        source.set(copy := copy_of(source.value, self.plan.builder.before(source.user)))
        kernel = cast(tix.KernelOp, copy.owner)
        self.plan.variable[copy] = self._take(kernel.destinations[0], kernel, wanted, leaves)
        return self.plan.variable[copy]

    def _take(self, model: SSAValue, user: Operation, wanted: Variable | None, leaves: bool) -> Variable:
        if wanted is not None and self._has_sizes(model, wanted):
            return self.pool.take_like(wanted)
        return self.pool.take(model, user, leaves)

    def _has_sizes(self, value: SSAValue, variable: Variable) -> bool:
        """Whether that is certain before any kernel of the block runs."""
        buffer = variable.allocation.result
        same_type = buffer_type(value.type) == buffer.type
        return same_type and self.analysis.sizes(value) == self.analysis.sizes(buffer)

    # Calls

    def _out_for(self, op: tix.Invocation, result: OpResult) -> Variable:
        if not op.destinations:
            return self._take(result, op, self.plan.wanted.get(result), result in self.plan.wanted)
        return self._claim(Source(op, len(op.arguments) + result.index), result)

    def _call(self, op: tix.CallOp) -> None:
        """The callee returns its temporaries after its results, so that the caller's plan covers them."""
        plan, callee = self.plan, self.plan.callees[op.callee.root_reference.data]
        outs, temporaries = [self._out_for(op, result) for result in op.results], []
        plan.variable.update(zip(op.results, outs, strict=True))
        build = plan.builder.before(op)
        for model in terminator(callee.body.block).operands[len(outs) :]:
            if None in (shape := shape_of(model.type)):
                write = IndexWriter(self.analysis, build)
                sizes = plan.callee_sizes(callee).at_call(model, op.passed_to(callee), write)
                model = build.insert(tix.EmptyOp(tensor_type(element_type(model.type), shape), sizes)).result
            temporaries.append(self.pool.take(model, op, False))
        plan.outs[op] = [*outs, *temporaries]
        for variable in reversed(temporaries):
            self.pool.release(variable)

    def _library(self, op: tix.LibraryOp) -> None:
        plan, outs = self.plan, []
        for result in op.results:
            empty = op.destinations[result.index].owner
            if op.allocates is not None and isinstance(empty, tix.EmptyOp) and result not in plan.wanted:
                outs.append(self.pool.take_new(empty, op))
            else:
                outs.append(self._out_for(op, result))
        plan.outs[op] = outs
        plan.variable.update(zip(op.results, outs, strict=True))
        for value in (*op.arguments, *op.results) if op.retains is not None else ():
            if (variable := plan.variable.get(value)) is not None and variable not in plan.donated:
                variable.is_shared = True

    # Leaving a region

    def hand_on(self, slots: Sequence[Slot]) -> list[Variable]:
        """Takes the variables of what the terminator passes on. They outlive the block."""
        variables = []
        for slot in slots:
            source = self._source_of(slot)
            variable = self._claim(source, slot.targets[0])
            variable = self._copy(source, None, True) if variable.home is self.block else variable
            if variable.home is self.block:
                raise error_at(
                    self.end, "the sizes of a tensor that leaves a region must be known outside it"
                )
            variables.append(variable)
        return variables

    def hand_on_in(self, slots: Sequence[Slot], places: Sequence[Variable]) -> None:
        """Leaves what the terminator passes on in the variables `places`."""
        found = []
        for slot, place in zip(slots, places, strict=True):
            source = self._source_of(slot)
            variable = self._claim(source, slot.targets[0], place)
            if variable.home is not place.home or not self._has_sizes(variable.allocation.result, place):
                build = self.plan.builder.before(self.end)
                source.set(copy_of(source.value, build, like=place.allocation.result))
                variable = self.plan.variable[source.value] = self.pool.take_like(place)
            found.append(variable)
        for position, place in enumerate(places):
            if (variable := found[position]) is not place:
                variable.moves = place.moves = True
                self.plan.swaps[self.end].append((variable, place))
                found = [variable if other is place else other for other in found]

    def _source_of(self, slot: Slot) -> Source:
        return next(source for source in slot.sources if source.user is self.end)

    # Loops and branches

    def _loop(self, op: scf.ForOp | scf.WhileOp) -> None:
        plan, pool = self.plan, self.pool
        carried, leaving = on_tensors(carried_slots(op)), on_tensors(leaving_slots(op))
        places = [self._claim(slot.sources[0], slot.targets[0]) for slot in carried]
        for slot, place in zip(carried, places, strict=True):
            plan.variable.update(dict.fromkeys(slot.targets, place))
        for slot in leaving:
            plan.want(slot.sources[0].value, None, op)
        for slot, place in zip(carried, places, strict=True):
            plan.want(slot.sources[1].value, place, op)
        free, count, reserved = list(pool.free), len(pool.variables), pool.reserved
        pool.reserved = reserved | set(places)
        inner, results = _BlockPlan(plan, op.regions[0].block, (s.targets[0] for s in carried)).run(), places
        if isinstance(op, scf.WhileOp):
            results = inner.hand_on(leaving)
            for slot, variable in zip(leaving, results, strict=True):
                plan.variable.update(dict.fromkeys(slot.targets, variable))
            self._free_all([*free, *places], count, results, op.after_region.block)
            inner = _BlockPlan(plan, op.after_region.block, (s.targets[0] for s in leaving)).run()
        inner.hand_on_in(carried, places)
        pool.reserved = reserved
        self._free_all([*free, *places], count, results, self.block)

    def _branch(self, op: scf.IfOp) -> None:
        plan, pool, slots = self.plan, self.pool, on_tensors(leaving_slots(op))
        given = [value for value in self.dying[op] if value in self.owned]
        self.owned.difference_update(given)
        free, count = list(pool.free), len(pool.variables)
        for slot in slots:
            plan.want(slot.sources[0].value, None, op)
        places = _BlockPlan(plan, op.true_region.block, given).run().hand_on(slots)
        for slot, place in zip(slots, places, strict=True):
            plan.variable[slot.targets[0]] = place
            plan.want(slot.sources[1].value, place, op)
        for block in op.false_region.blocks:
            reserved, pool.reserved = pool.reserved, pool.reserved | set(places)
            self._free_all(free, count, (), block)
            _BlockPlan(plan, block, given).run().hand_on_in(slots, places)
            pool.reserved = reserved
        self._free_all([*free, *(plan.variable[value] for value in given)], count, places, self.block)

    def _free_all(
        self, earlier: Sequence[Variable], count: int, held: Sequence[Variable], block: Block
    ) -> None:
        """Frees `earlier` and all variables but the first `count`, except for those that are `held`."""
        self.pool.restart((v for v in (*earlier, *self.pool.variables[count:]) if v not in held), block)
