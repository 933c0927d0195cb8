"""The intrinsics of AVX2, where a mask is a whole register whose lanes are all ones or all zeros."""

from collections.abc import Sequence

from tilewright.lowering.emit.cpp.isas.picks import Picks, grouped, immediate, is_run
from tilewright.lowering.emit.cpp.isas.x86 import X86, is_positive_zero
from tilewright.lowering.emit.cpp.isas.x86_registers import Register, Vector
from tilewright.lowering.emit.cpp.registers import Operand, call

# On a tie or a NaN, min and max return their second operand.
_SEQUENCES = {
    "maximumf": "const auto wrong_sign = {p}_andnot_{s}(b, {p}_set1_{s}(-0.0));\n"
    "const auto larger = {p}_andnot_{s}(wrong_sign, {p}_max_{s}(b, a));\n"
    "return {p}_or_{s}(larger, {p}_cmp_{s}(b, b, _CMP_UNORD_Q));",
    "minimumf": "return {p}_or_{s}({p}_min_{s}(a, b), {p}_min_{s}(b, a));",
    "maxnumf": "return {p}_blendv_{s}({p}_max_{s}(a, b), a, {p}_cmp_{s}(b, b, _CMP_UNORD_Q));",
    "minnumf": "return {p}_blendv_{s}({p}_min_{s}(a, b), a, {p}_cmp_{s}(b, b, _CMP_UNORD_Q));",
    "muli_i64": "const __m256i cross = _mm256_add_epi64(_mm256_mul_epu32(_mm256_srli_epi64(a, 32), b),\n"
    "                                       _mm256_mul_epu32(a, _mm256_srli_epi64(b, 32)));\n"
    "return _mm256_add_epi64(_mm256_mul_epu32(a, b), _mm256_slli_epi64(cross, 32));",
}
_LANE_TYPES = {"i32": "int", "i64": "long long"}


