"""Finds the products of a graph that `fuse-chains` can join, so that they are lowered together."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.pytorch.graph_edits import movable_span
from tilewright.pytorch.kinds import has_own_product, is_lowerable
from tilewright.pytorch.nodes import fake, is_view
from tilewright.pytorch.symbols import typical

aten = torch.ops.aten
PRODUCTS = (aten.bmm.default, aten.mm.default, aten.baddbmm.default)
_TYPES = (torch.float32, torch.float16, torch.bfloat16)
ROW_REDUCTIONS = (aten.sum.dim_IntList, aten.amax.default, aten.amin.default, aten.mean.dim)
_COPIES = (aten._to_copy.default, aten.clone.default)
_DEPTHS, _WIDTHS = range(9, 257), range(2, 257)
_FEWEST_KEYS = 64
_LEAST_MIDDLE = 2**16


@dataclass
class Chain:
    middle: dict[Node, None] = field(default_factory=dict)
    """The first products, and what follows from them element by element."""
    reductions: dict[Node, None] = field(default_factory=dict)
    products: dict[Node, None] = field(default_factory=dict)
    """Those that read the middle."""

    @property
    def nodes(self) -> list[Node]:
        return [*self.middle, *self.reductions, *self.products]

    @property
    def copies(self) -> list[Node]:
        """Those that repeat or rearrange a factor, which a kernel can read in place instead."""
        found, pending = [], [x for node in self.nodes if node.target in PRODUCTS for x in node.args[-2:]]
        while pending:
            if (node := pending.pop()) not in self.middle and (
                is_view(node.target) or node.target is aten.clone.default
            ):
                if node.target is aten.clone.default:
                    found.append(node)
                pending.append(node.args[0])
        return found


def chains_of(graph: Graph) -> list[Chain]:
    found, taken = list[Chain](), set[Node]()
    for node in graph.nodes:
        if node not in taken and _is_first(node) and (chain := _chain_from(node)) is not None:
            found.append(chain)
            taken.update(chain.nodes)
    return found


def gather_chains(graph: Graph) -> set[Node]:
    """The nodes of all chains. Others move out from amid them, where a call to a library would be a cut."""
    chained = set[Node]()
    for chain in chains_of(graph):
        members = {*chain.nodes, *chain.copies}
        if (found := movable_span(members)) is None:
            continue
        span, late = found
        needed = set(members)
        for node in reversed(span):
            needed.update(node.all_input_nodes if node in needed else ())
        for node in (x for x in span if x not in late):
            span[0].prepend(node)
        for node in reversed([x for x in span if x in late - needed]):
            span[-1].append(node)
        chained |= members
    return chained


def is_worth_a_chain(size: Any, depth: Any, keys: Any, width: Any) -> bool:
    """For a middle of `size` elements."""
    return _fits_first(size, depth) and _fits_second(keys, width)


def _fits_first(size: Any, depth: Any) -> bool:
    return isinstance(depth, int) and depth in _DEPTHS and typical(size) >= _LEAST_MIDDLE


def _fits_second(keys: Any, width: Any) -> bool:
    return isinstance(width, int) and width in _WIDTHS and typical(keys) >= max(_FEWEST_KEYS, width)


def _is_product(node: Node) -> bool:
    return node.target in PRODUCTS and fake(node).dtype in _TYPES and has_own_product(node)


def _is_first(node: Node) -> bool:
    return _is_product(node) and _fits_first(fake(node).numel(), fake(node.args[-1]).shape[-2])


def is_elementwise(node: Node) -> bool:
    if not isinstance(fake(node), torch.Tensor) or not is_lowerable(node):
        return False
    op = node.target
    return is_view(op) or op in _COPIES or op.namespace == "prims" or torch.Tag.pointwise in op.tags


def _follows(node: Node, size: Any) -> bool:
    return is_elementwise(node) and statically_known_true(fake(node).numel() == size)


def _chain_from(first: Node) -> Chain | None:
    chain, size, pending = Chain(), fake(first).numel(), [first]
    while pending:
        if (node := pending.pop()) in chain.middle:
            continue
        chain.middle[node] = None
        for user in node.users:
            if _follows(user, size):
                pending += [user, *_firsts_beside(user, size)]
            elif user.target in ROW_REDUCTIONS and is_lowerable(user):
                chain.reductions[user] = None
            elif _is_second(user, node):
                chain.products[user] = None
            elif "sym_size" not in str(user.target):
                return None
    is_squared = any(all(x in chain.middle for x in product.args[-2:]) for product in chain.products)
    return chain if chain.products and not is_squared else None


def _firsts_beside(node: Node, size: Any) -> list[Node]:
    """Other products that meet the middle here, such as its gradient."""
    found, pending, seen = [], list(node.all_input_nodes), set[Node]()
    while pending:
        if (source := pending.pop()) not in seen:
            seen.add(source)
            if _is_first(source) and statically_known_true(fake(source).numel() == size):
                found.append(source)
            elif _follows(source, size):
                pending += source.all_input_nodes
    return found


def _is_second(node: Node, middle: Node) -> bool:
    if not _is_product(node) or middle not in node.args[-2:]:
        return False
    width, keys = fake(node).shape[-1 if middle is node.args[-2] else -2], fake(node.args[-1]).shape[-2]
    return _fits_second(keys, width)
