"""Lowerings of the ops that remain after PyTorch's decompositions."""

from tilewright.pytorch.ops import (
    indexing,
    losses,
    moments,
    pointwise,
    random,
    reductions,
    resizing,
    sampling,
    sorting,
    storage,
    strips,
    views,
    windows,
    winograd,
)
from tilewright.pytorch.ops.products import is_vendor
from tilewright.pytorch.ops.registry import bind, lowered_ops, rule_for

__all__ = [
    "bind",
    "indexing",
    "is_vendor",
    "losses",
    "lowered_ops",
    "moments",
    "pointwise",
    "random",
    "reductions",
    "resizing",
    "rule_for",
    "sampling",
    "sorting",
    "storage",
    "strips",
    "views",
    "windows",
    "winograd",
]
