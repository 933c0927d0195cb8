"""Configurations for kernels whose rows have a length that is known only at run time."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tile
from tilewright.dialects.common.scalar import byte_width, constant_of
from tilewright.dialects.common.schedules import DEFAULT_WARPS
from tilewright.dialects.tile.builder import TileBuilder
from tilewright.dialects.tile.reductions import DOT_LANES
from tilewright.dialects.tile.types import Configuration, dims_of
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import is_inside, nested_ops, ops_in
from tilewright.passes.edits.rewriting import ValueMap, clone, clone_block, move, replace
from tilewright.passes.tile.configurations import with_configurations
from tilewright.targets.gpu import MOST_WARPS

_LENGTHS = [2**power for power in range(3, 14)]
"""Of the blocks along a row."""
_LANES_PER_WARP = 512
_NARROW_DOT = 32


@dataclass(frozen=True)
class FitBlocks(ModulePass):
    """Lets a launch trade a kernel's widest block size against that of its rows, to suit the row's length.

    - `configs [(B0 = 2, B1 = 1024)]`, where `B1` steps through `%n`
      => `configs [(B0 = 256, B1 = 8), (B0 = 128, B1 = 16), ..., (B0 = 2, B1 = 1024), ...] fit B1 to %n`
    - Several loops over that row => `if 0 < %n <= B1 { their first steps } else { the loops }`, so that
      `cse` keeps a row that fits in registers.

    - A `tile.dot` whose number of rows is `%n` => configurations with 16, 32, ... rows, and `fit B0 to %n`.

    A row that a program loops over also gets larger blocks. Runs ahead of `infer-masks`, which then proves
    its masks for every configuration.
    """

    name = "fit-blocks"
    contract = Contract(Stage.TILE)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in tile.kernels_in(op):
            masked = any(isinstance(inner, tile.LanesOp | tile.DescriptorAccess) for inner in kernel.walk())
            if len(kernel.configurations) == 1 and not masked:
                (_fit_dots if nested_ops(kernel, tile.DotOp) else _fit)(kernel)


def _fit(kernel: tile.KernelOp) -> None:
    (base,), ranges = kernel.configurations, nested_ops(kernel, tile.RangeOp)
    stepped = {dims_of(r.result.type)[0] for r in ranges if constant_of(r.start) is None}
    stepped -= {dims_of(r.result.type)[0] for r in ranges if constant_of(r.start) is not None}
    steps = [step for _, step in kernel.grid if step in stepped]
    if not steps or (widest := max(base.sizes, key=base.sizes.__getitem__)) not in stepped:
        return
    extent = next(r.stop for r in ranges if dims_of(r.result.type) == (widest,))
    partner = next((step for step in reversed(steps) if step != widest), None)
    if partner is None or constant_of(extent) is not None or is_inside(extent, kernel):
        return
    area, whole = base.sizes[widest] * base.sizes[partner], math.prod(base.sizes.values())
    lengths = [size for size in _LENGTHS if size <= area]
    if widest not in steps and area == whole:
        lengths += [size for size in (2 * area, 4 * area) if size <= _LENGTHS[-1]]
    elif base.sizes[widest] in lengths:
        lengths = lengths[: lengths.index(base.sizes[widest]) + 1]
    choices = [
        Configuration(
            {**base.sizes, widest: size, partner: max(1, area // size)},
            base.warps if size <= area else min(MOST_WARPS, max(base.warps, size // _LANES_PER_WARP)),
        )
        for size in lengths
    ]
    if len(choices) > 1:
        _add_path_without_loops(with_configurations(kernel, choices, (widest, extent)), widest, extent)


def _fit_dots(kernel: tile.KernelOp) -> None:
    (base,), dims = kernel.configurations, dims_of(nested_ops(kernel, tile.DotOp)[0].result.type)
    dynamic = [(step, extent) for extent, step in kernel.grid if step in dims and constant_of(extent) is None]
    if not dynamic or (size := dynamic[0][0]) is None or base.sizes[size] == DOT_LANES:
        return
    # Few rows make few programs, unless they also have few columns each.
    narrow = {step: min(base.sizes[step], _NARROW_DOT) for _, step in kernel.grid if step and step in dims}
    stepped = {
        dims_of(r.result.type)[0] for r in nested_ops(kernel, tile.RangeOp) if constant_of(r.start) is None
    }
    depths = {dot.dim for dot in nested_ops(kernel, tile.DotOp)} & stepped
    choices = []
    for rows in (rows for shift in range(4) if (rows := DOT_LANES << shift) < base.sizes[size]):
        sizes = {**base.sizes, **narrow, size: rows}
        # The shared memory that a smaller tile frees goes to longer steps along the sum.
        freed = sum(base.sizes[dim] for dim in dims) // sum(sizes[dim] for dim in dims)
        freed = min(freed, _bytes_loaded(kernel, base.sizes, depths) // _bytes_loaded(kernel, sizes, depths))
        sizes.update({dim: sizes[dim] * (4 if freed >= 4 else 2 if freed >= 2 else 1) for dim in depths})
        choices.append(Configuration(sizes, min(base.warps, DEFAULT_WARPS)))
    with_configurations(kernel, [*choices, base], (size, dynamic[0][1]))


def _bytes_loaded(kernel: tile.KernelOp, sizes: Mapping[str, int], depths: Set[str]) -> int:
    """By one step of each sum, and at least 1."""
    loads = (load for load in nested_ops(kernel, tile.Load) if not depths.isdisjoint(load.dims))
    return (
        sum(byte_width(load.result.type) * math.prod(sizes[dim] for dim in load.dims) for load in loads) or 1
    )


def _add_path_without_loops(kernel: tile.KernelOp, size: str, extent: SSAValue) -> None:
    def steps_through_row(loop: scf.ForOp) -> bool:
        by_size = isinstance(step := loop.step.owner, tile.BlockSizeOp) and step.size.data == size
        return by_size and loop.ub is extent and constant_of(loop.lb) == 0

    if sum(map(steps_through_row, ops_in(kernel.body.block, scf.ForOp))) < 2:
        return
    body = list(kernel.body.block.ops)
    build = TileBuilder.ahead_of(kernel).at_end(kernel.body.block)
    last = build.apply("subi", extent, build.constant(1))
    branch = build.branch(build.apply("cmpi.ult", last, build.insert(tile.BlockSizeOp(size)).result), [])
    fits, otherwise = (build.at_end(region.block) for region in branch.regions)
    for op in clone(body, fits, {}):
        if isinstance(op, scf.ForOp) and steps_through_row(op):
            first: ValueMap = dict(zip(op.body.block.args, [op.lb, *op.iter_args], strict=True))
            replace(op, clone_block(op.body.block, build.before(op), first))
    for access in branch.walk():
        if isinstance(access, tile.Load | tile.Store):
            access.evict = None
    move(body, otherwise)
    fits.end_scf()
    otherwise.end_scf()
