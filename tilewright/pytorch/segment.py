"""A run of a graph's nodes that becomes one function."""

import operator
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node, map_arg
from torch.utils._pytree import tree_leaves

from tilewright.builder import Function, Update
from tilewright.pytorch.dtypes import cast
from tilewright.pytorch.kinds import Kind
from tilewright.pytorch.layouts import memory_order
from tilewright.pytorch.nodes import fake, numbers_in
from tilewright.pytorch.ops import bind, rule_for
from tilewright.pytorch.patches import VIEW_OF, Patch, PatchContext, patch_of
from tilewright.pytorch.signature import Signature, declared_layout, place_of
from tilewright.pytorch.symbols import expression_of, symbols_of
from tilewright.pytorch.values import Context, Value

_DEEPEST_VIEW = 16


def _describe(value: Any) -> Hashable:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.device, str(value.shape), str(value.stride())
    return tuple(map(_describe, value)) if isinstance(value, list | tuple) else repr(value)


def _origin(node: Node) -> str:
    return str(node.meta.get("original_aten"))


class Segment:
    def __init__(self, device: Any) -> None:
        self.device = device
        self.nodes: dict[Node, None] = {}
        """Its own nodes and the views that they read through, each after those that it uses."""
        self.inputs: dict[Node, None] = {}
        self.outputs: dict[Node, None] = {}
        self.donations: dict[Node, Node] = {}
        """For an input that it overwrites, the output that it leaves there."""
        self.patches: dict[Node, Patch] = {}

    def add(self, node: Node, kinds: Mapping[Node, Kind]) -> None:
        path = [(node, iter(node.all_input_nodes))]
        while path:
            source = next(path[-1][1], None)
            if source is None:
                self.nodes[path.pop()[0]] = None
            elif source not in self.nodes and isinstance(fake(source), torch.Tensor):
                if kinds[source] is Kind.VIEW:
                    path.append((source, iter(source.all_input_nodes)))
                else:
                    self.inputs[source] = None

    def donate(self, holder: Node, updates: Sequence[Node]) -> None:
        """`updates` are the values that the memory of `holder` takes in turn."""
        self.inputs[holder], self.donations[holder] = None, updates[-1]
        for old, update in zip((holder, *updates), updates, strict=False):
            if update.args[:1] == (old,) and (patch := patch_of(update, self.nodes)) is not None:
                self.patches[update] = patch

    def symbols(self) -> set[Any]:
        values = [fake(n) for node in self.nodes for n in (node, *node.all_input_nodes)]
        return {symbol for number in numbers_in(values) for symbol in symbols_of(number)}

    def loose_symbols(self) -> list[Any]:
        """The symbols that no input has as a size."""
        sizes = {expression_of(size) for node in self.inputs for size in fake(node).shape}
        return sorted(self.symbols() - sizes, key=str)

    def key(self, packed: Collection[Node] = ()) -> Hashable:
        """Equal for segments that compute the same, such as those of a model's repeated layers."""
        numbers = {node: k for k, node in enumerate((*self.inputs, *self.nodes))}

        def name(node: Node) -> str:
            return f"%{numbers[node]}" if node in numbers else repr(fake(node))

        steps = [
            (n.target, _origin(n), repr(map_arg((n.args, n.kwargs), name)), _describe(fake(n)))
            for n in self.nodes
        ]
        in_place = [tuple(map(name, group)) for group in (*self.donations.items(), self.patches)]
        inputs = [
            (_describe(x := fake(node)), str(declared_layout(x, node in packed))) for node in self.inputs
        ]
        return self.device, *inputs, *steps, *map(name, self.outputs), *in_place

    def build(self, name: str = "main", packed: Collection[Node] = (), integers: int = 0) -> Any:
        """Its arguments are the inputs, then the loose symbols, and unused ones up to so many `integers`.

        A `main` without inputs takes an empty tensor, which tells the device.
        """
        place, symbols = place_of(self.nodes), self.loose_symbols()
        f = Function(name, place)
        numbers = {node: number for number, node in enumerate(self.outputs)}
        donated = {holder: numbers[result] for holder, result in self.donations.items()}
        held = {node for node in self.inputs if node in packed or node in donated}
        with f.located(*place):
            signature = Signature(f, self.inputs, held, donated, symbols, needs_tensor=name == "main")
            for _ in range(len(symbols), integers):
                f.integer(least=None)
            values = _Lowering(self, signature, held).values
            return signature.finish({node: values[node].tensor for node in self.outputs})


