"""The C++ types of scalars and vectors."""

from typing import NamedTuple, Self

from xdsl.ir import Attribute

from tilewright.dialects import vec
from tilewright.dialects.common.scalar import Number
from tilewright.passes.vec.native import bits_in, machine_type
from tilewright.targets.cpu import Isa

SCALAR_TYPES = {
    "i1": "bool", "i8": "int8_t", "i16": "int16_t", "i32": "int32_t", "i64": "int64_t",
    "f16": "uint16_t", "bf16": "uint16_t", "f32": "float", "f64": "double",
}  # fmt: skip
MEMORY_TYPES = SCALAR_TYPES | {"i1": "uint8_t"}


class Lanes(NamedTuple):
    """A legal vector type. One that is shorter than a register sits in its low lanes.

    Without mask registers, a mask is a full register whose lanes are all ones or all zeros.
    """

    element: str
    lanes: int
    isa: Isa

    @property
    def is_mask(self) -> bool:
        return self.element == "i1"

    @property
    def in_mask_register(self) -> bool:
        return self.is_mask and self.isa.has_mask_registers

    @property
    def lane_bits(self) -> int:
        return self.isa.bits // self.lanes if self.is_mask else bits_in(self.element)

    @property
    def bits(self) -> int:
        return self.lanes * self.lane_bits

    @property
    def ctype(self) -> str:
        raise NotImplementedError("each table has a subclass that names its registers")

    @property
    def tag(self) -> str:
        """For the names of helpers."""
        return f"{self.element}x{self.lanes}"

    def of(self, element: str) -> Self:
        return self._replace(element=element)


class Operand(NamedTuple):
    text: str
    constant: Number | None = None
    """The value of a constant, or of a splat of one."""

    def __str__(self) -> str:
        return self.text


def vector_of(type_: Attribute, isa: Isa) -> Lanes:
    return Lanes(machine_type(type_), vec.lanes_of(type_) or 1, isa)


def call(function: str, *arguments: object) -> str:
    return f"{function}({', '.join(map(str, arguments))})"
