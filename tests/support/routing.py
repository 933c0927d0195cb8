"""The routing example as a module, and what PyTorch's own autograd gives for it."""

import runpy
from types import SimpleNamespace

import pytest

from support import ROOT

routing_example = SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / "moe_routing.py")))


def step_in_eager_torch(arrays):
    """`step_in_torch` with no compiled kernel."""
    pytest.importorskip("torch")

    def permute(tokens, row_map, capacity):
        kept = row_map >= 0
        rows = tokens.new_zeros(capacity, tokens.shape[1])
        return rows.index_put((row_map[kept].long(),), tokens[kept.nonzero()[:, 0]])

    def unpermute(rows, row_map, probs):
        return (rows[row_map.long()] * (probs * (row_map >= 0))[..., None]).sum(1)

    return routing_example.step_in_torch((permute, unpermute), arrays)
