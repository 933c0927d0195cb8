"""The `torch.compile` backend. It builds its kernels through the public API alone."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext

from tilewright.frontends.pytorch.decompositions import tracing
from tilewright.frontends.pytorch.direct_call import direct_call, needs_other_modes
from tilewright.frontends.pytorch.graph import compile_graph
from tilewright.frontends.pytorch.options import read_options
from tilewright.frontends.pytorch.partition import partition
from tilewright.frontends.pytorch.reports import report_eager
from tilewright.frontends.pytorch.untraced_calls import flaws_of_tracing, guarded


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str = "default",
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="tilewright")` calls. `docs/pytorch.md` lists the options."""
    settings = read_options(options or {}, mode)
    shortcuts, mutated, flaws = [], set[int](), list[str]()

    def compile_forward(lowered: Any, inputs: Sequence[Any]) -> Callable[..., Any]:
        mutated.update(_mutated_inputs(len(example_inputs)))
        flaws.extend(flaws_of_tracing(lowered))
        return compile_graph(lowered, inputs, settings)

    def compile_for_inference(lowered: Any, inputs: Sequence[Any]) -> Callable[..., Any]:
        call = compile_forward(lowered, inputs)
        shortcuts.append(direct_call(module, example_inputs, lowered, call))
        return call

    with tracing(partition) as traced:
        compiled: Callable[..., Any] = aot_autograd(
            fw_compiler=compile_forward,
            bw_compiler=functools.partial(compile_graph, options=settings),
            inference_compiler=compile_forward
            if needs_other_modes(example_inputs)
            else compile_for_inference,
            **traced,
        )(module, example_inputs)
    if flaws:
        report_eager(flaws[0], settings.strict)
        return cast(Callable[..., Any], module)
    return guarded(next(filter(None, shortcuts), compiled), module, example_inputs, mutated, settings.strict)


def _mutated_inputs(count: int) -> Sequence[int]:
    """Where AOTAutograd has merged inputs that overlap, its numbers are no longer Dynamo's."""
    facts = TracingContext.get().fw_metadata.input_info
    numbers = [number for number, info in enumerate(facts) if info.mutates_data]
    return range(count) if numbers and len(facts) != count else numbers
