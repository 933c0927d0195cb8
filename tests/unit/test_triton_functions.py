"""Every elementwise function and constant through Triton, on special values, against the reference."""

import numpy as np
import pytest
from support import assert_close, run_pipeline
from support.function_programs import (
    FLOATS,
    INTEGERS,
    cast,
    float_lines,
    integer_lines,
    program,
    samples,
    transcendental_lines,
    unary,
)
from support.triton_support import compile_ahead, compile_for, on_each_device

from tilewright import ir
from tilewright.lowering.emit.triton import emit_triton
from tilewright.reference.interpreter import interpret


def compare(device, type_, lines, values, tolerance=0.0):
    text = program(type_, lines)
    arguments = [grid.ravel() for grid in np.meshgrid(values, values)]
    # Lowered ahead of `compile`, whose rewrites would otherwise replace some of the functions.
    actual = compile_for(device, run_pipeline(text, "tix-to-tile"))(*arguments)
    for (line, _), got, want in zip(lines, actual, interpret(run_pipeline(text), arguments), strict=True):
        try:
            assert_close(got, want, tolerance, tolerance)
            if want.dtype.kind not in "biu" and not tolerance:
                zeros = want == 0
                np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(want[zeros]))
        except AssertionError as error:
            raise AssertionError(f"{line}\n{error}") from None


@on_each_device
@pytest.mark.parametrize("type_", INTEGERS + FLOATS)
def test_exact_functions(device, type_):
    compare(device, type_, float_lines(type_) if type_ in FLOATS else integer_lines(type_), samples(type_))


@on_each_device
@pytest.mark.parametrize(("type_", "tolerance"), [("f32", 2e-6), ("f64", 1e-14)])
def test_transcendental_functions(device, type_, tolerance):
    values = samples(type_)
    compare(device, type_, transcendental_lines(type_), values[np.abs(values) != values[11]], tolerance)


@on_each_device
def test_floats_become_integers_by_truncation(device):
    lines = [cast("fptosi", "f32", type_) for type_ in INTEGERS[1:]]
    compare(device, "f32", lines, np.array([0, 0.9, -0.9, 1.5, -127.9, 100], np.float32))
    lines = [cast("fptoui", "f32", type_) for type_ in INTEGERS[1:]]
    compare(device, "f32", lines, np.array([0, 0.9, 1.5, 255.5], np.float32))


@on_each_device
def test_bf16_rounds_to_nearest_even(device):
    ties = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, 3.4e38], np.float32)
    compare(device, "f32", [cast("truncf", "f32", "bf16")], ties)


@pytest.mark.parametrize("type_", ["i1", "i8", "i64", "bf16", "f32", "f64"])
def test_functions_compile_ahead(type_, tmp_path):
    lines = float_lines(type_) if type_ in FLOATS else integer_lines(type_)
    lines += transcendental_lines(type_) if type_ in ("f32", "f64") else []
    emitted = emit_triton(
        run_pipeline(program(type_, lines).replace("[256]", "[32]"), "tix-to-tile,tile-to-pointers")
    )
    (kernel,) = compile_ahead(emitted, tmp_path / "kernels.py", [(32,), (32,)])
    assert ".target sm_90" in kernel.asm["ptx"]


def test_f64_math_goes_to_libdevice_and_sigmoid_to_triton():
    source = compile_for("emulated", program("f64", unary(["exp", "sigmoid", "sqrt"], "f64"))).source
    assert all(call in source for call in ("libdevice.exp(", "libdevice.sqrt(", "tl.sigmoid("))


def test_tix_to_tile_alone_is_enough_to_emit():
    module = run_pipeline(program("bf16", unary(["silu"], "bf16")), "tix-to-tile")
    assert "tl.sigmoid(" in ir.emit(module, "triton")
    assert any(op.name == "tile.load" for op in module.walk()), "emitting leaves the module as it was"
