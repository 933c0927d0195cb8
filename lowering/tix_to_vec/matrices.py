"""Recognises the loop that a `vec.matmul` stands for."""

from xdsl.ir import SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.common.aliases import may_be_same
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import byte_width, definition, integer_of
from tilewright.dialects.index.algebra import Expr
from tilewright.lowering.tix_to_vec.scope import Scope
from tilewright.passes.analysis.contractions import factors_of
from tilewright.passes.analysis.nests import accesses, inner_loops
from tilewright.passes.analysis.strides import dependents, stride_along
from tilewright.passes.analysis.walks import is_inside
from tilewright.passes.vec.expand import uniform_constant


def as_matmul(scope: Scope, loop: tix.Loop) -> vec.MatmulOp | None:
    """For `for i, j { target[i, j] (+)= reduce s, k { left[i, s, k] * right[s, j, k] } }`."""
    inner, used = inner_loops(loop), accesses(loop)
    if len(loop.axes) != 2 or len(inner) != 1 or len(used) not in (3, 4) or effects_of(loop).may_fail:
        return None
    (reduce,), store, columns = inner, used[-1], integer_of(loop.extents[1])
    if not isinstance(reduce, tix.ReduceOp) or not isinstance(store, tix.StoreOp) or len(reduce.axes) != 2:
        return None
    if (
        store.parent is not loop.block
        or columns not in vec.MATMUL_COLUMNS
        or any(is_inside(x, loop) for x in reduce.extents)
    ):
        return None
    widened = [definition(factor) for factor in factors_of(reduce) or ()]
    loads = [operands[0].owner for name, operands in widened if name in ("extf", "extsi")]
    if (
        loads != used[:2]
        or uniform_constant(reduce.identities[0]) != 0
        or any(may_be_same(store.target, x.buffer) for x in used[:2])
    ):
        return None
    analysis, (left, right), group = scope.analysis, used[:2], 4 // byte_width(used[0].buffer.type)
    offsets = [analysis.offset(x.buffer, x.indices) for x in used]
    if (
        not vec.has_matmul(*(x.buffer for x in (left, right, store)))
        or integer_of(reduce.extents[1]) != group
    ):
        return None
    if len(used) == 4:
        name, terms = definition(store.value)
        is_sum = name in ("addf", "addi") and {*terms} == {*reduce.results, *used[2].results}
        if not is_sum or used[2].buffer is not store.target or offsets[2] != offsets[3]:
            return None
    elif store.value is not reduce.results[0]:
        return None
    axes, places = [*loop.axes, *reduce.axes], list[tuple[SSAValue, Expr, Expr]]()
    expected = {left: [None, 0, group, 1], right: [0, group, None, 1], store: [None, 1, 0, 0]}
    for access, wanted in expected.items():
        start, free = offsets[used.index(access)], Expr.of(0)
        for axis, step in zip(axes, wanted, strict=True):
            stride = stride_along(start, axis, dependents(axis, loop), analysis)
            if stride is None or (step is not None and stride != step and analysis.expr(axis) != 0):
                return None
            start, free = start - stride * analysis.expr(axis), stride if step is None else free
        sources = (atom.source for value in (start, free) for atom in value.variables)
        if any(isinstance(x, SSAValue) and is_inside(x, loop) for x in (*sources, access.buffer)):
            return None
        places.append((access.buffer, start, free))
    operands = [x for buffer, *numbers in places for x in (scope[buffer], *map(scope.first_lane, numbers))]
    return vec.MatmulOp(
        [*operands, scope[loop.extents[0]], scope[reduce.extents[0]]], columns, len(used) == 4
    )
