"""The knobs of a kernel that is scheduled for a GPU."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tix
from tilewright.dialects.common.schedules import GROUP, STAGES, UNROLL, WARPS, Setting
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.dialects.tile.reductions import DOT_LANES, least_depth
from tilewright.passes.analysis.nests import has_scatter, inner_loops
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.walks import functions, kernels, nested_ops
from tilewright.passes.edits.knobs import choose, number_of
from tilewright.passes.gpu.block_plan import BlockPlan
from tilewright.targets.gpu import MOST_WARPS

_LARGEST_BLOCK = 2**15
"""Larger blocks spill, and take Triton minutes to compile."""
_LARGEST_DOT_SIDE = 256


@dataclass(frozen=True)
class TuneGpu(ModulePass):
    """Adjusts the schedule of the kernels that `apply-tuning` has numbered, ahead of `tix-to-tile`.

    - `B0`, `B1`, ... and `warps`: as in the `configs` of the `tile.kernel`. This changes the rounding.
    - `rows`: the lanes of the kernel's last axis, where it has one lane.
    - `stages`, `unroll` and `group`: those attributes, where the kernel or its loops have them.
    """

    name = "tune-gpu"
    contract = Contract(Stage.TIX)
    changes_rounding = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            analysis = IndexAnalysis.for_function(function.body.block)
            for kernel in kernels(function):
                if number_of(kernel) is None or kernel.lanes is None:
                    continue
                warps = kernel.warps
                others = [n for n in (warps * 2, warps // 2, warps * 4, warps // 4) if 1 <= n <= MOST_WARPS]
                kernel.warps = choose(kernel, WARPS.name, warps, others)
                _tune_blocks(kernel, analysis)
                _tune_setting(kernel, STAGES, (2, 3, 4, 5))
                _tune_setting(kernel, UNROLL, (1, 2, 4, 8))
                _tune_setting(kernel, GROUP, (1, 4, 8))


def _tune_setting(kernel: tix.KernelOp, setting: Setting[int], values: tuple[int, ...]) -> None:
    if holders := [op for op in kernel.walk() if setting.is_on(op)]:
        default = max(map(setting.of, holders))
        if (chosen := choose(kernel, setting.name, default, values)) != default:
            for op in holders:
                setting.set(op, chosen)


def _largest_block(loop: tix.Loop) -> int:
    return math.prod(loop.lane_counts) * max(map(_largest_block, inner_loops(loop)), default=1)


def _tune_blocks(kernel: tix.KernelOp, analysis: IndexAnalysis) -> None:
    plan, loops = BlockPlan(kernel, analysis), [kernel, *nested_ops(kernel, tix.Loop)]
    longest: dict[SSAValue, float] = {
        a: analysis.expr(n).range[1] for loop in loops for a, n in zip(loop.axes, loop.extents, strict=True)
    }
    least = max((max(DOT_LANES, least_depth(pair[0].type)) for pair in plan.dots.values()), default=2)
    room = _LARGEST_BLOCK // _largest_block(kernel)

    def others(axis: SSAValue, size: int) -> list[int]:
        most = _LARGEST_DOT_SIDE if plan.dots else max(size, size * room)
        sizes = (size * 2, size // 2, size * 4, size // 4)
        return [n for n in sizes if least <= n <= most and (n < size or n // 2 < longest[axis])]

    first_axes = {dim: axis for axis, dim in reversed(plan.dim_of.items())}
    sizes = {
        dim: choose(kernel, dim, size, others(first_axes[dim], size)) for dim, size in plan.sizes.items()
    }
    lanes = {axis: sizes[dim] for axis, dim in plan.dim_of.items()}
    may_share = not plan.dots and not has_scatter(kernel)
    for axis in kernel.axes[-1:] if may_share else ():
        if axis not in lanes and axis not in plan.dependence.uniform:
            lanes[axis] = choose(kernel, "rows", 1, others(axis, 1))
    for loop in loops:
        loop.set_lanes([lanes.get(axis, n) for axis, n in zip(loop.axes, loop.lane_counts, strict=True)])
