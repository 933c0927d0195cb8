"""Gives a calling thread the number of OpenMP threads that `torch.set_num_threads` has chosen.

OpenMP keeps that number for each thread, and PyTorch sets it when a thread first asks. `fast_calls.cpp` does
the same as this module.
"""

import sys
import threading


class _Thread(threading.local):
    has_asked = False


_thread = _Thread()


def follow_torch() -> None:
    if not _thread.has_asked and (ask := getattr(sys.modules.get("torch"), "get_num_threads", None)):
        ask()
        _thread.has_asked = True
