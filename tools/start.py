"""Starts opt-tool as a process of its own, which is short and so can skip some work of a long one."""

import gc
import os

_ALLOCATIONS_PER_COLLECTION = 2_000_000


def opt_tool() -> int:
    # NumPy's BLAS would start a thread for each core, and they spin for longer than a small file takes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Nearly all that is allocated is IR or a class, and stays alive.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    from tilewright.tools.opt_tool import main

    status = main()
    gc.freeze()  # Spares the collections at exit.
    return status
