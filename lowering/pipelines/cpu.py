"""The passes that `lower` runs for a CPU, after the ones that all targets share."""

from xdsl.passes import ModulePass

from tilewright.lowering.pipelines.lower import Lower
from tilewright.lowering.tix_to_vec import TixToVec
from tilewright.passes.common.bufferize import Bufferize
from tilewright.passes.common.cse import CSE
from tilewright.passes.common.hoist import Hoist
from tilewright.passes.common.merge_loops import MergeLoops
from tilewright.passes.common.online_reductions import OnlineReductions
from tilewright.passes.common.plan_memory import PlanMemory
from tilewright.passes.common.share_moments import ShareMoments
from tilewright.passes.common.share_rows import ShareRows
from tilewright.passes.common.skip_masked import SkipMasked
from tilewright.passes.cpu.batch_rows import BatchRows
from tilewright.passes.cpu.block_chains import BlockChains
from tilewright.passes.cpu.block_contractions import BlockContractions
from tilewright.passes.cpu.cache_rows import CacheRows
from tilewright.passes.cpu.locate_extrema import LocateExtrema
from tilewright.passes.cpu.peel_borders import PeelBorders
from tilewright.passes.cpu.prefetch_rows import PrefetchRows
from tilewright.passes.cpu.relax_softmax import RelaxSoftmax
from tilewright.passes.cpu.schedule import ScheduleCpu
from tilewright.passes.cpu.split_ranges import SplitRanges
from tilewright.passes.cpu.tabulate_columns import TabulateColumns
from tilewright.passes.cpu.unroll_short_axes import UnrollShortAxes
from tilewright.passes.vec.legalize_simd import LegalizeSimd
from tilewright.passes.vec.place_buffers import PlaceBuffers


def passes(options: Lower) -> tuple[ModulePass, ...]:
    """Takes fused `tix` on tensors to the `vec` IR that the C++ emitter prints."""
    target, simdlen = options.target, options.simdlen
    return (
        ShareMoments(),
        CSE(),
        MergeLoops(),
        ShareRows("cpu"),
        RelaxSoftmax(),
        TabulateColumns(),
        LocateExtrema(),
        OnlineReductions(target),
        SkipMasked("cpu"),
        Bufferize(),
        BlockChains(target, simdlen),
        BlockContractions(target, simdlen),
        UnrollShortAxes(target, simdlen),
        CacheRows(),
        BatchRows(target, simdlen),
        ScheduleCpu(target, simdlen),
        PeelBorders(target, simdlen),
        SplitRanges(),
        PrefetchRows(),
        Hoist(),
        TixToVec(),
        CSE(),
        LegalizeSimd(target, simdlen),
        CSE(),
        PlaceBuffers(),
        PlanMemory(arena=True),
    )
