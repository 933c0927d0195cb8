"""How much of a GPU the schedules take, from its facts."""

from tilewright.targets.gpu import ANY_GPU, LEAST_SHARED_BYTES, REGISTERS, Gpu

REGISTER_ROW = REGISTERS // 4
"""The longest row that a program keeps in registers."""
BLOCK_BYTES = LEAST_SHARED_BYTES
"""Triton may move a whole block between threads through shared memory, on whichever card runs it."""


def wave(gpu: Gpu) -> int:
    """About as many programs as give each multiprocessor one. Grids tend to be multiples of 8."""
    return gpu.multiprocessors // 8 * 8 or gpu.multiprocessors


def staged_bytes(gpu: Gpu) -> int:
    """For the loads in flight. It is never more than any card allows, so a program may move to another."""
    return min(gpu.shared_bytes, ANY_GPU.shared_bytes)
