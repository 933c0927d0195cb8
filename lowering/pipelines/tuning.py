"""Where the passes that follow tuning choices go in `lower`, and what they offer."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.diagnostics import PassContext, Sink, location_of
from tilewright.dialects import tix
from tilewright.dialects.index.analysis import IndexAnalysis
from tilewright.errors import Error
from tilewright.lowering.pipelines.manager import run_pass
from tilewright.passes.analysis.costs import price
from tilewright.passes.analysis.nests import iterations
from tilewright.passes.analysis.walks import functions
from tilewright.passes.edits.knobs import all_kernels, candidates_of, number_of
from tilewright.passes.tuning.apply_tuning import ApplyTuning
from tilewright.passes.tuning.kernel_identity import key_of, sizes_of
from tilewright.targets.gpu import Gpu
from tilewright.targets.names import is_known


def with_tuning(
    passes: Sequence[ModulePass], target: str, choices: tuple[str, ...]
) -> tuple[ModulePass, ...]:
    """Only the passes for this kind of target are imported."""
    after: dict[str, list[ModulePass]] = {"bufferize": [ApplyTuning(choices)]}
    if is_known(target, Gpu):
        from tilewright.passes.tuning.choose_configs import ChooseConfigs
        from tilewright.passes.tuning.tune_gpu import TuneGpu

        after["bufferize"].append(TuneGpu())
        after["fit-blocks"] = [ChooseConfigs()]
    else:
        from tilewright.passes.tuning.tune_cpu import TuneCpu

        after["prefetch-rows"] = [TuneCpu()]
    tuned = tuple(step for pass_ in passes for step in (pass_, *after.pop(pass_.name, ())))
    if after:
        dropped = " and ".join(f"'{name}'" for name in after)
        raise Error(f"cannot tune for the target '{target}': tuning follows {dropped}, which its passes lack")
    return tuned


def describe_kernels(module: ModuleOp, passes: Sequence[ModulePass]) -> list[dict[str, Any]]:
    """Lowers a module of one function until its kernels list their knobs, and gives those that have any.

    `passes` is an expanded pipeline.
    """
    names = [pass_.name for pass_ in passes]
    marked = names.index("apply-tuning")
    offered = names.index("tune-cpu" if "tune-cpu" in names else "choose-configs")
    context = PassContext(Sink())  # The translation makes the same remarks.
    for pass_ in passes[: marked + 1]:
        run_pass(module, pass_, verifies=False, context=context)
    (function,) = functions(module)
    analysis = IndexAnalysis.for_function(function.body.block)
    described = [
        {
            "number": number,
            "key": key_of(kernel),
            "sizes": sizes_of(kernel, analysis),
            "work": price(kernel, analysis) * iterations(kernel, analysis)
            if isinstance(kernel, tix.Loop)
            else 1,
            "location": location_of(kernel),
        }
        for number, kernel in enumerate(all_kernels(module))
    ]
    for pass_ in passes[marked + 1 : offered + 1]:
        run_pass(module, pass_, verifies=False, context=context)
    return [
        {**described[number], "knobs": knobs}
        for kernel in all_kernels(module)
        if (number := number_of(kernel)) is not None and (knobs := candidates_of(kernel))
    ]
