"""The routing example against PyTorch autograd."""

from pathlib import Path

import numpy as np
import pytest
from support import assert_close
from support.each_target import compiled

import tilewright

torch = pytest.importorskip("torch")
EXAMPLE = Path(__file__).parents[2] / "examples" / "moe_routing.mlir"


def entries(target):
    names = "permute", "unpermute", "unpermute_backward"
    return [compiled(EXAMPLE, target, name) for name in names]


def routing(count, choices, width):
    """Tokens, a row map that drops about a quarter of the choices, probabilities and the experts' rows."""
    random, capacity = np.random.default_rng(0), count * choices + 3
    row_map = random.permutation(capacity)[: count * choices].reshape(count, choices).astype(np.int32)
    row_map[random.random(row_map.shape) < 0.25] = -1
    shapes = (count, width), (count, choices), (capacity, width)
    tokens, probs, rows = (random.standard_normal(shape, np.float32) for shape in shapes)
    return tokens, row_map, probs, rows


@pytest.mark.parametrize("target", ["interpreter", "avx2", "avx512", "cuda"])
def test_routing_matches_autograd(target):
    permute, unpermute, backward = entries(target)
    for sizes in [(9, 2, 37), (5, 3, 1), (0, 2, 8), *[(300, 4, 200)] * (target != "cuda")]:
        tokens, row_map, probs, rows = routing(*sizes)
        kept = row_map >= 0
        expected = rows.copy()
        expected[row_map[kept]] = tokens[kept.nonzero()[0]]
        assert_close(permute(tokens, row_map, rows), expected)

        leaves = [torch.from_numpy(array).requires_grad_() for array in (rows, probs)]
        weights = leaves[1] * torch.from_numpy(kept)
        merged = (leaves[0][torch.from_numpy(row_map).long()] * weights[..., None]).sum(1)
        merged.backward(torch.from_numpy(tokens))
        assert_close(unpermute(rows, row_map, probs), merged.detach().numpy(), 1e-5, 1e-5)
        gradients = [leaf.grad.numpy() for leaf in leaves]
        assert_close(backward(tokens, rows, row_map, probs), gradients, 1e-5, 1e-4)


def test_bad_rows_and_sizes_raise():
    tokens, row_map, probs, rows = routing(9, 2, 37)
    _, unpermute, backward = entries("avx2")
    with pytest.raises(tilewright.Error, match="number of tokens"):
        backward(tokens[1:], rows, row_map, probs)
    row_map[4, 1] = -2
    with pytest.raises(tilewright.Error, match="row out of range"):
        unpermute(rows, row_map, probs)
