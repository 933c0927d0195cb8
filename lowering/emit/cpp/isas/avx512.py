"""The intrinsics of AVX-512 F, DQ, BW and VL, where a mask is a mask register."""

from collections.abc import Sequence

from tilewright.lowering.emit.cpp.isas.picks import Picks, grouped, immediate, is_run, matches
from tilewright.lowering.emit.cpp.isas.x86 import X86, is_positive_zero
from tilewright.lowering.emit.cpp.isas.x86_registers import Vector
from tilewright.lowering.emit.cpp.registers import Operand, call
from tilewright.passes.vec.native import Signature

# `range` orders zeros but skips a NaN, so those lanes are filled in under a mask.
_RANGE = (
    "const auto ordered = {p}_cmp_{s}_mask(a, b, _CMP_ORD_Q);\n"
    'return {p}_mask_range_{s}({p}_set1_{s}(__builtin_nan("")), ordered, a, b, %d);'
)
_SEQUENCES = {
    "maximumf": _RANGE % 5,
    "minimumf": _RANGE % 4,
    "maxnumf": "return {p}_mask_max_{s}(a, {p}_cmp_{s}_mask(b, b, _CMP_ORD_Q), a, b);",
    "minnumf": "return {p}_mask_min_{s}(a, {p}_cmp_{s}_mask(b, b, _CMP_ORD_Q), a, b);",
}


