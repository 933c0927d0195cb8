"""Folds a constant scale and shift of each channel, such as a batch norm, into the convolution before it."""

from typing import Any

import torch
from torch.fx import Graph, Node

from tilewright.pytorch.frozen.constants import Constants
from tilewright.pytorch.graph_edits import Writer, erase_unused, shape_text
from tilewright.pytorch.nodes import fake

aten = torch.ops.aten
_SCALES, _SHIFTS = (aten.mul.Tensor, aten.div.Tensor), (aten.add.Tensor, aten.sub.Tensor)


def fold_scales(graph: Graph, constants: Constants) -> None:
    """Halves are left alone, since their weights would be rounded once more."""
    for node in graph.find_nodes(op="call_function", target=aten.convolution.default):
        _, weights, bias, *shape = node.args
        is_constant = weights in constants and (bias is None or bias in constants)
        if is_constant and fake(node).dtype in (torch.float32, torch.float64) and not shape[3]:
            while len(node.users) == 1 and _is_per_channel(user := next(iter(node.users)), node, constants):
                node = _folded(node, user, constants)


def _is_per_channel(user: Node, source: Node, constants: Constants) -> bool:
    if user.target not in (*_SCALES, *_SHIFTS) or user.args[0] is not source or user.args[1] not in constants:
        return False
    factor, before, after = map(fake, (user.args[1], source, user))
    sizes = [1] * (before.dim() - factor.dim()) + list(factor.shape)
    return (
        not user.kwargs
        and sizes == [1, fake(source.args[1]).shape[0], *[1] * (before.dim() - 2)]
        and (factor.dtype, factor.device) == (before.dtype, before.device)
        and shape_text(after.stride()) == shape_text(before.stride())
    )


def _folded(convolution: Node, user: Node, constants: Constants) -> Node:
    def insert(op: Any, *arguments: Any) -> Node:
        return constants.note(Writer(convolution, user)(op, *arguments))

    x, weights, bias, *shape = convolution.args
    factor = insert(aten.view.default, user.args[1], [-1])
    if user.target in _SCALES:
        per_filter = insert(aten.view.default, factor, [-1, *[1] * (fake(weights).dim() - 1)])
        weights = insert(user.target, weights, per_filter)
    if bias is not None:
        bias = insert(user.target, bias, factor)
    elif user.target in _SHIFTS:
        bias = insert(aten.neg.default if user.target is aten.sub.Tensor else aten.clone.default, factor)
    folded = insert(convolution.target, x, weights, bias, *shape)
    folded.meta["val"] = fake(user)
    user.replace_all_uses_with(folded)
    erase_unused([user])
    return folded
