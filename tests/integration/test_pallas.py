"""Programs through Pallas in interpret mode, and exported for a TPU.

TILEWRIGHT_FUZZ_SEEDS=0:500 makes a long run of the random ones, and of the whole corpus.
"""

import os

import numpy as np
import pytest
from generated.mlir.programs import SMALL, trial_for
from support import CORPUS, SOFTMAX, assert_close, corpus_cases, run_pipeline, scan_programs
from support import tile_programs as programs
from support.dot_programs import arguments_for, contraction
from support.routing import routing_example, step_in_eager_torch

import tilewright
from tilewright.frontends.printer import print_module
from tilewright.lowering.emit.pallas import emit_pallas
from tilewright.lowering.pipelines.lower import Lower
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.reference.interpreter import interpret

jax = pytest.importorskip("jax")

from support.pallas_support import check, emitted_for, emulated, export_for_tpu, runs_only_interpreted  # noqa: E402

import tilewright.jax  # noqa: E402

LONG_RUN = os.environ.get("TILEWRIGHT_FUZZ_SEEDS")
SEEDS = range(*map(int, (LONG_RUN or "1:5").split(":")))
FOR_TPU = (
    "cat_pad_flip", "dyn_masked_softmax", "dyn_matmul_relu", "jax_einsum_attention", "jax_softmax_argmax",
    "permute_rank4", "rms_norm_bf16", "strided_slices", "transpose_add",
)  # fmt: skip
INTERPRETED = ("cross_entropy", "damped_wave_f64", "reshape_regroup")


