"""`tilewright.jax.jit` gives JAX's results."""

import functools
import sys
from importlib.util import find_spec

import numpy as np
import pytest

jax = pytest.importorskip("jax")
if jax.default_backend() == "gpu" and find_spec("jax_triton") is None:
    pytest.skip("jax-triton is not installed", allow_module_level=True)
import jax.numpy as jnp
from support import ROOT
from support.stablehlo import assert_alike

import tilewright.jax
from tilewright import Error

sys.path.append(str(ROOT / "benchmarks"))
from jax_programs import PROGRAMS, normal


@pytest.mark.parametrize("name", PROGRAMS)
def test_whole_programs(name):
    function, arguments = PROGRAMS[name](is_small=True)
    if name == "sampling_loop" and jax.default_backend() == "gpu":
        with pytest.raises(Error, match="JAX"):
            tilewright.jax.jit(function)(*arguments)
        return
    with jax.default_matmul_precision("highest"):
        assert_alike(tilewright.jax.jit(function)(*arguments), jax.jit(function)(*arguments))


def test_pytrees_static_arguments_and_one_trace_for_each_shape():
    traces, table = [], normal(0, 4)

    @functools.partial(tilewright.jax.jit, static_argnames="power")
    def f(tree, scale, power, unused=None):
        traces.append(power)
        return {"y": tree["x"] ** power * scale + table, "same": tree["x"], "none": None, "one": 1}

    for rows, power in ((2, 2), (2, 2), (3, 2), (2, 3)):
        x = normal(rows, rows, 4)
        expected = {"y": x**power * 0.5 + table, "same": x, "none": None, "one": jnp.asarray(1)}
        assert_alike(f({"x": np.asarray(x)}, 0.5, power, unused=table), expected)
    assert traces == [2, 2, 3] and f.__name__ == "f"


def test_inside_and_around_transformations():
    def f(w, x):
        return jnp.tanh(x * w).sum()

    ours, w, x = tilewright.jax.jit(f), normal(0, 3), normal(1, 5, 3)
    ours(w, x)
    for outer in (jax.jit, tilewright.jax.jit):
        for transform in (
            jax.grad,
            lambda g: jax.vmap(g, (None, 0)),
            lambda g: jax.vmap(jax.grad(g), (None, 0)),
        ):
            assert_alike(outer(transform(ours))(w, x), transform(f)(w, x))
    assert_alike(jax.grad(lambda v: tilewright.jax.jit(lambda y: f(v, y))(x))(w), jax.grad(f)(w, x))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="it looks at the program for a CPU")
def test_xla_only_passes_the_arrays_on():
    compiled = (
        jax.jit(tilewright.jax.jit(lambda x: jnp.exp(x) * 2)).lower(normal(0, 1000)).compile().as_text()
    )
    assert "tilewright_call" in compiled and not any(word in compiled for word in ("copy(", "exponential("))


def test_a_refusal_names_the_users_line():
    def f(x):
        return jnp.abs(jnp.fft.fft(x))

    with pytest.raises(
        Error, match=rf"test_jax_jit.py:{f.__code__.co_firstlineno + 1}:\d+: error: .* complex numbers"
    ):
        tilewright.jax.jit(f)(normal(0, 8))
