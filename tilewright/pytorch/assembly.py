"""The FX graph that runs a plan: its programs, and whatever they cannot hold."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright import Program
from tilewright.pytorch.group import Group
from tilewright.pytorch.grouping import Step
from tilewright.pytorch.kinds import Kind
from tilewright.pytorch.layouts import fills_its_storage, is_dense, memory_order
from tilewright.pytorch.nodes import device_of, fake, is_view
from tilewright.pytorch.ops.random import DRAW_KEY, draw_keys
from tilewright.pytorch.plan import Plan
from tilewright.pytorch.segment import Segment

_FRESH_AND_ROW_MAJOR = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default)


def _as_list(*values: Any) -> list[Any]:
    return list(values)


def _layout(example: Any) -> str:
    """As text, since to compare symbolic sizes would add a guard."""
    return str((example.dtype, example.shape, example.stride()))


class Assembly:
    """Writes `graph`. Views and size arithmetic are copied from `old` only if something there needs them.

    With `knows_strides` the inputs lie as they were traced. With `hands_over` a program may free them.
    """

    def __init__(
        self,
        old: Graph,
        plan: Plan,
        steps: Sequence[Step],
        programs: Mapping[Segment | Group, Program],
        bodies: Mapping[Node, Callable[..., Any]],
        knows_strides: bool,
        hands_over: bool,
    ) -> None:
        self.graph = graph = Graph()
        self.plan, self.knows_strides, self.hands_over = plan, knows_strides, hands_over
        inputs = graph.placeholder("inputs")
        self.copies = {node: graph.call_function(getter) for node, getter in bodies.items()}
        for number, node in enumerate(old.find_nodes(op="placeholder")):
            self.copies[node] = graph.call_function(operator.getitem, (inputs, number))
        graph.call_method("clear", (inputs,))
        self.in_place = {node for segment in programs for node in segment.donations.values()}
        self._draw(old.find_nodes(op="call_function", target=DRAW_KEY))
        for step in steps:
            if isinstance(step, Node):
                self._copy(step)
            else:
                self._launch(step, programs[step])

    def _draw(self, keys: Sequence[Node]) -> None:
        """One call for all the keys of a device."""
        for device in dict.fromkeys(map(device_of, keys)):
            own = [key for key in keys if device_of(key) == device]
            drawn = self.graph.call_function(draw_keys, (len(own), device))
            for number, key in enumerate(own):
                self.copies[key] = self.graph.call_function(operator.getitem, (drawn, number))

    def _copy(self, node: Node) -> Node:
        pending = [node]
        while pending:
            current = pending[-1]
            if current in self.copies:
                pending.pop()
            elif (view := self._as_one_view(current)) is not None:
                self.copies[current] = view
            elif missing := [source for source in current.all_input_nodes if source not in self.copies]:
                pending += reversed(missing)
            else:
                find = self._result if current.op == "output" else self.copies.__getitem__
                self.copies[current] = self.graph.node_copy(current, find)
        return self.copies[node]

    def _result(self, node: Node) -> Node:
        """Autograd restricts writes to a view, so what is none in eager must be none here."""
        copy, source = self.copies[node], node
        while source.target is torch.ops.aten._unsafe_view.default:
            source = source.args[0]
        is_our_view = copy.target in ("as_strided", "permute", "view") and not is_view(source.target)
        return self.graph.call_method("detach", (copy,)) if is_our_view else copy

    def _as_one_view(self, node: Node) -> Node | None:
        """A chain of views as a single call, if its base is sure to have the layout that was traced."""
        base, kinds, reads_storage = node, self.plan.kinds, False
        while kinds[base] is Kind.VIEW:
            base, reads_storage = base.args[0], reads_storage or "as_strided" in str(base.target)
        if base is node or not isinstance(fake(base), torch.Tensor):
            return None
        view, whole, is_input = fake(node), fake(base), base.op == "placeholder" or base in self.in_place
        is_new = not is_input and (kinds[base] is Kind.LOWERED or base.target in _FRESH_AND_ROW_MAJOR)
        offset = view.storage_offset() - whole.storage_offset()
        if not all(isinstance(number, int) for number in (*view.shape, *view.stride(), offset)):
            return None
        is_same = offset == 0 and _layout(view) == _layout(whole)
        if is_same and is_dense(whole) and not reads_storage:
            return self.graph.call_method("detach", (self._copy(base),))
        # An input may start anywhere in its storage, and one that we saved has lost its gaps.
        is_usable_input = is_input and self.knows_strides and offset == 0 and is_dense(whole)
        if not (fills_its_storage(whole) if is_new else is_usable_input):
            return None
        place = tuple(view.shape), view.stride(), *[offset] * is_new
        return self.graph.call_method("as_strided", (self._copy(base), *place))

    def _argument(self, node: Node, is_packed: bool, device: Any) -> Node:
        argument, example = self._copy(node), fake(node)
        if is_packed and (order := memory_order(example)) != tuple(sorted(order)):
            argument = self.graph.call_method("permute", (argument, order))
        if example.device != device:
            argument = self.graph.call_method("to", (argument, device))
        return argument

    def _symbol(self, symbol: Any) -> Node:
        node, axis = self.plan.symbols[symbol]
        return self._copy(node) if axis is None else self.graph.call_method("size", (self._copy(node), axis))

    def _launch(self, segment: Segment | Group, program: Program) -> None:
        def kernels(*arguments: Any) -> Any:
            return program(*arguments)

        def kernels_consuming(arguments: list[Any]) -> Any:
            return program.consume(arguments)

        graph, packed = self.graph, segment.packed if isinstance(segment, Group) else segment.donations
        tensors = [self._argument(node, node in packed, segment.device) for node in segment.inputs]
        tensors = tensors or [
            graph.call_function(torch.empty, (0,), {"dtype": torch.int8, "device": segment.device})
        ]
        arguments = (*tensors, *map(self._symbol, segment.loose_symbols()))
        if self.hands_over and isinstance(segment, Group):
            # The list is a step of its own, after which the graph's variables for the arguments are gone.
            call = graph.call_function(kernels_consuming, (graph.call_function(_as_list, arguments),))
        else:
            call = graph.call_function(kernels, arguments)
        for number, node in enumerate(segment.outputs):
            result = (
                call if len(segment.outputs) == 1 else graph.call_function(operator.getitem, (call, number))
            )
            if node not in self.in_place and statically_known_true(fake(node).numel() == 0):
                # A program promises nothing of the strides of an empty result.
                result = graph.call_method("new_empty", (result, graph.call_method("size", (result,))))
            if (order := memory_order(fake(node))) != tuple(sorted(order)):
                result = graph.call_method("permute", (result, [order.index(k) for k in range(len(order))]))
            self.copies[node] = result
