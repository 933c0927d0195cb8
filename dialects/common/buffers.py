"""Shapes and layouts of tensors and memrefs. `None` stands for a size or stride known only at run time."""

from collections.abc import Sequence
from functools import lru_cache

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, StridedLayoutAttr, TensorType
from xdsl.ir import Attribute

from tilewright.dialects.common.nodes import remembered

Shape = tuple[int | None, ...]


@remembered
def is_buffer(type_: Attribute) -> bool:
    return isinstance(type_, TensorType | MemRefType)


@remembered
def shape_of(type_: Attribute) -> Shape:
    assert isinstance(type_, TensorType | MemRefType)
    return tuple(None if size == DYNAMIC_INDEX else size for size in type_.get_shape())


def shapes_agree(first: Shape, second: Shape) -> bool:
    """A dynamic size agrees with any."""
    return len(first) == len(second) and all(
        None in (a, b) or a == b for a, b in zip(first, second, strict=True)
    )


@remembered
def layout_of(type_: Attribute) -> Shape | None:
    """The strides in elements, or `None` for the dense row-major layout."""
    assert isinstance(type_, TensorType | MemRefType)
    layout = type_.encoding if isinstance(type_, TensorType) else type_.layout
    return tuple(layout.get_strides()) if isinstance(layout, StridedLayoutAttr) else None


def tensor_type(element: Attribute, shape: Sequence[int | None], layout: Shape | None = None) -> Attribute:
    return _buffer_type(TensorType, element, tuple(shape), None if layout is None else tuple(layout))


def memref_type(element: Attribute, shape: Sequence[int | None], layout: Shape | None = None) -> Attribute:
    return _buffer_type(MemRefType, element, tuple(shape), None if layout is None else tuple(layout))


@lru_cache(maxsize=1024)
def _buffer_type(
    kind: type[TensorType] | type[MemRefType], element: Attribute, shape: Shape, layout: Shape | None
) -> Attribute:
    sizes = [DYNAMIC_INDEX if size is None else size for size in shape]
    return kind(element, sizes, NoneAttr() if layout is None else StridedLayoutAttr(layout))
