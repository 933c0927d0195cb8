"""The `torch.compile` backend. It builds its kernels through the public API alone."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from functorch.compile import min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd

from tilewright.frontends.pytorch.decompositions import tracing
from tilewright.frontends.pytorch.direct_call import direct_call, needs_other_modes
from tilewright.frontends.pytorch.graph import compile_graph
from tilewright.frontends.pytorch.options import read_options


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str = "default",
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="tilewright")` calls. `docs/pytorch.md` lists the options."""
    compiler = functools.partial(compile_graph, options=read_options(options or {}, mode))
    shortcuts = []

    def compile_for_inference(lowered: Any, inputs: Sequence[Any]) -> Callable[..., Any]:
        call = compiler(lowered, inputs)
        shortcuts.append(direct_call(module, example_inputs, lowered, call))
        return call

    with tracing(min_cut_rematerialization_partition) as traced:
        compiled: Callable[..., Any] = aot_autograd(
            fw_compiler=compiler,
            inference_compiler=compiler if needs_other_modes(example_inputs) else compile_for_inference,
            **traced,
        )(module, example_inputs)
    return next(filter(None, shortcuts), compiled)
