"""Helpers for the tests of the torch.compile backend."""

import copy

import pytest
import torch
from torch.utils._pytree import tree_leaves

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="this machine has no NVIDIA GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch._dynamo.reset()
    torch.manual_seed(0)


def strict(function, dynamic=False, **options):
    options = {"strict": True, **options}
    return torch.compile(function, backend="tilewright", fullgraph=True, dynamic=dynamic, options=options)


def layout(tensor, inputs):
    strides = [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
    address = tensor.untyped_storage().data_ptr()
    return (strides, [address == x.untyped_storage().data_ptr() for x in inputs]) if tensor.numel() else None


def assert_like_eager(compiled, function, inputs, **tolerance):
    ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    assert_alike(compiled(*ours), ours, function(*theirs), theirs, **tolerance)


def assert_alike(actual, ours, expected, theirs, **tolerance):
    """Values, dtypes, strides, aliasing, and what becomes of the inputs."""
    torch.testing.assert_close((actual, ours), (expected, theirs), equal_nan=True, **tolerance)
    ours, theirs = ([x for x in side if torch.is_tensor(x)] for side in (ours, theirs))
    assert [layout(t, ours) for t in tree_leaves(actual)] == [
        layout(t, theirs) for t in tree_leaves(expected)
    ]
