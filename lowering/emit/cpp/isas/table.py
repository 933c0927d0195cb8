"""What the emitter asks of an ISA. The answers are C++ expressions, unless they say otherwise."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from tilewright.lowering.emit.cpp.library import Library
from tilewright.lowering.emit.cpp.registers import Lanes, Operand, call
from tilewright.passes.vec.native import Signature

V = TypeVar("V", bound=Lanes)


class Intrinsics(ABC, Generic[V]):
    vector_type: type[V]
    """Its `ctype` names the registers."""
    helpers: ClassVar[tuple[str, ...]]
    """Headers for the `Library`: ours by name, and others by their whole path."""
    matrix_units: ClassVar[str] = "matrix_units_x86.h"
    """The header that defines `product`. Each of ours has a plain path for any other ISA."""
    abi_letter: ClassVar[str | None] = None
    """What stands for the ISA in the names of glibc's vector functions, if we call them."""
    stores_by_count: ClassVar[bool] = False
    """Whether `store_first` beats a store under the mask of the same lanes."""

    def __init__(self, library: Library) -> None:
        self.library = library

    @abstractmethod
    def function(self, wanted: Signature, operands: Sequence[Operand], source: V) -> str:
        """`source` is the type of the last operand."""

    @abstractmethod
    def extremum(self, kind: str, operands: Sequence[Operand], vector: V) -> str:
        """`a > b ? a : b` for the kind "max", and `a < b ? a : b` for "min"."""

    @abstractmethod
    def splat(self, operand: Operand, vector: V) -> str: ...

    @abstractmethod
    def iota(self, vector: V) -> str: ...

    @abstractmethod
    def first_lanes(self, count: Operand, mask: V) -> str: ...

    @abstractmethod
    def any_lane(self, operand: str, mask: V) -> str: ...

    @abstractmethod
    def extract(self, operand: str, vector: V, lane: int) -> str: ...

    @abstractmethod
    def shuffle(self, operands: Sequence[str], source: V, picks: Sequence[int]) -> str:
        """Of one or two registers. A pick of -1 accepts anything."""

    @abstractmethod
    def transpose(self, size: int, lane_bits: int) -> list[str]:
        """Statements that move a tile from `source` to `target`, which each have a `_stride`."""

    @abstractmethod
    def load(self, address: str, mask: str | None, vector: V) -> str: ...

    @abstractmethod
    def store(self, value: str, address: str, mask: str | None, vector: V) -> str: ...

    def store_first(self, value: str, address: str, count: str, vector: V) -> str:
        raise NotImplementedError("only for a table that stores by count")

    @abstractmethod
    def gather(self, address: str, offsets: str, steps: V, mask: str | None, vector: V) -> str:
        """`steps` is the type of `offsets`."""

    @abstractmethod
    def scatter(
        self, value: str, address: str, offsets: str, steps: V, mask: str | None, vector: V
    ) -> str: ...


def zipped_rows(rows: list[str], zips: Sequence[str], lines: list[str]) -> list[str]:
    """Adds the lines that transpose registers through the array `t`, and gives the new rows.

    `zips` interleave the low and the high halves of two registers.
    """
    spare = [f"t[{slot}]" for slot in range(len(rows))]
    half = len(rows) // 2
    # Interleaving row n with row n + half, once per bit of the row number, is a transpose.
    for _ in range(half.bit_length()):
        for slot, name in enumerate(spare):
            lines.append(f"{name} = {call(zips[slot % 2], rows[slot // 2], rows[slot // 2 + half])};")
        rows, spare = spare, rows
    return rows
