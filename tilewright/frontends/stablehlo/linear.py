"""Products, convolutions, triangular systems and batch norms."""

import re
from collections.abc import Callable
from functools import partial

from tilewright.frontends.builder.kernels import Update
from tilewright.frontends.builder.values import Scalar, Size, Tensor, apply, where
from tilewright.frontends.stablehlo.elementwise import combiner_for, convert, is_float, width_of
from tilewright.frontends.stablehlo.movement import padded
from tilewright.frontends.stablehlo.program import Op
from tilewright.frontends.stablehlo.reductions import padding_of, window_count
from tilewright.frontends.stablehlo.translator import Rule, Translator
from tilewright.frontends.stablehlo.values import Index, Value, is_empty, is_one, replaced, size_of


def _working(element: str) -> str:
    return "f32" if is_float(element) and width_of(element) < 32 else element


def _contraction(
    t: Translator,
    a: Value,
    b: Value,
    shape: Index,
    extents: Index,
    places: Callable[[Index, Index], tuple[Index, Index]],
) -> Value:
    element = t.op.types[0].element
    wide, long = _working(element), [k for k, extent in enumerate(extents) if not is_one(extent)]

    def term(outer: Index, *inner: Size) -> Scalar:
        steps = dict(zip(long, inner, strict=True))
        pairs = zip((a, b), places(outer, [steps.get(k, 0) for k in range(len(extents))]), strict=True)
        return apply(combiner_for("multiply", wide), *(convert(x.at(at), x.element, wide) for x, at in pairs))

    def total(at: Index) -> Scalar:
        value = t.f.reduce("sum", [extents[k] for k in long], partial(term, at)) if long else term(at)
        return convert(value, wide, element)

    return t.constant(0, element, shape) if is_empty(extents) else t.compute(shape, element, total)


def _dot(t: Translator, op: Op, a: Value, b: Value) -> Value:
    fields, sides = op.fields("dot_dimension_numbers"), []
    for name, x in (("lhs", a), ("rhs", b)):
        batch, summed = (fields.get(f"{name}_{kind}_dimensions", []) for kind in ("batching", "contracting"))
        sides.append((batch, summed, [d for d in range(x.rank) if d not in (*batch, *summed)]))
    (batch, summed, rows), (other_batch, other_summed, columns) = sides
    for left, right in zip([*batch, *summed], [*other_batch, *other_summed], strict=True):
        t.require_equal(a.shape[left], b.shape[right])

    def places(outer: Index, inner: Index) -> tuple[Index, Index]:
        shared, split = [*outer[: len(batch)], *inner], len(batch) + len(rows)
        left = dict(zip([*batch, *summed, *rows], [*shared, *outer[len(batch) : split]], strict=True))
        right = dict(zip([*other_batch, *other_summed, *columns], [*shared, *outer[split:]], strict=True))
        return [left[d] for d in range(a.rank)], [right[d] for d in range(b.rank)]

    shape = [*(a.shape[d] for d in (*batch, *rows)), *(b.shape[d] for d in columns)]
    return _contraction(t, a, b, shape, [a.shape[d] for d in summed], places)