class Avx2(X86):
    helpers = ("layer_x86.h", "layer_avx2.h", "math.h")
    abi_letter = "d"
    # Masked stores are microcoded on AMD processors, and lack narrow lanes.
    stores_by_count = True
    rounding = "round"
    sequences = _SEQUENCES

    # Functions

    def convert(self, function: str, operand: str, source: Vector, result: Vector) -> str:
        if function == "trunci":
            return self._truncate(operand, source, result)
        return super().convert(function, operand, source, result)

    def _truncate(self, operand: str, source: Vector, result: Vector) -> str:
        """The low bits of each lane."""
        step, size = source.lane_bits // 8, result.lane_bits // 8
        origins = [lane * step + byte for lane in range(source.lanes) for byte in range(size)]
        half = len(origins) // 2
        if source.bits == 256 and size < 4 and half % 4 == 0:
            # Bytes move only within the halves of a register, so each half is packed and then the words move.
            gap = [-1] * (16 - half)
            operand = self.move(
                [operand], source, [*origins[:half], *gap, *origins[half:], *gap], source.register
            )
            origins = [*range(half), *range(16, 16 + half)]
        return self.move([operand], source, origins, result.register)

    def select(self, vector: Vector, mask: Operand, chosen: Operand, other: Operand) -> str:
        register = vector.register
        bits = vector.of("i1").register.converted(mask.text, register)
        if is_positive_zero(other):
            is_all_ones = vector.element.startswith("i") and chosen.constant == -1
            return bits if is_all_ones else call(f"_mm256_and_{register.whole}", bits, chosen)
        if is_positive_zero(chosen):
            return call(f"_mm256_andnot_{register.whole}", bits, other)
        return call(
            "_mm256_blendv_" + ("epi8" if register.kind == "si" else register.kind), other, chosen, bits
        )

    def compare_floats(self, code: str, source: Vector, left: str, right: str) -> str:
        return source.register.converted(source.intrinsic("cmp", left, right, code), source.of("i1").register)

    def compare_integers(self, predicate: str, source: Vector, left: str, right: str) -> str:
        if predicate == "slt":
            left, right = right, left
        return source.intrinsic("cmpeq" if predicate == "eq" else "cmpgt", left, right)

    # Masks

    def fill_mask(self, ones: str, mask: Vector) -> str:
        return call("_mm256_set1_epi32", ones)

    def first_lanes(self, count: Operand, mask: Vector) -> str:
        # Comparing narrower lanes works too, as long as they hold the number of the lane that they are in.
        lanes, width = mask.lanes, min(mask.lane_bits, 32)
        numbers = call(f"_mm256_setr_epi{width}", *(n * width // mask.lane_bits for n in range(256 // width)))
        limit = f"_mm256_set1_epi{width}(int{width}_t(a >= {lanes} ? {lanes} : a > 0 ? a : 0))"
        body = call(f"_mm256_cmpgt_epi{width}", limit, numbers)
        return self.library.outline(f"first_of_{lanes}", mask.ctype, ["int64_t"], body, count.text)

    def any_lane(self, operand: str, mask: Vector) -> str:
        return f"_mm256_movemask_epi8({operand}) != 0"

    def mask_bits(self, operand: str, mask: Vector) -> str:
        if mask.lanes == 16:
            operand = f"_mm256_permute4x64_epi64(_mm256_packs_epi16({operand}, _mm256_setzero_si256()), 0xd8)"
        if mask.lanes >= 16:
            return f"uint32_t(_mm256_movemask_epi8({operand}))"
        floats = mask.of(f"f{mask.lane_bits}")
        return call(
            "uint32_t", floats.intrinsic("movemask", mask.register.converted(operand, floats.register))
        )

    def bytes_to_mask(self, text: str, mask: Vector) -> str:
        zero = "_mm256_setzero_si256()"
        if mask.lanes == 32:
            return mask.intrinsic("cmpeq", mask.intrinsic("cmpeq", text, zero), zero)
        return mask.intrinsic("cmpgt", mask.intrinsic("cvtepu8", text), zero)

    def mask_to_bytes(self, text: str, mask: Vector) -> str:
        bytes_ = mask.of("i8")
        name = f"{bytes_.register.prefix}_and_{bytes_.register.whole}"
        return call(name, self._truncate(text, mask, bytes_), bytes_.intrinsic("set1", 1))

    # Shuffles

    def shuffle(self, operands: Sequence[str], source: Vector, picks: Picks) -> str:
        narrow, wide = source.lane_bits, source._replace(lanes=len(picks)).lane_bits
        if source.is_mask and wide > narrow and len(operands) == 1 and is_run(picks):
            part = self.shuffle(operands, source.of(f"i{narrow}"), picks)
            return call(f"_mm256_cvtepi{narrow}_epi{wide}", part)
        return super().shuffle(operands, source, picks)

    def blend(self, first: str, second: str, bits: str) -> str:
        return call("_mm256_blend_ps", first, second, bits)

    def move_words(self, operands: Sequence[str], words: Picks) -> str:
        if blocks := grouped(words, 4):
            return call("_mm256_permute2f128_ps", operands[0], operands[-1], immediate(blocks, 4))
        # Taking every other word of two registers is a shuffle within blocks, and then one of 64-bit pairs.
        exchanged = [words[lane] for lane in (0, 1, 4, 5, 2, 3, 6, 7)]
        if len(operands) == 2 and (moved_within := self.move_within_blocks(operands, exchanged)):
            pairs = call("_mm256_permute4x64_epi64", call("_mm256_castps_si256", moved_within), "0xd8")
            return call("_mm256_castsi256_ps", pairs)
        indices = call("_mm256_setr_epi32", *(word % 8 for word in words))
        first, *second = (call("_mm256_permutevar8x32_ps", operand, indices) for operand in operands)
        return self.blend(first, second[0], immediate([w >= 8 for w in words], 1)) if second else first

    def move_bytes(self, operands: Sequence[str], origins: Picks) -> str:
        """A byte shuffle stays in its half of the register, so bytes that cross come from a swapped copy."""
        parts = []
        for number, operand in enumerate(operands):
            for crosses in (False, True):
                indices = [
                    origin % 16
                    if origin // 32 == number and (origin // 16 % 2 != place // 16) == crosses
                    else -1
                    for place, origin in enumerate(origins)
                ]
                if max(indices) >= 0:
                    source = call("_mm256_permute4x64_epi64", operand, "0x4e") if crosses else operand
                    parts.append(call("_mm256_shuffle_epi8", source, call("_mm256_setr_epi8", *indices)))
        while len(parts) > 1:
            parts.append(call("_mm256_or_si256", parts.pop(0), parts.pop(0)))
        return parts[0]

    # Memory

    def load_masked(self, address: str, mask: str, vector: Vector) -> str:
        if vector.lane_bits >= 32:
            return vector.intrinsic("maskload", _lane_pointer(address, vector, "const "), mask)
        return call(f"{self.library.use('load_lanes')}<{vector.ctype}>", address, self.active(mask, vector))

    def store_masked(self, value: str, address: str, mask: str, vector: Vector) -> str:
        if vector.lane_bits >= 32:
            return vector.intrinsic("maskstore", _lane_pointer(address, vector), mask, value)
        return self.library.call("store_lanes", address, self.active(mask, vector), value)

    def store_first(self, value: str, address: str, count: str, vector: Vector) -> str:
        if vector.is_mask:
            return self.store_first(self.mask_to_bytes(value, vector), address, count, vector.of("i8"))
        whole = vector.register.converted(value, Register(256, "si"))
        return f"{self.library.use('store_first')}<{vector.lanes}>({address}, {count}, {whole})"

    def gather_wide(self, name: str, address: str, offsets: str, mask: str | None, vector: Vector) -> str:
        pointer, scale = _lane_pointer(address, vector, "const "), vector.lane_bits // 8
        if mask is None:
            return call(f"_mm256_{name}", pointer, offsets, scale)
        lanes = self._truncate(mask, vector.of("i1"), vector)
        return call(f"_mm256_mask_{name}", vector.register.zero, pointer, offsets, lanes, scale)


def _lane_pointer(address: str, vector: Vector, qualifier: str = "") -> str:
    """Masked integer accesses are declared with the built-in types."""
    lane_type = _LANE_TYPES.get(vector.element)
    return address if lane_type is None else f"({qualifier}{lane_type}*)({address})"
