"""Checks a call's arguments against an entry's signature."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright.dialects.common.limits import MAX_SIZE
from tilewright.element_types import DTYPE_NAMES, numpy_dtype
from tilewright.emitted import Entry, ValueSpec
from tilewright.errors import Error
from tilewright.runtime.arrays import NUMPY, ArrayKind, TorchKind, has_masked_elements, has_tangent, is_tensor


class Handed(list[Any]):
    """Arguments that nobody else holds on our behalf, so that each can go after its last use."""


def in_place_of(given: Sequence[Any], values: Iterable[Any]) -> list[Any]:
    """`values`, to pass on instead of `given`. Handed arguments stay so, and their old list is emptied."""
    if not isinstance(given, Handed):
        return list(values)
    handed = Handed(values)
    given.clear()
    return handed


def is_by_value(spec: ValueSpec) -> bool:
    return spec.shape is None and spec.dtype == "index"


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.generic)


def format_shape(shape: Sequence[int | None]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def format_type(value: object) -> str:
    """With its module, since many libraries have a `Tensor` or an `Array`."""
    return f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")


def argument_error(entry: Entry, number: int, problem: str) -> Error:
    return Error(f"argument {number} of '{entry.name}': {problem}")


def check_count(entry: Entry, arguments: Sequence[Any]) -> None:
    if (expected := len(entry.arguments)) != len(arguments):
        plural = "" if expected == 1 else "s"
        raise Error(f"'{entry.name}' takes {expected} argument{plural}, but got {len(arguments)}")


def _refuse_mask(entry: Entry, number: int, value: Any) -> None:
    if has_masked_elements(value):
        problem = "it has masked elements, which a program cannot skip: pass its filled() or its data"
        raise argument_error(entry, number, problem)


def as_index(entry: Entry, number: int, value: Any) -> int:
    if type(value) is not int:
        _refuse_mask(entry, number, value)
    try:
        result = operator.index(value)
    except TypeError:
        raise argument_error(entry, number, f"expected an integer, found {format_type(value)}") from None
    if not -(1 << 63) <= result < 1 << 63:
        raise argument_error(entry, number, f"{result} does not fit in index")
    return result


def number_as_array(entry: Entry, number: int, value: Any) -> NDArray[Any]:
    """A number as the 0-d array that argument `number` must be. Only a Python number changes type."""
    if isinstance(value, np.generic):
        return np.asarray(value)
    element = entry.arguments[number].dtype
    is_float = "f" in element
    try:
        if is_float or (isinstance(value, int) and (element != "i1" or value in (0, 1))):
            with np.errstate(over="ignore"):
                return np.asarray(float(value) if is_float else value, numpy_dtype(element))
    except OverflowError:
        pass
    raise argument_error(entry, number, f"{value} does not fit in {element}")


def kind_of(entry: Entry, arguments: Sequence[Any], device: str) -> ArrayKind:
    """The one kind of all the array arguments, which must be on a `device` of this type."""
    arrays, tensors = [], []
    for number, value in enumerate(arguments):
        if is_tensor(value):
            tensors.append(number)
        elif isinstance(value, np.ndarray):
            arrays.append(number)
        elif not is_number(value):
            problem = f"expected a NumPy array or a torch tensor, found {format_type(value)}"
            raise argument_error(entry, number, problem)
    if arrays and tensors:
        problem = f"it is a NumPy array, but argument {tensors[0]} is a torch tensor: pass one kind"
        raise argument_error(entry, arrays[0], problem)
    if arrays and device != "cpu":
        problem = "found a NumPy array: pass torch CUDA tensors, or compile with emulate=True"
        raise argument_error(entry, arrays[0], problem)
    for number in tensors:
        _check_tensor(entry, number, arguments[number], device, arguments[tensors[0]].device)
    if tensors:
        return TorchKind(arguments[tensors[0]].device)
    return NUMPY if device == "cpu" else TorchKind(device)


def _check_tensor(entry: Entry, number: int, tensor: Any, device_type: str, device: Any) -> None:
    if tensor.device.type != device_type or tensor.device != device:
        expected = device if tensor.device.type == device_type else device_type
        raise argument_error(entry, number, f"expected a tensor on {expected}, found one on {tensor.device}")
    try:
        has_memory = not tensor.is_nested and (tensor.data_ptr() != 0 or tensor.numel() == 0)
    except RuntimeError:
        has_memory = False
    if not has_memory:
        raise argument_error(entry, number, "expected a dense tensor with memory of its own")
    if has_tangent(tensor):
        problem = "it has a forward-mode tangent, which the results would lose: detach() it to go without"
        raise argument_error(entry, number, problem)


def check_array(entry: Entry, number: int, kind: ArrayKind, array: Any) -> None:
    _refuse_mask(entry, number, array)
    spec = entry.arguments[number]
    expected, found = DTYPE_NAMES[spec.dtype], kind.dtype_name(array)
    if expected != found:
        raise argument_error(entry, number, f"expected dtype {expected}, found {found}")
    static, shape = spec.shape or (), array.shape
    shapes = f"shape {format_shape(static)}, found {format_shape(shape)}"
    if len(static) != len(shape):
        raise argument_error(entry, number, f"expected rank {len(static)} with {shapes}")
    if any(fixed not in (None, size) for fixed, size in zip(static, shape, strict=True)):
        raise argument_error(entry, number, f"expected {shapes}")
    if math.prod(filter(None, shape)) > MAX_SIZE:
        raise argument_error(
            entry, number, f"its shape {format_shape(shape)} is above the limit of 2^47 elements"
        )
