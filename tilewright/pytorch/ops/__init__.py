"""Lowerings of the ops that remain after PyTorch's decompositions."""

# Importing a module registers its lowerings.
from tilewright.pytorch.ops import (  # noqa: F401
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

__all__ = ["bind", "is_vendor", "lowered_ops", "rule_for"]
