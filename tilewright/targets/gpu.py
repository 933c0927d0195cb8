"""NVIDIA GPUs. The constants hold for every supported card."""

from dataclasses import dataclass

from tilewright.targets.target import Target, fact

OLDEST = 75
"""A compute capability, as in sm_75."""
WARP_THREADS = 32
MOST_WARPS = 32
"""Of one program."""
REGISTERS = 2**16
"""Of one multiprocessor, with 32 bits each."""
VECTOR_BYTES = 16
"""The widest access that one thread can make."""
LINE_BYTES = 128
SECTOR_BYTES = 32
RESIDENT_WARPS, MOST_PROGRAMS = 64, 32
"""On one multiprocessor of a data-centre card. Others have down to half as many."""
LEAST_SHARED_BYTES = 64 * 1024


@dataclass(frozen=True)
class Gpu(Target):
    kind = "GPU"
    language = "triton"

    capability: int = fact(OLDEST)
    shared_bytes: int = fact(LEAST_SHARED_BYTES)
    """The most that one program can have."""
    multiprocessors: int = fact(1)
    l1_bytes: int = fact(2**12)
    """Of one multiprocessor, with its shared memory."""
    l2_bytes: int = fact(2**14)
    bytes_per_cycle: int = fact(1)
    """That its memory delivers."""

    @property
    def matrix_types(self) -> tuple[str, ...]:
        """What Triton multiplies on the tensor cores, without tf32."""
        return ("f16", "bf16", "i8", "f64") if self.capability >= 80 else ("f16",)

    @property
    def descriptor_bytes(self) -> int:
        """The shared memory for a program that uses tensor descriptors; 0 on a card that has none."""
        return self.shared_bytes if self.capability >= 90 else 0


CARDS = {
    card.name: card
    for card in (
        # Name, capability, shared_bytes, multiprocessors, l1_bytes, l2_bytes, bytes_per_cycle.
        Gpu("sm_75", 75, 64 << 10, 40, 96 << 10, 4 << 20, 180),  # T4
        Gpu("sm_80", 80, 163 << 10, 108, 192 << 10, 40 << 20, 1250),  # A100
        Gpu("sm_86", 86, 99 << 10, 84, 128 << 10, 6 << 20, 360),  # A40
        Gpu("sm_89", 89, 99 << 10, 128, 128 << 10, 72 << 20, 370),  # RTX 4090
        Gpu("sm_90", 90, 227 << 10, 132, 256 << 10, 50 << 20, 1700),  # H100 SXM
    )
}
"""From the oldest to the newest."""
_H100 = CARDS["sm_90"]


class _AnyGpu(Gpu):
    @property
    def descriptor_bytes(self) -> int:
        """A launch that finds no descriptors or too little room takes the kernel without them."""
        return super().descriptor_bytes and _H100.shared_bytes


ANY_GPU: Gpu = _AnyGpu(
    "cuda",
    90,
    CARDS["sm_86"].shared_bytes,
    _H100.multiprocessors,
    _H100.l1_bytes,
    _H100.l2_bytes,
    _H100.bytes_per_cycle,
)
"""An H100 with the least shared memory of the cards that load ahead. sm_75 does not, and so needs less."""
