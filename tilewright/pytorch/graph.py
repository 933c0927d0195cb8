"""Cuts an ATen graph into segments around the calls that stay with PyTorch, and joins it up again."""

import itertools
import operator
import os
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

import tilewright
from tilewright.pytorch.bodies import compiled_bodies
from tilewright.pytorch.dump import dump
from tilewright.pytorch.layouts import fills_its_storage, is_dense, memory_order
from tilewright.pytorch.nodes import Kind, classify, device_of, fake, is_write
from tilewright.pytorch.ops import is_vendor
from tilewright.pytorch.ops.random import DRAW_KEY, draw_keys
from tilewright.pytorch.options import Options
from tilewright.pytorch.product_choice import widens_weights
from tilewright.pytorch.reports import report_eager_op
from tilewright.pytorch.segment import Segment
from tilewright.pytorch.symbols import expression_of, is_symbol
from tilewright.pytorch.updates import update_in_place, writes_to_inputs

_graph_numbers = itertools.count()
_FRESH_AND_ROW_MAJOR = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default)


def compile_graph(
    module: GraphModule,
    example_inputs: Sequence[Any],
    options: Options,
    rebuilt: Collection[int] = (),
    is_body: bool = False,
) -> Callable[..., Any]:
    """`rebuilt` are the numbers of the results that stand for views of inputs.

    The inputs of a body, such as the slices of a scan, need not have the strides that were traced.
    """
    for write in writes_to_inputs(module.graph.nodes):
        write.replace_all_uses_with(write.args[0])
    plan = _Plan(module.graph, options)
    plan.steps = update_in_place(plan.steps, plan.owners, rebuilt)
    programs = _compile_segments([step for step in plan.steps if isinstance(step, Segment)], options)
    bodies = compiled_bodies(module, lambda body: compile_graph(body, (), options, is_body=True))
    graph = _Assembly(module.graph, plan, programs, bodies, knows_strides=not is_body).graph
    forward = GraphModule(module, graph).forward

    # The list is handed over, so that each input can be freed after its last use.
    def call(inputs: list[Any]) -> Any:
        return forward(inputs)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


class _Plan:
    def __init__(self, graph: Graph, options: Options) -> None:
        self.kinds: dict[Node, Kind] = {}
        self.symbols: dict[Any, tuple[Node, int | None]] = {}
        """For each symbol, the node that is it or the axis of a tensor that has it."""
        self.steps: list[Node | Segment] = []
        self.owners: dict[Node, Segment] = {}
        self._open: Segment | None = None
        self._waiting: set[Node] = set()
        """The nodes that need the open segment."""
        self._casts: dict[Node, Node] = {}
        """For a cast of weights and for its views, the cast, which goes where its product does."""
        for node in graph.nodes:
            self.kinds[node] = classify(node, self.kinds, self.symbols, options)
            if self.kinds[node] is Kind.EAGER:
                report_eager_op(node, options.strict)
            self._place(node)
        self._mark_outputs()

    def _place(self, node: Node) -> None:
        kind, waits = self.kinds[node], not self._waiting.isdisjoint(node.all_input_nodes)
        casts = [self._casts.pop(source) for source in node.all_input_nodes if source in self._casts]
        if kind is Kind.LOWERED and widens_weights(node):
            self._casts[node] = node
        elif kind is Kind.VIEW and casts:
            self._casts[node] = casts[0]
        elif kind is Kind.LOWERED:
            # A product cannot fuse with what it reads, and a cut there lets repeated layers share a program.
            starts_layer = waits and node.target is not operator.getitem and is_vendor(node.target)
            if starts_layer:
                self._close()
            for lowered in (*casts, node):
                self._add(lowered)
        elif kind in (Kind.VIEW, Kind.PYTHON) and waits:
            self._waiting.add(node)
        elif kind is not Kind.VIEW:
            for cast in casts:
                self._add(cast)
            if waits or casts or node.op == "output" or is_write(node):
                self._close()
            if kind not in (Kind.GIVEN, Kind.PYTHON):
                self.steps.append(node)
            self._note_symbols(node)

    def _add(self, node: Node) -> None:
        if self._open is not None and self._open.device != device_of(node):
            self._close()
        self._open = self.owners[node] = self._open or Segment(device_of(node))
        self._open.add(node, self.kinds)
        self._waiting.add(node)

    def _close(self) -> None:
        self.steps += [self._open] if self._open else []
        self._open = None
        self._waiting.clear()

    def _note_symbols(self, node: Node) -> None:
        value = fake(node)
        for axis, size in enumerate(value.shape) if isinstance(value, torch.Tensor) else [(None, value)]:
            if is_symbol(size):
                self.symbols.setdefault(expression_of(size), (node, axis))

    def _mark_outputs(self) -> None:
        pending, seen = list[Node](), set[Node]()
        for step in reversed(self.steps):
            pending += step.inputs if isinstance(step, Segment) else step.all_input_nodes
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                pending += node.all_input_nodes if self.kinds[node] in (Kind.VIEW, Kind.PYTHON) else ()
        for node, segment in self.owners.items():
            if node in seen:
                segment.outputs[node] = None


