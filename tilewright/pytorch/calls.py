"""A call that stays with PyTorch, described as a library call on dense or strided buffers."""

import operator
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._higher_order_ops.auto_functionalize import (
    auto_functionalized,
    auto_functionalized_v2,
    auto_functionalized_v2_dense,
)
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.pytorch.kinds import Kind, is_representable
from tilewright.pytorch.layouts import is_dense, memory_order
from tilewright.pytorch.nodes import fake, is_write
from tilewright.pytorch.ops import is_vendor
from tilewright.pytorch.segment import Segment
from tilewright.pytorch.symbols import SYMBOLIC, expression_of, symbols_of

_WRAPPERS = (auto_functionalized, auto_functionalized_v2, auto_functionalized_v2_dense)
# Collectives know their tensors by identity, and finish after they return.
_DISTRIBUTED = ("c10d", "_c10d", "_dtensor", "fsdp", "symm_mem", "inductor")
_STATE = re.compile(r"philox_\w+|rng_state|unused|cum_seq_\w+")
"""What attention keeps for its backward pass. Its device and shape are not always those that were traced."""

Path = tuple[int, ...]


@dataclass(frozen=True)
class Slot:
    """Stands for an integer that is known only at run time: the one with this number among a call's."""

    number: int


Extent = int | Slot


@dataclass(frozen=True)
class View:
    """A tensor that the op takes, as a part of an operand."""

    operand: int
    """An out is counted from the end."""
    dtype: Any
    shape: tuple[Extent, ...]
    strides: tuple[Extent, ...] | None
    """`None` if it is all of the operand, with whichever strides that has."""
    offset: Extent = 0
    is_whole: bool = False
    """Whether it is the operand as that is passed."""


@dataclass(frozen=True)
class Out:
    path: Path
    """Where it is in what the op returns."""
    dtype: Any
    shape: tuple[Extent, ...]
    order: tuple[int, ...]
    is_in_place: bool


def _picks(node: Node, path: Path = ()) -> Iterator[tuple[Path, Node]]:
    """The nodes that hold its results."""
    if not isinstance(fake(node), list | tuple) or any(u.target is not operator.getitem for u in node.users):
        yield from [(path, node)] if node.users else []
    else:
        for user in node.users:
            yield from _picks(user, (*path, user.args[1]))


