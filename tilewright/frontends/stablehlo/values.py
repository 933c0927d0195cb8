"""Tensors as functions of their indices, and the integers among them that are known on the host."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, cast

import numpy as np

from tilewright.dtypes import Array
from tilewright.element_types import numpy_dtype
from tilewright.frontends.builder.values import Scalar, Size, Tensor, apply, maximum, minimum, where
from tilewright.frontends.stablehlo.elementwise import is_float
from tilewright.frontends.stablehlo.program import Op

Index = Sequence[Size]
MOST_KNOWN = 128


@dataclass(frozen=True, eq=False)
class Value:
    shape: tuple[Size, ...]
    element: str
    at: Callable[[Index], Scalar]
    tensor: Tensor | None = None
    """What holds it, unless it is a view or a formula."""
    price: int = 0
    """How many ops `at` goes through."""
    reads_memory: bool = True
    uniform: Any = None
    """The value of every element, if that is a constant."""
    counts_along: int | None = None
    """For an iota."""
    known: Callable[[], Array] | None = None
    """Gives an array of Sizes, if the elements follow from constants and sizes alone."""

    @property
    def rank(self) -> int:
        return len(self.shape)


def size_of(shape: Sequence[Size]) -> Size:
    return reduce(operator.mul, shape, cast(Size, 1))


def is_empty(shape: Sequence[Size]) -> bool:
    return any(isinstance(size, int) and size <= 0 for size in shape)


def is_one(size: Size) -> bool:
    return isinstance(size, int) and size == 1


def linear(index: Index, shape: Sequence[Size]) -> Size:
    return sum((position * size_of(shape[axis + 1 :]) for axis, position in enumerate(index)), cast(Size, 0))


def unravel(position: Size, shape: Sequence[Size]) -> list[Size]:
    index: list[Size] = []
    for size in reversed(shape[1:]):
        index.insert(0, position % size)
        position //= size
    return [position, *index][: len(shape)]


def replaced(index: Index, axis: int, position: Size) -> list[Size]:
    return [*index[:axis], position, *index[axis + 1 :]]


def larger(a: Size, b: Size) -> Size:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else maximum(a, b)


def smaller(a: Size, b: Size) -> Size:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else minimum(a, b)


def array_of(sizes: Sequence[Size], shape: Sequence[int]) -> Array:
    array = np.empty(len(sizes), object)
    for number, size in enumerate(sizes):
        array[number] = size
    return array.reshape(shape)


def _truncated(a: Size, b: Size) -> Size:
    if isinstance(a, Scalar) or isinstance(b, Scalar):
        return apply("divsi", a, b)
    return -1 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _as_size(truth: Scalar | bool) -> Size:
    return truth.to("index") if isinstance(truth, Scalar) and truth.dtype == "i1" else truth


def _select(condition: Any, a: Size, b: Size) -> Size:
    if not isinstance(condition, Scalar):
        return a if condition else b
    if isinstance(a, int) and isinstance(b, int):
        return b + _as_size(condition) * (a - b)
    return where(condition, a, b)


_ON_SIZES: dict[str, Callable[..., Any]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "negate": operator.neg,
    "and": operator.and_, "or": operator.or_, "maximum": larger, "minimum": smaller, "select": _select,
    "divide": _truncated, "remainder": lambda a, b: a - _truncated(a, b) * b, "convert": _as_size,
    "sign": lambda x: larger(-1, smaller(x, 1)), "clamp": lambda low, x, high: smaller(larger(x, low), high),
    "abs": lambda x: larger(x, -x), "compare": operator.eq,
}  # fmt: skip
_KEEPING_BOOLEANS = ("and", "or", "compare")


def known_of(op: Op, operands: Sequence[Value]) -> Callable[[], Array] | None:
    """Sizes are taken not to overflow. It is computed only on demand, in the place that asks."""
    name, (shape, element) = op.name.partition(".")[2], op.types[0]
    sources = [x.known for x in operands if x.known is not None]
    if len(sources) < len(operands) or shape is None or None in shape or is_float(element):
        return None
    sizes = cast(Sequence[int], shape)
    if math.prod(sizes) > MOST_KNOWN or (
        element == "i1" and name in _ON_SIZES and name not in _KEEPING_BOOLEANS
    ):
        return None

    def pointwise(*arrays: Array) -> Array:
        function = (
            getattr(operator, op.word("comparison_direction").lower())
            if name == "compare"
            else _ON_SIZES[name]
        )
        found = map(function, *(np.broadcast_to(array, sizes).flat for array in arrays))
        wrapped = [
            x if isinstance(x, Scalar) else int(np.array(x % 2**64, np.uint64).astype(numpy_dtype(element)))
            for x in found
        ]
        return array_of(wrapped, sizes)

    def broadcast(*arrays: Array) -> Array:
        (x,), axes = arrays, op.integers("broadcast_dimensions")
        lined_up = x.transpose(np.argsort(axes).astype(int)).reshape(
            [x.shape[axes.index(d)] if d in axes else 1 for d in range(len(sizes))]
        )
        return np.broadcast_to(lined_up, sizes)

    def moved(*arrays: Array) -> Array:
        if name == "concatenate":
            return np.concatenate(arrays, op.integer("dimension"))
        bounds = map(op.integers, ("start_indices", "limit_indices", "strides"))
        return np.asarray(arrays[0][cast(Any, (*map(slice, *bounds), ...))]).reshape(sizes)

    rules: dict[str, Callable[..., Array]] = {
        **dict.fromkeys(_ON_SIZES, pointwise),
        **dict.fromkeys(("concatenate", "reshape", "slice"), moved),
        "broadcast_in_dim": broadcast,
    }
    return (lambda: rules[name](*(source() for source in sources))) if name in rules else None
