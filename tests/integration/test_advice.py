"""The commands that errors advise lead to a program that compiles."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import mlir_opt
from support.mlir_opt import needs_mlir

import tilewright
from tilewright import Error

X = np.arange(6, dtype=np.float32).reshape(2, 3)
TOSA = """func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %s = tosa.const_shape {values = dense<[3, 2]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %c = "tosa.const"() <{values = dense<1.0> : tensor<1x1xf32>}> : () -> tensor<1x1xf32>
  %y = tosa.add %x, %c : (tensor<2x3xf32>, tensor<1x1xf32>) -> tensor<2x3xf32>
  %r = tosa.reshape %y, %s : (tensor<2x3xf32>, !tosa.shape<2>) -> tensor<3x2xf32>
  return %r : tensor<3x2xf32>
}"""


def followed(path):
    """Runs what each error says, until there is none."""
    for step in range(3):
        try:
            return tilewright.compile(path)
        except Error as error:
            found = re.search(r"with '?((?:mlir|iree)-[-\w]+)((?: --[-\w=]+)*)", error.message)
            assert found, error
        tool = shutil.which(found[1], path=Path(sys.executable).parent) or f"{found[1]}-22"
        subprocess.run(
            [tool, path, *found[2].split(), "-o", path := path.with_name(f"{step}.mlir")], check=True
        )
    pytest.fail("the advice goes in a circle")


@needs_mlir
def test_tosa(tmp_path):
    (path := tmp_path / "in.mlir").write_text(TOSA)
    np.testing.assert_array_equal(followed(path)(X), X.reshape(3, 2) + 1)


@needs_mlir
@pytest.mark.parametrize(
    "flags", [["--emit-bytecode"], ["--one-shot-bufferize", "--convert-linalg-to-affine-loops"]]
)
def test_bytecode_and_affine_loops(flags, tmp_path):
    command = ["mlir-opt-22", *flags, "-o", path := tmp_path / "in.mlirbc"]
    subprocess.run(command, input=mlir_opt.product(2, 3, 2), text=True, check=True)
    np.testing.assert_array_equal(followed(path)(X, X.T, -X[:, 2]), np.maximum(X @ X.T - X[:, 2], 0))


def test_onnx(tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("iree.compiler")
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        main (float[N, 3] x, float[3, 2] w) => (float[N, 2] y) { p = MatMul(x, w)\n y = Softmax(p) }""")
    onnx.save(model, path := tmp_path / "model.onnx")
    powers = np.exp(X @ X.T / 50)
    np.testing.assert_allclose(followed(path)(X / 50, X.T), powers / powers.sum(1, keepdims=True), rtol=1e-5)
