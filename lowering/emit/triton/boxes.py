"""How kernels and launchers spell the shapes of boxes."""

from collections.abc import Mapping

from xdsl.ir import Attribute

from tilewright.dialects.tile.boxes import Extent, extents_of


def box_shape(type_: Attribute, sizes: Mapping[str, str] | None = None) -> str:
    """A list of lengths. `sizes` spells the block sizes, where that is not by their names."""
    return f"[{', '.join(_length(extent, sizes or {}) for extent in extents_of(type_))}]"


def _length(extent: Extent, sizes: Mapping[str, str]) -> str:
    size, divisor, modulus = sizes.get(extent.size, extent.size or "1"), extent.divisor, extent.modulus
    if size.isdigit():
        return str(extent.length({extent.size: int(size)}))
    count = size if divisor == 1 else f"({size} + {divisor - 1}) // {divisor}"
    # Triton's `min` makes a tensor even of constants.
    return f"({count} if {size} < {divisor * modulus} else {modulus})" if modulus else count