class _Lowering:
    def __init__(self, segment: Segment, signature: Signature, packed: Collection[Node]) -> None:
        self.f, self.device = signature.f, segment.device.type
        self._result, self._number = signature.result, signature.number
        self.values: dict[Node, Any] = {}
        for node, tensor in signature.tensors.items():
            layout = signature.result(fake(node))
            value = (
                layout.held_in(tensor)
                if node in packed
                else Value(layout.shape, layout.dtype, tensor.__getitem__)
            )
            self.values[node] = value if node in segment.donations else replace(value, tensor=None)
        self.depths: dict[Node, int] = {}
        patched = {part for patch in segment.patches.values() for part in patch.parts}
        for node in segment.nodes:
            with signature.located(node):
                if node in segment.patches:
                    self.values[node] = self._patch(node, segment.patches[node])
                elif node not in patched:
                    self.values[node] = self._kept_shallow(node, self._lower(node))

    def _kept_shallow(self, node: Node, value: Any) -> Any:
        """Reading a view calls the view under it, so a long chain is cut by copies, which fusion removes."""
        if not isinstance(value, Value) or value.tensor is None:
            depth = 1 + max((self.depths.get(source, 0) for source in node.all_input_nodes), default=0)
            if depth > _DEEPEST_VIEW and isinstance(value, Value):
                copy = self.f.compute(value.shape, lambda *index: value.at(index))
                return Value(value.shape, value.dtype, copy.__getitem__)
            self.depths[node] = depth
        return value

    def _lower(self, node: Node) -> Any:
        if node.target is operator.getitem:
            return self.values[node.args[0]][node.args[1]]
        return self._apply(node.target, self._context(node), *self._operands(node.args, node.kwargs))

    def _patch(self, node: Node, patch: Patch) -> Any:
        whole, content = self.values[node.args[0]], patch.content
        # The elements of this view are their own positions in the whole.
        positions: Any = list
        view = replace(whole, at=positions)
        for window in patch.windows:
            place, options = self._operands(window.args[2:], window.kwargs)
            view = self._apply(VIEW_OF[window.target], self._context(window.args[1]), (view, *place), options)
        c = PatchContext(self._context(content), whole, self._result(fake(node)), view.at)
        if patch.is_scatter:
            return self._apply(content.target, c, *self._operands(content.args, content.kwargs))
        new = self.values[content]
        return c.scatter(new.at, new.shape, lambda at: Update(at, cast(new.at(at), new.dtype, whole.dtype)))

    def _context(self, node: Node) -> Context:
        return Context(self.f, list(map(self._result, tree_leaves(fake(node)))), self.device, _origin(node))

    def _operands(self, arguments: Any, keywords: Any) -> tuple[Any, Any]:
        def value(source: Node) -> Any:
            if source not in self.values:
                return self._number(fake(source))
            example = fake(source)
            return replace(
                self.values[source], is_on_cpu=example.device.type == "cpu", order=memory_order(example)
            )

        return map_arg(arguments, value), map_arg(keywords, value)

    def _apply(self, op: Any, context: Context, arguments: Any, keywords: Any) -> Any:
        rule, (arguments, keywords) = rule_for(op), bind(op, arguments, keywords)
        assert rule is not None
        return rule.lower(context, *arguments, **keywords)
