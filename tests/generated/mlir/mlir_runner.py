"""Runs a program with upstream MLIR alone, as a judge of our interpreter."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from support import run_pipeline

from generated.mlir.writer import Size, Tensor, joined
from tilewright.dialects.common.buffers import shape_of
from tilewright.reference.values import dtype_of

_OPT, _RUNNER = shutil.which("mlir-opt-22"), shutil.which("mlir-runner-22")
_PASSES = [
    "--one-shot-bufferize=bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-math-to-libm",
    "--arith-expand",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def _transfer(function, descriptor, buffer, tensor):
    """Calls libc's `read` or `write` on a whole buffer."""
    element, type_ = tensor.get_element_type(), str(tensor).replace("tensor", "memref")
    lines = [f"{buffer}.n0 = arith.constant {dtype_of(element).itemsize} : index"]
    for k in range(rank := len(shape_of(tensor))):
        lines += [
            f"{buffer}.k{k} = arith.constant {k} : index",
            f"{buffer}.d{k} = memref.dim {buffer}, {buffer}.k{k} : {type_}",
            f"{buffer}.n{k + 1} = arith.muli {buffer}.n{k}, {buffer}.d{k} : index",
        ]
    return [
        *lines,
        f"{buffer}.at = memref.extract_aligned_pointer_as_index {buffer} : {type_} -> index",
        f"call @{function}({descriptor}, {buffer}.at, {buffer}.n{rank}) : (i32, index, index) -> index",
    ]


def _driver(signature, arguments):
    """A function that gives `main` its arguments from standard input, and writes its results' bytes."""
    lines = ["%stdin = arith.constant 0 : i32", "%stdout = arith.constant 1 : i32"]
    for k, (tensor, array) in enumerate(zip(signature.inputs, arguments, strict=True)):
        static = Tensor("", tuple(map(Size, array.shape)), str(tensor.get_element_type())).type
        exact, memref = (str(t).replace("tensor", "memref") for t in (static, tensor))
        lines += [
            f"%m{k} = memref.alloc() : {exact}",
            f"%in{k} = memref.cast %m{k} : {exact} to {memref}",
            *_transfer("read", "%stdin", f"%in{k}", tensor),
            f"%a{k} = bufferization.to_tensor %in{k} restrict : {memref} to {tensor}",
        ]
    names = joined(f"%a{k}" for k in range(len(arguments)))
    lines.append(f"%r:{len(signature.outputs)} = call @main({names}) : {signature}")
    for k, tensor in enumerate(signature.outputs):
        memref = str(tensor).replace("tensor", "memref")
        lines.append(f"%out{k} = bufferization.to_buffer %r#{k} read_only : {tensor} to {memref}")
        lines += _transfer("write", "%stdout", f"%out{k}", tensor)
    declarations = [f"func.func private @{name}(i32, index, index) -> index" for name in ("read", "write")]
    return "\n".join([*declarations, "func.func @drive() {", *lines, "return", "}"])


def _output_of(command, **streams):
    process = subprocess.run(command, capture_output=True, **streams)
    assert process.returncode == 0, f"{command[0]} failed: {process.stderr.decode()[:2000]}"
    return process.stdout


def run_upstream(text, arguments, like):
    """The results of `@main`, which must have as many bytes as those in `like`, and take their shapes."""
    (function,) = run_pipeline(text).ops
    lowered = _output_of([_OPT, *_PASSES], input=(text + _driver(function.function_type, arguments)).encode())
    library = next((Path(_RUNNER).resolve().parents[1] / "lib").glob("libmlir_c_runner_utils.so*"))
    with tempfile.TemporaryDirectory() as folder:
        program, inputs = Path(folder, "program.mlir"), Path(folder, "inputs")
        program.write_bytes(lowered)
        inputs.write_bytes(b"".join(array.tobytes() for array in arguments))
        with inputs.open("rb") as stdin:
            options = ["-e", "drive", "--entry-point-result=void", f"--shared-libs={library}"]
            data = _output_of([_RUNNER, program, *options], stdin=stdin)
    assert len(data) == sum(array.nbytes for array in like), "the results' sizes differ"
    results, start = [], 0
    for array in like:
        results.append(np.frombuffer(data, array.dtype, array.size, start).reshape(array.shape))
        start += array.nbytes
    return results
