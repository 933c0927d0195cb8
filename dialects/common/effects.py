"""What an op reads, writes and whether it can fail, from the traits that it declares."""

from collections.abc import Set
from dataclasses import dataclass, field
from enum import Enum, auto

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.traits import (
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    RecursiveMemoryEffect,
    Resource,
)

from tilewright.dialects.common.scalar import function_of


@dataclass(frozen=True)
class FailureResource(Resource):
    """The program's outcome, which a failed check sets."""

    def name(self) -> str:
        return "<Failure>"


@dataclass(frozen=True)
class CacheResource(Resource):
    """What the processor's caches hold, on which no value depends."""

    def name(self) -> str:
        return "<Cache>"


_FAILURE = EffectInstance(MemoryEffectKind.WRITE, resource=FailureResource())
_HINT = EffectInstance(MemoryEffectKind.WRITE, resource=CacheResource())


class WarmsCache(MemoryEffect):
    """The op is there for speed alone, and is not dead for having no result."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {_HINT}


class MayFail(MemoryEffect):
    """The op can stop the program. It is never dead, but a repeat of it is."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {_FAILURE}


class ReadsBuffer(MemoryEffect):
    """The op reads its operand `source`."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.READ, getattr(op, "source"))}  # noqa: B009


class WritesBuffer(MemoryEffect):
    """The op writes its operand `target`."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.WRITE, getattr(op, "target"))}  # noqa: B009


@dataclass
class Effects:
    reads: set[SSAValue] = field(default_factory=set)
    writes: set[SSAValue] = field(default_factory=set)
    allocates: bool = False
    may_fail: bool = False
    hints: bool = False
    unknown: bool = False

    @property
    def removable(self) -> bool:
        """Whether the op can go once its results are unused."""
        return not (self.writes or self.may_fail or self.hints or self.unknown)


def effects_of(root: Operation) -> Effects:
    """The effects of `root` and everything in it, as seen from outside."""
    effects = Effects()
    private: set[SSAValue] = set()
    for op in root.walk() if root.regions else (root,):
        if function_of(op) is not None or op.name == "arith.constant":
            continue
        _add_own_effects(op, effects)
        if root.regions:
            private.update(arg for region in op.regions for block in region.blocks for arg in block.args)
            private.update(op.results if op is not root and is_allocation(op) else ())
    # A loop may carry a buffer from outside in a block argument.
    effects.unknown |= any(_is_carried_buffer(value) for value in effects.writes & private)
    effects.reads -= private
    effects.writes -= private
    effects.allocates &= not root.regions or any(isinstance(t, MemRefType) for t in root.result_types)
    return effects


def _is_carried_buffer(value: SSAValue) -> bool:
    return isinstance(value, BlockArgument) and isinstance(value.type, MemRefType)


def _add_own_effects(op: Operation, effects: Effects) -> None:
    # xDSL declares no effects, or incomplete ones, for these upstream ops.
    dialect = op.name.partition(".")[0]
    if op.name == "cf.assert":
        effects.may_fail = True
        return
    if dialect in ("linalg", "tensor", "affine", "scf"):
        buffers = [operand for operand in op.operands if isinstance(operand.type, MemRefType)]
        effects.unknown |= dialect != "scf" and bool(buffers)
        # A buffer that is carried or yielded is read under another name.
        effects.reads.update(buffers)
        return
    traits = op.get_traits_of_type(MemoryEffect)  # type: ignore[type-abstract]
    effects.unknown |= not traits
    for trait in traits:
        if isinstance(trait, RecursiveMemoryEffect):
            continue
        instances = trait.get_effects(op)
        effects.unknown |= instances is None
        for instance in instances or ():
            if instance == _FAILURE:
                effects.may_fail = True
            elif instance == _HINT:
                effects.hints = True
            elif instance.kind == MemoryEffectKind.ALLOC:
                effects.allocates = True
            elif not isinstance(instance.value, SSAValue):
                effects.unknown = True
            elif instance.kind == MemoryEffectKind.READ:
                effects.reads.add(instance.value)
            else:
                effects.writes.add(instance.value)


def is_allocation(op: Operation) -> bool:
    return op.name == "tix.alloc"


class Provenance(Enum):
    VALUE = auto()
    ALLOCATION = auto()
    ARGUMENT = auto()
    UNKNOWN = auto()


ALIASES = {
    Provenance.VALUE: (),
    Provenance.ALLOCATION: (Provenance.UNKNOWN,),
    Provenance.ARGUMENT: (Provenance.ARGUMENT, Provenance.UNKNOWN),
    Provenance.UNKNOWN: (Provenance.ALLOCATION, Provenance.ARGUMENT, Provenance.UNKNOWN),
}
"""With which other buffers a buffer may share memory."""


def provenance_of(buffer: SSAValue) -> Provenance:
    if not isinstance(buffer.type, MemRefType):
        return Provenance.VALUE
    if isinstance(buffer, OpResult) and is_allocation(buffer.op):
        return Provenance.ALLOCATION
    return Provenance.ARGUMENT if _is_argument(buffer) else Provenance.UNKNOWN


def may_alias(first: SSAValue, second: SSAValue) -> bool:
    """Whether a write to one can change what the other reads."""
    return first is second or provenance_of(second) in ALIASES[provenance_of(first)]


def _is_argument(value: SSAValue) -> bool:
    if isinstance(value, OpResult):
        return value.op.name == "tix.constant"
    owner = value.owner.parent_op()
    return owner is not None and owner.name == "func.func"
