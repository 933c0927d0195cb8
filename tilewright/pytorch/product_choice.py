"""When a matrix product or a convolution is faster in our kernels than in the vendor's."""

import math
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.pytorch.neighbours import decoding_of, unpacking_of
from tilewright.pytorch.symbols import typical

_FEW_ROWS = range(2, 129)
_LARGE_WEIGHTS = 2**17
_SHORT_SUM = 1024
_SMALL_WINDOW = 25
_ALIGNED_HALVES = 8
_MATRIX_PRODUCTS = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default)
_STREAMED = (torch.float32, torch.float16, torch.bfloat16)
_TRANSPOSES = (torch.ops.aten.t.default, torch.ops.aten.permute.default, torch.ops.aten.transpose.int)
_RESHAPES = (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default)


def is_ours_faster(node: Node) -> bool:
    result = node.meta["val"]
    if not isinstance(result, torch.Tensor):
        return False
    if result.device.type != "cpu":
        return node.target in _MATRIX_PRODUCTS and _is_ours_on_gpu(node)
    if _streams_its_weights(node) or unpacking_of(node):
        return True
    if result.dtype in (torch.float16, torch.bfloat16):
        return not _has_vendor_kernels(result.dtype)
    if result.dtype != torch.float32:
        return False
    if node.target is torch.ops.aten.convolution.default:
        return _is_small_depthwise(result, node.args[1].meta["val"], node.args[-1])
    if node.target is torch.ops.aten.mv.default:
        return _has_epilogue(node)
    if node.target not in _MATRIX_PRODUCTS:
        return False
    weights = node.args[-1].meta["val"]
    rows, size, step = result.shape[0], weights.numel(), weights.stride(0)
    if not isinstance(size, int) or not isinstance(step, int):
        return False
    # The first call's number of rows stands for later ones.
    rows = rows.node.hint if isinstance(rows, torch.SymInt) else rows
    # After a short sum, a second pass over the result costs more than the vendor's kernel can save.
    if weights.shape[0] <= _SHORT_SUM and _has_epilogue(node):
        return True
    # The vendor repacks all the weights of a linear layer in each call. We read them in place.
    return rows in _FEW_ROWS and size >= _LARGE_WEIGHTS and step == 1


def _streams_its_weights(node: Node) -> bool:
    """With one row, each weight is read once. No packing and no matrix unit can then pay."""
    if node.target not in _MATRIX_PRODUCTS or node.meta["val"].dtype not in _STREAMED:
        return False
    weights = node.args[-1].meta["val"]
    is_static = all(isinstance(n, int) for n in (*weights.shape, *weights.stride()))
    return is_static and 1 in weights.stride() and statically_known_true(node.meta["val"].shape[0] == 1)


def _is_ours_on_gpu(node: Node) -> bool:

    if _streams_its_weights(node):
        return True
    left, right = (factor.meta["val"] for factor in node.args[-2:])
    sizes = [*right.shape, *(step for factor in (left, right) for step in factor.stride())]
    is_aligned = all(isinstance(n, int) and (n == 1 or n % _ALIGNED_HALVES == 0) for n in sizes)
    if left.itemsize != 2 or not is_aligned or min(right.shape) == 1:
        return False
    if (
        (steps := decoding_of(node))
        and all(x.target is not torch.ops.aten.cat.default for x in steps)
        and typical(left.shape[0]) <= 64
    ):
        return True
    is_split = max(left.stride()) % 16 and typical(left.shape[0]) * right.numel() > 2**30
    return _has_epilogue(node) and right.shape[0] <= _SHORT_SUM and not is_split


def _is_small_depthwise(result: Any, weights: Any, groups: object) -> bool:
    """With the channels first, the vendor spends most of its time changing the layout."""
    filters, channels, *window = weights.shape
    if not all(isinstance(size, int) for size in (*weights.shape, *result.shape[2:])):
        return False
    is_depthwise = channels == 1 and groups == filters > 1
    return (
        is_depthwise and math.prod(window) <= _SMALL_WINDOW and statically_known_true(result.stride(-1) == 1)
    )


def _has_epilogue(node: Node) -> bool:
    """Whether only elementwise ops read the result, perhaps after a reshape."""
    return bool(node.users) and all(
        _has_epilogue(user)
        if user.target in _RESHAPES
        else torch.Tag.pointwise in getattr(user.target, "tags", ())
        for user in node.users
    )


def _has_vendor_kernels(dtype: Any) -> bool:
    name = "bf16" if dtype == torch.bfloat16 else "fp16"
    return bool(
        torch.backends.mkldnn.is_available() and getattr(torch.ops.mkldnn, f"_is_mkldnn_{name}_supported")()
    )
