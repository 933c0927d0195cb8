"""A run of a graph's nodes that becomes one program."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from tilewright.builder import Function, Scalar, Size, Tensor, Update
from tilewright.pytorch.dtypes import ELEMENTS, Real, cast
from tilewright.pytorch.layouts import is_dense, memory_order
from tilewright.pytorch.nodes import Kind, fake, numbers_in
from tilewright.pytorch.ops import bind, rule_for
from tilewright.pytorch.patches import VIEW_OF, Patch, PatchContext, patch_of
from tilewright.pytorch.reports import frames_of
from tilewright.pytorch.symbols import evaluate, expression_of, is_symbol, symbols_of
from tilewright.pytorch.values import Context, Result, Value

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

    def loose_symbols(self) -> list[Any]:
        """The symbols that no input has as a size."""
        sizes = {expression_of(size) for node in self.inputs for size in fake(node).shape}
        values = [fake(n) for node in self.nodes for n in (node, *node.all_input_nodes)]
        return sorted(
            {symbol for number in numbers_in(values) for symbol in symbols_of(number)} - sizes, key=str
        )

    def key(self) -> Hashable:
        """Equal for segments that compute the same, such as those of a model's repeated layers."""
        numbers = {node: k for k, node in enumerate((*self.inputs, *self.nodes))}

        def name(node: Node) -> str:
            return f"%{numbers[node]}" if node in numbers else repr(fake(node))

        steps = [
            (n.target, _origin(n), repr(map_arg((n.args, n.kwargs), name)), _describe(fake(n)))
            for n in self.nodes
        ]
        in_place = [tuple(map(name, group)) for group in (*self.donations.items(), self.patches)]
        return self.device, _describe([*map(fake, self.inputs)]), *steps, *map(name, self.outputs), *in_place

    def build(self) -> Any:
        """Its arguments are the inputs, or one empty tensor that tells the device, then loose symbols."""
        return _Lowering(self).module


class _Lowering:
    def __init__(self, segment: Segment) -> None:
        self.f = f = Function()
        self.device = segment.device.type
        self.symbols: dict[Any, Scalar] = {}
        self.sizes: dict[Any, Size] = {}
        numbers = {node: number for number, node in enumerate(segment.outputs)}
        donated = {holder: numbers[result] for holder, result in segment.donations.items()}
        tensors = {node: self._argument(fake(node), donated.get(node)) for node in segment.inputs}
        if not tensors:
            f.tensor("i8", [0])
        for symbol in segment.loose_symbols():
            self.symbols[symbol] = f.integer(least=0 if symbol.is_nonnegative else None)
        self.values: dict[Node, Any] = {
            node: self._input(fake(node), tensor, node in donated) for node, tensor in tensors.items()
        }
        self.depths: dict[Node, int] = {}
        patched = {part for patch in segment.patches.values() for part in patch.parts}
        for node in segment.nodes:
            with self._located(node):
                if node in segment.patches:
                    self.values[node] = self._patch(node, segment.patches[node])
                elif node not in patched:
                    self.values[node] = self._kept_shallow(node, self._lower(node))
        self.module = f.finish(*(self.values[node].tensor for node in segment.outputs))

    def _argument(self, example: Any, donated: int | None) -> Tensor:
        """A donated one has its axes in memory order, as results do."""
        order = range(example.dim()) if donated is None else memory_order(example)
        sizes = [example.shape[axis] for axis in order]
        shape, strides = (
            [n if isinstance(n := expression_of(number), int) else None for number in numbers]
            for numbers in (sizes, example.stride())
        )
        tensor = self.f.tensor(
            ELEMENTS[example.dtype], shape, None if is_dense(example, order) else strides, donated
        )
        for size, actual in zip(sizes, tensor.shape, strict=True):
            if isinstance(actual, Scalar) and is_symbol(size):
                self.symbols.setdefault(expression_of(size), actual)
            if isinstance(actual, Scalar) and statically_known_true(size >= 1):
                self.f.require(actual >= 1, "an input is empty, and was not when it was traced")
        return tensor

    def _input(self, example: Any, tensor: Tensor, is_donated: bool) -> Value:
        shape, layout = self._shape(example), self._result(example)
        for expected, actual in zip(
            layout.physical(shape) if is_donated else shape, tensor.shape, strict=True
        ):
            if isinstance(actual, Scalar) and actual is not expected:
                self.f.require(actual == expected, "an input does not have the shape that was traced")
        return layout.held_in(tensor) if is_donated else Value(shape, example.dtype, tensor.__getitem__)

    def _result(self, example: Any) -> Result:
        return Result(self._shape(example), example.dtype, memory_order(example))

    def _shape(self, example: Any) -> tuple[Size, ...]:
        """Equal expressions give the same object."""
        for size in example.shape:
            if expression_of(size) not in self.sizes:
                self.sizes[expression_of(size)] = self._number(size)
        return tuple(self.sizes[expression_of(size)] for size in example.shape)

    def _number(self, value: Any) -> Any:
        expression = expression_of(value)
        if isinstance(value, torch.SymFloat) and not isinstance(expression, float):
            return Real(lambda: evaluate(expression, self.f, self.symbols))
        return evaluate(expression, self.f, self.symbols)

    def _located(self, node: Node) -> AbstractContextManager[None]:
        return self.f.located(*(frames_of(node) or [(str(node.target), 1)])[-1])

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
