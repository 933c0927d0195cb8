"""Results that are views of inputs. AOTAutograd takes them from the inputs again, where ours say they lie.

Call these functions while it compiles `forward`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch._guards import TracingContext
from torch.fx import Graph, Node

from tilewright.pytorch.graph_edits import Writer
from tilewright.pytorch.updates import shares_memory, writes_to_inputs


class _View(NamedTuple):
    number: int
    """Among the results."""
    base: Node
    is_mutated: bool
    steps: list[Node]
    """The ops that make it from the base, or from the base's new value."""
    info: Any
    """AOTAutograd's."""


def root_views_at_inputs(forward: Graph) -> set[int]:
    """Gives the numbers of those results.

    A view of a mutated input is traced as one of its new value, which lacks the input's gaps and offset.
    """
    views, output = list(_views(forward)), forward.output_node()
    results = list(output.args[0])
    for view in views:
        if view.is_mutated:
            node = view.base
            for step in view.steps:
                node = Writer(step, output)(step.target, node, *step.args[1:], **step.kwargs)
            results[view.number] = node
    output.args = (tuple(results),)
    return {view.number for view in views}


def loses_a_type(forward: Graph) -> bool:
    """Whether it would take a view from an input without the step that changes the type."""
    return any(
        any(step.target is torch.ops.aten.view.dtype for step in view.steps) and _is_symbolic(view.info)
        for view in _views(forward)
    )


def _is_symbolic(info: Any) -> bool:
    """Other views are replayed on the input, step by step."""
    replay = info.view_meta_sequence
    return replay is None or any(step.has_symbolic_inputs for step in replay.sequence)


def _views(forward: Graph) -> Iterator[_View]:
    facts, results = TracingContext.get().fw_metadata, forward.output_node().args[0]
    tokens = len(facts.tokens)
    inputs = forward.find_nodes(op="placeholder")[tokens:]
    new_values = {write.args[0]: write.args[1] for write in writes_to_inputs(forward.nodes)}
    new_values |= {inputs[k]: results[n] for n, k in enumerate(facts.mutated_inp_runtime_indices, tokens)}
    for number, info in enumerate(facts.output_info, tokens + facts.num_mutated_inp_runtime_indices):
        if info.output_type.name in ("alias_of_input", "is_input"):
            base, node, steps = inputs[info.base_idx], results[number], list[Node]()
            while node is not new_values.get(base) and shares_memory(node):
                steps.insert(0, node)
                node = node.args[0]
            yield _View(number, base, node is new_values.get(base), steps, info)
