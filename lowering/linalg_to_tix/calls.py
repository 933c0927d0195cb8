"""Inlines calls, so that fusion sees each entry point whole."""

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp

from tilewright.diagnostics import error_at
from tilewright.dialects.building.builder import Builder
from tilewright.passes.analysis.walks import nested_ops
from tilewright.passes.edits.rewriting import ValueMap, clone, erase, replace


def inline_calls(module: ModuleOp) -> None:
    """Afterwards no call remains, nor any private function that was called."""
    by_name = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}
    callees = {call: _callee(call, by_name) for call in nested_ops(module, CallOp)}
    _refuse_recursion(by_name.values(), callees)
    private = {f for f in callees.values() if f.sym_visibility and f.sym_visibility.data == "private"}
    # From the top down, so that no body is copied into a function that is about to go.
    pending = [call for f in by_name.values() if f not in private for call in nested_ops(f, CallOp)]
    while pending:
        call = pending.pop()
        body = _callee(call, by_name).body.block
        mapping = ValueMap(zip(body.args, call.operands, strict=True))
        *ops, returned = body.ops
        copies = clone(ops, Builder.ahead_of(call), mapping)
        replace(call, [mapping.get(value, value) for value in returned.operands])
        pending += [op for copy in copies for op in copy.walk() if isinstance(op, CallOp)]
    for function in private:
        erase(function)


def _callee(call: CallOp, by_name: dict[str, FuncOp]) -> FuncOp:
    name = call.callee.root_reference.data
    callee = by_name.get(name)
    if callee is None or len(callee.body.blocks) != 1:
        raise error_at(call, f"cannot inline @{name}: expected a function with a body of one block")
    return callee


def _refuse_recursion(functions: Iterable[FuncOp], callees: dict[CallOp, FuncOp]) -> None:
    finished: set[FuncOp] = set()
    for root in functions:
        path = {root: iter(nested_ops(root, CallOp))}
        while path:
            call = next(path[next(reversed(path))], None)
            if call is None:
                finished.add(path.popitem()[0])
            elif (callee := callees[call]) in path:
                raise error_at(call, f"cannot inline @{callee.sym_name.data}: recursion is not supported")
            elif callee not in finished:
                path[callee] = iter(nested_ops(callee, CallOp))
