"""Arrays with chosen strides, next to a page that may not be touched."""

import ctypes
import mmap

import numpy as np

LAYOUTS = ("row-major", "column-major", "padded rows", "every other")
_UNWRITTEN = 0x7B


def _strides(shape, layout):
    """In elements."""
    axes = range(len(shape)) if layout == "column-major" else reversed(range(len(shape)))
    strides, step = [0] * len(shape), 2 if layout == "every other" else 1
    for number, axis in enumerate(axes):
        strides[axis] = step
        step *= shape[axis] + 3 * (layout == "padded rows" and number == 0)
    return strides


def guarded_empty(shape, dtype, side="end", layout="row-major"):
    """An array whose "start" or "end" touches a guard page. It holds a value that no result is likely to."""
    strides = [step * dtype.itemsize for step in _strides(shape, layout)]
    last = sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    span = 0 if 0 in shape else last + dtype.itemsize
    page = mmap.PAGESIZE
    room = -(-span // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    memory[:] = _UNWRITTEN
    for guard in (0, page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + guard), page, 0) == 0
    return np.ndarray(shape, dtype, memory, page + (room - span if side == "end" else 0), strides)


def guarded(array, side="end", layout="row-major"):
    copy = guarded_empty(array.shape, array.dtype, side, layout)
    copy[...] = array
    return copy
