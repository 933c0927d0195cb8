"""The decompositions that run ahead of the lowerings: PyTorch's own, but for those that differ from eager."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves

from tilewright.pytorch.decompositions import formulas, images, losses, quantised, unused_checks
from tilewright.pytorch.decompositions.random import random_decompositions
from tilewright.pytorch.dtypes import ELEMENTS
from tilewright.pytorch.nodes import is_random
from tilewright.pytorch.ops import is_vendor, rule_for

# These would only turn into another op that runs in eager, or lose what a vendor kernel or autograd needs.
_KEPT_WHOLE = (
    "fft_", "special_bessel", "special_spherical", "special_i0", "special_i1", "special_zeta",
    "special_ndtri", "special_erfcx", "i0", "igamma", "digamma", "lgamma", "erfinv", "gcd", "lcm", "frexp",
    "complex", "polar", "lstm", "gru", "rnn_", "sym_", "is_", "item",
    "tril_indices", "triu_indices", "lift", "upsample_", "_upsample_",
)  # fmt: skip
_DIFFERS_FROM_EAGER: dict[str, Callable[..., bool]] = {
    # Eager rounds the ends first, and steps in another type on each device.
    "linspace": lambda *_, dtype=None, **__: _is_integer(dtype),
    "logspace": lambda start, end, steps, base=10, dtype=None, **_: _is_integer(dtype) or base < 0,
    # The power of 2 may be out of range where the product is not.
    "ldexp": lambda x, exponent, **_: _is_integer(exponent.dtype),
}
"""The arguments with which an op is kept whole."""
_NAMED_ALIKE = "add sub mul div pow lerp neg abs sign sqrt rsqrt reciprocal clamp_min clamp_max"
_OVER_LISTS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _NAMED_ALIKE.split()},
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
}
"""The `_foreach_` ops that optimizers use."""


@functools.cache
def decompositions(draws_in_kernels: bool) -> dict[Any, Callable[..., Any]]:
    table = {op: rule for op, rule in decomposition_table.items() if _is_wanted(op)}
    table |= _ours() | (random_decompositions() if draws_in_kernels else {})
    for op in _in_other_layouts():
        table[op] = functools.partial(formulas.laid_out_alike, op, table.get(op))
    for name, function in _OVER_LISTS.items():
        overloads = getattr(torch.ops.aten, f"_foreach_{name}")
        for op in (getattr(overloads, overload) for overload in overloads.overloads()):
            # These two overloads pack one number per tensor into a tensor.
            if not op._schema.is_mutable and str(op) not in (
                "aten._foreach_addcmul.Tensor",
                "aten._foreach_addcdiv.Tensor",
            ):
                table[op] = functools.partial(_for_each, function)
    helpful = {op: _where_it_helps(op, rule) for op, rule in table.items()}
    return helpful | {torch.ops.aten._to_copy.default: quantised.fp8_cast}


def _ours() -> dict[Any, Callable[..., Any]]:
    aten = torch.ops.aten
    pads = [
        getattr(aten, f"{kind}_pad{n}d").default for kind in ("reflection", "replication") for n in (2, 3)
    ]
    likelihoods = aten.nll_loss_forward.default, aten.nll_loss2d_forward.default
    return {
        aten.split_with_sizes.default: _split,
        aten._softmax.default: formulas.softmax,
        aten._safe_softmax.default: formulas.safe_softmax,
        aten.lerp.Scalar: formulas.lerp,
        aten.hardswish.default: formulas.hardswish,
        aten._weight_int8pack_mm.default: quantised.product_with_int8,
        aten.embedding.default: unused_checks.check_lookup,
        aten.index_select.default: unused_checks.check_slices,
        aten.index_reduce.default: unused_checks.check_slices,
        aten.roll.default: formulas.roll,
        **{op: functools.partial(formulas.padded_from_inside, op) for op in pads},
        aten.unfold_backward.default: formulas.window_gradient,
        aten.affine_grid_generator.default: images.affine_grid,
        aten.max_unpool2d.default: images.unpool,
        aten.multi_margin_loss.default: losses.multi_margin,
        aten.multilabel_margin_loss_forward.default: losses.multilabel_margin,
        **{op: functools.partial(losses.likelihood, op) for op in likelihoods},
        aten.nll_loss_backward.default: losses.likelihood_gradient,
        aten.nll_loss2d_backward.default: losses.likelihood_gradient,
        aten.smooth_l1_loss_backward.default: losses.smooth_l1_gradient,
    }


def _in_other_layouts() -> list[Any]:
    aten = torch.ops.aten
    divisions = aten.div.Tensor_mode, aten.floor_divide.default
    return [*divisions, aten.copysign.Tensor, aten.xlogy.Tensor, aten.special_xlog1py.default]


def _split(x: Any, sizes: Sequence[Any], dim: int = 0) -> Any:
    """PyTorch's own rule fixes where `x` starts in its storage, which a later call may change."""
    if free_unbacked_symbols([x, *sizes]):
        return NotImplemented
    edges = itertools.accumulate(sizes, initial=0)
    return [torch.ops.aten.slice(x, dim, start, end) for start, end in itertools.pairwise(edges)]


def _for_each(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> list[Any]:
    count = next(len(argument) for argument in arguments if isinstance(argument, list | tuple))
    columns = [
        argument if isinstance(argument, list | tuple) else [argument] * count for argument in arguments
    ]
    return [function(*row, **keywords) for row in zip(*columns, strict=True)]


def _is_wanted(op: Any) -> bool:
    if not isinstance(op, torch._ops.OpOverload) or op.namespace != "aten":
        return False
    # PyTorch's formulas for random ops would change which numbers a seed gives.
    if is_random(op) or op.overloadpacket.__name__.startswith(_KEPT_WHOLE):
        return False
    return rule_for(op) is None and not is_vendor(op)


def _is_integer(dtype: Any) -> bool:
    return dtype is not None and not dtype.is_floating_point


def _where_it_helps(op: Any, rule: Callable[..., Any]) -> Callable[..., Any]:
    differs = _DIFFERS_FROM_EAGER.get(op.overloadpacket.__name__)

    def decompose(*arguments: Any, **keywords: Any) -> Any:
        # An op on other types, such as complex numbers, is better run in eager whole than in pieces.
        for leaf in tree_leaves((arguments, keywords)):
            dtype = leaf.dtype if isinstance(leaf, torch.Tensor) else leaf
            if isinstance(leaf, complex) or (isinstance(dtype, torch.dtype) and dtype not in ELEMENTS):
                return NotImplemented
        return NotImplemented if differs and differs(*arguments, **keywords) else rule(*arguments, **keywords)

    return decompose
