"""Decompositions of ops on images, for which PyTorch's own fail or lose the layout."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from tilewright.pytorch.dtypes import working


def _centres(length: Any, aligns_corners: bool, like: Any) -> Any:
    """Rounded step by step as in eager, since the last bit decides which pixels an identity warp reads."""
    if length == 1:
        return like.new_zeros(1)
    i, step = torch.arange(length, device=like.device), like.new_full((), 2 / (length - 1)).double()
    centres = torch.where(i < length // 2, i.double() * step - 1, 1 - (length - 1 - i).double() * step).to(
        like.dtype
    )
    return centres if aligns_corners else centres * (length - 1) / length


def affine_grid(theta: Any, size: Sequence[Any], aligns_corners: bool) -> Any:
    """Each coordinate times its column of the matrix, plus the last column."""
    images, _, *lengths = size
    columns = theta.to(working(theta.dtype)).view(images, *[1] * len(lengths), *theta.shape[1:]).unbind(-1)
    grid = 0
    for k, length in enumerate(reversed(lengths)):
        grid = grid + _centres(length, aligns_corners, columns[k]).view(-1, *[1] * (k + 1)) * columns[k]
    return (grid + columns[-1]).to(theta.dtype).contiguous()


def unpool(x: Any, ids: Any, size: Sequence[Any]) -> Any:
    """Tracing does not know that eager on a CPU keeps the channels last."""
    if x.device.type != "cpu" or suggest_memory_format(x) == torch.contiguous_format:
        return NotImplemented
    return torch.ops.aten.max_unpool2d(x.contiguous(), ids, size).contiguous(
        memory_format=torch.channels_last
    )
