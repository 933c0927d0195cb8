"""The ops that make tensors from nothing, and those that only move elements."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import cast

from xdsl.context import Context
from xdsl.utils.exceptions import ParseError

from tilewright.dialects.upstream.dense import dense_to_numpy, is_splat
from tilewright.dialects.upstream.parser import ModuleParser
from tilewright.dtypes import Array
from tilewright.element_types import held_as, numpy_dtype
from tilewright.frontends.builder.kernels import Update
from tilewright.frontends.builder.values import Scalar, Size, apply
from tilewright.frontends.stablehlo.elementwise import convert, is_float, is_unsigned, width_of
from tilewright.frontends.stablehlo.program import Op
from tilewright.frontends.stablehlo.translator import Rule, Translator
from tilewright.frontends.stablehlo.values import (
    MOST_KNOWN,
    Index,
    Value,
    array_of,
    is_empty,
    is_one,
    larger,
    linear,
    replaced,
    size_of,
    smaller,
    unravel,
)


def dense_of(op: Op, name: str) -> Array:
    try:
        return dense_to_numpy(ModuleParser(Context(), op.attributes[name], "").read_attribute())
    except (ParseError, TypeError):
        raise op.error(f"has a '{name}' whose elements are not in the file") from None


def _constant(t: Translator, op: Op) -> Value:
    data, element = dense_of(op, "value"), op.types[0].element
    bits = data.view(numpy_dtype(held_as(element)))

    def number(index: Sequence[int]) -> int | float:
        return (float if is_float(held_as(element)) else int)(bits[tuple(index)])

    def at(index: Index) -> Scalar:
        if all(isinstance(position, int) for position in index):
            return t.f.scalar(number(cast(Sequence[int], index)), held_as(element))
        return whole.at(index)

    if not data.size or is_splat(bits):
        value = t.constant(number([0] * data.ndim) if data.size else 0, element, data.shape)
    else:
        whole = t.held(t.f.constant(bits), element)
        value = replace(whole, at=at, reads_memory=data.size > MOST_KNOWN)
    is_small = data.size <= MOST_KNOWN and not is_float(element)
    return replace(value, known=(lambda: data.astype(object)) if is_small else None)


def _iota(t: Translator, op: Op, shape: Value | None = None) -> Value:
    axis, element = op.integer("iota_dimension"), op.types[0].element
    sizes = t.typed_shape() if shape is None else t.sizes_in(shape)
    whole = "i64" if width_of(element) == 64 else "i32"
    value = t.view(
        sizes, element, lambda at: convert(t.f.scalar(at[axis], "index").to(whole), whole, element), []
    )
    return replace(value, counts_along=axis)


def _sizes(t: Translator, op: Op, x: Value) -> Value:
    """Of one axis, or of all."""
    element, is_one_size = op.types[0].element, "dimension" in op.attributes
    sizes = [t.constant(size, element, [] if is_one_size else [1]) for size in x.shape]
    if is_one_size:
        return sizes[op.integer("dimension")]
    return replace(concatenated(t, sizes, 0), known=lambda: array_of(x.shape, [x.rank]))


def _broadcast(t: Translator, op: Op, x: Value, shape: Value | None = None) -> Value:
    sizes, axes = t.typed_shape() if shape is None else t.sizes_in(shape), op.integers("broadcast_dimensions")
    for own, axis in zip(x.shape, axes, strict=True):
        t.require((own == 1) | (own == sizes[axis]), "cannot broadcast its operand to that shape")

    def position(own: Size, at: Size) -> Size:
        return 0 if is_one(own) else at if isinstance(own, int) else smaller(at, own - 1)

    value = t.view(
        sizes,
        x.element,
        lambda at: x.at([position(n, at[d]) for n, d in zip(x.shape, axes, strict=True)]),
        [x],
    )
    counted = None if x.counts_along is None or is_one(x.shape[x.counts_along]) else axes[x.counts_along]
    return replace(value, uniform=x.uniform, counts_along=counted)


def reshaped(t: Translator, x: Value, shape: Sequence[Size]) -> Value:
    t.require_equal(size_of(x.shape), size_of(shape))

    def at(index: Index) -> Scalar:
        # Each part lies within the axes that it splits or joins, which keeps the expressions short.
        place: list[Size] = []
        for old, new in _matching(x.shape, shape):
            place += unravel(linear(index[new], shape[new]), x.shape[old])
        return x.at(place)

    return replace(t.view(shape, x.element, at, [x]), uniform=x.uniform)


def _matching(first: Sequence[Size], second: Sequence[Size]) -> list[tuple[slice, slice]]:
    """Runs of axes with equally many elements, from the last as far as sizes are static."""
    cuts, i, j = [(len(first), len(second))], len(first), len(second)
    a = b = 1
    while i and j and isinstance(first[i - 1], int) and isinstance(second[j - 1], int):
        if a <= b:
            a, i = a * cast(int, first[i - 1]), i - 1
        if b < a or (a == b == 1 and is_one(second[j - 1])):
            b, j = b * cast(int, second[j - 1]), j - 1
        cuts += [(i, j)] * (a == b)
    return [(slice(i, k), slice(j, m)) for (i, j), (k, m) in itertools.pairwise([(0, 0), *reversed(cuts)])]


def _transpose(t: Translator, op: Op, x: Value) -> Value:
    order = op.integers("permutation")
    return t.view(
        [x.shape[d] for d in order],
        x.element,
        lambda at: x.at([at[order.index(d)] for d in range(x.rank)]),
        [x],
    )


def _reverse(t: Translator, op: Op, x: Value) -> Value:
    axes = op.integers("dimensions")
    return t.view(
        x.shape,
        x.element,
        lambda at: x.at([x.shape[d] - 1 - i if d in axes else i for d, i in enumerate(at)]),
        [x],
    )


def _slice(t: Translator, op: Op, x: Value, *given: Value) -> Value:
    lists = (
        map(t.sizes_in, given) if given else map(op.integers, ("start_indices", "limit_indices", "strides"))
    )
    bounds: list[tuple[Size, ...]] = list(zip(*lists, strict=True))
    for (start, end, step), size in zip(bounds, x.shape, strict=True):
        for condition in (start >= 0, end >= start, end <= size, step > 0):
            t.require(condition, "has bounds that are out of range")
    shape = [(end - start + step - 1) // step for start, end, step in bounds]
    return t.view(
        shape, x.element, lambda at: x.at([b[0] + i * b[2] for b, i in zip(bounds, at, strict=True)]), [x]
    )


def concatenated(t: Translator, parts: Sequence[Value], axis: int) -> Value:
    *starts, total = itertools.accumulate((x.shape[axis] for x in parts), initial=cast(Size, 0))
    shape = replaced(parts[0].shape, axis, total)
    for part in parts:
        for sizes in zip(replaced(part.shape, axis, total), shape, strict=True):
            t.require_equal(*sizes)
    placed = [(start, x) for start, x in zip(starts, parts, strict=True) if not is_empty(x.shape)]

    def pick(at: Index, among: Sequence[tuple[Size, Value]]) -> Scalar:
        if len(among) == 1:
            return among[0][1].at(replaced(at, axis, at[axis] - among[0][0]))
        early, late = among[: len(among) // 2], among[len(among) // 2 :]
        return t.f.choose(
            t.f.scalar(at[axis], "index") < late[0][0], lambda: pick(at, early), lambda: pick(at, late)
        )

    if all(part.known is not None for part in parts):
        return t.view(shape, parts[0].element, lambda at: pick(at, placed), parts)
    return t.compute(shape, parts[0].element, lambda at: pick(at, placed))


def padded(t: Translator, x: Value, fill: Value, low: Index, high: Index, between: Index) -> Value:
    axes = list(zip(x.shape, low, high, between, strict=True))
    if all(isinstance(n, int) and n == 0 for n in (*low, *high, *between)):
        return x
    shape = [before + size + larger(size - 1, 0) * gap + after for size, before, after, gap in axes]

    def at(index: Index) -> Scalar:
        place, tests = [], [t.f.scalar(1, "i1")]
        for position, (size, before, after, gap) in zip(index, axes, strict=True):
            offset = t.f.scalar(position - before, "index")
            place.append(offset // (gap + 1))
            tests += [offset >= 0] * (not isinstance(before, int) or before > 0)
            tests += [offset < size * (gap + 1)] * (not isinstance(after, int) or after > 0)
            tests += [offset % (gap + 1) == 0] * (not is_one(gap + 1))
        inside = reduce(lambda a, b: a & b, tests[1:] or tests)
        return (
            fill.at(()) if is_empty(x.shape) else t.f.choose(inside, lambda: x.at(place), lambda: fill.at(()))
        )

    return t.compute(shape, x.element, at)


def _pad(t: Translator, op: Op, x: Value, fill: Value, *given: Value) -> Value:
    names = "edge_padding_low", "edge_padding_high", "interior_padding"
    return padded(t, x, fill, *(map(t.sizes_in, given) if given else map(op.integers, names)))


def as_index(position: Scalar, element: str) -> Scalar:
    """An unsigned value beyond all sizes stays beyond them."""
    if element == "ui64":
        position = apply("minui", position, 2**62)
    return position.to("index", unsigned=is_unsigned(element))


def clamped(start: Scalar, element: str, whole: Size, part: Size) -> Size:
    return 0 if whole is part else larger(0, smaller(as_index(start, element), whole - part))


def _starts(starts: Sequence[Value], whole: Index, part: Index) -> list[Size]:
    return [
        0 if start.uniform == 0 else clamped(start.at(()), start.element, n, size)
        for start, n, size in zip(starts, whole, part, strict=True)
    ]


def require_within(t: Translator, part: Index, whole: Index) -> None:
    for size, limit in zip(part, whole, strict=True):
        t.require(size <= limit, "has a slice that is larger than its operand")


def _dynamic_slice(t: Translator, op: Op, x: Value, *starts: Value) -> Value:
    require_within(t, shape := op.integers("slice_sizes"), x.shape)

    def at(index: Index) -> Scalar:
        return x.at([a + b for a, b in zip(_starts(starts, x.shape, shape), index, strict=True)])

    return t.view(shape, x.element, at, [x, *starts])


def _dynamic_update_slice(t: Translator, op: Op, x: Value, part: Value, *starts: Value) -> Value:
    require_within(t, part.shape, x.shape)

    def update(*index: Size) -> Update:
        offsets = _starts(starts, x.shape, part.shape)
        return Update([a + b for a, b in zip(offsets, index, strict=True)], part.at(index))

    if is_empty(part.shape) or not x.rank:
        return x if x.rank else part
    return t.held(t.f.scatter(t.tensor_of(x), part.shape, update), x.element)


def _bitcast(t: Translator, op: Op, x: Value) -> Value:
    element = op.types[0].element
    old, new = width_of(x.element), width_of(element)
    if "i1" in (x.element, element) and old != new:
        raise op.error("cannot pack or unpack booleans")

    def as_type(value: Scalar, dtype: str) -> Scalar:
        return value if value.dtype == dtype else apply("bitcast", value, to=dtype)

    def at(index: Index) -> Scalar:
        if new < old:
            shift = t.f.scalar(index[-1] * new, "index").to(f"i{old}")
            bits = apply("shrui", as_type(x.at(index[:-1]), f"i{old}"), shift).to(f"i{new}")
        elif new > old:
            parts = (as_type(x.at([*index, k]), f"i{old}").to(f"i{new}", True) for k in range(new // old))
            bits = reduce(lambda a, b: a | b, (apply("shli", part, k * old) for k, part in enumerate(parts)))
        else:
            bits = x.at(index)
        return as_type(bits, held_as(element))

    return t.compute([*x.shape, old // new] if new < old else x.shape[: x.rank - (new > old)], element, at)


RULES: dict[str, Rule] = {
    "stablehlo.constant": _constant,
    "arith.constant": _constant,
    "stablehlo.iota": _iota,
    "stablehlo.dynamic_iota": _iota,
    "stablehlo.get_dimension_size": _sizes,
    "shape.shape_of": _sizes,
    "stablehlo.broadcast_in_dim": _broadcast,
    "stablehlo.dynamic_broadcast_in_dim": _broadcast,
    "stablehlo.reshape": lambda t, op, x: reshaped(t, x, t.typed_shape()),
    "stablehlo.dynamic_reshape": lambda t, op, x, shape: reshaped(t, x, t.sizes_in(shape)),
    "stablehlo.transpose": _transpose,
    "stablehlo.reverse": _reverse,
    "stablehlo.slice": _slice,
    "stablehlo.real_dynamic_slice": _slice,
    "stablehlo.concatenate": lambda t, op, *parts: concatenated(t, parts, op.integer("dimension")),
    "stablehlo.pad": _pad,
    "stablehlo.dynamic_pad": _pad,
    "stablehlo.dynamic_slice": _dynamic_slice,
    "stablehlo.dynamic_update_slice": _dynamic_update_slice,
    "stablehlo.bitcast_convert": _bitcast,
}
