"""The builder API. `docs/builder.md` describes it."""

from tilewright.frontends.builder.function import Function
from tilewright.frontends.builder.kernels import Merge, Update
from tilewright.frontends.builder.schedules import Schedule
from tilewright.frontends.builder.values import Scalar, Size, Tensor, apply, maximum, minimum, ordinal, where

__all__ = [
    "Function",
    "Merge",
    "Scalar",
    "Schedule",
    "Size",
    "Tensor",
    "Update",
    "apply",
    "maximum",
    "minimum",
    "ordinal",
    "where",
]
