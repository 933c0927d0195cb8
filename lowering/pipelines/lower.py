"""The named pipeline that takes a program all the way to emittable IR."""

from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.lowering.linalg_to_tix import LinalgToTix
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.passes.common.bufferize import Bufferize
from tilewright.passes.common.canonicalize import Canonicalize
from tilewright.passes.common.collapse_axes import CollapseAxes
from tilewright.passes.common.cse import CSE
from tilewright.passes.common.decompose import Decompose
from tilewright.passes.common.form_scans import FormScans
from tilewright.passes.common.fuse import Fuse
from tilewright.passes.common.hoist import Hoist
from tilewright.passes.common.merge_loops import MergeLoops
from tilewright.passes.common.set_layouts import SetLayouts
from tilewright.passes.common.simplify_indices import SimplifyIndices
from tilewright.passes.common.simplify_math import SimplifyMath
from tilewright.passes.common.split_reductions import SplitReductions
from tilewright.passes.common.widen import Widen
from tilewright.passes.gpu.relax_precision import RelaxPrecision


@dataclass(frozen=True)
class Lower(ModulePass):
    """Runs every pass from upstream MLIR, or any later stage, to the IR that an emitter prints.

    `--dump-pass-pipeline` lists them.

    Options:
    - `target`: `cpu` (the host's best), `scalar`, `avx2`, `avx512`, `cuda` or `pallas`.
    - `simdlen`: as for `legalize-simd`.
    - `layouts`: as `strides` for `set-layouts`.
    - `tma`: for `cuda`, where accesses use tensor descriptors: `auto`, `always` or `never`.
    - `choices`: as for `apply-tuning`, which adds the tuning passes. `choices={}` only lists the candidates.
    - `deterministic`: for `cuda`, adds `stabilize-scatters`.
    """

    name = "lower"
    target: Literal["cpu", "scalar", "avx2", "avx512", "cuda", "pallas"] = "cpu"
    simdlen: int | None = None
    layouts: tuple[str, ...] = ()
    tma: Literal["auto", "always", "never"] = "auto"
    choices: tuple[str, ...] | None = None
    deterministic: bool = False

    def __post_init__(self) -> None:
        if self.choices is not None and self.target == "pallas":
            raise ValueError("the target pallas has nothing to tune")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        run_passes(op, self.expand(), verify_each=False, context=ctx)

    def expand(self) -> tuple[ModulePass, ...]:
        if self.choices is None:
            return self._untuned()
        from tilewright.lowering.pipelines.tuning import with_tuning

        return with_tuning(self._untuned(), self.target, self.choices)

    def _untuned(self) -> tuple[ModulePass, ...]:
        return (
            LinalgToTix(),
            *([SetLayouts(self.layouts)] if any(self.layouts) else []),
            FormScans(),
            Widen(),
            Decompose(),
            SimplifyMath(),
            *([RelaxPrecision()] if self.target == "cuda" else []),
            Fuse(),
            SimplifyIndices(),
            Canonicalize(),
            Hoist(),
            CSE(),
            CollapseAxes(),
            MergeLoops(),
            *(
                []
                if self.target == "pallas"
                else [SplitReductions("gpu" if self.target == "cuda" else "cpu")]
            ),
            CollapseAxes(),
            SimplifyIndices(),
            CSE(),
            *{"cuda": self._for_gpu, "pallas": self._for_pallas}.get(self.target, self._for_cpu)(),
        )

    # Each side is imported only when it is used, since defining ops and passes takes time.
    def _for_gpu(self) -> tuple[ModulePass, ...]:
        from tilewright.lowering.pipelines import gpu as gpu_pipeline

        return *gpu_pipeline.schedule(self.deterministic), Bufferize(), *gpu_pipeline.lowering(self.tma)

    def _for_pallas(self) -> tuple[ModulePass, ...]:
        from tilewright.lowering.pipelines import pallas as pallas_pipeline

        return pallas_pipeline.passes()

    def _for_cpu(self) -> tuple[ModulePass, ...]:
        from tilewright.lowering.pipelines import cpu as cpu_pipeline

        return cpu_pipeline.passes(self.target, self.simdlen)
