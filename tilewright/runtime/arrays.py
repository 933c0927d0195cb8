"""The two kinds of array that programs take and return: NumPy's and PyTorch's."""

import ctypes
import functools
import math
import platform
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from tilewright.element_types import BEYOND_NUMPY, DTYPE_NAMES, numpy_dtype
from tilewright.runtime.layouts import row_major, span_of
from tilewright.targets.cpu import CACHE_LINE

_SMALLEST_ALIGNED_BYTES = 1 << 14
_LARGEST_REUSED_BYTES = 32 << 20
"""From this size on, glibc asks the system for new memory at each allocation."""
_HUGE_PAGE = 2 << 20
_MADV_HUGEPAGE = 14
_READS_ANYWHERE = platform.machine().lower() in ("x86_64", "amd64", "aarch64", "arm64")
"""Whether the CPU loads from any address. Weights that are mapped from a file often lie at odd ones."""


def is_tensor(value: object) -> bool:
    """Whether `value` is a torch tensor. There can be none unless someone else has imported torch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def has_masked_elements(value: object) -> bool:
    """For NumPy's masked arrays, and the subclasses of other libraries that have a `mask` as they do."""
    is_subclass = type(value) is not np.ndarray and isinstance(value, np.ndarray)
    mask = getattr(value, "mask", None) if is_subclass else None
    return isinstance(mask, np.ndarray | np.bool_) and mask.dtype == np.bool_ and bool(mask.any())


def has_tangent(tensor: Any) -> bool:
    """Whether forward-mode autograd is following this torch tensor."""
    forward_ad = sys.modules["torch.autograd.forward_ad"]
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


class ArrayKind(Protocol):
    address: Callable[[Any], int]

    def is_profiled(self) -> bool:
        """Whether the profiler of their library is recording."""

    def holds(self, value: object) -> bool: ...

    def is_row_major(self, value: Any, shape: tuple[int, ...], element: str) -> bool:
        """Whether it is such an array, and a kernel can read it where it lies."""

    def shares_memory(self, array: Any, others: Sequence[object]) -> bool: ...

    def dtype_name(self, array: Any) -> str: ...

    def strides(self, array: Any) -> tuple[int, ...] | None:
        """In elements, or `None` if a kernel cannot read the array where it lies."""

    def byte_strides(self, array: Any) -> tuple[int, ...]: ...

    def is_writable(self, array: Any) -> bool: ...

    def note_writes(self, arrays: Sequence[Any]) -> None:
        """Tells their library that the contents change."""

    def assign(self, target: Any, source: Any) -> None: ...

    def allocator(self, shape: tuple[int, ...], element: str) -> Callable[[], Any]:
        """Makes new row-major arrays."""

    def copy(self, array: Any, element: str, strides: Sequence[int]) -> Any:
        """An aligned copy in native byte order, with `strides` that do not overlap."""

    def to_numpy(self, array: Any) -> NDArray[Any]: ...

    def from_numpy(self, array: NDArray[Any]) -> Any: ...

    def viewed(self, array: Any, element: str) -> Any:
        """The same memory, as elements of this type."""


def _numpy_address_reader() -> Callable[[Any], int]:
    # `array.ctypes.data` costs more than a small kernel. In NumPy's C ABI the pointer is the first field.
    read, header, probe = ctypes.c_size_t.from_address, object.__basicsize__, np.empty(1)
    if sys.implementation.name == "cpython" and read(id(probe) + header).value == probe.ctypes.data:
        return lambda array: read(id(array) + header).value
    return lambda array: array.ctypes.data


