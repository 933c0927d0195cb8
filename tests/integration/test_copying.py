"""Programs are copied and pickled."""

import copy
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
from support import TARGETS
from support.each_target import skip_without_package
from support.tuning_support import centered, doubled, small_integers, time_by_text

import tilewright
from tilewright import ir


@pytest.mark.parametrize("target", TARGETS)
def test_copies_and_pickles_work_without_the_source_file(tmp_path, target):
    skip_without_package(target)
    path, x = tmp_path / "in.mlir", small_integers(8)
    path.write_text(ir.to_text(doubled(8)))
    program = tilewright.compile(path, target, emulate=target not in ("cpu", "scalar", "interpreter"))
    program(x)
    path.unlink()
    loaded = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(program))))
    for other in (copy.copy(program), copy.deepcopy({"held": program})["held"], loaded):
        assert (type(other), other.source, other.target) == (type(program), program.source, target)
        assert other(x).tolist() == (2 * x).tolist()


def test_a_function_for_jax():
    jax = pytest.importorskip("jax")
    from tilewright.jax import compile

    function, x = compile(doubled(8), "pallas", emulate=True), small_integers(8)
    for other in (copy.deepcopy(function), pickle.loads(pickle.dumps(function))):
        assert jax.jit(other)(x).tolist() == (2 * x).tolist()


def test_a_tuned_program_takes_its_choices_to_another_process(tmp_path, monkeypatch):
    record, x = tmp_path / "record", small_integers(64, 512)
    default = tilewright.compile(centered(64, 512)).source
    timed = time_by_text(monkeypatch, lambda source: 2.0 if source == default else 1.0)
    program = tilewright.compile(centered(64, 512), tuning=record, tune=1e6)
    program(x)
    with warnings.catch_warnings(action="ignore"):
        tuned = tilewright.compile(centered(64, 512), tuning=record).source
    assert timed and tuned != default
    record.unlink()
    script = """import pickle, sys
program, x = pickle.load(sys.stdin.buffer)
pickle.dump((program.source, program(x), program(x.copy("F"))), sys.stdout.buffer)"""
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((program, x)))
    source, *results = pickle.loads(output)
    assert source == tuned and not record.exists()
    assert all(np.array_equal(result, x - x.sum(1, keepdims=True)) for result in results)
