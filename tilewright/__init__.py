"""Tilewright compiles tensor programs in MLIR to C++ with SIMD intrinsics and to Triton."""

from tilewright.errors import Error

__all__ = ["Error"]