@pytest.mark.parametrize("case", corpus_cases(*(() if LONG_RUN else FOR_TPU + INTERPRETED)), ids=str)
def test_corpus(case):
    program = emulated(case.path, case.entry)
    case.check(program)
    assert not jax.config.jax_enable_x64
    assert case.name not in (FOR_TPU if runs_only_interpreted(program) else INTERPRETED)
    if not runs_only_interpreted(program):
        assert "tpu_custom_call" in export_for_tpu(
            program.source, next(case.samples())[0], program.entry.symbol
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(seed):
    trial = trial_for(seed, SMALL)
    check(trial.text, trial.arguments, max(trial.atol))


@pytest.mark.parametrize("name", ["cat_pad_flip", "permute_rank4"])
def test_each_pass_keeps_the_values_and_resumes_through_text(name):
    (case,) = corpus_cases(name)
    module = case.module()
    for step in Lower("pallas").expand():
        run_passes(module, [step], verify_each=True)
        module = run_pipeline(print_module(module))
        if step.name in ("schedule-tpu", "form-block-specs", "legalize-tpu", "infer-masks"):
            case.check_module(module)
    assert emit_pallas(module).source == emitted_for(case.text).source == emulated(module).source


def test_one_program_takes_ragged_empty_and_long_rows():
    text = SOFTMAX.read_text()
    program = emulated(text)
    for shape in [(0, 5), (3, 0), (1, 1), (300, 1100)]:
        x = programs.normal(*shape)
        x[1:2, 1:2] = np.nan
        assert_close(program(x), interpret(run_pipeline(text), [x]), 1e-5, 1e-7)


@pytest.mark.parametrize("combiner", ["maximumf", "addf"])
def test_nan_survives_a_maximum_in_a_large_block(combiner):
    text = f"""
    func.func @main(%x: tensor<64x512xf32>, %start: tensor<64xf32>) -> tensor<64xf32> {{
      %r = linalg.reduce ins(%x : tensor<64x512xf32>) outs(%start : tensor<64xf32>) dimensions = [1]
        (%v: f32, %held: f32) {{
          %zero = arith.constant 0.0 : f32
          %term = arith.maximumf %v, %zero : f32
          %merged = arith.{combiner} %term, %held : f32
          linalg.yield %merged : f32
        }}
      return %r : tensor<64xf32>
    }}"""
    x = programs.normal(64, 512)
    x[5, 77] = x[63, 499] = np.nan
    check(text, [x, x[:, 0].copy()], 1e-5)


def test_a_product_takes_several_tiles_and_an_empty_sum():
    types = ("bf16", "bf16", "f32")
    text, shapes = contraction("m,k;n,k;m,n", {"m": 300, "n": 260, "k": 270}, types, dynamic="k")
    left, right = arguments_for(text, shapes)
    program = check(text, [left, right])
    assert "lax.dot_general" in program.source and not runs_only_interpreted(program)
    assert_close(program(left[:, :0], right[:, :0]), np.zeros((300, 260), np.float32))


def test_scans_and_scatters():
    x = np.random.default_rng(0).integers(-2, 3, (3, 700)).astype(np.float32)
    check(scan_programs.running(("?", "?"), 1, "f32", "addf", "-0.0", reverse=True), [x])
    for combiner in ("", "addf"):
        text = scan_programs.scatter((2, 700), (3, 700), 0, [0], combiner=combiner)
        check(text, [x[:2], np.array([1, 0, 1]), x])


def test_arguments_of_each_kind():
    program, x, row = emulated(programs.add_row(9, 20)), programs.normal(9, 20), programs.normal(20)
    result = program(np.asfortranarray(x), row[::-1])
    assert_close(result, x + row[::-1])
    assert isinstance(result, np.ndarray) and result.flags.writeable
    assert isinstance(program(jax.numpy.asarray(x), row), jax.Array)
    assert_close(jax.jit(lambda a: program(a * 2, row) + 1)(x), x * 2 + row + 1, 1e-6, 1e-6)
    with jax.enable_x64(True):
        assert_close(jax.jit(program)(x, row), x + row)
    with pytest.raises(tilewright.Error, match="argument 1 of 'main': expected rank 1"):
        jax.jit(program)(x, x)
    torch = pytest.importorskip("torch")
    assert torch.equal(program(torch.from_numpy(x), torch.from_numpy(row)), torch.from_numpy(x + row))


def test_64_bit_results_inside_jit_need_the_callers_consent():
    program, x = emulated(programs.argmax(4, 9)), programs.normal(4, 9)
    expected = interpret(run_pipeline(programs.argmax(4, 9)), [x])
    assert_close(program(jax.numpy.asarray(x)), expected)
    with pytest.raises(tilewright.Error, match=r"must run under jax\.enable_x64"):
        jax.jit(program)(x)
    with jax.enable_x64(True):
        assert_close(jax.jit(program)(x), expected)


def test_routing_matches_autograd_and_reports_a_bad_row():
    routing = routing_example.routing_for_jax("pallas", emulate=True)
    arrays = _, row_map, probs, gains = routing_example.sample(9, 2, 37)
    assert_close(routing_example.step_in_jax(routing, arrays), step_in_eager_torch(arrays), 1e-4, 1e-3)
    tilewright.synchronize()
    row_map[4, 1] = -2
    with pytest.raises(tilewright.Error, match=r"moe_routing.mlir:\d+:\d+: error: row out of range"):
        emulated(routing_example.SOURCE, "unpermute")(gains, row_map, probs)
    with pytest.raises(jax.errors.JaxRuntimeError, match="row out of range"):
        np.asarray(jax.jit(routing[1])(gains, row_map, probs))
    with pytest.raises(tilewright.Error, match="row out of range"):
        tilewright.synchronize()


@pytest.mark.skipif(jax.default_backend() == "tpu", reason="this machine has a TPU")
def test_interpret_mode_is_never_chosen_silently():
    with pytest.raises(tilewright.Error, match=r"needs a TPU.*emulate=True"):
        tilewright.compile(programs.softmax(4, 9), "pallas")


@pytest.mark.parametrize(
    ("name", "reason"),
    [("jax_take", "'tile.load' needs a gather"), ("erf_log_pow", "'expm1' needs the function expm1")],
)
def test_what_a_tpu_lacks_is_a_located_error(name, reason):
    (case,) = corpus_cases(name)
    with pytest.raises(tilewright.Error, match=rf"{name}.mlir:\d+:\d+: error: {reason}"):
        tilewright.compile(CORPUS / f"{name}.mlir", "pallas")
    with pytest.raises(Exception, match=r"(?i)gather|expm1|shape mismatch"):
        export_for_tpu(emulated(case.path).source, next(case.samples())[0])


def test_sizes_past_32_bit_indices_are_refused():
    program = emulated(SOFTMAX)
    with pytest.raises(tilewright.Error, match=r"a size exceeds 2\^30"):
        jax.eval_shape(program, jax.ShapeDtypeStruct((1, 2**31), np.float32))


def test_ir_for_pallas_is_refused_by_other_targets():
    with pytest.raises(tilewright.Error, match="already lowered for Pallas"):
        tilewright.compile(run_pipeline(programs.softmax(4, 9), "lower{target=pallas}"), "cuda", emulate=True)
