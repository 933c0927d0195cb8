"""Where descriptors pay: in large products on tensor cores, whose tiles may then grow."""

from xdsl.dialects import scf
from xdsl.ir import Operation

from tilewright.dialects import tile
from tilewright.dialects.common.scalar import element_type, integer_of, is_half
from tilewright.dialects.common.schedules import STAGES
from tilewright.dialects.index.algebra import Expr, product
from tilewright.dialects.index.analysis import IndexAnalysis, is_host
from tilewright.dialects.tile.types import Configuration, dims_of
from tilewright.passes.analysis.occupancy import wave
from tilewright.passes.analysis.walks import nested_ops
from tilewright.passes.tile.tma.plan import staged_loop
from tilewright.targets.gpu import Gpu

LEAST_WORK = 2**34
"""The multiplications of a product that runs for longer than the host takes to describe its operands."""
_TILE = 128
_MOST_CHUNKS = 32
_WIDE_WARPS = 8
_WIDE_LEAST_WAVES = 4
"""Of wide tiles, so that a last wave that is half empty costs little."""
_WIDE_LEAST_DEPTH = 2048
"""A wide tile has a multiprocessor to itself, so no other program hides its first loads and its epilogue."""


def work_of(kernel: tile.KernelOp, analysis: IndexAnalysis) -> Expr:
    """The multiplications of f16 and bf16 in the pipelined loops of a kernel, over all programs."""
    work, sizes = Expr.of(0), kernel.configurations[-1].sizes
    for dot in nested_ops(kernel, tile.DotOp):
        if (loop := staged_loop(dot)) is not None and integer_of(loop.step) == 1:
            work += _work_in_chunks(dot, kernel, analysis.expr(loop.ub), analysis)
            continue
        whole = set(dims_of(dot.result.type)) - {step for _, step in kernel.grid}
        results = _grid(kernel, analysis) * product(Expr.of(sizes[dim]) for dim in whole)
        work += results * _depth(dot, analysis)
    return work


def _work_in_chunks(dot: tile.DotOp, kernel: tile.KernelOp, chunks: Expr, analysis: IndexAnalysis) -> Expr:
    """In a chain. A number of chunks that depends on the program counts as its greatest."""
    if not is_half(element_type(dot.left.type)):
        return Expr.of(0)
    dims, sizes = {*dims_of(dot.left.type), *dims_of(dot.right.type)}, kernel.configurations[-1].sizes
    count = chunks if is_host(chunks) else Expr.of(int(min(chunks.range[1], _MOST_CHUNKS)))
    return _grid(kernel, analysis) * count * product(Expr.of(sizes[dim]) for dim in dims)


def _grid(kernel: tile.KernelOp, analysis: IndexAnalysis) -> Expr:
    return product(analysis.expr(extent) for extent, _ in kernel.grid)


def _depth(dot: tile.DotOp, analysis: IndexAnalysis) -> Expr:
    """The length of a pipelined sum of f16 or bf16 products, and 0 for any other."""
    if (loop := staged_loop(dot)) is None or not is_half(element_type(dot.left.type)):
        return Expr.of(0)
    return depth if is_host(depth := analysis.expr(loop.ub)) else Expr.of(0)


def load_further_ahead(kernel: tile.KernelOp, gpu: Gpu) -> None:
    """A chain that has two stages to fit any card gets three, if this one has half as much room again."""
    if 2 * gpu.descriptor_bytes >= 3 * gpu.shared_bytes:
        for loop in nested_ops(kernel, scf.ForOp):
            if integer_of(loop.step) == 1 and STAGES.of(loop) == 2:
                STAGES.set(loop, 3)


def is_factor(op: Operation) -> bool:
    """Whether `op` loads a matrix in a pipelined loop."""
    return isinstance(op, tile.Load) and len(op.dims) == 2 and staged_loop(op) is not None


def pays(access: Operation, wide: bool) -> bool:
    return is_factor(access) or (wide and isinstance(access, tile.Store) and len(access.dims) == 2)


def widened(kernel: tile.KernelOp, gpu: Gpu, analysis: IndexAnalysis) -> tile.KernelOp | None:
    """A copy with tiles twice as wide, for Hopper's shared memory, if that pays and masks are yet to come."""
    dots, (base, *others) = nested_ops(kernel, tile.DotOp), kernel.configurations
    if len(dots) != 1 or others or not nested_ops(kernel, tile.RangeOp):
        return None
    rows, columns = dims = dims_of(dots[0].result.type)
    extents = {step: analysis.expr(extent) for extent, step in kernel.grid}
    if any(base.sizes[dim] != _TILE or dim not in extents for dim in dims):
        return None
    large = _grid(kernel, analysis).range[0] >= _WIDE_LEAST_WAVES * wave(gpu) * 2 * _TILE**2
    if not large or _depth(dots[0], analysis).range[0] < _WIDE_LEAST_DEPTH:
        return None
    # The side that wastes the smaller share of its last tile.
    side = min((columns, rows), key=lambda dim: _waste(int(extents[dim].range[0])))
    if _waste(int(extents[side].range[0])) > 1 / 16:
        return None
    copy = kernel.clone()
    copy.set_configurations([Configuration({**base.sizes, side: 2 * _TILE}, _WIDE_WARPS)])
    return copy


def _waste(extent: int) -> float:
    """The share of lanes that wide tiles leave idle along one side, beyond those that narrow ones do."""
    return (-extent % (2 * _TILE) - -extent % _TILE) / extent
