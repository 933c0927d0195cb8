"""The passes that `lower` runs for a GPU, after the ones that all targets share."""

from typing import Literal

from xdsl.passes import ModulePass

from tilewright.lowering.pipelines.lower import Lower
from tilewright.lowering.tix_to_tile import TixToTile
from tilewright.passes.common.bufferize import Bufferize
from tilewright.passes.common.cse import CSE
from tilewright.passes.common.merge_loops import MergeLoops
from tilewright.passes.common.online_reductions import OnlineReductions
from tilewright.passes.common.plan_memory import PlanMemory
from tilewright.passes.common.share_moments import ShareMoments
from tilewright.passes.common.share_rows import ShareRows
from tilewright.passes.common.skip_masked import SkipMasked
from tilewright.passes.gpu.align_rows import AlignRows
from tilewright.passes.gpu.group_argmax import GroupArgmax
from tilewright.passes.gpu.online_softmax import OnlineSoftmax
from tilewright.passes.gpu.schedule import ScheduleGPU
from tilewright.passes.gpu.schedule_chains import ScheduleChains
from tilewright.passes.gpu.schedule_dots import ScheduleDots
from tilewright.passes.gpu.stabilize_scatters import StabilizeScatters
from tilewright.passes.tile.defer_checks import DeferChecks
from tilewright.passes.tile.fit_blocks import FitBlocks
from tilewright.passes.tile.hint_evictions import HintEvictions
from tilewright.passes.tile.infer_masks import InferMasks
from tilewright.passes.tile.join_launches import JoinLaunches
from tilewright.passes.tile.narrow_indices import NarrowIndices
from tilewright.passes.tile.overlap_launches import OverlapLaunches
from tilewright.passes.tile.tile_to_pointers import TileToPointers
from tilewright.passes.tile.tma.canonicalize import CanonicalizeTMA
from tilewright.passes.tile.tma.form import FormTMA


def passes(options: Lower) -> tuple[ModulePass, ...]:
    """Takes fused `tix` on tensors to the `tile` IR that the Triton emitter prints."""
    target = options.target
    return (
        *([StabilizeScatters()] if options.deterministic else []),
        ShareMoments(),
        CSE(),
        MergeLoops(),
        OnlineSoftmax(),
        GroupArgmax(),
        AlignRows(),
        ShareRows(),
        OnlineReductions(target),
        SkipMasked(),
        ScheduleChains(target),
        ScheduleDots(target),
        ScheduleGPU(target),
        Bufferize(),
        *lowering(target, options.tma),
    )


def lowering(
    target: str = "cuda", tma: Literal["auto", "always", "never"] = "auto"
) -> tuple[ModulePass, ...]:
    """The part of `passes` that starts from `tix` on buffers."""
    return (
        ScheduleGPU(target),  # For the copies that `bufferize` makes.
        TixToTile(),
        HintEvictions(),
        FitBlocks(),
        CSE(),
        *(() if tma == "never" else (FormTMA(tma, target), CanonicalizeTMA())),
        InferMasks(),
        DeferChecks(),
        TileToPointers(),
        CSE(),
        OverlapLaunches(target),
        JoinLaunches(target),
        NarrowIndices(),
        CSE(),
        PlanMemory(),
    )
