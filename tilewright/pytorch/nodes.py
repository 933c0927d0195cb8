"""What every part of the backend asks of a node or an op."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.fx import Node, map_arg
from torch.utils._pytree import tree_leaves

from tilewright.pytorch.ops import bind
from tilewright.pytorch.symbols import SYMBOLIC, typical

aten = torch.ops.aten
MATRIX_PRODUCTS = (aten.mm.default, aten.addmm.default)
CASTS = (aten._to_copy.default, torch.ops.prims.convert_element_type.default)
PLAIN_RESHAPES = (aten.view.default, aten._unsafe_view.default)
RESHAPES = (*PLAIN_RESHAPES, aten.expand.default, aten.alias.default)

BoxedCall = Callable[[list[Any]], Any]
"""A compiled graph. It takes its inputs as one list, which it may empty."""


def fake(node: Node) -> Any:
    """What tracing knows of its value: a tensor without data, a symbolic number, or a nest of those."""
    return node.meta.get("val")


def fake_arguments(node: Node) -> tuple[list[Any], dict[str, Any]]:
    return bind(node.target, map_arg(node.args, fake), map_arg(node.kwargs, fake))


def numbers_in(value: Any) -> Iterator[Any]:
    """The symbolic numbers and sizes in a nest of fake values."""
    for leaf in tree_leaves(value):
        numbers = leaf.shape if isinstance(leaf, torch.Tensor) else [leaf]
        yield from (number for number in numbers if isinstance(number, SYMBOLIC))


def device_of(node: Node) -> Any:
    return tree_leaves(fake(node))[0].device


def bytes_of(example: Any) -> int:
    return typical(example.numel()) * example.itemsize if isinstance(example, torch.Tensor) else 0


def is_pointwise(node: Node) -> bool:
    return node.target in CASTS or torch.Tag.pointwise in getattr(node.target, "tags", ())


def ancestors(nodes: Iterable[Node], passes: Callable[[Node], bool] = lambda _: True) -> set[Node]:
    """These nodes and all that they are computed from. The search goes on only from those that pass."""
    found, pending = set[Node](), list(nodes)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += node.all_input_nodes if passes(node) else ()
    return found


def is_view(op: Any) -> bool:
    return bool(getattr(op, "is_view", False)) or op is aten._unsafe_view.default


def is_write(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and bool(node.target._schema.is_mutable)


def is_random(op: Any) -> bool:
    """Whether it may draw from PyTorch's generator."""
    return torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())