class Avx512(X86):
    helpers = ("layer_x86.h", "layer_avx512.h", "math.h")
    abi_letter = "e"
    rounding = "roundscale"
    sequences = _SEQUENCES

    # Functions

    def function(self, wanted: Signature, operands: Sequence[Operand], source: Vector) -> str:
        if source.is_mask and wanted.function in ("andi", "ori", "xori"):
            return call(f"_k{wanted.function[:-1]}_mask{source.lanes}", *operands)
        return super().function(wanted, operands, source)

    def select(self, vector: Vector, mask: Operand, chosen: Operand, other: Operand) -> str:
        if is_positive_zero(other):
            return vector.intrinsic("maskz_mov", mask, chosen)
        return vector.intrinsic("mask_blend", mask, other, chosen)

    def compare_floats(self, code: str, source: Vector, left: str, right: str) -> str:
        return call(f"_mm512_cmp_{source.suffix}_mask", left, right, code)

    def compare_integers(self, predicate: str, source: Vector, left: str, right: str) -> str:
        relation, sign = "neq" if predicate == "ne" else predicate[-2:], "u" if predicate[0] == "u" else "i"
        return call(f"_mm512_cmp{relation}_ep{sign}{source.lane_bits}_mask", left, right)

    # Masks

    def fill_mask(self, ones: str, mask: Vector) -> str:
        return call(mask.ctype, ones)

    def first_lanes(self, count: Operand, mask: Vector) -> str:
        lanes = mask.lanes
        if count.constant is not None:
            return call(mask.ctype, hex((1 << min(max(int(count.constant), 0), lanes)) - 1))
        body = f"{mask.ctype}(a >= {lanes} ? ~0ull : a > 0 ? (1ull << a) - 1 : 0)"
        return self.library.outline(f"first_of_{lanes}", mask.ctype, ["int64_t"], body, count.text)

    def any_lane(self, operand: str, mask: Vector) -> str:
        return f"{operand} != 0"

    def mask_bits(self, operand: str, mask: Vector) -> str:
        return operand

    def bytes_to_mask(self, text: str, mask: Vector) -> str:
        prefix = mask.of("i8").register.prefix
        return call(mask.ctype, call(f"{prefix}_test_epi8_mask", text, f"{prefix}_set1_epi8(-1)"))

    def mask_to_bytes(self, text: str, mask: Vector) -> str:
        bytes_ = mask.of("i8")
        return bytes_.intrinsic("maskz_mov", text, bytes_.intrinsic("set1", 1))

    # Shuffles

    def shuffle(self, operands: Sequence[str], source: Vector, picks: Picks) -> str:
        if source.is_mask:
            return _shuffle_masks(operands, source.lanes, picks)
        return super().shuffle(operands, source, picks)

    def blend(self, first: str, second: str, bits: str) -> str:
        return call("_mm512_mask_blend_ps", bits, first, second)

    def move_words(self, operands: Sequence[str], words: Picks) -> str:
        blocks = grouped(words, 4)
        if (
            blocks
            and max(blocks[:2]) < 4
            and (len(operands) == 1 or all(b < 0 or b >= 4 for b in blocks[2:]))
        ):
            return call("_mm512_shuffle_f32x4", operands[0], operands[-1], immediate(blocks, 2))
        return _permute("ps", operands, call("_mm512_setr_epi32", *(max(word, 0) for word in words)))

    def move_bytes(self, operands: Sequence[str], origins: Picks) -> str:
        if pairs := grouped(origins, 2):
            return _permute("epi16", operands, _packed(pairs))
        # Without VBMI, each byte is brought near its place inside a pair, and then picked from that pair.
        within = _packed([place % 16 // 2 * 2 + origin % 2 for place, origin in enumerate(origins)])
        near = (_permute("epi16", operands, _packed([x // 2 for x in origins[n::2]])) for n in (0, 1))
        even, odd = (call("_mm512_shuffle_epi8", moved, within) for moved in near)
        return call("_mm512_mask_blend_epi8", "0xaaaaaaaaaaaaaaaa", even, odd)

    # Memory

    def load_masked(self, address: str, mask: str, vector: Vector) -> str:
        return vector.intrinsic("maskz_loadu", mask, address)

    def store_masked(self, value: str, address: str, mask: str, vector: Vector) -> str:
        return vector.intrinsic("mask_storeu", address, mask, value)

    def gather_wide(self, name: str, address: str, offsets: str, mask: str | None, vector: Vector) -> str:
        if mask is None:
            return call(f"_mm512_{name}", offsets, address, vector.lane_bits // 8)
        return call(
            f"_mm512_mask_{name}", vector.register.zero, mask, offsets, address, vector.lane_bits // 8
        )

    def scatter(
        self, value: str, address: str, offsets: str, steps: Vector, mask: str | None, vector: Vector
    ) -> str:
        if vector.is_mask or vector.lane_bits < 32:
            return super().scatter(value, address, offsets, steps, mask, vector)
        name = f"_mm512_mask_{steps.element}scatter_{vector.suffix}"
        return call(name, address, self.active(mask, vector), offsets, value, vector.lane_bits // 8)


def _permute(suffix: str, operands: Sequence[str], indices: str) -> str:
    if len(operands) == 1:
        return call(f"_mm512_permutexvar_{suffix}", indices, operands[0])
    return call(f"_mm512_permutex2var_{suffix}", operands[0], indices, operands[1])


def _packed(picks: Picks) -> str:
    """A constant register. There is no `setr` for narrow lanes, so they are packed into 32 bits."""
    count = len(picks) // 16
    words = (immediate(picks[start : start + count], 32 // count) for start in range(0, len(picks), count))
    return call("_mm512_setr_epi32", *words)


def _shuffle_masks(operands: Sequence[str], lanes: int, picks: Picks) -> str:
    result = f"__mmask{len(picks)}"
    if len(operands) == 2 and len(picks) == 2 * lanes and matches(picks, range(len(picks))):
        return call("_mm512_kunpack" + {8: "b", 16: "w", 32: "d"}[lanes], operands[1], operands[0])
    if len(operands) == 1 and is_run(picks):
        return call(
            result, call(f"_kshiftri_mask{lanes}", operands[0], picks[0]) if picks[0] else operands[0]
        )
    moves: dict[tuple[int, int], int] = {}
    for lane, pick in enumerate(picks):
        if pick >= 0:
            move = pick // lanes, lane - pick % lanes
            moves[move] = moves.get(move, 0) | 1 << lane
    terms = (
        f"(uint64_t({operands[number]}) {'<<' if distance > 0 else '>>'} {abs(distance)} & {kept:#x})"
        for (number, distance), kept in moves.items()
    )
    return call(result, " | ".join(terms))
