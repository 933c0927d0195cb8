"""The arguments of a function under construction, and the sizes that follow from them."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.builder import Function, Scalar, Size, Tensor
from tilewright.pytorch.dtypes import Real, outer_element
from tilewright.pytorch.layouts import is_dense, memory_order
from tilewright.pytorch.nodes import fake
from tilewright.pytorch.reports import user_frame
from tilewright.pytorch.symbols import evaluate, expression_of, is_symbol
from tilewright.pytorch.values import Result

Extents = list[int | None]


def declared_layout(example: Any, is_packed: bool) -> tuple[Extents, Extents | None]:
    """The shape and strides of its argument. A packed one is dense, with its axes in memory order."""
    order = memory_order(example) if is_packed else range(example.dim())
    shape, strides = (
        [n if isinstance(n := expression_of(number), int) else None for number in numbers]
        for numbers in ([example.shape[axis] for axis in order], example.stride())
    )
    return shape, None if is_packed or is_dense(example, order) else strides


def place_of(nodes: Iterable[Node]) -> tuple[str, int, int]:
    """The user's line for the first of them that has one. The builder's default would be a line of ours."""
    return *next(filter(None, map(user_frame, nodes)), ("<model>", 1)), 1


class Signature:
    """`donated` gives the number of the result that some inputs take. Those are among the `packed`."""

    def __init__(
        self,
        f: Function,
        inputs: Iterable[Node],
        packed: Collection[Node],
        donated: Mapping[Node, int],
        loose_symbols: Iterable[Any],
        needs_tensor: bool,
        names: Mapping[Node, str] | None = None,
    ) -> None:
        self.f, self._names = f, names or {}
        self._symbols: dict[Any, Scalar] = {}
        self._sizes: dict[Any, Size] = {}
        self.tensors: dict[Node, Any] = {}
        for node in inputs:
            if is_symbol(example := fake(node)):
                self.tensors[node] = self._symbols[expression_of(example)] = f.integer(
                    None, self._names.get(node)
                )
            else:
                with self.at_first_use(node):
                    self.tensors[node] = self._argument(node, node in packed, donated.get(node))
        if needs_tensor and not self.tensors:
            f.tensor("i8", [0])
        for symbol in loose_symbols:
            self._symbols[symbol] = f.integer(least=0 if symbol.is_nonnegative else None)
        for node, tensor in self.tensors.items():
            if not isinstance(tensor, Tensor):
                continue
            layout = self.result(fake(node))
            shape = layout.physical(layout.shape) if node in packed else layout.shape
            for expected, actual in zip(shape, tensor.shape, strict=True):
                if isinstance(actual, Scalar) and actual is not expected:
                    with self.at_first_use(node):
                        f.require(
                            actual == expected, f"{self._name(node)} does not have the shape that was traced"
                        )

    def _name(self, node: Node) -> str:
        return self._names.get(node, "an input")

    def _argument(self, node: Node, is_packed: bool, donated: int | None) -> Tensor:
        example = fake(node)
        tensor = self.f.tensor(
            outer_element(example.dtype), *declared_layout(example, is_packed), donated, self._names.get(node)
        )
        order = memory_order(example) if is_packed else range(example.dim())
        for size, actual in zip((example.shape[axis] for axis in order), tensor.shape, strict=True):
            if isinstance(actual, Scalar) and is_symbol(size):
                self._symbols.setdefault(expression_of(size), actual)
            if isinstance(actual, Scalar) and statically_known_true(size >= 1):
                self.f.require(actual >= 1, f"{self._name(node)} is empty, and was not when it was traced")
        return tensor

    def finish(self, results: Mapping[Node, Any]) -> Any:
        return self.f.finish(*results.values(), dtypes=[outer_element(fake(node).dtype) for node in results])

    def result(self, example: Any) -> Result:
        return Result(
            tuple(self.size(expression_of(n)) for n in example.shape), example.dtype, memory_order(example)
        )

    def size(self, expression: Any) -> Size:
        """Equal expressions give the same object."""
        if expression not in self._sizes:
            self._sizes[expression] = evaluate(expression, self.f, self._symbols)
        return self._sizes[expression]

    def define(self, symbol: Any, value: Scalar) -> None:
        """For a loose symbol that is no argument."""
        self._symbols[symbol] = value

    def number(self, value: Any) -> Any:
        expression = expression_of(value)
        if isinstance(value, torch.SymFloat | torch.SymBool) and not isinstance(expression, float | bool):
            return Real(lambda: evaluate(expression, self.f, self._symbols), value.node.pytype)
        return evaluate(expression, self.f, self._symbols)

    def located(self, node: Node) -> AbstractContextManager[None]:
        return self.f.located(*user_frame(node) or (str(node.target), 1))

    def at_first_use(self, node: Node) -> AbstractContextManager[None]:
        """For the checks of an argument, which has no line of its own."""
        frame = next(filter(None, map(user_frame, sorted(node.users))), None)
        return nullcontext() if frame is None else self.f.located(*frame)
