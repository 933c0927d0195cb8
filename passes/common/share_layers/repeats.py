"""Finds the stretches of steps that repeat, and where to cut them into layers."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, groupby
from math import prod

from xdsl.ir import SSAValue

from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.scalar import byte_width
from tilewright.passes.common.share_layers.steps import Step

FEWEST_LAYERS = 3
_MOST_EQUAL_PRODUCTS = 16
"""In one layer."""
_MOST_PERIODS = 32


class Repeats:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self.last_reader = {leaf: k for k, step in enumerate(steps) for leaf in step.leaves}
        self._products_before = [0, *accumulate(int(step.is_product) for step in steps)]

    def groups(self) -> Iterator[list[range]]:
        """Each is the places of layers that do the same. No two layers overlap."""
        stretches = [(stretch, period) for period in self._periods() for stretch in self._stretches(period)]
        taken: set[int] = set()
        for stretch, period in sorted(stretches, key=lambda pair: pair[1] - len(pair[0])):
            if not taken.isdisjoint(stretch):
                continue
            alike: dict[Hashable, list[range]] = defaultdict(list)
            for start in range(self._first_cut(stretch, period), stretch.stop - period + 1, period):
                layer = range(start, start + period)
                alike[self._wiring(layer)].append(layer)
            for layers in alike.values():
                if len(layers) >= FEWEST_LAYERS and self.outputs(layers[0]):
                    taken.update(*layers)
                    yield layers

    def inputs(self, layer: range) -> list[SSAValue]:
        own = {self.steps[k].op for k in layer}
        leaves = (leaf for k in layer for leaf in self.steps[k].leaves if leaf.owner not in own)
        return list(dict.fromkeys(leaves))

    def outputs(self, layer: range) -> list[SSAValue]:
        return [value for value in self._results(layer) if self.last_reader.get(value, 0) >= layer.stop]

    def _results(self, layer: range) -> list[SSAValue]:
        return [result for k in layer for result in self.steps[k].op.results]

    def _periods(self) -> list[int]:
        places: dict[int, list[int]] = defaultdict(list)
        distances = Counter[int]()
        for k, step in enumerate(self.steps):
            if step.is_product:
                distances.update(k - earlier for earlier in places[step.token][-_MOST_EQUAL_PRODUCTS:])
                places[step.token].append(k)
        return [period for period, _ in distances.most_common(_MOST_PERIODS)]

    def _stretches(self, period: int) -> Iterator[range]:
        start, pairs = 0, zip(self.steps, self.steps[period:], strict=False)
        for repeats, run in groupby(first.token == second.token for first, second in pairs):
            stop = start + len(list(run))
            if (
                repeats
                and stop + period - start >= FEWEST_LAYERS * period
                and self._multiplies(start, start + period)
            ):
                yield range(start, stop + period)
            start = stop

    def _multiplies(self, start: int, stop: int) -> bool:
        return self._products_before[stop] > self._products_before[start]

    def _first_cut(self, stretch: range, period: int) -> int:
        """A value that lives into or past a product is stored in any case, so a cut there costs no fusion."""
        # The cuts are judged one layer in, where all that crosses them is made within the stretch.
        first = stretch.start + period
        fused_changes, crossing_changes = [0] * (period + 1), [0] * (period + 1)
        for k in range(stretch.start, first + period):
            for value in self.steps[k].op.results:
                last = self.last_reader.get(value, k)
                start, stop = max(0, k + 1 - first), min(period, last + 1 - first)
                if start >= stop:
                    continue
                size = prod(n or 1 for n in shape_of(value.type)) * byte_width(value.type)
                fused_size = 0 if self._multiplies(k + 1, last + 1) else size
                for changes, amount in ((crossing_changes, size), (fused_changes, fused_size)):
                    changes[start] += amount
                    changes[stop] -= amount
        fused, crossing = list(accumulate(fused_changes)), list(accumulate(crossing_changes))
        best = min(range(period), key=lambda k: (fused[k], -((len(stretch) - k) // period), crossing[k]))
        return stretch.start + best

    def _wiring(self, layer: range) -> Hashable:
        numbers = {value: k for k, value in enumerate((*self._results(layer), *self.inputs(layer)))}
        reads = tuple(numbers[leaf] for k in layer for leaf in self.steps[k].leaves)
        return reads, tuple(numbers[value] for value in self.outputs(layer))
