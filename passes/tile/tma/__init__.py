"""Tensor descriptors: `form-tma`, its parts, and `canonicalize-tma`."""
