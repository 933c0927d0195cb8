"""A run of segments and library calls that becomes one program."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import torch
from torch.fx import Node

from tilewright import Library
from tilewright.builder import Function, Tensor
from tilewright.pytorch.calls import Call, Description
from tilewright.pytorch.dtypes import ELEMENTS
from tilewright.pytorch.kinds import has_own_product
from tilewright.pytorch.layouts import is_dense
from tilewright.pytorch.native_routines import NativeBody, fills_outs, has_native_routine, native_source
from tilewright.pytorch.nodes import fake
from tilewright.pytorch.ops import is_vendor
from tilewright.pytorch.python_routines import PythonRoutine, is_replayable, vendor_settings
from tilewright.pytorch.segment import Segment
from tilewright.pytorch.signature import Signature, declared_layout, place_of
from tilewright.pytorch.symbols import expression_of


class Group:
    def __init__(self, device: Any) -> None:
        self.device = device
        self.steps: list[Segment | Call] = []
        self.computed: set[Node] = set()
        self.inputs: dict[Node, None] = {}
        self.outputs: dict[Node, None] = {}
        self.donations: dict[Node, Node] = {}
        """For an input that it overwrites, the output that it leaves there."""
        self._symbols: set[Any] = set()

    def add(self, step: Segment | Call) -> None:
        self.steps.append(step)
        self.inputs |= {node: None for node in step.inputs if node not in self.computed}
        self.computed.update(step.outputs)
        self._symbols |= step.symbols()
        homes = {update: holder for holder, update in self.donations.items()}
        for holder, update in step.donations.items():
            if homes.get(holder, holder) in self.inputs:
                self.donations[homes.get(holder, holder)] = update

    def loose_symbols(self) -> list[Any]:
        sizes = {expression_of(size) for x in map(fake, self.inputs) for size in getattr(x, "shape", [x])}
        return sorted(self._symbols - sizes, key=str)

    @property
    def packed(self) -> set[Node]:
        """What it holds with the axes in memory order. For an input, that fixes strides which vary."""
        tensors = (x for x in self.inputs if isinstance(fake(x), torch.Tensor))
        varying = (x for x in tensors if None in (declared_layout(fake(x), False)[1] or ()))
        return {
            *self.computed,
            *self.donations,
            *(x for x in varying if is_dense(fake(x))),
        }

    def key(self) -> Hashable:
        """Equal for groups that compute the same."""
        results = (node for step in self.steps for node in step.outputs)
        numbers, packed = {node: k for k, node in enumerate((*self.inputs, *results))}, self.packed
        steps = [
            (
                step.key(packed)
                if isinstance(step, Segment)
                else (step.alone.key(packed), *step.outputs.values())
            )
            for step in self.steps
        ]
        wiring = [*(step.inputs for step in self.steps), self.outputs, *self.donations.items()]
        return *steps, *(tuple(numbers[node] for node in nodes) for nodes in wiring)


class GroupModule:
    """Its arguments are as a segment's. With `has_own`, a vendor's product also gets kernels of our own."""

    def __init__(self, group: Group, has_own: bool) -> None:
        self._group, self._packed, self._has_own = group, group.packed, has_own
        self.parts: dict[Hashable, Any] = {}
        """A module for each distinct segment."""
        self._own: dict[Hashable, Any] = {}
        self._names: dict[Hashable, str] = {}
        self._functions: dict[str, Callable[..., Any]] = {}
        self._native: dict[str, str] = {}
        self._replayable: set[str] = set()

    def build(
        self,
        names: Mapping[Node, str] | None = None,
        prologue: Callable[[Signature], None] | None = None,
        after_step: Callable[[], object] = lambda: None,
    ) -> tuple[Any, Library]:
        """The module, and the routines that it calls.

        With `names` it takes only its inputs. A `prologue` then checks them and defines the loose symbols.
        """
        group = self._group
        place = place_of(
            x for step in group.steps for x in (step.nodes if isinstance(step, Segment) else [step.node])
        )
        f, symbols = Function(position=place), group.loose_symbols() if names is None else ()
        numbers = {node: number for number, node in enumerate(group.outputs)}
        donated = {holder: numbers[result] for holder, result in group.donations.items()}
        with f.located(*place):
            signature = Signature(f, group.inputs, self._packed, donated, symbols, names is None, names)
            if prologue is not None:
                prologue(signature)
            for step in group.steps:
                results = (
                    self._call(step, signature) if isinstance(step, Call) else self._run(step, signature)
                )
                signature.tensors.update(zip(step.outputs, results, strict=True))
                after_step()
            module = signature.finish({node: signature.tensors[node] for node in group.outputs})
        native = native_source(self._native.items())
        return module, Library(self._functions, native, self._replayable, vendor_settings)

    def _run(self, segment: Segment, signature: Signature) -> list[Tensor]:
        if (key := segment.key(self._packed)) not in self.parts:
            self.parts[key] = segment.build(f"part{len(self.parts)}", self._packed)
        tensors = [signature.tensors[node] for node in segment.inputs]
        with signature.located(next(iter(segment.nodes))):
            return signature.f.call(
                self.parts[key], [*tensors, *map(signature.size, segment.loose_symbols())]
            )

    def _call(self, call: Call, signature: Signature) -> list[Tensor]:
        description, homes = call.describe(self._packed), {new: old for old, new in call.donations.items()}
        name, outs = self._routine(description), list[Any]()
        for node in call.outputs:
            layout = signature.result(fake(node))
            new = ELEMENTS[layout.dtype], layout.physical(layout.shape)
            outs.append(signature.tensors[homes[node]] if node in homes else new)
        own = None
        if self._has_own and has_own_product(call.node):
            call.alone.outputs[call.node] = None
            if (key := (name, call.alone.key(self._packed))) not in self._own:
                self._own[key] = call.alone.build(f"own_{name}", self._packed, len(description.numbers))
            own = self._own[key]
        arguments = [
            *(signature.tensors[x] for x in description.read),
            *map(signature.size, description.numbers),
        ]
        allocates = not (name in self._native and fills_outs(description))
        with signature.located(call.node):
            return signature.f.library(name, arguments, outs, own, allocates, retains=call.may_retain)

    def _routine(self, call: Description) -> str:
        layouts = [declared_layout(fake(node), node in self._packed) for node in call.read]
        key = call.op, repr((call.arguments, call.keywords, call.outs, layouts))
        if key not in self._names:
            op = call.op if hasattr(call.op, "overloadpacket") else call.arguments[0]
            stem = re.sub(r"^[^A-Za-z]+|\W", "", op.overloadpacket.__name__, flags=re.ASCII) or "op"
            name = self._names[key] = f"{'' if is_vendor(op) else 'eager_'}{stem}_{len(self._names)}"
            self._functions[name] = PythonRoutine(call)
            if self._group.device.type == "cpu" and has_native_routine(call):
                self._native[name] = NativeBody(call, layouts).text
            if is_replayable(call):
                self._replayable.add(name)
        return self._names[key]
