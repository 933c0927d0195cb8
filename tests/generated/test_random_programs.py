"""A fixed sample of generated programs. `tests/fuzz.py` makes long runs, and shrinks what fails here."""

import re
from pathlib import Path

import pytest
from support.mlir_opt import needs_mlir

from generated.mlir.check import check
from generated.mlir.programs import SMALL, trial_for
from generated.mlir.trial import Trial
from tilewright.element_types import DTYPE_NAMES, HELD_AS

TARGETS = ("avx512", "avx2", "scalar", "avx512", "avx2")


@pytest.mark.parametrize("seed", range(70))
def test_on_a_cpu(seed):
    check(trial_for(seed), TARGETS[seed % len(TARGETS)])


@pytest.mark.parametrize("seed", range(70, 85))
def test_through_triton(seed):
    check(trial_for(seed, SMALL), "cuda")


@needs_mlir
@pytest.mark.parametrize("seed", range(15))
def test_the_interpreter_against_upstream(seed):
    candidates = map(trial_for, range(seed, 1000, 15))
    check(next(trial for trial in candidates if trial.literal), "mlir-runner")


def test_the_sample_has_every_type_and_kind_of_op():
    trials = [trial_for(seed) for seed in range(70)]
    text = "".join(trial.text for trial in trials)
    assert set(re.findall(r"x([a-z]+\d*)>", text)) >= set(DTYPE_NAMES) - set(HELD_AS)
    ops = ["collapse_shape", "expand_shape", "extract_slice", "concat", "pad", "transpose", "%wrapped"]
    assert [op for op in [*ops, '"reduction"', "%product", "%better", " + d", "<?x"] if op not in text] == []
    sizes = {size for trial in trials for argument in trial.arguments for size in argument.shape}
    assert sizes >= {0, 1, 7, 8, 9, 15, 16, 17} and max(sizes) > 2000
    assert any(trial.order and trial.order[1] for trial in trials)


def test_a_seed_names_one_program():
    assert trial_for(3) == trial_for(3) != trial_for(4)


def test_buffers_on_the_stack_outlive_a_kernel_that_gcc_misjudges():
    """g++ 12 took the last kernel for one that reads nothing, and freed the stack before calling it."""
    check(Trial.load(Path(__file__).parent / "found" / "stack_freed_early"), "scalar")
