"""Counts the work of a kernel under a blocking, from the addresses of one program in its middle.

It lays out each access over the threads as Triton does.
"""

import functools
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from tilewright.dialects.index.algebra import Atom, product
from tilewright.dialects.index.analysis import TYPICAL_SIZE, IndexAnalysis
from tilewright.passes.analysis.sampling import Sample, Values, distinct
from tilewright.passes.gpu.schedule.blocking import MOST_UNROLLED, Blocking
from tilewright.passes.gpu.schedule.body import Body, Dims, Stream
from tilewright.passes.gpu.schedule.cost import Counts
from tilewright.targets.gpu import (
    LINE_BYTES,
    SECTOR_BYTES,
    VECTOR_BYTES,
    WARP_THREADS,
    Gpu,
)

_SAMPLED_POINTS = 2**13
_LOADS_AHEAD = 8
_PAGE_BYTES = 1024


class _Layout(NamedTuple):
    order: tuple[int, ...]
    """The dimensions with lanes, from the one along which threads lie side by side."""
    run: int
    """The neighbouring elements of one thread."""


class _Sampled(NamedTuple):
    stream: Stream
    offsets: Values
    """With an axis for the steps, and then one for each dimension of the layout, the fastest last."""
    is_on: Values | None
    order: tuple[int, ...]
    vector: int


def count_work(body: Body, blocking: Blocking, gpu: Gpu, analysis: IndexAnalysis) -> Counts:
    return _Program(body, blocking, gpu, analysis).counts()


