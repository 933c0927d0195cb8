"""The promises about values that hold across fusion, scheduling and every target."""

import os

import ml_dtypes
import numpy as np
import pytest
from support import LIT, assert_close, corpus_cases, python_output
from support.each_target import compiled
from support.tile_programs import column_variance, normal, rows_and_columns

import tilewright

TARGETS = ["interpreter", "scalar", "avx2", "avx512", "cuda"]


def sum_of(shape, axes, result):
    return f"""
    func.func @main(%x: tensor<{shape}xf32>) -> tensor<{result}f32> {{
      %zeros = arith.constant dense<0.0> : tensor<{result}f32>
      %sum = linalg.reduce {{ arith.addf }} ins(%x : tensor<{shape}xf32>) outs(%zeros : tensor<{result}f32>)
          dimensions = {axes}
      return %sum : tensor<{result}f32>
    }}"""


@pytest.mark.parametrize("target", ["scalar", "cpu"])
@pytest.mark.parametrize(
    ("shape", "typed", "axis", "result"),
    [
        ((6_000_011,), "6000011", 0, ""),
        ((6_000_011,), "?", 0, ""),
        ((16, 700_001), "16x?", 1, "16x"),
        ((700_001, 16), "?x16", 0, "16x"),
    ],
)
def test_long_sums_do_not_drift(shape, typed, axis, result, target):
    x = (0.3 + 1e-4 * np.random.default_rng(0).random(shape)).astype(np.float32)
    total = tilewright.compile(sum_of(typed, [axis], result), target)(x)
    np.testing.assert_allclose(total, x.sum(axis, dtype=np.float64), rtol=1e-5)


def test_sums_are_bit_identical_for_any_thread_count():
    script = (
        "import sys, numpy, tilewright;"
        "x = numpy.random.default_rng(0).standard_normal(1_000_003, numpy.float32);"
        "print(tilewright.compile(sys.argv[1])(x).tobytes())"
    )
    arguments = "-c", script, sum_of("?", [0], "")
    outputs = {python_output(*arguments, env=os.environ | {"OMP_NUM_THREADS": n}) for n in "137"}
    assert len(outputs) == 1


@pytest.mark.parametrize("target", TARGETS)
def test_argmax_takes_the_first_of_ties_and_lets_nan_win(target):
    (case,) = corpus_cases("max_argmax_ties")
    x = np.random.default_rng(0).integers(0, 3, (33, 129)).astype(np.float32)
    x[1], x[2, [70, 128]], x[3, 128], x[4, 0] = -np.inf, np.nan, np.inf, np.nan
    expected = x.max(1), x.argmax(1), x.argmin(0), np.array(x.argmax())
    assert_close(compiled(case.text, target)(x), expected)


@pytest.mark.parametrize("target", TARGETS)
def test_softmax_of_masked_rows(target):
    (case,) = corpus_cases("softmax_loc")
    x = np.random.default_rng(0).standard_normal((3, 17, 129), np.float32)
    x[0, 0], x[0, 1, :128], x[0, 2, 5], x[0, 3, 7], x[0, 4] = -np.inf, -np.inf, np.nan, np.inf, x[0, 4] * 1e30
    with np.errstate(invalid="ignore"):
        weights = np.exp(x - x.max(-1, keepdims=True))
    assert_close(compiled(case.text, target)(x), weights / weights.sum(-1, keepdims=True), 1e-5, 1e-30)


@pytest.mark.parametrize("target", TARGETS)
def test_division_by_a_tiny_or_huge_sum(target):
    text = """
    func.func @main(%x: tensor<4x40xf32>) -> tensor<4x40xf32> {
      %zeros = arith.constant dense<0.0> : tensor<4xf32>
      %sum = linalg.reduce { arith.addf } ins(%x : tensor<4x40xf32>) outs(%zeros : tensor<4xf32>)
          dimensions = [1]
      %wide = linalg.broadcast ins(%sum : tensor<4xf32>) outs(%x : tensor<4x40xf32>) dimensions = [1]
      %share = arith.divf %x, %wide : tensor<4x40xf32>
      return %share : tensor<4x40xf32>
    }"""
    x = np.float32([[2.0**-145], [2.0**122], [1], [0]]) * np.ones(40, np.float32)
    expected = np.float32([[0.025], [0.025], [0.025], [np.nan]]) * np.ones(40, np.float32)
    program = compiled(text, target)
    assert_close(program(x), expected)
    whole = np.float32(np.arange(160).reshape(4, 40) % 7 * 41)
    assert_close(program(whole), whole / whole.sum(1, keepdims=True))


@pytest.mark.parametrize("target", TARGETS)
def test_explicit_casts_round_and_compared_halves_agree(target):
    text = """
    func.func @main(%x: tensor<45xf32>, %h: tensor<45xbf16>) -> (tensor<45xf32>, tensor<45xi1>) {
      %narrow = arith.truncf %x : tensor<45xf32> to tensor<45xbf16>
      %wide = arith.extf %narrow : tensor<45xbf16> to tensor<45xf32>
      %lost = arith.subf %x, %wide : tensor<45xf32>
      %sum = arith.addf %narrow, %h : tensor<45xbf16>
      %absorbed = arith.cmpf oeq, %sum, %narrow : tensor<45xbf16>
      return %lost, %absorbed : tensor<45xf32>, tensor<45xi1>
    }"""
    rng = np.random.default_rng(0)
    x, h = rng.standard_normal(45, np.float32) * 100, (rng.random(45) / 4).astype(ml_dtypes.bfloat16)
    narrow = x.astype(ml_dtypes.bfloat16)
    assert_close(compiled(text, target)(x, h), (x - narrow.astype(np.float32), narrow + h == narrow))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("bad", [33, -34, 2**40, -(2**63)])
