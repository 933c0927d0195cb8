"""Patterns among the lanes that a shuffle picks. A pick of -1 accepts anything."""

from collections.abc import Sequence

from tilewright.lowering.emit.cpp.registers import Lanes

Picks = Sequence[int]


def matches(picks: Picks, pattern: Picks) -> bool:
    return all(pick in (-1, expected) for pick, expected in zip(picks, pattern, strict=True))


def is_run(picks: Picks) -> bool:
    return picks[0] >= 0 and matches(picks, range(picks[0], picks[0] + len(picks)))


def grouped(picks: Picks, size: int) -> list[int] | None:
    """The same shuffle in lanes that are `size` times as wide, if there is one."""
    groups = []
    for start in range(0, len(picks), size):
        chunk = picks[start : start + size]
        group = max(chunk) // size
        if not matches(chunk, range(group * size, (group + 1) * size)):
            return None
        groups.append(group)
    return groups


def immediate(fields: Picks, width: int) -> str:
    return hex(sum(max(field, 0) % (1 << width) << width * place for place, field in enumerate(fields)))


def byte_origins(source: Lanes, picks: Picks) -> list[int]:
    """Of each byte of a shuffle's result, as if each operand filled a whole register."""
    # The lanes of a mask in a vector register change width with their number; their bytes are alike.
    step, size = source.lane_bits // 8, source._replace(lanes=len(picks)).lane_bits // 8
    return [
        -1
        if pick < 0
        else pick // source.lanes * source.isa.bits // 8 + pick % source.lanes * step + byte % step
        for pick in picks
        for byte in range(size)
    ]
