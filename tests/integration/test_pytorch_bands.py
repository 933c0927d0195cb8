"""The logits of a large loss are computed in bands of rows, forward and backward."""

import math
import sys

import pytest

torch = pytest.importorskip("torch")
from support.torch_support import assert_like_eager, fresh_dynamo, needs_gpu, on_each_device, strict  # noqa: F401

import tilewright
from tilewright import ir
from tilewright.dialects.common.scalar import byte_width
from tilewright.pytorch import bands, padding

F = torch.nn.functional
BATCH, LENGTH, DEPTH, WORDS = 3, 47, 8, 203
ROWS, TERMS, COLUMNS = 32, 4, 40
"""Of the least product that `small_bands` cuts."""


def smoothed(logits, targets):
    return F.cross_entropy(
        logits.float().flatten(0, 1), targets.flatten(), label_smoothing=0.1, ignore_index=5
    )


def capped(logits, targets):
    logits = 5 * torch.tanh(logits / targets[:, :1, None].add(2))
    losses = logits.logsumexp(-1) - logits.gather(-1, targets[..., None])[..., 0]
    return losses.square().mean() + (logits.argmax(-1) == targets).sum()


def centred_over_all_rows(logits, targets):
    return (logits - logits.amax(-1).mean()).exp().sum(-1).log().mean()


def shifted(logits, targets):
    return smoothed(logits[:, :-1], targets[:, 1:])


@on_each_device
@pytest.mark.parametrize(
    ("loss", "dynamic", "is_banded"),
    [
        (smoothed, False, True),
        (smoothed, True, True),
        (capped, False, True),
        (centred_over_all_rows, False, False),
        (shifted, False, False),
    ],
)
def test_values_and_gradients(loss, dynamic, is_banded, device, monkeypatch):
    def function(x, w, b, targets):
        return loss(F.linear(x, w, b), targets)

    monkeypatch.setitem(bands._LARGE_BYTES, device, BATCH * LENGTH * WORDS * 4)

    def cut(graph):
        before = set(graph.nodes)
        bands.cut_into_bands(graph)
        firsts = graph.find_nodes(op="call_function", target=torch.ops.aten.addmm.default)
        counts.append(len(set(firsts) - before))

    monkeypatch.setattr(sys.modules["tilewright.pytorch.graph"], "cut_into_bands", cut)
    compiled, counts = strict(function), []
    for length in (LENGTH, 2, 61) if dynamic else (LENGTH,):
        shapes = (BATCH, length, DEPTH), (WORDS, DEPTH), (WORDS,)
        floats = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
        targets = torch.randint(WORDS, (BATCH, length), device=device)
        for x in (floats[0], targets) if dynamic else ():
            torch._dynamo.mark_dynamic(x, 1)
        ours, eager = (run(*floats, targets) for run in (compiled, function))
        gradients = (torch.autograd.grad(result, floats) for result in (ours, eager))
        torch.testing.assert_close((ours, next(gradients)), (eager, next(gradients)), rtol=1e-4, atol=1e-5)
    assert counts[:2] == ([4, 4] if is_banded else [0, 0])


@pytest.fixture
def small_bands(monkeypatch):
    monkeypatch.setitem(bands._LARGE_BYTES, "cpu", ROWS * COLUMNS * 4)


def sum_of_two_products(x, w, v):
    return (x @ w + x.sin() @ v).logsumexp(-1)


def one_product_after_another(x, w, v):
    return ((x @ w).softmax(-1) @ v.T @ v).logsumexp(-1)


@pytest.mark.usefixtures("small_bands")
@pytest.mark.parametrize("function", [sum_of_two_products, one_product_after_another])
def test_wide_products_that_share_readers(function):
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(ROWS, TERMS), *[(TERMS, COLUMNS)] * 2]]
    results = [run(*inputs) for run in (strict(function, cpu="interpreter"), function)]
    ours, eager = ((result, torch.autograd.grad(result.sum(), inputs)) for result in results)
    torch.testing.assert_close(ours, eager, rtol=1e-4, atol=1e-4)


@pytest.mark.usefixtures("small_bands")
def test_bands_add_up_integers_exactly():
    def function(x, w):
        logits = x @ w
        return logits.amax(-1), logits.sum(0, dtype=torch.int64), ((logits > 0) * (2**40 + 1)).sum(0)

    inputs = torch.randn(ROWS, TERMS), torch.randn(TERMS, COLUMNS)
    assert_like_eager(strict(function, cpu="interpreter"), function, inputs)


def peak_bytes_on_a_gpu(module):
    ir.PassManager("lower{target=cuda library=true}").run(module)
    held, peak = {}, 0
    for op in module.walk():
        if op.name == "tix.alloc":
            held[op.result] = math.prod(op.result.type.get_shape()) * byte_width(op.result.type)
            peak = max(peak, sum(held.values()))
        elif op.name == "tix.free":
            held.pop(op.buffer, None)
        elif op.name == "func.return":
            held.clear()
    return peak


def test_padded_bands_take_turns_in_memory(monkeypatch):
    rows, words = 1024, 1001
    monkeypatch.setitem(bands._LARGE_BYTES, "cpu", rows * words)
    monkeypatch.setattr(padding, "_DEVICES", ("cpu",))
    monkeypatch.setattr(padding, "_TERMS_PER_COPY", 0)
    monkeypatch.setattr(padding, "_TERMS_PER_LAUNCHES", 0)
    peaks, compile_ = [], tilewright.compile

    def measuring(module, *arguments, **options):
        peaks.append(peak_bytes_on_a_gpu(module.clone()))
        return compile_(module, *arguments, **options)

    def function(x, w):
        return F.cross_entropy(F.linear(x, w).float(), targets)

    monkeypatch.setattr(tilewright, "compile", measuring)
    inputs = [torch.randn(n, 8).bfloat16().requires_grad_() for n in (rows, words)]
    targets = torch.randint(words, (rows,))
    losses = [run(*inputs) for run in (strict(function, products="vendor"), function)]
    ours, eager = ((loss, torch.autograd.grad(loss, inputs)) for loss in losses)
    torch.testing.assert_close(ours, eager, rtol=0.02, atol=1e-4)
    assert len(peaks) == 2 and max(peaks) < 0.4 * rows * words * 2


@needs_gpu
def test_a_large_loss_needs_a_fraction_of_its_logits():
    rows, words = 32768, 50257
    x, w = (torch.randn(n, 512, device="cuda").bfloat16().div(5).requires_grad_() for n in (rows, words))
    targets = torch.randint(words, (rows,), device="cuda")

    def function(x, w):
        return F.cross_entropy(F.linear(x, w).float(), targets)

    compiled = strict(function)
    expected = torch.autograd.grad(function(x, w), (x, w))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    gradients = torch.autograd.grad(compiled(x, w), (x, w))
    assert torch.cuda.max_memory_allocated() - before < 0.5 * rows * words * 2
    assert all(
        (a.float() - b).norm() < 0.01 * b.float().norm() for a, b in zip(gradients, expected, strict=True)
    )
