"""Shapes and layouts of tensors and memrefs. `None` stands for a size or stride known only at run time."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, StridedLayoutAttr, TensorType
from xdsl.ir import Attribute

Shape = tuple[int | None, ...]


def is_buffer(type_: Attribute) -> bool:
    return isinstance(type_, TensorType | MemRefType)


def shape_of(type_: Attribute) -> Shape:
    assert isinstance(type_, TensorType | MemRefType)
    return tuple(None if size == DYNAMIC_INDEX else size for size in type_.get_shape())


def layout_of(type_: Attribute) -> Shape | None:
    """The strides in elements, or `None` for the dense row-major layout."""
    assert isinstance(type_, TensorType | MemRefType)
    layout = type_.encoding if isinstance(type_, TensorType) else type_.layout
    return tuple(layout.get_strides()) if isinstance(layout, StridedLayoutAttr) else None


def tensor_type(element: Attribute, shape: Sequence[int | None], layout: Shape | None = None) -> Attribute:
    return TensorType(element, _sizes(shape), NoneAttr() if layout is None else StridedLayoutAttr(layout))


def memref_type(element: Attribute, shape: Sequence[int | None], layout: Shape | None = None) -> Attribute:
    return MemRefType(element, _sizes(shape), NoneAttr() if layout is None else StridedLayoutAttr(layout))


def _sizes(shape: Sequence[int | None]) -> list[int]:
    return [DYNAMIC_INDEX if size is None else size for size in shape]
