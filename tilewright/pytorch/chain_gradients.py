"""Prepares a joint graph, so that its backward pass computes the middle of a chain again."""

import operator
from collections import Counter
from collections.abc import Collection, Hashable
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils.checkpoint import CheckpointPolicy

from tilewright.pytorch.chains import PRODUCTS, Chain, chains_of, is_elementwise
from tilewright.pytorch.graph_edits import Writer, has_shape_of, shape_text, transposed
from tilewright.pytorch.nodes import CASTS, RESHAPES, fake, is_random
from tilewright.pytorch.ops.random import RANDOM_BITS
from tilewright.pytorch.symbols import typical

aten = torch.ops.aten
_LEAST_RANDOM_MIDDLE = 2**24
"""A smaller one is saved, since to draw its bits in three kernels gains nothing and is slow to compile."""
_DRAWS = (RANDOM_BITS, aten.copy.default, aten.empty_permuted.default, aten.empty.memory_format)
"""Random numbers are copied into a blank tensor, which gives them their layout."""
SAVED_BY_US = "tilewright_saved"
"""Marks a node that eager does not save, so that the caller may overwrite its result."""


def recompute_middles(graph: Graph, forward: Collection[Node]) -> None:
    """Only values of whole rows are saved then, such as a softmax's maximum and sum."""
    for chain in chains_of(graph):
        beside, size = _beside(chain), typical(fake(next(iter(chain.middle))).numel())
        if size < _LEAST_RANDOM_MIDDLE and _has_random_input([*chain.middle, *beside]):
            continue
        for node in (*chain.middle, *chain.copies, *beside):
            if node in forward:
                node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
        for node in chain.reductions:
            if node in forward:
                node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
            else:
                _shorten(node, [product for product in chain.products if product in forward])


def _has_random_input(nodes: list[Node]) -> bool:
    origins = (x.meta.get("original_aten") for node in nodes for x in node.all_input_nodes)
    return any(map(is_random, origins))


def _beside(chain: Chain) -> set[Node]:
    """Masks, biases and random bits, as far as they are computed element by element."""
    found, pending = (
        set[Node](),
        [x for n in chain.middle if n.target not in PRODUCTS for x in n.all_input_nodes],
    )
    while pending:
        node = pending.pop()
        maker = node.args[0] if node.target is operator.getitem else node
        if (
            node not in found
            and node not in chain.middle
            and (maker.target in _DRAWS or is_elementwise(node))
        ):
            found.add(node)
            pending += node.all_input_nodes
    return found


def _shorten(total: Node, products: list[Node]) -> None:
    """`sum(p * (g @ v.T))` along the keys is `sum(g * (p @ v))` along the columns, which needs no middle."""
    if total.target is not aten.sum.dim_IntList or total.args[1] not in (
        [-1],
        [fake(total.args[0]).dim() - 1],
    ):
        return
    factors, write = _factors(total.args[0]), Writer(total)
    for product in (node for node in products if node.target is not aten.baddbmm.default):
        own = _factors(product.args[0])
        rest = list((factors - own).elements())
        if own <= factors and len(rest) == 1 and _multiplies_by_transposed(rest[0], product.args[1]):
            product.meta |= {"recompute": CheckpointPolicy.MUST_SAVE, SAVED_BY_US: True}
            wide = [write(aten._to_copy.default, x, dtype=torch.float32) for x in (rest[0].args[0], product)]
            short = write(aten.sum.dim_IntList, write(aten.mul.Tensor, *wide), [-1])
            sizes = [
                n if isinstance(n, int) else write(aten.sym_size.int, total.args[0], k)
                for k, n in enumerate(fake(total).shape)
            ]
            total.replace_all_uses_with(
                write(aten.view.default, write(aten._to_copy.default, short, dtype=fake(total).dtype), sizes)
            )
            return


def _factors(node: Node) -> Counter[Any]:
    """Those whose product it is, but for rounding."""
    found, pending = Counter[Hashable](), [node]
    while pending:
        current = pending.pop()
        is_copy = current.target in (*RESHAPES, *CASTS) and fake(current).is_floating_point()
        if is_copy and has_shape_of(current.args[0], current):
            pending.append(current.args[0])
        elif current.target in (aten.mul.Tensor, aten.mul.Scalar):
            for factor in current.args:
                if has_shape_of(factor, current):
                    pending.append(factor)
                else:
                    found[factor, shape_text(fake(current).shape)] += 1
        else:
            found[current] += 1
    return found


def _multiplies_by_transposed(node: Any, values: Node) -> bool:
    is_product = isinstance(node, Node) and node.target in (aten.bmm.default, aten.mm.default)
    return is_product and transposed(node.args[1]) is values
