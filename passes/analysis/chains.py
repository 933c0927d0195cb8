"""Kernels that compute the middle of a chain of products in tiles, and never store it.

The last two axes of such a kernel are its rows and its columns. Each reduction in its body runs along the
keys. Its term depends on a column only if it is a product, one of whose factors depends on no row.
"""

from collections.abc import Iterable

from xdsl.dialects import scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.scalar import definition, is_half
from tilewright.dialects.common.schedules import CHAIN
from tilewright.dialects.index.algebra import product
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.contractions import factors_of
from tilewright.passes.analysis.nests import accesses, extents_of, is_scheduled
from tilewright.passes.analysis.walks import inputs_of, is_inside, kernels, nested_ops, ops_in

LOWEST = -3.4028234663852886e38
"""The least finite f32."""
WIDEST = 256
"""The most terms of the first product, and columns of the second, that a tile holds."""


def chains(function: FuncOp) -> list[tix.KernelOp]:
    return [kernel for kernel in kernels(function) if CHAIN.of(kernel) and not is_scheduled(kernel)]


def tile_of(kernel: tix.KernelOp) -> tix.ForOp | None:
    """The loop over a block of rows and the columns, once `online-reductions` has made it."""
    loops = ops_in(kernel.block, tix.ForOp)
    return loops[0] if len(loops) == 1 and len(loops[0].axes) == 2 and key_loops(loops[0]) else None


def key_loops(tile: tix.ForOp) -> list[scf.ForOp]:
    return ops_in(tile.block, scf.ForOp)


def unwidened(value: SSAValue) -> SSAValue:
    function, arguments = definition(value)
    return arguments[0] if function == "extf" and is_half(arguments[0].type) else value


class Sources:
    """Which of some values within `root` each other one is computed from."""

    def __init__(self, root: Operation, watched: Iterable[SSAValue]) -> None:
        self._root = root
        self._found = {value: frozenset([value]) for value in watched}

    def __call__(self, value: SSAValue) -> frozenset[SSAValue]:
        found, pending = self._found, [value]
        while pending:
            if (current := pending[-1]) in found:
                pending.pop()
                continue
            owner = current.owner
            inputs = (
                inputs_of(owner) if isinstance(owner, Operation) and is_inside(current, self._root) else []
            )
            if missing := [needed for needed in inputs if needed not in found]:
                pending += missing
            else:
                found[current] = frozenset().union(*map(found.__getitem__, inputs))
        return found[value]


def require_chain(kernel: tix.KernelOp, analysis: IndexAnalysis) -> None:
    """For a kernel that has the mark, but may have been written by hand."""
    if (flaw := _flaw_of(kernel, analysis)) is not None:
        raise error_at(kernel, f"expected a chain to have {flaw}")


def _flaw_of(kernel: tix.KernelOp, analysis: IndexAnalysis) -> str | None:
    outer, effects = ops_in(kernel.block, tix.ReduceOp), effects_of(kernel)
    lengths = {tuple(extents_of(reduce, analysis)) for reduce in outer}
    if len(kernel.axes) < 2 or analysis.expr(kernel.extents[-1]).constant is None:
        return "rows and a fixed number of columns as its last axes"
    if (
        len(lengths) != 1
        or len(outer[0].axes) != 1
        or any(is_inside(x, kernel) for r in outer for x in r.operands)
    ):
        return "reductions along one common axis"
    stores = [access for access in accesses(kernel) if access.buffer in kernel.outs]
    if effects.may_fail or stores != ops_in(kernel.block, tix.StoreOp):
        return "no checks, and only plain stores to its results"
    firsts = [loop for loop in nested_ops(kernel, tix.Loop) if loop not in outer]
    sources = Sources(kernel, [*kernel.axes[-2:], *(reduce.axes[0] for reduce in outer)])
    row, column = kernel.axes[-2:]
    for first in firsts:
        factors = (
            factors_of(first) if isinstance(first, tix.ReduceOp) and first.parent_op() in outer else None
        )
        moving = [sources(x) for x in factors or () if sources(x) - {row}]
        depth = product(extents_of(first, analysis)).constant
        if len(moving) != 1 or moving[0] & {row, column} or len(first.axes) != 1 or not depth:
            return "only products of a row's factor and a key's in its reductions"
    for reduce in (r for r in outer if any(column in sources(x) for x in r.results)):
        wide = [sources(x) for x in factors_of(reduce) or () if column in sources(x)]
        if len(wide) != 1 or row in wide[0]:
            return "columns only in a factor that has no rows"
    return None if firsts else "a product in its reductions"
