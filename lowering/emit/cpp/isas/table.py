"""What the emitter asks of an ISA. The answers are C++ expressions, unless they say otherwise."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from tilewright.lowering.emit.cpp.library import Library
from tilewright.lowering.emit.cpp.registers import Operand, Vector
from tilewright.passes.vec.native import Signature


class Intrinsics(ABC):
    include: ClassVar[str]
    """The compiler's header that declares them."""
    helpers: ClassVar[tuple[str, ...]]
    """Our headers, for the `Library`."""
    abi_letter: ClassVar[str]
    """What stands for the ISA in the names of glibc's vector functions."""
    stores_by_count: ClassVar[bool] = False
    """Whether `store_first` beats a store under the mask of the same lanes."""

    def __init__(self, library: Library) -> None:
        self.library = library

    @abstractmethod
    def function(self, wanted: Signature, operands: Sequence[Operand], source: Vector) -> str:
        """`source` is the type of the last operand."""

    @abstractmethod
    def extremum(self, kind: str, operands: Sequence[Operand], vector: Vector) -> str:
        """`a > b ? a : b` for the kind "max", and `a < b ? a : b` for "min"."""

    @abstractmethod
    def splat(self, operand: Operand, vector: Vector) -> str: ...

    @abstractmethod
    def iota(self, vector: Vector) -> str: ...

    @abstractmethod
    def first_lanes(self, count: Operand, mask: Vector) -> str: ...

    @abstractmethod
    def any_lane(self, operand: str, mask: Vector) -> str: ...

    @abstractmethod
    def extract(self, operand: str, vector: Vector, lane: int) -> str: ...

    @abstractmethod
    def shuffle(self, operands: Sequence[str], source: Vector, picks: Sequence[int]) -> str:
        """Of one or two registers. A pick of -1 accepts anything."""

    @abstractmethod
    def transpose(self, size: int, lane_bits: int) -> list[str]:
        """Statements that move a tile from `source` to `target`, which each have a `_stride`."""

    @abstractmethod
    def load(self, address: str, mask: str | None, vector: Vector) -> str: ...

    @abstractmethod
    def store(self, value: str, address: str, mask: str | None, vector: Vector) -> str: ...

    def store_first(self, value: str, address: str, count: str, vector: Vector) -> str:
        raise NotImplementedError("only for a table that stores by count")

    @abstractmethod
    def gather(self, address: str, offsets: str, steps: Vector, mask: str | None, vector: Vector) -> str:
        """`steps` is the type of `offsets`."""

    @abstractmethod
    def scatter(
        self, value: str, address: str, offsets: str, steps: Vector, mask: str | None, vector: Vector
    ) -> str: ...
