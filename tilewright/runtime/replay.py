"""Replaces the launches of a call by a CUDA graph, where that is faster and means the same.

A graph is recorded for the addresses of its arguments, so it reads whatever lies there at each call. Small
arguments that keep moving are copied to a fixed place instead, and small results are copied out.
Large results count as arguments: each call allocates them, and a loop gets the same addresses again.
"""

import functools
import logging
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from tilewright.emitted import Entry
from tilewright.errors import Error
from tilewright.runtime import cuda_graphs
from tilewright.runtime.layouts import row_major, span_of
from tilewright.runtime.library import Library, Routine

_FEWEST_LAUNCHES = 4
_WORK_PER_LAUNCH = 24 << 20
"""A GPU writes and reads so many bytes in about the time that Python takes for a launch."""
_BYTES_PER_LAUNCH, _MOST_COPIED_BYTES = 1 << 20, 64 << 20
"""Bounds on what a replay copies in and out: for each launch that it saves, and in all."""
_GRAPHS_PER_PLAN, _GRAPHS = 64, 1024
_CALLS_PER_RECORDING = 32
"""Once a plan has recorded all its graphs, it earns another recording with this many calls."""
_SHARE_OF_CARD = 32
"""By default, graphs keep at most the memory of the card divided by this."""
_VARIABLE = "TILEWRIGHT_GRAPH_MB"
_log = logging.getLogger("tilewright")


class Launches(threading.local):
    """Tells the thread that measures a program of each launch that it makes."""

    listener: Callable[[], None] | None = None

    def note(self) -> None:
        if self.listener is not None:
            self.listener()

    def counting(self, routine: Routine) -> Routine:
        def counted(*operands: Any) -> list[Any]:
            results = routine(*operands)
            self.note()
            return results

        return counted


class _Recording(NamedTuple):
    graph: cuda_graphs.Graph
    lane: cuda_graphs.Lane
    staged: list[tuple[int, int, int]]
    """For each argument that moves: its place among the tensors, its fixed address and its bytes."""
    results: list[tuple[int, int]]
    """For each result that is copied out: its address in the pool and its bytes."""


