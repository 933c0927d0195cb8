"""Reads the indices of a `tile.kernel` in terms of its grid, its loops and its ranges."""

from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, SSAValue

from tilewright.dialects import tile
from tilewright.dialects.common.scalar import definition, index, integer_of
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, depth_of, is_host
from tilewright.dialects.pallas import Axis
from tilewright.dialects.tile.types import dims_of


def block_size_of(value: SSAValue) -> str | None:
    return value.owner.size.data if isinstance(value.owner, tile.BlockSizeOp) else None


def kernel_of(value: SSAValue) -> tile.KernelOp | None:
    """The kernel whose program id `value` is."""
    parent = value.block.parent_op() if isinstance(value, BlockArgument) else None
    return parent if isinstance(parent, tile.KernelOp) else None


def loop_of(value: SSAValue) -> scf.ForOp | None:
    """The loop whose counter `value` is."""
    parent = value.block.parent_op() if isinstance(value, BlockArgument) and value.index == 0 else None
    return parent if isinstance(parent, scf.ForOp) else None


def grid_position(value: SSAValue) -> tuple[Axis, SSAValue] | None:
    """The axis and the extent, if `value` is a program id or the start of its tile."""
    function, arguments = definition(value)
    pairs = (arguments, arguments[::-1]) if function == "muli" else [(value,)]
    for program, *factor in pairs:
        if isinstance(program, BlockArgument) and (kernel := kernel_of(program)) is not None:
            extent, step = kernel.grid[program.index]
            if not factor or (step is not None and block_size_of(factor[0]) == step):
                return Axis(step if factor else None, program.index), extent
    return None


def steps_by(start: SSAValue, block: str) -> SSAValue | None:
    """The loop's bound, if `start` counts from 0 in steps of the block size."""
    loop = loop_of(start)
    regular = loop is not None and integer_of(loop.lb) == 0 and block_size_of(loop.step) == block
    return loop.ub if loop is not None and regular else None


class Position(NamedTuple):
    """A scalar or a range whose active lanes lie below a size that the host knows."""

    value: SSAValue
    axis: Axis
    size: Expr


class PositionAnalysis(IndexAnalysis):
    """Takes each position for a variable. A block is read as the expression for any active lane."""

    def position(self, value: SSAValue) -> Position | None:
        if value.type == index and isinstance(value, BlockArgument) and (kernel := kernel_of(value)):
            extent, step = kernel.grid[value.index]
            lanes, *others = {c.sizes[step] if step else 1 for c in kernel.configurations}
            count = self.ceildiv(self.expr(extent), lanes)
            return None if others else Position(value, Axis(None, value.index), count)
        if value.type == index and (found := grid_position(value)) is not None:
            return Position(value, found[0], self.expr(found[1]))
        if value.type == index and (loop := loop_of(value)) is not None:
            valid = self.nonnegative(self.expr(loop.lb)) and is_host(self.expr(loop.ub))
            return Position(value, Axis(), self.expr(loop.ub)) if valid else None
        if not isinstance(op := value.owner, tile.RangeOp) or not is_host(size := self.expr(op.stop)):
            return None
        (block,) = dims_of(value.type)
        if (found := grid_position(op.start)) is not None:
            valid = found[0].block == block and self.expr(found[1]) == size
            return Position(value, found[0], size) if valid else None
        bound = steps_by(op.start, block)
        valid = integer_of(op.start) == 0 or (bound is not None and self.expr(bound) == size)
        return Position(value, Axis(block), size) if valid else None

    def _read(self, value: SSAValue) -> Expr:
        if (position := self.position(value)) is None:
            return super()._read(value)
        most = max(0, position.size.range[1] - 1)
        return self.variable(value, 0, most, depth_of(value), below=position.size)
