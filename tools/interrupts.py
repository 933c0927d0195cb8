"""Ctrl-C in a command, while Python is not running."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 128 + signal.SIGINT
"""The exit status after it, as a shell would give."""


@contextmanager
def dying_on_interrupt() -> Iterator[None]:
    """Python would raise KeyboardInterrupt only when a kernel returns, and that may take any time."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
