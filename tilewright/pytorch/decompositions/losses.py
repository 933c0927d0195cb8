"""Decompositions of the losses for which PyTorch's own differ from eager."""

from typing import Any

import torch
from torch._decomp import decomposition_table

from tilewright.pytorch.dtypes import working
from tilewright.pytorch.ops.losses import MEAN, NONE


def _widened(x: Any) -> Any:
    return x if x is None else x.to(working(x.dtype))


def _reduced(losses: Any, reduction: int) -> Any:
    return losses if reduction == NONE else losses.mean() if reduction == MEAN else losses.sum()


def multi_margin(
    x: Any, target: Any, p: float = 1, margin: float = 1, weight: Any = None, reduction: int = MEAN
) -> Any:
    scores, right = torch.atleast_2d(_widened(x)), target.reshape(-1, 1)
    excess = margin - scores.gather(1, right) + scores
    # A NaN exceeds nothing, so it adds nothing.
    counts = (excess > 0) & (torch.arange(scores.shape[1], device=x.device) != right)
    terms = torch.where(counts, excess, 0) ** p
    if weight is not None:
        terms = torch.where(
            counts, terms * _widened(weight).reshape(-1).index_select(0, right[:, 0])[:, None], 0
        )
    losses = terms.mean(1)
    return _reduced(losses if target.dim() else losses[0], reduction).to(x.dtype)


def multilabel_margin(x: Any, target: Any, reduction: int) -> tuple[Any, Any]:
    scores, labels = torch.atleast_2d(_widened(x)), torch.atleast_2d(target)
    classes = torch.arange(scores.shape[1], device=x.device)
    is_listed = (labels < 0).cumsum(1) == 0
    # On a CPU, eager checks the labels after the marker too.
    is_read = labels != -1 if x.device.type == "cpu" else is_listed
    listed = scores.gather(1, torch.where(is_read, labels, 0))
    is_target = (is_listed[:, :, None] & (labels[:, :, None] == classes)).any(1)
    excess = 1 - listed[:, :, None] + scores[:, None]
    counts = (excess > 0) & is_listed[:, :, None] & ~is_target[:, None]
    losses = torch.where(counts, excess, 0).sum((1, 2)) / scores.shape[1]
    loss = _reduced(losses if x.dim() == 2 else losses[0], reduction)
    return loss.to(x.dtype), is_target.to(x.dtype).reshape(target.shape)


def likelihood(op: Any, x: Any, target: Any, weight: Any, *options: Any) -> tuple[Any, Any]:
    """In f16 the sum over a batch would overflow before it is divided."""
    loss, total = decomposition_table[op](_widened(x), target.long(), _widened(weight), *options)
    return loss.to(x.dtype), total.to(x.dtype)


def likelihood_gradient(
    gradient: Any, x: Any, target: Any, weight: Any, reduction: int, ignored: int, total: Any
) -> Any:
    """Other classes than the target get an exact 0, whatever the gradient and the weights are."""
    target = target.long() if x.dim() > 1 else target.long().reshape(-1)[0]
    counts, share = target != ignored, -_widened(gradient)
    share = share / _widened(total) if reduction == MEAN else share
    if weight is not None:
        share = share * _widened(weight)[torch.where(counts, target, 0)[None]][0]
    axis = min(1, x.dim() - 1)
    classes = torch.arange(x.shape[axis], device=x.device).view(-1, *[1] * (x.dim() - 2))
    is_target = (classes == target.unsqueeze(axis)) & counts.unsqueeze(axis)
    return torch.where(is_target, share.expand(target.shape).unsqueeze(axis), 0).to(x.dtype).contiguous()


def smooth_l1_gradient(gradient: Any, x: Any, target: Any, reduction: int, beta: float) -> Any:
    """A NaN in the difference is one in the gradient."""
    gap = _widened(x) - _widened(target)
    slope = torch.where(gap <= -beta, -1, torch.where(gap >= beta, 1, gap / beta))
    scale = 1 / gap.numel() if reduction == MEAN and gap.numel() else 1
    return (slope * scale * _widened(gradient)).to(x.dtype)
