"""Builds the kernel that takes the place of one reduction of a middle."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import cast

from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, OpResult, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import definition, function_of, is_only_widened
from tilewright.dialects.common.schedules import CHAIN
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexWriter
from tilewright.passes.analysis.chains import WIDEST, Sources
from tilewright.passes.analysis.contractions import factors_of
from tilewright.passes.analysis.nests import extents_of
from tilewright.passes.analysis.producers import Producer
from tilewright.passes.analysis.sites import covers, locate
from tilewright.passes.analysis.walks import (
    ancestors,
    earlier,
    inputs_of,
    nested_ops,
    ops_in,
    parent_block,
    terminator,
)
from tilewright.passes.common.fuse_chains.middles import Declined, Middle, readers_of
from tilewright.passes.edits.duplicates import eliminate
from tilewright.passes.edits.flatten import flatten
from tilewright.passes.edits.indices import simplify_within
from tilewright.passes.edits.loops import add_outputs, reindex, split_for_divisions
from tilewright.passes.edits.rewriting import ValueMap, clone, erase, move, replace

_MOST_OPS = 600
"""That one chain may inline."""
_MOST_PRICE_BESIDE = 64
"""Of what is computed for each element from other tensors than the middle, such as a mask or a bias."""
_MOST_PRICE_IN_FACTOR = 4
_BLOCK_ROWS = 64
_MOST_EPILOGUES = 8


def draft_for(middle: Middle, sink: tix.KernelOp, builder: Builder) -> "Draft":
    """With the longest epilogue that leaves it a chain."""
    formulas, path = middle.formulas, [sink]
    while (
        sink in middle.products
        and len(path) <= _MOST_EPILOGUES
        and len(users := set(readers_of(path[-1]))) == 1
    ):
        if (
            (user := users.pop()) is None
            or not formulas.is_elementwise(user)
            or user.parent is not sink.parent
        ):
            break
        if formulas.size(user) != formulas.size(sink) or user in middle.kernels:
            break
        path.append(user)
    for length in range(len(path), 1, -1):
        with suppress(Declined):
            return Draft(middle, path[:length], builder)
    return Draft(middle, path[:1], builder)


class Draft:
    """Stands ahead of the last kernel of `path`, and has no readers until it is committed."""

    def __init__(self, middle: Middle, path: Sequence[tix.KernelOp], builder: Builder) -> None:
        self._middle, self._formulas, self._path, self._builder = middle, middle.formulas, path, builder
        self._analysis, self._replaced = middle.formulas.analysis, list[SSAValue](path[-1].results)
        self._keys = extents_of(cast(tix.ReduceOp, middle.formulas.reduction_of(path[0])), self._analysis)[0]
        self._inlined: dict[Hashable, list[SSAValue]] = {}
        self._row_values: dict[tix.KernelOp, tuple[list[SSAValue], list[Expr]]] = {}
        self._price = self._count = 0
        self.kernel = cast(tix.KernelOp, clone(path[-1:], builder.before(path[-1]), {})[0])
        try:
            self._expand(list(self.kernel.block.ops))
            self._store_row_values()
            self._arrange_axes()
        except Declined:
            self.discard()
            raise
        CHAIN.set(self.kernel, True)

    def discard(self) -> None:
        erase(self.kernel)

    def sizes(self) -> tuple[int, int, int]:
        """Estimates of the rows and the keys, and the most terms or columns of a product."""
        *_, rows, columns = map(self._analysis.estimate, extents_of(self.kernel, self._analysis))
        depths = (self._analysis.estimate(extents_of(loop, self._analysis)[0]) for loop in self._firsts())
        return rows, self._analysis.estimate(self._keys), max(columns, *depths)

    # Inlining

    def _expand(self, ops: Sequence[Operation]) -> None:
        for load in [inner for op in ops for inner in walk(op) if isinstance(inner, tix.LoadOp)]:
            producer = self._formulas.of(load.source.owner)
            if producer is not None and parent_block(producer.kernel) is parent_block(self.kernel):
                places = list(map(self._analysis.expr, load.indices))
                if (anchor := self._anchor(load, producer, places)) is not None:
                    values = self._inline(producer, places, anchor)
                    replace(load, [values[cast(OpResult, load.source).index]])

    def _anchor(self, load: tix.LoadOp, producer: Producer, places: Sequence[Expr]) -> Operation | None:
        """Ahead of which op the producer is computed, if it is."""
        kernel, around = producer.kernel, list(ancestors(load))[:-1]
        sources = [atom.source for place in places for atom in place.variables if atom.depth]
        is_guarded = not all(isinstance(op, tix.ReduceOp) for op in around)
        is_per_row = not is_guarded and all(source in self.kernel.axes for source in sources)
        outermost = (around or [load])[-1]
        if kernel in self._middle.kernels:
            if len(around) != 1 or is_guarded or is_per_row:
                raise Declined("it is read under a guard, or not along the axis of a reduction")
            return load
        if kernel in self._path:
            if around or not is_per_row:
                raise Declined("its epilogue is not elementwise")
            return load
        if kernel in self._middle.sinks and kernel not in self._middle.products:
            reduce = cast(tix.ReduceOp, self._formulas.reduction_of(kernel))
            return outermost if is_per_row and extents_of(reduce, self._analysis) == [self._keys] else None
        if not self._formulas.is_elementwise(kernel) or any(
            function_of(op) == "narrow" for op in producer.ops
        ):
            return outermost if is_per_row and self._follows_row_values(producer) else None
        if not producer.is_view:
            # Work on a half would keep a factor from going straight to the tensor cores.
            is_slight = producer.cost <= _MOST_PRICE_IN_FACTOR and load.result.type == f32
            if (
                self._is_in_factor(load, around) and not is_slight
            ) or self._price + producer.cost > _MOST_PRICE_BESIDE:
                return None
            self._price += producer.cost
        return outermost if is_per_row else load

    def _follows_row_values(self, producer: Producer) -> bool:
        read = (load.source.owner for load in nested_ops(producer.kernel, tix.LoadOp))
        return self._formulas.is_elementwise(producer.kernel) and any(x in self._middle.sinks for x in read)

    def _is_in_factor(self, load: tix.LoadOp, around: Sequence[Operation]) -> bool:
        """Such work would be repeated for each block of rows."""
        loops = [op for op in around if isinstance(op, tix.ReduceOp)]
        if len(loops) != 1:
            return bool(loops)
        columns = set(self.kernel.axes) - self._middle_axes(loops[0])
        return any(atom.source in columns for i in load.indices for atom in self._analysis.expr(i).variables)

    def _middle_axes(self, reduce: tix.ReduceOp) -> set[object]:
        """Those along which the middle changes, as far as it has been inlined or is read."""
        loads = (
            x
            for x in nested_ops(reduce, tix.LoadOp)
            if x.source.owner in self._middle.kernels or x.parent_op() is not reduce
        )
        return {
            atom.source for load in loads for i in load.indices for atom in self._analysis.expr(i).variables
        }

    def _inline(self, producer: Producer, places: list[Expr], anchor: Operation) -> list[SSAValue]:
        key = producer.kernel, parent_block(anchor), *places
        if (known := self._inlined.get(key)) is not None and self._precede(known, anchor):
            return known
        self._count += len(producer.ops)
        if self._count > _MOST_OPS:
            raise Declined("it takes too much code to compute again")
        build = self._builder.before(anchor)
        write = IndexWriter(self._analysis, build)
        mapping: ValueMap = {
            axis: write(places[dimension]) for axis, dimension in producer.dimensions.items()
        }
        copies = clone(producer.ops, build, mapping)
        # A value that is only passed on must stay in use while the loads under it are replaced.
        holder = build.insert(tix.YieldOp([mapping.get(value, value) for value in producer.values]))
        for number, (value, result) in enumerate(zip(holder.operands, producer.kernel.results, strict=True)):
            function, arguments = definition(value)
            if function == "narrow" and not _may_stay_wide(result):
                holder.operands[number] = build.before(holder).apply("truncf", *arguments, to=value.type)
        self._expand(copies)
        values = self._inlined[key] = list(holder.operands)
        erase(holder)
        if producer.kernel in self._middle.sinks and producer.kernel not in self._path:
            self._row_values.setdefault(producer.kernel, (values, places))
        return values

    def _precede(self, values: Sequence[SSAValue], anchor: Operation) -> bool:
        ops = (value.owner for value in values)
        return all(
            not isinstance(op, Operation) or op.parent is not anchor.parent or earlier(op, anchor) is op
            for op in ops
        )

    def _store_row_values(self) -> None:
        """Those that nothing reads in the end are dead code."""
        for old, (values, places) in self._row_values.items():
            build = self._builder.before(old).at_end(self.kernel.block)
            indices = list(map(IndexWriter(self._analysis, build), places))
            probe = build.insert(tix.LoadOp(old.results[0], indices))
            is_whole = covers(locate(probe, self._analysis), self._analysis)
            erase(probe)
            if is_whole and self._can_follow(old.results):
                self.kernel = add_outputs(self.kernel, old.destinations, self._builder)
                self._replaced += old.results
                for value, out in zip(values, self.kernel.outs[-len(values) :], strict=True):
                    build.insert(tix.StoreOp(value, out, indices))

    def _early_readers(self, tensors: Sequence[SSAValue]) -> list[Operation]:
        """The ops ahead of the kernel that depend on these."""
        spoilt, found = set(tensors), list[Operation]()
        for op in parent_block(self.kernel).ops:
            if op is self.kernel:
                break
            if (op.regions or op.operands) and not spoilt.isdisjoint(inputs_of(op)):
                found.append(op)
                spoilt.update(op.results)
        return found

    def _can_follow(self, tensors: Sequence[SSAValue]) -> bool:
        """Whether the readers of these could come after the kernel."""
        early = self._early_readers(tensors)
        needed = {*tensors, *(result for op in early for result in op.results)} & set(inputs_of(self.kernel))
        return not needed and all(
            isinstance(op, tix.KernelOp) and (CHAIN.of(op) or self._formulas.of(op)) for op in early
        )

    # Axes

    def _firsts(self) -> list[tix.ReduceOp]:
        return [
            inner
            for outer in ops_in(self.kernel.block, tix.ReduceOp)
            for inner in nested_ops(outer, tix.ReduceOp)
        ]

    def _tidy(self) -> None:
        simplify_within(self._formulas.function, [self.kernel])
        eliminate(self.kernel.block)
        self._analysis.forget(self.kernel)

    def _arrange_axes(self) -> None:
        kernel, analysis = self.kernel, self._analysis
        self._tidy()
        loads = [
            load for reduce in ops_in(kernel.block, tix.ReduceOp) for load in nested_ops(reduce, tix.LoadOp)
        ]
        split_for_divisions(
            kernel, lambda: (analysis.expr(i) for x in loads for i in x.indices), analysis, self._builder
        )
        self._tidy()
        rows, columns = self._rows_and_columns()
        extents = extents_of(kernel, analysis)
        width = product(extents[k] for k in columns).constant
        if width is None or not 0 < width <= WIDEST:
            raise Declined(f"a tile holds up to {WIDEST} columns of the second product, in a fixed number")
        # Short axes share a block, such as the heads that have the same keys.
        rows.sort(key=lambda k: analysis.estimate(extents[k]))
        while len(rows) > 1 and analysis.estimate(product(extents[k] for k in rows[1:])) >= _BLOCK_ROWS:
            del rows[0]
        count, one = len(kernel.axes), self._builder.constant(1)
        reindex(kernel, [*kernel.extents, one, one], lambda _, axes: axes[:-2], self._builder)
        analysis.forget(kernel)
        batch = [[k] for k in range(count) if k not in (*rows, *columns) and extents[k] != 1]
        rest = [k for k in range(count) if k not in (*rows, *columns) and extents[k] == 1]
        flatten(
            kernel,
            [*batch, [count, *rest, *rows], [count + 1, *columns]],
            analysis,
            self._builder.before(kernel),
        )
        self._tidy()

    def _rows_and_columns(self) -> tuple[list[int], list[int]]:
        kernel, outer = self.kernel, ops_in(self.kernel.block, tix.ReduceOp)
        axes, keys = set[SSAValue](kernel.axes), {reduce.axes[0] for reduce in outer}
        sources, firsts = Sources(kernel, [*axes, *keys]), self._firsts()
        if not firsts or any(first.parent_op() not in outer for first in firsts):
            raise Declined("it is read under a guard, or not along the axis of a reduction")
        shared, of_middle = set[SSAValue](), set[SSAValue]()
        for first in firsts:
            sides = [sources(factor) for factor in factors_of(first) or ()]
            if len(moving := [side for side in sides if side & keys]) != 1:
                raise Declined("a reduction runs along an axis that both factors have, or neither")
            shared |= moving[0]
            of_middle.update(*sides)
        computes_middle = Sources(kernel, [first.results[0] for first in firsts])
        columns = axes - of_middle - {axis for axis in axes if self._analysis.expr(axis) == 0}
        for reduce in outer:
            terms = list(terminator(reduce.block).operands)
            if any(sources(term) & columns for term in terms):
                wide = [factor for factor in factors_of(reduce) or () if sources(factor) & columns]
                if len(wide) != 1 or computes_middle(wide[0]) or reduce.result_types != (f32,):
                    raise Declined("a reduction that reads it for several results is no plain product")
                shared |= sources(wide[0])
        rows = axes & of_middle - shared
        return [a.index for a in kernel.axes if a in rows], [a.index for a in kernel.axes if a in columns]

    # Taking effect

    def commit(self) -> None:
        move(self._early_readers(self._replaced), self._builder.after(self.kernel))
        for old, new in zip(self._replaced, self.kernel.results, strict=True):
            old.replace_all_uses_with(new)
        self._formulas.retired.update(
            value.owner for value in self._replaced if isinstance(value.owner, Operation)
        )

    def take(self, other: "Draft") -> bool:
        """Joins a chain that computes the same tiles of the middle."""
        ours, theirs = (extents_of(draft.kernel, self._analysis) for draft in (self, other))
        is_alike = (ours, self._keys) == (theirs, other._keys) and self._reads_keys_as(other)
        early, late = (self, other) if earlier(self.kernel, other.kernel) is self.kernel else (other, self)
        if not is_alike or ours[-1].range[1] * (len(self._columned()) + len(other._columned())) > WIDEST:
            return False
        if not late._can_follow(early.kernel.results):
            return False
        readers, count = late._early_readers(early.kernel.results), len(late.kernel.results)
        kernel = add_outputs(late.kernel, early.kernel.destinations, self._builder)
        mapping = ValueMap(zip(early.kernel.block.args, [*kernel.axes, *kernel.outs[count:]], strict=True))
        clone(early.kernel.block.ops, self._builder.at_end(kernel.block), mapping)
        move(readers, self._builder.after(kernel))
        replace(early.kernel, kernel.results[count:])
        self.kernel = kernel
        self._tidy()
        return True

    def _columned(self) -> list[tix.ReduceOp]:
        sources = Sources(self.kernel, self.kernel.axes[-1:])
        return [reduce for reduce in ops_in(self.kernel.block, tix.ReduceOp) if sources(reduce.results[0])]

    def _reads_keys_as(self, other: "Draft") -> bool:
        return not self._streamed().isdisjoint(other._streamed())

    def _streamed(self) -> set[SSAValue]:
        """The tensors that its first products read along the keys."""
        sources = Sources(self.kernel, [reduce.axes[0] for reduce in ops_in(self.kernel.block, tix.ReduceOp)])
        return {
            load.source
            for first in self._firsts()
            for load in nested_ops(first, tix.LoadOp)
            if sources(load.result)
        }


def _may_stay_wide(tensor: SSAValue) -> bool:
    """An op keeps one value, so a rounding is skipped only if all its readers can skip it."""
    return all(
        isinstance(use.operation, tix.LoadOp) and is_only_widened(use.operation.result) for use in tensor.uses
    )
