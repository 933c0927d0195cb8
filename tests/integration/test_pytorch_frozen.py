"""What `frozen` prepares once, and what it must leave alone."""

import copy
import gc
import weakref

import pytest

torch = pytest.importorskip("torch")
from support.torch_support import assert_like_eager, fresh_dynamo, on_each_device, strict  # noqa: F401

from tilewright.pytorch.frozen import prepared
from tilewright.targets.host import best_isa

nn = torch.nn
CLOSE = {"rtol": 1e-4, "atol": 1e-4}
needs_simd = pytest.mark.skipif(best_isa() == "scalar", reason="weights are packed for AVX2 and AVX-512")


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


@pytest.fixture
def recipes():
    """Gives the code of what this test has had prepared, apart from what earlier ones have."""
    gc.collect()
    before = set(prepared._shared)
    return lambda: {key[0] for key in set(prepared._shared) - before}


def with_statistics(model):
    for norm in (layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)):
        for tensor in (norm.running_mean, norm.running_var, norm.weight, norm.bias):
            tensor.uniform_(0.5, 1.5)
    return model.eval()


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 64, 5, 2, 2), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2))
        self.block = nn.Sequential(nn.Conv2d(64, 64, 3, padding=1, bias=False), nn.BatchNorm2d(64))
        self.grouped = nn.Conv2d(64, 8, 3, groups=4)

    def forward(self, x):
        x = self.stem(x)
        x = (self.block(x) + x).relu()
        return x, x.flatten(1).sum(1), self.grouped(x)


@on_each_device
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_network_keeps_its_values_and_strides(layout, device, recipes):
    model = with_statistics(Network()).to(device, memory_format=layout)
    x = torch.randn(2, 3, 48, 32, device=device).contiguous(memory_format=layout)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert_like_eager(strict(model, frozen=True), model, [x], **CLOSE)
    assert any("aten.mul" in code for code in recipes())


@needs_simd
@pytest.mark.parametrize(
    ("size", "settings", "tile"),
    [((24, 20), {"padding": 1}, 4), ((12, 16), {}, 2), ((16, 18), {"padding": (1, 2)}, 4),
     ((15, 15), {"padding": 1}, None), ((24, 24), {"padding": 2, "dilation": 2}, None)],
)  # fmt: skip
def test_winograd_where_tiles_fit(size, settings, tile, recipes):
    model, x = nn.Conv2d(128, 64, 3, **settings), torch.randn(3, 128, *size)
    compiled = strict(model, frozen=True)
    torch._dynamo.mark_dynamic(x, 0)
    for images in (x, torch.randn(5, 128, *size)):
        exact = copy.deepcopy(model).double()(images.double())
        torch.testing.assert_close(
            compiled(images).double(), exact, rtol=2e-5, atol=2e-5 * exact.std().item()
        )
    (code,) = recipes()
    assert f"winograd_weights.default(input0, {tile})" in code if tile else "winograd" not in code


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_linear_layers_for_any_number_of_rows(dtype):
    model = nn.Sequential(nn.Linear(70, 250), nn.GELU(), nn.Linear(250, 64, bias=False)).to(dtype)
    compiled = strict(model, dynamic=None, frozen=True)
    tolerance = CLOSE if dtype == torch.float32 else {"rtol": 2e-2, "atol": 2e-2}
    for rows in (37, 5, 210, 1):
        assert_like_eager(compiled, model, [torch.randn(rows, 70, dtype=dtype)], **tolerance)


def test_modules_of_one_class_keep_their_own_weights():
    run, x = strict(lambda layer, x: layer(x).relu(), frozen=True), torch.randn(9, 32)
    first, second = nn.Linear(32, 64), nn.Linear(32, 64)
    for layer in (first, second, first):
        torch.testing.assert_close(run(layer, x), layer(x).relu())


@pytest.mark.parametrize("frozen", [False, True])
def test_loading_other_weights_is_seen(frozen):
    model, x = nn.Linear(32, 64), torch.randn(9, 32)
    compiled = strict(model, frozen=frozen)
    compiled(x)
    model.load_state_dict(nn.Linear(32, 64).state_dict())
    torch.testing.assert_close(compiled(x), model(x))


def test_nothing_is_kept_without_the_option():
    model, x = nn.Linear(32, 64), torch.randn(9, 32)
    compiled = strict(model)
    compiled(x)
    model.weight.data.mul_(2)
    torch.testing.assert_close(compiled(x), model(x))


def test_buffers_that_change_and_results_are_not_kept():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.zeros(4))
            self.scale = nn.Parameter(torch.ones(4))

        def forward(self, x):
            self.count += 1
            return x * self.count.square(), self.scale * 2

    compiled = strict(Counter(), frozen=True)
    for step in (1.0, 2.0, 3.0):
        squares, twos = compiled(torch.ones(4))
        assert (squares.tolist(), twos.tolist()) == ([step**2] * 4, [2] * 4)
        twos.zero_()


def test_a_buffer_that_another_graph_updates_is_seen():
    model = nn.Module()
    model.register_buffer("state", torch.ones(8))
    read, write = (
        strict(lambda x: x + model.state * 2, frozen=True),
        strict(lambda: model.state.add_(1), frozen=True),
    )
    for expected in (2, 4, 6):
        assert read(torch.zeros(8)).tolist() == [expected] * 8
        write()


@needs_simd
def test_packed_weights_go_with_their_model():
    run, layer = strict(lambda layer, x: layer(x), frozen=True), nn.Linear(32, 64)
    before = set(prepared._shared)
    run(layer, torch.randn(9, 32))
    (packed,) = (weakref.ref(prepared._shared[key]) for key in set(prepared._shared) - before)
    del layer
    gc.collect()
    assert packed() is None
