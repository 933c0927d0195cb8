"""Compiles one statement with our pass in the pipeline, and runs it on the CPU and through Triton."""

from importlib.util import find_spec

import numpy as np
from language import translate
from merge_exponentials import MergeExponentials

import tilewright
from tilewright import ir

rng = np.random.default_rng(0)
a, b = rng.random((5, 37), np.float32), rng.random((37, 9), np.float32)

for target in ["cpu", "cuda"] if find_spec("triton") else ["cpu"]:
    module = translate("y[i, j] = exp(a[i, k]) * exp(b[k, j])")
    passes = ir.PassManager(f"lower{{target={target}}}")
    passes.insert_after("fuse", MergeExponentials())
    passes.run(module)

    # On a GPU, leave out `emulate` and pass CUDA tensors.
    program = tilewright.compile(module, target, emulate=target == "cuda")
    np.testing.assert_allclose(program(a, b), np.exp(a) @ np.exp(b), rtol=1e-5)
    print(f"The result for {target} matches NumPy.")
