"""--check-each-pass as users meet it. `test_planted_faults.py` tries it on faults in our own passes."""

import re
import shlex
import tempfile
from pathlib import Path

import faulty_passes
import numpy as np
import pytest
from support import SOFTMAX, corpus_cases, has_isa
from support.each_target import skip_without_package

from tilewright import Error, ir
from tilewright.checking.inputs import generate_inputs
from tilewright.checking.subject import Subject
from tilewright.lowering.pipelines.registry import PASSES
from tilewright.reference.interpreter import interpret
from tilewright.tools.opt_tool import main

PLUGIN = f"--load-plugin={faulty_passes.__file__}"
NEGATE = """func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {
  %r = linalg.map { arith.negf } ins(%x : tensor<3xf32>) outs(%x : tensor<3xf32>)
  return %r : tensor<3xf32>
}"""


@pytest.fixture(autouse=True)
def reproducers_in_own_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def check(capsys, tmp_path):
    """Runs the tool on a path or on text, and gives its status and its standard error."""

    def run(source, *flags):
        if isinstance(source, str):
            (tmp_path / "in.mlir").write_text(source)
            source = tmp_path / "in.mlir"
        status = main([str(source), "--check-each-pass", PLUGIN, *map(str, flags)])
        return status, capsys.readouterr().err

    return run


def test_a_plugin_is_blamed_at_the_op_that_it_broke_and_the_reproducer_fails_alike(check, capsys, tmp_path):
    output = tmp_path / "out.mlir"
    output.write_text("kept")
    status, message = check(SOFTMAX, "-p", "linalg-to-tix,fuse,swap-subtractions,cse", "-o", output)
    first_line = message.partition("\n")[0]
    assert status == 1 and output.read_text() == "kept"
    assert first_line.startswith(f"{SOFTMAX}:18:5: error: pass 'swap-subtractions' changed the results")
    assert re.search(r"result 0 at \[0, 0\] is 0\.\d+, but was 0\.\d+ \(185 of 185 elements", first_line)

    assert "tix.kernel" in Path(re.search("reproducer: (.*)", message)[1]).read_text()
    assert main(shlex.split(re.search("run it again: opt-tool (.*)", message)[1])) == 1
    assert capsys.readouterr().err.partition(", this one")[0] == first_line.partition(", this one")[0]


def test_only_a_pass_that_declares_it_may_change_rounding(check):
    divide = """func.func @f(%x: tensor<99xf32>, %y: tensor<99xf32>) -> tensor<99xf32> {
      %r = linalg.map { arith.divf } ins(%x, %y : tensor<99xf32>, tensor<99xf32>) outs(%x : tensor<99xf32>)
      return %r : tensor<99xf32>
    }"""
    status, message = check(divide, "--reciprocals")
    assert status == 1 and "`changes_rounding = True`" in message
    assert check(SOFTMAX, "--declared-reciprocals")[0] == 0
    status, message = check(SOFTMAX, "--declared-reciprocals=numerator=1.0002")
    assert status == 1 and "changes_rounding" not in message


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_declares_what_its_documentation_says(name):
    definition = PASSES[name]()
    says_so = re.search(r"[Cc]hanges\s+(the\s+)?rounding", definition.__doc__) is not None
    assert getattr(definition, "changes_rounding", False) == says_so, "see docs/debugging.md#rounding"


@pytest.mark.parametrize(
    ("name", "saying"),
    [
        ("crash-on-exp", r"faulty_passes.py:\d+:1: error: pass 'crash-on-exp' failed: IndexError"),
        ("knot-divisions", r"softmax.mlir:30:5: error: invalid IR after pass 'knot-divisions'"),
    ],
)
def test_crashes_and_invalid_ir_get_a_reproducer_too(check, name, saying):
    status, message = check(SOFTMAX, f"--{name}")
    assert status == 1 and re.search(saying, message) and "reproducer: " in message


def test_given_inputs_are_the_only_ones(check, tmp_path):
    for value, status in ((-999, 0), (-1001, 1)):
        np.savez(tmp_path / "data.npz", arg0=np.float32([1, value, 3]))
        found, message = check(NEGATE, "--clamp-at-thousand", "--inputs", tmp_path / "data.npz")
        assert found == status
    assert "result 0 at [1] is 1000.0, but was 1001.0 (1 of 3 elements differ)" in message


def test_bad_inputs_blame_no_pass(check, capsys, tmp_path):
    data = tmp_path / "data.npz"
    assert check(NEGATE, "--inputs", data) == (
        1,
        f"opt-tool: error: cannot read '{data}': No such file or directory\n",
    )
    np.savez(data, arg0=np.zeros(4, np.float32))
    assert "in.mlir:1:1: error: the inputs are not valid: argument 0" in check(NEGATE, "--inputs", data)[1]
    assert main([str(SOFTMAX), "--inputs", str(data)]) == 1
    assert "used only by --check-each-pass" in capsys.readouterr().err


