"""Pads large products of halves on a GPU, where odd rows keep cuBLAS from its fast kernels."""

import functools
import math
from collections.abc import Callable, Collection

import torch
from torch.fx import Graph, Node

from tilewright.pytorch.graph_edits import Writer
from tilewright.pytorch.layouts import memory_order
from tilewright.pytorch.nodes import MATRIX_PRODUCTS, fake
from tilewright.pytorch.product_choice import ALIGNED_HALVES
from tilewright.pytorch.symbols import expression_of, typical

aten = torch.ops.aten
_DEVICES = ("cuda",)
_TERMS_PER_COPY, _TERMS_PER_LAUNCHES = 256, 2**30
"""The terms that a fast kernel must compute to make up for a copied element, and for the added launches."""


def pad_products(graph: Graph, spared: Collection[Node] = ()) -> None:
    """A factor of several products is padded once, by the kernel that computes it."""

    @functools.cache
    def padded(factor: Node, extra: tuple[int, ...]) -> Node:
        if not any(extra):
            return factor
        insert = Writer(node)
        if factor.target is aten.t.default:
            return insert(aten.t.default, padded(factor.args[0], extra[::-1]))
        return insert(aten.constant_pad_nd.default, factor, [n for last in extra[::-1] for n in (0, last)], 0)

    for node in [node for node in graph.nodes if node.target in MATRIX_PRODUCTS]:
        if fake(node).device.type in _DEVICES and node not in spared and any(extra := _padding(node)):
            _replace(node, extra, padded)
            graph.erase_node(node)
    # The transposes that the products read would keep the factors alive as they were.
    for node in reversed(graph.find_nodes(op="call_function", target=aten.t.default)):
        if not node.users:
            graph.erase_node(node)


def _padding(product: Node) -> tuple[int, ...]:
    """What to add to the rows, the terms and the columns."""
    left, right = map(fake, product.args[-2:])
    sizes = [expression_of(size) for size in (*left.shape, right.shape[1])]
    hints = [typical(size) for size in (*left.shape, right.shape[1])]
    if left.dtype not in (torch.float16, torch.bfloat16):
        return ()
    innermost = {memory_order(left)[-1], 1 + memory_order(right)[-1], 2}
    extra = [-n % ALIGNED_HALVES if k in innermost and isinstance(n, int) else 0 for k, n in enumerate(sizes)]
    copied = sum(hints[a] * hints[b] for a, b in ((0, 1), (1, 2), (0, 2)) if extra[a] or extra[b])
    return tuple(extra) if math.prod(hints) >= copied * _TERMS_PER_COPY + _TERMS_PER_LAUNCHES else ()


def _replace(product: Node, extra: tuple[int, ...], padded: Callable[..., Node]) -> None:
    insert, (*biases, left, right) = Writer(product), product.args
    rows, terms, columns = extra
    factors = [padded(left, (rows, terms)), padded(right, (terms, columns))]
    for bias in biases:
        axes = zip(fake(bias).shape[::-1], (columns, rows), strict=False)
        factors.insert(0, padded(bias, tuple(0 if expression_of(size) == 1 else n for size, n in axes)[::-1]))
    result = insert(product.target, *factors, **product.kwargs)
    for axis, added in enumerate((rows, columns)):
        result = insert(aten.slice.Tensor, result, axis, 0, -added) if added else result
    if rows or columns:
        result = insert(aten.clone.default, result, memory_format=torch.contiguous_format)
    product.replace_all_uses_with(result)
