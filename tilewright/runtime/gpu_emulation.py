"""Runs emitted Triton on NumPy arrays, through Triton's interpreter and without PyTorch.

Triton expects `TRITON_INTERPRET` to be set for a whole process. Here its language is patched only while a
call runs, so the same process can compile real kernels, though not at the same time in another thread. The
interpreter's known faults are mended for that time, and every access is checked against the buffers.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import triton
import triton.language as tl
from numpy.lib.array_utils import byte_bounds
from triton.runtime import interpreter
from triton.tools.tensor_descriptor import TensorDescriptor

from tilewright.dtypes import Array, DType
from tilewright.element_types import DTYPE_NAMES, numpy_dtype
from tilewright.emitted import Emitted, Entry
from tilewright.errors import Error
from tilewright.runtime import forks
from tilewright.runtime.emitted_python import check_grid, execute, takes_flags

_LOCK = forks.Lock()
_BUILDER = interpreter.interpreter_builder
_BF16 = numpy_dtype("bf16")
_MISSING = object()


class _Tensor:
    """What launchers use of a `torch.Tensor`."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.shape = array.shape
        self.dtype = array.dtype

    def data_ptr(self) -> int:
        return self.array.ctypes.data

    def element_size(self) -> int:
        return self.array.itemsize

    def stride(self, axis: int) -> int:
        return self.array.strides[axis] // self.array.itemsize

    def reshape(self, shape: Sequence[int]) -> "_Tensor":
        return _Tensor(self.array.reshape(shape))

    def view(self, dtype: DType) -> "_Tensor":
        return _Tensor(self.array.view(dtype))

    def __getitem__(self, indices: tuple[int, ...]) -> Any:
        if not all(0 <= position < size for position, size in zip(indices, self.shape, strict=True)):
            raise Error("an emulated launcher read outside a buffer")
        return self.array[indices]

    def tolist(self) -> Any:
        return self.array.tolist()

    def to(self, device: object) -> "_Tensor":
        return self


def _empty(shape: Sequence[int], dtype: DType, device: object) -> _Tensor:
    try:
        return _Tensor(np.empty(shape, dtype))
    except (MemoryError, ValueError) as error:
        raise Error(f"cannot allocate a result or a temporary buffer: {error}") from None


_TORCH = SimpleNamespace(
    empty=_empty,
    cuda=SimpleNamespace(get_device_capability=lambda device: (9, 0)),
    frombuffer=lambda data, dtype: _Tensor(np.frombuffer(data, dtype)),
    **{dtype.name: dtype for dtype in map(numpy_dtype, DTYPE_NAMES)},
)


def _tensor(data: Any, element: Any, shape: Sequence[int] = ()) -> Any:
    array = np.ascontiguousarray(data, interpreter._get_np_dtype(element)).reshape(shape or (1,))
    return tl.tensor(
        interpreter.TensorHandle(array, element), tl.block_type(element, list(shape)) if shape else element
    )


def _library_function(compute: Callable[..., Any]) -> Callable[..., Any]:
    def function(*arguments: Any) -> Any:
        result = compute(*(argument.handle.data.astype(np.float64) for argument in arguments))
        return _tensor(
            result, arguments[0].dtype, result.shape if any(a.type.is_block() for a in arguments) else ()
        )

    return function


def _round(x: Array) -> Any:
    return np.copysign(np.abs(np.trunc(x)) + (np.abs(x - np.trunc(x)) >= 0.5), x)


_SAME_NAMES = (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan tanh sinh cosh asin acos atan atan2 asinh acosh atanh "
    "cbrt sqrt floor ceil trunc rint copysign fmod"
)
_LIBRARY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAMES.split()},
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "erfc": np.vectorize(math.erfc, otypes=[np.float64]),
    # np.power takes a square root for the exponent 0.5, which differs at -0 and -inf.
    "pow": lambda x, y: np.power(np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x), y),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": _round,
}
_LIBDEVICE = SimpleNamespace(**{name: _library_function(compute) for name, compute in _LIBRARY.items()})


_INSTRUCTIONS: dict[str, Callable[..., Any]] = {
    "ex2.approx.ftz.f32": _library_function(lambda x: np.where(x < -126, 0, np.exp2(x))),
    "tanh.approx.f32": _library_function(np.tanh),
    "mov.b32": lambda: _tensor(0, tl.int32),
    **dict.fromkeys(("griddepcontrol.launch_dependents;", "griddepcontrol.wait;"), lambda: None),
    "add.s32": lambda a, b: a + b,
}


