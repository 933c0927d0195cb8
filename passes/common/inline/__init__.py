"""Inlines calls, so that fusion sees each entry point whole."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.nodes import walk
from tilewright.entry_points import functions_of, shared_functions
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.common.inline.expansion import check_expansion
from tilewright.passes.edits.rewriting import ValueMap, clone, erase, replace

Call = CallOp | tix.CallOp


@dataclass(frozen=True)
class Inline(ModulePass):
    """Replaces each `func.call` by the body of its callee. A private function that was called goes.

    Options:
    - `layers`: also replaces each `tix.call`, which undoes `share-layers`.
    """

    name = "inline"
    contract = Contract(Stage.ANY, brings_source_ops=True)
    layers: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (calls := self._calls_in(op)):
            return
        check_expansion(op)
        by_name = functions_of(op)
        callees = [_callee(call, by_name) for call in calls]
        private = {f for f in callees if f.sym_visibility and f.sym_visibility.data == "private"}
        # From the top down, so that no body is copied into a function that is about to go.
        pending = [call for f in by_name.values() if f not in private for call in self._calls_in(f)]
        while pending:
            call = pending.pop()
            pending += [
                inner for copy in _expand(call, _callee(call, by_name)) for inner in self._calls_in(copy)
            ]
        for function in private - set(shared_functions(op).values()):
            erase(function)

    def _calls_in(self, root: Operation) -> list[Call]:
        kinds = (CallOp, tix.CallOp) if self.layers else CallOp
        return [op for op in walk(root) if isinstance(op, kinds)]


def _callee(call: Call, by_name: dict[str, FuncOp]) -> FuncOp:
    name = call.callee.root_reference.data
    callee = by_name.get(name)
    if callee is None or len(callee.body.blocks) != 1:
        raise error_at(call, f"cannot inline @{name}: expected a function with a body of one block")
    return callee


def _expand(call: Call, callee: FuncOp) -> list[Operation]:
    *ops, returned = callee.body.block.ops
    passed = call.passed_to(callee) if isinstance(call, tix.CallOp) else call.arguments
    mapping = ValueMap(zip(callee.args, passed, strict=True))
    if isinstance(call, tix.CallOp) and not call.results:
        mapping.update(zip(returned.operands, call.destinations, strict=True))
        ops = [op for op in ops if not (op.results and op.results[0] in mapping)]
    copies = clone(ops, Builder.ahead_of(call), mapping)
    replace(call, [mapping.get(value, value) for value in returned.operands] if call.results else [])
    return copies
