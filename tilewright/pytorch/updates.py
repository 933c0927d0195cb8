"""Finds the segments that can compute an input's new value in the input's own memory.

AOTAutograd makes each update a new tensor, and ends the graph with a `copy_` of the last one to the input.
"""

import itertools
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence

import torch
from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2, auto_functionalized_v2_dense
from torch.fx import Node

from tilewright.pytorch.graph_edits import shape_text
from tilewright.pytorch.layouts import is_dense, memory_order
from tilewright.pytorch.nodes import fake, is_view, is_write
from tilewright.pytorch.segment import Segment


def writes_to_inputs(nodes: Iterable[Node]) -> list[Node]:
    return [n for n in nodes if n.target is torch.ops.aten.copy_.default and n.args[0].op == "placeholder"]


def base_of(node: Node) -> Node:
    """The node whose memory this one shares."""
    while shares_memory(node):
        node = node.args[0]
    return node


def shares_memory(node: Node) -> bool:
    """With its first argument."""
    is_piece = node.target is operator.getitem and is_view(node.args[0].target)
    return is_piece or is_view(node.target) or is_write(node)


def update_in_place(
    steps: Sequence[Node | Segment], owners: Mapping[Node, Segment], rebuilt: Collection[int]
) -> list[Node | Segment]:
    """Donates inputs to segments, and gives the steps without the copies that this saves.

    `rebuilt` are the numbers of the results which AOTAutograd takes from the inputs.
    """
    calls = [step for step in steps if isinstance(step, Node)]
    writes = writes_to_inputs(calls)
    if not writes or len(writes) != sum(map(is_write, calls)):
        return list(steps)
    donor = _Donor(steps, owners, rebuilt)
    saved = {write for write in writes if donor.replaces(write)}
    return [step for step in steps if step not in saved]


class _Donor:
    def __init__(
        self, steps: Sequence[Node | Segment], owners: Mapping[Node, Segment], rebuilt: Collection[int]
    ) -> None:
        self._owners = owners
        self._times = {step: time for time, step in enumerate(steps)}
        self._last_read: dict[Node, int] = {}
        self._returned: set[Node] = set()
        self._taken: set[Node] = set()
        for time, step in enumerate(steps):
            if isinstance(step, Segment):
                read = list(step.inputs)
            elif step.op == "output":
                read = [x for k, x in enumerate(step.args[0]) if isinstance(x, Node) and k not in rebuilt]
                self._returned = set(map(base_of, read))
            else:
                read = [step.args[1]] if is_write(step) else step.all_input_nodes
            self._last_read.update(dict.fromkeys(map(base_of, read), time))

    def replaces(self, write: Node) -> bool:
        """Tries to keep each update in the input's memory, or failing that the last."""
        target, node = write.args[:2]
        if node.target is operator.getitem and self._lend(target, node):
            return False
        updates: list[Node] = []
        while node in self._owners and _lie_alike(node, target):
            updates.insert(0, node)
            node = node.args[0] if node.args and isinstance(node.args[0], Node) else None
        return bool(updates) and (
            (node is target and self._donate(target, updates)) or self._donate(target, updates[-1:])
        )

    def _lend(self, target: Node, result: Node) -> bool:
        """Lets a custom op write to the input and not to a clone. The `copy_` then only counts a version."""
        call = result.args[0]
        if (
            call.target not in (auto_functionalized_v2, auto_functionalized_v2_dense)
            or result in self._returned
        ):
            return False
        bases = call.kwargs["_all_bases"]
        number = result.args[1] - (len(fake(call)) - len(bases))
        if number < 0 or bases[number] is not target or self._last_read[target] > self._times[call]:
            return False
        cloned = call.kwargs.get("_only_clone_these_bases", range(len(bases)))
        call.target = auto_functionalized_v2_dense
        call.update_kwarg("_only_clone_these_bases", tuple(k for k in cloned if k != number))
        return True

    def _donate(self, target: Node, updates: Sequence[Node]) -> bool:
        runs = [(segment, list(run)) for segment, run in itertools.groupby(updates, self._owners.__getitem__)]
        holders = [target, *(run[-1] for _, run in runs[:-1])]
        is_free = all(
            self._last_read.get(holder, 0) <= self._times[segment]
            for holder, (segment, _) in zip(holders, runs, strict=True)
        )
        if not is_free or updates[-1] in self._returned or not self._taken.isdisjoint(updates):
            return False
        self._taken.update(updates)
        for holder, (segment, run) in zip(holders, runs, strict=True):
            segment.donate(holder, run)
        return True


def _lie_alike(first: Node, second: Node) -> bool:
    a, b = fake(first), fake(second)
    if not isinstance(a, torch.Tensor) or (a.dtype, a.device) != (b.dtype, b.device):
        return False
    is_alike = shape_text(a.shape) == shape_text(b.shape) and memory_order(a) == memory_order(b)
    return is_alike and is_dense(a) and is_dense(b)
