"""The block shapes and the integer width that a TPU accepts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, i32, i64
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import pallas, tile
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common import syntax
from tilewright.dialects.common.buffers import is_buffer, shape_of
from tilewright.dialects.common.scalar import (
    bit_width,
    element_type,
    function_of,
    index,
    integer_of,
    signed_range,
)
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, depth_of
from tilewright.dialects.pallas import UNIT
from tilewright.dialects.tile.builder import functions_with_kernels
from tilewright.dialects.tile.types import MAX_LANES, Configuration, dims_of
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import inputs_of, is_inside, terminator
from tilewright.passes.tpu.tile_positions import PositionAnalysis, block_size_of, grid_position, loop_of
from tilewright.targets.tpu import LANES, SUBLANES

_SIZE_LIMITS = (30, 29, 28)
"""The powers of two that may be asked of the sizes that a kernel uses, for it to compute in 32 bits."""


@dataclass(frozen=True)
class LegalizeTPU(ModulePass):
    """Aligns the blocks that each `pallas.ref` maps to its last two axes, and finds 32-bit kernels.

    The last axis takes multiples of 128 and the one before it multiples of 8, unless the block is the whole
    axis. A lone axis takes 512 bytes. A block that no reference maps there is unconstrained.

    - A block that is too small => a larger one, if the kernel's results cannot depend on its size.
    - A scalar index among the last two => an `order` that moves its axis ahead of them.
    - A block that may not grow => an `order` with axes of size 1 behind it.
    - Every `index` and `i64` fits in 32 bits while sizes stay below 2^30, or 2^28 at least => the attribute
      `narrow`, and a check of those sizes on the host.

    Runs after `form-block-specs` and ahead of `infer-masks`.
    """

    name = "legalize-tpu"
    contract = Contract(Stage.TILE)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function, kernels in functions_with_kernels(op):
            analysis = PositionAnalysis()
            analysis.learn_preconditions(function.body.block)
            builder = Builder.ahead_of(kernels[0])
            for kernel in kernels:
                _align(kernel, analysis)
                if not kernel.is_narrow:
                    _narrow(kernel, analysis, builder.before(kernel))


def _alignments(rank: int, element: Attribute) -> list[int]:
    """What the last axes of a block of this rank must be multiples of."""
    bits = bit_width(element)
    return [LANES * (32 // bits if bits in (8, 16) else 1)] if rank == 1 else [SUBLANES, LANES]


def _align(kernel: tile.KernelOp, analysis: PositionAnalysis) -> None:
    refs = [ref for ref in pallas.refs_of(kernel) if ref.access.data != "elements"]
    for ref in refs:
        if ref.order is None:
            _move_scalars_ahead(ref, kernel)
        for block, least in _misaligned(ref, kernel):
            if _may_grow(kernel, block, analysis):
                _grow(kernel, block, least)
    for ref in refs:
        while _misaligned(ref, kernel):
            ref.order = syntax.integers([*ref.layout, UNIT])


def _move_scalars_ahead(ref: pallas.RefOp, kernel: tile.KernelOp) -> None:
    accesses = [access for access in pallas.accesses_in(kernel) if access.buffer is ref.result]
    ranges = [axis for axis in ref.layout if all(dims_of(access.indices[axis].type) for access in accesses)]
    if not ref.layout or not set(ref.layout[-2:]) <= set(ranges):
        scalars = [axis for axis in ref.layout if axis not in ranges]
        ref.order = syntax.integers([*scalars, *[UNIT] * (2 - len(ranges)), *ranges])


def _misaligned(ref: pallas.RefOp, kernel: tile.KernelOp) -> list[tuple[str, int]]:
    """The blocks on the last two axes that are too small in some configuration, with the least they need."""
    found, shape = [], shape_of(ref.source.type)
    for axis, least in zip(ref.layout[-2:], _alignments(len(ref.layout), ref.source.type), strict=True):
        if axis != UNIT and (block := ref.axes[axis].block) is not None:
            sizes = (configuration.sizes[block] for configuration in kernel.configurations)
            if any(size < least and size != shape[axis] for size in sizes):
                found.append((block, least))
    return found


def _grow(kernel: tile.KernelOp, block: str, least: int) -> None:
    """Does nothing if a block would then have too many lanes."""
    grown = [
        Configuration({**c.sizes, block: max(c.sizes[block], least)}, c.warps) for c in kernel.configurations
    ]
    shapes = {dims_of(result.type) for op in kernel.walk() for result in op.results}
    if all(math.prod(c.sizes[dim] for dim in dims) <= MAX_LANES for c in grown for dims in shapes):
        kernel.set_configurations(grown)


def _may_grow(kernel: tile.KernelOp, block: str, analysis: PositionAnalysis) -> bool:
    """Whether the block size only says how ranges are cut into steps, which no result shows."""
    starts: list[SSAValue] = []
    along = [
        op for op in kernel.walk() if isinstance(op, tile.Merging | tile.LastOp) and op.dim.data == block
    ]
    for op in kernel.walk():
        if isinstance(op, tile.RangeOp | tile.LanesOp) and dims_of(op.result.type) == (block,):
            position, size = analysis.position(op.result), min(c.sizes[block] for c in kernel.configurations)
            if position is None or (integer_of(op.operands[0]) == 0 and position.size.range[1] > size):
                return False
        elif isinstance(op, tile.DotOp) and op.dim == block and not _is_padded(op.operands[:2], block):
            return False
    scaled: list[SSAValue] = [r for op in kernel.walk() for r in op.results if block_size_of(r) == block]
    scaled += [p for p, (_, step) in zip(kernel.program_ids, kernel.grid, strict=True) if step == block]
    for use in (use for value in scaled for use in value.uses):
        if isinstance(user := use.operation, scf.ForOp) and use.index == 2:
            starts.append(user.body.block.args[0])
        elif function_of(user) == "muli" and grid_position(user.results[0]) is not None:
            starts.append(user.results[0])
        else:
            return False
    uses = [use for start in starts for use in start.uses]
    if not all(isinstance(use.operation, tile.RangeOp) and use.index == 0 for use in uses):
        return False
    if not all(dims_of(use.operation.results[0].type) == (block,) for use in uses):
        return False
    # A scan that takes several steps must hand its last lane on.
    carries = all(map(loop_of, starts)) and bool(starts) == any(isinstance(op, tile.LastOp) for op in along)
    return all(_is_padded(op.operands, block) if isinstance(op, tile.ReduceOp) else carries for op in along)


def _is_padded(values: Iterable[SSAValue], block: str) -> bool:
    """Whether lanes along `block` reach these values only through pads, and from one program alone."""
    pending, seen, padded = list(values), set[SSAValue](), False
    while pending:
        if (value := pending.pop()) in seen or block not in dims_of(value.type):
            continue
        seen.add(value)
        op = value.owner
        if isinstance(op, tile.PadOp) and any(dims_of(lanes.type) == (block,) for lanes in op.ranges):
            own = [lanes.owner for lanes in op.ranges if dims_of(lanes.type) == (block,)]
            if any(isinstance(lanes, Operation) and grid_position(lanes.operands[0]) for lanes in own):
                return False
            padded = True
        elif isinstance(op, tile.RangeOp):
            return False
        elif isinstance(value, OpResult):
            yielding = () if isinstance(op, tile.Merging) else value.op.regions
            pending += [*value.op.operands, *(terminator(r.block).operands[value.index] for r in yielding)]
    return padded


class _Bounds(IndexAnalysis):
    """The range of each integer in any lane of a kernel, given that the host's lie within `limit`."""

    def __init__(self, kernel: tile.KernelOp, host: IndexAnalysis, limit: int) -> None:
        super().__init__()
        self.kernel, self.host, self.limit = kernel, host, limit

    def _inputs(self, value: SSAValue) -> list[SSAValue]:
        return list(super()._inputs(value)) if is_inside(value, self.kernel) else []

    def _read(self, value: SSAValue) -> Expr:
        if integer_of(value) is not None:
            return super()._read(value)
        if not is_inside(value, self.kernel):
            low, high = self.host.expr(value).range
            low = max(low, 0 if self.host.nonnegative(self.host.expr(value)) else -self.limit)
            return self.variable(value, low, max(low, min(high, self.limit)))
        op, depth = value.owner, depth_of(value)
        if (found := grid_position(value)) is not None:
            return self.variable(value, 0, max(0, self.expr(found[1]).range[1]), depth)
        if isinstance(op, tile.BlockSizeOp):
            return self.variable(value, 1, self._largest(op.size.data), depth)
        if isinstance(op, tile.LanesOp | tile.RangeOp):
            lanes = self.variable(value, 0, self._largest(dims_of(value.type)[0]), depth)
            return lanes + self.expr(op.start) if isinstance(op, tile.RangeOp) else lanes
        if isinstance(op, tile.CheckOp | tile.BroadcastOp):
            return self.expr(op.operands[0])
        if isinstance(op, tile.GuardOp) and isinstance(value, OpResult):
            return self.expr(terminator(op.body.block).operands[value.index])
        return super()._read(value)

    def _largest(self, block: str) -> int:
        return max(configuration.sizes[block] for configuration in self.kernel.configurations)


