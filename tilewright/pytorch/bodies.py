"""Compiles the bodies of `cond`, `while_loop`, `scan`, `map` and `nested_compile_region`."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node

from tilewright.pytorch.nodes import BoxedCall

_RUN_BODIES = ("cond", "while_loop", "while_loop_stack_output", "scan", "map_impl", "invoke_subgraph")


def runs_bodies(op: Any) -> bool:
    """Whether the op does nothing but call graphs, for which any function may stand."""
    return isinstance(op, torch._ops.HigherOrderOperator) and op.name() in _RUN_BODIES


def compiled_bodies(
    module: GraphModule, compile_body: Callable[[GraphModule], BoxedCall]
) -> dict[Node, Callable[..., Any]]:
    """For each node that fetches such a graph, a function that gives its compiled form."""

    def getter(body: GraphModule) -> Callable[..., Any]:
        call = compile_body(body)

        def run_body(*arguments: Any) -> Any:
            return call(list(arguments))

        def get_body() -> Any:
            return run_body

        return get_body

    bodies = dict(module.named_children())
    nodes = [
        node
        for node in module.graph.find_nodes(op="get_attr")
        if isinstance(bodies.get(node.target), GraphModule) and all(runs_bodies(u.target) for u in node.users)
    ]
    getters = {name: getter(bodies[name]) for name in dict.fromkeys(node.target for node in nodes)}
    return {node: getters[node.target] for node in nodes}