def _convolution(t: Translator, op: Op, x: Value, w: Value, given: Value | None = None) -> Value:
    of_x, of_w, of_result = (
        group.split(", ") for group in re.findall(r"\[([^]]*)]", op.attributes["dimension_numbers"])
    )
    spatial = [str(k) for k in range(x.rank - 2)]
    strides, spread, dilations, reversals = (
        dict(zip(spatial, op.integers(name, [default] * len(spatial)), strict=True))
        for name, default in (
            ("window_strides", 1),
            ("lhs_dilation", 1),
            ("rhs_dilation", 1),
            ("window_reversal", 0),
        )
    )
    padding = padding_of(op, len(spatial)) if given is None else t.sizes_in(given)
    low, high = ([padding[2 * int(d) + side] if d in spatial else 0 for d in of_x] for side in (0, 1))
    x = padded(t, x, t.constant(0, x.element), low, high, [spread.get(d, 1) - 1 for d in of_x])
    sizes, window = dict(zip(of_x, x.shape, strict=True)), dict(zip(of_w, w.shape, strict=True))
    groups, batch_groups = op.integer("feature_group_count"), op.integer("batch_group_count")
    t.require_equal(sizes["f"], window["i"] * groups)
    shape = {d: window_count(sizes[d], window[d], strides[d], dilations[d]) for d in spatial}
    shape |= {"b": sizes["b"] // batch_groups, "f": window["o"]}
    summed = ["i" if d == "f" else d for d in of_x if d != "b"]

    def places(outer: Index, inner: Index) -> tuple[Index, Index]:
        at, tap = dict(zip(of_result, outer, strict=True)), dict(zip(summed, inner, strict=True))
        group = at["f"] // (window["o"] // (groups * batch_groups))
        place = {d: at[d] * strides[d] + tap[d] * dilations[d] for d in spatial}
        place["b"] = at["b"] + (group * shape["b"] if batch_groups > 1 else 0)
        place["f"] = tap["i"] + (group * window["i"] if groups > 1 else 0)
        tap |= {d: window[d] - 1 - tap[d] for d in spatial if reversals[d]} | {"o": at["f"]}
        return [place[d] for d in of_x], [tap[d] for d in of_w]

    return _contraction(t, x, w, [shape[d] for d in of_result], [window[d] for d in summed], places)


def _line_by_line(
    t: Translator, like: Value, axis: int, backwards: bool, line: Callable[[Tensor, Index], Scalar]
) -> Value:
    """Fills zeros along an axis, from what is filled already."""
    count, wide = like.shape[axis], _working(like.element)

    def step(number: Size, done: Tensor) -> list[Tensor]:
        def here(at: Index) -> Index:
            return replaced(at, axis, count - 1 - number if backwards else number)

        new = t.f.compute(replaced(like.shape, axis, 1), lambda *at: line(done, here(at)))
        return [t.f.scatter(done, new.shape, lambda *at: Update(here(at), new[at]))]

    if is_empty(like.shape):
        return like
    (whole,) = t.f.loop(count, [t.tensor_of(t.constant(0, wide, like.shape))], step)
    return t.compute(like.shape, like.element, lambda at: convert(whole[at], wide, like.element))


def _widened(x: Value, at: Index) -> Scalar:
    return convert(x.at(at), x.element, _working(x.element))


def _triangular_solve(t: Translator, op: Op, a: Value, b: Value) -> Value:
    is_left, is_lower, is_unit = (op.word(name) == "true" for name in ("left_side", "lower", "unit_diagonal"))
    is_turned, axis = (op.word("transpose_a") != "NO_TRANSPOSE") == is_left, b.rank - 1 - is_left
    backwards = is_lower == is_turned

    def unknown(done: Tensor, at: Index) -> Scalar:
        def factor(k: Size) -> Scalar:
            return _widened(a, [*at[:-2], *((k, at[axis]) if is_turned else (at[axis], k))])

        def term(k: Scalar) -> Scalar:
            return where(
                k > at[axis] if backwards else k < at[axis], factor(k) * done[replaced(at, axis, k)], 0
            )

        rest = _widened(b, at) - t.f.reduce("sum", [b.shape[axis]], term)
        return rest if is_unit else rest / factor(at[axis])

    return _line_by_line(t, b, axis, backwards, unknown)


def _cholesky(t: Translator, op: Op, a: Value) -> Value:
    is_lower = op.word("lower") == "true"

    def entry(done: Tensor, at: Index) -> Scalar:
        def place(i: Size, j: Size) -> Index:
            return [*at[:-2], *((i, j) if is_lower else (j, i))]

        def rest(i: Size) -> Scalar:
            known = t.f.reduce("sum", a.shape[-1:], lambda k: done[place(i, k)] * done[place(column, k)])
            return _widened(a, place(i, column)) - known

        row, column = at[-2:] if is_lower else at[:-3:-1]
        return where(t.f.scalar(row, "index") >= column, rest(row) / apply("sqrt", rest(column)), 0)

    return _line_by_line(t, a, a.rank - 2 + is_lower, False, entry)


def _normalized(t: Translator, op: Op, x: Value, *statistics: Value) -> Value:
    axis, epsilon = op.integer("feature_index"), float(op.attributes["epsilon"].partition(":")[0])

    def element(at: Index) -> Scalar:
        scale, offset, mean, variance = (_widened(y, [at[axis]]) for y in statistics)
        value = (_widened(x, at) - mean) / apply("sqrt", variance + epsilon) * scale + offset
        return convert(value, value.dtype, x.element)

    return t.compute(x.shape, x.element, element)


def _batch_norm_training(t: Translator, op: Op, x: Value, scale: Value, offset: Value) -> list[Value]:
    axis, wide = op.integer("feature_index"), _working(x.element)
    others = [*x.shape[:axis], *x.shape[axis + 1 :]]

    def mean_of(term: Callable[[Scalar, Index], Scalar]) -> Value:
        def mean(at: Index) -> Scalar:
            total = t.f.reduce("sum", others, lambda *k: term(_widened(x, [*k[:axis], *at, *k[axis:]]), at))
            return total / t.f.scalar(size_of(others), wide)

        return t.compute([x.shape[axis]], wide, mean)

    mean = mean_of(lambda value, _: value)
    variance = mean_of(lambda value, at: (value - mean.at(at)) * (value - mean.at(at)))
    both = t.compute_all(
        mean.shape, [x.element] * 2, lambda at: [convert(y.at(at), wide, x.element) for y in (mean, variance)]
    )
    return [_normalized(t, op, x, scale, offset, mean, variance), *both]


RULES: dict[str, Rule] = {
    "stablehlo.dot_general": _dot,
    "stablehlo.convolution": _convolution,
    "stablehlo.dynamic_conv": _convolution,
    "stablehlo.triangular_solve": _triangular_solve,
    "stablehlo.cholesky": _cholesky,
    "stablehlo.batch_norm_inference": _normalized,
    "stablehlo.batch_norm_training": _batch_norm_training,
}
