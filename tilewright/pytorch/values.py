"""What a lowering works with: tensors by their logical indices, and the op's expected results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.builder import Function, Merge, Scalar, Size, Tensor, Update
from tilewright.pytorch.dtypes import DType, Number, cast, number, stored, working

Index = Sequence[Size]


def is_one(size: Size) -> bool:
    """A size that broadcasts is never symbolic: see `expression_of`."""
    return isinstance(size, int) and size == 1


def is_zero(size: Size) -> bool:
    return isinstance(size, int) and size == 0


@dataclass(frozen=True)
class Value:
    shape: tuple[Size, ...]
    dtype: DType
    at: Callable[[Index], Scalar]
    tensor: Tensor | None = None
    """What holds it, with its axes in memory order, unless it is a view."""
    is_on_cpu: bool = False
    order: tuple[int, ...] = ()
    """Of an operand: its axes by falling stride in eager."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_empty(self) -> bool:
        return any(map(is_zero, self.shape))

    def axis(self, dim: int) -> int:
        return dim % max(1, self.rank)

    def broadcast(self, index: Index) -> Scalar:
        own = index[len(index) - self.rank :]
        return self.at([0 if is_one(size) else i for size, i in zip(self.shape, own, strict=True)])

    def get(self, index: Index, dtype: DType | None = None) -> Scalar:
        """The element that broadcasts to `index`, cast to `dtype`, and then in its working type."""
        dtype = dtype or self.dtype
        return cast(cast(self.broadcast(index), self.dtype, dtype), dtype, working(dtype))


@dataclass(frozen=True)
class Result:
    shape: tuple[Size, ...]
    dtype: DType
    order: tuple[int, ...]
    """The axes by falling stride."""

    def logical(self, physical: Index) -> list[Size]:
        return [physical[self.order.index(axis)] for axis in range(len(self.order))]

    def physical(self, logical: Index) -> list[Size]:
        return [logical[axis] for axis in self.order]

    def held_in(self, tensor: Tensor) -> Value:
        return Value(self.shape, self.dtype, lambda index: tensor[self.physical(index)], tensor)


def plain(shape: Sequence[Size], dtype: DType) -> Result:
    """An intermediate result, row-major and in the working type."""
    return Result(tuple(shape), working(dtype), tuple(range(len(shape))))


def replaced(index: Index, axis: int, position: Size) -> list[Size]:
    """`index` with another position along one axis. Rank 0 has an axis that is not there."""
    return [*index[:axis], position, *index[axis + 1 :]] if index else []


class Context:
    """One op being lowered. Kernels are built in the memory order that eager's results have."""

    def __init__(self, f: Function, results: Sequence[Any], device: str, origin: str) -> None:
        self.f = f
        self.results: Sequence[Result] = results
        self.device = device
        self.origin = origin
        """The name of the op that this one was decomposed from, or itself."""
        self.shape, self.dtype = self.results[0].shape, self.results[0].dtype

    def get(self, operand: Value | Number, index: Index, dtype: DType) -> Scalar:
        """In the working type. A number wraps round to an integer type, but is not rounded to a half."""
        if isinstance(operand, Value):
            return operand.get(index, dtype)
        exact = working(dtype) if dtype.is_floating_point else dtype
        return cast(number(self.f, operand, exact), exact, working(dtype))

    def view(self, base: Value, place: Callable[[Index], Index]) -> Value:
        return Value(self.shape, self.dtype, lambda index: base.at(place(index)))

    def compute(self, body: Callable[[Index], Scalar], result: Result | None = None) -> Value:
        result = result or self.results[0]

        def element(*at: Size) -> Scalar:
            if any(map(is_zero, result.shape)):
                return number(self.f, 0, result.dtype)
            return stored(body(result.logical(at)), result.dtype)

        return result.held_in(self.f.compute(result.physical(result.shape), element))

    def scan(self, merge: Merge | str, axis: int, body: Callable[[Index], Sequence[Scalar]]) -> list[Tensor]:
        """Running merges in the working types, in the memory order of the first result."""
        result = self.results[0]
        shape, axis = result.physical(result.shape), result.order.index(axis)
        if isinstance(merge, str):
            return [self.f.scan(merge, shape, axis, lambda *at: body(result.logical(at))[0])]
        return self.f.scan_all(merge, shape, axis, lambda *at: body(result.logical(at)))

    def scatter(
        self,
        start: Callable[[Index], Scalar],
        extents: Sequence[Size],
        body: Callable[[Index], Update],
        how: str | None = None,
        result: Result | None = None,
    ) -> Value:
        """`start` everywhere, and then the updates, whose positions are logical."""
        result = result or self.results[0]
        return self.scatter_into(self.compute(start, result), result, extents, body, how)

    def scatter_into(
        self,
        target: Value,
        result: Result,
        extents: Sequence[Size],
        body: Callable[[Index], Update],
        how: str | None,
    ) -> Value:
        """`target` is held in a tensor with the layout of `result`."""
        if any(map(is_zero, extents)):
            return target
        assert target.tensor is not None

        def update(*at: Size) -> Update:
            position, value, when = body(at)
            return Update(result.physical(position), stored(value, result.dtype), when)

        return result.held_in(self.f.scatter(target.tensor, extents, update, how))
