"""Records the remarks of one compilation, so that the cache can give them again."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tilewright.errors import Location, Remark
from tilewright.runtime import forks

# Recording warnings changes the process's filters, so only one thread may do it at a time.
_recording = forks.Lock()


@contextmanager
def recorded_remarks() -> Iterator[list[tuple[str, Location | None]]]:
    """Keeps this thread's remarks. Other warnings, and those of other threads, are given again afterwards."""
    thread, remarks, others = threading.get_ident(), [], list[tuple[Any, ...]]()

    def record(message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: Any) -> None:
        if isinstance(message, Remark) and threading.get_ident() == thread:
            remarks.append((message.message, message.location))
        else:
            others.append((message, category, filename, lineno))

    with _recording:
        settings = {"filters": warnings.filters, "showwarning": warnings.showwarning}
        try:
            with forks.undone_in_child(lambda: vars(warnings).update(settings)), warnings.catch_warnings():
                warnings.simplefilter("always")
                warnings.showwarning = record  # type: ignore[assignment]
                yield remarks
        finally:
            for warning in others:
                warnings.warn_explicit(*warning)
