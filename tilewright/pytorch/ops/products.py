"""Matrix products and convolutions, which go to the vendor library unless ours are the faster."""

import re
from collections.abc import Sequence
from typing import Any

from tilewright.builder import Scalar, Size
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.ops.views import within
from tilewright.pytorch.ops.windows import per_axis
from tilewright.pytorch.values import Context, Index, Value, is_one, is_zero

_VENDOR = re.compile(
    r"(add)?(b?mm|mv)|baddbmm|v?dot|_(int|scaled)_mm|_addmm_activation|_trilinear|_?convolution(_backward)?"
    r"|_(scaled_dot_product|flash_attention|efficient_attention)_.*|_native_multi_head_attention"
)


def is_vendor(op: Any) -> bool:
    return bool(op.namespace == "aten" and _VENDOR.fullmatch(op.overloadpacket.__name__))


def _inner_product(c: Context, a: Value, b: Value, at: Index) -> Scalar:
    if is_zero(a.shape[-1]):
        return c.get(0, at, c.dtype)
    return c.f.reduce("sum", a.shape[-1:], lambda k: a.get([*at[:-1], k]) * b.get([*at[:-2], k, at[-1]]))


@lowers("mm.default bmm.default")
def _product(c: Context, a: Value, b: Value) -> Value:
    return c.compute(lambda at: _inner_product(c, a, b, at))


@lowers("_int_mm.default")
def _integer_product(c: Context, a: Value, b: Value) -> Value:
    wide = (Value(x.shape, c.dtype, lambda at, x=x: x.get(at, c.dtype)) for x in (a, b))  # type: ignore[misc]
    return _product(c, *wide)


@lowers("mv.default")
def _product_with_vector(c: Context, a: Value, x: Value) -> Value:
    column = Value((*x.shape, 1), x.dtype, lambda at: x.at(at[:1]))
    return c.compute(lambda at: _inner_product(c, a, column, [*at, 0]))


def _has_plain_factors(*_: Any, beta: Any, alpha: Any) -> bool:
    """Whether a product times 0 is still read depends on the vendor's kernel, so that one decides."""
    return isinstance(beta, int | float) and isinstance(alpha, int | float) and alpha != 0


@lowers("addmm.default baddbmm.default", when=_has_plain_factors)
def _product_plus(c: Context, bias: Value, a: Value, b: Value, beta: float, alpha: float) -> Value:
    def element(at: Index) -> Scalar:
        product = _inner_product(c, a, b, at) * c.get(alpha, at, c.dtype)
        return product if beta == 0 else product + bias.get(at) * c.get(beta, at, c.dtype)

    return c.compute(element)


@lowers("convolution", when=lambda x, w, bias, stride, pad, dilation, transposed, *_: not transposed)
def _convolution(c: Context, x: Value, weights: Value, bias: Value | None, *shape: Any) -> Value:
    stride, pad, dilation = (per_axis(value, x.rank - 2) for value in shape[:3])
    groups, depth = shape[-1], weights.shape[1]

    def element(at: Index) -> Scalar:
        image, filter_, *place = at
        first_channel = 0 if is_one(groups) else filter_ // (weights.shape[0] // groups) * depth

        def term(channel: Size, *steps: Size) -> Scalar:
            source: Sequence[Size] = [
                i * s - p + k * d for i, s, p, k, d in zip(place, stride, pad, steps, dilation, strict=True)
            ]
            inside = within(c, source, x.shape[2:])
            pixel = c.f.choose(inside, lambda: x.at([image, first_channel + channel, *source]), lambda: 0)
            weight = weights.get([filter_, channel, *steps])
            return pixel.to(weight.dtype) * weight

        total = c.f.reduce("sum", weights.shape[1:], term)
        return total if bias is None else total + bias.get([filter_])

    return c.compute(element)
