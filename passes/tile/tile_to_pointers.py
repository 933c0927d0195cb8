"""From structured accesses to pointers."""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.diagnostics import error_at
from tilewright.dialects import tile
from tilewright.dialects.common.schedules import SCATTERED
from tilewright.dialects.index.algebra import Expr, Monomial
from tilewright.dialects.index.analysis import IndexWriter, is_host
from tilewright.dialects.tile.builder import TileAnalysis, TileBuilder, functions_with_kernels
from tilewright.dialects.tile.types import Dims, dims_of, joint_dims
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.edits.dead_code import remove_dead_code
from tilewright.passes.edits.rewriting import replace


@dataclass(frozen=True)
class TileToPointers(ModulePass):
    """Flattens the indices of each access into offsets, one for each set of dimensions.

    - `tile.load %x[%a + %lanes0, %b + %lanes1]` with strides `(s, 1)`
      => `tile.pointer_load %x + (%a * s + %b) + (%lanes0 * s) + %lanes1`

    Only the scalar part then grows with the size of the buffer, so the blocks can be 32 bits wide. An access
    with no neighbouring elements along any of its dimensions is marked `scattered`.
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
    offset = analysis.offset(op.buffer, op.indices)
    for monomial, factor in offset.terms.items():
        sources = (variable.source for atom in monomial for variable in atom.variables)
        parts[joint_dims(source for source in sources if isinstance(source, SSAValue))][monomial] = factor
    write = IndexWriter(analysis, build)
    offsets = [write(Expr(parts[dims])) for dims in sorted(parts, key=lambda dims: (len(dims), dims))]
    new: tile.Load | tile.Store
    if isinstance(op, tile.StoreOp):
        new = build.insert(tile.PointerStoreOp(op.value, op.target, offsets, op.mask, op.evict, op.atomic))
    else:
        new = build.insert(tile.PointerLoadOp(op.source, offsets, op.result.type, op.mask, op.fill, op.evict))
        new.result.name_hint = op.result.name_hint
    SCATTERED.set(new, len(op.dims) > 1 and not _may_have_neighbours(offset, analysis))
    replace(op, new.results)


def _may_have_neighbours(offset: Expr, analysis: TileAnalysis) -> bool:
    """Whether each pair of lanes along some dimension is side by side in memory, at least for some sizes."""
    blocks = {
        v: v.source for v in offset.variables if isinstance(v.source, SSAValue) and dims_of(v.source.type)
    }
    owners = {v: v.source.owner for v in offset.variables if isinstance(v.source, SSAValue)}
    sizes = {v: Expr.of(int(v.high)) for v, owner in owners.items() if isinstance(owner, tile.BlockSizeOp)}
    # A loop over blocks starts each at an even position.
    sizes |= {v: Expr.of(v) * 2 for v, owner in owners.items() if _steps_by_blocks(owner)}
    for atom, block in blocks.items():
        if not isinstance(block.owner, tile.LanesOp):
            continue
        if any(x is not block and dims_of(block.type)[0] in dims_of(x.type) for x in blocks.values()):
            continue
        even, odd = (analysis.substitute(offset, sizes | {atom: Expr.of(atom) * 2 + step}) for step in (0, 1))
        if (step := odd - even) == 1 or (step.constant is None and is_host(step)):
            return True
    return False


def _steps_by_blocks(owner: object) -> bool:
    loop = owner.parent_op() if isinstance(owner, Block) else None
    return isinstance(loop, scf.ForOp) and isinstance(loop.step.owner, tile.BlockSizeOp)
