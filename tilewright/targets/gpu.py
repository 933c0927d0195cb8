"""What every supported GPU offers."""

WARP_THREADS = 32
VECTOR_BYTES = 16
"""The widest access that one thread can make."""
REGISTER_ROW = 16384
"""The longest row that a program keeps in registers."""
SHARED_BYTES = 99 * 1024
"""The least shared memory that a program has on a GPU which can load ahead, as on sm_86 and sm_89."""
BLOCK_BYTES = 64 * 1024
"""Triton may move a whole block between threads through shared memory, of which sm_75 has this much."""
