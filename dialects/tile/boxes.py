"""The types of tensor descriptors and of the boxes that they move. Their dimensions are positional."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from xdsl.dialects.builtin import ArrayAttr, ContainerType, DenseArrayBase, StringAttr
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import base, irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tilewright.dialects.common import syntax
from tilewright.dialects.common.scalar import ELEMENT_TYPES, element_type
from tilewright.dialects.common.syntax import require
from tilewright.dialects.tile.types import BlockType, dims_of

ALIGNMENT = 16
"""The bytes that divide a descriptor's base, its strides, and the start and length of a box's rows."""
MAX_RANK = 5
MAX_SIZE = 2**30
"""The most elements along one dimension, which keeps a coordinate and a box's length within 32 bits."""
MAX_STRIDE_BYTES = 2**40


class Extent(NamedTuple):
    """How many values `lane floordiv divisor mod modulus` takes over the lanes of a block size."""

    size: str = ""
    """Empty for a dimension of length 1."""
    divisor: int = 1
    modulus: int = 0
    """0 for none."""

    def length(self, sizes: Mapping[str, int]) -> int:
        count = -(-sizes[self.size] // self.divisor) if self.size else 1
        return min(count, self.modulus or count)

    def __str__(self) -> str:
        quotient = f" floordiv {self.divisor}" if self.divisor != 1 else ""
        return (self.size or "1") + quotient + (f" mod {self.modulus}" if self.modulus else "")


Extents = tuple[Extent, ...]
UNIT = Extent()


@dataclass(frozen=True)
class _Positional(ParametrizedAttribute, TypeAttribute, ContainerType[Attribute]):
    sizes: ArrayAttr[StringAttr]
    divisors: DenseArrayBase
    moduli: DenseArrayBase
    element: Attribute

    @classmethod
    def of(cls, element: Attribute, extents: Sequence[Extent]) -> Self:
        return cls.new(_parameters(element_type(element), extents))

    def get_element_type(self) -> Attribute:
        return self.element

    def verify(self) -> None:
        require(len(self.sizes) > 0, "expected one or more dimensions")
        require(self.element in ELEMENT_TYPES.values(), f"expected a scalar element, found {self.element}")

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string("".join(f"{extent} x " for extent in extents_of(self)))
            printer.print_attribute(self.element)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        def parse_clause(keyword: str, default: int) -> int:
            if not parser.parse_optional_keyword(keyword):
                return default
            if not 0 < (number := parser.parse_integer()) < 2**63:
                parser.raise_error(f"expected a positive number after {keyword}, found {number}")
            return number

        extents = []
        with parser.in_angle_brackets():
            while (element := parser.parse_optional_type()) is None:
                if (length := parser.parse_optional_integer()) not in (None, 1):
                    parser.raise_error(f"expected a block size or 1, found {length}")
                if length is None:
                    size = parser.parse_identifier()
                    extents.append(Extent(size, parse_clause("floordiv", 1), parse_clause("mod", 0)))
                else:
                    extents.append(UNIT)
                parser.parse_keyword("x")
        return _parameters(element, extents)


def _parameters(element: Attribute, extents: Sequence[Extent]) -> list[Attribute]:
    return [
        ArrayAttr(StringAttr(extent.size) for extent in extents),
        syntax.integers(extent.divisor for extent in extents),
        syntax.integers(extent.modulus for extent in extents),
        element,
    ]


@irdl_attr_definition
class BoxType(_Positional):
    """Lanes in row-major order, with positional dimensions: `!tile.box<B0 mod 4 x 1 x B0 floordiv 4 x f32>`.

    `B0 floordiv 4` is as long as the number of values that `lane floordiv 4` takes over `B0` lanes. So for
    `B0` = 2, 4 and 8 it is 1, 1 and 2 long, and `B0 mod 4` is 2, 4 and 4 long.
    """

    name = "tile.box"


@irdl_attr_definition
class DescriptorType(_Positional):
    """A view of a buffer, and the shape of the boxes that it moves: `!tile.descriptor<B0 x B2 x bf16>`."""

    name = "tile.descriptor"


SHAPED = base(BlockType) | base(BoxType)


def extents_of(type_: Attribute) -> Extents:
    """The dimensions of a box, a descriptor or a block, in order. A scalar has none."""
    if not isinstance(type_, _Positional):
        return tuple(map(Extent, dims_of(type_)))
    columns = (size.data for size in type_.sizes), *map(syntax.values_of, (type_.divisors, type_.moduli))
    return tuple(map(Extent, *columns))


def lengths_of(extents: Iterable[Extent], sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(extent.length(sizes) for extent in extents)


def lane_count(extents: Iterable[Extent], sizes: Mapping[str, int]) -> int:
    return math.prod(lengths_of(extents, sizes))


def inverse(permutation: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))
