"""A sample of the generated PyTorch programs, and a fault that the generator must find."""

import pytest

torch = pytest.importorskip("torch")
from generated.pytorch.check import Mismatch, check_seed
from tilewright.pytorch.ops import pointwise

SHARE_OF_A_SUM = 103
CONCATENATED_HEADS = (258, 275)


@pytest.mark.parametrize("seed", [*range(20), SHARE_OF_A_SUM, *CONCATENATED_HEADS])
def test_generated_program(seed):
    check_seed(seed)


def test_a_product_with_the_reciprocal_is_found(monkeypatch):
    divide = pointwise._divide
    monkeypatch.setattr(pointwise, "_divide", lambda c, _, x, y: divide(c, lambda a, b: a * (1 / b), x, y))
    with pytest.raises(Mismatch):
        check_seed(SHARE_OF_A_SUM)
