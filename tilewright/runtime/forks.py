"""Lets a process fork while other threads are in Tilewright.

The child has only the thread that forked, so whatever the others held would stay held for ever. Our locks
are made afresh in the child. Python's locks on modules cannot be, so a fork waits for our imports to end.
"""

import _imp
import fcntl

# Its fork handler takes a lock that many imports need. Imported first, it runs after ours has waited.
import logging  # noqa: F401
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType

_LONGEST_WAIT_SECONDS = 60
_locks: "weakref.WeakSet[Lock]" = weakref.WeakSet()
_undo: dict[object, tuple[int, Callable[[], object]]] = {}

no_fork = threading.RLock()
"""A fork waits for it. It is for short steps that import nothing, such as opening a descriptor."""


class Lock:
    """A reentrant lock that is free in a child, unless the thread that forked holds it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def renew(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()


@contextmanager
def undone_in_child(undo: Callable[[], object]) -> Iterator[None]:
    """Calls `undo` in a child that another thread forks meanwhile, where this block will never end."""
    key = object()
    _undo[key] = threading.get_ident(), undo
    try:
        yield
    finally:
        _undo.pop(key, None)


@contextmanager
def file_lock(path: Path, flags: int, wait: bool = True) -> Iterator[int]:
    """Opens `path` and locks it, if the file system can. Without `wait`, may raise BlockingIOError."""
    with ExitStack() as stack:
        with no_fork:
            descriptor = os.open(path, flags, 0o600)
            stack.callback(os.close, descriptor)
            # A child's copy would keep the lock if this process ended first.
            stack.enter_context(undone_in_child(lambda: _disconnect(descriptor)))
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise
        except OSError:
            pass
        try:
            yield descriptor
        finally:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)


def _disconnect(descriptor: int) -> None:
    """The number stays taken, since the abandoned block may yet close it when it is collected."""
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, descriptor, inheritable=False)
    os.close(null)


def _imports_for_us(frame: FrameType | None) -> bool:
    is_import = is_ours = False
    while frame is not None:
        is_import |= frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        is_ours |= str(frame.f_globals.get("__name__")).partition(".")[0] == "tilewright"
        frame = frame.f_back
    return is_import and is_ours


def _before_fork() -> None:
    """Ends with the import lock held, so that no new import starts."""
    me, deadline = threading.get_ident(), time.monotonic() + _LONGEST_WAIT_SECONDS
    while True:
        no_fork.acquire()
        _imp.acquire_lock()
        others = [frame for thread, frame in sys._current_frames().items() if thread != me]
        # The import may itself be waiting for one that this thread is in.
        if not any(map(_imports_for_us, others)) or time.monotonic() > deadline:
            return
        _after_fork()
        time.sleep(0.005)


def _after_fork() -> None:
    # Neither is held if Ctrl-C cut the wait short.
    with suppress(RuntimeError):
        _imp.release_lock()
    with suppress(RuntimeError):
        no_fork.release()


def _in_child() -> None:
    _after_fork()
    for lock in _locks:
        lock.renew()
    for key, (thread, undo) in reversed(list(_undo.items())):
        if thread != threading.get_ident():
            del _undo[key]
            undo()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
