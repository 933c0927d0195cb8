"""A loop of host code ends where its last step passes the largest integer."""

import numpy as np
import pytest

import tilewright

# The loop holds no kernel. The check ends it if its counter wraps.
SWAPS = """
func.func @f(%x: tensor<2xf32>, %start: index, %stop: index, %step: index) -> tensor<2xf32> {
  %squares = arith.mulf %x, %x : tensor<2xf32>
  %doubles = arith.addf %x, %x : tensor<2xf32>
  %first, %second = scf.for %i = %start to %stop step %step iter_args(%a = %squares, %b = %doubles)
      -> (tensor<2xf32>, tensor<2xf32>) {
    %onward = arith.cmpi sge, %i, %start : index
    cf.assert %onward, "the counter has wrapped"
    scf.yield %b, %a : tensor<2xf32>, tensor<2xf32>
  }
  return %first : tensor<2xf32>
}
"""


@pytest.mark.parametrize("start", [0, 2**63 - 17])
def test_a_loop_without_a_kernel_does_not_wrap(start):
    x = np.array([3, 5], np.float32)
    np.testing.assert_array_equal(tilewright.compile(SWAPS, "scalar")(x, start, start + 16, 7), x + x)
