"""Compares what Tilewright makes of a JAX function with what XLA does."""

import jax
import numpy as np

import tilewright
from support import as_tuple
from tilewright.runtime.arrays import NUMPY, TorchKind

_TOLERANCES = {"bfloat16": 3e-2, "float16": 4e-3, "float32": 1e-4, "float64": 1e-9}


def assert_alike(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for got, want in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if jax.dtypes.issubdtype(want.dtype, jax.dtypes.prng_key):
            got, want = map(jax.random.key_data, (got, want))
        if share := _TOLERANCES.get(want.dtype.name):
            np.testing.assert_allclose(
                np.asarray(got, np.float64), np.asarray(want, np.float64), share, share
            )
        else:
            np.testing.assert_array_equal(
                *(np.asarray(x, "f4" if "float8" in want.dtype.name else None) for x in (got, want))
            )


def check(function, *arguments, targets=("interpreter", "cpu"), specs=None):
    """Through `jax.export`, for the given sizes or for `specs`."""
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        exported = jax.export.export(jax.jit(function), platforms=["cpu"])(*specs or arguments)
        expected = jax.tree.leaves(jax.jit(function)(*arguments))
    for target in targets:
        kind = TorchKind("cuda") if target == "gpu" else NUMPY
        found = tilewright.compile(exported, target, emulate=target in ("cuda", "pallas"))(
            *map(kind.from_numpy, arguments)
        )
        assert_alike(list(map(kind.to_numpy, as_tuple(found))), expected)
