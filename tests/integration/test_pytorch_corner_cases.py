"""Programs on which a rewrite of the graph, or a lowering, could miss a case."""

import math

import pytest

torch = pytest.importorskip("torch")
from support.torch_support import assert_like_eager, fresh_dynamo, strict  # noqa: F401

import tilewright
from tilewright.pytorch import backend, bands

F = torch.nn.functional
ROWS, DEPTH, WORDS = 32, 4, 40


@pytest.fixture
def small_bands(monkeypatch):
    monkeypatch.setitem(bands._LARGE_BYTES, "cpu", ROWS * WORDS * 4)


def sum_of_two_products(x, w, v):
    return (x @ w + x.sin() @ v).logsumexp(-1)


def one_product_after_another(x, w, v):
    return ((x @ w).softmax(-1) @ v.T @ v).logsumexp(-1)


@pytest.mark.usefixtures("small_bands")
@pytest.mark.parametrize("function", [sum_of_two_products, one_product_after_another])
def test_wide_products_that_share_readers(function):
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(ROWS, DEPTH), *[(DEPTH, WORDS)] * 2]]
    results = [run(*inputs) for run in (strict(function, cpu="interpreter"), function)]
    ours, eager = ((result, torch.autograd.grad(result.sum(), inputs)) for result in results)
    torch.testing.assert_close(ours, eager, rtol=1e-4, atol=1e-4)


@pytest.mark.usefixtures("small_bands")
def test_bands_add_up_integers_exactly():
    def function(x, w):
        logits = x @ w
        return logits.amax(-1), logits.sum(0, dtype=torch.int64), ((logits > 0) * (2**40 + 1)).sum(0)

    inputs = torch.randn(ROWS, DEPTH), torch.randn(DEPTH, WORDS)
    assert_like_eager(strict(function, cpu="interpreter"), function, inputs)


def draws_amid_bands(x, w):
    logits = x @ w
    return torch.bernoulli(logits.amax(-1).sigmoid()), torch.rand(3), logits.sum(-1)


def draws_amid_a_chain(q, k):
    scores = q @ k.mT
    return torch.bernoulli(scores.amax(-1).sigmoid()), torch.rand(3), scores.softmax(-1) @ k


@pytest.mark.usefixtures("small_bands")
@pytest.mark.parametrize(
    ("function", "shapes"),
    [(draws_amid_bands, [(ROWS, DEPTH), (DEPTH, WORDS)]), (draws_amid_a_chain, [(1, 256, 16)] * 2)],
)
def test_random_ops_in_eager_keep_their_order(function, shapes):
    inputs, results = [torch.randn(shape) / 2 for shape in shapes], []
    for run in (strict(function, strict=False, random="eager", cpu="interpreter"), function):
        torch.manual_seed(1)
        results.append(run(*inputs))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_number_is_rounded_before_it_is_searched_for(dtype):
    def function(row):
        return [torch.searchsorted(row, x, right=right) for x in (0.1, 0.3) for right in (False, True)]

    row = torch.tensor([0.1, 0.2, 0.3], dtype=dtype)
    assert_like_eager(strict(function, cpu="interpreter"), function, [row])


@pytest.mark.parametrize("p", [0, math.inf])
def test_distances_with_a_nan(p):
    def function(x, y):
        return torch.cdist(x, y, p)

    inputs = torch.tensor([[math.nan, 1], [math.inf, 2]]), torch.tensor([[0, 1], [math.inf, 1]])
    assert_like_eager(strict(function, cpu="interpreter"), function, inputs)


def test_attention_whose_queries_have_no_elements():
    def function(q, v):
        return F.scaled_dot_product_attention(q, q, v)

    inputs = torch.randn(1, 2, 3, 0), torch.randn(1, 2, 3, 4)
    assert_like_eager(strict(function, cpu="interpreter", products="own"), function, inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frozen": "false"}, "expected one of False, True as 'frozen', found 'false'"),
        ({"strict": "no"}, "expected one of False, True as 'strict', found 'no'"),
        ({"dump": True}, "expected the path of a directory as 'dump', found True"),
    ],
)
def test_an_option_of_the_wrong_type(options, message):
    with pytest.raises(tilewright.Error, match=message):
        backend(None, [], options)
