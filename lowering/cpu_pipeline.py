"""The passes that `lower` runs for a CPU, after the ones that all targets share."""

from xdsl.passes import ModulePass

from tilewright.lowering.schedule_cpu import ScheduleCpu
from tilewright.lowering.tix_to_vec import TixToVec
from tilewright.passes.block_contractions import BlockContractions
from tilewright.passes.bufferize import Bufferize
from tilewright.passes.cache_rows import CacheRows
from tilewright.passes.cse import CSE
from tilewright.passes.hoist import Hoist
from tilewright.passes.legalize_simd import LegalizeSimd
from tilewright.passes.locate_extrema import LocateExtrema
from tilewright.passes.merge_loops import MergeLoops
from tilewright.passes.peel_borders import PeelBorders
from tilewright.passes.prefetch_rows import PrefetchRows
from tilewright.passes.relax_softmax import RelaxSoftmax
from tilewright.passes.share_moments import ShareMoments
from tilewright.passes.share_rows import ShareRows
from tilewright.passes.split_ranges import SplitRanges
from tilewright.passes.tabulate_columns import TabulateColumns
from tilewright.passes.unroll_short_axes import UnrollShortAxes


def passes(target: str, simdlen: int | None) -> tuple[ModulePass, ...]:
    """Takes fused `tix` on tensors to the `vec` IR that the C++ emitter prints."""
    return (
        ShareMoments(),
        CSE(),
        MergeLoops(),
        ShareRows("cpu"),
        RelaxSoftmax(),
        UnrollShortAxes(),
        TabulateColumns(),
        LocateExtrema(),
        Bufferize(),
        BlockContractions(target, simdlen),
        CacheRows(),
        ScheduleCpu(target, simdlen),
        PeelBorders(target, simdlen),
        SplitRanges(),
        PrefetchRows(),
        Hoist(),
        TixToVec(),
        CSE(),
        LegalizeSimd(target, simdlen),
        CSE(),
    )
