"""The means of a long run must notice each kind of fault, planted here, and a sample runs under them."""

import ctypes
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import corpus_cases
from support.mlir_opt import needs_mlir

from generated.mlir.campaign import Campaign
from generated.mlir.check import check
from generated.mlir.programs import trial_for
from generated.mlir.sandbox import Failure, Sandbox, why_not_sanitized
from generated.mlir.trial import Trial
from tilewright.runtime.toolchain import build
from tilewright.targets.host import best_isa


def needs_sanitizer(target):
    return pytest.mark.skipif(bool(reason := why_not_sanitized(target)), reason=reason or "")


@pytest.fixture(scope="module")
def plain():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def sanitized():
    with Sandbox("cpp") as sandbox:
        yield sandbox


def shifted_copy(read=0, write=0):
    """Code on buffers is not checked, so a shift takes an access one element out of its array."""
    text = f"""
    func.func @main(%x: memref<?xf32>) -> memref<?xf32> {{
      %n = tix.dim %x[0] : memref<?xf32>
      %y = tix.alloc(%n) : memref<?xf32>
      %read = arith.constant {read} : index
      %write = arith.constant {write} : index
      tix.kernel (%i < %n) {{
        %from = arith.addi %i, %read : index
        %to = arith.addi %i, %write : index
        %v = tix.load %x[%from] : memref<?xf32>
        tix.store %v, %y[%to] : memref<?xf32>
      }}
      return %y : memref<?xf32>
    }}"""
    ones = np.ones(13, np.float32)
    # Any finite result passes, so that only the access itself can be blamed.
    return Trial(text, [ones], [1e38], expected=[ones])


@pytest.mark.parametrize("shift", [{"read": 1}, {"read": -1}, {"write": 1}, {"write": -1}], ids=str)
def test_guard_pages_stop_an_access_beside_an_array(plain, shift):
    plain.call(check, shifted_copy(), best_isa())
    with pytest.raises(Failure, match="SIGSEGV"):
        plain.call(check, shifted_copy(**shift), best_isa())


@pytest.mark.parametrize("target", ["scalar", pytest.param("mlir-runner", marks=needs_mlir)])
def test_a_wrong_result_is_noticed(target):
    text = "func.func @main(%x: tensor<3xi8>) -> tensor<3xi8> { return %x : tensor<3xi8> }"
    with pytest.raises(AssertionError, match="Mismatched elements: 1 / 3"):
        check(Trial(text, [np.int8([1, 2, 3])], [0], expected=[np.int8([1, 2, 4])]), target)


def test_a_hang_is_a_failure():
    with Sandbox(patience=1) as sandbox, pytest.raises(Failure, match="no answer"):
        sandbox.call(time.sleep, 10**6)


class ProductsFail(Campaign):
    def failure_of(self, trial, target):
        return Failure("planted", "") if "%product" in trial.text else None


def test_a_failure_is_shrunk_and_saved(tmp_path):
    seed = next(n for n in range(100) if "%product" in (text := trial_for(n).text) and text.count("\n") > 60)
    assert ProductsFail(("scalar",), tmp_path).examine(seed) == {("scalar", "failed"): 1}
    saved = Trial.load(folder := tmp_path / f"{seed}-scalar")
    assert "%product" in saved.text and saved.text.count("linalg.generic") == 1
    assert sum(argument.size for argument in saved.arguments) < 20
    assert f"--replay {folder} --targets scalar" in (folder / "report.txt").read_text()


def test_the_command_counts_outcomes_and_replays_a_saved_trial(tmp_path):
    replace(shifted_copy(read=1), expected=None).save(tmp_path)
    options = ["--seeds", "0:2", "--replay", tmp_path, "--targets", "scalar", "--workers", "1"]
    command = [sys.executable, Path(__file__).parents[1] / "fuzz.py", *options]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stdout.endswith("3 of 3 programs. scalar: 1 failed; scalar: 2 passed\n")


@needs_sanitizer("scalar")
@pytest.mark.parametrize(
    ("statement", "report"),
    [
        ("volatile int a = 2147483647; return a + 1;", "signed integer overflow"),
        ("volatile int* volatile a = new int[3]; return a[3];", "heap-buffer-overflow"),
    ],
    ids=["UBSan", "AddressSanitizer"],
)
def test_the_sanitizers_watch_what_the_toolchain_builds(sanitized, statement, report):
    library = sanitized.call(build, f"int on_loading = [] {{ {statement} }}();", "scalar")
    with pytest.raises(Failure, match=report):
        sanitized.call(ctypes.CDLL, library)


@needs_sanitizer("scalar")
def test_a_temporary_has_no_slack_to_hide_an_access_past_its_end(sanitized):
    trial = shifted_copy(read=1)
    copy = """
      %t = tix.alloc(%n) : memref<?xf32>
      tix.kernel (%k < %n) {
        %given = tix.load %x[%k] : memref<?xf32>
        tix.store %given, %t[%k] : memref<?xf32>
      }
      %y ="""
    text = trial.text.replace("%x[%from]", "%t[%from]").replace("%y =", copy)
    with pytest.raises(Failure, match="use-after-poison"):
        sanitized.call(check, replace(trial, text=text), "scalar")


@needs_sanitizer("scalar")
@pytest.mark.parametrize(
    ("name", "target"), [("dyn_matmul_relu", "avx2"), ("cat_pad_flip", "avx512"), ("casts", "scalar")]
)
def test_the_corpus_under_sanitizers(sanitized, name, target):
    for trial in Trial.from_corpus(*corpus_cases(name)):
        sanitized.call(check, trial, target)


@needs_sanitizer("scalar")
@pytest.mark.parametrize("seed", range(100, 104))
def test_generated_programs_under_sanitizers(sanitized, seed):
    sanitized.call(check, trial_for(seed), best_isa())


@needs_sanitizer("cuda")
def test_triton_under_compute_sanitizer():
    with Sandbox("cuda") as sandbox:
        for trial in [shifted_copy(), *map(trial_for, range(4))]:
            sandbox.call(check, trial, "cuda")
        with pytest.raises(Failure, match="Invalid __global__ read"):
            sandbox.call(check, shifted_copy(read=1), "cuda")