def test_a_bad_index_raises_with_its_location(target, bad):
    (case,) = corpus_cases("negative_indices")
    (table, rows, columns), _ = next(case.samples())
    rows[2, 6] = bad
    with pytest.raises(tilewright.Error, match="out of range") as caught:
        compiled(case.text, target)(table, rows, columns)
    assert "tensor.extract" in case.text.splitlines()[caught.value.location.line - 1]


@pytest.mark.parametrize("target", TARGETS)
def test_bare_scalars_in_and_out(target):
    text = """
    func.func @main(%x: f32, %n: index, %k: i8) -> (tensor<?xf32>, i8) {
      %filled = tensor.splat %x[%n] : tensor<?xf32>
      %twice = arith.addi %k, %k : i8
      return %filled, %twice : tensor<?xf32>, i8
    }"""
    assert_close(compiled(text, target)(1.5, 19, 100), (np.full(19, 1.5, np.float32), np.int8(-56)))


@pytest.mark.parametrize("target", TARGETS)
def test_a_broadcast_decided_at_run_time_is_no_gather(target):
    text = (LIT / "lowering/linalg-to-tix.mlir").read_text()
    program = compiled(text, target, "broadcast_decided_at_run_time")
    x = np.arange(1, 38, dtype=np.float32)
    assert_close(program(x, x), x)
    assert_close(program(x[:1], x), np.ones_like(x))
    assert "gather" not in program.source
    with pytest.raises(tilewright.Error, match="out of range"):
        program(x[:2], x)


@pytest.mark.parametrize("target", ["scalar", "avx2", "avx512"])
@pytest.mark.parametrize("rows", [1024, 1025])
def test_a_column_variance_in_one_read_is_stable_on_a_cpu(target, rows):
    x, text = normal(rows, 130), column_variance(rows, 130)
    x[:, 1] += 1000
    x[0, 2], x[:, 3], x[5, 4], x[-1, 5], x[7, 7] = 1e4, 0.25, np.nan, np.inf, 1e30
    x[:, 6] += np.arange(rows)
    program = compiled(text, target)
    assert_close(program(x), compiled(text, "interpreter")(x), 2e-5, 1e-9)
    assert kernels_reading("arg0", program) == 1


@pytest.mark.parametrize(("rows", "kernels"), [(1024, 1), (1031, 1), (320, 2)])
def test_row_and_column_sums_share_a_read_if_enough_tasks_remain(rows, kernels):
    x, y = normal(rows, 300), normal(rows, 300, seed=1)
    program = compiled(rows_and_columns(rows, 300), "avx2")
    assert_close(program(x, y), (x - (x * y).sum(1, keepdims=True), (x * y).sum(0)), 1e-5, 1e-4)
    assert kernels_reading("arg0", program) == kernels


def kernels_reading(argument, program):
    return sum(argument in line for line in program.source.splitlines() if "tw::parallel(" in line)


@pytest.mark.parametrize("target", TARGETS[1:])
@pytest.mark.parametrize("function", ["exp", "tanh", "log", "erf", "sin", "atan"])
def test_a_function_has_the_same_bits_with_and_without_lanes(function, target):
    """The first kernel applies it once for each row, outside the lanes, and the second in them."""
    text = f"""
    func.func @main(%x: tensor<200xf32>, %y: tensor<200xf32>) -> (tensor<200x16xf32>, tensor<200xf32>) {{
      %c16 = arith.constant 16 : index
      %c200 = arith.constant 200 : index
      %rows_empty = tix.empty() : tensor<200x16xf32>
      %rows = tix.kernel (%i < %c200) outs(%o = %rows_empty : tensor<200x16xf32>) {{
        %v = tix.load %x[%i] : tensor<200xf32>
        %f = math.{function} %v : f32
        tix.for (%j < %c16) {{
          tix.store %f, %o[%i, %j] : tensor<200x16xf32>
        }}
      }}
      %plain = math.{function} %y : tensor<200xf32>
      return %rows, %plain : tensor<200x16xf32>, tensor<200xf32>
    }}"""
    x = np.abs(normal(200)) * 3
    rows, plain = compiled(text, target)(x, x)
    assert_close(rows[:, 5], plain)


@pytest.mark.parametrize("target", TARGETS)
def test_a_scatter_of_halves_accumulates_in_f32(target):
    text = (LIT / "passes/common/widen.mlir").read_text()
    program = compiled(text, target, "scattered_sum")
    start, ones = np.full(2, 256, ml_dtypes.bfloat16), np.ones(40, ml_dtypes.bfloat16)
    assert program(start, ones).tolist() == [296, 256]
