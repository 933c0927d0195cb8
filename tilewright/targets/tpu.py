"""TPUs. The constants hold for all of them."""

from dataclasses import dataclass

from tilewright.targets.target import Target, fact

LANES = 128
SUBLANES = 8
"""With `LANES`, the shape of a vector register."""


@dataclass(frozen=True)
class Tpu(Target):
    kind = "TPU"
    language = "pallas"

    memory_bytes: int = fact(2**20)
    """The vector memory of one core."""


ANY_TPU = Tpu("pallas", memory_bytes=16 << 20)
