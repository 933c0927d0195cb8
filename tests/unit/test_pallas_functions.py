"""Every elementwise function through Pallas, on special values, against the reference.

With TILEWRIGHT_FUZZ_SEEDS set, this covers every type.
"""

import os

import numpy as np
import pytest
from support import assert_close, run_pipeline

from tilewright.lowering.emit.pallas.functions import NOT_ON_TPU
from tilewright.reference.interpreter import interpret

pytest.importorskip("jax")
pytest.importorskip("triton")

from support.function_programs import (
    FLOATS,
    INTEGERS,
    cast,
    float_lines,
    integer_lines,
    program,
    samples,
    transcendental_lines,
)
from support.pallas_support import emulated, export_for_tpu, runs_only_interpreted

LONG_RUN = "TILEWRIGHT_FUZZ_SEEDS" in os.environ


def compare(type_, lines, values, tolerance=0.0):
    text = program(type_, lines)
    arguments = [grid.ravel() for grid in np.meshgrid(values, values)]
    # Lowered ahead of `compile`, whose rewrites would otherwise replace some of the functions.
    actual = emulated(run_pipeline(text, "tix-to-tile"))(*arguments)
    actual = actual if isinstance(actual, tuple) else (actual,)
    for (line, _), got, want in zip(lines, actual, interpret(run_pipeline(text), arguments), strict=True):
        try:
            assert_close(got, want, tolerance, tolerance)
        except AssertionError as error:
            raise AssertionError(f"{line}\n{error}") from None


def normal_samples(type_):
    """XLA flushes subnormal numbers."""
    values = samples(type_)
    return np.delete(values, [11, 12]) if type_ in FLOATS else values


@pytest.mark.parametrize("type_", INTEGERS + FLOATS if LONG_RUN else ["i1", "i8", "bf16", "f32"])
def test_exact_functions(type_):
    lines = float_lines(type_) if type_ in FLOATS else integer_lines(type_)
    compare(
        type_,
        [line for line in lines if "e-40" not in line[0] and "fma" not in line[0]],
        normal_samples(type_),
    )


@pytest.mark.parametrize(("type_", "tolerance"), [("f32", 2e-6), *[("f64", 1e-14)] * LONG_RUN])
def test_transcendental_functions(type_, tolerance):
    lines = [*transcendental_lines(type_), (f"%v = math.fma %a, %b, %a : {type_}", type_)]
    compare(type_, lines, normal_samples(type_), tolerance)


def test_floats_become_integers_by_truncation():
    lines = [cast(name, "f32", type_) for type_ in INTEGERS[1:] for name in ("fptosi", "fptoui")]
    compare("f32", lines, np.array([0, 0.9, -0.9, 1.5, 100], np.float32))


def test_xla_keeps_each_rounding():
    lines = [
        ("%v_h = arith.truncf %a : f32 to bf16\n%v = arith.extf %v_h : bf16 to f32", "f32"),
        ("%v_c = arith.constant 49.0 : f32\n%v = arith.divf %a, %v_c : f32", "f32"),
    ]
    compare("f32", lines, np.array([1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, np.nan, *range(1, 30)], np.float32))


@pytest.mark.parametrize("type_", ["i32", "bf16", "f32", *["i1", "i8", "i16", "f16"] * LONG_RUN])
def test_functions_lower_for_a_tpu(type_):
    lines = float_lines(type_) if type_ in FLOATS else integer_lines(type_)
    lines += transcendental_lines(type_) if type_ == "f32" else []
    lines = [line for line in lines if "64" not in line[1] and line[0].split()[2][5:] not in NOT_ON_TPU]
    compiled = emulated(run_pipeline(program(type_, lines), "tix-to-tile"))
    assert not runs_only_interpreted(compiled)
    assert "tpu_custom_call" in export_for_tpu(compiled.source, [samples(type_)] * 2)
