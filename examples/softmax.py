"""Compiles softmax.mlir for this CPU, runs it on two shapes and checks it against NumPy."""

from pathlib import Path

import numpy as np

import tilewright

softmax = tilewright.compile(Path(__file__).with_suffix(".mlir"))
print(f"Compiled @{softmax.entry.name} to {len(softmax.source.splitlines())} lines of C++.")

for shape in [(2, 5), (512, 1000)]:
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    np.testing.assert_allclose(softmax(x), weights / weights.sum(axis=1, keepdims=True), rtol=1e-5)
    print(f"Shape {shape} matches NumPy.")
