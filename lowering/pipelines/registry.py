"""Every pass by name. Each is imported on first use, which keeps start-up short."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

from xdsl.passes import ModulePass

from tilewright import plugged


def _lazy(path: str) -> Callable[[], type[ModulePass]]:
    return partial(resolve_name, f"tilewright.{path}")


PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    "lower": _lazy("lowering.pipelines.lower:Lower"),
    "choose-library": _lazy("passes.common.choose_library:ChooseLibrary"),
    "inline": _lazy("passes.common.inline:Inline"),
    "symbol-dce": _lazy("passes.common.symbol_dce:SymbolDCE"),
    "memrefs-to-tensors": _lazy("passes.common.memrefs_to_tensors:MemrefsToTensors"),
    "hold-as-bits": _lazy("passes.common.hold_as_bits:HoldAsBits"),
    "untile": _lazy("passes.common.untile:Untile"),
    "share-layers": _lazy("passes.common.share_layers:ShareLayers"),
    "linalg-to-tix": _lazy("lowering.linalg_to_tix:LinalgToTix"),
    "set-layouts": _lazy("passes.common.set_layouts:SetLayouts"),
    "expand-sorts": _lazy("lowering.expand_sorts:ExpandSorts"),
    "form-scans": _lazy("passes.common.form_scans:FormScans"),
    "widen": _lazy("passes.common.widen:Widen"),
    "decompose": _lazy("passes.common.decompose:Decompose"),
    "fuse-chains": _lazy("passes.common.fuse_chains:FuseChains"),
    "fuse": _lazy("passes.common.fuse:Fuse"),
    "simplify-indices": _lazy("passes.common.simplify_indices:SimplifyIndices"),
    "simplify-math": _lazy("passes.common.simplify_math:SimplifyMath"),
    "canonicalize": _lazy("passes.common.canonicalize:Canonicalize"),
    "expand-custom-ops": _lazy("passes.common.expand_custom_ops:ExpandCustomOps"),
    "cse": _lazy("passes.common.cse:CSE"),
    "hoist": _lazy("passes.common.hoist:Hoist"),
    "collapse-axes": _lazy("passes.common.collapse_axes:CollapseAxes"),
    "merge-loops": _lazy("passes.common.merge_loops:MergeLoops"),
    "split-reductions": _lazy("passes.common.split_reductions:SplitReductions"),
    "unroll-short-axes": _lazy("passes.cpu.unroll_short_axes:UnrollShortAxes"),
    "tabulate-columns": _lazy("passes.cpu.tabulate_columns:TabulateColumns"),
    "relax-softmax": _lazy("passes.cpu.relax_softmax:RelaxSoftmax"),
    "locate-extrema": _lazy("passes.cpu.locate_extrema:LocateExtrema"),
    "online-reductions": _lazy("passes.common.online_reductions:OnlineReductions"),
    "skip-masked": _lazy("passes.common.skip_masked:SkipMasked"),
    "bufferize": _lazy("passes.common.bufferize:Bufferize"),
    "stabilize-scatters": _lazy("passes.gpu.stabilize_scatters:StabilizeScatters"),
    "share-moments": _lazy("passes.common.share_moments:ShareMoments"),
    "online-softmax": _lazy("passes.gpu.online_softmax:OnlineSoftmax"),
    "group-argmax": _lazy("passes.gpu.group_argmax:GroupArgmax"),
    "align-rows": _lazy("passes.gpu.align_rows:AlignRows"),
    "share-rows": _lazy("passes.common.share_rows:ShareRows"),
    "schedule-chains": _lazy("passes.gpu.schedule_chains:ScheduleChains"),
    "schedule-dots": _lazy("passes.gpu.schedule_dots:ScheduleDots"),
    "schedule-gpu": _lazy("passes.gpu.schedule:ScheduleGPU"),
    "tix-to-tile": _lazy("lowering.tix_to_tile:TixToTile"),
    "fit-blocks": _lazy("passes.tile.fit_blocks:FitBlocks"),
    "hint-evictions": _lazy("passes.tile.hint_evictions:HintEvictions"),
    "form-tma": _lazy("passes.tile.tma.form:FormTMA"),
    "canonicalize-tma": _lazy("passes.tile.tma.canonicalize:CanonicalizeTMA"),
    "infer-masks": _lazy("passes.tile.infer_masks:InferMasks"),
    "defer-checks": _lazy("passes.tile.defer_checks:DeferChecks"),
    "tile-to-pointers": _lazy("passes.tile.tile_to_pointers:TileToPointers"),
    "narrow-indices": _lazy("passes.tile.narrow_indices:NarrowIndices"),
    "overlap-launches": _lazy("passes.tile.overlap_launches:OverlapLaunches"),
    "join-launches": _lazy("passes.tile.join_launches:JoinLaunches"),
    "relax-precision": _lazy("passes.gpu.relax_precision:RelaxPrecision"),
    "block-chains": _lazy("passes.cpu.block_chains:BlockChains"),
    "block-contractions": _lazy("passes.cpu.block_contractions:BlockContractions"),
    "schedule-tpu": _lazy("passes.tpu.schedule:ScheduleTPU"),
    "form-block-specs": _lazy("passes.tpu.form_block_specs:FormBlockSpecs"),
    "legalize-tpu": _lazy("passes.tpu.legalize:LegalizeTPU"),
    "cache-rows": _lazy("passes.cpu.cache_rows:CacheRows"),
    "batch-rows": _lazy("passes.cpu.batch_rows:BatchRows"),
    "schedule-cpu": _lazy("passes.cpu.schedule:ScheduleCpu"),
    "peel-borders": _lazy("passes.cpu.peel_borders:PeelBorders"),
    "split-ranges": _lazy("passes.cpu.split_ranges:SplitRanges"),
    "prefetch-rows": _lazy("passes.cpu.prefetch_rows:PrefetchRows"),
    "apply-tuning": _lazy("passes.tuning.apply_tuning:ApplyTuning"),
    "tune-cpu": _lazy("passes.tuning.tune_cpu:TuneCpu"),
    "tune-gpu": _lazy("passes.tuning.tune_gpu:TuneGpu"),
    "choose-configs": _lazy("passes.tuning.choose_configs:ChooseConfigs"),
    "tix-to-vec": _lazy("lowering.tix_to_vec:TixToVec"),
    "legalize-simd": _lazy("passes.vec.legalize_simd:LegalizeSimd"),
    "place-buffers": _lazy("passes.vec.place_buffers:PlaceBuffers"),
    "plan-memory": _lazy("passes.common.plan_memory:PlanMemory"),
}


def all_passes() -> dict[str, Callable[[], type[ModulePass]]]:
    """With those of plugins. A package that takes one of our names must not break every use of ours."""
    theirs = (name for name in plugged.names("passes") if name not in PASSES)
    return PASSES | {name: partial(plugged.find, "passes", name, ModulePass, True) for name in theirs}
