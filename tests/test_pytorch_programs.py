"""A sample of the generated PyTorch programs, and faults that the generator must find."""

import pytest

torch = pytest.importorskip("torch")
from torch_fuzzing.check import check_seed


@pytest.mark.parametrize("seed", range(24))
def test_generated_program(seed):
    check_seed(seed)
