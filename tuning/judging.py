"""Whether a candidate is right, and whether it is faster beyond noise."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright.tuning.devices import Timer

_TOLERANCES = {"float64": 1e-12, "float32": 5e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
_LEAST_SPEEDUP = 1.02
_SCREENING_ROUNDS = 4
_ROUNDS, _LEAST_WINS = 16, 14
"""One of two equally fast programs wins this often with a chance of 0.2%."""


def agree(expected: Sequence[NDArray[Any]], found: Sequence[NDArray[Any]]) -> bool:
    """Sums may be reordered, so a float may differ by a share of its own size and of the typical one."""
    for old, new in zip(expected, found, strict=True):
        if (old.dtype, old.shape) != (new.dtype, new.shape):
            return False
        if np.array_equal(old, new):
            continue
        if (share := _TOLERANCES.get(old.dtype.name)) is None:
            return False
        old, new = old.astype(np.float64), new.astype(np.float64)
        # The median, since a few huge values, such as those of a mask, must not excuse all others.
        sizes = np.abs(old[np.isfinite(old) & (old != 0)])
        typical = float(np.median(sizes)) if sizes.size else 0.0
        if not np.allclose(new, old, rtol=share, atol=share * typical, equal_nan=True):
            return False
    return True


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
