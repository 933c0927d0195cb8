"""A second version of a small graph under `dynamic=True`, for the inner sizes of its first call.

That option makes the length of every row unknown, though it is mostly the batch that varies. A kernel that
knows its rows and windows can fill its lanes and needs no masks.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves, tree_map

from tilewright.pytorch.nodes import BoxedCall, fake, is_view, is_write
from tilewright.pytorch.symbols import SYMBOLIC, expression_of, is_symbol, typical

_MOST_OPS = 48
"""Beyond them products take most of the time, and a second compilation would be felt."""


def with_pinned_version(module: GraphModule, compile_one: Callable[[GraphModule], BoxedCall]) -> BoxedCall:
    """Call it while Dynamo compiles."""
    places = _inner_sizes(module.graph) if _is_worth_a_version(module.graph) else {}
    if not places:
        return compile_one(module)
    inputs = module.graph.find_nodes(op="placeholder")
    sizes = {symbol: typical(fake(inputs[number]).shape[axis]) for symbol, (number, axis) in places.items()}
    pinned, general = compile_one(_pinned(module, sizes)), compile_one(module)
    conditions = [(*places[symbol], size) for symbol, size in sizes.items()]

    def call(arguments: list[Any]) -> Any:
        for number, axis, size in conditions:
            if arguments[number].size(axis) != size:
                return general(arguments)
        return pinned(arguments)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def _is_worth_a_version(graph: Graph) -> bool:
    if torch._dynamo.config.assume_static_by_default or graph.find_nodes(op="get_attr"):
        return False
    values = tree_leaves([fake(node) for node in graph.nodes])
    ops = [x for x in graph.nodes if isinstance(x.target, torch._ops.OpOverload) and not is_view(x.target)]
    return (
        sum(not isinstance(fake(node), SYMBOLIC) for node in ops) <= _MOST_OPS
        and all(x.layout == torch.strided and not x.is_nested for x in values if isinstance(x, torch.Tensor))
        and not any(map(is_write, ops))
        and not free_unbacked_symbols([x for x in values if isinstance(x, (torch.Tensor, *SYMBOLIC))])
    )


def _inner_sizes(graph: Graph) -> dict[Any, tuple[int, int]]:
    """For each symbol, an input and an axis that have it."""
    return {
        expression_of(size): (number, axis)
        for number, node in enumerate(graph.find_nodes(op="placeholder"))
        for axis, size in enumerate(getattr(fake(node), "shape", ()))
        if axis and is_symbol(size)
    }


def _pinned(module: GraphModule, sizes: Mapping[Any, int]) -> GraphModule:
    def pin(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            shape, strides, offset = tree_map(
                pin, (list(value.shape), value.stride(), value.storage_offset())
            )
            with value.fake_mode, value.fake_mode.shape_env.suppress_guards():
                return value.new_empty_strided(shape, strides).as_strided(shape, strides, offset)
        if not isinstance(value, torch.SymInt):
            return value
        if isinstance(expression := expression_of(value), int):
            return expression
        expression = expression.subs(sizes)
        if not expression.free_symbols:
            return int(expression)
        return value.node.shape_env.create_symintnode(expression, hint=typical(value))

    graph = Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    for node in [node for node in graph.nodes if "val" in node.meta]:
        node.meta["val"] = value = tree_map(pin, fake(node))
        if type(value) is int:
            _write_as_literal(node, value)
    graph.eliminate_dead_code(lambda node: node.op != "call_function" or type(fake(node)) is not int)
    return GraphModule(module, graph)


def _write_as_literal(node: Node, value: int) -> None:
    for user in [user for user in node.users if user.op != "output"]:
        user.args, user.kwargs = map_arg((user.args, user.kwargs), lambda x: value if x is node else x)
