"""The cheapest instructions for a constant shuffle of one or two registers. A pick of -1 accepts anything."""

from collections.abc import Sequence

from tilewright.lowering.emit.cpp.registers import Register, Vector, call

Picks = Sequence[int]


def shuffle(operands: Sequence[str], source: Vector, picks: Picks) -> str:
    result = source._replace(lanes=len(picks))
    if source.in_mask_register:
        return _shuffle_mask_registers(operands, source, picks)
    # The lanes of an AVX2 mask change width with their number, and all bytes of such a lane are alike.
    step, size = source.lane_bits // 8, result.lane_bits // 8
    origins = [
        -1
        if pick < 0
        else pick // source.lanes * (source.isa.bits // 8) + pick % source.lanes * step + byte % step
        for pick in picks
        for byte in range(size)
    ]
    if source.is_mask and size > step and len(operands) == 1 and _is_run(picks) and picks[0] >= 0:
        part = shuffle(operands, Vector(f"i{8 * step}", source.lanes, source.isa), picks)
        return call(f"_mm256_cvtepi{8 * step}_epi{8 * size}", part)
    return move_bytes(operands, source.register, origins, result.register, source.isa.bits)


def truncate(operand: str, source: Vector, result: Vector) -> str:
    """The low bits of each lane."""
    step, size = source.lane_bits // 8, result.lane_bits // 8
    origins = [lane * step + byte for lane in range(source.lanes) for byte in range(size)]
    half = len(origins) // 2
    if source.bits == source.isa.bits == 256 and size < 4 and half % 4 == 0:
        # Bytes move only within the halves of a register, so each half is packed and then the words move.
        gap = [-1] * (16 - half)
        packed = [*origins[:half], *gap, *origins[half:], *gap]
        operand = move_bytes([operand], source.register, packed, source.register, 256)
        origins = [*range(half), *range(16, 16 + half)]
    return move_bytes([operand], source.register, origins, result.register, source.isa.bits)