def _assembly(text: str, constraints: str, arguments: Sequence[Any], *options: Any) -> Any:
    return _INSTRUCTIONS[text.split()[0]](*arguments)


def _reduce(blocks: Any, axis: int, combine_fn: Any, **options: Any) -> Any:
    """Merges halves of the block. The interpreter's own merges one element at a time."""
    values = list(blocks) if isinstance(blocks, tuple) else [blocks]
    arrays = [value.handle.data for value in values]
    while (count := arrays[0].shape[axis]) > 1:
        halves = [array.take(range(start, count, 2), axis) for start in (0, 1) for array in arrays]
        merged = combine_fn(*(_tensor(h, v.dtype, h.shape) for h, v in zip(halves, values * 2, strict=True)))
        merged = merged if isinstance(merged, tuple) else (merged,)
        arrays = [np.broadcast_to(value.handle.data, halves[0].shape) for value in merged]
    results = [_tensor(a, v.dtype, a.squeeze(axis).shape) for a, v in zip(arrays, values, strict=True)]
    return tuple(results) if isinstance(blocks, tuple) else results[0]


def _scan(blocks: Any, axis: int, combine_fn: Any) -> Any:
    """Merges by doubling. The interpreter's own merges one element at a time."""
    values = list(blocks) if isinstance(blocks, tuple) else [blocks]
    arrays, distance = [value.handle.data.swapaxes(0, axis) for value in values], 1
    while distance < len(arrays[0]):
        sides = [*(array[:-distance] for array in arrays), *(array[distance:] for array in arrays)]
        # Blocks have a power of two of lanes, so the sides go through `combine_fn` padded to full length.
        whole = [np.resize(side, arrays[0].shape) for side in sides]
        merged = combine_fn(*(_tensor(w, v.dtype, w.shape) for w, v in zip(whole, values * 2, strict=True)))
        arrays = [
            np.concat([array[:distance], np.broadcast_to(new.handle.data, array.shape)[:-distance]])
            for array, new in zip(arrays, merged if isinstance(merged, tuple) else (merged,), strict=True)
        ]
        distance *= 2
    results = [
        _tensor(a.swapaxes(0, axis), v.dtype, v.handle.data.shape)
        for a, v in zip(arrays, values, strict=True)
    ]
    return tuple(results) if isinstance(blocks, tuple) else results[0]


def _atomic(combine: np.ufunc) -> Callable[..., None]:
    """Goes through the checked loads and stores, and knows bf16."""

    def update(pointer: Any, value: Any, mask: Any = None, sem: str = "") -> None:
        old = tl.load(pointer, mask)
        dtype = _BF16 if value.dtype == tl.bfloat16 else old.handle.data.dtype
        acting = True if mask is None else mask.handle.data.astype(np.bool_)
        addresses, values, acting = np.broadcast_arrays(pointer.handle.data, value.handle.data, acting)
        _, firsts, slots = np.unique(addresses[acting], return_index=True, return_inverse=True)
        elements = old.handle.data.view(dtype)
        combined = elements[acting][firsts]
        combine.at(combined, slots, values[acting].view(dtype))
        elements[acting] = combined[slots]
        tl.store(pointer, old, mask)

    return update


_ATOMICS = {
    "atomic_add": _atomic(np.add),
    "atomic_max": _atomic(np.maximum),
    "atomic_min": _atomic(np.minimum),
    "atomic_and": _atomic(np.bitwise_and),
    "atomic_or": _atomic(np.bitwise_or),
    "atomic_xor": _atomic(np.bitwise_xor),
}


def _range(*bounds: Any, **options: Any) -> Iterator[Any]:
    """Counts in tensors, as compiled code does, and not in Python integers."""
    wide = any(getattr(bound, "dtype", None) == tl.int64 for bound in bounds)
    numbers = (bound.handle.data.item() if isinstance(bound, tl.tensor) else bound for bound in bounds)
    return (_tensor(number, tl.int64 if wide else tl.int32) for number in range(*numbers))


def _cast(value: Any, type_: Any) -> Any:
    data = value.data.view(_BF16).astype(np.float32) if value.dtype.scalar == tl.bfloat16 else value.data
    if type_.scalar == tl.bfloat16:
        return interpreter.TensorHandle(data.astype(np.float32).astype(_BF16).view(np.uint16), tl.bfloat16)
    return interpreter.TensorHandle(data.astype(interpreter._get_np_dtype(type_)), type_.scalar)


