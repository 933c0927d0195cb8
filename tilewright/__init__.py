"""Tilewright compiles tensor programs in MLIR to C++ with SIMD intrinsics, to Triton and to Pallas."""

from tilewright.errors import Error
from tilewright.program import Program, compile, synchronize

__version__ = "0.1.0"
__all__ = ["Error", "Program", "__version__", "compile", "synchronize"]
