"""Prints legalized `vec` code as standalone C++."""

from tilewright.lowering.emit.cpp.program import emit_cpp

__all__ = ["emit_cpp"]
