"""Cleans up the kernels in which a pass has put constants for indices, and no others."""

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp

from tilewright.dialects import tix
from tilewright.passes.edits.duplicates import eliminate
from tilewright.passes.edits.folding import fold_within
from tilewright.passes.edits.indices import simplify_within


def tidy(function: FuncOp, kernels: Sequence[tix.KernelOp]) -> None:
    if kernels:
        simplify_within(function, kernels)
        fold_within(function, kernels)
    for kernel in kernels:
        eliminate(kernel.block)
