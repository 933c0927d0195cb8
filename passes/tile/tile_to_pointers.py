"""From structured accesses to pointers."""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.diagnostics import error_at
from tilewright.dialects import tile
from tilewright.dialects.index.algebra import Expr, Monomial
from tilewright.dialects.index.analysis import IndexWriter
from tilewright.dialects.tile.builder import TileAnalysis, TileBuilder, functions_with_kernels
from tilewright.dialects.tile.types import Dims, joint_dims
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import replace


@dataclass(frozen=True)
class TileToPointers(ModulePass):
    """Flattens the indices of each access into offsets, one for each set of dimensions.

    - `tile.load %x[%a + %lanes0, %b + %lanes1]` with strides `(s, 1)`
      => `tile.pointer_load %x + (%a * s + %b) + (%lanes0 * s) + %lanes1`

    Only the scalar part then grows with the size of the buffer, so the blocks can be 32 bits wide.
    """

    name = "tile-to-pointers"
    contract = Contract(Stage.TILE, prerequisites=("infer-masks",))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function, kernels in functions_with_kernels(op):
            accesses = [a for k in kernels for a in k.walk() if isinstance(a, tile.LoadOp | tile.StoreOp)]
            if not accesses:
                continue
            analysis, builder = TileAnalysis(function), TileBuilder.ahead_of(kernels[0])
            for access in accesses:
                _flatten(access, analysis, builder.before(access))
            remove_dead_code(function.body.block)


def _flatten(op: tile.LoadOp | tile.StoreOp, analysis: TileAnalysis, build: TileBuilder) -> None:
    if isinstance(owner := op.buffer.owner, Operation) and owner.name.startswith("pallas."):
        raise error_at(owner, f"'{owner.name}' is already lowered for Pallas, which has no pointers")
    parts: dict[Dims, dict[Monomial, int]] = defaultdict(dict)
    for monomial, factor in analysis.offset(op.buffer, op.indices).terms.items():
        sources = (variable.source for atom in monomial for variable in atom.variables)
        parts[joint_dims(source for source in sources if isinstance(source, SSAValue))][monomial] = factor
    write = IndexWriter(analysis, build)
    offsets = [write(Expr(parts[dims])) for dims in sorted(parts, key=lambda dims: (len(dims), dims))]
    if isinstance(op, tile.StoreOp):
        replace(
            op,
            build.insert(
                tile.PointerStoreOp(op.value, op.target, offsets, op.mask, op.evict, op.atomic)
            ).results,
        )
        return
    load = build.insert(tile.PointerLoadOp(op.source, offsets, op.result.type, op.mask, op.fill, op.evict))
    load.result.name_hint = op.result.name_hint
    replace(op, load.results)
