"""The ops around a product that our kernel would take in, and the vendor's would not."""

from typing import Any

import torch
from torch.fx import Node

from tilewright.pytorch.ops.strips import FROM_STRIPS
from tilewright.pytorch.symbols import typical

aten = torch.ops.aten
MATRIX_PRODUCTS = (aten.mm.default, aten.addmm.default)
_RESHAPES = (aten.view.default, aten._unsafe_view.default)
CASTS = (aten._to_copy.default, torch.ops.prims.convert_element_type.default)
_MOVES = (aten._to_copy.default, aten.cat.default, aten._unsafe_view.default, aten.clone.default)
_LONGEST = 32


def bytes_of(example: Any) -> int:
    return typical(example.numel()) * example.itemsize if isinstance(example, torch.Tensor) else 0


def is_pointwise(node: Node) -> bool:
    return node.target in CASTS or torch.Tag.pointwise in getattr(node.target, "tags", ())


def sources_of(nodes: list[Node]) -> list[Node]:
    inside = set(nodes)
    return list(dict.fromkeys(x for node in nodes for x in node.all_input_nodes if x not in inside))


def unpacking_of(product: Node) -> list[Node]:
    """The ops that make its weights of strips."""
    if product.target not in (
        *MATRIX_PRODUCTS,
        aten.bmm.default,
        aten._int_mm.default,
        aten.convolution.default,
    ):
        return []
    steps = [product.args[1 if product.target is aten.convolution.default else -1]]
    while getattr(steps[0].target, "is_view", False):
        steps.insert(0, steps[0].args[0])
    return steps if steps[0].target is FROM_STRIPS else []


def decoding_of(product: Node) -> list[Node]:
    """The ops that make the second factor, and nothing else, of smaller inputs such as quantised weights."""
    if unpacking := unpacking_of(product):
        return unpacking
    if product.target not in MATRIX_PRODUCTS:
        return []
    found, pending = dict[Node, None](), [product.args[-1]]
    while pending and len(found) <= _LONGEST:
        if (node := pending.pop()).op == "call_function" and node not in found:
            if not (is_pointwise(node) or node.target in _MOVES or getattr(node.target, "is_view", False)):
                return []
            found[node] = None
            pending += node.all_input_nodes
    is_private = all(user in found or user is product for node in found for user in node.users)
    stored = sum(bytes_of(node.meta.get("val")) for node in sources_of([*found]))
    is_smaller = stored < bytes_of(product.args[-1].meta["val"])
    return sorted(found) if is_private and is_smaller and not pending else []


def epilogue_of(product: Node) -> list[Node]:
    """The elementwise ops that read the result, if no others do, and those that follow from them."""
    found, pending = dict[Node, None](), [product]
    while pending and len(found) <= _LONGEST:
        node = pending.pop()
        if all(user.target in _RESHAPES or is_pointwise(user) for user in node.users):
            pending += [user for user in node.users if user not in found]
            found.update(dict.fromkeys(node.users))
    return sorted(found) if any(map(is_pointwise, found)) else []
