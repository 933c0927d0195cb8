"""Helpers that transpose square tiles in registers.

Rows are loaded 128 bits at a time into the block of the register where they belong. Loads do that without
the shuffle port, and what remains is a transpose inside each 128-bit block, by unpacks alone.
"""

from tilewright.lowering.emit.cpp.library import Library
from tilewright.lowering.emit.cpp.registers import MEMORY_TYPES, Register, call
from tilewright.passes.vec.native import bits_in
from tilewright.targets.cpu import Isa

_INSERTS = {256: "_mm256_inserti128_si256", 512: "_mm512_inserti32x4"}


def transpose_helper(element: str, size: int, isa: Isa, library: Library) -> str:
    """Defines `helper(source, source_stride, target, target_stride)` and returns its name."""
    lane_bits, type_ = max(8, bits_in(element)), MEMORY_TYPES[element]
    block = min(size, isa.bits // lane_bits)
    if block * lane_bits < 128:
        body = _loops(size, 1, "target[i * target_stride + j] = source[j * source_stride + i];")
    elif block < size:
        smaller = library.use(transpose_helper(element, block, isa, library))
        places = (
            "source + j * source_stride + i",
            "source_stride",
            "target + i * target_stride + j",
            "target_stride",
        )
        body = _loops(size, block, call(smaller, *places) + ";")
    else:
        body = _in_registers(size, lane_bits)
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


def _in_registers(size: int, lane_bits: int) -> list[str]:
    register, per_block = Register(size * lane_bits, "si"), 128 // lane_bits
    lines = [f"{register.ctype} r[{size}], t[{per_block}];"]
    # Row by row, so that each cache line is visited once even when the stride maps all rows to one set.
    for row in range(size):
        block, slot = divmod(row, per_block)
        for column in range(0, size, per_block):
            name = f"r[{column + slot}]"
            loaded = f"_mm_loadu_si128((const __m128i*)(source + {row} * source_stride + {column}))"
            if block:
                lines.append(f"{name} = {call(_INSERTS[register.bits], name, loaded, block)};")
            else:
                lines.append(f"{name} = {Register(128, 'si').converted(loaded, register)};")
    for column in range(0, size, per_block):
        rows = [f"r[{column + slot}]" for slot in range(per_block)]
        spare = [f"t[{slot}]" for slot in range(per_block)]
        half = per_block // 2
        # Interleaving row n with row n + half, once per bit of the row number, is a transpose.
        for _ in range(half.bit_length()):
            for slot in range(per_block):
                unpack = f"{register.prefix}_unpack{'hi' if slot % 2 else 'lo'}_epi{lane_bits}"
                lines.append(f"{spare[slot]} = {call(unpack, rows[slot // 2], rows[slot // 2 + half])};")
            rows, spare = spare, rows
        for slot, name in enumerate(rows):
            pointer = f"({register.ctype}*)(target + {column + slot} * target_stride)"
            lines.append(call(f"{register.prefix}_storeu_{register.whole}", pointer, name) + ";")
    return lines
