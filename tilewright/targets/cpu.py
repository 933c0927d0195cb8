"""Instruction sets, and the CPUs that are named after them."""

import os
from dataclasses import dataclass
from typing import NamedTuple

from tilewright.targets.target import Target, fact

CACHE_LINE = 64
"""In bytes, on every supported CPU."""
TILE_PRODUCTS = 512
"""A unit that does so many products in a cycle has tile registers. A slower one works on vectors."""
_EMULATION = os.path.join(os.path.dirname(os.path.dirname(__file__)), "runtime", "emulation")
_TABLES = "tilewright.lowering.emit.cpp.isas"


class Isa(NamedTuple):
    name: str
    bits: int
    """The width of a vector register; 0 without SIMD."""
    registers: int = 0
    features: tuple[str, ...] = ()
    """What a CPU must have to run it, as the operating system lists them."""
    flags: tuple[str, ...] = ()
    """What a C++ compiler needs to build it."""
    header: str = ""
    """The compiler's header that declares its intrinsics."""
    intrinsics: type | str = ""
    """Its table for the C++ emitter: the class, or `module:name`."""
    emulation: str = _EMULATION
    """A folder in which `header` works on any processor."""
    matrix_units: tuple[tuple[str, str, int], ...] = ()
    """A fact of `Cpu`, a feature that raises it, and the value that it then has."""
    loads_ahead: bool = False
    """Whether compilers load all that a step of a loop needs at its start, each into a register."""
    has_mask_registers: bool = False
    """Without them a mask is a whole register, whose lanes are all ones or all zeros."""
    has_all_integer_comparisons: bool = False
    """Besides `eq`, `sgt` and `slt`."""
    has_i64_ordering: bool = False
    """Extrema, absolute values and arithmetic shifts of i64."""
    has_wide_conversions: bool = False
    """Between floats and i64 or unsigned i32, besides signed i32."""
    narrowest_shift: int = 0
    """The bits of the narrowest lanes that can each shift by an amount of their own."""

    def runs(self, other: "Isa") -> bool:
        return set(self.features).issuperset(other.features)


def _x86(*features: str) -> tuple[tuple[str, ...], tuple[str, ...], str]:
    return features, tuple(f"-m{feature}" for feature in features), "immintrin.h"


SCALAR = Isa("scalar", 0)
AVX2 = Isa(
    "avx2", 256, 16, *_x86("avx2", "fma", "f16c"), intrinsics=f"{_TABLES}.avx2:Avx2", narrowest_shift=32
)
AVX512 = Isa(
    "avx512",
    512,
    32,
    *_x86(*AVX2.features, "avx512f", "avx512dq", "avx512bw", "avx512vl"),
    intrinsics=f"{_TABLES}.avx512:Avx512",
    matrix_units=(
        ("bf16_products", "avx512_bf16", 64),
        ("bf16_products", "amx_bf16", 512),
        ("int8_products", "avx512_vnni", 128),
        ("int8_products", "amx_int8", 1024),
    ),
    has_mask_registers=True,
    has_all_integer_comparisons=True,
    has_i64_ordering=True,
    has_wide_conversions=True,
    narrowest_shift=16,
)
NEON = Isa(
    "neon",
    128,
    32,
    features=("asimd",),
    header="arm_neon.h",
    intrinsics=f"{_TABLES}.neon:Neon",
    matrix_units=(("bf16_products", "bf16", 16), ("int8_products", "asimddp", 32)),
    loads_ahead=True,
    has_all_integer_comparisons=True,
    narrowest_shift=8,
)


@dataclass(frozen=True)
class Cpu(Target):
    """Only the matrix units change a result, by the order of a sum and by flushing subnormal bf16."""

    kind = "CPU"
    language = "cpp"

    isa: Isa
    l1_bytes: int = fact(2**12)
    """Of one core's data cache."""
    l2_bytes: int = fact(2**14)
    cores: int = fact(1)
    """The most that a plan allows for. The threads of a call are chosen when it is made."""

    bf16_products: int = fact(0)
    """How many of them a core's matrix unit sums in a cycle; 0 without one."""
    int8_products: int = fact(0)

    def products_of(self, element: str) -> int:
        rates = {"bf16": self.bf16_products, "i8": self.int8_products}
        return rates.get(element, 0) if self.isa.matrix_units else 0

    def narrowed(self, isa: Isa) -> "Cpu":
        """This CPU, for code that uses a plainer ISA."""
        if isa == self.isa:
            return self
        return CPUS[isa.name].with_facts(
            caches_within(isa, self.l1_bytes, self.l2_bytes) | {"cores": self.cores}
        )


CPUS = {
    cpu.name: cpu
    for cpu in (
        Cpu("scalar", SCALAR, l1_bytes=2**15, l2_bytes=2**18, cores=16, bf16_products=0, int8_products=0),
        Cpu("avx2", AVX2, l1_bytes=2**15, l2_bytes=2**18, cores=16, bf16_products=0, int8_products=0),
        Cpu("avx512", AVX512, l1_bytes=2**15, l2_bytes=2**20, cores=16, bf16_products=0, int8_products=0),
        Cpu("neon", NEON, l1_bytes=2**15, l2_bytes=2**19, cores=16, bf16_products=0, int8_products=0),
    )
}
"""From the plainest to the best, each with the caches that nearly all CPUs of its ISA have."""
ISAS = {name: cpu.isa for name, cpu in CPUS.items()}


def caches_within(isa: Isa, l1_bytes: int, l2_bytes: int) -> dict[str, int]:
    """Blocks shrink for a small cache. They do not grow for a large one, since no gain has been measured."""
    usual = CPUS[isa.name]
    return {"l1_bytes": min(l1_bytes, usual.l1_bytes), "l2_bytes": min(l2_bytes, usual.l2_bytes)}
