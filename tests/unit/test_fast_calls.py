"""Calls behave alike with the extension that speeds them up and without it."""

import sys
import warnings

import numpy as np
import pytest

import tilewright
from tilewright.runtime import fast_calls

FIRST_OF_ROWS = """
func.func @main(%x: tensor<?x?xf32>, %ids: tensor<2xi64>) -> tensor<2xf32> {
  %zero = arith.constant 0 : index
  %empty = tensor.empty() : tensor<2xf32>
  %picked = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                            iterator_types = ["parallel"]}
      ins(%ids : tensor<2xi64>) outs(%empty : tensor<2xf32>) {
  ^bb0(%id: i64, %out: f32):
    %row = arith.index_cast %id : i64 to index
    %element = tensor.extract %x[%row, %zero] : tensor<?x?xf32>
    linalg.yield %element : f32
  } -> tensor<2xf32>
  return %picked : tensor<2xf32>
}"""


@pytest.fixture(params=["extension", "python"])
def program(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(fast_calls, "load", lambda: None)
    compiled = tilewright.compile(FIRST_OF_ROWS)
    if request.param == "extension" and fast_calls.load() is None:
        pytest.skip("this Python has no headers to build the extension with")
    return compiled


def test_arrays_that_differ_in_one_trait_do_not_share_a_plan(program):
    x, ids = np.arange(16, dtype=np.float32).reshape(4, 4), np.array([3, 1])
    misaligned = np.ndarray((4, 4), np.float32, np.zeros(65, np.uint8), 1)
    misaligned[...] = x
    for _ in range(2):
        for variant in (x, x.T, x[::-1], x.astype(">f4"), misaligned, x.view(np.ma.MaskedArray)):
            assert program(variant, ids).tolist() == variant[ids, 0].tolist()
        with pytest.raises(tilewright.Error, match="expected dtype float32, found int32"):
            program(x.view(np.int32), ids)
        with pytest.raises(tilewright.Error, match="out of"):
            program(x[:3], ids)


def test_tensors_that_differ_in_one_trait_do_not_share_a_plan(program):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    x, ids = torch.arange(20.0).view(5, 4), torch.tensor([3, 1])
    for _ in range(3):
        for variant in (x[:4], x[1:], x[1:].t(), x[1:]._neg_view(), torch.nn.Parameter(x)):
            assert program(variant, ids).tolist() == variant[ids, 0].tolist()
        for wrong in (x[:4].to("meta"), x[:4].to_sparse(), x[:4].int(), torch._efficientzerotensor(4, 4)):
            with pytest.raises(tilewright.Error, match="argument 0"):
                program(wrong, ids)


def test_a_call_leaks_no_references(program):
    x, good, bad = np.ones((4, 4), np.float32), np.array([0, 1]), np.array([0, 4])
    program(x, good)
    before = sys.getrefcount(x)
    result = program(x, good)
    with pytest.raises(tilewright.Error):
        program(x, bad)
    assert (sys.getrefcount(x), sys.getrefcount(result)) == (before, 2)


@pytest.mark.parametrize("target", ["cpu", "interpreter"])
def test_a_mask_is_refused_even_where_a_plan_would_fit(program, target):
    program = program if target == "cpu" else tilewright.compile(FIRST_OF_ROWS, target)
    x, ids = np.ma.array(np.ones((4, 4), np.float32), mask=False), np.array([3, 1])
    assert program(x, ids).tolist() == [1, 1]
    x[3, 0] = np.ma.masked
    with pytest.raises(tilewright.Error, match="argument 0 of 'main': it has masked elements"):
        program(x, ids)


def test_a_masked_index_is_refused():
    program = tilewright.compile("func.func @f(%n: index) -> index { return %n : index }", "interpreter")
    assert program(np.ma.array(3)) == 3
    with pytest.raises(tilewright.Error, match="it has masked elements"):
        program(np.ma.array(3, mask=True))


def test_a_tangent_is_refused_even_where_a_plan_would_fit(program):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    forward_ad, x, ids = torch.autograd.forward_ad, torch.ones(4, 4), torch.tensor([3, 1])
    for _ in range(2):
        program(x, ids)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x)
        assert program(dual.detach(), ids).tolist() == [1, 1]
        with pytest.raises(tilewright.Error, match="argument 0 of 'main': it has a forward-mode tangent"):
            program(dual, ids)


def test_tensors_that_stand_for_more_than_their_memory_are_refused(program):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    x, ids = torch.ones(4, 4), torch.tensor([3, 1])

    def call(x):
        return program(x, ids)

    for attempt in (
        lambda: torch.func.jvp(call, (x,), (x,)),
        lambda: torch.func.grad(lambda x: call(x).sum())(x),
        lambda: torch.func.vmap(call)(torch.ones(3, 4, 4)),
        lambda: torch.func.functionalize(call)(x),
        lambda: call(torch.masked.masked_tensor(x, x > 1)),
    ):
        call(x), call(x)
        with pytest.raises(tilewright.Error, match="argument 0"), warnings.catch_warnings(action="ignore"):
            attempt()
