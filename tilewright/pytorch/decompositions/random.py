"""Dropout and the usual distributions, from bits that kernels compute where they are used.

Arguments that eager would refuse keep their op whole, so that it does.
"""

import functools
import itertools
import math
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false

from tilewright.pytorch.decompositions.rehearsal import Rule
from tilewright.pytorch.dtypes import limits, working
from tilewright.pytorch.ops.random import DRAW_KEY, RANDOM_BITS

aten = torch.ops.aten

_draws = itertools.count()
_WIDEST_RANGE = 2**40
"""A remainder of 63 bits by up to this is uniform to one part in 2^23."""


def _words(like: Any) -> Any:
    return RANDOM_BITS(DRAW_KEY(like.device, next(_draws)), list(like.shape))


def _whole(like: Any, bits: int) -> Any:
    """Uniform in [0, 2^bits)."""
    first, second = _words(like)
    return (first if bits < 32 else second.long() << 32 | first.long() & 2**32 - 1) & 2**bits - 1


def _digits(dtype: Any) -> int:
    return 1 - round(math.log2(torch.finfo(dtype).eps))


def _fraction(like: Any, dtype: Any) -> Any:
    """Uniform in [0, 1), and exact in `dtype`."""
    return _whole(like, _digits(dtype)).to(working(dtype)) * 2.0 ** -_digits(dtype)


def _logarithm(whole: Any, dtype: Any) -> Any:
    """Of a uniform number that is neither 0 nor 1."""
    return ((whole & 2 ** _digits(dtype) - 1 | 1).to(dtype) * 2.0 ** -_digits(dtype)).log()


def _are_plain(*numbers: Any) -> bool:
    return all(isinstance(number, int | float) and math.isfinite(number) for number in numbers)


def _uniform(like: Any, low: Any = 0.0, high: Any = 1.0) -> Any:
    if not like.is_floating_point() or not _are_plain(low, high) or low > high:
        return None
    if max(high - low, high, -low) > torch.finfo(like.dtype).max:
        return None
    if (low, high) == (0, 1):
        return _fraction(like, like.dtype)
    values = (_fraction(like, working(like.dtype)) * (high - low) + low).to(like.dtype)
    return values.masked_fill(values == high, low)


def _normal(like: Any, mean: Any = 0.0, deviation: Any = 1.0) -> Any:
    if not like.is_floating_point() or not _are_plain(mean, deviation) or deviation < 0:
        return None
    digits = _digits(dtype := working(like.dtype))
    first, second = _words(like) if digits < 32 else (_whole(like, digits), _whole(like, digits))
    angle = (second & 2**digits - 1).to(dtype) * (math.tau * 2.0**-digits)
    values = (-2 * _logarithm(first, dtype)).sqrt() * angle.cos()
    return values if (mean, deviation) == (0, 1) else values * deviation + mean


def _exponential(like: Any, rate: Any = 1.0) -> Any:
    if not like.is_floating_point() or not _are_plain(rate) or rate <= 0:
        return None
    return _logarithm(_whole(like, _digits(dtype := working(like.dtype))), dtype) / -rate


def _integers(like: Any, *ends: Any) -> Any:
    low, high = (0, *ends)[-2:]
    if like.is_floating_point():
        least, most = -(2 ** _digits(like.dtype)), 2 ** _digits(like.dtype)
    else:
        least, most = limits(like.dtype)
    needs = least <= low, low < high, high - 1 <= most, high - low <= _WIDEST_RANGE
    return _whole(like, 63) % (high - low) + low if all(map(guard_or_false, needs)) else None


def _coin(like: Any, chance: Any = 0.5) -> Any:
    if isinstance(chance, torch.Tensor):
        if not chance.is_floating_point() or chance.device != like.device:
            return None
        aten._assert_async.msg(((chance >= 0) & (chance <= 1)).all(), "a probability must lie in [0, 1]")
        return _fraction(like, working(chance.dtype)) < chance
    if not _are_plain(chance) or not 0 <= chance <= 1:
        return None
    if (count := round(chance * 2**32)) == 2**32:
        return torch.ones_like(like, dtype=torch.bool)
    return _words(like)[0] < count - 2**31


def _filled(like: Any, distribution: Rule, *parameters: Any, generator: Any = None) -> Any:
    """A tensor with the type and layout of `like`."""
    is_ours = like.device.type in ("cpu", "cuda") and like.layout == torch.strided and not like.is_nested
    values = distribution(like, *parameters) if is_ours and generator is None else None
    return NotImplemented if values is None else aten.copy(like, values)


def _over(distribution: Rule, x: Any, *parameters: Any, generator: Any = None, **options: Any) -> Any:
    if options.get("pin_memory"):
        return NotImplemented
    return _filled(torch.empty_like(x, **options), distribution, *parameters, generator=generator)


def _new(distribution: Rule, *arguments: Any, generator: Any = None, **options: Any) -> Any:
    *parameters, size = arguments
    if options.get("pin_memory"):
        return NotImplemented
    if distribution is _integers:
        options["dtype"] = options.get("dtype") or torch.int64
    return _filled(torch.empty(size, **options), distribution, *parameters, generator=generator)


def _bernoulli(chances: Any, generator: Any = None) -> Any:
    return _over(_coin, chances, chances, generator=generator, memory_format=torch.contiguous_format)


def _dropout(x: Any, p: Any, train: bool | None) -> Any:
    if train is False or not x.is_floating_point() or not _are_plain(p):
        return NotImplemented
    if (kept := _over(_coin, x, 1 - p, dtype=torch.bool)) is NotImplemented:
        return NotImplemented
    return (x.to(working(x.dtype)) * kept * (0.0 if p == 1 else 1 / (1 - p))).to(x.dtype), kept


def random_decompositions() -> dict[Any, Rule]:
    new: dict[Any, Rule] = {
        aten.rand.default: _uniform,
        aten.randn.default: _normal,
        aten.normal.float_float: _normal,
    }
    new |= dict.fromkeys([aten.randint.default, aten.randint.low], _integers)
    over: dict[Any, Rule] = {
        aten.rand_like.default: _uniform, aten.uniform.default: _uniform,
        aten.randn_like.default: _normal, aten.normal_functional.default: _normal,
        aten.randint_like.default: _integers, aten.randint_like.low_dtype: _integers,
        aten.bernoulli.p: _coin, aten.bernoulli.Tensor: _coin, aten.exponential.default: _exponential,
    }  # fmt: skip
    return {
        **{op: functools.partial(_new, distribution) for op, distribution in new.items()},
        **{op: functools.partial(_over, distribution) for op, distribution in over.items()},
        aten.bernoulli.default: _bernoulli,
        aten.native_dropout.default: _dropout,
    }
