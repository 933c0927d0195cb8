"""Which instruction set a CPU target and a `simdlen` select."""

from tilewright.passes.analysis.targeted import choose_cpu
from tilewright.targets.cpu import Isa

__all__ = ["Isa", "choose_isa"]


def choose_isa(target: str, simdlen: int | None) -> Isa:
    return choose_cpu(target, simdlen).isa
