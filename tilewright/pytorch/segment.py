"""A run of a graph's nodes that becomes one program."""

import operator
import re
from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from tilewright.builder import Function, Scalar, Size, Tensor
from tilewright.pytorch.dtypes import ELEMENTS, Real
from tilewright.pytorch.layouts import is_dense, memory_order
from tilewright.pytorch.nodes import Kind, fake, numbers_in
from tilewright.pytorch.ops import bind, rule_for
from tilewright.pytorch.symbols import evaluate, expression_of, is_symbol, symbols_of
from tilewright.pytorch.values import Context, Result, Value

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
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
        return self.device, _describe([fake(n) for n in self.inputs]), *steps, *map(name, self.outputs)

    def build(self) -> Any:
        """Its arguments are the inputs, or one empty tensor that tells the device, then loose symbols."""
        return _Lowering(self).module


class _Lowering:
    def __init__(self, segment: Segment) -> None:
        self.f = f = Function()
        self.device = segment.device.type
        self.symbols: dict[Any, Scalar] = {}
        self.sizes: dict[Any, Size] = {}
        tensors = {node: self._argument(fake(node)) for node in segment.inputs}
        if not tensors:
            f.tensor("i8", [0])
        for symbol in segment.loose_symbols():
            self.symbols[symbol] = f.integer(least=0 if symbol.is_nonnegative else None)
        self.values: dict[Node, Any] = {
            node: self._input(fake(node), tensor) for node, tensor in tensors.items()
        }
        self.depths: dict[Node, int] = {}
        for node in segment.nodes:
            with self._located(node):
                self.values[node] = self._kept_shallow(node, self._lower(node))
        self.module = f.finish(*(self.values[node].tensor for node in segment.outputs))

    def _argument(self, example: Any) -> Tensor:
        sizes = list(map(expression_of, example.shape))
        strides = [n if isinstance(n := expression_of(step), int) else None for step in example.stride()]
        shape = [size if isinstance(size, int) else None for size in sizes]
        tensor = self.f.tensor(
            ELEMENTS[example.dtype], shape, None if is_dense(example, range(example.dim())) else strides
        )
        for size, actual in zip(example.shape, tensor.shape, strict=True):
            if isinstance(actual, Scalar) and is_symbol(size):
                self.symbols.setdefault(expression_of(size), actual)
            if isinstance(actual, Scalar) and statically_known_true(size >= 1):
                self.f.require(actual >= 1, "an input is empty, and was not when it was traced")
        return tensor

    def _input(self, example: Any, tensor: Tensor) -> Value:
        shape = self._shape(example)
        for expected, actual in zip(shape, tensor.shape, strict=True):
            if isinstance(actual, Scalar) and actual is not expected:
                self.f.require(actual == expected, "an input does not have the shape that was traced")
        return Value(shape, example.dtype, tensor.__getitem__)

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
        frames = _FRAME.findall(node.meta.get("stack_trace") or "")
        return (
            self.f.located(frames[-1][0], int(frames[-1][1]))
            if frames
            else self.f.located(str(node.target), 1)
        )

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

        def value(source: Node) -> Any:
            if source not in self.values:
                return self._number(fake(source))
            return replace(self.values[source], is_on_cpu=fake(source).device.type == "cpu")

        arguments, keywords = bind(node.target, map_arg(node.args, value), map_arg(node.kwargs, value))
        results = [Result(self._shape(t), t.dtype, memory_order(t)) for t in tree_leaves(fake(node))]
        rule = rule_for(node.target)
        assert rule is not None
        return rule.lower(Context(self.f, results, self.device, _origin(node)), *arguments, **keywords)
