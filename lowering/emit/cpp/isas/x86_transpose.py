"""Transposes a square tile in registers.

Rows are loaded 128 bits at a time into the block of the register where they belong. Loads do that without
the shuffle port, and what remains is a transpose inside each 128-bit block, by unpacks alone.
"""

from tilewright.lowering.emit.cpp.isas.table import zipped_rows
from tilewright.lowering.emit.cpp.isas.x86_registers import Register
from tilewright.lowering.emit.cpp.registers import call

_INSERTS = {256: "_mm256_inserti128_si256", 512: "_mm512_inserti32x4"}


def in_registers(size: int, lane_bits: int) -> list[str]:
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
        unpacks = (f"{register.prefix}_unpack{side}_epi{lane_bits}" for side in ("lo", "hi"))
        rows = zipped_rows(rows, tuple(unpacks), lines)
        for slot, name in enumerate(rows):
            pointer = f"({register.ctype}*)(target + {column + slot} * target_stride)"
            lines.append(call(f"{register.prefix}_storeu_{register.whole}", pointer, name) + ";")
    return lines
