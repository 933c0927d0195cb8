"""When a kernel may write a result over a tensor that it reads."""

from xdsl.ir import SSAValue

from tilewright.dialects import tix
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import inner_loops


def store_over(
    old: SSAValue, out: SSAValue, kernel: tix.KernelOp, analysis: IndexAnalysis
) -> tix.StoreOp | None:
    """The one store to `out`, if each iteration reads no element of `old` but the one that it stores.

    Later passes keep partial results of loops in `out`, so the kernel must have no loops.
    """
    store = out.get_user_of_unique_use()
    if not isinstance(store, tix.StoreOp) or store.parent is not kernel.block or inner_loops(kernel):
        return None
    place = list(map(analysis.expr, store.indices))
    readers = (use.operation for use in old.uses if kernel.is_ancestor(use.operation))
    is_own = (isinstance(op, tix.LoadOp) and list(map(analysis.expr, op.indices)) == place for op in readers)
    return store if all(is_own) else None
