"""Gives a tile kernel other configurations."""

from xdsl.ir import SSAValue

from tilewright.dialects import tile
from tilewright.dialects.common.schedules import copy_attributes
from tilewright.dialects.tile.types import Configuration
from tilewright.passes.analysis.walks import parent_block
from tilewright.passes.edits.rewriting import erase


def with_configurations(
    kernel: tile.KernelOp, choices: list[Configuration], fit: tuple[str, SSAValue] | None
) -> tile.KernelOp:
    fitted = tile.KernelOp(kernel.grid, choices, kernel.detach_region(kernel.body), fit)
    fitted.location = kernel.location
    copy_attributes(kernel, fitted)
    parent_block(kernel).insert_op_before(fitted, kernel)
    erase(kernel)
    return fitted
