"""Programs whose rows the CPU schedule cuts, regroups or shuffles, compiled and compared with PyTorch."""

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from support.torch_support import fresh_dynamo, strict  # noqa: E402, F401

F = torch.nn.functional


def special_rows():
    x = torch.randn(8, 37)
    x[0, 5], x[1, 36], x[2, 0], x[3], x[4, ::2] = torch.nan, torch.nan, torch.inf, -torch.inf, -torch.inf
    x[5], x[6, 3] = -x[5].abs(), 200
    x[5, :2] = torch.tensor([-0.0, 0.0])
    return x


def softmaxes(x):
    peak = x.amax(-1, keepdim=True)
    return x.softmax(-1), (x * 2).log_softmax(-1), (x - peak).exp(), x.t().contiguous().softmax(0)


def paddings(x):
    return [F.pad(x, (5, 3), mode=mode) for mode in ("constant", "reflect", "replicate")]


def joined(x):
    return [torch.cat((y[..., :7], y, y[..., 3:].flip(-1)), -1) for y in (x, x.double(), x.half(), x > 0)]


def resampled(x):
    modes = [(2, "nearest"), (0.5, "nearest"), (4, "nearest-exact"), (1.5, "nearest")]
    return [F.interpolate(x, scale_factor=scale, mode=mode) for scale, mode in modes]


def colours(x):
    planes = x[..., :36].reshape(2, 36, 3).transpose(1, 2).contiguous()
    return planes, F.normalize(x.reshape(-1, 3).double(), dim=-1), x * torch.arange(0.0, 123, 3)


@pytest.mark.parametrize(
    ("function", "dynamic"),
    [(softmaxes, False), (paddings, False), (paddings, True), (joined, False), (joined, True),
     (resampled, False), (colours, False)],
)  # fmt: skip
def test_results_match_eager(function, dynamic):
    compiled = strict(function, dynamic)
    inputs = [special_rows() if function is softmaxes else torch.randn(2, 3, 41)]
    for x in inputs + [torch.randn(2, 700, 9), torch.randn(3, 2, 4999)] * dynamic:
        torch.testing.assert_close(compiled(x), function(x), equal_nan=True)


def test_a_dynamic_axis_that_is_known_to_be_short():
    def function(x):
        return x.diagonal(0, 0, 3).flatten(0, 1)

    compiled = strict(function, dynamic=True)
    for rows in (3, 2, 4):
        x = torch.randn(rows, 7, 5, 8).permute(0, 3, 1, 2)
        assert torch.equal(compiled(x), function(x))


def joins_checked_rows(x, ids):
    return torch.cat([x.std(3)[-5:].unfold(1, 2, 2)] * 4, 3)


def joins_rows_that_it_looks_up(x, ids):
    return torch.cat([x[ids, :, :, 0].unfold(1, 2, 2), x[ids.flip(0), :, :, 1].unfold(1, 2, 2)], 3)


@pytest.mark.parametrize("function", [joins_checked_rows, joins_rows_that_it_looks_up])
def test_the_parts_of_a_short_concatenation_find_their_own_positions(function):
    inputs = torch.randn(4, 5, 17, 3), torch.tensor([3, 0, 1, 1, 2, 0])
    torch.testing.assert_close(strict(function, dynamic=True)(*inputs), function(*inputs))


def transposes(a, b):
    several = a + b.t() + b.double().flip(0).t() + b.roll(1, 0).t()
    return a - b.t(), several, a.half() * b.half().t(), (b > 0).t().contiguous()


@pytest.mark.parametrize(
    ("dynamic", "lengths"), [(False, [41]), (False, [1100]), (True, [3, 16, 256, 257, 512, 529, 1100])]
)
def test_transposes_of_rows_around_the_width_of_a_strip(dynamic, lengths):
    compiled = strict(transposes, dynamic)
    for length in lengths:
        a, b = torch.randint(-9, 9, (35, length)).float(), torch.randint(-9, 9, (length, 35)).float()
        torch.testing.assert_close(compiled(a, b), transposes(a, b), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: F.avg_pool2d(x, 3, 1, 1), (2, 16, 12, 12)),
        (lambda x: torch.cat((-x[..., 1::2], x[..., ::2]), 1), (9, 49, 6)),
        (lambda x: F.pad(torch.cat(x.chunk(2, 1)[::-1], 1), (1, 2)) * 2, (9, 12, 24)),
        (lambda x: x.permute(0, 3, 1, 2).contiguous().relu(), (3, 197, 4, 3)),
        (lambda x: x.softmax(-1), (101, 24)),
    ],
    ids=["small planes", "odd parts", "padded rows", "short axes", "short rows"],
)
def test_boxes_and_batches_of_short_rows(function, shape):
    x = torch.randn(shape)
    torch.testing.assert_close(strict(function)(x), function(x))
