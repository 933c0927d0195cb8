"""Loads emitted C++ and calls it, with the GIL released.

An entry with the symbol `S` is two functions:

    extern "C" int S_shapes(const int64_t* sizes, int64_t* result_sizes);
    extern "C" int S(void* const* buffers, const int64_t* sizes);

`sizes` holds, for each argument in order, its dynamic sizes and then its dynamic strides, or the value of
an `index`. `result_sizes` receives the results' dynamic sizes. `buffers` holds the array arguments and then
the results, which are row-major. Neither has a place for a result that is left in a donated argument.
`S` takes one more word of `sizes` if it calls a library: the address of the table of routines.
Both return 0, the number of a failed check, or -1 when out of memory.
"""

import ctypes
import functools
import os
import struct
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from tilewright.emitted import Emitted, Entry
from tilewright.errors import Error
from tilewright.runtime import callbacks, fast_calls
from tilewright.runtime.arguments import Handed, format_shape
from tilewright.runtime.arrays import ArrayKind, TorchKind
from tilewright.runtime.cpu_library import RoutineTable
from tilewright.runtime.cpu_profiling import observing
from tilewright.runtime.dispatch import Launch
from tilewright.runtime.library import Library
from tilewright.runtime.toolchain import build
from tilewright.runtime.torch_threads import follow_torch
from tilewright.targets.host import cpu_features
from tilewright.targets.names import isa_named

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


def missing_features(isa: str) -> list[str]:
    """What this CPU lacks to run code for that ISA."""
    return [feature for feature in isa_named(isa).features if feature not in cpu_features()]


class CpuExecutable:
    device = "cpu"

    def __init__(
        self, emitted: Emitted, entry: Entry, emulate: bool = False, library: Library | None = None
    ) -> None:
        isa = emitted.isa or "scalar"
        if not emulate and (missing := missing_features(isa)):
            raise Error(
                f"this CPU cannot run {isa} code, since it lacks {', '.join(missing)}: "
                "choose the target 'cpu', or ask for emulation"
            )
        self.entry, self._emitted = entry, emitted
        self._routines = RoutineTable(library, emitted.library_calls) if emitted.library_calls else None
        path = build(emitted.source, isa, emulate, fast_calls.build, emitted.libraries)
        try:
            self._loaded = ctypes.CDLL(str(path))
            self._function = self._loaded[entry.symbol]
        except (OSError, AttributeError) as error:
            raise Error(f"cannot load the compiled kernel: {error}") from None
        self.address = callbacks.address_of(self._function)
        self._shapes = getattr(self._loaded, f"{entry.symbol}_shapes", None)
        if (pause := getattr(self._loaded, "omp_pause_resource_all", None)) is not None:
            _stop_threads_before_fork(callbacks.address_of(pause))

    def bind(self, kind: ArrayKind, arguments: Sequence[Any]) -> Launch:
        launch = self._bind(kind, arguments)
        in_place = sorted((result, argument) for argument, result in self.entry.donations)

        def with_donated(values: Sequence[Any]) -> list[Any]:
            homes = [(result, values[argument]) for result, argument in in_place]
            results = list(launch(values))
            for result, home in homes:
                results.insert(result, home)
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
            self.address,
            sizes + self._table(frees_arguments=False),
            tuple(number for number, spec in enumerate(self.entry.arguments) if spec.shape is not None),
            tuple(kind.allocator(s, spec.dtype) for s, spec in zip(shapes, specs, strict=True)),
            error_for,
        )
        routines = self._routines
        in_python = functools.partial(
            self._launch, plan, kind, None if routines is None else routines.server(kind)
        )
        if (extension := fast_calls.load()) is None or (routines is not None and routines.calls_python):
            return in_python
        native: Launch = extension.launcher_for(plan)

        def launch(values: Sequence[Any]) -> Sequence[Any]:
            needs_python = kind.is_profiled() or (routines is not None and type(values) is Handed)
            return in_python(values) if needs_python else native(values)

        return launch if routines is not None or isinstance(kind, TorchKind) else native

    def _table(self, frees_arguments: bool) -> bytes:
        """The last word of `sizes`, if the entry calls a library."""
        return b"" if self._routines is None else struct.pack("P", self._routines.address(frees_arguments))

    def _launch(
        self, plan: Plan, kind: ArrayKind, serve: Callable[..., None] | None, values: Sequence[Any]
    ) -> list[Any]:
        try:
            results = [allocate() for allocate in plan.allocators]
        except (MemoryError, ValueError, RuntimeError):
            raise plan.error_for(_NO_ROOM_FOR_RESULTS) from None
        addresses = [*(kind.address(values[number]) for number in plan.arrays), *map(kind.address, results)]
        buffers = struct.pack(f"{len(addresses)}P", *addresses)
        is_profiled = kind.is_profiled()
        follow_torch()
        if serve is None and not is_profiled:
            status = self._function(buffers, plan.sizes)
        else:
            known = values if isinstance(values, Handed) else list(values)
            known += results
            # The plan ends in the table that frees no argument, which gives way to this call's.
            table = self._table(frees_arguments=known is values)
            sizes = plan.sizes[: len(plan.sizes) - len(table)] + table
            handler = serve and functools.partial(serve, known)
            with observing(self._emitted, self._loaded) if is_profiled else nullcontext() as observer:
                status = callbacks.run(plan.entry_address, buffers, sizes, handler, observer)
        if status:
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
        return self._emitted.failures[status - 1].error(detail)


@functools.cache
def _stop_threads_before_fork(pause_address: int) -> None:
    """A forked child would hang waiting for OpenMP workers that it lacks. They restart on demand."""
    pause = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(pause_address)
    os.register_at_fork(before=lambda: pause(_OMP_PAUSE_SOFT))
