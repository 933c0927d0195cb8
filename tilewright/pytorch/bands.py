"""Computes a very wide product, and all that reads it, a band of rows at a time.

The sum of such a product is too long for a chain's tile. So the logits of a loss are never whole in memory.
"""

import functools
import math
import operator
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg
from torch.utils.checkpoint import CheckpointPolicy

from tilewright.pytorch.chains import ROW_REDUCTIONS, chains_of, is_elementwise
from tilewright.pytorch.dtypes import working
from tilewright.pytorch.graph_edits import STARTS_BAND, Writer, erase_unused, movable_span, shape_text
from tilewright.pytorch.nodes import MATRIX_PRODUCTS, fake, is_view
from tilewright.pytorch.symbols import typical

aten = torch.ops.aten
_LARGE_BYTES = {"cpu": 2**28, "cuda": 2**30}
"""A smaller result is stored, since the backward pass of bands computes the product again."""
_MOST_BANDS, _FEWEST_BANDS = 8, 4
_RECOMPUTED = "tilewright_recomputed"
_RESHAPES = (aten.view, aten._unsafe_view, aten.alias, aten.squeeze, aten.unsqueeze)
_BROADCASTING = ("where", "convert_element_type", "_to_copy", "clone")


class _NotByRows(Exception):
    """Something needs all rows at once."""


@dataclass
class Wide:
    first: Node
    middle: dict[Node, None] = field(default_factory=dict)
    by_rows: dict[Node, None] = field(default_factory=dict)
    """The readers with a result for each row."""
    over_rows: dict[Node, None] = field(default_factory=dict)
    """The readers that add up all rows."""

    @property
    def nodes(self) -> list[Node]:
        return [*self.middle, *self.by_rows, *self.over_rows]


def recompute_wide_products(graph: Graph, forward: Collection[Node]) -> set[Node]:
    """Marks a joint graph, and gives the nodes that will be in bands."""
    found = set[Node]()
    for wide in _wide_products(graph):
        found.update(wide.nodes)
        wide.first.meta[_RECOMPUTED] = True
        for node in (node for node in wide.nodes if node in forward):
            is_middle = node in wide.middle
            node.meta["recompute"] = (
                CheckpointPolicy.MUST_RECOMPUTE if is_middle else CheckpointPolicy.MUST_SAVE
            )
    return found


def cut_into_bands(graph: Graph) -> None:
    for wide in _wide_products(graph):
        if (found := movable_span(wide.nodes)) is None:
            continue
        span, late = found
        after = span[-1].next
        try:
            results = _Bands(wide, late, after).results()
        except _NotByRows:
            while after.prev is not span[-1]:
                graph.erase_node(after.prev)
            continue
        for node in (node for node in span if node in late):
            after.prepend(node)
        for old, new in results.items():
            old.replace_all_uses_with(new)
        erase_unused([*late, *results.values()])


def _wide_products(graph: Graph) -> Iterator[Wide]:
    """Each is examined in its turn, since cutting one replaces the readers that it shares with the next."""
    large = [node for op in MATRIX_PRODUCTS for node in graph.find_nodes(op="call_function", target=op)]
    large = sorted(filter(_is_large, large))
    chained = {node for chain in chains_of(graph) for node in chain.nodes} if large else set()
    for node in large:
        if not node._erased and node not in chained and (wide := _readers_of(node)) is not None:
            yield wide


def _is_large(product: Node) -> bool:
    """It must also be far larger than its factors, whose gradients the bands add up."""
    (rows, width), depth = map(typical, fake(product).shape), typical(fake(product.args[-1]).shape[0])
    least = _LARGE_BYTES.get(fake(product).device.type, math.inf)
    is_wide = isinstance(fake(product).shape[1], int) and width >= 8 * depth and rows >= 2 * depth
    return is_wide and rows * width * fake(product).itemsize >= least


def _has_rows_of(node: Node, first: Node) -> bool:
    example, whole = fake(node), fake(first)
    if not isinstance(example, torch.Tensor):
        return False
    return shape_text([example.numel(), *example.shape[-1:]]) == shape_text([whole.numel(), whole.shape[1]])


def _is_by_element(node: Node) -> bool:
    if not is_elementwise(node):
        return False
    packet = node.target.overloadpacket
    is_pointwise = torch.Tag.pointwise in node.target.tags or packet.__name__ in _BROADCASTING
    return is_pointwise or packet in (*_RESHAPES, aten.expand)


