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
from tilewright.runtime.replay import Launches
from tilewright.runtime.triton_files import check_grid


class CachedKernel:
    """Launches a kernel directly once Triton has compiled it, which skips most of its dispatch."""

    def __init__(self, function: Any, current_device: Callable[[], int], launches: Launches) -> None:
        self.function, self._launches = function, launches
        self._current_device = current_device
        self._compiled: dict[tuple[Any, ...], Any] = {}
        self._too_large: dict[tuple[Any, ...], Exception] = {}

    def __getitem__(self, grid: tuple[int]) -> Callable[..., None]:
        check_grid(grid)
        self._launches.note()

        def launch(*arguments: Any, **named: Any) -> None:
            # Triton specialises on these properties of its arguments, and on the named options.
            kinds = [
                (a % 16 == 0, a == 1) if type(a) is int else hasattr(a, "data_ptr") and a.data_ptr() % 16 == 0
                for a in arguments
            ]
            key = (self._current_device(), *kinds, *named.values())
            if (known := self._compiled.get(key)) is not None:
                known[0][grid[0], 1, 1](*arguments, *known[1])
            elif key in self._too_large:
                # The launcher catches this, and takes its kernel without descriptors.
                raise copy.copy(self._too_large[key])
            else:
                sizes = [named[name] for name in self.function.arg_names[len(arguments) :]]
                try:
                    self._compiled[key] = self.function[grid](*arguments, **named), sizes
                except triton.OutOfResources as error:
                    self._too_large[key] = copy.copy(error)
                    raise

        return launch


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
