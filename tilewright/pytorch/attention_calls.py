"""Writes out `flex_attention` and `scaled_dot_product_attention` ahead of autograd, to become chains."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch.fx import GraphModule, Node, map_arg
from torch.nn.attention.flex_attention import _vmap_for_bhqkv

from tilewright.pytorch.chains import is_worth_a_chain
from tilewright.pytorch.layouts import memory_order
from tilewright.pytorch.symbols import expression_of, typical

_LONG = 512
"""From so many rows on, skipping the masked half in smaller steps beats the vendor's kernel on a CPU.

On a GPU one row does, since our kernels overlap with their neighbours.
"""


def write_out_attention(module: GraphModule, products: str) -> None:
    for part in (part for part in module.modules() if isinstance(part, GraphModule)):
        calls = {node: formula for node in part.graph.nodes if (formula := _formula_for(node, products))}
        for node, formula in calls.items():
            node.target = formula
        if calls:
            part.recompile()


def _formula_for(node: Node, products: str) -> Callable[..., Any] | None:
    if node.target is torch.ops.higher_order.flex_attention:
        return flex
    if node.target is not torch.nn.functional.scaled_dot_product_attention or products == "vendor":
        return None
    arguments, keywords = map_arg((node.args, node.kwargs), lambda x: x.meta.get("example_value"))
    return scaled_dot_product if _is_ours(products, *arguments, **keywords) else None


def _is_ours(
    products: str,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: Any = 0.0,
    is_causal: Any = False,
    **_: Any,
) -> bool:
    if any(x is None or x.is_nested or x.dim() != query.dim() for x in (query, key, value)):
        return False
    if attn_mask is not None and type(attn_mask) is not type(query):
        return False
    if expression_of(query.shape[-1]) == 0:
        return False
    rows = typical(query.shape[-2])
    if query.is_cpu:
        is_faster = query.dtype == torch.float32 and rows >= _LONG and is_causal is True
    else:
        is_faster = query.itemsize == 2 and rows == 1 and not query.requires_grad
    return products == "own" or (is_faster and dropout_p == 0 and _is_chain(query, key, value))


def _is_chain(query: Any, key: Any, value: Any) -> bool:
    keys = key.shape[-2]
    return is_worth_a_chain(math.prod(query.shape[:-1]) * keys, query.shape[-1], keys, value.shape[-1])


def scaled_dot_product(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    # The op itself is dead code. It checks the arguments, and tells the result's type and strides.
    model = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, attn_mask, 0.0, is_causal, scale=scale, enable_gqa=enable_gqa
    )
    query, key, value = (x.to(model.dtype) for x in (query, key, value))
    if enable_gqa:
        key, value = _for_each_head(query, key), _for_each_head(query, value)
    with torch.autocast(query.device.type, enabled=False):
        scores = _scores(query, key) * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
        if is_causal:
            rows, keys = (torch.arange(n, device=scores.device) for n in scores.shape[-2:])
            scores = scores.masked_fill(keys > rows[:, None], -math.inf)
        if attn_mask is not None:
            is_bool = attn_mask.dtype == torch.bool
            scores = scores + (torch.where(attn_mask, 0.0, -math.inf) if is_bool else attn_mask)
        shares = torch.nn.functional.dropout(torch._safe_softmax(scores, -1), dropout_p)
        return _laid_out_like(model, shares.to(value.dtype) @ value)


def flex(
    query: Any,
    key: Any,
    value: Any,
    score_mod: Callable[..., Any],
    block_mask: Sequence[Any],
    scale: float,
    kernel_options: Any,
    score_buffers: Sequence[Any] = (),
    mask_buffers: Sequence[Any] = (),
) -> tuple[Any, Any, Any]:
    """As in eager, the mask is its function and not its table of blocks. Logarithms are to the base 2."""
    key, value = _for_each_head(query, key), _for_each_head(query, value)
    scores = _scores(query, key) * scale
    positions = [torch.arange(n, device=scores.device) for n in scores.shape]
    change = _vmap_for_bhqkv(score_mod, prefix=(0,), suffix=(None,) * len(score_buffers))
    keeps = _vmap_for_bhqkv(block_mask[-1], prefix=(), suffix=(None,) * len(mask_buffers))
    with TransformGetItemToIndex():
        changed = change(scores, *positions, *score_buffers).to(scores.dtype)
        scores = changed.masked_fill(~keeps(*positions, *mask_buffers), -math.inf)
    output = torch._safe_softmax(scores, -1).to(query.dtype) @ value.to(query.dtype)
    return _laid_out_like(query, output), scores.logsumexp(-1) / math.log(2), scores.amax(-1) / math.log(2)


def _for_each_head(query: Any, shared: Any) -> Any:
    return shared.repeat_interleave(query.shape[-3] // shared.shape[-3], -3)


def _scores(query: Any, key: Any) -> Any:
    """In f32 at least, whether or not a chain forms. One that does reads the narrow factors in place."""
    wide = torch.promote_types(query.dtype, torch.float32)
    return query.to(wide) @ key.to(wide).mT


def _laid_out_like(model: Any, result: Any) -> Any:
    last = model.dim() - 1
    order = [*(axis for axis in memory_order(model) if axis != last), last]
    return result.permute(order).contiguous().permute([order.index(axis) for axis in range(model.dim())])
