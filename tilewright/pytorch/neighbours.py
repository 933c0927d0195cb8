"""The ops around a product that our kernel would take in, and the vendor's would not."""

import torch
from torch.fx import Node

from tilewright.pytorch.nodes import MATRIX_PRODUCTS, PLAIN_RESHAPES, bytes_of, fake, is_pointwise, is_view
from tilewright.pytorch.ops.strips import FROM_STRIPS

aten = torch.ops.aten
_MOVES = (aten.cat.default, aten.clone.default)
_READ_STRIPS = (*MATRIX_PRODUCTS, aten.bmm.default, aten._int_mm.default, aten.convolution.default)
_MOST_OPS = 32


def sources_of(nodes: list[Node]) -> list[Node]:
    inside = set(nodes)
    return list(dict.fromkeys(x for node in nodes for x in node.all_input_nodes if x not in inside))


def unpacking_of(product: Node) -> list[Node]:
    """The ops that make its weights of strips."""
    if product.target not in _READ_STRIPS:
        return []
    steps = [product.args[1 if product.target is aten.convolution.default else -1]]
    while is_view(steps[0].target):
        steps.insert(0, steps[0].args[0])
    return steps if steps[0].target is FROM_STRIPS else []


def decoding_of(product: Node) -> list[Node]:
    """The ops that make the second factor, and nothing else, of smaller inputs such as quantised weights."""
    if unpacking := unpacking_of(product):
        return unpacking
    if product.target not in MATRIX_PRODUCTS:
        return []
    found, pending = dict[Node, None](), [product.args[-1]]
    while pending and len(found) <= _MOST_OPS:
        if (node := pending.pop()).op == "call_function" and node not in found:
            if not (is_pointwise(node) or node.target in _MOVES or is_view(node.target)):
                return []
            found[node] = None
            pending += node.all_input_nodes
    is_private = all(user in found or user is product for node in found for user in node.users)
    stored = sum(bytes_of(fake(node)) for node in sources_of([*found]))
    is_smaller = stored < bytes_of(fake(product.args[-1]))
    return sorted(found) if is_private and is_smaller and not pending else []


def epilogue_of(product: Node) -> list[Node]:
    """The elementwise ops that read the result, if no others do, and those that follow from them."""
    found, pending = dict[Node, None](), [product]
    while pending and len(found) <= _MOST_OPS:
        node = pending.pop()
        if all(user.target in PLAIN_RESHAPES or is_pointwise(user) for user in node.users):
            pending += [user for user in node.users if user not in found]
            found.update(dict.fromkeys(node.users))
    return sorted(found) if any(map(is_pointwise, found)) else []