def test_checking_nothing_is_no_success(check):
    hopeless = NEGATE.replace("  return", '  %no = arith.constant false\n  cf.assert %no, "never"\n  return')
    status, message = check(hopeless, "--cse")
    assert status == 1 and "in.mlir:4:3: error: cannot check the passes: found no valid inputs" in message
    status, message = check(hopeless + NEGATE.replace("@f", "@g"), "--cse")
    assert status == 1 and "cannot check every pass: 'f' is not checked: found no valid inputs" in message


def test_every_public_function_is_checked(check):
    harmless = NEGATE.replace("@f", "@first").replace("arith.negf", "math.absf")
    status, message = check(f"{harmless}\n{NEGATE}", "--clamp-at-thousand")
    assert status == 1 and "changed the results of 'f'" in message


def test_stages_in_a_users_dialect_are_bridged(check):
    status, message = check(SOFTMAX, "--raise-to-toy", "--lower-toy")
    assert status == 0 and "'raise-to-toy', 'lower-toy' are checked only as a whole" in message
    status, message = check(SOFTMAX, "--raise-to-toy", "--lower-toy=wrongly")
    assert status == 1 and "one of the passes 'raise-to-toy', 'lower-toy' changed" in message
    assert "is not checked after pass 'raise-to-toy'" in check(SOFTMAX, "--raise-to-toy")[1]
    toy = (
        "func.func @f(%x: f32, %y: f32) -> f32 {\n"
        + '%r = "toy.minus"(%x, %y) : (f32, f32) -> f32\nreturn %r : f32 }'
    )
    assert "checked only after pass 'lower-toy'" in check(toy, "--lower-toy")[1]
    assert "pass 'swap-subtractions' changed" in check(toy, "--lower-toy", "--swap-subtractions")[1]


def test_a_pass_that_changes_nothing_costs_no_run(check, monkeypatch):
    monkeypatch.setattr(Subject, "advance", None)
    assert "0 of 2 passes changed the IR" in check(NEGATE, "--fuse", "--hoist")[1]


def test_layouts_in_which_elements_overlap(check):
    assert check(SOFTMAX, "--linalg-to-tix", "--set-layouts=strides=0xd", "--bufferize")[0] == 0


def test_pass_manager():
    module, passes = ir.parse(NEGATE, "in.mlir"), ir.PassManager("linalg-to-tix")
    assert "kept its results on 7 generated sets" in passes.check(module)[0]
    assert "tix.kernel" in ir.to_text(module)
    passes.append(faulty_passes.ClampAtThousand())
    assert passes.check(ir.parse(NEGATE), [np.float32([1, 2, 3])])
    with pytest.raises(
        Error, match=r"(?s)in.mlir:2:.*'clamp-at-thousand'.* is 1000.0, but was inf.*reproducer"
    ):
        passes.check(ir.parse(NEGATE, "in.mlir"))


def generated(name):
    (case,) = corpus_cases(name)
    module = case.module()
    samples = list(generate_inputs(module, module.body.block.last_op, lambda x: interpret(module, x)))
    return samples, [interpret(module, arguments) for arguments in samples]


def test_generated_sizes_are_ragged_and_indices_reach_over_their_range():
    samples, _ = generated("dyn_embedding")
    shapes = [ids.shape for _, ids, _ in samples]
    assert {(5, 37), (1, 1), (0, 0)} <= set(shapes)
    assert (samples[0][1].min(), samples[0][1].max()) == (0, 127)
    table = samples[1][0]
    assert np.isnan(table).any() and np.isneginf(table).any() and np.signbit(table[table == 0]).any()


def test_generated_values_leave_the_results_finite_where_signs_decide_that():
    samples, results = generated("resnet_basic_block")
    assert len(samples) == 4 and np.isfinite(results[0][0]).all() and (samples[0][0] < 0).any()


@pytest.mark.parametrize(
    ("name", "target"),
    [("erf_log_pow", "avx2"), ("swiglu_f16", "avx512"), ("max_argmax_ties", "cuda")],
)
def test_a_sample_of_the_corpus(name, target):
    """`python tests/check_corpus.py` runs all of it."""
    skip_without_package(target)
    last = ir.PassManager(f"lower{{target={target}}}").check(corpus_cases(name)[0].module())[-1]
    assert "gave the same results" in last
    assert target == "cuda" or ("under emulation" in last) == (not has_isa(target))
