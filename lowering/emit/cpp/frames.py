"""Where one C++ function keeps its buffers of static size, so that it runs in a thread with a small stack."""

from tilewright.lowering.emit.cpp.code import Code
from tilewright.lowering.emit.cpp.library import Library

# An entry and the kernel that it calls take 64 KiB at most, of the 128 KiB that musl gives a thread.
_SMALL_BUFFER, _STACK_FOR_SMALL = 2 << 10, 8 << 10
_STACK_OF_ENTRY, _STACK_OF_KERNEL = 8 << 10, 40 << 10
# An entry's larger buffers are allocated where they are declared, and a kernel's once they fill the block.
_LARGEST_OF_ENTRY, _LARGEST_SCRATCH = 64 << 10, 1 << 20
_ALIGNMENT = 64


class Frame:
    """Small buffers have stack of their own, since the compiler may keep them in registers."""

    def __init__(self, code: Code, library: Library, is_kernel: bool) -> None:
        self._code, self._library = code, library
        self._room_for_small = _STACK_FOR_SMALL
        self._room = _STACK_OF_KERNEL if is_kernel else _STACK_OF_ENTRY
        self._largest = _LARGEST_SCRATCH if is_kernel else _LARGEST_OF_ENTRY
        self._scratch = 0

    def take_stack(self, size: int) -> bool:
        size = _aligned(size)
        if size <= min(_SMALL_BUFFER, self._room_for_small):
            self._room_for_small -= size
        elif size <= self._room:
            self._room -= size
        else:
            return False
        return True

    def take_scratch(self, size: int) -> str | None:
        """An address in the one block that the function allocates as it starts, outside all loops."""
        if size > self._largest or self._scratch + size > _LARGEST_SCRATCH:
            return None
        offset = self._scratch
        self._scratch += _aligned(size)
        self._code.prologue = [
            f"const {self._library.use('Scratch')} scratch({self._scratch});",
            "if (!scratch.memory) return -1;",
        ]
        return f"scratch.at({offset})"


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