def _compile_segments(segments: Sequence[Segment], options: Options) -> dict[Segment, tilewright.Program]:
    """The C++ compiler works on earlier segments while later ones are built and lowered."""
    distinct: dict[Hashable, Future[tilewright.Program]] = {}
    futures, number = {}, next(_graph_numbers)
    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        for segment in segments:
            if (key := segment.key()) not in distinct:
                module = segment.build()
                if options.dump is not None:
                    dump(module, Path(options.dump) / f"graph{number}_part{len(distinct)}.mlir")
                target = "cuda" if segment.device.type == "cuda" else options.cpu
                distinct[key] = pool.submit(
                    tilewright.compile,
                    module,
                    target,
                    tuning=options.tuning,
                    tune=options.tune,
                    on_failure=options.on_failure,
                )
            futures[segment] = distinct[key]
    return {segment: future.result() for segment, future in futures.items()}


class _Assembly:
    """The graph that runs. Views and size arithmetic are copied only if something there needs them."""

    def __init__(
        self,
        old: Graph,
        plan: _Plan,
        programs: dict[Segment, tilewright.Program],
        bodies: Mapping[Node, Callable[..., Any]],
        knows_strides: bool,
    ) -> None:
        self.graph = graph = Graph()
        self.plan, self.knows_strides = plan, knows_strides
        inputs = graph.placeholder("inputs")
        self.copies = {node: graph.call_function(getter) for node, getter in bodies.items()}
        for number, node in enumerate(old.find_nodes(op="placeholder")):
            self.copies[node] = graph.call_function(operator.getitem, (inputs, number))
        graph.call_method("clear", (inputs,))
        self.in_place = {node for segment in programs for node in segment.donations.values()}
        self._draw(old.find_nodes(op="call_function", target=DRAW_KEY))
        for step in plan.steps:
            if isinstance(step, Segment):
                self._launch(step, programs[step])
            else:
                self._copy(step)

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
                self.copies[current] = self.graph.node_copy(current, self.copies.__getitem__)
        return self.copies[node]

    def _as_one_view(self, node: Node) -> Node | None:
        """A chain of views as a single call, if its base is sure to have the layout that was traced."""
        base, kinds = node, self.plan.kinds
        while kinds[base] is Kind.VIEW:
            base = base.args[0]
        if base is node or not isinstance(fake(base), torch.Tensor):
            return None
        view, whole, is_input = fake(node), fake(base), base.op == "placeholder" or base in self.in_place
        is_new = not is_input and (kinds[base] is Kind.LOWERED or base.target in _FRESH_AND_ROW_MAJOR)
        offset = view.storage_offset() - whole.storage_offset()
        if not all(isinstance(number, int) for number in (*view.shape, *view.stride(), offset)):
            return None
        # An input may start anywhere in its storage, and one that we saved has lost its gaps.
        is_usable_input = (
            is_input and self.knows_strides and offset == 0 and is_dense(whole, memory_order(whole))
        )
        if not (fills_its_storage(whole) if is_new else is_usable_input):
            return None
        place = tuple(view.shape), view.stride(), *[offset] * is_new
        return self.graph.call_method("as_strided", (self._copy(base), *place))

    def _argument(self, node: Node, segment: Segment) -> Node:
        argument, example, device = self._copy(node), fake(node), segment.device
        if node in segment.donations and (order := memory_order(example)) != tuple(sorted(order)):
            argument = self.graph.call_method("permute", (argument, order))
        if example.device != device:
            argument = self.graph.call_method("to", (argument, device))
        return (
            self.graph.call_method("view", (argument, torch.int8))
            if example.dtype == torch.uint8
            else argument
        )

    def _symbol(self, symbol: Any) -> Node:
        node, axis = self.plan.symbols[symbol]
        return self._copy(node) if axis is None else self.graph.call_method("size", (self._copy(node), axis))

    def _launch(self, segment: Segment, program: tilewright.Program) -> None:
        def kernels(*arguments: Any) -> Any:
            return program(*arguments)

        graph = self.graph
        tensors = [self._argument(node, segment) for node in segment.inputs]
        tensors = tensors or [
            graph.call_function(torch.empty, (0,), {"dtype": torch.int8, "device": segment.device})
        ]
        call = graph.call_function(kernels, (*tensors, *map(self._symbol, segment.loose_symbols())))
        for number, node in enumerate(segment.outputs):
            result = (
                call if len(segment.outputs) == 1 else graph.call_function(operator.getitem, (call, number))
            )
            if fake(node).dtype == torch.uint8:
                result = graph.call_method("view", (result, torch.uint8))
            if (order := memory_order(fake(node))) != tuple(sorted(order)):
                result = graph.call_method("permute", (result, [order.index(k) for k in range(len(order))]))
            self.copies[node] = result
