"""Helpers that transpose square tiles: in registers if they fit, and by loops if not."""

from collections.abc import Callable

from tilewright.lowering.emit.cpp.library import Library
from tilewright.lowering.emit.cpp.registers import MEMORY_TYPES, call
from tilewright.passes.vec.native import bits_in
from tilewright.targets.cpu import Isa


def transpose_helper(
    element: str, size: int, isa: Isa, library: Library, in_registers: Callable[[int, int], list[str]]
) -> str:
    """Defines `helper(source, source_stride, target, target_stride)` and returns its name."""
    lane_bits, type_ = max(8, bits_in(element)), MEMORY_TYPES[element]
    block = min(size, isa.bits // lane_bits)
    if block * lane_bits < 128:
        body = _loops(size, 1, "target[i * target_stride + j] = source[j * source_stride + i];")
    elif block < size:
        smaller = library.use(transpose_helper(element, block, isa, library, in_registers))
        places = (
            "source + j * source_stride + i",
            "source_stride",
            "target + i * target_stride + j",
            "target_stride",
        )
        body = _loops(size, block, call(smaller, *places) + ";")
    else:
        body = in_registers(size, lane_bits)
    name = f"transpose_{element}_{size}x{size}"
    parameters = (
        f"const {type_}* source",
        "int64_t source_stride",
        f"{type_}* target",
        "int64_t target_stride",
    )
    library.define(name, "void", parameters, body)
    return name


def _loops(size: int, step: int, statement: str) -> list[str]:
    return [
        f"for (int i = 0; i < {size}; i += {step}) {{",
        f"  for (int j = 0; j < {size}; j += {step}) {statement}",
        "}",
    ]
