"""Block sizes and warps for GPU kernels, from how their accesses move through memory."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from tilewright.diagnostics import error_at
from tilewright.dialects import tix
from tilewright.dialects.common.schedules import PINNED
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.passes.analysis.nests import is_scheduled
from tilewright.passes.analysis.stages import Contract, Stage
from tilewright.passes.analysis.targeted import GpuPass
from tilewright.passes.analysis.walks import functions, kernels
from tilewright.passes.edits.exact_casts import skip_exact_roundings
from tilewright.passes.edits.pins import follow_pin
from tilewright.passes.edits.resolve_scatters import resolve_scatters
from tilewright.passes.edits.rewriting import builder_for
from tilewright.passes.edits.tidying import tidy
from tilewright.passes.edits.unrolling import unroll_packed_terms
from tilewright.passes.gpu.schedule.guess import Guess
from tilewright.passes.gpu.schedule.search import Search, can_search
from tilewright.passes.gpu.split_scans import split_scans
from tilewright.targets.gpu import Gpu

_MOST_PINNED = 2**16


@dataclass(frozen=True)
class ScheduleGPU(GpuPass):
    """Sets the `lanes` of every loop, and the `warps` of every kernel, that has no schedule yet.

    What is `pinned` is followed, and the rest is as in the first guess.

    A first guess gives lanes to the axis along which most bytes lie side by side:

    - If it is a kernel axis => a tile of a few vectors per thread, square if accesses disagree (a transpose).
      Long reductions below it step down a narrow strip of columns, and short ones and windows are unrolled.
    - If it is a nested axis => the whole row when that fits in registers, and otherwise long steps.
    - Tiles shrink while there are too few programs to fill a GPU. No block takes more than 64 KiB.

    Unless that already runs at the speed of memory, a cost model scores other lanes and warps. It counts
    instructions, cache lines, sectors, shuffles and resident warps.

    - `kernel(i, j < 3, k < 49)` => `kernel(i, jk < 147)` or `kernel(ijk)`, where that is cheaper.
    - `kernel(k < 1000003)` => `kernel(c) { if block c is whole { for j {...} } else { for j {...} } }`
    - The last 2 to 8 terms of a reduction => written out, if they are parts of one element, as 4 bits are.
    - A few long scans => the totals of chunks, a scan of those, and then each chunk from its start.

    Scatters that have no atomic are rewritten first, so that their results do not depend on timing:

    - The last iteration wins => a kernel that elects it with `maxsi`, and a store that only it makes.
    - Float and unsigned extrema, and narrow integers => an atomic on integer keys, between two conversions.
    - Products, and whatever is left => the axes along which updates may collide run in turn in one program.

    Options:
    - `target`: a GPU, as for `lower`.
    """

    name = "schedule-gpu"
    contract = Contract(Stage.TIX)
    target: str = "cuda"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        gpu = self.gpu()
        for function in functions(op):
            resolve_scatters(function)
            split_scans(function, gpu)
            for kernel in filter(PINNED.is_on, kernels(function)):
                _follow_pin(kernel, function, gpu)
            if not (pending := [kernel for kernel in kernels(function) if not is_scheduled(kernel)]):
                continue
            analysis = IndexAnalysis.for_function(function.body.block)
            builder = builder_for(function)
            tidy(function, [kernel for kernel in pending if unroll_packed_terms(kernel, analysis, builder)])
            for kernel in pending:
                skip_exact_roundings(kernel)
                guess = Guess(kernel, gpu, analysis)
                guess.run()
                if can_search(kernel, analysis):
                    better = Search(kernel, guess.uniform, guess.most_lanes, gpu, analysis).best()
                    if better is not None:
                        better.apply(kernel, analysis)


def _follow_pin(kernel: tix.KernelOp, function: FuncOp, gpu: Gpu) -> None:
    analysis = IndexAnalysis.for_function(function.body.block)
    pin = follow_pin(kernel, analysis, builder_for(function), in_blocks=True)
    Guess(kernel, gpu, analysis, pin.lanes).run()
    if (count := math.prod(pin.lanes.get(axis, 1) for axis in pin.points.axes)) > _MOST_PINNED:
        raise error_at(kernel, f"cannot pin a block of {count} lanes on a GPU: the most is {_MOST_PINNED}")
    kernel.warps = pin.warps or kernel.warps
