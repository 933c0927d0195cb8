"""Unsigned and fp8 types, `tensor.gather`, and tensors of rank 0 inside bodies."""

import ml_dtypes
import numpy as np
import pytest

import tilewright
from tilewright import Error

pytestmark = pytest.mark.parametrize("target", ["interpreter", "cpu"])


def test_unsigned(target):
    text = """func.func @f(%x: tensor<8xui16>) -> tensor<4xui16> {
      %odd = tensor.extract_slice %x[1] [4] [2] : tensor<8xui16> to tensor<4xui16>
      return %odd : tensor<4xui16>
    }"""
    x, program = np.arange(65528, 65536).astype(np.uint16), tilewright.compile(text, target)
    np.testing.assert_array_equal(program(x), x[1::2], strict=True)
    with pytest.raises(Error, match=r"uint16|ui16"):
        program(x.view(np.int16))


@pytest.mark.parametrize("name", ["E4M3FN", "E5M2", "E4M3FNUZ", "E5M2FNUZ"])
def test_every_sum_of_two_fp8_values(name, target):
    text = f"""!t = tensor<256x256xf8{name}>
    func.func @f(%x: !t, %y: !t) -> !t {{
      %z = linalg.add ins(%x, %y : !t, !t) outs(%x : !t) -> !t
      return %z : !t
    }}"""
    values = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, f"float8_{name.lower()}"))
    x, y = np.meshgrid(values, values)
    with np.errstate(all="ignore"):
        expected = (x.astype(np.float32) + y.astype(np.float32)).astype(x.dtype)
    actual = tilewright.compile(text, target)(x, y)
    assert actual.dtype == x.dtype
    np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))


def test_gather(target):
    text = """func.func @f(%x: tensor<4x3xf32>, %at: tensor<2x1xindex>) -> tensor<2x3xf32> {
      %y = tensor.gather %x[%at] gather_dims([0]) : (tensor<4x3xf32>, tensor<2x1xindex>) -> tensor<2x3xf32>
      return %y : tensor<2x3xf32>
    }"""
    x, program = np.arange(12, dtype=np.float32).reshape(4, 3), tilewright.compile(text, target)
    np.testing.assert_array_equal(program(x, np.array([[3], [0]])), x[[3, 0]])
    with pytest.raises(Error, match="out of"):
        program(x, np.array([[4], [0]]))


def test_rank_0_inside_a_body(target):
    text = """func.func @f(%x: tensor<5xf32>) -> tensor<5xf32> {
      %y = linalg.map ins(%x : tensor<5xf32>) outs(%x : tensor<5xf32>) (%a: f32, %unused: f32) {
        %box = tensor.from_elements %a : tensor<f32>
        %square = arith.mulf %box, %box : tensor<f32>
        %b = tensor.extract %square[] : tensor<f32>
        linalg.yield %b : f32
      }
      return %y : tensor<5xf32>
    }"""
    x = np.arange(5, dtype=np.float32)
    np.testing.assert_array_equal(tilewright.compile(text, target)(x), x * x)


def test_an_error_names_the_op_that_was_written(target):
    text = """!t = tensor<2xcomplex<f32>>
    func.func @f(%x: !t) -> !t {
      %y = linalg.add ins(%x, %x : !t, !t) outs(%x : !t) -> !t
      return %y : !t
    }"""
    with pytest.raises(Error, match=r":3:.*'linalg.add' op .*complex"):
        tilewright.compile(text, target)
