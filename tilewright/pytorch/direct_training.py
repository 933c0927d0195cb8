"""Runs both halves of a training graph without AOTAutograd's wrappers, where they would have nothing to do.

A step of a few kernels on a GPU takes less time than the wrappers do.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from tilewright.pytorch.direct_call import can_skip_wrappers
from tilewright.pytorch.nodes import BoxedCall, fake, numbers_in


class DirectTraining:
    """The wrappers serve until they have had the backward half compiled."""

    def __init__(self, traced: GraphModule, inputs: Sequence[Any]) -> None:
        self._traced, self._inputs = traced, inputs
        self._count = len(traced.graph.output_node().args[0])
        self._needs_gradient = [bool(getattr(x, "requires_grad", False)) for x in inputs]
        self._forward: BoxedCall | None = None
        self._backward: BoxedCall | None = None
        self._saved = 0
        self._strides: list[tuple[int, ...]] = []
        """Of the tangents."""

    def learn_forward(self, lowered: GraphModule, call: BoxedCall) -> None:
        """Call this while AOTAutograd compiles `lowered`."""
        results = lowered.graph.output_node().args[0]
        examples = [fake(x) if isinstance(x, Node) else None for x in results]
        examples += map(fake, lowered.graph.find_nodes(op="placeholder"))
        is_static = all(isinstance(x, torch.Tensor) for x in examples) and not any(numbers_in(examples))
        is_plain = is_static and can_skip_wrappers(self._traced, self._inputs, lowered)
        if is_plain and not torch._C._is_any_autocast_enabled():
            self._forward, self._saved = call, len(results) - self._count

    def learn_backward(self, lowered: GraphModule, call: BoxedCall) -> None:
        """The wrappers cut an input that gets no gradient from the graph."""
        gradients = zip(self._needs_gradient, lowered.graph.output_node().args[0], strict=False)
        if self._forward is not None and all(x is not None for is_needed, x in gradients if is_needed):
            tangents = lowered.graph.find_nodes(op="placeholder")[self._saved :]
            self._backward, self._strides = call, [fake(node).stride() for node in tangents]

    def around(self, wrapped: Callable[..., Any]) -> Callable[..., Any]:
        self._inputs = ()
        if self._forward is None:
            return wrapped
        current: Callable[..., Any]

        def learning(*arguments: Any) -> Any:
            nonlocal current
            results = wrapped(*arguments)
            if self._backward is not None:
                current = self._direct(results) or wrapped
            return results

        current = learning
        return lambda *arguments: current(*arguments)

    def _direct(self, examples: Sequence[Any]) -> Callable[..., Any] | None:
        """A subclass of AOTAutograd's function, which compiled autograd knows and odd calls fall back on."""
        varying = [number for number, x in enumerate(examples) if x.requires_grad]
        fixed = [number for number, x in enumerate(examples) if not x.requires_grad]
        base: Any = getattr(examples[varying[0]].grad_fn, "_forward_cls", None) if varying else None
        if base is None or len(varying) != len(self._strides) or _saves_unchecked(base.metadata):
            return None
        assert self._forward is not None and self._backward is not None
        run_forward, run_backward, count, strides = self._forward, self._backward, self._count, self._strides
        is_boxed = getattr(base, "boxed_grads_call", False)

        def forward(ctx: Any, *arguments: Any) -> Any:
            results = [x.detach() if x._is_view() else x for x in run_forward(list(arguments))]
            ctx.save_for_backward(*results[count:])
            ctx.symints = ctx.opaque_objects = ctx._tensors_no_vc_check = ()
            if fixed:
                ctx.mark_non_differentiable(*(results[number] for number in fixed))
                ctx._materialize_non_diff_grads = False
            return tuple(results[:count])

        def backward(ctx: Any, *given: Any) -> Any:
            tangents = [(given[0] if is_boxed else given)[number] for number in varying]
            if _is_unusual() or [type(x) is torch.Tensor and x.stride() for x in tangents] != strides:
                return base.backward(ctx, *given)
            arguments = [*ctx.saved_tensors, *tangents]
            ctx.maybe_clear_saved_tensors()
            del tangents
            if is_boxed:
                given[0].clear()
            return tuple(run_backward(arguments))

        methods = {
            "forward": staticmethod(forward),
            "backward": staticmethod(torch._dynamo.disable(backward)),
        }
        apply: Callable[..., Any] = type(base)(base.__name__, (base,), methods).apply
        return apply


def _saves_unchecked(facts: Any) -> bool:
    return bool(getattr(facts, "num_tensors_saved_with_no_vc_check", 0))


def _is_unusual() -> bool:
    """A second derivative, a transform of functorch, or another mode than the forward half had."""
    c = torch._C
    return bool(
        c.is_grad_enabled()
        or c._are_functorch_transforms_active()
        or c._is_any_autocast_enabled()
        or c._get_deterministic_algorithms()
    )
