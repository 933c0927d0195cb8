"""Quantised weights, fp8, and the choice between our products and the vendor's."""

import functools

import pytest

torch = pytest.importorskip("torch")
from support.torch_support import assert_like_eager, fresh_dynamo, needs_gpu, on_each_device, strict  # noqa: F401

from tilewright.pytorch import backend, product_choice, product_trials

F = torch.nn.functional
FP8 = pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])


def per_channel(x, w, scales):
    return F.linear(x, w.to(x.dtype)) * scales[:, 0]


def per_group(x, w, scales):
    return F.linear(x, (w.unflatten(1, (4, -1)).to(x.dtype) * scales[..., None]).flatten(1))


def nibbles(x, w, scales):
    packed = w[:, : w.shape[1] // 2].view(torch.uint8)
    return per_group(x, torch.stack((packed & 15, packed >> 4), -1).flatten(1).to(torch.int8) - 8, scales)


def packed_op(x, w, scales):
    return torch._weight_int8pack_mm(x, w, scales[:, 0].contiguous())


@on_each_device
@pytest.mark.parametrize("rows", [1, 6])
@pytest.mark.parametrize("function", [per_channel, per_group, nibbles, packed_op])
def test_quantised_weights_are_never_widened_in_memory(function, rows, device, tmp_path):
    x, scales = torch.randn(rows, 256, device=device), torch.rand(96, 4, device=device) / 100
    w = torch.randint(-128, 128, (96, 256), dtype=torch.int8, device=device)
    dtype = torch.float32 if device == "cpu" else torch.bfloat16
    x, scales = x.to(dtype), scales.to(dtype)
    exact = (per_channel if function is packed_op else function)(x.double(), w, scales.double())
    share = 1e-5 if device == "cpu" else 2e-2
    result = strict(function, dump=tmp_path)(x, w, scales)
    torch.testing.assert_close(result.double(), exact, rtol=share, atol=share * exact.std().item())
    assert not any("tix.library" in file.read_text() for file in tmp_path.iterdir())


@on_each_device
@pytest.mark.parametrize("products", ["own", "auto"])
def test_int8_by_int8_is_exact(products, device):
    a, b = (torch.randint(-128, 128, (n, 136), dtype=torch.int8, device=device) for n in (40, 72))
    a[0], b[0] = -128, -128
    function = lambda a, b: torch._int_mm(a, b.t()) + 1  # noqa: E731
    assert_like_eager(strict(function, products=products), function, [a, b])


@on_each_device
@FP8
def test_every_fp8_value_widens_as_in_eager(dtype, device):
    x = torch.arange(256, device=device).to(torch.uint8).view(dtype)
    function = lambda x: (x.float(), x.half(), x.bfloat16(), 1 / x.float() > 0)  # noqa: E731
    assert_like_eager(strict(function), function, [x], rtol=0, atol=0)


@on_each_device
@FP8
def test_casts_to_fp8_round_as_in_eager(dtype, device):
    halves = torch.arange(-(2**15), 2**15, device=device).short().view(torch.float16).float()
    x = torch.cat([halves, halves * (1 + 2**-20), halves * 2**-12, halves * 2.0**100])
    ours, eager = strict(lambda x: x.to(dtype))(x), x.to(dtype)
    assert ours.dtype == dtype
    assert torch.equal(ours.float().isnan(), eager.float().isnan())
    assert torch.equal(ours.view(torch.int8)[~x.isnan()], eager.view(torch.int8)[~x.isnan()])


@needs_gpu
def test_a_scaled_product_with_its_quantisation():
    def function(x, w, scale):
        return torch._scaled_mm((x / scale).to(w.dtype), w.t(), scale, scale, out_dtype=torch.bfloat16).relu()

    x, w = torch.randn(64, 128, device="cuda"), torch.randn(48, 128, device="cuda").to(torch.float8_e4m3fn)
    scale = torch.tensor(0.25, device="cuda")
    torch.testing.assert_close(strict(function)(x, w, scale), function(x, w, scale))


def calls_the_vendor(function, *inputs, folder, mode="default"):
    with_dumps = functools.partial(backend, options={"dump": folder}, mode=mode)
    result = torch.compile(function, backend=with_dumps)(*inputs)
    torch.testing.assert_close(result, function(*inputs), rtol=1e-3, atol=1e-3)
    return any("tix.library" in file.read_text() for file in folder.iterdir())


@pytest.mark.parametrize(
    ("rows", "terms", "is_vendors"), [(8, 2048, False), (512, 128, False), (1024, 4096, True)]
)
def test_the_model_weighs_packing_and_the_epilogue(rows, terms, is_vendors, tmp_path, monkeypatch):
    monkeypatch.setattr(product_choice, "is_intel", lambda: True)
    x, w = torch.randn(rows, terms), torch.randn(256, terms)
    assert calls_the_vendor(lambda x, w: F.linear(x, w).relu(), x, w, folder=tmp_path) == is_vendors


@on_each_device
@pytest.mark.parametrize("ours_wins", [False, True])
def test_max_autotune_follows_its_trials(ours_wins, device, tmp_path, monkeypatch):
    def function(x, w):
        return F.linear(F.linear(x, w).tanh(), w).tanh()

    def seconds(calls, inputs):
        trials.append(measure(calls, inputs))
        return [1, 2] if ours_wins else [2, 1]

    measure, trials = product_trials._seconds, []
    monkeypatch.setattr(product_trials, "_seconds", seconds)
    x, w = torch.randn(48, 64, device=device), torch.randn(64, 64, device=device) / 8
    state = torch.get_rng_state()
    assert calls_the_vendor(function, x, w, folder=tmp_path, mode="max-autotune") != ours_wins
    assert len(trials) == 1
    assert min(trials[0]) > 0
    assert torch.equal(state, torch.get_rng_state())


@on_each_device
def test_dynamic_graphs_have_a_version_for_their_first_inner_sizes(device, tmp_path):
    def function(x, scale):
        return (x * scale).flatten(1).softmax(-1)[:, 1:] * x.shape[2], x.shape[0] * x.shape[1], x.shape[2]

    compiled = strict(function, dynamic=True, dump=tmp_path)
    for shape in ((7, 3, 5), (90, 3, 5), (7, 4, 5), (11, 3, 6)):
        inputs = [torch.randn(n, device=device) for n in (shape, shape[2:])]
        torch.testing.assert_close(compiled(*inputs), function(*inputs))
    texts = [file.read_text() for file in sorted(tmp_path.glob("*part*"))]
    assert sorted("tensor<?x3x5xf32>" in text for text in texts) == [False, True]
