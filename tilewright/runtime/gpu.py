"""Runs emitted Triton on a GPU, or under emulation."""

import copy
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from tilewright.emitted import Emitted, Entry
from tilewright.errors import Error
from tilewright.runtime.gpu_devices import check_torch_device, refuse_rocm
from tilewright.runtime.gpu_failures import Flags, OnFailure, raise_if_trapped, synchronize, used_devices
from tilewright.runtime.triton_files import Call, check_grid, error_for, execute, kernel_names, takes_flags


def load(emitted: Emitted, entry: Entry, path: Path, emulate: bool, on_failure: OnFailure) -> Call:
    """A callable for checked arguments. `path` holds the source, since Triton reads kernels from files."""
    require("triton")
    if emulate:
        from tilewright.runtime.gpu_emulation import EmulatedProgram

        return EmulatedProgram(emitted, entry, path)
    return _Program(emitted, entry, path, on_failure, require_gpu())


def require_gpu() -> Any:
    """PyTorch, if it sees a GPU."""
    torch = require("torch")
    refuse_rocm(torch.version.hip is not None)
    if not torch.cuda.is_available():
        raise Error("the target cuda needs a GPU, and PyTorch sees none; emulate=True runs without one")
    return torch


def require(package: str) -> Any:
    try:
        return import_module(package)
    except ImportError as error:
        raise Error(f"the target cuda needs {package} ({error}); install tilewright[{package}]") from None


def allocation_error(error: Exception, launcher: Callable[..., Any]) -> Error | None:
    """A launcher calls nothing in C that can fail but `torch.empty`, which has many kinds of exception."""
    trace = error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    if trace is None or trace.tb_frame.f_code is not launcher.__code__:
        return None
    reason = str(error).partition("\n")[0]
    return Error(f"cannot allocate a result or a temporary buffer: {reason}")


class _Program:
    def __init__(self, emitted: Emitted, entry: Entry, path: Path, on_failure: OnFailure, torch: Any) -> None:
        scope = execute(emitted, path)
        for name in kernel_names(scope, entry):
            scope[name] = _CachedKernel(scope[name], torch.cuda.current_device)
        self._torch = torch
        self._cuda = torch.cuda
        self._device = torch.device
        self._emitted = emitted
        self._launcher = scope[entry.symbol]
        self._check_failed = scope.get("CheckFailed", ())
        self._tensor = next((n for n, spec in enumerate(entry.arguments) if spec.shape is not None), None)
        self._fit_devices: set[int] = set()
        self._flags: Flags | None = None
        self._options = {}
        if takes_flags(self._launcher):
            self._flags = flags = Flags(emitted.failures, on_failure == "trap", torch)
            # The file's own flags would know no locations.
            scope["trap_flags"] = lambda: flags.tensor
            self._options = {} if flags.traps else {"failed": flags.tensor}

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        if self._flags is not None and self._flags.bytes != self._flags.clear:
            synchronize()
        current = self._cuda.current_device()
        device = self._device("cuda", current) if self._tensor is None else arguments[self._tensor].device
        if device.index != current:
            with self._cuda.device(device):
                return self(*arguments)
        if current not in self._fit_devices:
            check_torch_device(self._emitted, self._torch, current)
            used_devices.add(current)
            self._fit_devices.add(current)
        try:
            return self._launcher(*arguments, device=device, **self._options)  # type: ignore[no-any-return]
        except self._check_failed as failure:
            # A launcher that waits for its kernels also raises for their flags, which must not tell again.
            flagged = None if self._flags is None else self._flags.take()
            raise flagged or error_for(self._emitted.failures[failure.check]) from None
        except require("triton").OutOfResources as error:
            raise Error(
                f"a kernel needs more {error.name} than {self._cuda.get_device_name(current)} has, "
                f"{error.required} against {error.limit}: give it fewer lanes, stages or warps"
            ) from None
        except (MemoryError, RuntimeError, TypeError, ValueError) as error:
            raise_if_trapped(error)
            if (described := allocation_error(error, self._launcher)) is None:
                raise
            raise described from error


class _CachedKernel:
    """Launches a kernel directly once Triton has compiled it, which skips most of its dispatch."""

    def __init__(self, function: Any, current_device: Callable[[], int]) -> None:
        self._function = function
        self._current_device = current_device
        self._compiled: dict[tuple[Any, ...], Any] = {}
        self._too_large: dict[tuple[Any, ...], Exception] = {}

    def __getitem__(self, grid: tuple[int]) -> Callable[..., None]:
        check_grid(grid)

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
                sizes = [named[name] for name in self._function.arg_names[len(arguments) :]]
                try:
                    self._compiled[key] = self._function[grid](*arguments, **named), sizes
                except require("triton").OutOfResources as error:
                    self._too_large[key] = copy.copy(error)
                    raise

        return launch
