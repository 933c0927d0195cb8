"""A place in the `vec` code being written, and what the values of `tix` are there."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias, cast

import numpy as np
import numpy.typing as npt
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.dialects import tix, vec
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.effects import effects_of
from tilewright.dialects.common.nodes import walk
from tilewright.dialects.common.scalar import function_of, index, integer_of
from tilewright.dialects.index.algebra import Expr
from tilewright.dialects.index.analysis import IndexAnalysis, IndexWriter
from tilewright.passes.analysis.strides import stride_along

Truths: TypeAlias = npt.NDArray[np.bool_]


@dataclass(frozen=True)
class Lanes:
    """The lanes stand for `count` consecutive points along `axis`, from `start`, a multiple of `count`."""

    axis: SSAValue
    start: SSAValue
    count: int
    varying: set[SSAValue]
    """The values of `tix` that may differ between lanes. The others stay scalars."""


def _address_ops(kernel: tix.KernelOp, analysis: IndexAnalysis) -> set[Operation]:
    """The arithmetic that only accesses use. Those write their offsets anew, from index expressions."""
    found: set[Operation] = set()

    def only_locates(user: Operation, position: int) -> bool:
        is_stored = position == 0 and not isinstance(user, tix.LoadOp | tix.PrefetchOp)
        return user in found or (
            isinstance(user, tix.LoadOp | tix.StoreOp | tix.PrefetchOp) and not is_stored
        )

    for op in reversed(walk(kernel)):
        if function_of(op) is not None and (result := op.results[0]).type == index:
            is_variable = any(atom.source is result for atom in analysis.expr(result).variables)
            if not is_variable and all(only_locates(use.operation, use.index) for use in result.uses):
                found.add(op)
    return found


class Scope:
    def __init__(self, analysis: IndexAnalysis, build: Builder, kernel: tix.KernelOp) -> None:
        self.analysis = analysis
        self.address_ops = _address_ops(kernel, analysis)
        self.build = build
        self.values: ChainMap[SSAValue, SSAValue] = ChainMap()
        self.lanes: Lanes | None = None
        self.mask: SSAValue | None = None
        """The active lanes, of which there is at least one; `None` for all."""
        self.on: Truths | None = None
        """The same, if they are known now."""
        self.is_unguarded = True
        """Whether no guard with known lanes has switched any of them off."""
        effects = effects_of(kernel)
        self.updated = effects.reads & effects.writes
        self.carries: dict[Operation, Sequence[SSAValue]] = {}
        """For each prefix, the merge of the iterations so far. All scopes of a kernel share it."""

    def inside(self, block: Block | None = None) -> Self:
        """A scope of its own, in a new block or continuing in this one."""
        inner = object.__new__(type(self))
        inner.__dict__.update(self.__dict__)
        inner.build = self.build.copy() if block is None else self.build.at_end(block)
        inner.values = self.values.new_child()
        return inner

    def with_lanes(self, lanes: Lanes, mask: SSAValue | None) -> Self:
        inner = self.inside()
        inner.lanes, inner.mask = lanes, mask
        count = lanes.count if mask is None else integer_of(cast(vec.MaskOp, mask.owner).count)
        inner.on = None if count is None else np.arange(lanes.count) < count
        numbers = inner.build.insert(vec.IotaOp(index, lanes.count)).result
        inner.values[lanes.axis] = inner.build.apply("addi", lanes.start, numbers)
        return inner

    def __getitem__(self, value: SSAValue) -> SSAValue:
        for known in self.values.maps:
            if (found := known.get(value)) is not None:
                return found
        return value

    def varies(self, value: SSAValue) -> bool:
        return self.lanes is not None and value in self.lanes.varying

    def type_of(self, value: SSAValue) -> Attribute:
        return (
            vec.vector_type(value.type, self.lanes.count) if self.lanes and self.varies(value) else value.type
        )

    def as_type(self, value: SSAValue, type_: Attribute) -> SSAValue:
        """A value of `vec`, splatted if `type_` is a vector."""
        return self.build.splat(value, count) if (count := vec.lanes_of(type_)) else value

    def stride(self, value: Expr) -> Expr | None:
        """The step of an expression from one lane to the next, if it is even."""
        if self.lanes is None:
            return Expr.of(0)
        return stride_along(value, self.lanes.axis, self.lanes.varying, self.analysis)

    def first_lane(self, value: Expr) -> SSAValue:
        """The scalar value in lane 0 of an expression that has a stride."""
        lanes = self.lanes

        def lookup(source: SSAValue) -> SSAValue:
            return lanes.start if lanes is not None and source is lanes.axis else self[source]

        return IndexWriter(self.analysis, self.build, lookup)(value)

    def all_lanes(self, value: Expr) -> SSAValue:
        return IndexWriter(self.analysis, self.build, self.__getitem__)(value)

    def active(self, condition: SSAValue) -> SSAValue:
        """The active lanes in which a vector condition holds."""
        return condition if self.mask is None else self.build.apply("andi", self.mask, condition)
