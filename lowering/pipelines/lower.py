"""The named pipeline that takes a program all the way to emittable IR."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.lowering.expand_sorts import ExpandSorts
from tilewright.lowering.linalg_to_tix import LinalgToTix
from tilewright.lowering.pipelines.emitters import emitter_named
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.lowering.pipelines.registry import all_passes
from tilewright.lowering.pipelines.syntax import parse_pipeline
from tilewright.passes.analysis.targeted import TargetedPass
from tilewright.passes.common.canonicalize import Canonicalize
from tilewright.passes.common.choose_library import ChooseLibrary
from tilewright.passes.common.collapse_axes import CollapseAxes
from tilewright.passes.common.cse import CSE
from tilewright.passes.common.decompose import Decompose
from tilewright.passes.common.expand_custom_ops import ExpandCustomOps
from tilewright.passes.common.form_scans import FormScans
from tilewright.passes.common.fuse import Fuse
from tilewright.passes.common.fuse_chains import FuseChains
from tilewright.passes.common.hoist import Hoist
from tilewright.passes.common.hold_as_bits import HoldAsBits
from tilewright.passes.common.inline import Inline
from tilewright.passes.common.memrefs_to_tensors import MemrefsToTensors
from tilewright.passes.common.merge_loops import MergeLoops
from tilewright.passes.common.set_layouts import SetLayouts
from tilewright.passes.common.share_layers import ShareLayers
from tilewright.passes.common.simplify_indices import SimplifyIndices
from tilewright.passes.common.simplify_math import SimplifyMath
from tilewright.passes.common.split_reductions import SplitReductions
from tilewright.passes.common.untile import Untile
from tilewright.passes.common.widen import Widen
from tilewright.passes.gpu.relax_precision import RelaxPrecision
from tilewright.targets.cpu import Cpu
from tilewright.targets.gpu import Gpu
from tilewright.targets.names import is_known, target_named
from tilewright.targets.target import Target


@dataclass(frozen=True)
class Lower(TargetedPass):
    """Runs every pass from upstream MLIR, or any later stage, to the IR that an emitter prints.

    `--dump-pass-pipeline` lists them.

    Options:
    - `target`: `cpu` (this machine's), `scalar`, `avx2`, `avx512` or `neon`; `cuda` (any card), `gpu`
      (this machine's) or a card such as `sm_80`; `pallas`; or one of a plugin.
      Facts may follow: `sm_90:multiprocessors=114`.
    - `simdlen`: as for `legalize-simd`.
    - `layouts`: as `strides` for `set-layouts`.
    - `tma`: for a GPU, where accesses use tensor descriptors: `auto`, `always` or `never`.
    - `choices`: as for `apply-tuning`, which adds the tuning passes. With `{}` they only list candidates.
    - `deterministic`: for a GPU, adds `stabilize-scatters`.
    - `library`: as for `choose-library`.
    """

    name = "lower"
    target: str = "cpu"
    simdlen: int | None = None
    layouts: tuple[str, ...] = ()
    tma: Literal["auto", "always", "never"] = "auto"
    choices: tuple[str, ...] | None = None
    deterministic: bool = False
    library: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.choices is not None and not self._is_for(Cpu, Gpu):
            raise ValueError(f"the target {self.target} has nothing to tune")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        run_passes(op, self.expand(), verify_each=False, context=ctx)

    def expand(self) -> tuple[ModulePass, ...]:
        passes = tuple(_parsed(target_named(self.target).adjust(list(self._untuned()))))
        if self.choices is None:
            return passes
        from tilewright.lowering.pipelines.tuning import with_tuning

        return with_tuning(passes, self.target, self.choices)

    def _is_for(self, *kinds: type[Target]) -> bool:
        return any(is_known(self.target, kind) for kind in kinds)

    def _untuned(self) -> tuple[ModulePass, ...]:
        # Tuning names each kernel, and layers are alike only where their layouts are.
        share = [ShareLayers()] if self.choices is None else []
        has_layouts = any(self.layouts)
        return (
            ChooseLibrary(self.library),
            Inline(layers=not share),
            MemrefsToTensors(),
            HoldAsBits(),
            Untile(),
            *((LinalgToTix(), SetLayouts(self.layouts), *share) if has_layouts else (*share, LinalgToTix())),
            ExpandSorts("gpu" if self._is_for(Gpu) else "cpu"),
            FormScans(),
            Widen(),
            Decompose(),
            SimplifyMath(),
            *([FuseChains(self.target)] if self._is_for(Cpu, Gpu) else []),
            *([RelaxPrecision()] if self._is_for(Gpu) else []),
            Fuse(),
            SimplifyIndices(),
            Canonicalize(),
            ExpandCustomOps(self.target, self.simdlen),
            Hoist(),
            CSE(),
            CollapseAxes(),
            MergeLoops(),
            *([SplitReductions("cpu")] if self._is_for(Cpu) else []),
            *([SplitReductions("gpu", self.target)] if self._is_for(Gpu) else []),
            CollapseAxes(),
            SimplifyIndices(),
            CSE(),
            *_parsed(emitter_named(target_named(self.target).language).passes(self)),
        )


def _parsed(steps: Iterable[ModulePass | str]) -> list[ModulePass]:
    return [
        x for step in steps for x in (parse_pipeline(step, all_passes()) if isinstance(step, str) else [step])
    ]
