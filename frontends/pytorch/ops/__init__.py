"""Lowerings of the ops that remain after PyTorch's decompositions."""

from tilewright.frontends.pytorch.ops import indexing, pointwise, reductions, sorting, views, windows
from tilewright.frontends.pytorch.ops.products import is_vendor
from tilewright.frontends.pytorch.ops.registry import bind, rule_for

__all__ = [
    "bind",
    "indexing",
    "is_vendor",
    "pointwise",
    "reductions",
    "rule_for",
    "sorting",
    "views",
    "windows",
]
