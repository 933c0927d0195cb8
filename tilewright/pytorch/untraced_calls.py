"""Calls that the traced graph would get wrong, and that Dynamo does not guard against. Those run in eager."""

import re
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import torch
from torch._guards import TracingContext
from torch.autograd import forward_ad
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from tilewright.pytorch.reports import report_eager
from tilewright.pytorch.result_views import loses_a_type

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_OVERLAP = "a write to an input that overlaps another"


class CallGuard:
    def __init__(self, source: GraphModule, inputs: Sequence[Any], strict: bool) -> None:
        self._source, self._inputs, self._strict = source, inputs, strict
        self._mutated: Collection[int] = ()
        self._traced_overlaps: set[Hashable] = set()
        self._flaw: str | None = None

    def learn(self, forward: GraphModule) -> None:
        """Call this while AOTAutograd compiles `forward`."""
        facts = TracingContext.get().fw_metadata.input_info
        self._mutated = {number for number, info in enumerate(facts) if info.mutates_data}
        if len(facts) == len(self._inputs):
            self._traced_overlaps = _overlaps(self._inputs, self._mutated) - {None}
        elif self._mutated:
            # It has renumbered the inputs. If it merged some that overlap, views of them come out wrong.
            self._mutated = range(len(self._inputs))
            self._flaw = _OVERLAP if _overlaps(self._inputs, self._mutated) else None
        # A write to windows is traced as their gradient, which zeroes the elements that no window covers.
        if forward.graph.find_nodes(op="call_function", target=torch.ops.aten.unfold_backward.default):
            self._flaw = "a write through unfold"
        if loses_a_type(forward.graph):
            self._flaw = "a returned view of an input with another type and dynamic sizes"
        if _returns_view_of_mutated_subclass(self._source):
            self._flaw = "a returned view of a mutated tensor subclass"

    def excuses_failure(self) -> bool:
        """Whether calls run in eager anyway. With dynamic sizes, tracing cannot merge inputs that overlap."""
        examples = enumerate(_examples(self._source.graph.find_nodes(op="placeholder")))
        written = {number for number, x in examples if isinstance(x, torch.Tensor) and x._version}
        self._flaw = _OVERLAP if _overlaps(self._inputs, written) else None
        return self._flaw is not None

    def around(self, compiled: Callable[..., Any]) -> Callable[..., Any]:
        eager, mutated, traced, strict = self._source, self._mutated, self._traced_overlaps, self._strict
        # The first call's inputs must not stay alive.
        flaw, self._inputs = self._flaw, ()
        # Tracing turns a write into a fresh tensor, without whatever lay around and between its elements.
        addressed = mutated if _addresses_storage(eager) else ()

        def call(*arguments: Any) -> Any:
            if flaw is not None:
                reason = flaw
            elif forward_ad._current_level >= 0 and any(map(_has_tangent, arguments)):
                reason = "a forward-mode tangent"
            elif mutated and not _overlaps(arguments, mutated) <= traced:
                reason = _OVERLAP
            elif addressed and not all(_is_its_storage(arguments[number]) for number in addressed):
                reason = "as_strided beside a write to part of a storage"
            else:
                return compiled(*arguments)
            report_eager(f"a graph has no lowering for {reason}", strict)
            return eager(*arguments)

        return call


def _examples(nodes: Sequence[Node]) -> list[Any]:
    """Dynamo's fake values, whose versions count the graph's writes."""
    return [node.meta.get("example_value") for node in nodes]


def _has_tangent(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None


def _returns_view_of_mutated_subclass(source: GraphModule) -> bool:
    """It would be placed as in the subclass's new value, whose inner tensors are all that we see."""
    inputs = _examples(source.graph.find_nodes(op="placeholder"))
    # An op over lists counts no version.
    has_lists = any(re.search(r"_foreach_\w+_\b", str(node.target)) for node in source.graph.nodes)
    wrappers = [x for x in inputs if is_traceable_wrapper_subclass(x) and (has_lists or x._version)]
    results = _examples(source.graph.output_node().all_input_nodes)
    views = [y for y in results if is_traceable_wrapper_subclass(y)]
    return any(y is not x and torch._C._is_alias_of(x, y) for x in wrappers for y in views)


def _addresses_storage(module: GraphModule) -> bool:
    graphs = (inner.graph for inner in module.modules() if isinstance(inner, GraphModule))
    return any("as_strided" in str(node.target) for graph in graphs for node in graph.nodes)


def _is_its_storage(value: Any) -> bool:
    return type(value) not in _PLAIN or value.nbytes == value.untyped_storage().nbytes()


def _overlaps(arguments: Sequence[Any], mutated: Collection[int]) -> set[Hashable]:
    """How each pair lies that may share an element which is written; `None` if tracing cannot see that."""
    spans = sorted(
        (start := x.data_ptr(), start + _reach(x), number)
        for number, x in enumerate(arguments if mutated else ())
        if type(x) in _PLAIN and x.layout is torch.strided
    )
    found: set[Hashable] = set()
    open_spans: list[tuple[int, int]] = []
    for start, end, number in spans:
        if start == end or not start:
            continue
        open_spans = [span for span in open_spans if span[0] > start]
        for _, other in open_spans:
            if number in mutated or other in mutated:
                found.add(_placement(arguments, other, number))
        open_spans.append((end, number))
    return found


def _reach(tensor: Any) -> int:
    """The bytes from its first element to beyond its last."""
    if tensor.is_contiguous():
        return int(tensor.nbytes)
    steps = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((steps + 1) * tensor.itemsize)


def _placement(arguments: Sequence[Any], *numbers: int) -> Hashable:
    first, second = pair = [arguments[number] for number in numbers]
    if not torch._C._is_alias_of(first, second):
        return None
    return numbers, *((x.storage_offset(), x.shape, x.stride()) for x in pair)
