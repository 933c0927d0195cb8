"""Cuts an ATen graph into segments, around the calls that stay with PyTorch."""

import itertools
import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Graph, Node

from tilewright.pytorch.chains import gather_chains
from tilewright.pytorch.graph_edits import STARTS_BAND
from tilewright.pytorch.kinds import Kind, classify
from tilewright.pytorch.neighbours import decoding_of
from tilewright.pytorch.nodes import ancestors, device_of, fake, is_write
from tilewright.pytorch.ops import is_vendor
from tilewright.pytorch.options import Options
from tilewright.pytorch.reports import report_eager_op
from tilewright.pytorch.segment import Segment
from tilewright.pytorch.symbols import expression_of, is_symbol


class Plan:
    def __init__(self, graph: Graph, options: Options, reports: bool = True) -> None:
        self.kinds: dict[Node, Kind] = {}
        self.symbols: dict[Any, tuple[Node, int | None]] = {}
        """For each symbol, the node that is it or the axis of a tensor that has it."""
        self.steps: list[Node | Segment] = []
        self.owners: dict[Node, Segment] = {}
        self._open: Segment | None = None
        self._waiting: set[Node] = set()
        """The nodes that need the open segment."""
        self._decoding = {part for node in graph.nodes for part in decoding_of(node)}
        self._deferred: dict[Node, list[Node]] = {}
        """For a step in the decoding of weights, what computes it. That goes where its product does."""
        self._chained = set() if options.products == "vendor" else gather_chains(graph)
        for node in graph.nodes:
            self.kinds[node] = classify(node, self.kinds, self.symbols, options, node in self._chained)
            if self.kinds[node] is Kind.EAGER and reports:
                report_eager_op(node, options.strict)
            self._place(node)
        self._mark_outputs()

    def _place(self, node: Node) -> None:
        kind, waits = self.kinds[node], not self._waiting.isdisjoint(node.all_input_nodes)
        needed = (part for source in node.all_input_nodes for part in self._deferred.get(source, ()))
        deferred = [part for part in dict.fromkeys(needed) if part not in self.owners]
        if node in self._decoding and kind in (Kind.LOWERED, Kind.VIEW) and not waits:
            self._deferred[node] = [*deferred, *[node] * (kind is Kind.LOWERED)]
        elif kind is Kind.LOWERED:
            # A product cannot fuse with what it reads, and a cut there lets repeated layers share a program.
            starts_layer = waits and node.target is not operator.getitem and is_vendor(node.target)
            if starts_layer and node not in self._chained:
                self._close()
            for lowered in (*deferred, node):
                self._add(lowered)
        elif kind in (Kind.VIEW, Kind.PYTHON) and waits:
            for part in deferred:
                self._add(part)
            self._waiting.add(node)
        elif kind is not Kind.VIEW:
            for part in deferred:
                self._add(part)
            if waits or deferred or node.op == "output" or is_write(node) or STARTS_BAND in node.meta:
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

    def sources(self, nodes: Iterable[Node]) -> set[Node]:
        """These nodes, and those that their views, sizes and picks are taken from."""
        return ancestors(nodes, lambda node: self.kinds[node] in (Kind.VIEW, Kind.PYTHON))

    def _mark_outputs(self) -> None:
        read = (step.inputs if isinstance(step, Segment) else step.all_input_nodes for step in self.steps)
        needed = self.sources(itertools.chain.from_iterable(read))
        for node, segment in self.owners.items():
            if node in needed:
                segment.outputs[node] = None