def move_bytes(operands: Sequence[str], source: Register, origins: Picks, result: Register, bits: int) -> str:
    """`origins` counts bytes as if each operand filled a register of `bits`."""
    if _matches(origins, range(len(origins))):
        return source.converted(operands[0], result)
    origins = [*origins, *[-1] * (bits // 8 - len(origins))]
    words = _grouped(origins, 4)
    working = Register(bits, "si" if words is None else "ps")
    operands = [source.converted(operand, working) for operand in operands]
    if words is None:
        moved = _move_bytes_avx512(operands, origins) if bits == 512 else _move_bytes_avx2(operands, origins)
    else:
        moved = _move_within_blocks(operands, words, working) or (
            _move_words_avx512(operands, words) if bits == 512 else _move_words_avx2(operands, words)
        )
    return working.converted(moved, result)


def _matches(picks: Picks, pattern: Picks) -> bool:
    return all(pick in (-1, expected) for pick, expected in zip(picks, pattern, strict=True))


def _is_run(picks: Picks) -> bool:
    return _matches(picks, range(picks[0], picks[0] + len(picks)))


def _grouped(picks: Picks, size: int) -> list[int] | None:
    """The same shuffle in lanes that are `size` times as wide, if there is one."""
    groups = []
    for start in range(0, len(picks), size):
        chunk = picks[start : start + size]
        group = max(chunk) // size
        if not _matches(chunk, range(group * size, (group + 1) * size)):
            return None
        groups.append(group)
    return groups


def _immediate(fields: Picks, width: int) -> str:
    return hex(sum(max(field, 0) % (1 << width) << width * place for place, field in enumerate(fields)))


def _indices(picks: Picks, lane_bits: int) -> str:
    """A constant register. AVX-512 has no `setr` for narrow lanes, so they are packed into 32 bits."""
    count, prefix = 32 // lane_bits, f"_mm{len(picks) * lane_bits}"
    if count == 1:
        return call(f"{prefix}_setr_epi32", *(max(pick, 0) for pick in picks))
    if prefix == "_mm256":
        return call(f"{prefix}_setr_epi{lane_bits}", *picks)
    packed = (_immediate(picks[start : start + count], lane_bits) for start in range(0, len(picks), count))
    return call(f"{prefix}_setr_epi32", *packed)


def _move_within_blocks(operands: Sequence[str], words: Picks, register: Register) -> str | None:
    """One-cycle shuffles: blends, and those that treat every 128-bit block alike."""
    lanes, first, last = len(words), operands[0], operands[-1]
    if all(word < 0 or word % lanes == lane for lane, word in enumerate(words)):
        mask = _immediate([word >= lanes for word in words], 1)
        return (
            call("_mm256_blend_ps", first, last, mask)
            if lanes == 8
            else call("_mm512_mask_blend_ps", mask, first, last)
        )
    if any(word >= 0 and word % lanes // 4 != lane // 4 for lane, word in enumerate(words)):
        return None
    within = [word if word < 0 else word - lane // 4 * 4 for lane, word in enumerate(words)]
    pattern = [max(within[place::4]) for place in range(4)]
    if not _matches(within, pattern * (lanes // 4)):
        return None
    if max(pattern) < lanes:
        return call(f"{register.prefix}_permute_ps", first, _immediate(pattern, 2))
    if max(pattern[:2]) < lanes and all(word < 0 or word >= lanes for word in pattern[2:]):
        return call(f"{register.prefix}_shuffle_ps", first, last, _immediate(pattern, 2))
    return None


def _move_words_avx512(operands: Sequence[str], words: Picks) -> str:
    first, last = operands[0], operands[-1]
    blocks = _grouped(words, 4)
    if blocks and max(blocks[:2]) < 4 and (len(operands) == 1 or all(b < 0 or b >= 4 for b in blocks[2:])):
        return call("_mm512_shuffle_f32x4", first, last, _immediate(blocks, 2))
    if len(operands) == 1:
        return call("_mm512_permutexvar_ps", _indices(words, 32), first)
    return call("_mm512_permutex2var_ps", first, _indices(words, 32), last)


def _move_words_avx2(operands: Sequence[str], words: Picks) -> str:
    if blocks := _grouped(words, 4):
        return call("_mm256_permute2f128_ps", operands[0], operands[-1], _immediate(blocks, 4))
    # Taking every other word of two registers is a shuffle within blocks, and then one of 64-bit pairs.
    exchanged = [words[lane] for lane in (0, 1, 4, 5, 2, 3, 6, 7)]
    if len(operands) == 2 and (moved_within := _move_within_blocks(operands, exchanged, Register(256, "ps"))):
        pairs = call("_mm256_permute4x64_epi64", call("_mm256_castps_si256", moved_within), "0xd8")
        return call("_mm256_castsi256_ps", pairs)
    indices = _indices([word % 8 for word in words], 32)
    moved = [call("_mm256_permutevar8x32_ps", operand, indices) for operand in operands]
    return (
        moved[0]
        if len(moved) == 1
        else call("_mm256_blend_ps", *moved, _immediate([w >= 8 for w in words], 1))
    )


def _move_bytes_avx512(operands: Sequence[str], origins: Picks) -> str:
    def move_pairs(pairs: Picks) -> str:
        if len(operands) == 1:
            return call("_mm512_permutexvar_epi16", _indices(pairs, 16), operands[0])
        return call("_mm512_permutex2var_epi16", operands[0], _indices(pairs, 16), operands[1])

    if pairs := _grouped(origins, 2):
        return move_pairs(pairs)
    # Without VBMI, each byte is brought near its place inside a pair, and then picked from that pair.
    within = _indices([place % 16 // 2 * 2 + origin % 2 for place, origin in enumerate(origins)], 8)
    even, odd = (
        call("_mm512_shuffle_epi8", move_pairs([x // 2 for x in origins[n::2]]), within) for n in (0, 1)
    )
    return call("_mm512_mask_blend_epi8", "0xaaaaaaaaaaaaaaaa", even, odd)


def _move_bytes_avx2(operands: Sequence[str], origins: Picks) -> str:
    """A byte shuffle stays in its half of the register, so bytes that cross come from a swapped copy."""
    parts = []
    for number, operand in enumerate(operands):
        for crosses in (False, True):
            indices = [
                origin % 16 if origin // 32 == number and (origin // 16 % 2 != place // 16) == crosses else -1
                for place, origin in enumerate(origins)
            ]
            if max(indices) >= 0:
                source = call("_mm256_permute4x64_epi64", operand, "0x4e") if crosses else operand
                parts.append(call("_mm256_shuffle_epi8", source, _indices(indices, 8)))
    while len(parts) > 1:
        parts.append(call("_mm256_or_si256", parts.pop(0), parts.pop(0)))
    return parts[0]


def _shuffle_mask_registers(operands: Sequence[str], source: Vector, picks: Picks) -> str:
    lanes, result = source.lanes, f"__mmask{len(picks)}"
    if len(operands) == 2 and len(picks) == 2 * lanes and _matches(picks, range(len(picks))):
        return call("_mm512_kunpack" + {8: "b", 16: "w", 32: "d"}[lanes], operands[1], operands[0])
    if len(operands) == 1 and picks[0] >= 0 and _is_run(picks):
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
