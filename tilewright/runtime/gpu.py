"""Runs emitted Triton on a GPU, or under emulation."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from tilewright.emitted import Emitted, Entry
from tilewright.errors import Error
from tilewright.runtime import fast_calls
from tilewright.runtime.arguments import Handed
from tilewright.runtime.arrays import ArrayKind, TorchKind
from tilewright.runtime.dispatch import Executable, FunctionExecutable, Launch
from tilewright.runtime.emitted_python import execute, kernel_names, takes_flags
from tilewright.runtime.gpu_devices import check_torch_device, refuse_rocm
from tilewright.runtime.gpu_failures import (
    Flags,
    KernelTooLarge,
    OnFailure,
    raise_if_trapped,
    synchronize,
    used_devices,
)
from tilewright.runtime.library import Library, Routine, function_for, python_routine
from tilewright.runtime.packages import require
from tilewright.runtime.replay import Launches, Replay

_FEWEST_COMPILED_TOGETHER = 3


def load(
    emitted: Emitted,
    entry: Entry,
    path: Path,
    emulate: bool,
    on_failure: OnFailure,
    library: Library | None = None,
) -> Executable:
    """`path` holds the source, since Triton reads kernels from files."""
    require("triton", "triton", "the target cuda")
    for call in emitted.library_calls:
        function_for(library, call)
    if emulate:
        return _Emulation(emitted, entry, path, library)
    return _Program(emitted, entry, path, on_failure, library, require_gpu())


def require_gpu() -> Any:
    """PyTorch, if it sees a GPU."""
    torch = require("torch", "torch", "the target cuda")
    refuse_rocm(torch.version.hip is not None)
    if not torch.cuda.is_available():
        raise Error("the target cuda needs a GPU, and PyTorch sees none; emulate=True runs without one")
    return torch


def allocation_error(error: Exception, launcher: Callable[..., Any]) -> Error | None:
    """Our error for `error`, if the launcher itself raised that.

    It calls nothing in C that can fail but `torch.empty`, which has many kinds of exception.
    """
    trace = error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    if trace is None or trace.tb_frame.f_code is not launcher.__code__:
        return None
    reason = str(error).partition("\n")[0]
    return Error(f"cannot allocate a result or a temporary buffer: {reason}")


class _Emulation:
    device = "cpu"

    def __init__(self, emitted: Emitted, entry: Entry, path: Path, library: Library | None) -> None:
        from tilewright.runtime.gpu_emulation import EmulatedProgram

        self.entry, self._calls, self._library = entry, emitted.library_calls, library
        self._program = EmulatedProgram(emitted, entry, path)

    def bind(self, kind: ArrayKind, arguments: Sequence[Any]) -> Launch:
        def on_numpy(routine: Routine, *operands: Any) -> list[Any]:
            given = (x if isinstance(x, int | tuple) else kind.from_numpy(x) for x in operands)
            return list(map(kind.to_numpy, routine(*given)))

        routines = [functools.partial(on_numpy, python_routine(self._library, c, kind)) for c in self._calls]
        run = functools.partial(self._program, routines=routines)
        return FunctionExecutable(self.entry, run).bind(kind, arguments)


class _Program:
    device = "cuda"

    def __init__(
        self,
        emitted: Emitted,
        entry: Entry,
        path: Path,
        on_failure: OnFailure,
        library: Library | None,
        torch: Any,
    ) -> None:
        from tilewright.runtime.triton_kernels import CachedKernel

        scope, self._launches = execute(emitted, path), Launches()
        for name in (names := kernel_names(scope, entry)):
            scope[name] = CachedKernel(scope[name], torch, self._launches)
        self._compiles_ahead = len(names) >= _FEWEST_COMPILED_TOGETHER and not emitted.host_reads
        with suppress(Error):
            fast_calls.build()
        self.entry, self._emitted, self._library = entry, emitted, library
        self._torch, self._cuda = torch, torch.cuda
        self._launcher = scope[entry.symbol]
        self._check_failed = scope.get("CheckFailed", ())
        self._tensor = next((n for n, spec in enumerate(entry.arguments) if spec.shape is not None), None)
        self._fit_devices: set[int] = set()
        self._routines: dict[Any, list[Routine]] = {}
        replayable = () if library is None else library.replayable
        self._can_replay = not emitted.host_reads and all(
            c.routine in replayable for c in emitted.library_calls
        )
        self._flags: Flags | None = None
        self._options = {}
        if takes_flags(self._launcher):
            self._flags = flags = Flags(emitted.failures, on_failure == "trap", torch)
            # The file's own flags would know no locations.
            scope["trap_flags"] = lambda: flags.tensor
            self._options = {} if flags.traps else {"failed": flags.tensor}

    def bind(self, kind: ArrayKind, arguments: Sequence[Any]) -> Launch:
        on_device = functools.cache(self._on_device)
        if self._tensor is None:
            return lambda values: on_device(self._cuda.current_device())(values)
        return on_device(arguments[self._tensor].device.index)

    def _on_device(self, index: int) -> Launch:
        if index not in self._fit_devices:
            check_torch_device(self._emitted, self._torch, index)
            used_devices.add(index)
            self._fit_devices.add(index)
        device = self._torch.device("cuda", index)
        run: Callable[..., Any] = functools.partial(self._launch, device)
        if self._can_replay:
            library = self._library if self._emitted.library_calls else None
            run = Replay(run, self.entry, library, self._launches, self._torch, index)
        return functools.partial(self._run, run, index)

    def _launch(self, device: Any, values: Sequence[Any], results: Sequence[Any] | None = None) -> Any:
        calls = self._emitted.library_calls
        if self._compiles_ahead:
            from tilewright.runtime.triton_kernels import compile_ahead

            self._compiles_ahead = False
            compile_ahead(
                self._launcher, values, calls, TorchKind(device), {"device": device, **self._options}
            )
        if not calls:
            return self._launcher(*values, device=device, **self._options)
        if device not in self._routines:
            routines = (python_routine(self._library, call, TorchKind(device)) for call in calls)
            self._routines[device] = list(map(self._launches.counting, routines))
        arguments = values if isinstance(values, Handed) else list(values)
        return self._launcher(
            arguments, self._routines[device], results=results, device=device, **self._options
        )

    def _run(self, run: Launch, index: int, values: Sequence[Any]) -> Sequence[Any]:
        if self._flags is not None and self._flags.bytes != self._flags.clear:
            synchronize()
        if index != self._cuda.current_device():
            with self._cuda.device(index):
                return self._run(run, index, values)
        try:
            return run(values)
        except self._check_failed as failure:
            # A launcher that waits for its kernels also raises for their flags, which must not tell again.
            flagged = None if self._flags is None else self._flags.take()
            raise flagged or self._emitted.failures[failure.check].error() from None
        except import_module("triton").OutOfResources as error:
            raise KernelTooLarge(
                f"a kernel needs more {error.name} than {self._cuda.get_device_name(index)} has, "
                f"{error.required} against {error.limit}: give it fewer lanes, stages or warps"
            ) from None
        except (MemoryError, RuntimeError, TypeError, ValueError) as error:
            raise_if_trapped(error)
            if (described := allocation_error(error, self._launcher)) is None:
                raise
            raise described from error
