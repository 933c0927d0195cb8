"""Finds the nodes of a graph that depend on its weights alone."""

import operator
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch._guards import TracingContext
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from tilewright.pytorch.nodes import bytes_of, fake, is_random, is_view, is_write
from tilewright.pytorch.ops.strips import TO_STRIPS
from tilewright.pytorch.ops.winograd import WINOGRAD_WEIGHTS
from tilewright.pytorch.updates import base_of

_GROWTH, _SMALL_BYTES = 1.25, 2**16
"""What may be kept beside the size of its sources: some padding, or anything this small."""


def weights_of(traced: GraphModule, inputs: Sequence[Any], lowered: GraphModule) -> list[Node]:
    """The parameters and buffers that `lowered` leaves alone. Call it while AOTAutograd compiles that."""
    facts = TracingContext.get().fw_metadata
    sources = [getattr(node, "_dynamo_source", None) for node in traced.graph.find_nodes(op="placeholder")]
    stored = {
        number
        for number, (value, source) in enumerate(zip(inputs, sources, strict=True))
        if type(value) is torch.nn.Parameter
        or (
            type(value) is torch.Tensor and getattr(getattr(source, "base", None), "member", "") == "_buffers"
        )
    }
    nodes = lowered.graph.find_nodes(op="placeholder")[len(facts.tokens) :]
    return [
        node
        for node, info in zip(nodes, facts.input_info, strict=False)
        if getattr(node.meta.get("desc"), "idx", None) in stored
        and not (info.mutates_data or info.mutates_metadata)
    ]


def _is_static(node: Node) -> bool:
    return all(
        isinstance(x, torch.Tensor)
        and x.layout == torch.strided
        and all(isinstance(n, int) for n in (*x.shape, *x.stride()))
        for x in tree_leaves(fake(node))
    )


def _is_repeatable(node: Node) -> bool:
    if not isinstance(op := node.target, torch._ops.OpOverload):
        return op is operator.getitem
    is_known = op.namespace in ("aten", "prims") or op in (TO_STRIPS, WINOGRAD_WEIGHTS)
    return is_known and not is_write(node) and not is_random(op)


class Constants:
    def __init__(self, graph: Graph, weights: Collection[Node]) -> None:
        self._graph = graph
        self._sources = {node: frozenset([node]) for node in weights if _is_static(node)}
        for node in graph.nodes:
            self.note(node)

    def note(self, node: Node) -> Node:
        """Call it for each new node."""
        inputs = node.all_input_nodes
        if all(x in self._sources for x in inputs) and _is_repeatable(node) and _is_static(node):
            self._sources[node] = frozenset[Node]().union(*(self._sources[x] for x in inputs))
        return node

    def __contains__(self, node: object) -> bool:
        return isinstance(node, Node) and node in self._sources

    def weights_in(self, node: Node) -> list[Node]:
        return sorted(self._sources[node])

    def is_compact(self, node: Node) -> bool:
        """Quantised weights are not, once they are widened."""
        stored = sum(bytes_of(fake(weight)) for weight in self._sources[node])
        return stored > 0 and bytes_of(fake(node)) <= max(_GROWTH * stored, _SMALL_BYTES)

    def worth_keeping(self) -> list[Node]:
        """The last constants ahead of the rest, but for results, which a caller may change."""
        returned = {base_of(node) for node in self._graph.output_node().all_input_nodes}
        pending = [x for node in self._graph.nodes if node not in self for x in node.all_input_nodes]
        seen, kept = set[Node](), list[Node]()
        while pending:
            if (node := pending.pop()) in seen or node not in self or node.op == "placeholder":
                continue
            seen.add(node)
            maker = node.args[0] if node.target is operator.getitem else node
            is_new = isinstance(fake(node), torch.Tensor) and not is_view(maker.target)
            if is_new and node not in returned and (node.target is TO_STRIPS or self.is_compact(node)):
                kept.append(node)
            else:
                pending += node.all_input_nodes
        return sorted(kept)
