"""The routing example against PyTorch autograd."""

import pytest
from support import assert_close
from support.each_target import compiled
from support.routing import routing_example
from support.tile_programs import normal

import tilewright

torch = pytest.importorskip("torch")


def entries(target):
    return [compiled(routing_example.SOURCE, target, name) for name in routing_example.ENTRIES]


def routing(count, choices, width):
    """The example's sample, with whole rows of the experts in place of their gains."""
    tokens, row_map, probs, gains = routing_example.sample(count, choices, width)
    return tokens, row_map, probs, normal(len(gains), width, seed=1)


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
