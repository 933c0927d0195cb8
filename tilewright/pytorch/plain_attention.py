"""Reads a chain of products as a formula, to tell whether a vendor's attention kernel computes just that."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node, map_arg

from tilewright.pytorch.chains import Chain, is_elementwise
from tilewright.pytorch.graph_edits import has_shape_of, transposed
from tilewright.pytorch.nodes import CASTS, RESHAPES, fake

aten, prims = torch.ops.aten, torch.ops.prims
_LARGEST_MASK = 2**26
"""A mask is computed once, to be compared."""
_WHERES = (prims.where.default, aten.where.self)


@dataclass
class Plain:
    """`output = softmax(scale * scores) @ v`, perhaps with the causal mask."""

    scores: Node
    output: Node
    scale: float
    is_causal: bool
    seed: Node | None = None
    """The gradient of the output."""
    gradients: tuple[Node, ...] = ()
    """Those of the queries, the transposed keys and the values."""


class _Differs(Exception):
    pass


def as_plain(chain: Chain, forward: Collection[Node] | None) -> Plain | None:
    outputs = [node for node in chain.products if forward is None or node in forward]
    if len(outputs) != 1 or any(node.target is not aten.bmm.default for node in chain.products):
        return None
    try:
        return _Reader(chain).read(outputs[0])
    except _Differs:
        return None


class _Reader:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    def read(self, output: Node) -> Plain:
        shares = self._bare(output.args[0])
        powers, inverse = self._operands(shares, aten.mul.Tensor)
        _require(
            self._reduced(self._operands(inverse, aten.reciprocal.default)[0], aten.sum.dim_IntList) is powers
        )
        logits, peak = self._operands(self._operands(powers, aten.exp.default)[0], aten.sub.Tensor)
        _require(self._reduced(peak, aten.amax.default) is logits)
        scores, scale, is_causal = self._unmasked(logits, -math.inf)
        _require(scores.target is aten.bmm.default and scores in self._chain.middle and scale > 0)
        plain = Plain(scores, output, scale, is_causal)
        if others := [node for node in self._chain.products if node is not output]:
            self._read_gradients(plain, shares, others)
        return plain

    def _read_gradients(self, plain: Plain, shares: Node, products: list[Node]) -> None:
        queries, keys = plain.scores.args
        of_queries = [node for node in products if transposed(node.args[1]) is keys]
        of_keys = [node for node in products if transposed(node.args[0]) is queries]
        of_values = [node for node in products if self._bare(transposed(node.args[0])) is shares]
        _require(len(products) == 3 and len(of_queries) == len(of_keys) == len(of_values) == 1)
        plain.gradients, plain.seed = (*of_queries, *of_keys, *of_values), of_values[0].args[1]
        _require(of_queries[0].args[0] is of_keys[0].args[1])
        difference, scale, is_causal = self._unmasked(self._bare(of_queries[0].args[0]), 0.0)
        _require(math.isclose(scale, plain.scale) and is_causal == plain.is_causal)
        weighted, mean = self._operands(difference, aten.sub.Tensor)
        (raw, first), (second, total) = (self._operands(x, aten.mul.Tensor) for x in (weighted, mean))
        _require(first is second is shares and self._reduced(total, aten.sum.dim_IntList) is weighted)
        _require(raw.target is aten.bmm.default and raw.args[0] is plain.seed)
        _require(transposed(raw.args[1]) is plain.output.args[1])

    def _bare(self, node: Any) -> Any:
        """Without the casts and reshapes that keep its rows."""
        while isinstance(node, Node) and node.target in (*CASTS, *RESHAPES, aten.clone.default):
            if not fake(node).is_floating_point() or not has_shape_of(node.args[0], node):
                break
            node = node.args[0]
        return node

    def _operands(self, node: Any, op: Any) -> list[Any]:
        _require(isinstance(node, Node) and node.target is op and not node.kwargs)
        return list(map(self._bare, node.args))

    def _reduced(self, node: Any, op: Any) -> Any:
        terms, *how = self._operands(node, op)
        _require(len(how) == 2 and how[0] in ([-1], [fake(node).dim() - 1]) and how[1])
        readers = (
            x
            for user in node.users
            for x in (user.users if user.target is aten.reciprocal.default else [user])
        )
        _require(all(reader in self._chain.middle for reader in readers))
        return terms

    def _unmasked(self, node: Node, filler: float) -> tuple[Node, float, bool]:
        """What it is made from by constant factors and the causal mask."""
        scale, is_causal = 1.0, False
        while True:
            if node.target in (aten.mul.Tensor, aten.div.Tensor) and isinstance(node.args[1], int | float):
                _require(0 < node.args[1] < math.inf)
                scale *= node.args[1] if node.target is aten.mul.Tensor else 1 / node.args[1]
                node = self._bare(node.args[0])
            elif node.target in _WHERES:
                test, *sides = node.args
                kept = [side for side in sides if side in self._chain.middle]
                _require(len(kept) == 1 and _number(sides[sides[0] is kept[0]]) == filler)
                _require(_is_causal(test, keeps=sides[0] is kept[0], shape=fake(node).shape[-2:]))
                node, is_causal = self._bare(kept[0]), True
            else:
                return node, scale, is_causal


def _require(holds: object) -> None:
    if not holds:
        raise _Differs


def _constant(node: Node, known: dict[Node, Any]) -> Any:
    """The value of a node that depends on no input."""
    if node not in known:
        _require(is_elementwise(node) or node.target in (aten.full.default, aten.scalar_tensor.default))
        arguments, keywords = map_arg((node.args, node.kwargs), lambda source: _constant(source, known))
        with unset_fake_temporarily():
            known[node] = node.target(*arguments, **keywords)
    return known[node]


def _unexpanded(node: Node) -> Node:
    while node.target in (aten.expand.default, aten.alias.default):
        node = node.args[0]
    return node


def _number(value: Any) -> Any:
    if not isinstance(value, Node):
        return value
    _require(fake(node := _unexpanded(value)).numel() == 1)
    with unset_fake_temporarily():
        return _constant(node, {}).item()


def _is_causal(test: Node, keeps: bool, shape: Any) -> bool:
    _require(
        fake(node := _unexpanded(test)).numel() == math.prod(shape) <= _LARGEST_MASK and shape[0] == shape[1]
    )
    with unset_fake_temporarily():
        mask = _constant(node, {}) == keeps
        return bool(mask.shape[-2:] == shape and torch.equal(mask, torch.ones_like(mask).tril()))
