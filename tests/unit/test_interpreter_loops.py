"""The interpreter may run the steps of an `scf.for` at once, but must give the values of one at a time."""

import re

import numpy as np
import pytest
from support import run_pipeline

from tilewright.reference.interpreter import interpret


@pytest.mark.parametrize(
    ("loaded", "stored", "expected"),
    [
        ("%i", "%i", [1, 11, 21, 31, 40]),
        ("%i", "%next", [0, 1, 2, 3, 4]),
        ("%next", "%i", [11, 21, 31, 41, 40]),
    ],
)
def test_steps_of_a_loop_run_together_only_if_they_are_independent(loaded, stored, expected):
    text = f"""func.func @f(%x: memref<5xi32>) -> memref<5xi32> {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %one = arith.constant 1 : i32
      scf.for %i = %c0 to %c4 step %c1 {{
        %next = arith.addi %i, %c1 : index
        %v = vec.load %x[{loaded}] from memref<5xi32> -> i32
        %w = arith.addi %v, %one : i32
        vec.store %w, %x[{stored}] of i32 to memref<5xi32>
      }}
      return %x : memref<5xi32>
    }}"""
    assert interpret(run_pipeline(text), [np.int32([0, 10, 20, 30, 40])])[0].tolist() == expected
    # Step 1 overwrites with its first store what step 0 wrote with its second.
    both = "vec.store %one, %x[%i] of i32 to memref<5xi32>\n%w = arith.index_cast %next : index to i32\n"
    text = re.sub(r"%v = .*\n.*\n(.*)\[%\w+\]", both + r"\1[%next]", text)
    assert interpret(run_pipeline(text), [np.zeros(5, np.int32)])[0].tolist() == [1, 1, 1, 1, 4]
