"""Small readings and edits of ATen graphs."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg
from torch.utils._pytree import tree_leaves

from tilewright.pytorch.nodes import ancestors, fake, is_random, is_write

aten = torch.ops.aten
STARTS_BAND = "tilewright_starts_band"
"""On a product that must not run before the readers of the last band have freed that."""
_INHERITED = ("stack_trace", "partitioner_tag", "original_aten", STARTS_BAND)


def shape_text(sizes: Any) -> str:
    """Sizes are compared as text, since to compare symbolic ones would add a guard."""
    return str(tuple(sizes))


def has_shape_of(source: Any, node: Node) -> bool:
    """Whether the two are as many matrices of the same size."""
    if not isinstance(source, Node) or not isinstance(fake(source), torch.Tensor):
        return False
    first, second = (shape_text([x.numel(), *x.shape[-2:]]) for x in (fake(source), fake(node)))
    return first == second


def transposed(node: Node) -> Node | None:
    """The matrices that it is the transposes of."""
    if node.target is aten.transpose.int:
        rank = fake(node).dim()
        return node.args[0] if {axis % rank for axis in node.args[1:]} == {rank - 2, rank - 1} else None
    return node.args[0] if node.target is aten.t.default else None


def movable_span(members: Collection[Node]) -> tuple[list[Node], set[Node]] | None:
    """The nodes from the first member to the last, and those among them that are members or need one.

    `None` if the latter cannot move past the others, as that would reorder a write or random draws.
    """
    span, last, late = [min(members)], max(members), set(members)
    while span[-1] is not last:
        span.append(node := span[-1].next)
        if not late.isdisjoint(node.all_input_nodes):
            late.add(node)
    draws = [node for node in span if is_random(node.target)]
    is_ordered = any(map(is_write, span)) or (len(draws) > 1 and not late.isdisjoint(draws))
    return None if is_ordered else (span, late)


class Writer:
    """Adds calls ahead of `place` or of `model`, whose source line and half of a joint graph they get."""

    def __init__(self, model: Node, place: Node | None = None) -> None:
        self._model, self._place = model, place or model

    def __call__(self, op: Any, *arguments: Any, **keywords: Any) -> Node:
        with self._model.graph.inserting_before(self._place):
            node = self._model.graph.call_function(op, arguments, keywords)
        node.meta = {key: self._model.meta[key] for key in _INHERITED if key in self._model.meta}
        with tree_leaves(fake(self._model))[0].fake_mode:
            node.meta["val"] = op(*map_arg(arguments, fake), **keywords)
        return node


def erase_unused(nodes: Iterable[Node]) -> None:
    """And what only they read. An op that checks its data must have been replaced by one that does too."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if not node.users and not node._erased and node.op == "call_function" and not is_write(node):
            pending += node.all_input_nodes
            node.graph.erase_node(node)


def extracted(inputs: Sequence[Node], results: Sequence[Node]) -> Graph:
    """A graph of its own that computes the `results` from the `inputs`."""
    graph = Graph()
    copies = {node: graph.placeholder(f"input{number}") for number, node in enumerate(inputs)}
    for node, copy in copies.items():
        copy.meta = {"val": node.meta["val"]}
    needed = ancestors(results, lambda node: node not in copies)
    for node in sorted(needed.difference(inputs)):
        # Names of its own, so that equal work has equal code.
        arguments = map_arg((node.args, node.kwargs), copies.__getitem__)
        copies[node] = graph.create_node(node.op, node.target, *arguments, f"step{len(copies)}")
        copies[node].meta = node.meta.copy()
    graph.output(tuple(copies[node] for node in results))
    return graph
