"""Random choices made through Hypothesis, so that a seed names one value and a failing value can shrink."""

import random
from contextlib import suppress

from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase

_ENTROPY_BYTES = 8192
_SETTINGS = settings(
    database=None,
    derandomize=False,
    deadline=None,
    phases=[Phase.reuse, Phase.shrink],
    suppress_health_check=list(HealthCheck),
    verbosity=Verbosity.quiet,
)


class Choices:
    """Shrinking moves towards the first option, the lowest number, `False` and the given order."""

    def __init__(self, draw):
        self._draw = draw

    def integer(self, low, high):
        return low + (self._draw(st.integers(0, high - low)) if high > low else 0)

    def pick(self, options):
        return options[self.integer(0, len(options) - 1)]

    def chance(self, probability):
        return self.integer(0, 31) >= 32 - round(32 * probability)

    def shuffled(self, items):
        left = list(items)
        return [left.pop(self.integer(0, len(left) - 1)) for _ in range(len(left))]


def _entropy(seed):
    return random.Random(seed).randbytes(_ENTROPY_BYTES)


def from_seed(strategy, seed):
    """The value of `strategy` that `seed` stands for. Unlike `@seed`, this does not favour small values."""
    values = []

    @_SETTINGS
    @given(strategy)
    def keep(value):
        values.append(value)

    keep.hypothesis.fuzz_one_input(_entropy(seed))
    return values[0]


class _StillFails(Exception):
    pass


def shrink(strategy, seed, fails):
    """The simplest value that Hypothesis reaches from that of `seed` while `fails(value)` holds."""
    failing = []

    @settings(_SETTINGS, database=InMemoryExampleDatabase())
    @given(st.data())
    def search(data):
        value = data.draw(strategy)
        if not failing:
            # Hypothesis takes a stored failure for shrunk already, unless its replay differs.
            data.draw(st.booleans())
        if not failing or fails(value):
            failing.append(value)
            raise _StillFails

    with suppress(_StillFails):
        search.hypothesis.fuzz_one_input(_entropy(seed))
    with suppress(_StillFails):
        search()
    return failing[-1]
