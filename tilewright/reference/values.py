"""Run-time values: arrays that know which of their elements are undefined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ShapedType
from xdsl.ir import Attribute

from tilewright.dialects.common.boundary import outer_name
from tilewright.dialects.common.scalar import element_type, is_supported, type_name
from tilewright.dtypes import Array, DType
from tilewright.element_types import numpy_dtype
from tilewright.errors import Error


class Unsupported(Error):
    """The interpreter cannot run this IR, which says nothing against the IR."""


@dataclass(slots=True)
class Value:
    """A scalar, vector or tensor, for all running iterations at once. It is never changed in place.

    The last axes of `data` are those of its type. The axes before them belong to the enclosing loops,
    innermost loop first, and have length 1 or are absent where the value does not vary.
    """

    data: Array
    poison: Array | None = None
    """True where the element is undefined. It broadcasts against `data`; `None` means nowhere."""

    @staticmethod
    def undefined(shape: Sequence[int], dtype: DType) -> "Value":
        return Value(np.broadcast_to(np.zeros((), dtype), shape), np.asarray(True))

    def rearranged(self, move: Callable[[Array], Any]) -> "Value":
        """Applies a function that only moves, repeats or drops elements."""
        if self.poison is None:
            return Value(np.asarray(move(self.data)))
        data, poison = np.broadcast_arrays(self.data, self.poison)
        moved = np.asarray(move(poison))
        return Value(np.asarray(move(data)), moved if moved.any() else None)

    def broadcast(self, shape: Sequence[int]) -> "Value":
        return Value(np.broadcast_to(self.data, shape), self.poison)

    def with_unit_axes(self, count: int) -> "Value":
        """Appends axes, so that a scalar lines up with a vector or tensor of rank `count`."""
        return self.rearranged(lambda x: x.reshape(x.shape + (1,) * count)) if count else self


def dtype_of(type_: Attribute) -> DType:
    if (outer := outer_name(type_)) is not None:
        return numpy_dtype(outer)
    if not is_supported(type_):
        raise Unsupported(f"the element type {element_type(type_)} is not supported")
    return numpy_dtype(type_name(type_))


def rank_of(type_: Attribute) -> int:
    return type_.get_num_dims() if isinstance(type_, ShapedType) else 0


def combine(join: Callable[[list[Array]], Any], values: Sequence[Value]) -> Value:
    """Applies a function that only moves the elements of several values into one."""
    if all(value.poison is None for value in values):
        return Value(np.asarray(join([value.data for value in values])))
    pairs = [np.broadcast_arrays(value.data, _poison_of(value)) for value in values]
    return Value(*(np.asarray(join(list(arrays))) for arrays in zip(*pairs, strict=True)))


def select(condition: Array, chosen: Value, other: Value) -> Value:
    return combine(lambda pair: np.where(condition, *pair), [chosen, other])


def apply(function: str, compute: Callable[..., Any], arguments: Sequence[Value]) -> Value:
    """Applies `compute`, the elementwise `function`. Poison spreads wherever it could change the result."""
    data = np.asarray(compute(*[argument.data for argument in arguments]))
    if all(argument.poison is None for argument in arguments):
        return Value(data)
    flags = [_poison_of(argument) for argument in arguments]
    poison = reduce(np.logical_or, flags)
    if function == "select":
        poison = flags[0] | np.where(arguments[0].data, flags[1], flags[2])
    elif function in ("andi", "ori") and data.dtype == np.bool_:
        for argument, flag in zip(arguments, flags, strict=True):
            poison = poison & (flag | (argument.data != (function == "ori")))
    return Value(data, np.asarray(poison) if poison.any() else None)


def _poison_of(value: Value) -> Array:
    return np.asarray(False) if value.poison is None else value.poison


def defined(value: Value, active: Array | None, role: str) -> Array:
    """The data of a value that decides what happens next, and so may not be poison where `active`."""
    if value.poison is not None and (value.poison if active is None else value.poison & active).any():
        raise Error(f"{role} is undefined: it comes from memory that was never written, or from poison")
    return value.data


def both(first: Array | None, second: Array | None) -> Array | None:
    """The conjunction of two masks, where `None` is all true."""
    if first is None or second is None:
        return second if first is None else first
    return np.asarray(first & second)
