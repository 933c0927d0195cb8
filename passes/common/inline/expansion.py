"""Refuses calls that would expand beyond the limits, before any is inlined. Each level can double the ops."""

from graphlib import CycleError, TopologicalSorter

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from tilewright.diagnostics import error_at
from tilewright.dialects.common.limits import MAX_DEPTH, MAX_OPS
from tilewright.dialects.common.nodes import walk
from tilewright.entry_points import functions_of


def check_expansion(module: ModuleOp) -> None:
    functions = functions_of(module)
    callees = {
        name: [op.callee.root_reference.data for op in walk(function) if isinstance(op, CallOp)]
        for name, function in functions.items()
    }
    if not any(callees.values()):
        return
    try:
        order = list(TopologicalSorter(callees).static_order())
    except CycleError as error:
        callee, caller = error.args[1][:2]
        calls = (op for op in walk(functions[caller]) if isinstance(op, CallOp))
        call = next(op for op in calls if op.callee.root_reference.data == callee)
        raise error_at(call, f"cannot inline @{callee}: recursion is not supported") from None
    measures: dict[str, tuple[int, int]] = {}
    for name in order:
        if name in functions:
            measures[name] = _measure(functions[name], measures)


def _measure(function: FuncOp, measures: dict[str, tuple[int, int]]) -> tuple[int, int]:
    """The number of ops and the depth of regions that the function has once its calls are inlined."""
    count = deepest = 0
    depths: dict[Operation | None, int] = {}
    for op in walk(function):
        depth = depths[op] = depths.get(op.parent_op(), -1) + 1
        if isinstance(op, CallOp):
            ops, levels = measures.get(op.callee.root_reference.data, (0, 1))
            count, depth = count + ops, depth + levels - 1
        count, deepest = count + 1, max(deepest, depth)
        if count > MAX_OPS:
            raise error_at(op, f"with its calls inlined, this function has more than {MAX_OPS:,} ops")
        if depth > MAX_DEPTH:
            raise error_at(op, f"with calls inlined, regions are nested more than {MAX_DEPTH} deep")
    return count, deepest
