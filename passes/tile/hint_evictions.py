"""Cache hints for rows that a kernel streams through more than once."""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tile
from tilewright.dialects.common.scalar import integer_of
from tilewright.dialects.common.schedules import UNROLL
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import backward_slice, inputs_of, nested_ops, ops_in


@dataclass(frozen=True)
class HintEvictions(ModulePass):
    """Asks the cache to keep what a later loop of the same program reads again, and then to drop it.

    - `for { load x }; for { load x }` => `for { load x evict last }; for { load x evict first }`
    - The stores in the loops of such a kernel => `evict first`, so that they do not displace those rows.

    Data that every program reads, such as a weight, is left to the cache.
    """

    name = "hint-evictions"
    contract = Contract(Stage.TILE)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in tile.kernels_in(op):
            readers: dict[SSAValue, list[list[tile.Load]]] = defaultdict(list)
            for loop in filter(_stays_a_loop, ops_in(kernel.body.block, scf.ForOp)):
                loads = [load for load in nested_ops(loop, tile.Load) if _is_private(load, loop, kernel)]
                for source in dict.fromkeys(load.source for load in loads):
                    readers[source].append([load for load in loads if load.source is source])
            repeated = [passes for passes in readers.values() if len(passes) > 1]
            for passes in repeated:
                for loads in passes:
                    for load in loads:
                        load.evict = StringAttr("first" if loads is passes[-1] else "last")
            for loop in ops_in(kernel.body.block, scf.ForOp) if repeated else ():
                for store in nested_ops(loop, tile.Store):
                    store.evict = None if store.atomic else StringAttr("first")


def _stays_a_loop(loop: scf.ForOp) -> bool:
    """Once loops are unrolled, Triton loads only once what they share, unless the hints differ."""
    kernel, step, stop = tile.enclosing_kernel(loop), loop.step.owner, integer_of(loop.ub)
    assert kernel is not None
    lanes = kernel.configurations[0].sizes[step.size.data] if isinstance(step, tile.BlockSizeOp) else 1
    return stop is None or stop > UNROLL.of(loop) * lanes


def _is_private(load: tile.Load, loop: scf.ForOp, kernel: tile.KernelOp) -> bool:
    values = set(load.indices)
    for block in (loop.body.block, kernel.body.block):
        values.update(value for op in backward_slice(values, block) for value in inputs_of(op))
    return not values.isdisjoint(kernel.program_ids)
