"""What an op reads, writes and whether it can fail, from the traits that it declares."""

from collections.abc import Set
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.traits import (
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    NoMemoryEffect,
    RecursiveMemoryEffect,
    Resource,
)

from tilewright.dialects.common.aliases import may_be_same
from tilewright.dialects.common.nodes import blocks_of, operands_of, ops_of
from tilewright.dialects.common.scalar import OP_NAMES, NamesFunction
from tilewright.dialects.common.structure import KERNELS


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


_WITHOUT_EFFECTS = frozenset(("arith.constant", *OP_NAMES.values()))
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
    """The op reads its first operand."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.READ, op.operands[0])}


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

    def include(self, other: "Effects") -> None:
        self.reads |= other.reads
        self.writes |= other.writes
        self.allocates |= other.allocates
        self.may_fail |= other.may_fail
        self.hints |= other.hints
        self.unknown |= other.unknown

    @property
    def removable(self) -> bool:
        """Whether the op can go once its results are unused."""
        return not (self.writes or self.may_fail or self.hints or self.unknown)


def effects_of(root: Operation, known: dict[Operation, Effects] | None = None) -> Effects:
    """The effects of `root` and everything in it, as seen from outside.

    `known` gets those of the ops in it, other than elementwise ones. A kernel that may write a buffer which
    it also knows by another name counts as reading and writing both.
    """
    effects = Effects()
    if is_elementwise(root):
        return effects
    _add_own_effects(root, effects)
    for block in blocks_of(root):
        private: set[SSAValue] = set(block.args)
        for op in ops_of(block):
            if is_elementwise(op):
                continue
            effects.include(inner := effects_of(op, known))
            if known is not None:
                known[op] = inner
            if is_allocation(op):
                private.update(op.results)
        # A loop may carry a buffer from outside in a block argument.
        effects.unknown |= any(map(_is_carried_buffer, effects.writes & private))
        effects.reads -= private
        effects.writes -= private
    effects.allocates &= not root.regions or any(isinstance(t, MemRefType) for t in root.result_types)
    if root.name in KERNELS:
        _add_aliases(effects)
    return effects


def _add_aliases(effects: Effects) -> None:
    names, written = effects.reads | effects.writes, set(effects.writes)
    for chosen in (name for name in names if provenance_of(name) is Provenance.UNKNOWN):
        for other in names - {chosen}:
            if not written.isdisjoint(pair := {chosen, other}) and may_be_same(chosen, other):
                effects.reads |= pair
                effects.writes |= pair


def is_elementwise(op: Operation) -> bool:
    """Such an op has no effects."""
    return op.name in _WITHOUT_EFFECTS or (isinstance(op, NamesFunction) and op.function_name() is not None)


def _is_carried_buffer(value: SSAValue) -> bool:
    return isinstance(value, BlockArgument) and isinstance(value.type, MemRefType)


@cache
def _traits_of(op_type: type[Operation]) -> list[MemoryEffect] | None:
    """`None` if it declares nothing."""
    traits = op_type.get_traits_of_type(MemoryEffect)  # type: ignore[type-abstract]
    return (
        [t for t in traits if not isinstance(t, RecursiveMemoryEffect | NoMemoryEffect)] if traits else None
    )


def _add_own_effects(op: Operation, effects: Effects) -> None:
    # xDSL declares no effects, or incomplete ones, for these upstream ops.
    dialect = op.name.partition(".")[0]
    if op.name == "cf.assert":
        effects.may_fail = True
        return
    if dialect in ("linalg", "tensor", "affine", "scf"):
        buffers = [operand for operand in operands_of(op) if isinstance(operand.type, MemRefType)]
        effects.unknown |= dialect != "scf" and bool(buffers)
        # A buffer that is carried or yielded is read under another name.
        effects.reads.update(buffers)
        return
    traits = _traits_of(type(op))
    effects.unknown |= traits is None
    for trait in traits or ():
        if type(trait) is ReadsBuffer:
            effects.reads.add(operands_of(op)[0])
            continue
        instances = trait.get_effects(op)
        effects.unknown |= instances is None
        for instance in instances or ():
            if instance is _FAILURE:
                effects.may_fail = True
            elif instance is _HINT:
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
