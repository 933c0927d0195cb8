"""Gathers, whose starts are clamped, and scatters, which drop a window that does not fit."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import cast

from tilewright.frontends.builder.kernels import Update
from tilewright.frontends.builder.values import Scalar, Size, where
from tilewright.frontends.stablehlo.elementwise import convert, is_float
from tilewright.frontends.stablehlo.movement import as_index, clamped, require_within
from tilewright.frontends.stablehlo.program import Block, Op
from tilewright.frontends.stablehlo.reductions import combiners_of, padding_of
from tilewright.frontends.stablehlo.translator import Rule, Translator
from tilewright.frontends.stablehlo.values import Index, Value, is_empty, size_of, unravel

Landing = Callable[[Index], tuple[Index, Scalar]]
"""For a place among the updates: where it lands, and whether it does."""
_GATHER = (
    "offset_dims",
    "collapsed_slice_dims",
    "operand_batching_dims",
    "start_indices_batching_dims",
    "start_index_map",
)
_SCATTER = (
    "update_window_dims", "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims",
    "scatter_dims_to_operand_dims",
)  # fmt: skip
_LARGEST_UNROLLED_WINDOW = 16


class _Windows:
    """How the axes of a gather's result, or of a scatter's updates, relate to the operand and the indices."""

    def __init__(self, fields: dict[str, list[int]], names: Sequence[str], rank: int, indices: Value) -> None:
        window, dropped, batching, own_batching, self._indexed = (fields.get(name, []) for name in names)
        self._indices, (self._vector,) = indices, fields.get("index_vector_dim", [0])
        self.window = dict(
            zip((d for d in range(rank) if d not in (*dropped, *batching)), window, strict=True)
        )
        """For an axis of the operand, the one that runs along it."""
        self._batching = dict(zip(batching, own_batching, strict=True))
        own = [d for d in range(indices.rank) if d != self._vector]
        self.rank = len(own) + len(window)
        self.batch = dict(zip(own, (d for d in range(self.rank) if d not in window), strict=True))
        """The same for an axis of the indices."""

    def start(self, axis: int, at: Index) -> Scalar | None:
        if axis not in self._indexed:
            return None
        place = [
            at[self.batch[d]] if d in self.batch else self._indexed.index(axis)
            for d in range(self._indices.rank)
        ]
        return self._indices.at(place)

    def offset(self, axis: int, at: Index) -> Size:
        if axis in self._batching:
            return at[self.batch[self._batching[axis]]]
        return at[self.window[axis]] if axis in self.window else 0


def _gather(t: Translator, op: Op, x: Value, indices: Value, given: Value | None = None) -> Value:
    windows = _Windows(op.fields("dimension_numbers"), _GATHER, x.rank, indices)
    sizes: Index = op.integers("slice_sizes") if given is None else t.sizes_in(given)
    require_within(t, sizes, x.shape)
    extents = {own: sizes[d] for d, own in windows.window.items()}
    extents |= {own: indices.shape[d] for d, own in windows.batch.items()}

    def position(axis: int, at: Index) -> Size:
        start, size = windows.start(axis, at), sizes[axis] if axis in windows.window else 1
        return windows.offset(axis, at) + (
            0 if start is None else clamped(start, indices.element, x.shape[axis], size)
        )

    shape = [extents[d] for d in range(windows.rank)]
    if is_empty(x.shape):
        return t.constant(0, x.element, shape)
    return t.compute(shape, x.element, lambda at: x.at([position(d, at) for d in range(x.rank)]))


def _all(t: Translator, tests: Sequence[Scalar]) -> Scalar:
    return reduce(lambda a, b: a & b, tests) if tests else t.f.scalar(1, "i1")


def _scattered(
    t: Translator, body: Block, targets: Sequence[Value], updates: Sequence[Value], landing: Landing
) -> list[Value]:
    arguments, extents, count = list(body.arguments), updates[0].shape, len(targets)
    elements = [type_.element for type_ in body.arguments.values()][:count]
    if is_empty(extents) or is_empty(targets[0].shape):
        return list(targets)
    only = body.ops[0] if len(body.ops) == count == 1 and body.results == list(body.ops[0].results) else None
    subtracts = only is not None and only.name == "stablehlo.subtract" and only.operands == arguments
    subtracts &= not elements[0].startswith("f8")
    hows: Sequence[str | None] | None = (
        ["addf" if is_float(elements[0]) else "addi"] if subtracts else combiners_of(body)
    )
    hows = [None] * count if body.results == arguments[count:] else hows

    def values(of: Sequence[Value], at: Index) -> list[Scalar]:
        return [convert(x.at(at), x.element, element) for x, element in zip(of, elements, strict=True)]

    def one(number: int, how: str | None) -> Value:
        def update(*at: Size) -> Update:
            (place, lands), value = landing(at), values(updates, at)[number]
            return Update(place, -value if subtracts else value, lands)

        return t.held(t.f.scatter(t.tensor_of(targets[number]), extents, update, how), elements[number])

    def in_order(here: Index) -> list[Scalar]:
        """Each element goes through all the updates."""

        def step(position: Size, *old: Scalar) -> list[Scalar]:
            place, lands = landing(at := unravel(position, extents))
            hits = _all(t, [lands, *(t.f.scalar(a, "index") == b for a, b in zip(here, place, strict=True))])
            new = t.on_scalars(body, [*old, *values(updates, at)])
            return [where(hits, *pair) for pair in zip(new, old, strict=True)]

        return t.f.fold(size_of(extents), values(targets, here), step)

    if hows is None or elements != [x.element for x in targets]:
        return t.compute_all(targets[0].shape, elements, in_order)
    return [one(number, how) for number, how in enumerate(hows)]


def _scatter(t: Translator, op: Op, *operands: Value) -> list[Value]:
    count = len(op.results)
    targets, indices, updates = operands[:count], operands[count], operands[count + 1 :]
    shape, extents = targets[0].shape, updates[0].shape
    windows = _Windows(op.fields("scatter_dimension_numbers"), _SCATTER, len(shape), indices)
    require_within(t, [extents[own] for own in windows.window.values()], [shape[d] for d in windows.window])
    for d, own in windows.batch.items():
        t.require_equal(indices.shape[d], extents[own])

    def landing(at: Index) -> tuple[Index, Scalar]:
        place, tests = [windows.offset(axis, at) for axis in range(len(shape))], list[Scalar]()
        for axis, size in enumerate(shape):
            if (given := windows.start(axis, at)) is not None:
                start = as_index(given, indices.element)
                length = extents[windows.window[axis]] if axis in windows.window else 1
                tests += [start >= 0, start <= size - length]
                place[axis] += start
        return place, _all(t, tests)

    return _scattered(t, op.blocks[0], targets, updates, landing)


def _select_and_scatter(t: Translator, op: Op, x: Value, source: Value, start: Value) -> list[Value]:
    window, strides = (op.integers(name, [1] * x.rank) for name in ("window_dimensions", "window_strides"))
    lows, count = padding_of(op, x.rank)[::2], size_of(window)

    def place(at: Index, offset: Size) -> list[Scalar]:
        parts = zip(at, strides, unravel(offset, window), lows, strict=True)
        return [t.f.scalar(i * stride + k - low, "index") for i, stride, k, low in parts]

    def selected(at: Index) -> Scalar:
        """The offset in its window, or -1 if all of that is padding."""

        def step(offset: Size, best: Scalar, chosen: Scalar) -> list[Scalar]:
            here = place(at, offset)
            is_inside = _all(
                t, [test for i, size in zip(here, x.shape, strict=True) for test in (i >= 0, i < size)]
            )
            value = t.f.choose(is_inside, lambda: x.at(here), lambda: 0)
            takes = is_inside & ((chosen < 0) | ~t.on_scalars(op.blocks[0], [best, value])[0])
            return [where(takes, value, best), where(takes, t.f.scalar(offset, "i32"), chosen)]

        state = [t.constant(0, x.element).at(()), t.f.scalar(-1, "i32")]
        if cast(int, count) > _LARGEST_UNROLLED_WINDOW:
            return t.f.fold(count, state, step)[1]
        return reduce(lambda held, offset: step(offset, *held), range(cast(int, count)), state)[1]

    choices = t.compute(source.shape, "i32", selected)

    def landing(at: Index) -> tuple[Index, Scalar]:
        choice = choices.at(at)
        return place(at, where(choice < 0, 0, choice).to("index")), choice >= 0

    whole = t.view(x.shape, start.element, lambda _: start.at(()), [start])
    return _scattered(t, op.blocks[1], [whole], [source], landing)


RULES: dict[str, Rule] = {
    "stablehlo.gather": _gather,
    "stablehlo.dynamic_gather": _gather,
    "stablehlo.scatter": _scatter,
    "stablehlo.select_and_scatter": _select_and_scatter,
}