def _memory_limit(torch: Any, device: int) -> int:
    if not (chosen := os.environ.get(_VARIABLE, "").strip()):
        return int(torch.cuda.get_device_properties(device).total_memory // _SHARE_OF_CARD)
    if not chosen.isdecimal():
        raise Error(f"expected a whole number of megabytes in {_VARIABLE}, found {chosen!r}")
    return int(chosen) << 20


def _reach(tensor: Any) -> int:
    return int(span_of(tensor.shape, tensor.stride()) * tensor.itemsize)


class Replay:
    """The launch for one plan. Its first call is plain, its second is measured, and later ones may record."""

    def __init__(
        self,
        direct: Callable[..., Sequence[Any]],
        entry: Entry,
        library: Library | None,
        launches: Launches,
        torch: Any,
        device: int,
    ) -> None:
        self._direct, self._entry, self._library, self._launches = direct, entry, library, launches
        self._torch, self._device, self._address = torch, device, torch.Tensor.data_ptr
        self._settings: Callable[[], Hashable] = tuple if library is None else library.settings
        self._tensors = [number for number, spec in enumerate(entry.arguments) if spec.shape is not None]
        self._in_place = sorted((result, argument) for argument, result in entry.donations)
        self._calls, self._is_off = 0, False
        self._lock = threading.Lock()
        self._recordings: dict[Hashable, _Recording] = {}
        self._seen: set[Hashable] = set()
        self._previous: Sequence[int] = ()
        self._moving: tuple[int, ...] = ()
        self._credit = _GRAPHS_PER_PLAN * _CALLS_PER_RECORDING
        self._allocators: list[Callable[[], Any]] = []
        self._fills_results = False
        self._spare_copies = self._spare_bytes = self._peak_bytes = 0

    def __call__(self, values: Sequence[Any]) -> Sequence[Any]:
        if self._is_off or self._torch._C._cuda_isCurrentStreamCapturing():
            return self._direct(values)
        if self._calls > 1:
            return self._replay(values)
        return self._measure(values) if self._calls else self._first(values)

    def _first(self, values: Sequence[Any]) -> Sequence[Any]:
        results = self._direct(values)
        self._calls, self._is_off = 1, self._torch.cuda.get_allocator_backend() != "native"
        return results

    def _measure(self, values: Sequence[Any]) -> Sequence[Any]:
        def sample() -> None:
            samples.append(
                self._torch.cuda.memory_stats_as_nested_dict(self._device)["allocated_bytes"]["all"]
            )

        limit, samples = _memory_limit(self._torch, self._device), list[dict[str, int]]()
        sample()
        self._launches.listener = sample
        try:
            results = self._direct(values)
        finally:
            self._launches.listener = None
        launches, written = len(samples) - 1, samples[-1]["allocated"] - samples[0]["allocated"]
        self._peak_bytes = max(stats["current"] for stats in samples) - samples[0]["current"]
        new = [results[number] for number in self._entry.new_results]
        allocate, size = self._torch._C._dynamo.guards._empty_strided_cuda, sum(x.nbytes for x in new)
        self._allocators = [
            functools.partial(allocate, tuple(x.shape), row_major(x.shape), x.dtype) for x in new
        ]
        copies, copied = launches // 2, min(launches * _BYTES_PER_LAUNCH, _MOST_COPIED_BYTES)
        self._fills_results = len(new) > copies or size > copied
        self._spare_copies, self._spare_bytes = (
            (copies, copied) if self._fills_results else (copies - len(new), copied - size)
        )
        is_bound_by_host = launches >= _FEWEST_LAUNCHES and written < launches * _WORK_PER_LAUNCH
        # Only the launcher of a program with a library takes its results, and then it needs all at its start.
        can_fill = self._library is not None and size < limit
        pays = is_bound_by_host and (can_fill or not self._fills_results)
        self._calls, self._is_off = 2, not pays or self._peak_bytes >= limit
        return results

    def _key(self, addresses: Sequence[int], stream: int, moving: tuple[int, ...]) -> Hashable:
        fixed = list(addresses)
        for place in moving:
            fixed[place] = -1
        return stream, self._settings(), *fixed

    def _replay(self, values: Sequence[Any]) -> Sequence[Any]:
        address, stream = self._address, self._torch._C._cuda_getCurrentRawStream(self._device)
        addresses, filled = [address(values[number]) for number in self._tensors], None
        if self._fills_results:
            filled = [allocate() for allocate in self._allocators]
            addresses += map(address, filled)
        recording = self._recordings.get(self._key(addresses, stream, self._moving))
        self._credit = min(self._credit + 1, _GRAPHS_PER_PLAN * _CALLS_PER_RECORDING)
        if recording is None:
            with self._lock:
                recording = self._after_miss(values, filled, addresses, stream)
        self._previous = addresses[: len(self._tensors)]
        if recording is None:
            return self._direct(values, filled)
        results, lane = filled or [allocate() for allocate in self._allocators], recording.lane
        with lane.lock:
            for place, target, size in recording.staged:
                lane.copy(target, addresses[place], size)
            lane.launch(recording.graph)
            for result, (source, size) in zip(results, recording.results, strict=False):
                lane.copy(address(result), source, size)
        for number, argument in self._in_place:
            results.insert(number, values[argument])
        return results

    def _after_miss(
        self, values: Sequence[Any], filled: list[Any] | None, addresses: Sequence[int], stream: int
    ) -> _Recording | None:
        self._learn_moves(values, addresses)
        key = self._key(addresses, stream, self._moving)
        # Libraries keep their plans for each thread, and may not make them while a stream records.
        if (sighting := (threading.get_ident(), key)) not in self._seen:
            if len(self._seen) >= 4 * _GRAPHS_PER_PLAN:
                self._seen.clear()
            self._seen.add(sighting)
            return None
        has_room = cuda_graphs.bytes_kept() + self._peak_bytes < _memory_limit(self._torch, self._device)
        if not has_room or len(cuda_graphs.graphs) >= _GRAPHS or self._credit < _CALLS_PER_RECORDING:
            return None
        self._credit -= _CALLS_PER_RECORDING
        try:
            recording = self._record(values, filled, cuda_graphs.lane_of(self._torch, self._device, stream))
        except Exception as error:
            # Nothing has run, so a fault of the call itself shows again in plain launches.
            _log.info(
                "'%s' is launched kernel by kernel, as no graph records it: %s", self._entry.name, error
            )
            self._is_off = True
            return None
        if len(self._recordings) >= _GRAPHS_PER_PLAN:
            del self._recordings[next(iter(self._recordings))]
        self._recordings[key] = recording
        return recording

    def _learn_moves(self, values: Sequence[Any], addresses: Sequence[int]) -> None:
        """Many moves at once are other weights, which get a graph of their own."""
        donated = dict(self._entry.donations)
        sizes = {
            place: _reach(values[self._tensors[place]])
            for place, (now, then) in enumerate(zip(addresses, self._previous, strict=False))
            if now != then and place not in self._moving and self._tensors[place] not in donated
        }
        if sizes and len(sizes) <= self._spare_copies and sum(sizes.values()) <= self._spare_bytes:
            self._spare_copies -= len(sizes)
            self._spare_bytes -= sum(sizes.values())
            self._moving = *self._moving, *sizes
            self._recordings.clear()

    def _record(self, values: Sequence[Any], filled: list[Any] | None, lane: cuda_graphs.Lane) -> _Recording:
        def work() -> tuple[Any, Any]:
            fixed, staged = list(values), []
            for place in self._moving:
                given = values[number := self._tensors[place]]
                fixed[number] = cuda_graphs.unfilled(self._torch, given.shape, given.stride(), given.dtype)
                staged.append((place, fixed[number].data_ptr(), _reach(given)))
            results = self._direct(tuple(fixed), filled)
            copied = [] if filled else [results[number] for number in self._entry.new_results]
            return staged, [(result.data_ptr(), result.nbytes) for result in copied]

        graph, (staged, results) = lane.record(work, calls_libraries=self._library is not None)
        return _Recording(graph, lane, staged, results)
