"""Losses whose kernels check their data."""

from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from tilewright.builder import Scalar, apply, maximum
from tilewright.pytorch.ops.registry import lowers
from tilewright.pytorch.ops.views import count
from tilewright.pytorch.values import Context, Index, Value

NONE, MEAN = 0, 1
"""Two of PyTorch's codes for a reduction. The third is the sum."""
_LEAST_LOGARITHM = -100


@lowers(
    "binary_cross_entropy", when=lambda x, target, *_: statically_known_true(sym_eq(x.shape, target.shape))
)
def _binary_cross_entropy(c: Context, x: Value, target: Value, weight: Value | None, reduction: int) -> Value:
    def loss(at: Index) -> Scalar:
        p, t = x.get(at), target.get(at, c.dtype)
        for name, value in (("input", p), ("target", t)):
            c.f.require((value >= 0) & (value <= 1), f"the {name} of binary_cross_entropy is outside [0, 1]")
        hit, miss = (maximum(log, _LEAST_LOGARITHM) for log in (apply("log", p), apply("log1p", -p)))
        plain = (t - 1) * miss - t * hit
        return plain if weight is None else plain * weight.get(at, c.dtype)

    def reduced(_: Index) -> Scalar:
        total = c.get(0, [], c.dtype) if x.is_empty else c.f.reduce("sum", x.shape, lambda *at: loss(at))
        return total / c.f.scalar(count(x.shape), total.dtype) if reduction == MEAN else total

    return c.compute(loss if reduction == NONE or x.rank == 0 else reduced)
