"""Inlines calls, so that fusion sees each entry point whole."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp

from tilewright.diagnostics import error_at
from tilewright.dialects.builder import Builder
from tilewright.passes.rewriting import clone_block, erase, nested_ops, replace


def inline_calls(module: ModuleOp) -> None:
    """Afterwards no call remains, nor any private function that was called."""
    by_name = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}
    called: dict[FuncOp, None] = {}
    finished: set[FuncOp] = set()
    for root in by_name.values():
        path = [root]
        while path:
            calls = [(call, _callee(call, by_name, path)) for call in nested_ops(path[-1], CallOp)]
            if waiting := next((callee for _, callee in calls if callee not in finished), None):
                path.append(waiting)
                continue
            for call, callee in calls:
                called[callee] = None
                arguments = dict(zip(callee.body.block.args, call.operands, strict=True))
                replace(call, clone_block(callee.body.block, Builder.ahead_of(call), dict(arguments.items())))
            finished.add(path.pop())
    for function in called:
        if function.sym_visibility is not None and function.sym_visibility.data == "private":
            erase(function)


def _callee(call: CallOp, by_name: dict[str, FuncOp], path: list[FuncOp]) -> FuncOp:
    name = call.callee.root_reference.data
    callee = by_name.get(name)
    if callee is None or len(callee.body.blocks) != 1:
        raise error_at(call, f"cannot inline @{name}: expected a function with a body of one block")
    if callee in path:
        raise error_at(call, f"cannot inline @{name}: recursion is not supported")
    return callee
