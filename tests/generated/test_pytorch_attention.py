"""Attention that is written out becomes chains, which agree with eager, autograd and the interpreter.

ATTENTION_SEEDS in the environment asks for more drawn programs.
"""

import os
import re

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from support import assert_close, run_pipeline
from support.torch_support import assert_like_eager, fresh_dynamo, needs_gpu, on_each_device, strict  # noqa: F401
from support.triton_support import compile_for
from torch.nn import functional
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import tilewright
from generated.attention import Attention, check, results
from tilewright.dialects.common.buffers import shape_of
from tilewright.frontends.printer import print_module
from tilewright.pytorch import chain_gradients, vendor_attention
from tilewright.reference.values import dtype_of

SEEDS = range(int(os.environ.get("ATTENTION_SEEDS", "6")))


def chains_in(folder):
    """For each program that was dumped. Each must lower for a GPU too, where there is none to run it."""
    paths = sorted(folder.glob("*part*.mlir"), key=lambda path: list(map(int, re.findall(r"\d+", path.name))))
    texts = [path.read_text() for path in paths]
    for text in texts:
        run_pipeline(text, "lower{target=cuda}")
    return [print_module(run_pipeline(text, "fuse-chains")).count("{chain}") for text in texts]


def on(device, arguments):
    return [x.to(device) for x in arguments]


@on_each_device
@pytest.mark.parametrize("seed", SEEDS)
def test_drawn_program(seed, device, tmp_path):
    program = Attention.drawn(seed)
    dtype = [torch.bfloat16, torch.float16, torch.float32][seed % 3] if device == "cuda" else torch.float32
    compiled = strict(program, dump=tmp_path, products="own")
    check(program, compiled, on(device, program.arguments(dtype)), trains=seed % 2 == 1)
    assert any(chains_in(tmp_path)) or program.rows < 8


@pytest.mark.parametrize(
    "program",
    [
        Attention(mask="window", change="cap", depth=24, width=40, batch=1, rows=200, keys=200),
        Attention(mask="causal blocks", shares="sink", groups=2, batch=1, span=32),
        Attention(mask="padding", batch=1, rows=4, keys=9000, depth=16, width=16),
        Attention(mask="documents", batch=1, groups=2, rows=130, keys=600, depth=16, width=16),
    ],
    ids=["window", "blocks", "split keys", "documents"],
)
@pytest.mark.filterwarnings("ignore::tilewright.errors.Remark")
def test_each_target_agrees_with_the_interpreter(program, tmp_path):
    strict(program, dump=tmp_path)(*program.arguments())
    (text,) = (path.read_text() for path in tmp_path.glob("*part*.mlir"))
    rng, (function,) = np.random.default_rng(0), run_pipeline(text).ops
    arguments = [
        rng.normal(size=shape_of(t)).astype("f4")
        if dtype_of(t).kind == "f"
        else np.full(shape_of(t), 777, dtype_of(t))
        for t in function.body.block.arg_types
    ]
    expected = tilewright.compile(text, target="interpreter")(*arguments)
    assert_close(compile_for("emulated", text)(*arguments), (expected,), 1e-4, 1e-5)
    for target in ("scalar", "avx2"):
        assert_close((tilewright.compile(text, target=target)(*arguments),), (expected,), 1e-4, 1e-5)


@on_each_device
def test_training_is_three_chains_and_saves_only_rows(device, tmp_path):
    program, saved = Attention(rows=256, keys=256), []
    arguments = on(device, program.arguments())
    compiled = strict(program, dump=tmp_path)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()) or x, lambda x: x):
        results(compiled, arguments, trains=True)
    assert chains_in(tmp_path) == [1, 2]
    assert max(saved) == arguments[0].numel()


def test_result_may_be_overwritten_before_the_backward_pass():
    program, gradients = Attention(), []
    q, *others = program.arguments()
    for function in (strict(program), program):
        leaf = q.clone().requires_grad_()
        gradients += torch.autograd.grad(function(leaf, *others).mul_(2).sum(), leaf)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@on_each_device
def test_dynamic_lengths(device, tmp_path):
    compiled = strict(Attention(), dynamic=None, dump=tmp_path)
    for rows, keys in [(140, 150), (200, 131), (67, 300), (2, 3)]:
        program = Attention(rows=rows, keys=keys)
        check(program, compiled, on(device, program.arguments()), trains=True)
    assert chains_in(tmp_path)[2:4] == [1, 2]


@on_each_device
@pytest.mark.parametrize("special", [torch.nan, torch.inf, -torch.inf, 1e30])
def test_special_values_in_queries_keys_and_biases(special, device):
    program = Attention(change="bias")
    q, k, v, bias, *others = on(device, program.arguments())
    q[0, 0, 5, 1], k[1, 1, 70, 0], bias[100], bias[120, 3] = special, special, special, special
    arguments = q, k, v, bias, *others
    torch.testing.assert_close(
        strict(program)(*arguments), program(*arguments), rtol=1e-3, atol=1e-4, equal_nan=True
    )


