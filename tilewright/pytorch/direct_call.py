"""Calls an inference graph without AOTAutograd's wrappers, where they would have nothing to do.

They cost 10 to 20 microseconds, which is a tenth of many kernels.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd import runtime_wrappers
from torch._guards import TracingContext
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node

from tilewright.pytorch.frozen.prepared import PREPARED
from tilewright.pytorch.nodes import BoxedCall

_PLAIN_INPUTS = (torch.Tensor, torch.nn.Parameter, torch.SymInt)
_FRESH_OUTPUTS = ("non_alias", "unsafe_view_alias")
# Tells Dynamo which sizes of a result vary. PyTorch 2.11 has the second name.
_mark_dynamic: Any = getattr(runtime_wrappers, "mark_dynamo_propagated_dynamic_indices", None) or getattr(
    runtime_wrappers, "maybe_mark_dynamic_helper", None
)


def needs_other_modes(inputs: Sequence[Any]) -> bool:
    """Whether the wrappers would turn off autocast or gradients. Dynamo guards all that this depends on."""
    records_gradients = torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in inputs)
    return bool(records_gradients or torch._C._is_any_autocast_enabled())


def direct_call(
    traced: GraphModule, inputs: Sequence[Any], lowered: GraphModule, call: BoxedCall
) -> Callable[..., Any] | None:
    """Stands for `traced`, if AOTAutograd made `lowered` of it with the same signature.

    Call this while AOTAutograd compiles `lowered`.
    """
    facts = TracingContext.get().fw_metadata
    counts = {len(module.graph.output_node().args[0]) for module in (traced, lowered)}
    if len(counts) > 1 or not can_skip_wrappers(traced, inputs, lowered):
        return None
    varying = [
        (number, info.dynamic_dims) for number, info in enumerate(facts.output_info) if info.dynamic_dims
    ]
    if varying and _mark_dynamic is None:
        return None

    def run(*arguments: Any) -> Any:
        results = call(list(arguments))
        for number, axes in varying:
            _mark_dynamic(results[number], axes)
        return results

    return run


def can_skip_wrappers(traced: GraphModule, inputs: Sequence[Any], lowered: GraphModule) -> bool:
    context, results = TracingContext.get(), traced.graph.output_node().args[0]
    examples = (node.meta.get("example_value") if isinstance(node, Node) else None for node in results)
    return (
        not context.fakify_first_call
        and len(inputs)
        == sum(PREPARED not in node.meta for node in lowered.graph.find_nodes(op="placeholder"))
        and all(type(value) in _PLAIN_INPUTS for value in inputs)
        and all(type(example) is FakeTensor for example in examples)
        and not _has_effects(context.fw_metadata)
    )


def _has_effects(facts: Any) -> bool:
    """Whether the wrappers must mutate inputs, rebuild views or change global state."""
    return (
        facts.num_mutated_inp_runtime_indices > 0
        or any(info.mutates_metadata for info in facts.input_info)
        or any(info.output_type.name not in _FRESH_OUTPUTS for info in facts.output_info)
        or facts.grad_enabled_mutation is not None
        or bool(facts.tokens)
        or facts.is_rng_op_functionalized
    )
