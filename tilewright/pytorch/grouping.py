"""Joins the segments of a plan and the calls between them into as few programs as it can."""

from collections.abc import Collection, Iterable
from typing import TypeAlias

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from tilewright.pytorch.bodies import runs_bodies
from tilewright.pytorch.calls import Call
from tilewright.pytorch.group import Group
from tilewright.pytorch.kinds import Kind
from tilewright.pytorch.nodes import fake, is_write
from tilewright.pytorch.ops import is_vendor
from tilewright.pytorch.plan import Plan
from tilewright.pytorch.segment import Segment

Step: TypeAlias = Node | Segment | Group


def grouped(plan: Plan) -> list[Step]:
    grouping = _Grouping(plan)
    for step in plan.steps:
        grouping.place(step)
    needed: set[Node] = set()
    for joined in reversed(grouping.steps):
        if isinstance(joined, Node):
            needed |= plan.sources(joined.all_input_nodes)
            continue
        if isinstance(joined, Group):
            kept = needed | set(joined.donations.values())
            joined.outputs = {node: None for step in joined.steps for node in step.outputs if node in kept}
        needed |= plan.sources([*joined.inputs, *(plan.symbols[s][0] for s in joined.loose_symbols())])
    return grouping.steps


def as_call(plan: Plan, node: Node) -> Call | None:
    values = tree_leaves([fake(node), *map(fake, node.all_input_nodes)])
    devices = [value.device for value in values if isinstance(value, torch.Tensor)]
    if not _computes(plan, node) or not devices or devices[0].type not in ("cpu", "cuda"):
        return None
    call = Call(node, plan.kinds, devices[0])
    if not call.can_be_described() or not call.symbols() <= plan.symbols.keys():
        return None
    return None if _known_only_from(plan, call.symbols(), {node, *call.outputs}) else call


def _computes(plan: Plan, node: Node) -> bool:
    is_op = isinstance(node.target, torch._ops.OpOverload)
    is_check = is_op and node.target.overloadpacket is torch.ops.aten._assert_async
    return plan.kinds[node] is Kind.EAGER or is_check or (is_op and is_vendor(node.target))


def _known_only_from(plan: Plan, symbols: Iterable[object], nodes: Collection[Node]) -> bool:
    """Whether the value of one of the symbols is known only from those nodes."""
    return not plan.sources(plan.symbols[symbol][0] for symbol in symbols).isdisjoint(nodes)


class _Grouping:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.steps: list[Step] = []
        self._open: Group | None = None

    def place(self, step: Node | Segment) -> None:
        member = step if isinstance(step, Segment) else as_call(self._plan, step)
        if member is not None:
            if self._open is not None and not self._continues(self._open, member):
                self._close()
            self._open = self._open or Group(member.device)
            self._open.add(member)
        elif isinstance(step, Node):
            if self._open is not None and not self._can_precede(self._open, step):
                self._close()
            self.steps.append(step)

    def _close(self) -> None:
        """Calls alone, or one segment, gain nothing from a program around them."""
        assert self._open is not None
        group, self._open = self._open, None
        if len(group.steps) > 1 and any(isinstance(step, Segment) for step in group.steps):
            self.steps.append(group)
        else:
            self.steps += [step.node if isinstance(step, Call) else step for step in group.steps]

    def _continues(self, group: Group, step: Segment | Call) -> bool:
        if group.device != step.device or _known_only_from(self._plan, step.symbols(), group.computed):
            return False
        return isinstance(step, Segment) or step.fits(group.computed)

    def _can_precede(self, group: Group, node: Node) -> bool:
        """For views of inputs, checks on sizes and the like."""
        if (
            node.op != "call_function"
            or _computes(self._plan, node)
            or is_write(node)
            or runs_bodies(node.target)
        ):
            return False
        return self._plan.sources(node.all_input_nodes).isdisjoint(group.computed)
