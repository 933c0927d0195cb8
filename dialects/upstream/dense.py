"""Dense attributes as NumPy arrays, bit for bit."""

from math import prod
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    AnyDenseElement,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    RankedStructure,
    Signedness,
    TensorType,
    bf16,
    f16,
    f32,
    f64,
    i1,
)
from xdsl.ir import Attribute

from tilewright.element_types import DTYPE_NAMES, needs_ml_dtypes, numpy_dtype

_WIDTHS = (8, 16, 32, 64)
_DTYPES: dict[Attribute, np.dtype[Any]] = {
    IndexType(): np.dtype(np.int64),
    **{IntegerType(width, Signedness.SIGNED): np.dtype(f"int{width}") for width in _WIDTHS},
    **{IntegerType(width, Signedness.UNSIGNED): np.dtype(f"uint{width}") for width in _WIDTHS},
    **{IntegerType(width): np.dtype(f"int{width}") for width in _WIDTHS},
    i1: np.dtype(np.bool_),
    f16: np.dtype(np.float16),
    f32: np.dtype(np.float32),
    f64: np.dtype(np.float64),
}
# Where types share a dtype the last one wins, which is the signless integer.
_ELEMENT_TYPES = {dtype.name: type for type, dtype in _DTYPES.items()} | {"bfloat16": bf16}

# xDSL stores every element of a splat. Above this many, we store one.
_LARGEST_EXPANDED_SPLAT = 4096


def dtype_of(element_type: Attribute) -> np.dtype[Any] | None:
    """The dtype that holds `element_type` exactly, if NumPy has one."""
    if (name := str(element_type)) in DTYPE_NAMES and needs_ml_dtypes(name):
        return numpy_dtype(name)
    return _DTYPES.get(element_type)


def bits_of(array: NDArray[Any]) -> NDArray[Any]:
    """A view of `array` as unsigned integers, in which NaNs and signed zeros compare by their bits."""
    return array.view(f"uint{8 * array.itemsize}")


def is_splat(array: NDArray[Any]) -> bool:
    """Whether `array` has elements, all with the same bits. Broadcast dimensions cost nothing."""
    if array.size == 0:
        return False
    distinct = bits_of(array)[tuple(0 if stride == 0 else slice(None) for stride in array.strides)]
    return bool((distinct == distinct.flat[0]).all())


def dense_to_numpy(attr: Attribute) -> NDArray[Any]:
    """The elements of a dense attribute, as a read-only array. A large splat is a broadcast view."""
    if not isinstance(attr, DenseIntOrFPElementsAttr):
        raise TypeError(f"expected a dense attribute, found {attr.name}")
    dtype = dtype_of(attr.get_element_type())
    if dtype is None:
        raise TypeError(f"NumPy has no dtype for {attr.get_element_type()}")
    # xDSL stores true as 0xFF, which is not a valid NumPy bool.
    flat = (
        np.frombuffer(attr.data.data, np.uint8) != 0
        if dtype == np.bool_
        else np.frombuffer(attr.data.data, dtype)
    )
    flat.flags.writeable = False
    shape = attr.get_shape()
    return flat.reshape(shape) if flat.size == prod(shape) else np.broadcast_to(flat.reshape(()), shape)


def numpy_to_dense(
    array: NDArray[Any], type: RankedStructure[AnyDenseElement] | None = None
) -> DenseIntOrFPElementsAttr[AnyDenseElement]:
    """A dense attribute with the elements of `array`.

    Its type is a tensor of the array's shape and dtype. Pass `type` for a vector, or for index elements.
    """
    if type is None:
        if array.dtype.name not in _ELEMENT_TYPES or not array.dtype.isnative:
            raise TypeError(f"MLIR has no element type for {array.dtype}")
        type = TensorType(cast(AnyDenseElement, _ELEMENT_TYPES[array.dtype.name]), array.shape)
    elif (dtype := dtype_of(type.element_type)) is None or dtype != array.dtype:
        raise TypeError(f"an array of {array.dtype} is not a {type}")
    elif type.get_shape() != array.shape:
        raise TypeError(f"an array of shape {array.shape} is not a {type}")
    if array.size > _LARGEST_EXPANDED_SPLAT and is_splat(array):
        array = array[(slice(1),) * array.ndim]
    if array.dtype == np.bool_:
        array = np.where(array, np.uint8(0xFF), np.uint8(0))
    return DenseIntOrFPElementsAttr(type, BytesAttr(array.tobytes()))