def _is_long(value: SSAValue) -> bool:
    return element_type(value.type) in (index, i64)


def _narrow(kernel: tile.KernelOp, host: IndexAnalysis, build: Builder) -> None:
    captured = [value for value in inputs_of(kernel) if _is_long(value)]
    if any(is_buffer(value.type) for value in captured):
        return
    ops = list(kernel.body.walk())
    # These two read all 64 bits.
    if any(function_of(op) in ("uitofp", "bitcast") and _is_long(op.operands[0]) for op in ops):
        return
    values = [*captured, *(result for op in ops for result in op.results)]
    values += [a for op in (kernel, *ops) for region in op.regions for b in region.blocks for a in b.args]
    for power in _SIZE_LIMITS:
        bounds, (least, most) = _Bounds(kernel, host, 2**power), signed_range(i32)
        ranges = (bounds.expr(value).range for value in values if _is_long(value))
        if all(least <= low and high <= most for low, high in ranges):
            kernel.is_narrow = True
            for value in captured:
                _require_within(value, power, host, build)
            return


def _require_within(value: SSAValue, power: int, host: IndexAnalysis, build: Builder) -> None:
    low, high = host.expr(value).range
    if integer_of(value) is None and max(-low, high) > 2**power:
        magnitude = value if host.nonnegative(host.expr(value)) else build.apply("absi", value)
        fits = build.apply("cmpi.sle", magnitude, build.constant(2**power, value.type))
        build.require(fits, f"a size exceeds 2^{power}, the most that this kernel's 32-bit indices allow")
