"""What `untile` does with loops that are too long for a lit test."""

import numpy as np
from support import assert_close, run_pipeline

from tilewright.reference.interpreter import interpret


def test_a_long_chain_of_scalars_is_followed_once():
    """Each value is used twice, so there are 2^1200 paths through it."""
    chain = "\n".join(f"%v{k + 1} = arith.maximumf %v{k}, %v{k} : f32" for k in range(1200))
    source = f"""func.func @main(%v0: f32, %y: tensor<12xf32>) -> tensor<12xf32> {{
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %c12 = arith.constant 12 : index
      %all = scf.for %i = %c0 to %c12 step %c4 iter_args(%out = %y) -> (tensor<12xf32>) {{
        {chain}
        %to = tensor.extract_slice %out[%i] [4] [1] : tensor<12xf32> to tensor<4xf32>
        %tile = linalg.fill ins(%v1200 : f32) outs(%to : tensor<4xf32>) -> tensor<4xf32>
        %next = tensor.insert_slice %tile into %out[%i] [4] [1] : tensor<4xf32> into tensor<12xf32>
        scf.yield %next : tensor<12xf32>
      }}
      return %all : tensor<12xf32>
    }}"""
    module = run_pipeline(source, "untile")
    assert "scf.for" not in {op.name for op in module.walk()}
    assert_close(interpret(module, [np.float32(3), np.zeros(12, "f4")]), np.full(12, 3, "f4"))
