"""The plain accesses and two-register shuffles that move elements at fixed distances in and out of lanes."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Lanes = Sequence[int]
"""For each lane of a register, the number of the element that it needs, or -1."""


class Run(NamedTuple):
    start: int
    length: int


class Shuffle(NamedTuple):
    registers: tuple[int, ...]
    picks: tuple[int, ...]


@dataclass
class Network:
    """Its registers are numbered in the order of `steps`. A run is read from memory, or given."""

    width: int
    steps: list[Run | Shuffle] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    _numbers: dict[Run | Shuffle, int] = field(default_factory=dict)
    _lanes: list[dict[int, int]] = field(default_factory=list)
    """For each register, the lane of each element that it holds."""

    @property
    def runs(self) -> list[Run]:
        return [step for step in self.steps if isinstance(step, Run)]

    def _add(self, step: Run | Shuffle, lanes: dict[int, int]) -> int:
        if step not in self._numbers:
            self._numbers[step] = len(self.steps)
            self.steps.append(step)
            self._lanes.append({})
        self._lanes[self._numbers[step]].update(lanes)
        return self._numbers[step]

    def run(self, start: int, length: int) -> int:
        return self._add(Run(start, length), {start + lane: lane for lane in range(length)})

    def shuffle(self, wanted: Lanes, registers: Sequence[int]) -> int:
        first, last = self._lanes[registers[0]], self._lanes[registers[-1]]
        picks = [-1 if x < 0 else first[x] if x in first else self.width + last[x] for x in wanted]
        if all(pick in (-1, lane) for lane, pick in enumerate(picks)):
            return registers[0]
        step = Shuffle(tuple(registers), (*picks, *[-1] * (self.width - len(picks))))
        return self._add(step, {x: lane for lane, x in enumerate(wanted) if x >= 0})

    def route(self, wanted: Sequence[Lanes], homes: dict[int, int]) -> list[int]:
        """Each half of the registers packs what is needed of it, so a transpose takes n log n shuffles."""
        sources = [sorted({homes[x] for x in lanes if x >= 0}) for lanes in wanted]
        used = sorted({home for own in sources if len(own) > 2 for home in own})
        if not used:
            return [self.shuffle(lanes, own) for lanes, own in zip(wanted, sources, strict=True)]
        middle, parts = used[len(used) // 2], [list[int]() for _ in wanted]
        results: dict[int, int] = {}
        for is_low in (True, False):
            bins, members, whole = list[dict[int, None]](), list[list[int]](), list[int]()
            for number, lanes in enumerate(wanted):
                own = [home for home in sources[number] if (home < middle) == is_low]
                if len(sources[number]) <= 2 or len(own) == 1:
                    parts[number] += own
                elif len(own) == len(sources[number]):
                    whole.append(number)
                elif own:
                    needed = dict.fromkeys(x for x in lanes if x >= 0 and (homes[x] < middle) == is_low)
                    if not bins or len(bins[-1] | needed) > self.width:
                        bins.append({})
                        members.append([])
                    bins[-1] |= needed
                    members[-1].append(number)
            routed = self.route([*map(list, bins), *(wanted[number] for number in whole)], homes)
            results.update(zip(whole, routed[len(bins) :], strict=True))
            for register, numbers in zip(routed, members, strict=False):
                for number in numbers:
                    parts[number].append(register)
        return [
            results[number] if number in results else self.shuffle(lanes, parts[number])
            for number, lanes in enumerate(wanted)
        ]


def in_registers(picks: Lanes, width: int) -> list[Lanes]:
    return [picks[start : start + width] for start in range(0, len(picks), width)]


def runs_over(elements: Sequence[int], width: int) -> list[Run]:
    """The fewest runs of up to `width` that cover these sorted elements."""
    runs, first = [], 0
    while first < len(elements):
        stop = bisect.bisect_left(elements, elements[first] + width)
        runs.append(Run(elements[first], elements[stop - 1] - elements[first] + 1))
        first = stop
    return runs


def plan_loads(wanted: Sequence[Lanes], width: int) -> Network:
    """No run reaches past the first or the last element. An output that needs none is -1."""
    network = Network(width, outputs=[-1] * len(wanted))
    elements = [sorted({x for x in lanes if x >= 0}) for lanes in wanted]
    low = min((own[0] for own in elements if own), default=0)
    end = max((own[-1] for own in elements if own), default=0) + 1

    def read(run: Run) -> int:
        """A whole register, or half or a quarter of one, needs no mask."""
        length = 1 << (run.length - 1).bit_length()
        return network.run(run.start, length if run.start + length <= end else run.length)

    scattered = []
    for number, (lanes, own) in enumerate(zip(wanted, elements, strict=True)):
        starts = {x - lane for lane, x in enumerate(lanes) if x >= 0}
        if len(starts) == 1 and (start := min(starts)) >= low:
            network.outputs[number] = read(Run(start, own[-1] - start + 1))
        elif len(runs := runs_over(own, width)) > 2:
            scattered.append(number)
        elif runs:
            network.outputs[number] = network.shuffle(lanes, list(map(read, runs)))
    needed, homes = sorted({x for number in scattered for x in elements[number]}), dict[int, int]()
    for run in runs_over(needed, width):
        homes.update(dict.fromkeys(range(run.start, run.start + run.length), read(run)))
    for number, register in zip(scattered, network.route([wanted[n] for n in scattered], homes), strict=True):
        network.outputs[number] = register
    return network


def plan_stores(places: Lanes, width: int) -> tuple[Network, list[Run]]:
    """`places` has an element for each lane of the given registers. Gives the run that each output fills."""
    lanes_of = {place: lane for lane, place in enumerate(places) if place >= 0}
    network, targets = Network(width), list[Run]()
    for place in sorted(lanes_of):
        if targets and sum(targets[-1]) == place and targets[-1].length < width:
            targets[-1] = Run(targets[-1].start, targets[-1].length + 1)
        else:
            targets.append(Run(place, 1))
    homes = {lane: network.run(lane - lane % width, width) for lane in sorted(lanes_of.values())}
    wanted = [[lanes_of[start + step] for step in range(length)] for start, length in targets]
    network.outputs = network.route(wanted, homes)
    return network, targets
