"""Kernel fusion."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass

from tilewright.diagnostics import sink_of
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import definition, is_only_widened
from tilewright.dialects.common.schedules import PINNED, UNFUSED
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.nests import (
    has_scatter,
    inner_loops,
    keeps_order,
    unscheduled_functions,
    work_of,
)
from tilewright.passes.analysis.producers import Producer, as_producer, is_held
from tilewright.passes.analysis.sites import Site, axis_position, covers, evaluations, locate
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import (
    ancestors,
    earlier,
    host_blocks,
    inputs_of,
    is_inside,
    nested_ops,
    parent_block,
)
from tilewright.passes.common.fuse import refusals as why
from tilewright.passes.common.fuse.products import Products
from tilewright.passes.common.fuse.runs import Run, runs_of
from tilewright.passes.common.fuse.scans import ScanProducer, as_scan_producer, run_alongside
from tilewright.passes.common.fuse.siblings import MAX_OUTPUTS, KernelOrder, join
from tilewright.passes.common.fuse.sizes import KernelSizes
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.host_code import forward_sizes
from tilewright.passes.edits.loops import add_outputs, keep_axes, split_for_divisions
from tilewright.passes.edits.rewriting import builder_for, clone, erase, move, replace, take_branch

_CHEAP = 6
"""The price of the work that may be repeated along any path from a stored value."""
_MAX_COPIES = 16
"""In how many places a cheap producer may be repeated."""
_MAX_ROW_PASSES = 4
"""How many passes over a row may each compute it again."""
_MAX_NESTING = 8
_JOIN_CANDIDATES = 4
"""How many earlier readers of a tensor a kernel tries to join, which keeps the search linear."""


@dataclass(frozen=True)
class Fuse(ModulePass):
    """Inlines producers into their consumers and joins siblings, as far as that repeats little work.

    - `t = kernel(i){f(i)}; kernel(j){t[g(j)]}` => `kernel(j){f(g(j))}`, if `f` is cheap or `t` is read once.
    - `s = kernel(i){reduce k}; kernel(i, j){s[i]}` => `kernel(i){reduce k; for j}`: softmax and layer norm
      are one kernel, whose passes over a row recompute from the inputs.
    - Kernels that read a tensor along the same axes => one kernel with several results.
    - A producer that is also needed elsewhere is stored from inside its first consumer.
    - A contraction takes its consumers as an epilogue. Of its producers it takes views, casts and pads,
      and any that decode weights for at most 64 rows.
    - `t = kernel(i){scan k}; kernel(i, j){f(t[i, j])}` => `kernel(i){scan k {f}}`, also where `f` is a scan
      in the same direction.
    - A scatter takes its producers but joins no other kernel. It takes no contraction, and without a
      combiner nothing that loops.
    - A kernel that can fail is inlined only where all of its elements are read, so no error is lost.
    - An op keeps one value. A `tix.narrow` that one reader needs rounded => `truncf` for all, and a float
      sum, whose order is open, is not repeated in several kernels.
    - Nothing crosses a host loop, a branch or a host read. No read of a carried tensor moves into its update.
    - A `pinned` kernel takes only producers without loops, and an `unfused` one none. Both stay kernels.
    - A kernel stops growing at about 512 arithmetic ops.
    """

    name = "fuse"
    contract = Contract(Stage.TENSORS)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            body, builder = function.body.block, builder_for(function)
            forward_sizes(function)
            remove_dead_code(body)
            analyses = {block: IndexAnalysis.for_block(block) for block in host_blocks(body)}
            fusions = [
                _Fusion(
                    run, analyses[parent_block(run.kernels[0])], builder, why.Refusals(sink_of(ctx).explain)
                )
                for run in runs_of(function)
            ]
            for fusion in fusions:
                fusion.absorb_producers()
            remove_dead_code(body)
            for fusion in fusions:
                fusion.join_siblings()


class _Fusion:
    """Visits consumers before producers, so each body is copied while it is still small."""

    def __init__(self, run: Run, analysis: IndexAnalysis, builder: Builder, refusals: why.Refusals) -> None:
        self.run, self.analysis, self.builder = run, analysis, builder
        self.refusals, self.require = refusals, refusals.require
        move(run.kernels, builder.before(run.end))
        self.order = KernelOrder(run.kernels)
        self.sizes = KernelSizes(run.kernels)
        self.has_unfused = any(map(UNFUSED.of, run.kernels))
        self.updater = run.kernels[-1].block if run.overwritten else None
        # Use lists change order when IR is printed and parsed; these numbers do not.
        self.serials = itertools.count()
        self.load_numbers = {load: next(self.serials) for load in self._loads()}
        self.repeated_work: dict[Operation, int] = {}
        self.row_values: set[tix.KernelOp] = set()

    def _loads(self) -> list[tix.LoadOp]:
        return [load for kernel in self.order.kernels() for load in nested_ops(kernel, tix.LoadOp)]

    def absorb_producers(self) -> None:
        original = self.run.kernels
        producers = [p for kernel in original if (p := as_producer(kernel, self.analysis)) is not None]
        self.products = Products(producers, self.analysis)
        for producer in producers:
            self._note_if_row_value(producer)
        scans = [
            p for k in original if not is_held(k) and (p := as_scan_producer(k, self.analysis)) is not None
        ]
        movable = {producer.kernel for producer in (*producers, *scans)}
        for kernel in original:
            self.require(kernel in movable, why.HELD if is_held(kernel) else why.NO_FORMULA)
            self.refusals.settle(kernel)
        for producer in sorted([*producers, *scans], key=lambda p: self.order.of(p.kernel), reverse=True):
            fits = producer.is_view or self.sizes.may_inline(producer.kernel, self._readers(producer))
            if self.require(fits, why.TOO_LARGE) and self.require(
                self._reads_in_time(producer), why.OVERWRITTEN
            ):
                if any(map(PINNED.is_on, self._readers(producer))):
                    self._absorb_beside_pins(producer)
                elif isinstance(producer, ScanProducer):
                    self._absorb_scan(producer)
                else:
                    self._absorb(producer)
            self.refusals.settle(producer.kernel)

    def _reads_in_time(self, producer: Producer) -> bool:
        overwritten = self.run.overwritten
        reads_old = overwritten and any(value in overwritten for value in inputs_of(producer.kernel))
        return not reads_old or all(reader.block is not self.updater for reader in self._readers(producer))

    def join_siblings(self) -> None:
        for tensor in list(dict.fromkeys(load.source for load in self._loads())):
            if isinstance(tensor.type, TensorType) and tensor.first_use is not None:
                self._join_readers(self._loads_of([tensor]), only_if_large=True)

    def _note_if_row_value(self, producer: Producer) -> None:
        """Records reductions, and the values such as a mean that have one element for each of theirs."""
        size = self._size(producer.kernel.results[0])
        sources = [load.source for load in nested_ops(producer.kernel, tix.LoadOp)]
        reduces = producer.heavy or bool(inner_loops(producer.kernel))
        if reduces or any(s.owner in self.row_values and self._size(s) == size for s in sources):
            self.row_values.add(producer.kernel)

    def _size(self, tensor: SSAValue) -> Expr:
        return product(self.analysis.sizes(tensor))

    def _is_load(self, op: Operation) -> bool:
        """Whether it is a load in a kernel of this run that may take producers."""
        if not isinstance(op, tix.LoadOp) or self.order.of(op) == math.inf:
            return False
        return not self.has_unfused or not UNFUSED.of(_kernel_of(op))

    def _loads_of(self, tensors: Sequence[SSAValue]) -> list[tix.LoadOp]:
        loads = [
            cast(tix.LoadOp, use.operation) for t in tensors for use in t.uses if self._is_load(use.operation)
        ]
        return sorted(loads, key=lambda load: (self.order.of(load), self.load_numbers[load]))

    def _in_first_reader(self, loads: Sequence[tix.LoadOp]) -> list[tix.LoadOp]:
        return [load for load in loads if self.order.of(load) == self.order.of(loads[0])]

    def _readers(self, producer: Producer) -> Iterator[tix.KernelOp]:
        users = (use.operation for result in producer.kernel.results for use in result.uses)
        readers = (tix.enclosing_kernel(user) for user in users if self.order.of(user) < math.inf)
        return (kernel for kernel in readers if kernel is not None)

    def _sites(self, loads: Sequence[tix.LoadOp]) -> list[Site]:
        return [locate(load, self.analysis) for load in loads]

    def _absorb(self, producer: Producer) -> None:
        results = producer.kernel.results
        loads = self._loads_of(results)
        if not loads:
            return
        escapes = _escapes(producer, loads)
        per_row = producer.kernel in self.row_values and not producer.is_view
        if not per_row and self._inline_everywhere(producer, self._sites(loads), escapes):
            return
        self._join_readers(loads)
        loads = self._loads_of(results)
        first = self._in_first_reader(loads)
        if per_row:
            self._expose_rows(first)
        sites = self._sites(first)
        if self._repeats_little(producer, sites):
            if len(first) == len(loads) and not escapes and self._keeps_failures(producer, sites):
                self._inline(producer, sites)
                erase(producer.kernel)
                return
            if self._inline_and_store(producer, sites):
                return
        if per_row:
            self._inline_everywhere(producer, self._sites(loads), escapes)

    def _absorb_beside_pins(self, producer: Producer) -> None:
        """The loops of a pinned reader must stay as they are."""
        loads = self._loads_of(producer.kernel.results)
        if loads and self.require(not inner_loops(producer.kernel), why.PINNED_READER):
            self._inline_everywhere(producer, self._sites(loads), _escapes(producer, loads))

    def _absorb_scan(self, producer: ScanProducer) -> None:
        """Runs the scan in the loop of its first reader, which also stores it if others need it."""
        results = producer.kernel.results
        self._join_readers(self._loads_of(results))
        first = self._in_first_reader(self._loads_of(results))
        only_reader = not _escapes(producer, first)
        if not first or not (only_reader or self._can_store(producer, _kernel_of(first[0]))):
            return
        if not self.require(run_alongside(producer, first, self.analysis, self.builder), why.SCAN_DIRECTION):
            return
        if only_reader:
            self._inline(producer, self._sites(first))
            erase(producer.kernel)
        else:
            self._inline_and_store(producer, self._sites(first))

    def _inline_everywhere(self, producer: Producer, sites: list[Site], escapes: bool) -> bool:
        """Inlines a producer that is read once, or is so cheap that repeating it does not matter."""
        if producer.heavy or not self._may_nest(producer, sites):
            return False
        if not escapes and not self._keeps_failures(producer, sites):
            return False
        copies = _distinct(sites)
        repeats = (
            escapes
            or sum(evaluations(site, self.analysis) / self.products.sharing(site) for site in copies) > 1
        )
        if repeats and not producer.is_view:
            paid = max(self.repeated_work.get(site.load, 0) for site in sites)
            if not (
                self.require(paid + producer.cost <= _CHEAP, why.TOO_COSTLY, paid + producer.cost, _CHEAP)
                and self.require(len(copies) <= _MAX_COPIES, why.TOO_MANY_COPIES, len(copies), _MAX_COPIES)
                and self.require(producer.kernel not in self.products.operands, why.FEEDS_CONTRACTION)
                and self.require(not producer.regroups or len(copies) + escapes == 1, why.OPEN_ORDER)
            ):
                return False
        self._inline(producer, sites, producer.cost if repeats else 0)
        if not escapes:
            erase(producer.kernel)
        return True

    def _may_nest(self, producer: Producer, sites: Sequence[Site]) -> bool:
        if not self.require(not _disturbs_scatter(producer, sites), why.DISTURBS_SCATTER):
            return False
        flat = not any(op.regions for op in producer.ops)
        shallow = flat or all(len(list(ancestors(site.anchor))) < _MAX_NESTING for site in sites)
        return self.require(shallow, why.TOO_DEEP)

    def _keeps_failures(self, producer: Producer, sites: Sequence[Site]) -> bool:
        kept = not producer.may_fail or any(covers(site, self.analysis) for site in sites)
        return self.require(kept, why.LOSES_FAILURE)

    def _repeats_little(self, producer: Producer, sites: Sequence[Site]) -> bool:
        """Whether the sites compute each element once, or once in each of a few passes over a row."""
        copies = _distinct(sites)
        count = sum(evaluations(site, self.analysis) for site in copies)
        if producer.heavy and not _disturbs_scatter(producer, sites):
            kernel = sites[0].kernel
            on_top = all(site.anchor.parent is kernel.block for site in copies)
            whole = all(site.variables.issuperset(site.axes) for site in copies)
            return (
                self.require(count <= 1, why.REPEATED, count)
                and self.require(on_top, why.REDUCTION_NESTED)
                and self.require(whole, why.REDUCTION_REPEATED)
                and self.require(
                    all(self.products.survives(producer, s) for s in copies), why.CONTRACTION_UNBLOCKED
                )
            )
        passes = len(copies) <= _MAX_ROW_PASSES and all(covers(s, self.analysis, once=True) for s in copies)
        return self.require(count <= 1 or passes, why.REPEATED, count) and self._may_nest(producer, sites)

    def _expose_rows(self, loads: Sequence[tix.LoadOp]) -> None:
        """Moves the axes that these loads ignore into an inner loop, so that their values leave it."""
        kernel = _kernel_of(loads[0])
        if inner_loops(kernel) or any(load.parent is not kernel.block for load in loads):
            return
        split_for_divisions(
            kernel, lambda: locate(loads[0], self.analysis).indices, self.analysis, self.builder
        )
        used = {axis_position(atom, kernel) for site in self._sites(loads) for atom in site.variables}
        if None not in used and (used == set(range(len(used))) or not has_scatter(kernel)):
            keep_axes(kernel, sorted(cast(set[int], used)), self.analysis, self.builder)

    def _join_readers(self, loads: Sequence[tix.LoadOp], only_if_large: bool = False) -> None:
        leaders: list[tix.LoadOp] = []
        groups = [list(group) for _, group in itertools.groupby(loads, key=self.order.of)]
        for group in groups if len(groups) > 1 else ():
            if self.sizes.is_full(_kernel_of(group[0])):
                continue
            if only_if_large and not self._is_large_for_its_reader(group[0]):
                continue
            load = next((load for load in group if covers(locate(load, self.analysis), self.analysis)), None)
            if load is None:
                continue
            for leader in reversed(leaders[-_JOIN_CANDIDATES:]):
                early, late = self._sites(sorted([leader, load], key=self.order.of))
                if early.kernel is late.kernel or self._join(early, late):
                    break
            else:
                leaders.append(load)

    def _join(self, early: Site, late: Site) -> bool:
        blocks = early.kernel.block, late.kernel.block
        if self.updater in blocks or is_held(early.kernel) or is_held(late.kernel):
            return False
        if not self.sizes.fit_together(early.kernel, late.kernel):
            return False
        if joined := join(early, late, self.order, self.analysis, self.builder):
            self.sizes.note_joined(*blocks)
        return joined

    def _is_large_for_its_reader(self, load: tix.LoadOp) -> bool:
        work = work_of(_kernel_of(load), self.analysis)
        return self.analysis.estimate(self._size(load.source)) * _MAX_ROW_PASSES >= work

    def _can_store(self, producer: Producer, kernel: tix.KernelOp) -> bool:
        old = producer.kernel
        users = [use.operation for result in old.results for use in result.uses]
        too_early = any(self.order.of(user) <= self.order.of(kernel) for user in users if user.regions)
        fresh = all(isinstance(destination.owner, tix.EmptyOp) for destination in old.destinations)
        has_room = len(kernel.outs) + len(old.outs) <= MAX_OUTPUTS
        return self.require(fresh and not too_early and has_room, why.CANNOT_STORE)

    def _inline_and_store(self, producer: Producer, sites: list[Site]) -> bool:
        kernel, old, empties = sites[0].kernel, producer.kernel, producer.kernel.destinations
        site = next((site for site in sites if covers(site, self.analysis, once=True)), None)
        self.require(site is not None, why.NOT_COVERED)
        if site is None or not self._can_store(producer, kernel):
            return False
        kernel = add_outputs(kernel, empties, self.builder)
        self._inline(producer, sites, stores=(site, kernel.outs[-len(empties) :]))
        self.refusals.note_if_loaded(old)
        replace(old, kernel.results[-len(empties) :])
        return True

    def _inline(
        self,
        producer: Producer,
        sites: Sequence[Site],
        repeated_work: int = 0,
        stores: tuple[Site, Sequence[SSAValue]] | None = None,
    ) -> None:
        elements: dict[tuple[Block, tuple[Expr, ...]], list[SSAValue]] = {}
        paid = max(self.repeated_work.get(site.load, 0) for site in sites) + repeated_work
        guards: list[Operation] = []
        rounded = _seen_rounded(producer, sites)
        for site in _distinct(sites):
            build = self.builder.before(site.anchor)
            self.sizes.note_inlined(producer.kernel, _kernel_of(site.load))
            hoisted = site.anchor is not site.load
            indices = (
                list(map(IndexWriter(self.analysis, build), site.indices)) if hoisted else site.load.indices
            )
            mapping = {axis: indices[dimension] for axis, dimension in producer.dimensions.items()}
            if isinstance(producer, ScanProducer):
                mapping[producer.scan.axis] = parent_block(site.load).args[0]
            for copy in clone(producer.ops, build, mapping):
                guards += [copy] if copy.name == "scf.if" else []
                for load in (op for op in walk(copy) if isinstance(op, tix.LoadOp)):
                    self.load_numbers[load] = next(self.serials)
                    self.repeated_work[load] = paid
            for value in rounded:
                mapping[value] = _always_rounding(mapping[value], build)
            values = elements[_key(site)] = [mapping.get(value, value) for value in producer.values]
            if stores is not None and _key(stores[0]) == _key(site):
                for value, out in zip(values, stores[1], strict=True):
                    build.insert(tix.StoreOp(value, out, indices))
        for site, values in [(site, elements[_key(site)]) for site in sites]:
            self.analysis.forget_users(site.load.result)
            replace(site.load, [values[cast(OpResult, site.load.source).index]])
        # A pad that is read only inside its border must not make the loads under it look conditional.
        for guard in guards:
            if (outcome := self.analysis.decide(guard.operands[0])) is not None:
                self.analysis.forget(guard)
                take_branch(guard, outcome)


def _kernel_of(load: tix.LoadOp) -> tix.KernelOp:
    return cast(tix.KernelOp, tix.enclosing_kernel(load))


def _escapes(producer: Producer, loads: Sequence[tix.LoadOp]) -> bool:
    """Whether its results have other uses than these loads, and so must still be stored."""
    return sum(1 for result in producer.kernel.results for _ in result.uses) > len(loads)


def _disturbs_scatter(producer: Producer, sites: Sequence[Site]) -> bool:
    """Loops in a body get it blocked or peeled, which the order of a plain scatter would not survive."""
    loops = producer.heavy or bool(inner_loops(producer.kernel))
    return loops and any(map(keeps_order, {site.kernel for site in sites}))


def _seen_rounded(producer: Producer, sites: Sequence[Site]) -> list[SSAValue]:
    """The optional roundings among its values that stay in memory, or that some reader cannot skip."""
    inlined = {site.load for site in sites if is_only_widened(site.load.result)}
    seen = (
        value
        for value, result in zip(producer.values, producer.kernel.results, strict=True)
        if definition(value)[0] == "narrow" and not inlined.issuperset(use.operation for use in result.uses)
    )
    return [value for value in dict.fromkeys(seen) if is_inside(value, producer.kernel)]


def _always_rounding(narrowed: SSAValue, build: Builder) -> SSAValue:
    op = cast(Operation, narrowed.owner)
    rounded = build.before(op).apply("truncf", *op.operands, to=narrowed.type)
    replace(op, [rounded])
    return rounded


def _key(site: Site) -> tuple[Block, tuple[Expr, ...]]:
    return parent_block(site.anchor), site.indices


def _distinct(sites: Sequence[Site]) -> list[Site]:
    """Of the sites that read the same element in the same block, the first."""
    first: dict[tuple[Block, tuple[Expr, ...]], Site] = {}
    for site in sites:
        known = first.setdefault(_key(site), site)
        if earlier(known.anchor, site.anchor) is not known.anchor:
            first[_key(site)] = site
    return list(first.values())
