"""The C++ types of scalars and vectors, and the free casts between registers."""

from typing import NamedTuple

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
_KINDS = {"f32": "ps", "f64": "pd"}


class Register(NamedTuple):
    bits: int
    kind: str
    """As intrinsics spell it: "ps", "pd", or "si" for integers."""

    @property
    def ctype(self) -> str:
        return f"__m{self.bits}" + {"ps": "", "pd": "d", "si": "i"}[self.kind]

    @property
    def prefix(self) -> str:
        return "_mm" if self.bits == 128 else f"_mm{self.bits}"

    @property
    def whole(self) -> str:
        """The suffix of the intrinsics that ignore lanes."""
        return f"si{self.bits}" if self.kind == "si" else self.kind

    @property
    def zero(self) -> str:
        return f"{self.prefix}_setzero_{self.whole}()"

    def converted(self, text: str, to: "Register") -> str:
        """`text`, held in this register, as the low bits of another."""
        if to.bits != self.bits:
            verb, larger = ("zext", to) if to.bits > self.bits else ("cast", self)
            text = f"{larger.prefix}_{verb}{self.kind}{self.bits}_{self.kind}{to.bits}({text})"
        if to.kind != self.kind:
            text = f"{to.prefix}_cast{Register(to.bits, self.kind).whole}_{to.whole}({text})"
        return text


class Vector(NamedTuple):
    """A legal vector type. One below 128 bits sits in the low lanes of an XMM register.

    A mask is a mask register on AVX-512. On AVX2 it is a full register whose lanes are all ones or all zeros.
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
    def register(self) -> Register:
        return Register(max(128, self.bits), _KINDS.get(self.element, "si"))

    @property
    def ctype(self) -> str:
        return f"__mmask{self.lanes}" if self.in_mask_register else self.register.ctype

    @property
    def suffix(self) -> str:
        """The suffix of the intrinsics that work lane by lane."""
        return _KINDS.get(self.element, f"epi{self.lane_bits}")

    @property
    def tag(self) -> str:
        """For the names of helpers."""
        return f"{self.element}x{self.lanes}"

    def of(self, element: str) -> "Vector":
        return self._replace(element=element)

    def intrinsic(self, name: str, *arguments: object) -> str:
        """A call of the intrinsic `name` for these lanes."""
        return call(f"{self.register.prefix}_{name}_{self.suffix}", *arguments)


class Operand(NamedTuple):
    text: str
    type: Attribute
    constant: Number | None = None
    """The value of a constant, or of a splat of one."""

    def __str__(self) -> str:
        return self.text


def vector_of(type_: Attribute, isa: Isa) -> Vector:
    return Vector(machine_type(type_), vec.lanes_of(type_) or 1, isa)


def call(function: str, *arguments: object) -> str:
    return f"{function}({', '.join(map(str, arguments))})"
