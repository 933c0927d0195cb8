"""Constant buffers as static data."""

from textwrap import wrap

import numpy as np

from tilewright.dialects import tix
from tilewright.dialects.upstream.dense import bits_of, dense_to_numpy
from tilewright.lowering.emit.cpp.registers import MEMORY_TYPES
from tilewright.lowering.emit.cpp.scalars import literal
from tilewright.passes.vec.native import machine_type

# Compilers read a string many times faster than a list of numbers.
_LONGEST_LIST = 256
_BYTES_PER_LINE = 26


def constant_data(op: tix.ConstantOp, name: str) -> str:
    """The definition of a static array that holds the elements, or their little-endian bytes."""
    element, array = machine_type(op.result.type), dense_to_numpy(op.value).reshape(-1)
    if array.size > _LONGEST_LIST or (element in ("f32", "f64") and np.isnan(array).any()):
        escaped = "\\x" + array.tobytes().hex(" ").replace(" ", "\\x")
        step = 4 * _BYTES_PER_LINE
        lines = [f'"{escaped[start : start + step]}"' for start in range(0, len(escaped), step)]
        return f"alignas(64) static const char {name}[] =\n    " + "\n    ".join(lines) + ";"
    if element in ("i1", "f16", "bf16"):
        numbers = [hex(bits) for bits in bits_of(array).tolist()]
    else:
        numbers = [literal(number, element) for number in array.tolist()]
    lines = wrap(", ".join(numbers) or "0", 104, break_on_hyphens=False)
    return (
        f"alignas(64) static const {MEMORY_TYPES[element]} {name}[] = {{\n    " + "\n    ".join(lines) + "};"
    )
