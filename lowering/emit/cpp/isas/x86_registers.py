"""The registers of x86, and the free casts between them."""

from typing import NamedTuple

from tilewright.lowering.emit.cpp.registers import Lanes, call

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


class Vector(Lanes):
    """One below 128 bits sits in the low lanes of an XMM register."""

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

    def intrinsic(self, name: str, *arguments: object) -> str:
        """A call of the intrinsic `name` for these lanes."""
        return call(f"{self.register.prefix}_{name}_{self.suffix}", *arguments)
