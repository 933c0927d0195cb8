"""Scatter sums of floats that give the same bits in whichever order their updates land."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, TensorType, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.diagnostics import error_at
from tilewright.dialects import tile, tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import element_type, is_float
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter, is_host
from tilewright.passes.analysis.nests import extents_of
from tilewright.passes.analysis.scatter_conflicts import colliding_axes, loops_around, scatters_to
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import ancestors, functions, kernels, nested_ops
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import add_outputs, new_tensor
from tilewright.passes.edits.resolve_scatters import filled, generate
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone, erase
from tilewright.passes.gpu.fixed_point import FixedPoint

_REFUSAL = "cannot make this scatter sum deterministic"


@dataclass(frozen=True)
class StabilizeScatters(ModulePass):
    """Adds the updates of a float scatter as integers, whose sum has no order. Changes rounding.

    - `tix.scatter addf` => a kernel that finds the largest exponent among the updates of each element, one
      that adds them in 64-bit fixed point at that scale, and one that adds the total to the destination.
    - A float reduction in that kernel => made once and stored, so that both runs see the same updates.

    Updates that cannot collide stay. It is an error if the program is already on buffers.
    """

    name = "stabilize-scatters"
    contract = Contract(Stage.ANY)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for store in op.walk():
            if isinstance(store, tile.Store) and store.atomic is not None and store.atomic.data == "addf":
                raise error_at(store, f"{_REFUSAL}: it is already lowered to atomics")
        for function in functions(op):
            if pending := [kernel for kernel in kernels(function) if _racing_outputs(kernel)]:
                analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
                for kernel in pending:
                    _Rewrite(kernel, analysis, builder).run()
                remove_dead_code(function.body.block)


def _racing_outputs(kernel: tix.KernelOp) -> list[int]:
    """The positions of the results of which one element may get several float updates."""
    racing = set()
    for scatter in nested_ops(kernel, tix.ScatterOp):
        repeats = any(isinstance(op, scf.ForOp) for op in ancestors(scatter))
        collides = repeats or colliding_axes(scatter) or len(scatters_to(scatter.target, kernel)) > 1
        if scatter.combiner == "addf" and collides:
            if not isinstance(scatter.target.type, TensorType) or effects_of(kernel).writes:
                raise error_at(scatter, f"{_REFUSAL}: its kernel stores to memrefs")
            racing.add(list[SSAValue](kernel.outs).index(scatter.target))
    return sorted(racing)


def _reorderable(parent: Operation) -> list[Operation]:
    """The outermost ops whose results may round differently under another schedule."""

    def merges_floats(op: Operation) -> bool:
        return isinstance(op, tix.ReduceOp | tix.PrefixOp) and any(map(is_float, op.result_types))

    found = []
    for op in (op for region in parent.regions for block in region.blocks for op in block.ops):
        merging = isinstance(op, tix.ReduceOp | tix.PrefixOp | scf.ForOp) and any(
            map(merges_floats, op.walk())
        )
        found += [op] if merging and op.results else []
        found += _reorderable(op) if not merging or effects_of(op).writes else []
    return found


class _Rewrite:
    """`first` is a copy of the kernel that finds the exponents, and `second` is the kernel itself."""

    def __init__(self, kernel: tix.KernelOp, analysis: IndexAnalysis, builder: Builder) -> None:
        self.analysis, self.builder = analysis, builder
        self.copies: ValueMap = {}
        self.second = kernel
        self.first = cast(tix.KernelOp, clone([kernel], builder.before(kernel), self.copies)[0])

    def run(self) -> None:
        for position in _racing_outputs(self.second):
            self._sum_as_integers(position)
        for op in _reorderable(self.second):
            self._hand_over(op)

    def _new_tensor(self, type_: Attribute, sizes: list[Expr]) -> SSAValue:
        host = self.builder.before(self.first)
        return new_tensor(host.constant(0, type_), sizes, IndexWriter(self.analysis, host))

    def _zeros(self, type_: Attribute, sizes: list[Expr]) -> SSAValue:
        return filled(self._new_tensor(type_, sizes), 0, self.analysis, self.builder.before(self.first))

    def _hand_over(self, op: Operation) -> None:
        loops = [loop for loop in ancestors(op) if isinstance(loop, tix.Loop)][::-1]
        axes = [axis for loop in loops for axis in loop.axes]
        sizes = [extent for loop in loops for extent in extents_of(loop, self.analysis)]
        if not all(map(is_host, sizes)) or any(isinstance(loop, scf.ForOp) for loop in ancestors(op)):
            raise error_at(op, f"{_REFUSAL}: it shares an irregular loop with this reduction")
        for result in op.results:
            self.first = add_outputs(self.first, [self._new_tensor(result.type, sizes)], self.builder)
            copy = self.copies[result]
            store = tix.StoreOp(copy, self.first.outs[-1], [self.copies[axis] for axis in axes])
            self.builder.after(cast(Operation, copy.owner)).insert(store)
            load = self.builder.after(op).insert(tix.LoadOp(self.first.results[-1], axes))
            result.replace_all_uses_with(load.result)

    def _most_updates(self, target: SSAValue) -> Expr | None:
        """How many updates one element can get, if the host can tell."""
        analysis, total = self.analysis, Expr.of(0)
        for scatter in scatters_to(target, self.second):
            colliding = colliding_axes(scatter)
            pairs = (
                pair for loop in loops_around(scatter) for pair in zip(loop.axes, loop.extents, strict=True)
            )
            trips = [analysis.expr(extent) for axis, extent in pairs if axis in colliding]
            folds = (op for op in ancestors(scatter) if isinstance(op, scf.ForOp))
            trips += [analysis.expr(fold.ub) - analysis.expr(fold.lb) for fold in folds]
            if not all(map(is_host, trips)):
                return None
            total += product(analysis.maximum(count, Expr.of(0)) for count in trips)
        return total

    def _sum_as_integers(self, position: int) -> None:
        analysis, builder = self.analysis, self.builder
        target, destination = self.second.outs[position], self.second.destinations[position]
        element, sizes, most = element_type(target.type), analysis.sizes(target), self._most_updates(target)
        count = None if most is None else IndexWriter(analysis, builder.before(self.first))(most)
        format_ = FixedPoint(element, count)

        self.first = add_outputs(self.first, [self._zeros(i32, sizes)], builder)
        for scatter in scatters_to(self.copies[target], self.first):
            build = builder.before(scatter)
            key = format_.key(build, scatter.value)
            build.insert(tix.ScatterOp(key, self.first.outs[-1], scatter.indices, "maxsi"))
            erase(scatter)
        peaks = self.first.results[-1]

        self.second = add_outputs(
            self.second, [self._zeros(i64, sizes) for _ in range(format_.words)], builder
        )
        for scatter in scatters_to(target, self.second):
            build = builder.before(scatter)
            peak = build.insert(tix.LoadOp(peaks, scatter.indices)).result
            words = format_.encode(build, scatter.value, peak)
            for word, out in zip(words, self.second.outs[-format_.words :], strict=True):
                build.insert(tix.ScatterOp(word, out, scatter.indices, "addi"))
            erase(scatter)

        def total(build: Builder, at: Sequence[SSAValue]) -> SSAValue:
            tensors = destination, peaks, *self.second.results[-format_.words :]
            start, peak, *words = (build.insert(tix.LoadOp(tensor, at)).result for tensor in tensors)
            return format_.add_to(build, start, peak, words)

        result = generate(self._new_tensor(element, sizes), total, analysis, builder.after(self.second))
        self.second.results[position].replace_all_uses_with(result)
