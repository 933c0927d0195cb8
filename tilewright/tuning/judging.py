"""Whether a candidate is right, and whether it is faster beyond noise."""

import functools
import statistics
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.runtime.arrays import is_tensor
from tilewright.tuning.devices import Timer

_TOLERANCES = {"float64": 1e-12, "float32": 5e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
_PIECE = 2**22
"""The elements that are widened at a time."""
_LEAST_SPEEDUP = 1.02
_SCREENING_ROUNDS = 4
_ROUNDS, _LEAST_WINS = 16, 14
"""One of two equally fast programs wins this often with a chance of 0.2%."""


def agree(expected: Sequence[Any], found: Sequence[Any]) -> bool:
    """Takes NumPy arrays or tensors, and compares them where they lie: a GPU's can be gigabytes large."""
    return all(
        (old.dtype, old.shape) == (new.dtype, new.shape) and _is_close(old.reshape(-1), new.reshape(-1))
        for old, new in zip(expected, found, strict=True)
    )


def _is_close(old: Any, new: Any) -> bool:
    """Sums may be reordered, so a float may differ by a share of its own size and of the typical one."""
    if (old == new).all():
        return True
    if (share := _TOLERANCES.get(str(old.dtype).removeprefix("torch."))) is None:
        return False
    library = sys.modules["torch"] if is_tensor(old) else np
    widen = functools.partial(library.asarray, dtype=library.float64)
    # The median, since a few huge values, such as those of a mask, must not excuse all others.
    sample = widen(old[:: len(old) // _PIECE | 1])
    sizes = abs(sample[library.isfinite(sample) & (sample != 0)])
    slack = share * float(library.quantile(sizes, 0.5)) if len(sizes) else 0.0
    pieces = (slice(start, start + _PIECE) for start in range(0, len(old), _PIECE))
    return all(
        library.allclose(widen(new[piece]), widen(old[piece]), rtol=share, atol=slack, equal_nan=True)
        for piece in pieces
    )


def speedup(holder: Callable[[], object], challenger: Callable[[], object], timer: Timer) -> float | None:
    """How much faster the challenger is, if it wins. The rounds that pick it out do not count for it."""

    def ratios(rounds: int) -> list[float]:
        # Each goes first in turn, so that neither drift nor a warmer cache favours one.
        orders = ((holder, challenger)[:: (-1) ** number] for number in range(rounds))
        times = ({call: timer(call) for call in order} for order in orders)
        return [pair[holder] / pair[challenger] for pair in times]

    if statistics.median(ratios(_SCREENING_ROUNDS)) < _LEAST_SPEEDUP:
        return None
    found = ratios(_ROUNDS)
    median = statistics.median(found)
    return median if median >= _LEAST_SPEEDUP and sum(ratio > 1 for ratio in found) >= _LEAST_WINS else None