class NumPyKind:
    def __init__(self) -> None:
        self.address = _numpy_address_reader()

    def is_profiled(self) -> bool:
        return False

    def holds(self, value: object) -> bool:
        return isinstance(value, np.ndarray)

    def is_row_major(self, value: Any, shape: tuple[int, ...], element: str) -> bool:
        is_alike = type(value) is np.ndarray and (value.shape, value.dtype) == (shape, numpy_dtype(element))
        return is_alike and bool(value.flags.carray)

    def shares_memory(self, array: NDArray[Any], others: Sequence[object]) -> bool:
        return any(isinstance(other, np.ndarray) and np.may_share_memory(array, other) for other in others)

    def dtype_name(self, array: NDArray[Any]) -> str:
        return array.dtype.name

    def strides(self, array: NDArray[Any]) -> tuple[int, ...] | None:
        steps = [0 if size == 1 else step for size, step in zip(array.shape, array.strides, strict=True)]
        usable = all(step >= 0 and step % array.itemsize == 0 for step in steps)
        if usable and array.dtype.isnative and (array.flags.aligned or _READS_ANYWHERE):
            return tuple(step // array.itemsize for step in steps)
        return None

    def byte_strides(self, array: NDArray[Any]) -> tuple[int, ...]:
        return array.strides

    def is_writable(self, array: NDArray[Any]) -> bool:
        return array.flags.writeable

    def note_writes(self, arrays: Sequence[NDArray[Any]]) -> None:
        """NumPy keeps no count."""

    def assign(self, target: NDArray[Any], source: NDArray[Any]) -> None:
        target[...] = source

    def allocator(self, shape: tuple[int, ...], element: str) -> Callable[[], NDArray[Any]]:
        dtype, address = numpy_dtype(element), self.address
        size = math.prod(shape) * dtype.itemsize
        if size < _SMALLEST_ALIGNED_BYTES:
            return functools.partial(np.empty, shape, dtype)

        def allocate_aligned() -> NDArray[Any]:
            memory = np.empty(size + CACHE_LINE, np.uint8)
            return np.ndarray(shape, dtype, memory, -address(memory) % CACHE_LINE)

        return allocate_aligned

    def copy(self, array: NDArray[Any], element: str, strides: Sequence[int]) -> NDArray[Any]:
        dtype = numpy_dtype(element)
        steps = [stride * dtype.itemsize for stride in strides]
        memory = np.empty(max(1, span_of(array.shape, strides)) * dtype.itemsize, np.uint8)
        result: NDArray[Any] = np.ndarray(array.shape, dtype, memory, 0, steps)
        result[...] = array
        return result

    def to_numpy(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(array)

    def from_numpy(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def viewed(self, array: NDArray[Any], element: str) -> NDArray[Any]:
        return array if array.dtype == (dtype := numpy_dtype(element)) else array.view(dtype)


NUMPY = NumPyKind()


def _on_huge_pages(tensor: Any) -> Any:
    """Faults on small pages would take longer than most kernels. NumPy gives this advice by itself."""
    skipped = -tensor.data_ptr() % _HUGE_PAGE
    length = (tensor.nbytes - skipped) // _HUGE_PAGE * _HUGE_PAGE
    ctypes.CDLL(None).madvise(
        ctypes.c_void_p(tensor.data_ptr() + skipped), ctypes.c_size_t(length), _MADV_HUGEPAGE
    )
    return tensor


class TorchKind:
    """Tensors on one device."""

    def __init__(self, device: Any) -> None:
        import torch

        self.torch, self._profiler = torch, torch.autograd.profiler
        self._device = torch.device(device)
        self.address: Callable[[Any], int] = torch.Tensor.data_ptr

    def c_interface(self) -> tuple[type, type, object, dict[str, Any]]:
        """The plain tensor classes, DLPack's functions that read them, and the state of forward mode."""
        torch = self.torch
        exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        return torch.Tensor, torch.nn.Parameter, exchange, vars(torch.autograd.forward_ad)

    def is_profiled(self) -> bool:
        return self._profiler._is_profiler_enabled is True

    def holds(self, value: Any) -> bool:
        return isinstance(value, self.torch.Tensor) and value.device.type == self._device.type

    def is_row_major(self, value: Any, shape: tuple[int, ...], element: str) -> bool:
        return bool(
            type(value) is self.torch.Tensor
            and value.shape == shape
            and value.dtype is getattr(self.torch, DTYPE_NAMES[element])
            and value.device == self._device
            and value.is_contiguous()
            and not value.is_neg()
            and (value.is_cpu or value.data_ptr() % value.itemsize == 0)
        )

    def shares_memory(self, array: Any, others: Sequence[object]) -> bool:
        is_alias = self.torch._C._is_alias_of
        return any([is_alias(array, other) for other in others if type(other) not in (int, tuple)])

    def dtype_name(self, array: Any) -> str:
        return str(array.dtype).removeprefix("torch.")

    def strides(self, array: Any) -> tuple[int, ...] | None:
        is_reachable = array.data_ptr() % array.itemsize == 0 or (array.is_cpu and _READS_ANYWHERE)
        return tuple(array.stride()) if is_reachable and not array.is_neg() else None

    def byte_strides(self, array: Any) -> tuple[int, ...]:
        return tuple(stride * array.itemsize for stride in array.stride())

    def is_writable(self, array: Any) -> bool:
        return True

    def note_writes(self, arrays: Sequence[Any]) -> None:
        """A backward pass that saved one of them then fails, and does not use the new contents."""
        self.torch.autograd.graph.increment_version(arrays)

    def assign(self, target: Any, source: Any) -> None:
        with self.torch.inference_mode():
            target.copy_(source)

    def allocator(self, shape: tuple[int, ...], element: str) -> Callable[[], Any]:
        dtype = getattr(self.torch, DTYPE_NAMES[element])
        # Inductor's allocator skips PyTorch's dispatcher.
        direct = getattr(self.torch._C._dynamo.guards, "_empty_strided_cpu", None)
        if direct is None or self._device.type != "cpu":
            return functools.partial(self.torch.empty, size=shape, dtype=dtype, device=self._device)
        allocate = functools.partial(direct, shape, row_major(shape), dtype)
        is_mapped_afresh = math.prod(shape) * dtype.itemsize >= _LARGEST_REUSED_BYTES
        return (
            (lambda: _on_huge_pages(allocate())) if is_mapped_afresh and sys.platform == "linux" else allocate
        )

    def copy(self, array: Any, element: str, strides: Sequence[int]) -> Any:
        result = self.torch.empty_strided(array.shape, strides, dtype=array.dtype, device=self._device)
        return result.copy_(array.detach())

    def to_numpy(self, array: Any) -> NDArray[Any]:
        host = array.detach().cpu()
        if (element := BEYOND_NUMPY.get(self.dtype_name(host))) is None:
            return cast(NDArray[Any], host.numpy())
        bits: NDArray[Any] = self.viewed(host, f"i{8 * host.itemsize}").numpy()
        return bits.view(numpy_dtype(element))

    def from_numpy(self, array: NDArray[Any]) -> Any:
        if (element := BEYOND_NUMPY.get(array.dtype.name)) is None:
            return self.torch.from_numpy(array).to(self._device)
        return self.viewed(self.torch.from_numpy(array.view(f"i{array.itemsize}")), element).to(self._device)

    def viewed(self, array: Any, element: str) -> Any:
        dtype = getattr(self.torch, DTYPE_NAMES[element])
        return array if array.dtype is dtype else array.view(dtype)
