"""Random programs against the interpreter. TILEWRIGHT_FUZZ_SEEDS=0:5000 makes a long run."""

import os

import numpy as np
import pytest
from random_programs import RandomProgram
from support import assert_close, has_isa, run_pipeline

import tilewright
from tilewright.reference.interpreter import interpret

SEEDS = range(*map(int, os.environ.get("TILEWRIGHT_FUZZ_SEEDS", "0:60").split(":")))
TARGETS = ("avx512", "avx2", "scalar", "avx512", "avx2", "cuda")
LARGEST_EMULATED = 20_000


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    program, target = RandomProgram(seed), TARGETS[seed % len(TARGETS)]
    if target == "cuda" and max(tensor.count for tensor in program.tensors) > LARGEST_EMULATED:
        target = "cpu"
    expected = interpret(run_pipeline(program.text), program.arguments)
    column_major = seed % 7 == 0
    arguments = [np.asfortranarray(a) if column_major and a.ndim > 1 else a for a in program.arguments]
    compiled = tilewright.compile(program.text, target, emulate=target != "cpu" and not has_isa(target))
    assert_close(compiled(*arguments), expected, program.tolerance, program.tolerance)
