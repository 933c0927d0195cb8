"""Questions about nests of `tix` loops."""

import math
from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.control import first_source
from tilewright.dialects.common.donation import is_donated
from tilewright.dialects.common.nodes import blocks_of, walk
from tilewright.dialects.common.schedules import PINNED
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import TYPICAL_SIZE, IndexAnalysis
from tilewright.passes.analysis.walks import ancestors, functions, kernels, nested_ops


def extents_of(loop: tix.Loop, analysis: IndexAnalysis) -> list[Expr]:
    return [analysis.expr(extent) for extent in loop.extents]


def iterations(loop: tix.Loop, analysis: IndexAnalysis) -> int:
    """An estimate of how many points the loop's own domain has."""
    extents = extents_of(loop, analysis)
    # A typical chunk of a typical size would lie past its end.
    return math.prod(max(0, n if (n := analysis.estimate(x)) > 0 else _whole_chunk(x)) for x in extents)


def _whole_chunk(extent: Expr) -> int:
    return int(min(extent.range[1], TYPICAL_SIZE))


def work_of(loop: tix.Loop, analysis: IndexAnalysis) -> int:
    """An estimate of how many innermost iterations one run of the loop makes."""
    return iterations(loop, analysis) * max(1, sum(work_of(inner, analysis) for inner in inner_loops(loop)))


def inner_loops(op: Operation) -> list[tix.Loop]:
    """The outermost `tix` loops within `op`."""
    found: list[tix.Loop] = []
    for child in (child for block in blocks_of(op) for child in block.ops):
        found += [child] if isinstance(child, tix.Loop) else inner_loops(child) if child.regions else []
    return found


def accesses(op: Operation) -> list[tix.Access]:
    return [nested for nested in walk(op) if isinstance(nested, tix.Access)]


def has_scatter(op: Operation) -> bool:
    return any(isinstance(nested, tix.ScatterOp) for nested in walk(op))


def keeps_order(loop: tix.Loop) -> bool:
    """Whether the order of the loop's axes decides which iteration of a scatter wins."""
    return any(scatter.combiner is None for scatter in nested_ops(loop, tix.ScatterOp))


def is_local(buffer: SSAValue) -> bool:
    """Whether a kernel allocates it, for one iteration."""
    return isinstance(buffer.owner, tix.AllocOp) and tix.enclosing_kernel(buffer.owner) is not None


def guards_of(op: Operation, analysis: IndexAnalysis) -> list[Expr]:
    """Expressions that are at least 0 wherever `op` runs."""
    facts: list[Expr] = []
    for outer in ancestors(op):
        if outer.name == "scf.if":
            facts += analysis.facts_from(outer.operands[0], op.parent_region() is outer.regions[0])
        op = outer
    return facts


def has_reduction(op: Operation) -> bool:
    return any(isinstance(nested, tix.ReduceOp) or nested.name == "scf.for" for nested in walk(op))


def is_scheduled(root: tix.Loop) -> bool:
    """By a pass, or by its author."""
    return PINNED.is_on(root) or has_lanes(root)


def has_lanes(root: tix.Loop) -> bool:
    return any(loop.lanes is not None for loop in (root, *nested_ops(root, tix.Loop)))


def unscheduled_functions(module: ModuleOp) -> list[FuncOp]:
    """The functions whose kernels are still on tensors and have no lanes, and so may change shape."""
    return [
        function
        for function in functions(module)
        if any(kernel.results for kernel in kernels(function)) and not any(map(has_lanes, kernels(function)))
    ]


def computed_alike(first: SSAValue, second: SSAValue, first_loop: tix.Loop, second_loop: tix.Loop) -> bool:
    """Whether two values in loops on tensors are equal at the same point of the loops' domains."""
    pending = [(first, second)]
    seen: set[tuple[SSAValue, SSAValue]] = set(zip(first_loop.axes, second_loop.axes, strict=True))
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if not isinstance(a, OpResult) or not isinstance(b, OpResult) or a.op.regions:
            return False
        shapes = [(v.op.name, v.op.properties, v.type, v.index, len(v.op.operands)) for v in (a, b)]
        if shapes[0] != shapes[1] or isinstance(a.op, tix.EmptyOp):
            return False
        pending += zip(a.op.operands, b.op.operands, strict=True)
    return True


def is_carried(tensor: SSAValue) -> bool:
    """Whether it is donated or in the buffer of a loop or a branch, where a write costs less than a copy."""
    while isinstance(tensor, OpResult) and (destinations := getattr(tensor.op, "destinations", ())):
        tensor = destinations[tensor.index]
    return is_donated(tensor) or first_source(tensor) is not None


def extents_by_axis(loops: Iterable[tix.Loop], analysis: IndexAnalysis) -> dict[SSAValue, Expr]:
    return {axis: n for loop in loops for axis, n in zip(loop.axes, extents_of(loop, analysis), strict=True)}
