"""Compiles Triton kernels side by side, and launches them with little of Triton's dispatch."""

import copy
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import FunctionType
from typing import Any

import triton

from tilewright.emitted import LibraryCall
from tilewright.runtime.arrays import ArrayKind
from tilewright.runtime.emitted_python import check_grid
from tilewright.runtime.replay import Launches


class CachedKernel:
    """Launches a kernel directly once Triton has compiled it, which skips most of its dispatch."""

    def __init__(self, function: Any, torch: Any, launches: Launches) -> None:
        self.function, self._launches = function, launches
        self._bindings = torch._C
        self._places: tuple[list[int], list[int]] | None = None
        """Of the arguments that are tensors on the GPU, and of the integers."""
        self._compiled: dict[tuple[Any, ...], Any] = {}
        self._too_large: dict[tuple[Any, ...], Exception] = {}

    def __getitem__(self, grid: tuple[int]) -> Callable[..., None]:
        check_grid(grid)
        self._launches.note()
        return functools.partial(self._launch, grid)

    def _launch(self, grid: tuple[int], /, *arguments: Any, **named: Any) -> None:
        if self._places is None:
            tensors = [place for place, x in enumerate(arguments) if getattr(x, "is_cuda", False)]
            self._places = tensors, [place for place, x in enumerate(arguments) if type(x) is int]
        # Triton specialises on these properties of its arguments, and on the named options.
        values, device = list(arguments), self._bindings._cuda_getDevice()
        traits = [device, *named.values()]
        for place in self._places[0]:
            values[place] = address = values[place].data_ptr()
            traits.append(address & 15 == 0)
        for place in self._places[1]:
            traits.append(values[place] & 15 == 0 or (values[place] == 1 and "one"))
        if (known := self._compiled.get(key := tuple(traits))) is None:
            self._compile(key, grid, arguments, named)
            return
        kernel, sizes = known
        if getattr(hook := triton.knobs.runtime.launch_enter_hook, "calls", hook):
            kernel[grid[0], 1, 1](*arguments, *sizes)  # A profiler has hooks, which only this way calls.
        else:
            stream = self._bindings._cuda_getCurrentRawStream(device)
            function, metadata = kernel.function, kernel.packed_metadata
            kernel.run(grid[0], 1, 1, stream, function, metadata, None, None, None, *values, *sizes)

    def _compile(self, key: tuple[Any, ...], grid: tuple[int], arguments: Sequence[Any], named: Any) -> None:
        """Launches through Triton's own dispatch, and keeps the kernel that it has compiled."""
        if key in self._too_large:
            # The launcher catches this, and takes its kernel without descriptors.
            raise copy.copy(self._too_large[key])
        sizes = [named[name] for name in self.function.arg_names[len(arguments) :]]
        try:
            kernel = self.function[grid](*arguments, **named)
        except triton.OutOfResources as error:
            self._too_large[key] = copy.copy(error)
            raise
        self._compiled[key] = kernel, sizes


class _Compiling:
    def __init__(self, kernel: CachedKernel) -> None:
        self._function = kernel.function

    def __getitem__(self, grid: tuple[int]) -> Callable[..., None]:
        return functools.partial(self._function.warmup, grid=grid)


def compile_ahead(
    launcher: FunctionType,
    values: Sequence[Any],
    calls: Sequence[LibraryCall],
    kind: ArrayKind,
    options: Mapping[str, Any],
) -> None:
    """Goes through a launcher that reads no element, with each launch turned into a compilation."""

    def allocate(call: LibraryCall, *operands: Any) -> list[Any]:
        outs = zip(call.outs, operands[len(call.arguments) :], strict=True)
        return [kind.allocator(shape, out.spec.dtype)() for out, shape in outs if out.is_asked_for]

    scope = {
        name: _Compiling(x) if isinstance(x, CachedKernel) else x for name, x in launcher.__globals__.items()
    }
    rehearsal = FunctionType(launcher.__code__, scope)
    rehearsal.__kwdefaults__ = launcher.__kwdefaults__
    operands = (list(values), [functools.partial(allocate, call) for call in calls]) if calls else values
    # Whatever fails here fails again in the call itself.
    with suppress(Exception), ThreadPoolExecutor(os.cpu_count()) as pool, triton.AsyncCompileMode(pool):
        rehearsal(*operands, **options)
