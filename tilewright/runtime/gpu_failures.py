"""How a check that fails in a kernel reaches the user.

The kernel sets a flag in pinned host memory, and then either traps or runs on. A trap makes every later
CUDA call fail, with an error that names no check. The flags outlast it, so they give the located error.
"""

import atexit
import os
import sys
import threading
from typing import Any, Literal

from tilewright.emitted import Failure
from tilewright.errors import Error

OnFailure = Literal["trap", "flag"]

_TRAPPED = (
    "A GPU kernel stopped at this check, so this process can no longer use CUDA. "
    'With on_failure="flag" the kernel runs on, and tilewright.synchronize() raises.'
)


class KernelTooLarge(Error):
    """It needs more shared memory, or more of something else, than the card has."""


class Flags:
    """One byte for each check of a program. They outlive it, since a running kernel may write to them."""

    def __init__(self, failures: tuple[Failure, ...], traps: bool, torch: Any) -> None:
        self.tensor = torch.zeros(len(failures), dtype=torch.int8, device="cpu", pin_memory=True)
        self.bytes = memoryview(self.tensor.numpy())
        self.clear = memoryview(bytes(len(failures))).cast("b")
        self.traps = traps
        self.was_raised = False
        self.process = os.getpid()
        self._failures = failures
        self._lock = threading.Lock()
        _flags.append(self)

    def take(self) -> Error | None:
        """The first failed check, since later ones may only follow from it. Only a trap's flag stays set."""
        with self._lock:
            first = next((self._failures[n] for n, flag in enumerate(self.bytes) if flag), None)
            if first is None:
                return None
            error = first.error()
            if self.traps:
                self.was_raised = True
                error.add_note(_TRAPPED)
            else:
                self.bytes[:] = self.clear
            return error


_flags: list[Flags] = []
used_devices: set[int] = set()


def _own_flags() -> list[Flags]:
    """A forked child cannot read the pinned memory of its parent."""
    return [flags for flags in list(_flags) if flags.process == os.getpid()]


def raise_if_trapped(cause: Exception) -> None:
    """For an error from CUDA, which a trap of ours may explain."""
    for flags in _own_flags():
        if flags.traps and (error := flags.take()) is not None:
            raise error from cause


def synchronize() -> None:
    """Waits for all compiled programs on the GPU, and raises `tilewright.Error` if one has failed a check."""
    try:
        for device in list(used_devices):
            sys.modules["torch"].cuda.synchronize(device)
    except RuntimeError as cause:
        raise_if_trapped(cause)
        raise
    errors = [error for flags in _own_flags() if (error := flags.take()) is not None]
    if errors:
        raise errors[0]


@atexit.register
def _report_unraised() -> None:
    """This follows the traceback of the CUDA error with which a trap usually ends a process."""
    for flags in _own_flags():
        if not flags.was_raised and (error := flags.take()) is not None:
            head = str(error) if error.location else f"tilewright: error: {error}"
            print(head, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
