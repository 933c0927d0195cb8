"""Block types, whose dimensions are named, and the configurations that give those names sizes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, ContainerType, StringAttr
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.scalar import ELEMENT_TYPES, element_type
from tilewright.dialects.common.syntax import is_power_of_two, require

Dims = tuple[str, ...]
MAX_LANES = 2**20
"""The most lanes that one block can have."""


@irdl_attr_definition
class BlockType(ParametrizedAttribute, TypeAttribute, ContainerType[Attribute]):
    """The lanes that one program instance computes together: `!tile.block<B0 x B1 x f32>`.

    Each dimension is named after a block size of the kernel, and operands broadcast by those names.
    """

    name = "tile.block"
    dims: ArrayAttr[StringAttr]
    element: Attribute

    def get_element_type(self) -> Attribute:
        return self.element

    def verify(self) -> None:
        dims = dims_of(self)
        require(0 < len(dims) == len(set(dims)), f"expected distinct dimensions, found {list(dims)}")
        require(self.element in ELEMENT_TYPES.values(), f"expected a scalar element, found {self.element}")

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string("".join(f"{dim} x " for dim in dims_of(self)))
            printer.print_attribute(self.element)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        dims = []
        with parser.in_angle_brackets():
            while (element := parser.parse_optional_type()) is None:
                if (dim := StringAttr(parser.parse_identifier())) in dims:
                    parser.raise_error(f"expected distinct dimensions, found {dim.data} twice")
                dims.append(dim)
                parser.parse_keyword("x")
        return ArrayAttr(dims), element


@dataclass(frozen=True)
class Configuration:
    """One way to run a kernel."""

    sizes: Mapping[str, int]
    warps: int

    def verify(self) -> None:
        for name, size in (*self.sizes.items(), ("warps", self.warps)):
            require(is_power_of_two(size), f"expected a power of two for {name}, found {size}")
        require(self.warps <= 32, f"expected at most 32 warps, found {self.warps}")
        for name in self.sizes:
            # Emitters use the name as it is, beside lower-case names of their own.
            valid = re.fullmatch(r"[A-Z][A-Z0-9_]*", name) is not None
            require(valid, f"expected an upper-case name for a block size, found {name}")
            require(name != "FAILURES", "expected another name for a block size: emitted files use FAILURES")


def dims_of(type_: Attribute) -> Dims:
    """A block's dimensions; a scalar has none."""
    return tuple(dim.data for dim in type_.dims) if isinstance(type_, BlockType) else ()


def block_type(element: Attribute, dims: Sequence[str]) -> Attribute:
    """A block of `element`'s element type, or a scalar when there are no dimensions."""
    element = element_type(element)
    return BlockType(ArrayAttr(StringAttr(dim) for dim in dims), element) if dims else element


def ordered(dims: Iterable[str]) -> Dims:
    """Distinct dimensions in the order that passes give to new blocks: B0, B1, ..., B10."""
    return tuple(sorted(set(dims), key=lambda dim: (len(dim), dim)))


def joint_dims(values: Iterable[SSAValue]) -> Dims:
    """The dimensions that `values` have when broadcast against each other."""
    return ordered(dim for value in values for dim in dims_of(value.type))


def require_broadcast(values: Iterable[SSAValue], dims: Dims) -> None:
    """Each value's dimensions are among `dims`, in the same order."""
    for value in values:
        if value.type.name in ("tile.box", "tile.descriptor"):
            raise VerifyException(f"expected a block or a scalar, found {value.type}")
        own = dims_of(value.type)
        fits = own == tuple(dim for dim in dims if dim in own)
        require(fits, f"expected an operand that broadcasts to {list(dims)}, found {list(own)}")
