"""Cuts host code into the runs of kernels that fusion may reorder and combine."""

from typing import NamedTuple, cast

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.common.control import Control
from tilewright.dialects.common.nodes import ops_of
from tilewright.dialects.common.schedules import CHAIN
from tilewright.passes.analysis.nests import is_carried
from tilewright.passes.analysis.walks import host_blocks


class Run(NamedTuple):
    kernels: list[tix.KernelOp]
    end: Operation
    """They may all stand right ahead of this op."""
    overwritten: list[SSAValue]
    """What the last kernel updates in place. A read of it there, or later, would cost a whole copy."""


def runs_of(function: FuncOp) -> list[Run]:
    """A run ends at a loop, a branch, a call or a host read, and with an update in place."""
    runs = []
    for block in host_blocks(function.body.block):
        kernels: list[tix.KernelOp] = []
        for op in ops_of(block):
            if isinstance(op, tix.KernelOp) and not CHAIN.of(op):
                kernels.append(op)
                if overwritten := list(filter(is_carried, op.destinations)):
                    runs.append(Run(kernels, cast(Operation, op.next_op), overwritten))
                    kernels = []
            elif kernels and (
                isinstance(op, Control | tix.Invocation | tix.LoadOp | tix.KernelOp) or op.next_op is None
            ):
                runs.append(Run(kernels, op, []))
                kernels = []
    return runs