class _Program:
    def __init__(self, body: Body, blocking: Blocking, gpu: Gpu, analysis: IndexAnalysis) -> None:
        self.body, self.blocking, self.gpu, self.analysis = body, blocking, gpu, analysis
        self.lanes, self.threads, outer = blocking.lanes, blocking.warps * WARP_THREADS, len(blocking.outer)
        blocks = [-(-size // lanes) for size, lanes in zip(body.sizes, self.lanes, strict=True)]
        self.programs, self.steps = math.prod(blocks[:outer]), [*[1] * outer, *blocks[outer:]]
        self.is_masked = not blocking.separates_last_block(
            body.sizes[0] if outer and body.is_static else None
        )
        self._points, self._share = self._sample_points(blocks)
        self._sample = Sample(self._variable)

    def _sample_points(self, blocks: list[int]) -> tuple[list[Values], list[int]]:
        """Each dimension gets two axes of the arrays: one for its first few steps, and one for its lanes."""
        room, points, taken = max(1, _SAMPLED_POINTS // math.prod(self.lanes)), list[Values](), list[int]()
        for dim, lanes in reversed(list(enumerate(self.lanes))):
            taken.insert(0, min(self.steps[dim], room))
            room //= taken[0]
            block = min(blocks[dim] - 1, blocks[dim] // 2 | 1) if self.steps[dim] == 1 else 0
            # The last block may be nearly empty.
            block -= block > 0 and (block + 1) * lanes > self.body.sizes[dim]
            shape = [1] * 2 * len(self.lanes)
            shape[dim], shape[len(self.lanes) + dim] = taken[0], lanes
            points.insert(0, np.arange(block * lanes, (block + taken[0]) * lanes).reshape(shape))
        return points, taken

    def _variable(self, atom: Atom) -> Values | int:
        if atom in self.body.variables:
            return self._points[self.body.variables[atom]]
        if not atom.depth or not isinstance(atom.source, SSAValue):
            return int(max(atom.low, min(atom.high, TYPICAL_SIZE)))
        mixed: Values | int = 0
        for dim in self.body.dims_of([atom.source]):
            mixed = np.multiply(mixed, 31) + self._points[dim]
        if atom.source in self.body.from_data:  # A hash stands for what is loaded.
            return np.multiply(mixed, 2654435761) % int(min(max(atom.high, 0), 2**31) + 1)
        return np.multiply(mixed, 3) // 4

    def _sampled(self, stream: Stream) -> _Sampled:
        rank, dims = len(self.lanes), sorted(dim for dim in stream.dims if self.lanes[dim] > 1)
        shape = [
            *(self._share[dim] if dim in stream.dims else 1 for dim in range(rank)),
            *(self.lanes[dim] if dim in dims else 1 for dim in range(rank)),
        ]

        def arranged(values: Values) -> Values:
            values = values[tuple(slice(n) for n in shape)] if values.ndim else values
            return np.broadcast_to(values, shape).reshape(-1, *(self.lanes[dim] for dim in dims))

        offsets = arranged(self._sample(stream.offset))
        facts = [self._sample(guard) for guard in stream.guards]
        facts += [
            self.body.sizes[d] - 1 - self._points[d] for d in dims if self.body.sizes[d] % self.lanes[d]
        ]
        least = functools.reduce(np.minimum, facts) if facts else None
        runs = {dim: _run(offsets, 1 + place) for place, dim in enumerate(dims)}
        if dims and max(runs.values()) == 1:
            runs[dims[-1]] = 2  # As for an access that is marked `scattered`.
        order = sorted(dims, key=lambda dim: (runs[dim], -dim))
        axes = [0, *(1 + dims.index(dim) for dim in order)]
        offsets, is_on = offsets.transpose(axes), None if least is None else arranged(least).transpose(axes)
        vector = self._vector(stream, offsets, order[-1], _run(offsets, -1)) if order else 1
        return _Sampled(stream, offsets, is_on, tuple(reversed(order)), vector)

    def _vector(self, stream: Stream, offsets: Values, dim: int, run: int) -> int:
        """Triton must be able to prove that it is aligned in every program, and wholly on or off."""
        vector = min(run, VECTOR_BYTES // stream.width)
        others = (n for atoms, n in stream.offset.terms.items() if dim not in self.body.dims_in(atoms))
        edges = [self.body.sizes[dim] if self.is_masked else 0, *others]
        for guard in (guard for guard in stream.guards if dim in self.body.dims_in(guard.atoms())):
            if all(abs(n) == 1 for atoms, n in guard.terms.items() if atoms):
                edge = guard.terms.get((), 0)
                edges.append(max(edge, edge + 1, key=lambda n: n & -n or 2**62))
        while vector > 1 and (any(n % vector for n in edges) or (offsets[..., ::vector] % vector).any()):
            vector //= 2
        return vector

    def _elements(self, dims: Dims | tuple[int, ...]) -> int:
        return math.prod(self.lanes[dim] for dim in dims)

    def _steps(self, dims: Dims) -> int:
        return math.prod(self.steps[dim] for dim in dims)

    def _layout(self, access: _Sampled, everything: list[_Sampled]) -> _Layout:
        alike = [x.vector for x in everything if x.order == access.order and not access.stream.is_store]
        run = min(max([access.vector, *alike]), max(1, self._elements(access.order) // self.threads))
        return _Layout(access.order, min(run, self._elements(access.order[:1])))

    def _threads_along(self, layout: _Layout, threads: int) -> dict[int, int]:
        spread = {}
        for dim in layout.order:
            spread[dim] = min(threads, self.lanes[dim] // (layout.run if dim == layout.order[0] else 1))
            threads //= spread[dim]
        return spread

    def counts(self) -> Counts:
        body, warps = self.body, self.blocking.warps
        accesses = [self._sampled(stream) for stream in body.streams]
        layouts = [self._layout(access, accesses) for access in accesses]
        has_merges = any(self._elements(merge.along) > 1 for merge in body.merges)
        ranks = [(self._elements(a.order), a.stream.is_store != has_merges, a.stream.width) for a in accesses]
        main = layouts[ranks.index(max(ranks))]
        spread, in_warp = self._threads_along(main, self.threads), self._threads_along(main, WARP_THREADS)

        def held(dims: Dims) -> int:
            """By one thread."""
            return math.prod(max(1, self.lanes[dim] // spread.get(dim, self.threads)) for dim in dims)

        arithmetic = exchanges = barriers = instructions = lines = live = 0.0
        for (dims, shared), count in body.arithmetic.items():
            is_shared = bool(main.order) and main.order[0] in dims
            arithmetic += count * self._steps(dims) * held(dims) / (min(shared, main.run) if is_shared else 1)
        for merge in body.merges:
            threads = math.prod(in_warp.get(dim, 1) for dim in merge.along)
            crosses_warps = math.prod(spread.get(dim, 1) for dim in merge.along) > threads
            rounds = held(merge.across) * merge.results * (math.log2(threads) + 3 * crosses_warps)
            arithmetic, exchanges = arithmetic + 2 * rounds, exchanges + rounds
            barriers += 2 * crosses_warps
            live += merge.results * held(merge.along | merge.across) * (self._steps(merge.along) > 1)
        for access, layout in zip(accesses, layouts, strict=True):
            stream, steps = access.stream, self._steps(access.stream.dims)
            repeats = steps * (stream.passes if steps > MOST_UNROLLED else 1)
            own, vector = max(1, self._elements(access.order) // self.threads), min(access.vector, layout.run)
            if self._elements(access.order) < self.threads and not stream.is_store:
                own = held(stream.dims)
            elif self._threads_along(layout, self.threads) != {d: spread.get(d, 1) for d in layout.order} or (
                layout.order[:1] == main.order[:1] and layout.run != main.run
            ):
                exchanges += repeats * (own / layout.run + held(stream.dims) / max(1, main.run // 2))
                barriers += min(repeats, _LOADS_AHEAD)
            instructions += repeats * own / vector
            lines += repeats * own / vector * _per_instruction(access, layout.run, vector, LINE_BYTES)
            if not stream.is_store:
                live += min(steps, _LOADS_AHEAD) * own * max(stream.width / 4, 1 / vector)
        longest = max((self._steps(merge.along) for merge in body.merges), default=1)
        rounds = 1 if longest <= MOST_UNROLLED else longest / _LOADS_AHEAD * len(body.merges)
        waits = rounds + any(_follows_data(stream, body) for stream in body.streams)
        moved, *far = self._far_traffic(accesses, layouts)
        registers = 16 + min(live, 48 + live / 4) + held(frozenset(main.order))
        near = warps * arithmetic, warps * instructions, warps * lines
        return Counts._make(
            (self.programs, warps, moved, *near, *far, warps * exchanges, barriers, waits, registers)
        )

    def _far_traffic(self, accesses: list[_Sampled], layouts: list[_Layout]) -> tuple[float, ...]:
        """The `bytes` of `Counts`, and then its fields from `asked_sectors` to `pages`."""
        by_buffer: dict[tuple[SSAValue, bool], list[tuple[_Sampled, int]]] = defaultdict(list)
        for access, layout in zip(accesses, layouts, strict=True):
            by_buffer[access.stream.buffer, access.stream.is_store].append((access, layout.run))
        moved = asked = far_lines = written = torn = shared = broken = pages = 0.0
        for (buffer, is_store), group in by_buffer.items():
            stream = group[0][0].stream
            scale = self._steps(stream.dims) / math.prod(self._share[dim] for dim in stream.dims)
            size = self.analysis.estimate(product(self.analysis.sizes(buffer))) * stream.width
            points = len(group) * math.prod(self.body.sizes[dim] for dim in stream.dims) * stream.width
            moved += (
                min(size, points) if self.body.is_static and not _follows_data(stream, self.body) else points
            )
            if not is_store and size <= self.gpu.l1_bytes // 4:
                continue
            places = np.concatenate([_active(access) for access, _ in group]) * stream.width
            used_sectors, used_lines = distinct(places // SECTOR_BYTES), distinct(places // LINE_BYTES)
            broken += scale * (used_lines - used_sectors * SECTOR_BYTES / LINE_BYTES)
            pages += scale * (distinct(places // _PAGE_BYTES) - used_sectors * SECTOR_BYTES / _PAGE_BYTES)
            if is_store:
                shared += 2 * scale * (used_sectors - places.size * stream.width / SECTOR_BYTES)
            else:
                far_lines += scale * used_lines
            for access, run in group:
                vector = min(access.vector, run)
                instructions = scale * max(1, access.offsets.size / vector / WARP_THREADS)
                sectors = instructions * _per_instruction(access, run, vector, SECTOR_BYTES)
                if is_store:
                    written += instructions * _per_instruction(access, run, vector, LINE_BYTES)
                    whole = scale * _active(access).size * stream.width / SECTOR_BYTES
                    torn += min(sectors, 2 * max(0, sectors - whole))
                else:
                    asked += sectors
        return moved, asked, far_lines, written, torn, max(0, shared), broken, pages


def _follows_data(stream: Stream, body: Body) -> bool:
    return any(atom.source in body.from_data for atom in stream.offset.variables)


def _run(offsets: Values, axis: int) -> int:
    """The longest power of two of neighbouring lanes that are always neighbours in memory."""
    along = np.moveaxis(offsets, axis, -1).reshape(-1, offsets.shape[axis])[:4]
    breaks = np.flatnonzero((np.diff(along) != 1).any(0)) + 1
    joined = int(np.bitwise_or.reduce(breaks, initial=along.shape[1]))
    return joined & -joined


def _active(access: _Sampled) -> Values:
    return access.offsets.ravel() if access.is_on is None else access.offsets[access.is_on >= 0]


def _per_instruction(access: _Sampled, run: int, vector: int, unit: int) -> float:
    """How many pieces of memory of `unit` bytes a warp's access touches, in the mean."""
    threads = min(WARP_THREADS, access.offsets[0].size // run)

    def by_instruction(values: Values) -> Values:
        warps = values.reshape(-1, threads, run)
        return warps[:: max(1, len(warps) // 7), :, ::vector].swapaxes(1, 2)

    pieces = by_instruction(access.offsets) * access.stream.width // unit
    count = pieces.size // threads
    if access.is_on is None:
        return distinct(pieces) / count
    is_off = by_instruction(access.is_on) < 0
    return (distinct(np.where(is_off, -(2**62), pieces)) - int(is_off.any(-1).sum())) / count