def _axes(node: Node) -> set[int]:
    axes = node.args[1] if len(node.args) > 1 else None
    return {axis % fake(node.args[0]).dim() for axis in ([axes] if isinstance(axes, int) else axes or ())}


def _readers_of(first: Node) -> Wide | None:
    wide, pending = Wide(first), [first]
    while pending:
        if (node := pending.pop()) in wide.middle:
            continue
        wide.middle[node] = None
        for user in node.users:
            op = user.target
            if _has_rows_of(user, first) and _is_by_element(user):
                pending.append(user)
            elif _is_along_rows(user, node) or (op is aten.mm.default and user.args[1] is not node):
                wide.by_rows[user] = None
            elif _adds_rows(user, node):
                wide.over_rows[user] = None
            elif op is aten.t.default and all(x.target is aten.mm.default for x in user.users):
                if any(x.args[1] is user for x in user.users):
                    return None
                wide.middle[user] = None
                wide.over_rows |= dict.fromkeys(user.users)
            elif op is not aten.sym_size.int:
                return None
    # Without a reduction it is a hidden layer, whose activations are better saved.
    has_reduction = any(node.target is not aten.mm.default for node in wide.by_rows)
    return wide if has_reduction or _RECOMPUTED in first.meta else None


def _is_along_rows(user: Node, node: Node) -> bool:
    if (
        user.target not in (*ROW_REDUCTIONS, aten.argmax.default, aten.gather.default)
        or user.args[0] is not node
    ):
        return False
    has_all_rows = shape_text(fake(node).shape[:-1]) == shape_text(fake(user).shape[: fake(node).dim() - 1])
    return has_all_rows and _axes(user) == {fake(node).dim() - 1}


def _adds_rows(user: Node, node: Node) -> bool:
    if user.target is aten.mm.default:
        return user.args[0] is not node
    return user.target is aten.sum.dim_IntList and _axes(user) == set(range(fake(node).dim() - 1))


