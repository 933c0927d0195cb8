"""From `tix.sort` to kernels."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i32, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import finish_reduction
from tilewright.dialects.common.buffers import tensor_type
from tilewright.dialects.common.scalar import index
from tilewright.dialects.common.schedules import UNFUSED
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexWriter
from tilewright.lowering.expand_sorts.items import Item, items_of
from tilewright.lowering.expand_sorts.merging import merge_chunk
from tilewright.lowering.linalg_to_tix.body import Body
from tilewright.lowering.linalg_to_tix.host import Host
from tilewright.lowering.linalg_to_tix.kernels import make_kernel
from tilewright.passes.analysis.lanes import power_above
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, host_ops
from tilewright.passes.edits.loops import name_axes
from tilewright.passes.edits.rewriting import replace

T = TypeVar("T")
Source = Callable[[Body, Sequence[SSAValue], Expr], Item]
"""Gives the item at a place in a row."""
_LONGEST = 2**29
"""Of a row. Positions are `i32`, and those of padding start at twice this."""
_LANES = 16
_LARGEST_GROUP, _TYPICAL_LONG_ROW = 12, 2**15


@dataclass(frozen=True)
class ExpandSorts(ModulePass):
    """Replaces each `tix.sort` by kernels that order keys and positions, and one that gathers the results.

    - What `less` computes from one element alone is computed once. One key of up to 32 bits shares an `i64`
      with its position.
    - Short runs are sorted by counting what comes ahead of each element. A host loop then merges neighbours,
      in chunks that each find their start by halving, and so are independent.
    - For the first `k` of many, only the `k` groups with the best leaders are sorted.

    Options:
    - `device`: a `gpu` takes longer runs and shorter chunks than a `cpu`.
    """

    name = "expand-sorts"
    contract = Contract(Stage.TENSORS)
    device: Literal["cpu", "gpu"] = "cpu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        run, chunk = (128, 32) if self.device == "cpu" else (512, 4)
        for function in functions(op):
            for sort in [x for x in host_ops(function.body.block) if isinstance(x, tix.SortOp)]:
                _Expansion(function, sort, run, chunk).apply()


def _reading(tensors: Sequence[SSAValue]) -> Source:
    return lambda body, row, place: [body.read(tensor, [*row, body.index(place)]) for tensor in tensors]


class _Expansion:
    def __init__(self, function: FuncOp, op: tix.SortOp, run: int, chunk: int) -> None:
        self.op, self.axis, self.run, self.chunk = op, op.axis.value.data, run, chunk
        self.host = host = Host(function, Builder.ahead_of(op))
        host.start(op)
        self.analysis = host.analysis
        self.rows, self.kept = host.sizes(op.sources[0]), host.sizes(op.destinations[0])
        self.length = self.rows.pop(self.axis)
        self.items = items_of(op, host.write(self.length))

    def apply(self) -> None:
        host, op, count = self.host, self.op, self.kept[self.axis]
        message = "the operands of tix.sort have sizes that do not fit"
        for tensor in op.operands:
            wanted = self._along(self.rows, self.length if tensor in op.sources else count)
            for pair in zip(host.sizes(tensor), wanted, strict=True):
                host.require_equal(*pair, message)
        host.require_nonnegative(self.length - count, message)
        host.require_nonnegative(-self.length + _LONGEST, "tix.sort takes rows of at most 2^29 elements")
        results = op.destinations if 0 in self.kept else self._gathered(self._best(count.constant))
        host.close()
        replace(op, results)

    def _gathered(self, ordered: Source) -> list[SSAValue]:
        def elements(body: Body, at: list[SSAValue]) -> list[SSAValue]:
            row = [*at[: self.axis], *at[self.axis + 1 :]]
            item = ordered(body, row, self.analysis.expr(at[self.axis]))
            return self._elements(body, row, self._position(body, item))

        return make_kernel(self.host, self.op.result_types, self.kept, elements)

    def _along(self, row: Sequence[T], own: T) -> list[T]:
        return [*row[: self.axis], own, *row[self.axis :]]

    def _position(self, body: Body, item: Item) -> Expr:
        return self.analysis.expr(self.items.position(body.build, item))

    def _elements(self, body: Body, row: Sequence[SSAValue], position: Expr) -> list[SSAValue]:
        inside = self.analysis.maximum(Expr.of(0), self.analysis.minimum(position, self.length - 1))
        return [body.read(source, self._along(row, body.index(inside))) for source in self.op.sources]

    def _item_at(self, body: Body, row: Sequence[SSAValue], position: Expr) -> Item:
        """Behind a guard, so that neighbours are loaded together."""
        build, place = body.build, body.index(position)
        types = self.op.less.block.arg_types[: len(self.op.sources)]
        elements = body.choose(
            build.apply("cmpi.slt", place, self.host.write(self.length)),
            types,
            lambda inner: [inner.read(source, self._along(row, place)) for source in self.op.sources],
            lambda _: [build.constant(0, type_) for type_ in types],
        )
        return self.items.make(build, elements, place)

    def _types(self, count: Expr) -> list[Attribute]:
        return [tensor_type(type_, [n.constant for n in (*self.rows, count)]) for type_ in self.items.types]

    def _best(self, wanted: int | None) -> Source:
        """The items in order, of which only the first `wanted` need be right.

        Of `n` groups, number `g` has the positions that leave the remainder `g` by `n`.
        """
        length = self.length.constant or _TYPICAL_LONG_ROW
        if wanted is None or length <= max(self.run, 9 * wanted):
            return self._sorted(self._item_at, self.length)
        levels = 1 + (length > wanted * _LARGEST_GROUP**2)
        size = min(_LARGEST_GROUP, round((length / wanted) ** (1 / (levels + 1))))
        fewest = self.analysis.maximum(self.analysis.ceildiv(self.length, size**levels), Expr.of(wanted))
        counts = [fewest * size**level for level in reversed(range(levels))]
        sources: list[Source] = [self._item_at]
        for groups in counts:
            sources.append(self._leaders(sources[-1], groups, size))
        best = self._sorted(sources.pop(), fewest)
        for groups, source in zip(reversed(counts), reversed(sources), strict=True):
            best = self._sorted(self._members(best, source, groups, wanted), Expr.of(wanted * size))
        return best

    def _leaders(self, source: Source, groups: Expr, size: int) -> Source:
        def leader(body: Body, at: list[SSAValue]) -> Item:
            members = (source(body, at[:-1], self.analysis.expr(at[-1]) + groups * k) for k in range(size))
            return functools.reduce(functools.partial(self.items.first, body.build), members)

        return _reading(make_kernel(self.host, self._types(groups), [*self.rows, groups], leader))

    def _members(self, leaders: Source, source: Source, groups: Expr, wanted: int) -> Source:
        """Those of the best groups."""

        def member(body: Body, row: Sequence[SSAValue], place: Expr) -> Item:
            number, rank = self.analysis.divmod(place, Expr.of(wanted))
            group = self.analysis.divmod(self._position(body, leaders(body, row, rank)), groups)[1]
            return source(body, row, group + groups * number)

        return member

    def _sorted(self, source: Source, count: Expr) -> Source:
        analysis, known = self.analysis, count.constant or self.run
        run = min(known + -known % min(_LANES, power_above(known)), self.run)
        runs = analysis.ceildiv(count, run)

        def padded(body: Body, at: list[SSAValue]) -> Item:
            row, place = at[:-1], analysis.expr(at[-1])
            return body.choose(
                body.build.apply("cmpi.slt", at[-1], self.host.write(count)),
                self.items.types,
                lambda inner: source(inner, row, place),
                lambda inner: self._item_at(inner, row, place + 2 * _LONGEST),
            )

        tensors = make_kernel(self.host, self._types(runs * run), [*self.rows, runs * run], padded)
        tensors = self._sorted_runs(tensors, runs, run)
        return _reading(tensors if runs == 1 else self._merged(tensors, runs, run))

    def _outs(self, count: Expr) -> list[SSAValue]:
        return [self.host.empty(type_, [*self.rows, count]) for type_ in self._types(count)]

    def _kernel(
        self, build: Builder, extents: Sequence[Expr], outs: Sequence[SSAValue]
    ) -> tuple[tix.KernelOp, Builder]:
        kernel = build.insert(tix.KernelOp(list(map(self.host.write, [*self.rows, *extents])), outs))
        name_axes(kernel)
        return kernel, build.at_end(kernel.block)

    def _sorted_runs(self, tensors: Sequence[SSAValue], runs: Expr, run: int) -> list[SSAValue]:
        kernel, build = self._kernel(
            self.host.prologue.before(self.op), [runs, Expr.of(run)], self._outs(runs * run)
        )
        # Each item is read once for each other one, so it must be stored, however cheap it looks.
        UNFUSED.set(kernel, run > _LANES)
        *row, number, offset = kernel.axes
        start = IndexWriter(self.analysis, build)(self.analysis.expr(number) * run)

        def read(where: Builder, within: SSAValue) -> Item:
            place = [*row, where.apply("addi", start, within)]
            return [where.insert(tix.LoadOp(tensor, place)).result for tensor in tensors]

        own = read(build, offset)
        count = build.insert(tix.ReduceOp([build.constant(run)], [build.constant(0, i32)]))
        name_axes(count)
        inner = build.at_end(count.block)
        is_ahead = self.items.precedes(inner, read(inner, count.axes[0]), own)
        finish_reduction(count, build, [inner.apply("extui", is_ahead, to=i32)], ["addi"])
        place = build.apply("addi", start, build.apply("index_cast", count.results[0], to=index))
        for value, out in zip(own, kernel.outs, strict=True):
            build.insert(tix.StoreOp(value, out, [*row, place]))
        return list(kernel.results)

    def _merged(self, tensors: Sequence[SSAValue], runs: Expr, run: int) -> list[SSAValue]:
        host, build = self.host, self.host.prologue.before(self.op)
        if runs.constant is None:
            last = host.prologue.apply(
                "index_cast", host.write(self.analysis.maximum(runs - 1, Expr.of(0))), to=i64
            )
            zeros = host.prologue.apply("index_cast", host.prologue.apply("ctlz", last), to=index)
            levels = host.prologue.apply("subi", build.constant(64), zeros)
        else:
            levels = build.constant((runs.constant - 1).bit_length())
        outs = self._outs(runs * run)
        loop = build.serial_loop(build.constant(0), levels, build.constant(1), tensors)
        level, *carried = loop.body.block.args
        inside = build.at_end(loop.body.block)
        width = inside.apply("shli", build.constant(run), level)
        steps = inside.apply("addi", level, build.constant(run.bit_length()))
        kernel, body = self._kernel(inside, [runs * (run // self.chunk)], outs)
        merge_chunk(body, self.items, kernel, carried, host.write(runs * run), width, steps, self.chunk)
        inside.end_scf(kernel.results)
        return list(loop.results)
