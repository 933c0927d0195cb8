"""A loop ends where its last step passes the largest integer, and refuses a step that is not positive."""

import numpy as np
import pytest
from support import assert_close
from support.each_target import compiled, on_each_target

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


# A loop over scalars goes into a kernel.
TRIPS_AND_LAST = """
func.func @f(%start: index, %stop: index, %step: index) -> tensor<2xi64> {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %trips, %last = scf.for %i = %start to %stop step %step
      iter_args(%count = %zero, %seen = %zero) -> (i64, i64) {
    %few = arith.constant 9 : i64
    %ends = arith.cmpi slt, %count, %few : i64
    cf.assert %ends, "the loop goes on"
    %more = arith.addi %count, %one : i64
    %here = arith.index_cast %i : index to i64
    scf.yield %more, %here : i64, i64
  }
  %both = tensor.from_elements %trips, %last : tensor<2xi64>
  return %both : tensor<2xi64>
}
"""


@on_each_target
def test_a_loop_in_a_kernel_does_not_wrap(target):
    program, top = compiled(TRIPS_AND_LAST, target), 2**63 - 1
    for bounds in [(3, 17, 7), (3, 18, 7), (5, 5, 2), (9, -9, 2), (top - 9, top, 7), (-top, top, 2**62)]:
        steps = range(*bounds)
        assert_close(program(*bounds), np.array([len(steps), steps[-1] if steps else 0]))
    for step in (0, -1):
        with pytest.raises(tilewright.Error, match="positive step"):
            program(0, 4, step)
