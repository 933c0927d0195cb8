"""Finds iterations of a `tix` loop that are not independent.

In lockstep every load comes before the stores that follow it in the body, so a loop that transposes a
buffer in place would give the right answer here and a wrong one on any real machine.
"""

from collections.abc import Sequence

import numpy as np

from tilewright.dtypes import Array
from tilewright.errors import Error

_NOBODY, _SEVERAL = -1, -2


class RaceDetector:
    """Remembers which iteration of one loop has read and has written each element of one buffer."""

    def __init__(self, length: int) -> None:
        self._readers = np.full(length, _NOBODY, np.int64)
        self._writers = np.full(length, _NOBODY, np.int64)
        self._iterations: Array = np.asarray(0)
        self._started = 0
        self.saw_race = False

    def enter(self, axes: Sequence[Array]) -> None:
        """Numbers the iterations in the next piece of the loop's domain."""
        numbers, count = np.asarray(self._started), 1
        for axis in axes:
            numbers, count = numbers + (axis - axis.min()) * count, count * axis.size
        self._iterations, self._started = numbers, self._started + count

    def saw_shared_write(self) -> bool:
        """Whether several iterations have written one element."""
        return bool((self._writers == _SEVERAL).any())

    def record(self, places: Array, active: Array | None, writes: bool, lane_axes: int) -> None:
        numbers = self._iterations.reshape(self._iterations.shape + (1,) * lane_axes)
        *arrays, mask = np.broadcast_arrays(places, numbers, True if active is None else active)
        places, iterations = (array[mask] for array in arrays)
        own = self._writers if writes else self._readers
        before = own[places]
        own[places] = iterations
        own[places[(own[places] != iterations) | ((before != _NOBODY) & (before != iterations))]] = _SEVERAL
        others = (self._readers if writes else self._writers)[places]
        if ((others != _NOBODY) & (others != iterations)).any():
            self.saw_race = True
            raise Error("one iteration reads an element that another iteration writes")
