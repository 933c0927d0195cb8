"""Cross-compiles emitted C++ for AArch64, and runs it under qemu. Every buffer ends at a guard page."""

import functools
import io
import math
import os
import shutil
import struct
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import tilewright
from tilewright.driver.cached import translate
from tilewright.element_types import numpy_dtype
from tilewright.program import request_for
from tilewright.runtime import cache, toolchain
from tilewright.runtime.dispatch import FunctionExecutable

COMPILER = "aarch64-linux-gnu-g++"
IS_INSTALLED = all(map(shutil.which, (COMPILER, "qemu-aarch64")))
LACK = f"qemu-aarch64 or {COMPILER} is not installed"
needs_qemu = pytest.mark.skipif(not IS_INSTALLED, reason=LACK)


def cross_compiled(source, compiler=COMPILER):
    with mock.patch.dict(os.environ, CXX=compiler):
        return toolchain.build(source, "neon")


@functools.cache
def _driver():
    compiler, source = toolchain.Compiler((COMPILER,), ""), Path(__file__).with_name("qemu_driver.cpp")
    path = cache.file_holding(toolchain.compile_file(compiler, ["-O1"], source), ".driver")
    path.chmod(0o700)
    return path


def _words(*numbers):
    return struct.pack(f"{len(numbers)}q", *numbers)


def _request(entry, arguments):
    sizes, arrays = [], []
    for spec, x in zip(entry.arguments, arguments, strict=True):
        if spec.shape is None:
            sizes.append(int(x))
        else:
            sizes += [n for n, fixed in zip(np.shape(x), spec.shape, strict=True) if fixed is None]
            steps = [math.prod(np.shape(x)[axis + 1 :]) for axis in range(np.ndim(x))]
            sizes += [n for n, fixed in zip(steps, spec.strides or steps, strict=True) if fixed is None]
            arrays.append(np.asarray(x).tobytes())
    parts = [_words(len(sizes), *sizes, len(arrays)), *(_words(len(x)) + x for x in arrays)]
    shapes = [spec.shape or () for spec in entry.results]
    parts.append(_words(sum(shape.count(None) for shape in shapes), len(shapes)))
    for spec, shape in zip(entry.results, shapes, strict=True):
        static = math.prod(n for n in shape if n is not None)
        parts.append(_words(static * numpy_dtype(spec.dtype).itemsize, shape.count(None)))
    return b"".join(parts)


def load(emitted, entry, cpu="max"):
    assert not entry.donations
    library = cross_compiled(emitted.source)
    command = ["qemu-aarch64", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu", _driver(), library, entry.symbol]

    def run(*arguments):
        process = subprocess.run(command, input=_request(entry, arguments), capture_output=True)
        assert process.returncode == 0, process.stderr.decode()
        answer = io.BytesIO(process.stdout)

        def word():
            return struct.unpack("q", answer.read(8))[0]

        if status := word():
            raise tilewright.Error(emitted.failures[status - 1].message)
        shapes = [[word() if n is None else n for n in spec.shape or ()] for spec in entry.results]
        dtypes = [numpy_dtype(spec.dtype) for spec in entry.results]
        return [
            np.frombuffer(answer.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
            for shape, dtype in zip(shapes, dtypes, strict=True)
        ]

    return tilewright.Program(emitted.source, "neon", FunctionExecutable(entry, run))


def compile(source, target="neon", entry=None, cpu="max"):
    translation = translate(request_for(source, target, entry))
    return load(translation.emitted, translation.entry, cpu)
