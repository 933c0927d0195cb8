"""Scans in place of the windows that exporters write for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32, i64
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.building.merges import IDEMPOTENT, combiner_of, identity_of, prefix_of
from tilewright.dialects.common.scalar import constant_of, function_of, index, is_half
from tilewright.dialects.index.algebra import Atom, Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter, is_host
from tilewright.passes.analysis.nests import has_scatter, inner_loops, unscheduled_functions
from tilewright.passes.analysis.plain import plain_kernels
from tilewright.passes.analysis.producers import as_producer
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.strides import dependents
from tilewright.passes.analysis.walks import is_inside, terminator
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.folding import is_same_number
from tilewright.passes.edits.loops import scan_along
from tilewright.passes.edits.rewriting import ValueMap, builder_for, clone_block, replace

Point = Mapping[Atom, Expr]
_MOST_STEPS = 200
"""How many values are followed in search of the padding."""


@dataclass(frozen=True)
class FormScans(ModulePass):
    """Turns a sliding window that only ever drops padding into a scan. Changes the rounding of sums.

    This is how JAX exports `cumsum`, `cumprod`, `cummax` and `cummin`. It runs before `fuse`.

    - `kernel(j < n) { reduce k < n { p[j + k] } }` => `scan j { prefix p[j + n - 1] }`, if the first `n - 1`
      elements of `p` are one value. If the last `n - 1` are, the scan runs backwards.
    - Padding that is not neutral is merged in as often as the window holds it. Products and exclusive ors
      with such padding stay windows.
    """

    name = "form-scans"
    contract = Contract(Stage.TENSORS, brings_source_ops=True)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_functions(op):
            analysis, builder = IndexAnalysis.for_function(function.body.block), builder_for(function)
            for kernel in plain_kernels(function, analysis):
                window = _as_window(kernel, analysis)
                if window is not None and not _form_scan(window, False, analysis, builder):
                    _form_scan(window, True, analysis, builder)
            remove_dead_code(function.body.block)


@dataclass
class _Window:
    """A reduction whose terms depend on its own axis and on `axis` only through their sum."""

    kernel: tix.KernelOp
    reduce: tix.ReduceOp
    axis: int
    combiners: list[str]


def _as_window(kernel: tix.KernelOp, analysis: IndexAnalysis) -> _Window | None:
    reduce, *others = inner_loops(kernel) or [kernel]
    if others or not isinstance(reduce, tix.ReduceOp) or reduce.parent is not kernel.block:
        return None
    if len(reduce.axes) != 1 or not is_host(width := analysis.expr(reduce.extents[0])) or has_scatter(kernel):
        return None
    combiners = [combiner_of(reduce.merge.block, k) for k in range(len(reduce.results))]
    if None in combiners or any(constant_of(identity) is None for identity in reduce.identities):
        return None
    for axis, extent in zip(kernel.axes, kernel.extents, strict=True):
        if analysis.nonnegative(width - analysis.expr(extent)) and _slides(reduce, axis, kernel, analysis):
            return _Window(kernel, reduce, axis.index, cast(list[str], combiners))
    return None


def _slides(reduce: tix.ReduceOp, axis: SSAValue, kernel: tix.KernelOp, analysis: IndexAnalysis) -> bool:
    j, k = analysis.expr(axis).atom, analysis.expr(reduce.axes[0]).atom
    if j is None or k is None:
        return False
    varying, along_sum = dependents(axis, kernel), {j: Expr.of(j) + Expr.of(k), k: Expr.of(0)}
    moves = False
    for op in reduce.block.ops:
        if isinstance(op, tix.LoadOp) and not is_inside(op.source, kernel):
            for position in map(analysis.expr, op.indices):
                plain = all(not a.depth or a is k or a.source in kernel.axes for a in position.variables)
                if not plain or analysis.substitute(position, along_sum) != position:
                    return False
                moves |= k in position.variables
        elif function_of(op) is None and op.name not in ("tix.yield", "arith.constant"):
            return False
    # Apart from the elements loaded, nothing that changes along either axis may reach the terms.
    computing = [
        op for op in reduce.block.ops if not isinstance(op, tix.LoadOp) and index not in op.result_types
    ]
    inputs = [value for op in computing for value in op.operands]
    return moves and not any(v.type == index or (v in varying and not is_inside(v, reduce)) for v in inputs)


def _form_scan(window: _Window, reverse: bool, analysis: IndexAnalysis, builder: Builder) -> bool:
    kernel, reduce, build = window.kernel, window.reduce, builder.before(window.reduce)
    j, length = analysis.expr(kernel.axes[window.axis]), analysis.expr(kernel.extents[window.axis])
    k, width = analysis.expr(reduce.axes[0]), analysis.expr(reduce.extents[0])
    padding = _Padding(j + k - length if reverse else width - 2 - j - k, analysis, build)
    parts = []
    for term, combiner, identity in zip(
        terminator(reduce.block).operands, window.combiners, reduce.identities, strict=True
    ):
        pad = padding.value_of(term, {})
        if pad is None or not _can_repeat(pad, combiner, identity):
            return False
        parts.append((combiner, identity, pad))
    scan = scan_along(kernel, window.axis, reverse, analysis, builder)
    build, results = builder.before(reduce), []
    write = IndexWriter(analysis, build)
    newest: ValueMap = {reduce.axes[0]: write(0 if reverse else width - 1)}
    pads = write(width - 1 - analysis.expr(scan.axis))
    for term, (combiner, identity, pad) in zip(clone_block(reduce.block, build, newest), parts, strict=True):
        # A sum's identity may be +0, which turns a total of -0 into +0.
        total = build.apply(combiner, prefix_of(build, scan, term, combiner), identity)
        neutral = _is_neutral(pad, combiner, identity)
        results.append(total if neutral else _padded(build, combiner, total, pad, pads))
    replace(reduce, results)
    return True


def _is_neutral(pad: SSAValue, combiner: str, identity: SSAValue) -> bool:
    number, neutrals = constant_of(pad), (identity_of(combiner, pad.type), constant_of(identity))
    return number is not None and any(is_same_number(number, neutral, pad.type) for neutral in neutrals)


def _can_repeat(pad: SSAValue, combiner: str, identity: SSAValue) -> bool:
    return combiner in IDEMPOTENT or combiner in ("addf", "addi") or _is_neutral(pad, combiner, identity)


def _padded(build: Builder, combiner: str, total: SSAValue, pad: SSAValue, count: SSAValue) -> SSAValue:
    """`total` merged with `count` copies of `pad`."""
    if combiner == "addi":
        pad = build.apply("muli", pad, build.apply("index_cast", count, to=pad.type))
    elif combiner == "addf" and constant_of(pad) != 0:
        # A half type cannot count that far.
        wide = build.apply("extf", pad, to=f32) if is_half(pad.type) else pad
        times = build.apply("sitofp", build.apply("index_cast", count, to=i64), to=wide.type)
        copies = build.apply("mulf", wide, times)
        pad = build.apply("narrow", copies, to=pad.type) if is_half(pad.type) else copies
    some = build.apply("cmpi.sgt", count, build.constant(0))
    return build.apply("select", some, build.apply(combiner, total, pad), total)


class _Padding:
    """Follows a value through the kernels that make it, to see if it is the same wherever `zone >= 0`."""

    def __init__(self, zone: Expr, analysis: IndexAnalysis, build: Builder) -> None:
        self.zone = zone
        self.analysis = analysis
        self.build = build
        self.steps = 0

    def value_of(self, value: SSAValue, point: Point) -> SSAValue | None:
        """That value, computed at the builder. `point` gives the axes of the kernel that holds `value`."""
        self.steps += 1
        op = value.owner
        if not isinstance(op, Operation):
            return value if (owner := op.parent_op()) is not None and owner.name == "func.func" else None
        if (number := constant_of(value)) is not None:
            return self.build.constant(number, value.type)
        if tix.enclosing_kernel(op) is None:
            return value
        if self.steps > _MOST_STEPS:
            return None
        if isinstance(op, tix.LoadOp):
            return self._element(op, [self._at(self.analysis.expr(v), point) for v in op.indices])
        if op.name == "scf.if":
            side = next((side for side in (0, 1) if self._never(op.operands[0], bool(side), point)), None)
            yielded = () if side is None else terminator(op.regions[side].block).operands
            return self.value_of(yielded[cast(OpResult, value).index], point) if yielded else None
        if (function := function_of(op)) is None:
            return None
        arguments = [self.value_of(operand, point) for operand in op.operands]
        if any(argument is None for argument in arguments):
            return None
        return self.build.apply(function, *cast(list[SSAValue], arguments), to=value.type)

    def _at(self, value: Expr, point: Point) -> Expr:
        return self.analysis.substitute(value, point)

    def _never(self, condition: SSAValue, outcome: bool, point: Point) -> bool:
        facts = self.analysis.facts_from(condition, outcome)
        return any(self.analysis.nonnegative(-self._at(fact, point) - 1, [self.zone]) for fact in facts)

    def _element(self, load: tix.LoadOp, indices: Sequence[Expr]) -> SSAValue | None:
        source = load.source
        owner, value = source.owner, None
        if isinstance(owner, tix.KernelOp) and (producer := as_producer(owner, self.analysis)) is not None:
            point = {
                atom: indices[dimension]
                for axis, dimension in producer.dimensions.items()
                for atom in self.analysis.expr(axis).atoms()
            }
            value = self.value_of(producer.values[cast(OpResult, source).index], point)
        return self.build.insert(tix.LoadOp(source, [])).result if value is None and not indices else value