def _fma(x: Any, y: Any, z: Any) -> Any:
    wide = np.longdouble if z.data.dtype == np.float64 else np.float64
    return interpreter.TensorHandle(
        (x.data.astype(wide) * y.data + z.data).astype(z.data.dtype), z.dtype.scalar
    )


def _dot(left: Any, right: Any, total: Any, *options: Any) -> Any:
    """The interpreter's own multiplies the bit patterns of bf16."""
    first, second = (_cast(operand, total.dtype).data for operand in (left, right))
    return interpreter.TensorHandle(total.data + first @ second, total.dtype.scalar)


def _binary(compute: Callable[[Array, Array], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: interpreter.TensorHandle(compute(a.data, b.data), a.dtype.scalar)


def _extremum(pick: Callable[[Array, Array], Any], negative_wins: bool) -> Callable[[Any, Any], Any]:
    """A GPU orders -0 before +0, and NumPy does not."""
    return _binary(lambda a, b: np.where(a == b, np.where(np.signbit(a) == negative_wins, a, b), pick(a, b)))


def _binary_op(left: Any, right: Any, compute: Any) -> Any:
    """A comparison keeps its operands' type in the interpreter, which shows once it is broadcast."""
    result = type(_BUILDER).binary_op(_BUILDER, left, right, compute)
    return interpreter.TensorHandle(result.data, tl.int1) if result.data.dtype == np.bool_ else result


_BUILDER_FIXES = {
    "binary_op": _binary_op,
    "cast_impl": _cast,
    "create_fp_to_fp": lambda value, type_, rounding: _cast(value, type_),
    "create_dot": _dot,
    "create_fma": _fma,
    "create_maximumf": _extremum(np.maximum, False),
    "create_maxnumf": _extremum(np.fmax, False),
    "create_minimumf": _extremum(np.minimum, True),
    "create_minnumf": _extremum(np.fmin, True),
}


@contextmanager
def _patched(target: object, **values: object) -> Iterator[None]:
    saved = {name: vars(target).get(name, _MISSING) for name in values}
    try:
        for name, value in values.items():
            setattr(target, name, value)
        yield
    finally:
        for name, value in saved.items():
            delattr(target, name) if value is _MISSING else setattr(target, name, value)


@contextmanager
def _interpreting() -> Iterator[None]:
    with _LOCK, ExitStack() as stack, forks.undone_in_child(stack.close), np.errstate(all="ignore"):
        # The interpreter patches the language modules that it finds among a function's globals.
        for module in (tl, tl.core):
            stack.callback(interpreter._patch_lang(SimpleNamespace(__globals__={"tl": module})).restore)
        stack.enter_context(_patched(tl, reduce=_reduce, range=_range, inline_asm_elementwise=_assembly))
        stack.enter_context(_patched(tl, associative_scan=_scan, **_ATOMICS))
        stack.enter_context(_patched(tl.core, reduce=_reduce))
        stack.enter_context(_patched(_BUILDER, **_BUILDER_FIXES))
        stack.enter_context(_patched(triton.JITFunction, __call__=lambda self, *a, **k: self.fn(*a, **k)))
        yield


def _checked(access: Callable[..., Any], mask_position: int, arrays: Sequence[Array]) -> Callable[..., Any]:
    spans = [byte_bounds(array) for array in arrays if array.size]

    def checked(*arguments: Any) -> Any:
        for handle in arguments[:3]:
            if isinstance(handle, interpreter.TensorHandle):
                # Triton 3.6 reads broadcast arrays as if they were dense.
                handle.data = np.ascontiguousarray(handle.data)
        addresses = arguments[0].data[arguments[mask_position].data.astype(np.bool_)]
        if addresses.size:
            first, last = int(addresses.min()), int(addresses.max())
            if not any(low <= first and last < high for low, high in spans):
                raise Error("an emulated kernel made an access outside its buffers")
        return access(*arguments)

    return checked


class _Descriptor(TensorDescriptor):  # type: ignore[misc]
    """Triton's own checks, and then accesses through the checked loads and stores."""

    def _lanes(self, coordinates: Sequence[Any]) -> tuple[Any, Any]:
        starts = [c.handle.data.item() if isinstance(c, tl.tensor) else c for c in coordinates]
        width, box = self.base.dtype.itemsize, self.block_shape
        if starts[-1] * width % 16:
            raise Error("an emulated kernel moved a box that starts off a 16-byte boundary")
        positions = [start + lanes for start, lanes in zip(starts, np.indices(box), strict=True)]
        inside = [(p >= 0) & (p < size) for p, size in zip(positions, self.shape, strict=True)]
        offsets = sum(p * stride for p, stride in zip(positions, self.strides, strict=True))
        pointer = tl.pointer_type(getattr(tl, self.base.dtype.name))
        addresses = _tensor(self.base.data_ptr() + offsets * width, pointer, box)
        return addresses, _tensor(np.logical_and.reduce(inside), tl.int1, box)

    def load(self, coordinates: Sequence[Any]) -> Any:
        addresses, inside = self._lanes(coordinates)
        return tl.load(addresses, inside, _tensor(0, addresses.dtype.element_ty))

    def store(self, coordinates: Sequence[Any], value: Any) -> None:
        if self.shape[-1] * self.base.dtype.itemsize % 16:
            raise Error("an emulated kernel stored rows that end off a 16-byte boundary")
        addresses, inside = self._lanes(coordinates)
        tl.store(addresses, value, inside)


def _arrays_of(arguments: Sequence[Any]) -> list[Array]:
    bases = (getattr(argument, "base", argument) for argument in arguments)
    tensors = (getattr(base, "buffer", base) for base in bases)
    return [tensor.array for tensor in tensors if isinstance(tensor, _Tensor)]


def _kernel_argument(value: _Tensor | _Descriptor | int) -> Any:
    if isinstance(value, _Descriptor):
        return value
    if not isinstance(value, _Tensor):
        return _tensor(value, tl.int64)
    dtype = value.array.dtype
    pointer = tl.pointer_type(tl.int1 if dtype == np.bool_ else getattr(tl, dtype.name))
    return _tensor(value.data_ptr(), pointer)


class _Jit:
    """Stands in for `triton.jit`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __getitem__(self, grid: tuple[int]) -> Callable[..., None]:
        check_grid(grid)

        def launch(*arguments: _Tensor | int, **named: Any) -> None:
            names = inspect.signature(self._function).parameters
            sizes = {name: value for name, value in named.items() if name in names}
            arrays = _arrays_of(arguments)
            values = [_kernel_argument(argument) for argument in arguments]
            load = _checked(_BUILDER.create_masked_load, 1, arrays)
            store = _checked(_BUILDER.create_masked_store, 2, arrays)
            _BUILDER.set_grid_dim(grid[0], 1, 1)
            with _patched(_BUILDER, create_masked_load=load, create_masked_store=store):
                for program in range(grid[0]):
                    _BUILDER.set_grid_idx(program, 0, 0)
                    self._function(*values, **sizes)

        return launch


def _on_tensors(routine: Callable[..., Any]) -> Callable[..., list[_Tensor]]:
    return lambda *operands: list(map(_Tensor, routine(*(getattr(x, "array", x) for x in operands))))


class EmulatedProgram:
    def __init__(self, emitted: Emitted, entry: Entry, path: Path) -> None:
        stand_ins = {
            "torch": _TORCH,
            "triton": SimpleNamespace(jit=_Jit, OutOfResources=triton.OutOfResources),
            "triton.tools": SimpleNamespace(tensor_descriptor=SimpleNamespace(TensorDescriptor=_Descriptor)),
            "triton.language.extra": SimpleNamespace(libdevice=_LIBDEVICE),
        }
        scope = execute(emitted, path, stand_ins)
        self._launcher = scope[entry.symbol]
        self._check_failed = scope.get("CheckFailed", ())
        self._failures = emitted.failures

    def __call__(
        self, *arguments: Array | int, routines: Sequence[Callable[..., Any]] = ()
    ) -> tuple[Array, ...]:
        flags = np.zeros(len(self._failures), np.int8)
        options = {"failed": _Tensor(flags)} if takes_flags(self._launcher) else {}
        tensors = [
            _Tensor(argument) if isinstance(argument, np.ndarray) else argument for argument in arguments
        ]
        operands = [tensors, list(map(_on_tensors, routines))] if routines else tensors
        try:
            with _interpreting():
                results = self._launcher(*operands, device="cpu", **options)
        except self._check_failed as failure:
            flags[failure.check] = 1
        if flags.any():
            raise self._failures[int(flags.argmax())].error()
        return tuple(result.array for result in results)
