"""Every pass and emitter by name. Each is imported on first use, which keeps start-up short."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.emitted import Emitted


def _lazy(path: str) -> Callable[[], Any]:
    module, _, name = path.partition(":")
    return lambda: getattr(import_module(f"tilewright.{module}"), name)


PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    "lower": _lazy("lowering.pipelines:Lower"),
    "linalg-to-tix": _lazy("lowering.linalg_to_tix:LinalgToTix"),
    "set-layouts": _lazy("passes.set_layouts:SetLayouts"),
    "form-scans": _lazy("passes.form_scans:FormScans"),
    "widen": _lazy("passes.widen:Widen"),
    "decompose": _lazy("passes.decompose:Decompose"),
    "fuse": _lazy("passes.fuse:Fuse"),
    "simplify-indices": _lazy("passes.simplify_indices:SimplifyIndices"),
    "simplify-math": _lazy("passes.simplify_math:SimplifyMath"),
    "canonicalize": _lazy("passes.canonicalize:Canonicalize"),
    "cse": _lazy("passes.cse:CSE"),
    "hoist": _lazy("passes.hoist:Hoist"),
    "collapse-axes": _lazy("passes.collapse_axes:CollapseAxes"),
    "merge-loops": _lazy("passes.merge_loops:MergeLoops"),
    "split-reductions": _lazy("passes.split_reductions:SplitReductions"),
    "unroll-short-axes": _lazy("passes.unroll_short_axes:UnrollShortAxes"),
    "tabulate-columns": _lazy("passes.tabulate_columns:TabulateColumns"),
    "relax-softmax": _lazy("passes.relax_softmax:RelaxSoftmax"),
    "locate-extrema": _lazy("passes.locate_extrema:LocateExtrema"),
    "bufferize": _lazy("passes.bufferize:Bufferize"),
    "stabilize-scatters": _lazy("passes.stabilize_scatters:StabilizeScatters"),
    "share-moments": _lazy("passes.share_moments:ShareMoments"),
    "online-softmax": _lazy("passes.online_softmax:OnlineSoftmax"),
    "group-argmax": _lazy("passes.group_argmax:GroupArgmax"),
    "align-rows": _lazy("passes.align_rows:AlignRows"),
    "share-rows": _lazy("passes.share_rows:ShareRows"),
    "schedule-dots": _lazy("passes.schedule_dots:ScheduleDots"),
    "schedule-gpu": _lazy("passes.schedule_gpu:ScheduleGPU"),
    "tix-to-tile": _lazy("lowering.tix_to_tile:TixToTile"),
    "fit-blocks": _lazy("passes.fit_blocks:FitBlocks"),
    "hint-evictions": _lazy("passes.hint_evictions:HintEvictions"),
    "form-tma": _lazy("passes.form_tma:FormTMA"),
    "canonicalize-tma": _lazy("passes.canonicalize_tma:CanonicalizeTMA"),
    "infer-masks": _lazy("passes.infer_masks:InferMasks"),
    "defer-checks": _lazy("passes.defer_checks:DeferChecks"),
    "tile-to-pointers": _lazy("passes.tile_to_pointers:TileToPointers"),
    "narrow-indices": _lazy("passes.narrow_indices:NarrowIndices"),
    "relax-precision": _lazy("passes.relax_precision:RelaxPrecision"),
    "block-contractions": _lazy("passes.block_contractions:BlockContractions"),
    "schedule-tpu": _lazy("passes.schedule_tpu:ScheduleTPU"),
    "form-block-specs": _lazy("passes.form_block_specs:FormBlockSpecs"),
    "legalize-tpu": _lazy("passes.legalize_tpu:LegalizeTPU"),
    "cache-rows": _lazy("passes.cache_rows:CacheRows"),
    "schedule-cpu": _lazy("lowering.schedule_cpu:ScheduleCpu"),
    "peel-borders": _lazy("passes.peel_borders:PeelBorders"),
    "split-ranges": _lazy("passes.split_ranges:SplitRanges"),
    "prefetch-rows": _lazy("passes.prefetch_rows:PrefetchRows"),
    "apply-tuning": _lazy("passes.apply_tuning:ApplyTuning"),
    "tune-cpu": _lazy("passes.tune_cpu:TuneCpu"),
    "tune-gpu": _lazy("lowering.tune_gpu:TuneGpu"),
    "choose-configs": _lazy("passes.choose_configs:ChooseConfigs"),
    "tix-to-vec": _lazy("lowering.tix_to_vec:TixToVec"),
    "legalize-simd": _lazy("passes.legalize_simd:LegalizeSimd"),
}

EMITTERS: dict[str, Callable[[], Callable[[ModuleOp], Emitted]]] = {
    "cpp": _lazy("lowering.cpp:emit_cpp"),
    "triton": _lazy("lowering.triton:emit_triton"),
    "pallas": _lazy("lowering.pallas:emit_pallas"),
}
