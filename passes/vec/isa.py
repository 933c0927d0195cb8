"""Which x86 instruction set a CPU target and a `simdlen` select."""

from collections.abc import Callable
from typing import NamedTuple

from tilewright.errors import Error
from tilewright.targets.host import best_isa


class Isa(NamedTuple):
    name: str
    bits: int
    """The register width; 0 without SIMD."""


_ISAS = {isa.name: isa for isa in (Isa("scalar", 0), Isa("avx2", 256), Isa("avx512", 512))}
CPU_TARGETS = ("cpu", *_ISAS)


def choose_isa(target: str, simdlen: int | None, report: Callable[[str], None] | None = None) -> Isa:
    """A width that the target lacks turns SIMD off, and `report` is told so."""
    if target not in CPU_TARGETS:
        raise Error(f"unknown CPU target '{target}'; expected one of {', '.join(CPU_TARGETS)}")
    best = _ISAS[best_isa() if target == "cpu" else target]
    if simdlen is None:
        return best
    available = {isa.bits: isa for isa in _ISAS.values() if 0 < isa.bits <= best.bits}
    if simdlen > 1 and simdlen not in available and report is not None:
        widths = " and ".join(map(str, available)) or "none"
        report(f"SIMD is off: {best.name} has no {simdlen}-bit vectors (it has {widths})")
    return available.get(simdlen, _ISAS["scalar"])