class _Bands:
    """Within a band every tensor is a matrix, with a row for each of the band's rows or with one for all."""

    def __init__(self, wide: Wide, late: set[Node], place: Node) -> None:
        self._wide, self._late, self._place = wide, late, place
        self._rows = fake(wide.first).shape[0]
        self._matrix = functools.cache(self._as_matrix)
        self._known: dict[Node, Node] = {}
        self._bounds: tuple[Any, Any] = (0, 0)

    def results(self) -> dict[Node, Node]:
        wide, write = self._wide, self._writer(self._wide.first)
        sizes = [x for node in wide.middle for x in node.users if x.target is aten.sym_size.int]
        whole, rows = fake(wide.first), self._size(self._rows)
        count = min(
            _MOST_BANDS,
            _FEWEST_BANDS * typical(whole.numel()) * whole.itemsize // _LARGE_BYTES[whole.device.type],
        )
        edges = [
            rows * k // count
            if isinstance(rows, int)
            else write(operator.floordiv, write(operator.mul, rows, k), count)
            for k in range(1, count)
        ]
        parts, results = {node: list[Node]() for node in wide.by_rows}, dict[Node, Node]()
        for bounds in zip([0, *edges], [*edges, None], strict=True):
            self._bounds, self._known = bounds, {}
            # What stood ahead of the product could not fuse with its readers, and would be stored.
            self._band(wide.first).meta[STARTS_BAND] = True
            for node in sorted([*wide.by_rows, *wide.over_rows]):
                if node in parts:
                    parts[node].append(self._band(node))
                else:
                    results[node] = self._added(node, results.get(node))
        results |= {node: self._writer(node)(aten.cat.default, bands) for node, bands in parts.items()}
        for old, new in results.items():
            write = self._writer(old)
            new = (
                new
                if fake(new).dtype == fake(old).dtype
                else write(aten._to_copy.default, new, dtype=fake(old).dtype)
            )
            results[old] = write(aten.view.default, new, [*map(self._size, fake(old).shape)])
        return results | {node: self._size(fake(node)) for node in sizes}

    def _writer(self, model: Node) -> Writer:
        return Writer(model, self._place)

    def _size(self, size: Any) -> Any:
        """A node for a symbolic one, from ahead of the product."""
        node = self._wide.first
        while not isinstance(size, int) and (node := node.prev).op != "root":
            if isinstance(example := fake(node), torch.SymInt) and str(example) == str(size):
                return node
            if isinstance(example, torch.Tensor) and str(size) in (names := list(map(str, example.shape))):
                return self._writer(self._wide.first)(aten.sym_size.int, node, names.index(str(size)))
        if not isinstance(size, int):
            raise _NotByRows
        return size

    def _added(self, node: Node, total: Node | None) -> Node:
        """The sum so far. Halves are added in f32."""
        write, wide = self._writer(node), working(fake(node).dtype)
        if node.target is not aten.mm.default:
            part = write(node.target, self._band(node.args[0]), [0], dtype=wide)
        else:
            left, right = node.args
            turned = left.args[0] if left in self._wide.middle else write(aten.t.default, left)
            part = write(node.target, write(aten.t.default, self._band(turned)), self._band(right))
            part = part if fake(part).dtype == wide else write(aten._to_copy.default, part, dtype=wide)
        return part if total is None else write(aten.add.Tensor, total, part)

    def _band(self, node: Node) -> Node:
        """For a tensor with all the rows."""
        if node not in self._known:
            self._known[node] = self._compute(node)
        return self._known[node]

    def _compute(self, node: Node) -> Node:
        write, op, first = self._writer(node), node.target, self._wide.first
        if op in MATRIX_PRODUCTS and (node is first or node in self._wide.by_rows):
            *biases, left, right = node.args
            if right in self._late:
                raise _NotByRows
            return write(
                op, *(self._operand(x, node) for x in biases), self._band(left), right, **node.kwargs
            )
        if node in self._wide.by_rows:
            source = self._band(node.args[0])
            if op is aten.gather.default:
                return write(op, source, 1, self._band(node.args[2]))
            return write(op, source, 1 if op is aten.argmax.default else [1], True, **node.kwargs)
        is_column = shape_text([fake(node).numel()]) == shape_text([self._rows])
        is_ours = _has_rows_of(node, first) or (is_column and node in self._late)
        if not (is_ours and _is_by_element(node)):
            if node in self._late:
                raise _NotByRows
            return self._sliced(self._matrix(node, None), node)
        if op is aten.expand.default:
            source = self._operand(node.args[0], node)
            rows = self._band(first.args[-2])
            height = fake(rows).shape[0]
            height = height if isinstance(height, int) else write(aten.sym_size.int, rows, 0)
            return write(op, source, [height, 1 if is_column else fake(first).shape[1]])
        if is_view(op):
            return self._band(node.args[0])
        operands = map_arg(node.args, lambda x: self._operand(x, node))
        return write(op, *operands, **{name: x for name, x in node.kwargs.items() if name != "memory_format"})

    def _operand(self, node: Node, user: Node) -> Node:
        """Which `user` may broadcast."""
        example, whole = fake(node), fake(user)
        if not isinstance(example, torch.Tensor) or (example.dim() == 0 and node not in self._late):
            return node
        leading = whole.shape[:-1] if _has_rows_of(user, self._wide.first) else whole.shape
        own = example.shape[:-1] if len(leading) < whole.dim() else example.shape
        if shape_text(own) == shape_text(leading):
            return self._band(node)
        if node in self._late:
            raise _NotByRows
        if all(str(size) == "1" for size in own):
            return self._writer(user)(aten.view.default, node, [1, -1])
        if len(leading) < whole.dim() and str(example.shape[-1]) != "1":
            raise _NotByRows
        return self._sliced(
            self._matrix(node, (*map(self._size, leading), *[1] * (whole.dim() - len(leading)))), user
        )

    def _as_matrix(self, node: Node, shape: tuple[Any, ...] | None) -> Node:
        write = self._writer(node)
        node = node if shape is None else write(aten.expand.default, node, list(shape))
        if fake(node).dim() == 2 and str(fake(node).shape[0]) == str(self._rows):
            return node
        if not fake(node).is_contiguous():
            node = write(aten.clone.default, node, memory_format=torch.contiguous_format)
        return write(aten.view.default, node, [self._size(self._rows), -1])

    def _sliced(self, matrix: Node, model: Node) -> Node:
        return self._writer(model)(aten.slice.Tensor, matrix, 0, *self._bounds)