class Call:
    def __init__(self, node: Node, kinds: Mapping[Node, Kind], device: Any) -> None:
        self.node, self.device = node, device
        self.alone = Segment(device)
        """The node and the views that it reads through."""
        self.alone.add(node, kinds)
        self.inputs = self.alone.inputs
        self.outputs = {pick: path for path, pick in _picks(node)}
        self.donations = self._lent()
        """For an input that the op overwrites, the result that stands for its new value."""
        self.may_retain = not isinstance(op := node.target, torch._ops.OpOverload) or op.namespace != "aten"
        """Whether the op might keep one of its tensors beyond the call."""

    def _lent(self) -> dict[Node, Node]:
        if self.node.target is not auto_functionalized_v2_dense:
            return {}
        bases, cloned = self.node.kwargs["_all_bases"], self.node.kwargs["_only_clone_these_bases"]
        first = len(fake(self.node)) - len(bases)
        picks = {path[0] - first: pick for pick, path in self.outputs.items()}
        return {base: picks[number] for number, base in enumerate(bases) if number not in cloned}

    def _base_of(self, node: Node) -> Node:
        while node not in self.inputs:
            node = node.args[0]
        return node

    def _tensors(self) -> list[Node]:
        return [node for node in self.node.all_input_nodes if isinstance(fake(node), torch.Tensor)]

    def can_be_described(self) -> bool:
        node, device = self.node, self.device
        others = (fake(source) for source in node.all_input_nodes if source not in self._tensors())
        examples = [fake(x) for x in (*self._tensors(), *self.inputs, *self.outputs)]
        return (
            _is_as_traced(node, self.outputs.values())
            and all(isinstance(value, int | torch.SymInt) for value in others)
            and all(
                is_representable(x, device) and not statically_known_true(x.numel() == 0) for x in examples
            )
            and len(set(self.outputs.values())) == len(self.outputs)
            and all(is_dense(fake(x)) for x in (*self.outputs, *self.donations))
            and all(x in self.inputs or _has_known_strides(fake(self._base_of(x))) for x in self._tensors())
        )

    def fits(self, computed: Collection[Node]) -> bool:
        """What a program computes is dense, so views that were traced across gaps do not hold for it."""
        bases = (self._base_of(x) for x in self._tensors() if x not in self.inputs)
        return all(is_dense(fake(base)) for base in bases if base in computed)

    def symbols(self) -> set[Any]:
        """All that its integers are computed from."""
        numbers = [fake(source) for source in self.node.all_input_nodes]
        for node in (*self._tensors(), *self.outputs):
            numbers += [*fake(node).shape, *self._placement(node)]
        return {symbol for n in numbers if isinstance(n, SYMBOLIC) for symbol in symbols_of(n)}

    def _placement(self, node: Node) -> list[Any]:
        """The strides and the offset by which it is found in its base."""
        example = fake(node)
        if node not in self.inputs and node not in self.outputs:
            return [*example.stride(), example.storage_offset() - fake(self._base_of(node)).storage_offset()]
        if is_dense(example, order := memory_order(example)):
            return [*example.stride(), 0]
        strides, span = [0] * example.dim(), 1
        for axis in reversed(order):
            strides[axis], span = span, span * example.shape[axis]
        return [*strides, 0]

    def describe(self, packed: Collection[Node]) -> "Description":
        """Its operands are the inputs that it reads, its integers, and then its outs."""
        numbers = {symbol: k for k, symbol in enumerate(self.alone.loose_symbols())}
        read = [node for node in self.inputs if node not in self.donations]

        def extent(value: Any) -> Any:
            expression = expression_of(value)
            return (
                expression
                if isinstance(expression, int)
                else Slot(numbers.setdefault(expression, len(numbers)))
            )

        def operand_of(base: Node) -> int:
            return (
                read.index(base)
                if base in read
                else list(self.outputs).index(self.donations[base]) - len(self.outputs)
            )

        def argument(node: Node) -> Any:
            if not isinstance(example := fake(node), torch.Tensor):
                return extent(example)
            place = operand_of(self._base_of(node)), example.dtype, tuple(map(extent, example.shape))
            if node in self.inputs and node not in packed and not is_dense(example):
                return View(*place, None, 0, True)
            *strides, offset = map(extent, self._placement(node))
            is_whole = node in self.inputs and (node not in packed or is_dense(example, range(example.dim())))
            return View(*place, tuple(strides), offset, is_whole)

        arguments, keywords = map_arg((self.node.args, self.node.kwargs), argument)
        in_place = self.donations.values()
        outs = tuple(
            Out(path, fake(x).dtype, tuple(map(extent, fake(x).shape)), memory_order(fake(x)), x in in_place)
            for x, path in self.outputs.items()
        )
        return Description(self.node.target, arguments, keywords, outs, read, list(numbers))


@dataclass(frozen=True)
class Description:
    op: Any
    arguments: Sequence[Any]
    keywords: Mapping[str, Any]
    """With a `View` for each tensor, and a `Slot` for each symbolic size."""
    outs: tuple[Out, ...]
    read: Sequence[Node]
    numbers: Sequence[Any]
    """An expression for each slot."""


def _has_known_strides(example: Any) -> bool:
    """Whether a program can hold an argument to the strides that were traced."""
    is_static = all(isinstance(expression_of(stride), int) for stride in example.stride())
    return is_static or is_dense(example)


def _is_as_traced(node: Node, used: Collection[Path]) -> bool:
    """ATen's ops that pass workspaces on to their gradients trace those with made-up shapes."""
    op = node.args[0] if node.target in _WRAPPERS else node.target
    if not isinstance(op, torch._ops.OpOverload) or is_write(node) or op.namespace.startswith(_DISTRIBUTED):
        return False
    if op.namespace != "aten":
        return not op.is_view
    names = [result.name for result in op._schema.returns]
    if is_vendor(op):
        given = [a.name for a, x in zip(op._schema.arguments, node.args, strict=False) if isinstance(x, Node)]
        return not any(map(_STATE.fullmatch, [*given, *(names[path[0]] for path in used if path)]))
    is_plain = names == ["values", "indices"] or all(path in ((), (0,)) for path in used)
    return is_plain and "backward" not in op.name() and not op.is_view
