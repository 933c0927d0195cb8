"""Puts the decomposition of a user's op in its place."""

from collections.abc import Callable, Sequence

from xdsl.ir import Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder, entry_block
from tilewright.dialects.common.custom import CustomOp
from tilewright.dialects.common.nodes import walk
from tilewright.passes.analysis.walks import kernels, nested_ops
from tilewright.passes.edits.rewriting import ValueMap, clone, replace

_DEEPEST = 32
IMPURE = "is not declared Pure, and has no decomposition: a kernel may repeat its ops, or skip them"


def decomposed(op: CustomOp, operands: Sequence[SSAValue], build: Builder, lack: str) -> SSAValue:
    """Its value for these scalars. `lack` ends the error for an op that has no decomposition."""
    if (function := op.decomposition()) is None:
        raise error_at(op, f"'{op.name}' {lack}")
    (kernel,), values = kernels(function), ValueMap()
    loads = [load for load in nested_ops(kernel, tix.LoadOp) if load.source in function.args]
    for load in loads:
        values[load.result] = operands[function.args.index(load.source)]
    *host, _ = (x for x in function.body.block.ops if x is not kernel and not isinstance(x, tix.EmptyOp))
    *inner, store = (x for x in kernel.block.ops if x not in loads)
    for ops, place in ((host, build.at_start(entry_block(build.block))), (inner, build)):
        for made in (x for copy in clone(ops, place, values) for x in walk(copy)):
            made.location = op.location
    return values[store.operands[0]]


def decompose_all(root: Operation, stays: Callable[[CustomOp], bool], lack: str) -> None:
    """Also those ops that decompositions bring."""
    for _ in range(_DEEPEST):
        if not (pending := [op for op in nested_ops(root, CustomOp) if not stays(op)]):
            return
        for op in pending:
            if tix.enclosing_kernel(op) is None:
                raise error_at(op, f"'{op.name}' must stand in a tix.kernel to be decomposed")
            replace(op, [decomposed(op, op.operands, Builder.ahead_of(op), lack)])
    raise error_at(pending[0], f"the decomposition of '{pending[0].name}' does not end")
