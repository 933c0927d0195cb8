"""What the verifier asks of a value's type, whichever op makes it."""

from math import prod

from xdsl.dialects.builtin import MemRefType, NoneAttr, StridedLayoutAttr, TensorType, VectorType
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.limits import MAX_RANK, MAX_SIZE, MAX_VECTOR_LANES
from tilewright.dialects.common.nodes import remembered
from tilewright.dialects.common.scalar import ELEMENT_TYPES


@remembered
def verify_type(type_: Attribute) -> None:
    """Its shape is within the limits, and its layout is one that the passes follow."""
    if isinstance(type_, VectorType) and prod(type_.get_shape()) > MAX_VECTOR_LANES:
        raise VerifyException(f"expected a vector of at most {MAX_VECTOR_LANES} lanes, found {type_}")
    if not isinstance(type_, TensorType | MemRefType):
        return
    shape = shape_of(type_)
    if len(shape) > MAX_RANK:
        raise VerifyException(f"expected a rank of at most {MAX_RANK}, found {len(shape)}")
    if any(size is not None and size < 0 for size in shape):
        raise VerifyException(f"expected no negative size, found {type_}")
    # An empty array counts too, since its strides are products of the other sizes.
    if prod(filter(None, shape)) > MAX_SIZE:
        raise VerifyException(f"has the type {type_}, which is above the limit of 2^47 elements")
    layout = type_.encoding if isinstance(type_, TensorType) else type_.layout
    if isinstance(layout, StridedLayoutAttr):
        strides = layout.get_strides()
        if len(strides) != len(shape) or (layout.get_offset() != 0 and isinstance(type_, TensorType)):
            raise VerifyException(f"expected {len(shape)} strides and no offset, found {type_}")
        if any(stride is not None and not 0 <= stride <= MAX_SIZE for stride in strides):
            raise VerifyException(f"expected strides from 0 to 2^47, found {type_}")
    elif isinstance(type_, MemRefType) and not isinstance(layout, NoneAttr):
        raise VerifyException(f"expected the default layout or a strided one, found {type_}")


@remembered
def require_lowerable(type_: Attribute) -> None:
    """Our own dialects can hold a value of this type."""
    element = type_.element_type if isinstance(type_, TensorType | MemRefType | VectorType) else type_
    if element not in ELEMENT_TYPES.values() and not type_.name.startswith("tile."):
        expected = ", ".join(ELEMENT_TYPES)
        raise VerifyException(f"the type {type_} is not supported; expected elements of {expected}")
    if (
        isinstance(type_, MemRefType)
        and isinstance(type_.layout, StridedLayoutAttr)
        and type_.layout.get_offset() != 0
    ):
        raise VerifyException(f"expected {len(type_.shape)} strides and no offset, found {type_}")
    if isinstance(type_, VectorType):
        shape = type_.get_shape()
        if len(shape) != 1 or shape[0].bit_count() != 1 or type_.get_num_scalable_dims():
            raise VerifyException(f"expected a vector whose one dimension is a power of two, found {type_}")
