"""Cuts an ATen graph into segments around the calls that stay with PyTorch, and joins it up again."""

import itertools
import operator
import os
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

import tilewright
from tilewright.pytorch.dump import dump
from tilewright.pytorch.layouts import memory_order
from tilewright.pytorch.nodes import Kind, classify, device_of, fake, fills_its_storage
from tilewright.pytorch.ops import is_vendor
from tilewright.pytorch.options import Options
from tilewright.pytorch.reports import report_eager
from tilewright.pytorch.segment import Segment
from tilewright.pytorch.symbols import expression_of, is_symbol

_graph_numbers = itertools.count()
_FRESH_AND_ROW_MAJOR = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default, torch.ops.aten.bmm.default)


def compile_graph(module: GraphModule, example_inputs: Sequence[Any], options: Options) -> Callable[..., Any]:
    plan = _Plan(module.graph, options)
    programs = _compile_segments([step for step in plan.steps if isinstance(step, Segment)], options)
    graph = _Assembly(module.graph, plan, programs).graph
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
        self._owners: dict[Node, Segment] = {}
        self._open: Segment | None = None
        self._waiting: set[Node] = set()
        """The nodes that need the open segment."""
        for node in graph.nodes:
            self.kinds[node] = classify(node, self.kinds, self.symbols, options)
            if self.kinds[node] is Kind.EAGER:
                report_eager(f"{node.target} has no lowering for these arguments", options.strict)
            self._place(node)
        self._mark_outputs()

    def _place(self, node: Node) -> None:
        kind, waits = self.kinds[node], not self._waiting.isdisjoint(node.all_input_nodes)
        if kind is Kind.LOWERED:
            # A product cannot fuse with what it reads, and a cut there lets repeated layers share a program.
            starts_layer = waits and node.target is not operator.getitem and is_vendor(node.target)
            if self._open is not None and (starts_layer or self._open.device != device_of(node)):
                self._close()
            self._open = self._owners[node] = self._open or Segment(device_of(node))
            self._open.add(node, self.kinds)
            self._waiting.add(node)
        elif kind in (Kind.VIEW, Kind.PYTHON) and waits:
            self._waiting.add(node)
        elif kind is not Kind.VIEW:
            if waits or node.op == "output":
                self._close()
            if kind not in (Kind.GIVEN, Kind.PYTHON):
                self.steps.append(node)
            self._note_symbols(node)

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
        for node, segment in self._owners.items():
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

    def __init__(self, old: Graph, plan: _Plan, programs: dict[Segment, tilewright.Program]) -> None:
        self.graph = graph = Graph()
        self.plan = plan
        self.copies: dict[Node, Node] = {}
        inputs = graph.placeholder("inputs")
        for number, node in enumerate(old.find_nodes(op="placeholder")):
            self.copies[node] = graph.call_function(operator.getitem, (inputs, number))
        graph.call_method("clear", (inputs,))
        for step in plan.steps:
            if isinstance(step, Segment):
                self._launch(step, programs[step])
            else:
                self._copy(step)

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
        view, is_new = fake(node), kinds[base] is Kind.LOWERED or base.target in _FRESH_AND_ROW_MAJOR
        offset = view.storage_offset() - fake(base).storage_offset()
        if not all(isinstance(number, int) for number in (*view.shape, *view.stride(), offset)):
            return None
        if not (fills_its_storage(fake(base)) if is_new else base.op == "placeholder" and offset == 0):
            return None
        place = tuple(view.shape), view.stride(), *[offset] * is_new
        return self.graph.call_method("as_strided", (self._copy(base), *place))

    def _argument(self, node: Node, device: Any) -> Node:
        argument, example = self._copy(node), fake(node)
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
        tensors = [self._argument(node, segment.device) for node in segment.inputs]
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