@on_each_device
def test_dropout_has_one_mask_in_both_passes(device, tmp_path, monkeypatch):
    monkeypatch.setattr(chain_gradients, "_LEAST_RANDOM_MIDDLE", 0)

    def attend(q, k, v):
        return functional.dropout((q @ k.mT).softmax(-1), 0.25) @ v

    q, k = (torch.randn(4, 128, 16, device=device, requires_grad=True) / 2 for _ in "qk")
    v = torch.eye(128, device=device).repeat(4, 1, 1).requires_grad_()
    output, seed = strict(attend, dump=tmp_path)(q, k, v), torch.randn_like(v)
    assert torch.bool not in [saved.dtype for saved in output.grad_fn.saved_tensors]
    kept = output.detach() != 0
    expected = ((q @ k.mT).softmax(-1) * kept / 0.75) @ v
    gradients = [torch.autograd.grad(x, (q, k, v), seed) for x in (output, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)
    assert abs(kept.float().mean() - 0.75) < 0.01 and all(chains_in(tmp_path))


@on_each_device
@pytest.mark.parametrize("kind", ["causal", "flags", "bias"])
def test_scaled_dot_product_attention(kind, device, tmp_path):
    q, k, v, bias, *_ = on(device, Attention(groups=2, heads_last=True).arguments())
    flags = (bias > 0).index_fill(0, torch.tensor(7, device=device), False)
    options = {
        "causal": {"is_causal": True},
        "flags": {"attn_mask": flags},
        "bias": {"attn_mask": bias, "scale": 0.3},
    }

    def attend(q, k, v):
        return functional.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options[kind])

    compiled = strict(attend, dump=tmp_path, products="own")
    assert_like_eager(compiled, attend, (q, k, v), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(
        *(results(f, (q, k, v), True) for f in (compiled, attend)), rtol=1e-3, atol=1e-4
    )
    assert all(chains_in(tmp_path))


@on_each_device
@pytest.mark.filterwarnings("ignore:flex_attention called without", "ignore:return_lse")
def test_flex_attention(device, tmp_path):
    q, k, v, *_ = on(device, Attention(groups=2, heads_last=True).arguments())
    slopes = torch.rand(4, device=device) / 50
    mask = create_block_mask(lambda b, h, i, j: (j < i) & (i - j < 40), None, None, 140, 150, device=device)

    def attend(q, k, v, **more):
        return flex_attention(
            q, k, v, lambda s, b, h, i, j: s - slopes[h] * (i - j), mask, enable_gqa=True, **more
        )

    assert_like_eager(strict(attend, dump=tmp_path), attend, (q, k, v), rtol=1e-4, atol=1e-4)
    assert chains_in(tmp_path) == [1]
    torch.testing.assert_close(
        *(f(q, k, v, return_lse=True) for f in (strict(attend), attend)), rtol=1e-4, atol=1e-4
    )


@pytest.fixture
def vendor_calls(monkeypatch):
    calls, replace = [], vendor_attention._replace
    monkeypatch.setattr(vendor_attention, "has_faster_attention", lambda example: True)
    monkeypatch.setattr(vendor_attention, "_replace", lambda plain: calls.append(replace(plain)) or calls[-1])
    return calls


@on_each_device
@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("form", [{}, {"mask": "none", "groups": 2, "heads_last": True}], ids=str)
def test_plain_attention_goes_to_the_vendor(form, trains, device, vendor_calls):
    program = Attention(rows=192, keys=192, **form)
    arguments = on(device, program.arguments(torch.bfloat16))
    check(program, strict(program), arguments, trains)
    assert vendor_calls == [True]


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda s, i, j: s.masked_fill(j >= i + 2, -torch.inf),
        lambda s, i, j: s.masked_fill(j > i, -3.0),
        lambda s, i, j: s * -0.5,
        lambda s, i, j: Reversed.apply(s),
    ],
    ids=["another diagonal", "a finite filler", "a negative scale", "another gradient"],
)
def test_nearly_plain_attention_stays_ours(change, vendor_calls):
    def attend(q, k, v):
        return change(q @ k.mT, torch.arange(192)[:, None], torch.arange(192)).softmax(-1) @ v

    check(attend, strict(attend), [x / 2 for x in Attention(rows=192, keys=192).arguments()[:3]], trains=True)
    assert not vendor_calls


@needs_gpu
def test_memory_is_linear_in_the_length():
    def attend(q, k, v):
        positions = torch.arange(q.shape[-2], device=q.device)
        return (q @ k.mT).float().mul(0.125).masked_fill(positions > positions[:, None], -torch.inf).softmax(
            -1
        ).to(v.dtype) @ v

    arguments = [torch.randn(1, 4, 65536, 64, device="cuda", dtype=torch.bfloat16) for _ in "qkv"]
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    ours = results(strict(attend), arguments, trains=True)
    assert torch.cuda.max_memory_allocated() - before < 20 * arguments[0].nbytes
    theirs = results(lambda *x: functional.scaled_dot_product_attention(*x, is_causal=True), arguments, True)
    for actual, expected in zip(ours, theirs, strict=True):
        assert (actual.float() - expected.float()).norm() < 0.02 * expected.float().norm()


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("products", ["auto", "vendor"])
def test_flex_attention_keeps_scores_that_f16_cannot_hold(products):
    q = (100 + torch.randn(1, 4, 128, 16)).half()
    torch.testing.assert_close(
        strict(flex_attention, products=products)(q, q, q), flex_attention(q, q, q), rtol=1e-2, atol=0
    )
