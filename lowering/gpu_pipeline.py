"""The passes that `lower{target=cuda}` runs after the ones that all targets share."""

from typing import Literal

from xdsl.passes import ModulePass

from tilewright.lowering.tix_to_tile import TixToTile
from tilewright.passes.align_rows import AlignRows
from tilewright.passes.canonicalize_tma import CanonicalizeTMA
from tilewright.passes.cse import CSE
from tilewright.passes.defer_checks import DeferChecks
from tilewright.passes.fit_blocks import FitBlocks
from tilewright.passes.form_tma import FormTMA
from tilewright.passes.group_argmax import GroupArgmax
from tilewright.passes.hint_evictions import HintEvictions
from tilewright.passes.infer_masks import InferMasks
from tilewright.passes.merge_loops import MergeLoops
from tilewright.passes.narrow_indices import NarrowIndices
from tilewright.passes.online_softmax import OnlineSoftmax
from tilewright.passes.schedule_dots import ScheduleDots
from tilewright.passes.schedule_gpu import ScheduleGPU
from tilewright.passes.share_moments import ShareMoments
from tilewright.passes.share_rows import ShareRows
from tilewright.passes.stabilize_scatters import StabilizeScatters
from tilewright.passes.tile_to_pointers import TileToPointers


def schedule(deterministic: bool = False) -> tuple[ModulePass, ...]:
    """Runs on fused `tix` on tensors, before `bufferize`."""
    return (
        *([StabilizeScatters()] if deterministic else []),
        ShareMoments(),
        CSE(),
        MergeLoops(),
        OnlineSoftmax(),
        GroupArgmax(),
        AlignRows(),
        ShareRows(),
        ScheduleDots(),
        ScheduleGPU(),
    )


def lowering(tma: Literal["auto", "always", "never"] = "auto") -> tuple[ModulePass, ...]:
    """Takes `tix` on buffers to the `tile` IR that the Triton emitter prints."""
    return (
        TixToTile(),
        HintEvictions(),
        FitBlocks(),
        CSE(),
        *(() if tma == "never" else (FormTMA(tma), CanonicalizeTMA())),
        InferMasks(),
        DeferChecks(),
        TileToPointers(),
        CSE(),
        NarrowIndices(),
        CSE(),
    )
