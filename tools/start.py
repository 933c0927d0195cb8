"""Starts opt-tool as a process of its own, which is short and so can skip some work of a long one."""

import gc
import os
import sys

_ALLOCATIONS_PER_COLLECTION = 2_000_000


def opt_tool() -> int:
    # NumPy's BLAS would start a thread for each core, and they spin for longer than a small file takes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Nearly all that is allocated is IR or a class, and stays alive.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    from tilewright.tools.opt_tool import main

    status = main()
    if "triton" not in sys.modules:  # Its bindings would report what is left as leaks.
        gc.freeze()  # Spares the collections at exit.
    return status
