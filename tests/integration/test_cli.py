"""`tilewright run`."""

import io
import subprocess
import sys

import numpy as np
import pytest
from support import CORPUS, assert_close, corpus_cases

import tilewright
from tilewright.tools.cli import main

SQUARE = """func.func @square(%x: tensor<?xi32>) -> tensor<?xi32> {
  %r = linalg.map { arith.muli } ins(%x, %x : tensor<?xi32>, tensor<?xi32>) outs(%x : tensor<?xi32>)
  return %r : tensor<?xi32>
}
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command beside square.mlir and in.npz, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "square.mlir").write_text(SQUARE)
    np.savez("in.npz", arg0=np.int32([1, 2, 3]))

    def run_(*words, target="interpreter"):
        return main(["run", "--target", target, *map(str, words)]), *capsys.readouterr()

    return run_


def test_the_command_prints_results(run):
    command = [sys.executable, "-m", "tilewright.tools.cli", "run", "-", "--inputs", "in.npz"]
    process = subprocess.run(command, input=SQUARE, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "res0: int32[3]\n[1 4 9]\n", "")


def test_bf16_is_stored_as_float32(run):
    (case,) = corpus_cases("rms_norm_bf16")
    assert run(case.path, "--inputs", CORPUS / case.data[0], "-o", "out") == (0, "", "")
    with np.load("out") as saved, np.load(CORPUS / case.data[0]) as expected:
        assert saved.files == ["res0"]
        assert_close(saved["res0"], expected["res0"], case.rtol, case.atol)


def test_options_reach_the_compiler(run):
    options = ["--entry", "square", "--emulate", "--simdlen", "128", "--inputs", "in.npz"]
    status, output, messages = run("square.mlir", *options, target="avx512")
    assert (status, output) == (0, "res0: int32[3]\n[1 4 9]\n")
    assert "remark: SIMD is off" in messages


def test_random_inputs_are_announced_and_repeatable(run):
    status, output, messages = run("square.mlir")
    assert status == 0 and "seeded random ones: int32[19]" in messages
    assert run("square.mlir")[1] == output


@pytest.mark.parametrize(
    "case", corpus_cases("indexing", "dyn_add_layer_norm", "dyn_cat_split_heads", "dyn_matmul_relu"), ids=str
)
def test_random_inputs_are_valid(run, case):
    status, output, _ = run(case.path)
    assert status == 0 and output.startswith("res0: ")


def test_no_random_inputs_are_valid(run, tmp_path):
    body = '%no = arith.constant false\ncf.assert %no, "never"\nreturn'
    (tmp_path / "never.mlir").write_text(f"func.func @f(%n: index) {{ {body} }}")
    message = "never.mlir:2:1: error: never (on random inputs: give valid ones with --inputs)\n"
    assert run("never.mlir") == (1, "", message)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.mlir"], "tilewright: error: cannot read 'missing.mlir'"),
        (["bad.mlir"], "bad.mlir:1:"),
        (["huge.mlir"], "cannot allocate an input of shape"),
        (["square.mlir", "--target", "tpu"], "unknown target 'tpu'"),
        (["square.mlir", "--tma", "maybe"], "unknown tma setting 'maybe'"),
        (["square.mlir", "--inputs", "missing.npz"], "cannot read 'missing.npz': No such file"),
        (["square.mlir", "--inputs", "bad.mlir"], "cannot read 'bad.mlir' as an .npz file"),
        (
            ["square.mlir", "--inputs", "unnamed.npz"],
            "'square' takes arg0, but 'unnamed.npz' holds no arguments",
        ),
        (["square.mlir", "--inputs", "float.npz"], "expected dtype int32, found float64"),
        (["square.mlir", "--inputs", "in.npz", "-o", "missing/out.npz"], "cannot write 'missing/out.npz'"),
    ],
)
def test_errors_leave_the_output_alone(run, tmp_path, words, message):
    (tmp_path / "bad.mlir").write_text("func.func nonsense")
    (tmp_path / "huge.mlir").write_text(f"func.func @f(%x: tensor<{1 << 46}xf32>) {{ return }}")
    (tmp_path / "out.npz").write_text("earlier results")
    np.savez("unnamed.npz", np.int32([1]))
    np.savez("float.npz", arg0=np.ones(3))
    status, output, messages = run("-o", "out.npz", *words)
    assert (status, output) == (1, "") and message in messages and messages.count("\n") == 1
    assert (tmp_path / "out.npz").read_text() == "earlier results"


def test_results_on_standard_output(tmp_path, capsysbinary):
    (tmp_path / "square.mlir").write_text(SQUARE)
    assert main(["run", str(tmp_path / "square.mlir"), "--target", "interpreter", "-o", "-"]) == 0
    assert np.load(io.BytesIO(capsysbinary.readouterr().out))["res0"].shape == (19,)


def test_an_internal_error_gives_no_traceback(run, monkeypatch):
    monkeypatch.setattr(tilewright, "compile", lambda *arguments, **options: {}["key"])
    assert run("square.mlir") == (1, "", "tilewright: internal error: KeyError: 'key'\n")
