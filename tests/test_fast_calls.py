"""Calls behave alike with the extension that speeds them up and without it."""

import sys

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
