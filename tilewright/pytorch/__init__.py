"""The `torch.compile` backend. It builds its kernels through the public API alone."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext

from tilewright.pytorch.attention_calls import write_out_attention
from tilewright.pytorch.custom_ops import lowering
from tilewright.pytorch.decompositions import tracing
from tilewright.pytorch.direct_call import direct_call, needs_other_modes
from tilewright.pytorch.direct_training import DirectTraining
from tilewright.pytorch.frozen.constants import weights_of
from tilewright.pytorch.graph import compile_graph
from tilewright.pytorch.options import Options, read_options
from tilewright.pytorch.partition import partition
from tilewright.pytorch.pinned_sizes import with_pinned_version
from tilewright.pytorch.result_views import root_views_at_inputs
from tilewright.pytorch.saving import SavableGraph, is_ahead_of_time
from tilewright.pytorch.untraced_calls import CallGuard

__all__ = ["backend", "lowering"]


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str = "default",
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="tilewright")` calls. `docs/pytorch.md` lists the options."""
    build = functools.partial(_compile, read_options(options or {}, mode))
    return (
        SavableGraph(build, module, example_inputs) if is_ahead_of_time() else build(module, example_inputs)
    )


def _compile(settings: Options, module: Any, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    write_out_attention(module, settings.products)
    guard = CallGuard(module, example_inputs, settings.strict)
    training, is_direct = DirectTraining(module, example_inputs), not needs_other_modes(example_inputs)
    shortcut: Callable[..., Any] | None = None

    def compile_forward(lowered: Any, weights: Sequence[Any] = ()) -> Callable[..., Any]:
        return compile_graph(lowered, settings, root_views_at_inputs(lowered.graph), weights=weights)

    def compile_for_inference(lowered: Any, _: Sequence[Any]) -> Callable[..., Any]:
        nonlocal shortcut
        guard.learn(lowered)
        weights = weights_of(module, example_inputs, lowered) if settings.frozen else ()
        call = compile_forward(lowered, weights) if weights else with_pinned_version(lowered, compile_forward)
        if is_direct:
            shortcut = direct_call(module, example_inputs, lowered, call)
        return call

    def compile_for_training(lowered: Any, _: Sequence[Any]) -> Callable[..., Any]:
        # We overwrite nothing that was saved, so `retain_graph` works whatever the first backward pass did.
        TracingContext.get().fw_metadata.bw_donated_idxs = []
        guard.learn(lowered)
        training.learn_forward(lowered, call := compile_forward(lowered))
        return call

    def compile_backward(lowered: Any, _: Sequence[Any]) -> Callable[..., Any]:
        training.learn_backward(lowered, call := compile_graph(lowered, settings, is_backward=True))
        return call

    split = functools.partial(partition, products=settings.products)
    try:
        with tracing(split, settings.random == "own") as traced:
            compiled: Callable[..., Any] = aot_autograd(
                fw_compiler=compile_for_training,
                bw_compiler=compile_backward,
                inference_compiler=compile_for_inference,
                keep_inference_input_mutations=True,
                **traced,
            )(module, example_inputs)
    except RuntimeError as error:
        if "is not tracked with proxy" in str(error) and guard.excuses_failure():
            return guard.around(module)
        raise
    compiled = training.around(compiled)
    return guard.around(shortcut or compiled)
