"""Compiles emitted Triton ahead of time, which needs no GPU."""

from types import SimpleNamespace

import triton
from triton.backends.compiler import GPUTarget

from tilewright.dtypes import DTYPES
from tilewright.runtime import gpu

_POINTEES = {"i1": "u1", "index": "i64", "f16": "fp16", "f32": "fp32", "f64": "fp64"}


class _Tensor:
    def __init__(self, shape, dtype, device=None):
        self.shape, self.dtype = shape, dtype

    def reshape(self, shape):
        return _Tensor(shape, self.dtype)

    def to(self, device):
        return self


class _Compiler:
    """Stands in for a kernel, and compiles it for the arguments of each launch."""

    def __init__(self, function, compiled):
        self.function, self.compiled = function, compiled

    def __getitem__(self, grid):
        return self.compile

    def compile(self, *arguments, **named):
        names = self.function.arg_names
        sizes = {name: named.pop(name) for name in names[len(arguments) :]}
        types = ["i64" if isinstance(a, int) else f"*{_POINTEES.get(a.dtype, a.dtype)}" for a in arguments]
        signature = dict(zip(names, types + ["constexpr"] * len(sizes), strict=True))
        aligned = [n for n, a in enumerate(arguments) if not isinstance(a, int) or a % 16 == 0]
        facts = {(n,): [["tt.divisibility", 16]] for n in aligned}
        source = triton.compiler.ASTSource(self.function, signature, sizes, facts)
        self.compiled.append(triton.compile(source, target=GPUTarget("cuda", 90, 32), options=named))


def compile_for_sm90(emitted, path, shapes=None):
    """The compiled kernel of each launch that the first entry makes for arguments of these shapes."""
    path.write_text(emitted.source)
    dtypes = {dtype.name: name for name, dtype in DTYPES.items()}
    torch = SimpleNamespace(empty=_Tensor, frombuffer=lambda data, dtype: _Tensor((), dtype), **dtypes)
    scope, compiled, entry = gpu.execute(emitted, path, {"torch": torch}), [], emitted.entries[0]
    for name in gpu.kernel_names(scope, entry):
        scope[name] = _Compiler(scope[name], compiled)
    shapes = shapes or [spec.shape for spec in entry.arguments]
    arguments = [_Tensor(shape, spec.dtype) for shape, spec in zip(shapes, entry.arguments, strict=True)]
    flags = {"failed": _Tensor((), "i8")} if gpu.takes_flags(scope[entry.symbol]) else {}
    scope[entry.symbol](*arguments, **flags)
    return compiled
