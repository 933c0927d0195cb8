"""Runs an emitted Triton launcher while JAX traces, so that each launch is one `jax_triton.triton_call`.

The launcher still computes the sizes, picks the configuration and orders the arguments. It runs on
stand-ins for PyTorch's tensors, each of which holds the latest JAX value of one buffer.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilewright.dtypes import DType
from tilewright.element_types import DTYPE_NAMES, numpy_dtype
from tilewright.emitted import Emitted, Entry
from tilewright.errors import Error
from tilewright.runtime import cache, emitted_python
from tilewright.runtime.gpu_devices import check_jax_device
from tilewright.runtime.jax_calls import JaxFunction, is_jax_array
from tilewright.runtime.layouts import row_major
from tilewright.runtime.packages import require

_OPTIONS = ("num_warps", "num_stages", "num_ctas", "enable_fp_fusion")
"""The launch options that `triton_call` knows. It would take any other for a block size."""


def _import_jax_triton() -> Any:
    # Importing it empties this variable, after which Triton cannot compile kernels for PyTorch.
    name = "TRITON_CACHE_DIR"
    saved = os.environ.get(name)
    try:
        jax_triton = require("jax_triton", "jax", "calling Triton from JAX")
    finally:
        os.environ.pop(name, None)
        os.environ.update({} if saved is None else {name: saved})
    if tuple(jax_triton.__version_info__[:2]) != (0, 3):
        raise Error(f"expected jax-triton 0.3, found {jax_triton.__version__}; install tilewright[jax]")
    return jax_triton


class _Buffer:
    """What launchers use of a `torch.Tensor`. `value` is `None` until something has been written."""

    def __init__(self, shape: Sequence[int], dtype: DType, value: Any = None) -> None:
        self.shape, self.dtype, self.value = tuple(shape), dtype, value

    @classmethod
    def holding(cls, value: Any) -> "_Buffer":
        return cls(value.shape, value.dtype, value)

    def stride(self, axis: int) -> int:
        return row_major(self.shape)[axis]

    def reshape(self, shape: Sequence[int]) -> "_Buffer":
        return _Buffer.holding(self.value.reshape(shape))

    def view(self, dtype: DType) -> "_Buffer":
        return _Buffer.holding(self.array().view(dtype))

    def to(self, device: object) -> "_Buffer":
        return self

    def array(self) -> Any:
        import jax.numpy as jnp

        return jnp.zeros(self.shape, self.dtype) if self.value is None else jnp.asarray(self.value)

    def memory(self) -> "_Buffer":
        """Itself, or one spare element if it has none: XLA gives an empty array no address."""
        return _Buffer((1,), self.dtype) if 0 in self.shape else self


_TORCH = SimpleNamespace(
    empty=lambda shape, dtype, device: _Buffer(shape, dtype),
    frombuffer=lambda data, dtype: _Buffer.holding(np.frombuffer(data, dtype)),
    **{dtype.name: dtype for dtype in map(numpy_dtype, DTYPE_NAMES)},
)


def _is_output(parameter: str) -> bool:
    return parameter.startswith("out") or parameter == "failed"


class _Kernel:
    """Stands in for a kernel, and launches it through an entry point that is made from its signature.

    `triton_call` types a size by its value, whatever the annotation says, and turns 1 into a Python
    number. It also passes a buffer that is updated in place twice. The entry point takes sizes as
    constants, gives them their 64-bit type, and drops the second pointer.
    """

    def __init__(self, name: str, scope: dict[str, Any], triton_call: Callable[..., Any]) -> None:
        self._name, self._scope, self._triton_call = name, scope, triton_call
        self._function = scope[name]
        self._entry_points: dict[str, Any] = {}

    def __getitem__(self, grid: tuple[int]) -> Callable[..., None]:
        emitted_python.check_grid(grid)
        return lambda *arguments, **named: self._launch(grid, arguments, named)

    def _launch(self, grid: tuple[int], arguments: Sequence[Any], named: dict[str, Any]) -> None:
        names = self._function.arg_names
        given = dict(zip(names, arguments, strict=False))
        buffers = {name: value.memory() for name, value in given.items() if isinstance(value, _Buffer)}
        sizes = {name: int(value) for name, value in given.items() if name not in buffers}
        constants = sizes | {name: named[name] for name in names[len(arguments) :]}
        inputs = [name for name in buffers if not _is_output(name)]
        outputs = [name for name in buffers if _is_output(name)]
        updated = [name for name in outputs if buffers[name].value is not None]
        parameters = [*inputs, *(f"old_{name}" for name in updated), *outputs]
        parameters += [f"{name}: tl.constexpr" for name in constants]
        passed = [f"tl.full((), {name}, tl.int64)" if name in sizes else name for name in names]
        results = self._triton_call(
            *(buffers[name].array() for name in (*inputs, *updated)),
            kernel=self._entry_point(parameters, passed),
            out_shape=[buffers[name] for name in outputs],
            grid=grid,
            name=self._name,
            input_output_aliases={len(inputs) + n: outputs.index(name) for n, name in enumerate(updated)},
            **{option: named[option] for option in _OPTIONS if option in named},
            **constants,
        )
        for name, result in zip(outputs, results, strict=True):
            buffers[name].value = result

    def _entry_point(self, parameters: Sequence[str], passed: Sequence[str]) -> Any:
        name = f"{self._name}_from_jax"
        text = f"@triton.jit\ndef {name}({', '.join(parameters)}):\n    kernel({', '.join(passed)})\n"
        if text not in self._entry_points:
            scope = {key: self._scope[key] for key in ("__name__", "triton", "tl")}
            scope["kernel"] = self._function
            exec(compile(text, str(cache.file_holding(text.encode(), ".py")), "exec"), scope)
            self._entry_points[text] = scope[name]
        return self._entry_points[text]


class _TracedLauncher:
    """The launcher of `entry`, as a function that JAX can trace. `path` holds the source."""

    def __init__(self, emitted: Emitted, entry: Entry, path: Path) -> None:
        if emitted.host_reads:
            advice = "call it with PyTorch tensors, or choose the target pallas"
            raise emitted.host_reads[0].error(f", which jax-triton cannot trace: {advice}")
        triton_call = _import_jax_triton().triton_call
        if (device := require("jax", "jax", "calling Triton from JAX").devices()[0]).platform == "gpu":
            check_jax_device(emitted, device)
        scope = emitted_python.execute(emitted, path, {"torch": _TORCH})
        for name in emitted_python.kernel_names(scope, entry):
            scope[name] = _Kernel(name, scope, triton_call)
        # A source that is already lowered may hold kernels with descriptors, each beside one with pointers.
        scope["has_tma"] = lambda device: False
        self.__name__ = entry.symbol
        self._launcher = scope[entry.symbol]
        self._check_failed = scope.get("CheckFailed", ())
        self._failures = emitted.failures

    def __call__(self, *arguments: Any) -> tuple[list[Any], Any]:
        flags = _Buffer.holding(np.zeros(len(self._failures), np.int8))
        options = {"failed": flags} if emitted_python.takes_flags(self._launcher) else {}
        buffers = [_Buffer.holding(value) if is_jax_array(value) else value for value in arguments]
        try:
            results = self._launcher(*buffers, **options)
        except self._check_failed as failure:
            raise self._failures[failure.check].error() from None
        return [result.array() for result in results], flags.array() if options else None


class TritonFunction(JaxFunction):
    """`entry` as a function of JAX arrays. Temporaries may be 64-bit even if its arguments are not."""

    def __init__(self, emitted: Emitted, entry: Entry, path: Path, checks: bool) -> None:
        super().__init__(entry, emitted, _TracedLauncher(emitted, entry, path), wide=True, checks=checks)
