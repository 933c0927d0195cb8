"""Shows each kernel and library call of emitted C++ in `torch.profiler`."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from tilewright.emitted import Emitted
from tilewright.runtime.callbacks import callback


@contextmanager
def observing(emitted: Emitted, loaded: ctypes.CDLL) -> Iterator[Callable[[int], None]]:
    """Gives the observer for one call. Each step lasts until the next one starts."""
    if emitted.steps:
        ctypes.c_void_p.in_dll(loaded, f"{emitted.entries[0].symbol}_observer").value = callback("observe")
    record = sys.modules["torch"]._C._profiler._RecordFunctionFast
    with ExitStack() as running:

        def observe(number: int) -> None:
            running.close()
            running.enter_context(record(emitted.steps[number]))

        yield observe
