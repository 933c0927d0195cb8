"""Reductions over axes and over windows, and sorts."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tilewright.dialects.building.merges import identity_of
from tilewright.dialects.common.scalar import ELEMENT_TYPES, wrap
from tilewright.element_types import held_as
from tilewright.frontends.builder.values import Scalar, Size, apply, ordinal, where
from tilewright.frontends.stablehlo.elementwise import COMBINERS, combiner_for, convert, is_float, is_unsigned
from tilewright.frontends.stablehlo.movement import dense_of, padded
from tilewright.frontends.stablehlo.program import Block, Op
from tilewright.frontends.stablehlo.translator import Rule, Translator
from tilewright.frontends.stablehlo.values import (
    Index,
    Value,
    is_empty,
    is_one,
    larger,
    replaced,
    size_of,
    unravel,
)

_LOGIC: dict[str, Callable[..., Any]] = {
    "and": operator.and_,
    "or": operator.or_,
    "select": lambda test, a, b: a if test else b,
}


def combiners_of(body: Block) -> list[str] | None:
    """For each result, the associative function of its own two arguments that it is, if all are such."""
    arguments, count, found = list(body.arguments), len(body.results), []
    for number, result in enumerate(body.results):
        op, element = body.definition(result), body.arguments[arguments[number]].element
        if op is None or set(op.operands) != set(arguments[number::count]) or element.startswith("f8"):
            return None
        if (name := op.name.removeprefix("stablehlo.")) not in COMBINERS:
            return None
        found.append(combiner_for(name, element))
    return found


def _sampled(body: Block, *samples: Any) -> list[Any]:
    """What a body of comparisons and logic gives. Any other op gives `None`."""
    values = dict(zip(body.arguments, samples, strict=True))
    for op in body.ops:
        name, operands = op.name.removeprefix("stablehlo."), [values.get(x) for x in op.operands]
        is_plain = name == "compare" and op.word("compare_type") != "TOTALORDER"
        function = (
            getattr(operator, op.word("comparison_direction").lower()) if is_plain else _LOGIC.get(name)
        )
        if (
            function is not None
            and None not in operands
            and (name not in ("and", "or") or op.types[0].element == "i1")
        ):
            values.update(dict.fromkeys(op.results, function(*operands)))
    return [values.get(result) for result in body.results]


def _located_extremum(body: Block, element: str) -> str | None:
    """Whether the body is an argmax or an argmin. It sees only orders, so one case of each is a proof."""
    numbers = (1.0, 2.0, math.nan) if is_float(element) else (1, 2)
    for name, beats in (("maximum", operator.gt), ("minimum", operator.lt)):
        pairs = itertools.product(numbers, repeat=2)
        cases = (((a, 3, b, 5), [b, 5] if a == a and (b != b or beats(b, a)) else [a, 3]) for a, b in pairs)
        if all(str(_sampled(body, *given)) == str(expected) for given, expected in cases):
            return combiner_for(name, element)
    return None


def _is_neutral(start: Value, combiner: str) -> bool:
    if start.uniform is None:
        return False
    type_ = ELEMENT_TYPES[held_as(start.element)]
    identity = identity_of(combiner, type_)
    return bool(start.uniform == (identity if is_float(start.element) else wrap(int(identity), type_)))


def _started(combiner: str, start: Value, total: Scalar) -> Scalar:
    return total if _is_neutral(start, combiner) else apply(combiner, start.at(()), total)


def _merged(
    t: Translator,
    body: Block,
    starts: Sequence[Value],
    extents: Index,
    terms: Callable[[Index], list[Scalar]],
) -> list[Scalar]:
    """Each start is taken once. A body that is no known function runs in order."""
    if is_empty(extents):
        return [start.at(()) for start in starts]
    if (combiners := combiners_of(body)) is None or not extents:

        def step(position: Size, *totals: Scalar) -> list[Scalar]:
            return t.on_scalars(body, [*totals, *terms(unravel(position, extents))])

        return t.f.fold(size_of(extents), [start.at(()) for start in starts], step)
    return [
        _started(how, starts[k], t.f.reduce(how, extents, lambda *at, k=k: terms(at)[k]))
        for k, how in enumerate(combiners)
    ]


def _promoted(t: Translator, body: Block, values: Sequence[Value]) -> list[Value]:
    """A body may have wider types than the operands."""

    def widened(x: Value, element: str) -> Value:
        return (
            x
            if x.element == element
            else t.view(x.shape, element, lambda at: convert(x.at(at), x.element, element), [x])
        )

    return [widened(x, type_.element) for x, type_ in zip(values, body.arguments.values(), strict=True)]


def _reduce(t: Translator, op: Op, *operands: Value) -> list[Value]:
    (body,), axes, count = op.blocks, sorted(op.integers("dimensions")), len(op.results)
    promoted = _promoted(t, body, operands)
    inputs, starts, x = promoted[:count], promoted[count:], operands[0]
    kept, extents = [d for d in range(x.rank) if d not in axes], [x.shape[d] for d in axes]
    is_pair = count == 2 and [inputs[1].counts_along] == axes and inputs[1].element in ("i32", "i64")
    is_ordered = x.element != "i1" and not x.element.startswith("f8")
    extremum = _located_extremum(body, x.element) if is_pair and is_ordered else None
    if extremum is not None and not (_is_neutral(starts[0], extremum) and starts[1].uniform == 0):
        extremum = None

    def elements(outer: Index) -> list[Scalar]:
        def place(inner: Index) -> list[Size]:
            positions = dict(zip([*kept, *axes], [*outer, *inner], strict=True))
            return [positions[d] for d in range(x.rank)]

        if extremum is None:
            return _merged(t, body, starts, extents, lambda inner: [y.at(place(inner)) for y in inputs])
        best, position = t.f.arg_reduce(extremum, extents[0], lambda k: inputs[0].at(place([k])))
        is_found = t.f.scalar(extents[0], "index") > 0
        return [best, where(is_found, position, 0).to(inputs[1].element)]

    return t.compute_all([x.shape[d] for d in kept], [start.element for start in starts], elements)


def padding_of(op: Op, rank: int) -> list[Size]:
    """Low and high in turn."""
    return list(map(int, dense_of(op, "padding").flat)) if "padding" in op.attributes else [0] * (2 * rank)


def window_count(size: Size, window: Size, stride: Size, dilation: Size = 1) -> Size:
    return larger(0, (size - larger((window - 1) * dilation + 1, 0)) // stride + 1)


def _is_same(t: Translator, a: Size, b: Size) -> bool:
    return t.f.is_certain(t.f.scalar(a, "index") == b)


def _running(
    t: Translator, body: Block, x: Value, start: Value, window: Index, padding: Index
) -> Value | None:
    """JAX writes a scan as windows that are as long as their axis."""
    long = [d for d, size in enumerate(window) if not is_one(size)]
    if len(long) != 1 or (combiners := combiners_of(body)) is None or not _is_neutral(start, combiners[0]):
        return None
    (axis,), length = long, x.shape[long[0]]
    is_reverse = not _is_same(t, padding[2 * axis], length - 1)
    expected = replaced([0] * len(padding), 2 * axis + is_reverse, length - 1)
    if not all(
        _is_same(t, *pair) for pair in zip([*padding, window[axis]], [*expected, length], strict=True)
    ):
        return None

    def turned(at: Index) -> Index:
        return replaced(at, axis, length - 1 - at[axis]) if is_reverse else at

    totals = t.held(t.f.scan(combiners[0], x.shape, axis, lambda *at: x.at(turned(at))), x.element)
    return t.view(x.shape, x.element, lambda at: totals.at(turned(at)), [totals])


def windows_reduced(t: Translator, body: Block, operands: Sequence[Value], *geometry: Index) -> list[Value]:
    (window, strides, spread, dilations, padding), count = geometry, len(operands) // 2
    promoted = _promoted(t, body, operands)
    inputs, starts = promoted[:count], promoted[count:]
    is_plain = (
        count == 1 and all(map(is_one, (*strides, *spread, *dilations))) and not is_empty(inputs[0].shape)
    )
    if is_plain and (totals := _running(t, body, inputs[0], starts[0], window, padding)) is not None:
        return [totals]
    gaps, long = [n - 1 for n in spread], [d for d, size in enumerate(window) if not is_one(size)]
    inputs = [
        padded(t, x, start, padding[::2], padding[1::2], gaps)
        for x, start in zip(inputs, starts, strict=True)
    ]

    def elements(outer: Index) -> list[Scalar]:
        def terms(inner: Index) -> list[Scalar]:
            offsets = dict(zip(long, inner, strict=True))
            return [
                x.at([i * strides[d] + offsets.get(d, 0) * dilations[d] for d, i in enumerate(outer)])
                for x in inputs
            ]

        return _merged(t, body, starts, [window[d] for d in long], terms)

    shape = list(map(window_count, inputs[0].shape, window, strides, dilations))
    return t.compute_all(shape, [start.element for start in starts], elements)


def _reduce_window(t: Translator, op: Op, *operands: Value) -> list[Value]:
    names = "window_dimensions", "window_strides", "base_dilations", "window_dilations"
    rank = operands[0].rank
    geometry = (op.integers(name, [1] * rank) for name in names)
    return windows_reduced(t, op.blocks[0], operands, *geometry, padding_of(op, rank))


def _sorted(
    t: Translator, inputs: Sequence[Value], axis: int, less: Callable[..., Scalar], count: Size | None
) -> list[Value]:
    tensors = t.f.sort(list(map(t.tensor_of, inputs)), axis % inputs[0].rank, less, count)
    return [t.held(tensor, x.element) for tensor, x in zip(tensors, inputs, strict=True)]


def _sort(t: Translator, op: Op, *inputs: Value) -> list[Value]:
    (body,), count = op.blocks, len(inputs)

    def less(a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
        pairs = [x for pair in zip(a, b, strict=True) for x in pair]
        return t.on_scalars(body, pairs)[0]

    def less_with_nans(a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
        """A bare comparison of floats is no order once there is a NaN, and elements would be lost."""
        x, y = (ordinal(where(side[0] == side[0], side[0] + 0.0, math.nan)) for side in (a, b))
        return x < y if outcomes[0] else x > y

    outcomes = [_sampled(body, *pair, *[None] * (2 * count - 2))[0] for pair in ((1, 2), (2, 1))]
    is_bare = (
        len(body.ops) == 1
        and inputs[0].element in ("f16", "bf16", "f32", "f64")
        and set(outcomes) == {True, False}
    )
    return _sorted(t, inputs, op.integer("dimension", -1), less_with_nans if is_bare else less, None)


def top_k(t: Translator, x: Value, count: Size) -> list[Value]:
    def key(element: Scalar) -> Scalar:
        wide = element.decoded(x.element) if x.element.startswith("f8") else element
        return ordinal(wide) if wide.is_float else wide

    positions = t.view(x.shape, "i32", lambda at: t.f.scalar(at[-1], "i32"), [])
    ahead = "cmpi.ugt" if is_unsigned(x.element) else "cmpi.sgt"
    return _sorted(t, [x, positions], -1, lambda a, b: apply(ahead, key(a[0]), key(b[0])), count)


def _map(t: Translator, op: Op, *inputs: Value) -> Value:
    return t.compute(
        inputs[0].shape,
        op.types[0].element,
        lambda at: t.on_scalars(op.blocks[0], [x.at(at) for x in inputs])[0],
    )


RULES: dict[str, Rule] = {
    "stablehlo.reduce": _reduce,
    "stablehlo.reduce_window": _reduce_window,
    "stablehlo.sort": _sort,
    "stablehlo.map": _map,
}
