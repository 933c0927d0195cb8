"""Loads emitted C++ and calls it, with the GIL released.

An entry with the symbol `S` is two functions:

    extern "C" int S_shapes(const int64_t* sizes, int64_t* result_sizes);
    extern "C" int S(void* const* buffers, const int64_t* sizes);

`sizes` holds, for each argument in order, its dynamic sizes and then its dynamic strides, or the value of
an `index`. `result_sizes` receives the results' dynamic sizes. `buffers` holds the array arguments and then
the results, which are row-major. Neither has a place for a result that is left in a donated argument.
Both return 0, the number of a failed check, or -1 when out of memory.
"""

import ctypes
import functools
import os
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilewright.emitted import Emitted, Entry
from tilewright.errors import Error
from tilewright.runtime import fast_calls
from tilewright.runtime.arguments import format_shape
from tilewright.runtime.arrays import ArrayKind, TorchKind
from tilewright.runtime.dispatch import Dispatcher, Launch
from tilewright.runtime.toolchain import build
from tilewright.runtime.torch_threads import follow_torch
from tilewright.targets.cpu import ISAS
from tilewright.targets.host import cpu_features

_OMP_PAUSE_SOFT = 1
_NO_ROOM_FOR_RESULTS = -2


class Plan(NamedTuple):
    """One way to call an entry. `fast_calls.cpp` reads these fields by position."""

    entry_address: int
    sizes: bytes
    arrays: tuple[int, ...]
    """Which arguments are arrays."""
    allocators: tuple[Callable[[], Any], ...]
    error_for: Callable[[int], Error]


class CpuExecutable:
    device = "cpu"

    def __init__(self, emitted: Emitted, entry: Entry, emulate: bool = False) -> None:
        isa = emitted.isa or "scalar"
        missing = [feature for feature in ISAS[isa].features if feature not in cpu_features()]
        if missing and not emulate:
            raise Error(
                f"this CPU cannot run {isa} code, since it lacks {', '.join(missing)}: "
                "choose the target 'cpu', or ask for emulation"
            )
        self.entry, self._failures = entry, emitted.failures
        path = build(emitted.source, isa, emulate, also=fast_calls.build)
        try:
            library = ctypes.CDLL(str(path))
            self._function = library[entry.symbol]
        except (OSError, AttributeError) as error:
            raise Error(f"cannot load the compiled kernel: {error}") from None
        self._shapes = getattr(library, f"{entry.symbol}_shapes", None)
        if (pause := getattr(library, "omp_pause_resource_all", None)) is not None:
            _stop_threads_before_fork(ctypes.cast(pause, ctypes.c_void_p).value)

    def bind(self, kind: ArrayKind, arguments: Sequence[Any]) -> Launch:
        launch, in_place = self._bind(kind, arguments), sorted((r, a) for a, r in self.entry.donations)

        def with_donated(values: Sequence[Any]) -> list[Any]:
            results = list(launch(values))
            for result, argument in in_place:
                results.insert(result, values[argument])
            return results

        return with_donated if in_place else launch

    def _bind(self, kind: ArrayKind, arguments: Sequence[Any]) -> Launch:
        """The launch gives the new results alone."""
        sizes = self._pack_sizes(kind, arguments)
        shapes, specs = self._result_shapes(sizes, arguments), self.entry.new_results.values()

        def error_for(status: int) -> Error:
            if status == _NO_ROOM_FOR_RESULTS:
                return Error(f"cannot allocate results of shape {', '.join(map(format_shape, shapes))}")
            return self._failure(status)

        plan = Plan(
            ctypes.cast(self._function, ctypes.c_void_p).value or 0,
            sizes,
            tuple(number for number, spec in enumerate(self.entry.arguments) if spec.shape is not None),
            tuple(kind.allocator(s, spec.dtype) for s, spec in zip(shapes, specs, strict=True)),
            error_for,
        )
        if (extension := fast_calls.load()) is None:
            return functools.partial(self._launch, plan, kind.address)
        if isinstance(kind, TorchKind):
            extension.learn_tensors(*kind.c_interface())
        launch: Launch = extension.launcher_for(plan)
        return launch

    def _launch(self, plan: Plan, address: Callable[[Any], int], values: Sequence[Any]) -> list[Any]:
        try:
            results = [allocate() for allocate in plan.allocators]
        except (MemoryError, ValueError, RuntimeError):
            raise plan.error_for(_NO_ROOM_FOR_RESULTS) from None
        buffers = [*(values[number] for number in plan.arrays), *results]
        follow_torch()
        if status := self._function(struct.pack(f"{len(buffers)}P", *map(address, buffers)), plan.sizes):
            raise plan.error_for(status)
        return results

    def _pack_sizes(self, kind: ArrayKind, arguments: Sequence[Any]) -> bytes:
        sizes = []
        for spec, value in zip(self.entry.arguments, arguments, strict=True):
            if spec.shape is None:
                sizes.append(value)
                continue
            for static, actual in ((spec.shape, value.shape), (spec.strides, kind.strides(value))):
                sizes += [n for fixed, n in zip(static or (), actual or (), strict=False) if fixed is None]
        return struct.pack(f"{len(sizes)}q", *sizes)

    def _result_shapes(self, sizes: bytes, arguments: Sequence[Any]) -> list[tuple[int, ...]]:
        static = [spec.shape or () for spec in self.entry.new_results.values()]
        dynamic = (ctypes.c_int64 * sum(shape.count(None) for shape in static))()
        if self._shapes is not None and (sizes or len(dynamic)) and (status := self._shapes(sizes, dynamic)):
            given = [
                str(value) if isinstance(value, int) else format_shape(value.shape) for value in arguments
            ]
            raise self._failure(status, f" (the arguments have shapes {', '.join(given)})")
        remaining = iter(dynamic)
        shapes = [tuple(next(remaining) if size is None else size for size in shape) for shape in static]
        for number, shape in zip(self.entry.new_results, shapes, strict=True):
            if any(size < 0 for size in shape):
                raise Error(f"result {number} would have a negative size: {format_shape(shape)}")
        return shapes

    def _failure(self, status: int, detail: str = "") -> Error:
        if status < 0:
            return Error(f"'{self.entry.name}' cannot allocate its temporary buffers{detail}")
        failure = self._failures[status - 1]
        return Error(failure.message + detail, failure.location)


@functools.cache
def _stop_threads_before_fork(pause_address: int) -> None:
    """A forked child would hang waiting for OpenMP workers that it lacks. They restart on demand."""
    pause = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(pause_address)
    os.register_at_fork(before=lambda: pause(_OMP_PAUSE_SOFT))


def load(emitted: Emitted, entry: str | None = None, emulate: bool = False) -> Dispatcher:
    """Builds emitted C++ and gives one entry, by default the first, as a function of arrays."""
    chosen = next(candidate for candidate in emitted.entries if entry in (None, candidate.name))
    return Dispatcher(CpuExecutable(emitted, chosen, emulate))
