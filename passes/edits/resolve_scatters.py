"""Rewrites scatters into ones that a GPU can make with atomics, or else in turn."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import IntegerType, TensorType, i32, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import bit_width, element_type, is_float, signed_range
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter, is_host
from tilewright.passes.analysis.axis_dependence import AxisDependence
from tilewright.passes.analysis.collisions import independent_axes
from tilewright.passes.analysis.nests import extents_by_axis
from tilewright.passes.analysis.scatter_conflicts import (
    colliding_axes,
    loops_around,
    scatters_to,
    takes_turns,
)
from tilewright.passes.analysis.walks import ancestors, kernels, nested_ops
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.loops import add_outputs, keep_axes, name_axes, new_tensor
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone, erase

_PRODUCTS = ("mulf", "muli")


def resolve_scatters(function: FuncOp) -> None:
    """Leaves only scatters that are atomic, or whose colliding axes are all inside one program."""
    if not (pending := [op for op in nested_ops(function, tix.ScatterOp) if takes_turns(op)]):
        return
    analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
    for scatter in pending:
        if scatter.parent is None or not colliding_axes(scatter):
            continue
        kernel = tix.enclosing_kernel(scatter)
        assert kernel is not None
        if scatter.combiner is None and _never_collides(scatter, kernel, analysis):
            builder.before(scatter).insert(tix.StoreOp(scatter.value, scatter.target, scatter.indices))
            erase(scatter)
        elif scatter.combiner is None and not effects_of(kernel).writes:
            _elect_winners(scatter, kernel, analysis, builder)
        elif scatter.combiner not in (None, *_PRODUCTS) and isinstance(scatter.target.type, TensorType):
            _scatter_keys(scatter, kernel, analysis, builder)
    remove_dead_code(function.body.block)
    for kernel in kernels(function):
        serial = filter(takes_turns, nested_ops(kernel, tix.ScatterOp))
        colliding = {axis for scatter in serial for axis in colliding_axes(scatter)}
        keep_axes(kernel, [axis.index for axis in kernel.axes if axis not in colliding], analysis, builder)


def _never_collides(scatter: tix.ScatterOp, kernel: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    return loops_around(scatter) == [kernel] and len(independent_axes(kernel, analysis)) == len(kernel.axes)


def _elect_winners(
    scatter: tix.ScatterOp, kernel: tix.KernelOp, analysis: IndexAnalysis, builder: Builder
) -> None:
    """A first run finds the last iteration that names each element, and in a second only that one stores."""
    colliding, loops = colliding_axes(scatter), loops_around(scatter)
    extents = extents_by_axis(loops, analysis)
    if not all(is_host(extent) for extent in extents.values()):
        return
    # Whole rows win or lose together, along an axis that is one index and decides nothing else.
    dependence, indices = AxisDependence(kernel), list(scatter.indices)
    conditions = [op.operands[0] for op in ancestors(scatter) if op.name == "scf.if"]
    whole = [
        axis
        for k, axis in enumerate(indices)
        if axis in extents and axis not in dependence.of([*indices[:k], *indices[k + 1 :], *conditions])
    ]
    kept = [k for k, position in enumerate(indices) if position not in whole]
    build = builder.before(scatter)
    number = Expr.of(0)
    for axis in colliding:
        number = number * extents[axis] + analysis.expr(axis)
    type_ = i32 if product(extents[axis] for axis in colliding).range[1] < 2**31 else i64
    mine = build.apply("index_cast", IndexWriter(analysis, build)(number), to=type_)

    host = builder.before(kernel)
    write = IndexWriter(analysis, host)
    sizes = analysis.sizes(scatter.target)
    nobody = filled(new_tensor(mine, [sizes[k] for k in kept], write), -1, analysis, host)
    once = {axis: write(analysis.minimum(extents[axis], Expr.of(1))) for axis in whole}
    copies: ValueMap = {}
    (first,) = clone([kernel], host, copies)
    assert isinstance(first, tix.KernelOp)
    (twin,) = scatters_to(copies[scatter.target], first)
    for old, new in zip(loops, loops_around(twin), strict=True):
        for position, axis in enumerate(old.axes):
            new.operands[position] = once.get(axis, new.operands[position])
    first = add_outputs(first, [nobody], builder)
    vote = tix.ScatterOp(copies[mine], first.outs[-1], [twin.indices[k] for k in kept], "maxsi")
    builder.before(twin).insert(vote)
    erase(twin)

    winner = build.insert(tix.LoadOp(first.results[-1], [indices[k] for k in kept])).result
    branch = build.branch(build.apply("cmpi.eq", winner, mine), [])
    build.at_end(branch.true_region.block).insert(tix.StoreOp(scatter.value, scatter.target, indices))
    for region in branch.regions:
        build.at_end(region.block).end_scf()
    erase(scatter)


def filled(empty: SSAValue, number: int, analysis: IndexAnalysis, build: Builder) -> SSAValue:
    return generate(empty, lambda *_: build.constant(number, element_type(empty.type)), analysis, build)


def generate(
    empty: SSAValue,
    element: Callable[[Builder, Sequence[SSAValue]], SSAValue],
    analysis: IndexAnalysis,
    build: Builder,
) -> SSAValue:
    """A tensor in the place of `empty`, from a kernel that computes each element from its indices."""
    write = IndexWriter(analysis, build)
    kernel = build.insert(tix.KernelOp([write(size) for size in analysis.sizes(empty)], [empty]))
    name_axes(kernel)
    inside = build.at_end(kernel.block)
    inside.insert(tix.StoreOp(element(inside, kernel.axes), kernel.outs[0], kernel.axes))
    return kernel.results[0]


def _scatter_keys(
    scatter: tix.ScatterOp, kernel: tix.KernelOp, analysis: IndexAnalysis, builder: Builder
) -> None:
    """Turns the target into integers that have an atomic, scatters into those, and turns them back."""
    keys, target = _Keys(scatter.combiner or "", scatter.value.type), scatter.target
    position, sizes = list[SSAValue](kernel.outs).index(target), analysis.sizes(target)
    destination, host = kernel.destinations[position], builder.before(kernel)
    write = IndexWriter(analysis, host)
    empty, decoded = (new_tensor(like, sizes, write) for like in (host.constant(0, keys.type), scatter.value))
    encoded = generate(
        empty, lambda b, at: keys.encode(b, b.insert(tix.LoadOp(destination, at)).result), analysis, host
    )
    kernel = add_outputs(kernel, [encoded], builder)
    for old in scatters_to(target, kernel):
        build = builder.before(old)
        build.insert(
            tix.ScatterOp(keys.encode(build, old.value), kernel.outs[-1], old.indices, keys.combiner)
        )
        erase(old)
    result = generate(
        decoded,
        lambda b, at: keys.decode(b, b.insert(tix.LoadOp(kernel.results[-1], at)).result),
        analysis,
        builder.after(kernel),
    )
    kernel.results[position].replace_all_uses_with(result)


class _Keys:
    """Signed integers of 32 or 64 bits that combine as the values they stand for do."""

    def __init__(self, combiner: str, element: Attribute) -> None:
        self.element = element
        self.bits = IntegerType(bit_width(element)) if is_float(element) else element
        self.type = self.bits if bit_width(element) >= 32 else i32
        self.unsigned = combiner.endswith("ui")
        self.combiner = f"{combiner[:3]}si" if combiner.startswith(("max", "min")) else combiner
        self.nan_is_greatest = combiner in ("maximumf", "minnumf")

    def _ordered(self, build: Builder, bits: SSAValue) -> SSAValue:
        """Its own inverse."""
        least, most = signed_range(self.bits)
        if self.unsigned:
            return build.apply("xori", bits, build.constant(least, self.bits))
        if not is_float(self.element):
            return bits
        negative = build.apply("cmpi.slt", bits, build.constant(0, self.bits))
        return build.apply(
            "select", negative, build.apply("xori", bits, build.constant(most, self.bits)), bits
        )

    def encode(self, build: Builder, value: SSAValue) -> SSAValue:
        key = self._ordered(
            build, build.apply("bitcast", value, to=self.bits) if is_float(value.type) else value
        )
        if is_float(value.type):
            # Both ends of the range decode to a NaN.
            extreme = build.constant(signed_range(self.bits)[self.nan_is_greatest], self.bits)
            key = build.apply("select", build.apply("cmpf.uno", value, value), extreme, key)
        return key if bit_width(key.type) >= 32 else build.apply("extsi", key, to=self.type)

    def decode(self, build: Builder, key: SSAValue) -> SSAValue:
        narrow = bit_width(self.bits) < 32
        bits = self._ordered(build, build.apply("trunci", key, to=self.bits) if narrow else key)
        return build.apply("bitcast", bits, to=self.element) if is_float(self.element) else bits
