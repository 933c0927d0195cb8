"""Runs programs through Triton, emulated or on a GPU, and compiles them ahead of time.

A test that imports this module is skipped where Triton is missing.
"""

from types import SimpleNamespace

import numpy as np
import pytest

import tilewright
from support import as_tuple, assert_close, needs_gpu, run_pipeline
from tilewright.element_types import DTYPE_NAMES, numpy_dtype
from tilewright.frontends.printer import print_module
from tilewright.lowering.emit.triton import emit_triton
from tilewright.lowering.pipelines.lower import Lower
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.reference.interpreter import interpret
from tilewright.runtime import gpu

triton = pytest.importorskip("triton")

_POINTEES = {"i1": "u1", "index": "i64", "f16": "fp16", "f32": "fp32", "f64": "fp64"}

on_each_device = pytest.mark.parametrize("device", ["emulated", pytest.param("gpu", marks=needs_gpu)])


def to_gpu(array):
    """A CUDA tensor with the same values and strides."""
    import torch

    if not isinstance(array, np.ndarray):
        return array
    strides = [stride // array.itemsize for stride in array.strides]
    span = sum((size - 1) * step for size, step in zip(array.shape, strides, strict=True)) + 1
    flat = np.lib.stride_tricks.as_strided(array, (span if array.size else 0,), (array.itemsize,))
    bits = torch.from_numpy(flat.view(f"i{array.itemsize}").copy()).cuda()
    return bits.view(getattr(torch, array.dtype.name)).as_strided(array.shape, strides)


def _from_gpu(tensor):
    import torch

    bits = tensor.view(getattr(torch, f"int{8 * tensor.element_size()}")).cpu().numpy()
    return bits.view(next(d for d in map(numpy_dtype, DTYPE_NAMES) if f"torch.{d.name}" == str(tensor.dtype)))


def emitted_for(text, pipeline="lower{target=cuda}"):
    return emit_triton(run_pipeline(text, pipeline))


def check_stages(text, arguments, passes):
    """Lowers `text`. After each of the `passes` it resumes from printed IR, which must keep its values."""
    module = run_pipeline(text)
    expected = interpret(module, arguments)
    for step in Lower("cuda").expand():
        run_passes(module, [step], verify_each=True)
        if step.name in passes:
            module = run_pipeline(print_module(module, debuginfo=True))
            assert_close(interpret(module, arguments), expected)
    return module


def compile_for(device, source, **options):
    """A function from NumPy arrays to a tuple of them, which raises at once if a check fails."""
    options = {"on_failure": "flag", **options}
    program = tilewright.compile(source, target="cuda", emulate=device == "emulated", **options)

    def call(*arguments):
        results = as_tuple(program(*(arguments if device == "emulated" else map(to_gpu, arguments))))
        tilewright.synchronize()
        return results if device == "emulated" else tuple(map(_from_gpu, results))

    call.source = program.source
    return call


class _Tensor:
    def __init__(self, shape, dtype, device=None):
        self.shape, self.dtype = shape, dtype

    def data_ptr(self):
        return 0

    def element_size(self):
        return numpy_dtype(self.dtype).itemsize

    def reshape(self, shape):
        return _Tensor(shape, self.dtype)

    def to(self, device):
        return self


def _describe(base, sizes, strides, box):
    return f"tensordesc<{_POINTEES.get(base.dtype, base.dtype)}{box}>".replace(" ", "")


def _type_of(argument):
    if isinstance(argument, _Tensor):
        return f"*{_POINTEES.get(argument.dtype, argument.dtype)}"
    return "i64" if isinstance(argument, int) else argument


class _Compiler:
    """Stands in for a kernel, and compiles it for the arguments of each launch."""

    def __init__(self, function, arch, compiled):
        self.function, self.compiled = function, compiled
        self.target = triton.backends.compiler.GPUTarget("cuda", arch, 32)

    def __getitem__(self, grid):
        return self.compile

    def compile(self, *arguments, **named):
        names = self.function.arg_names
        sizes = {name: named.pop(name) for name in names[len(arguments) :]}
        types = list(map(_type_of, arguments))
        signature = dict(zip(names, types + ["constexpr"] * len(sizes), strict=True))
        aligned = [
            n for n, a in enumerate(arguments) if isinstance(a, _Tensor) or (type(a) is int and a % 16 == 0)
        ]
        facts = {(n,): [["tt.divisibility", 16]] for n in aligned}
        source = triton.compiler.ASTSource(self.function, signature, sizes, facts)
        self.compiled.append(triton.compile(source, target=self.target, options=named))


def compile_ahead(emitted, path, shapes=None, arch=90, capability=None):
    """The compiled kernel of each launch that the first entry makes for arguments of these shapes.

    `capability` is what the launcher is told of the device, if that is not `arch`.
    """
    path.write_text(emitted.source)
    dtypes = {name: element for element, name in DTYPE_NAMES.items()}
    torch = SimpleNamespace(empty=_Tensor, frombuffer=lambda data, dtype: _Tensor((), dtype), **dtypes)
    torch.cuda = SimpleNamespace(get_device_capability=lambda device: capability or divmod(arch, 10))
    tools = SimpleNamespace(tensor_descriptor=SimpleNamespace(TensorDescriptor=_describe))
    scope = gpu.execute(emitted, path, {"torch": torch, "triton.tools": tools})
    compiled, entry = [], emitted.entries[0]
    for name in gpu.kernel_names(scope, entry):
        scope[name] = _Compiler(scope[name], arch, compiled)
    shapes = shapes or [spec.shape for spec in entry.arguments]
    pairs = zip(shapes, entry.arguments, strict=True)
    arguments = [shape if spec.shape is None else _Tensor(shape, spec.dtype) for shape, spec in pairs]
    scope["trap_flags"] = lambda: _Tensor((), "i8")
    scope[entry.symbol](*arguments)
    return compiled
