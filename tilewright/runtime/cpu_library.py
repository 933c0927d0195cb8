"""The table through which emitted C++ calls a library, and the arrays that its Python routines see."""

import ctypes
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tilewright.element_types import numpy_dtype
from tilewright.emitted import ALLOCATE, FREE, LibraryCall, Operand
from tilewright.errors import Error
from tilewright.runtime.arrays import ArrayKind
from tilewright.runtime.callbacks import address_of, callback
from tilewright.runtime.layouts import row_major, span_of
from tilewright.runtime.library import Library, function_for, python_routine
from tilewright.runtime.toolchain import build

_PREFIX = "routine_"
"""Without it, a routine called `sin` would be found in the C library."""
_Release = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)


class _Owner(ctypes.Structure):
    """What keeps a buffer's memory alive, and the function that lets go of it."""

    _fields_ = (("object", ctypes.c_void_p), ("release", ctypes.c_void_p))


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("owner", ctypes.POINTER(_Owner)))


class _Memory:
    """Raw bytes, in the form in which NumPy can view them."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, False),
        }


class RoutineTable:
    def __init__(self, library: Library | None, calls: Sequence[LibraryCall]) -> None:
        self._library, self._calls = library, calls
        self._native = _native_routines(library.cpp, calls) if library is not None and library.cpp else {}
        in_python = [call for call in calls if call.routine not in (FREE, *self._native)]
        for call in in_python:
            if call.routine != ALLOCATE:
                function_for(library, call)
        self.calls_python = bool(in_python)
        self._tables: dict[bool, Any] = {}

    def address(self, frees_arguments: bool) -> int:
        if frees_arguments not in self._tables:
            known = self._native | ({} if frees_arguments else {FREE: 0})
            entries = [known[c.routine] if c.routine in known else callback("routine") for c in self._calls]
            self._tables.setdefault(frees_arguments, (ctypes.c_void_p * len(entries))(*entries))
        return ctypes.addressof(self._tables[frees_arguments])

    def server(self, kind: ArrayKind) -> Callable[[list[Any], int, int, int], None]:
        """What runs a Python routine. Its list holds the entry's arguments and then its new results."""
        routine_for = functools.cache(lambda number: python_routine(self._library, self._calls[number], kind))

        def serve(known: list[Any], number: int, buffers: int, sizes: int) -> None:
            call = self._calls[number]
            if call.routine == FREE:
                known[call.arguments[0].place or 0] = None
                return
            words, fields = _items(ctypes.c_int64, sizes), _items(_Buffer, buffers)
            operands, unfilled = [], []
            for operand in (*call.arguments, *call.outs):
                if operand.spec.shape is None:
                    operands.append(next(words))
                    continue
                shape, strides = (_completed(x, words) for x in (operand.spec.shape, operand.spec.strides))
                buffer = next(fields)
                if operand.is_asked_for:
                    operands.append(shape)
                    unfilled.append(buffer)
                elif operand.place is None:
                    operands.append(_array_in(buffer, operand, kind, shape, strides or row_major(shape)))
                else:
                    operands.append(kind.viewed(known[operand.place], operand.spec.dtype))
            for buffer, array in zip(unfilled, routine_for(number)(*operands), strict=True):
                buffer.data = kind.address(array)
                _hold(buffer.owner.contents, array)

        return serve


def _native_routines(source: str, calls: Sequence[LibraryCall]) -> dict[str, int]:
    try:
        loaded = ctypes.CDLL(str(build(source, "scalar")))
    except OSError as error:
        raise Error(f"cannot load the library's C++: {error}") from None
    found = {call.routine: getattr(loaded, f"{_PREFIX}{call.routine}", None) for call in calls}
    return {name: address_of(function) for name, function in found.items() if function is not None}


def _items(type_: Any, address: int) -> Iterator[Any]:
    return map(ctypes.cast(address, ctypes.POINTER(type_)).__getitem__, itertools.count())


def _completed(extents: Sequence[int | None] | None, words: Iterator[int]) -> tuple[int, ...]:
    return tuple([next(words) if extent is None else extent for extent in extents or ()])


def _array_in(
    buffer: Any, operand: Operand, kind: ArrayKind, shape: Sequence[int], strides: Sequence[int]
) -> Any:
    owner = buffer.owner.contents if buffer.owner else None
    if owner is not None and owner.release == callback("release"):
        return ctypes.cast(owner.object, ctypes.py_object).value
    if 0 in shape:
        return kind.allocator(tuple(shape), operand.spec.dtype)()
    dtype = numpy_dtype(operand.spec.dtype)
    steps = [stride * dtype.itemsize for stride in strides]
    memory = _Memory(buffer.data, span_of(shape, strides) * dtype.itemsize)
    array = kind.from_numpy(np.ndarray(shape, dtype, np.asarray(memory), 0, steps))
    if owner is not None and owner.release:
        # A routine in C++ gave it. From now on it lasts as long as the array, which Python may keep.
        weakref.finalize(memory, _Release(owner.release), owner.object).atexit = False
        _hold(owner, array)
    return array


def _hold(owner: Any, array: Any) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(array))
    owner.object, owner.release = id(array), callback("release")
