"""Computes a graph's constants in its first call, and keeps them for as long as their weights live."""

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from tilewright.pytorch.frozen.constants import Constants
from tilewright.pytorch.graph_edits import erase_unused, extracted
from tilewright.pytorch.nodes import fake

PREPARED = "tilewright_prepared"
"""Marks the inputs that are added to a graph."""
_shared = weakref.WeakValueDictionary[Hashable, Any]()
"""So that the graphs for several shapes hold one copy between them."""


def _versions(weights: Sequence[Any]) -> list[int]:
    return [0 if weight.is_inference() else weight._version for weight in weights]


def take_as_inputs(graph: Graph, kept: Sequence[Node]) -> list[Node]:
    """Puts new inputs, behind the others, in the place of these nodes."""
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        inputs = [graph.placeholder(f"prepared{number}") for number in range(len(kept))]
    for node, given in zip(kept, inputs, strict=True):
        node.replace_all_uses_with(given)
        given.meta = {"val": fake(node), PREPARED: True}
    erase_unused(kept)
    return inputs


class _Recipe:
    def __init__(self, result: Node, weights: Sequence[Node]) -> None:
        graph = extracted(weights, [result])
        graph.output_node().args = graph.output_node().args[0]
        self._module, self._strides = GraphModule({}, graph), fake(result).stride()
        self.weights = weights

    def __call__(self, weights: Sequence[Any]) -> Any:
        key = self._module.code, self._strides, *map(id, weights), *_versions(weights)
        if (result := _shared.get(key)) is None:
            with torch.no_grad():
                result = self._module.forward(*weights)
                if result.stride() != self._strides:
                    result = result.new_empty_strided(result.shape, self._strides).copy_(result)
            _shared[key] = result
        return result


class Prepared:
    """Takes the `kept` nodes out of the graph, which gets them as its last inputs."""

    def __init__(self, graph: Graph, kept: Sequence[Node], constants: Constants) -> None:
        inputs = graph.find_nodes(op="placeholder")
        recipes = [_Recipe(node, constants.weights_in(node)) for node in kept]
        used = sorted({weight for recipe in recipes for weight in recipe.weights})
        self._positions = [inputs.index(weight) for weight in used]
        self._recipes = [(recipe, [used.index(weight) for weight in recipe.weights]) for recipe in recipes]
        # One graph serves every module of its class.
        self._cache: dict[Hashable, tuple[list[int], list[Any], object]] = {}
        take_as_inputs(graph, kept)

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        weights, cache = [inputs[position] for position in self._positions], self._cache
        key, versions = tuple(map(id, weights)), _versions(weights)
        if (entry := cache.get(key)) is None or entry[0] != versions:
            values = [recipe([weights[k] for k in numbers]) for recipe, numbers in self._recipes]
            watchers = [weakref.ref(weight, lambda _: cache.pop(key, None)) for weight in weights]
            entry = cache[key] = versions, values, watchers
        return entry[1]
