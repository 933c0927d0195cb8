"""Ops whose decompositions in PyTorch lose a check of eager's, or give other values."""

import itertools
import math

import pytest

torch = pytest.importorskip("torch")
from support.torch_support import fresh_dynamo, needs_gpu, on_each_device  # noqa: F401
from support.torch_support import strict as compiled

import tilewright

F = torch.nn.functional
NAN, INF = math.nan, math.inf


def assert_like_eager(ours, function, *inputs, rtol=1e-4, atol=1e-4):
    """The values, strides and gradients of a list of results."""
    actual, expected = ours(*inputs), function(*inputs)
    torch.testing.assert_close(actual, expected, equal_nan=True, rtol=rtol, atol=atol, check_stride=True)
    if leaves := [x for x in inputs if x.requires_grad]:
        weights = [torch.randn_like(y) for y in expected]
        gradients = [torch.autograd.grad(results, leaves, weights) for results in (actual, expected)]
        torch.testing.assert_close(*gradients, equal_nan=True, rtol=rtol, atol=atol)


def unused(function):
    return lambda x, ids: (function(x, ids), x + 1)[1]


# A function of a 4x3 tensor and of two numbers, a good value for the second, and bad ones.
CHECKED = {
    "index_add": (lambda x, i: x.index_add(0, i, x[:2], alpha=2), 3, [-1, 4]),
    "index_copy": (lambda x, i: x.index_copy(1, i, x[:, :2] * 2), 2, [-1, 3]),
    "index_fill": (lambda x, i: x.index_fill(0, i, 7), -4, [-5, 4]),
    "gather from rank 0": (lambda x, i: x[0, 0].gather(0, i), 0, [-1, 1]),
    "max_unpool": (lambda x, i: F.max_unpool1d(x[None, :, :2], i.expand(1, 4, 2), 2), 3, [-1, 4]),
    "one_hot": (lambda x, i: F.one_hot(i, 4).float() @ x, 3, [-1, 4]),
    "cross_entropy": (lambda x, i: F.cross_entropy(x[:2], i, x[3].detach()), -100, [-1, 3]),
    "multi_margin": (lambda x, i: F.multi_margin_loss(x[:2], i), 2, [-1, 3]),
    "multilabel_margin": (lambda x, i: F.multilabel_margin_loss(x[0, :2], i - 1), 2, [-1, 3]),
    "probability": (lambda x, p: F.binary_cross_entropy(p, x[0, :2]), 1.0, [-0.1, 1.1, NAN]),
    "target": (lambda x, p: F.binary_cross_entropy(x[0, :2], p, reduction="none")[:1], 1.0, [-0.1, 1.1]),
    "gradient alone": (lambda x, p: torch.func.grad(F.binary_cross_entropy)(x[0, :2], p), 1.0, [2.0]),
    "row that is not read": (lambda x, i: F.embedding(i, x)[0] * 2, 3, [-1, 4]),
    "unused lookup": (unused(lambda x, i: F.embedding(i, x)), 3, [-1, 4]),
    "unused update": (unused(lambda x, i: x.index_add(0, i, x[:2])), 3, [-1, 4]),
    "check and no other work": (lambda x, i: (x.index_select(0, i), x.t())[1], 3, [4]),
    "lookup in a slice": (lambda x, i: F.embedding(i, x[1:3]), 1, [-1, 2]),
    "index into a reshape": (lambda x, i: x.flatten()[:10].view(5, 2)[:1, i], -2, [-3, 2]),
    "lookup of empty rows": (lambda x, i: F.embedding(i, x[:, :0]), 3, [-1, 4]),
    "selection of empty columns": (lambda x, i: x[:0].index_select(-1, i), 2, [-1, 3]),
    "reduction into empty rows": (lambda x, i: x[:, :0].index_reduce(0, i, x[:2, :0], "amax"), 3, [-1, 4]),
    "index into a broadcast": (lambda x, i: x[:1].expand(5, 3).index_select(0, i), 4, [-1, 5]),
}


@pytest.mark.parametrize(
    ("name", "trains"), [(name, False) for name in CHECKED] + [("unused lookup", True), ("target", True)]
)
def test_bad_data_is_an_error_as_in_eager(name, trains):
    function, good, bad = CHECKED[name]
    ours, x = compiled(function), torch.rand(4, 3, requires_grad=trains)
    assert_like_eager(lambda *a: [ours(*a)], lambda *a: [function(*a)], x, torch.tensor([0, good]))
    for value in bad:
        with pytest.raises((RuntimeError, IndexError)):
            function(x, torch.tensor([0, value]))
        with pytest.raises(tilewright.Error, match=r"out of range|outside \[0, 1\]"):
            ours(x, torch.tensor([0, value]))


@pytest.mark.parametrize("empty", [lambda x, n: x[:, n:], lambda x, n: x[:, x[0] >= n]], ids=["size", "data"])
def test_a_bad_position_is_found_in_a_call_whose_rows_turn_out_empty(empty):
    x = torch.arange(20.0).view(4, 5)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        ours = compiled(lambda x, i, n: empty(x, n).index_select(0, i), dynamic=True, strict=False)
        for n in (2, 5):
            assert ours(x, torch.tensor([0, 3]), n).shape == (2, 5 - n)
            with pytest.raises(tilewright.Error, match="out of range"):
                ours(x, torch.tensor([0, 4]), n)


@pytest.mark.parametrize("dynamic", [False, True])
def test_rows_that_are_not_empty_need_no_check_of_their_own(dynamic, tmp_path):
    ours = compiled(lambda x, i: F.embedding(i, x[:, 1:]), dynamic, dump=tmp_path)
    ours(torch.rand(4, 5), torch.tensor([0, 3]))
    assert {path.read_text().count("tix.kernel") for path in tmp_path.iterdir()} == {1}


@on_each_device
def test_checked_ops_on_good_data(device):
    def function(x, i):
        names = "index_add", "index_copy", "index_fill", "max_unpool", "one_hot", "cross_entropy"
        return [
            *(CHECKED[name][0](x, i) for name in names),
            F.binary_cross_entropy(x, x.flip(0), x[0].detach()),
        ]

    x = torch.rand(4, 3, device=device, requires_grad=True)
    assert_like_eager(compiled(function), function, x, torch.tensor([2, 0], device=device))


def test_a_quantile_outside_its_range_is_an_error():
    ours, x = torch.compile(torch.quantile, backend="tilewright"), torch.randn(9)
    torch.testing.assert_close(ours(x, torch.tensor([0.3])), x.quantile(torch.tensor([0.3])))
    with pytest.raises(RuntimeError, match=r"quantile.* must"):
        ours(x, torch.tensor([-0.05]))


REFUSED = {
    "type of a lowered op": (lambda x: x.long().logcumsumexp(0), "not implemented for 'Long'"),
    "type of a decomposed op": (lambda x: x.long().softmax(0), "not implemented for 'Long'"),
    "type of a large tensor": (
        lambda x: F.silu(x.long().expand(2**30, 40, 30)),
        "not implemented for 'Long'",
    ),
    "type ahead of autograd": (lambda x: F.hardshrink(x.long()), "not implemented for 'Long'"),
    "type in a composite": (lambda x: F.max_pool1d(x.long(), 2), "not implemented for 'Long'"),
    "number": (lambda x: F.smooth_l1_loss(x, x + 1, beta=-1.0), "negative values for beta"),
    "shape": (lambda x: x.index_add(0, torch.arange(40), x[:, :1]), "shape must match"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_arguments_that_eager_refuses(name):
    function, complaint = REFUSED[name]
    with pytest.raises(RuntimeError, match=f"as in eager: .*{complaint}"):
        compiled(function)(torch.randn(40, 30))


def test_a_complaint_about_small_or_blank_tensors_alone_is_none():
    def function(x, n):
        return [F.group_norm(x, 4), F.pixel_shuffle(x, 2), n // n]

    assert_like_eager(compiled(function), function, torch.randn(2, 20, 3, 11), torch.arange(1, 30))


def test_tracing_leaves_pytorch_as_it_was():
    def state():
        ops = torch.ops.aten.upsample_nearest2d.default, torch.ops.aten.one_hot.default
        return [dict(op.py_kernels) for op in ops], torch.ops.aten.gather.default in effects

    effects = torch.fx.node._side_effectful_functions
    before = state()
    with pytest.raises(RuntimeError, match="no lowering"):
        compiled(torch.special.bessel_y1)(torch.rand(3))
    assert state() == before


RESIZES = {
    "nearest": [(4, 8, (1.2, 1.75)), (3, 7, (2.2, 2.0)), (4, 70, (1.2, 1.9)), (9, 5, (0.4, 4.0))],
    "nearest-exact": [(4, 8, (1.2, 1.75)), (4, 70, (1.2, 1.9)), (9, 5, (0.4, 2.0))],
    "bilinear": [(4, 8, (1.2, 1.75)), (9, 5, (0.4, 3.0))],
    "bicubic": [(4, 8, (1.2, 1.75)), (4, 5, (1.1, 1.1))],
}


@on_each_device
@pytest.mark.parametrize("mode", RESIZES)
def test_resizing(mode, device):
    def function(*images):
        results = [
            F.interpolate(x, None, case[2], mode) for x, case in zip(images, RESIZES[mode], strict=True)
        ]
        return [*results, F.interpolate(images[0], (7, 3), None, mode, mode.startswith("bi") or None)]

    images = [torch.randn(2, 2, rows, columns, device=device) for rows, columns, _ in RESIZES[mode]]
    images[0][0, 0, 1, 2], images[0][1, 1, 3, 0] = NAN, INF
    assert_like_eager(compiled(function), function, *(x.requires_grad_() for x in images))


@on_each_device
def test_resizing_of_other_ranks_at_changing_sizes(device):
    def function(line, volume):
        return [F.interpolate(line, None, 1.2, "linear"), F.interpolate(volume, None, (2.0, 1.2, 0.7))]

    ours = compiled(function, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for n in (4, 13):
            shapes = (2, 3, n), (2, 3, 5, n, 9)
            assert_like_eager(
                ours, function, *(torch.randn(s, device=device, requires_grad=True) for s in shapes)
            )


def test_the_gradient_of_an_antialiased_resize_at_dynamic_sizes():
    def function(x):
        return [F.interpolate(x, None, 0.6, "bicubic", antialias=True)]

    x = torch.randn(2, 3, 9, 11, requires_grad=True)
    assert_like_eager(compiled(function, dynamic=True, strict=False), function, x)


def test_resizing_of_bytes():
    def function(x):
        modes = [("nearest", False), *itertools.product(["bilinear", "bicubic"], [False, True])]
        return [F.interpolate(x, (5, 23), mode=mode, antialias=smooth) for mode, smooth in modes]

    x = torch.randint(256, (1, 3, 12, 9), dtype=torch.uint8)
    assert_like_eager(compiled(function, strict=False), function, x, rtol=0, atol=0)


@on_each_device
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_a_sample_reads_only_the_pixels_around_it(mode, device):
    def function(x, grid):
        cases = ("zeros", False), ("border", True), ("reflection", False)
        return [F.grid_sample(x, grid, mode, padding, aligns) for padding, aligns in cases]

    x, grid = torch.randn(2, 2, 7, 9, device=device), torch.randn(2, 5, 11, 2, device=device) * 1.5
    x[:, 0, 0, 0], x[:, 1, 3, 8] = NAN, NAN
    assert_like_eager(compiled(function), function, x, grid)


def test_an_identity_warp_spreads_a_nan_as_far_as_in_eager():
    def function(x, theta):
        grids = [F.affine_grid(theta, (1, 1, rows, 7), align_corners=False) for rows in (7, 1)]
        return [F.grid_sample(x, grids[0].detach(), align_corners=False) + theta[0, 0, 0], grids[1]]

    x = torch.randn(1, 1, 7, 7)
    x[0, 0, 2, 2] = NAN
    assert_like_eager(compiled(function), function, x, torch.eye(2, 3)[None].requires_grad_())


@on_each_device
def test_layouts_of_channels_last_images(device):
    def function(x):
        unpooled = F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)
        return [unpooled + 1, F.interpolate(x, None, 2.0) + 1, F.interpolate(x[:0], None, 2.0).sum()]

    x = torch.randn(2, 5, 4, 6, device=device).contiguous(memory_format=torch.channels_last)
    assert_like_eager(compiled(function), function, x.requires_grad_())


@on_each_device
def test_ops_that_stay_whole_for_some_arguments(device):
    def function(x, exponent):
        steps = torch.linspace(-3.7, 9.2, 11, dtype=torch.int32, device=device)
        return [steps, torch.logspace(0, 3, 4, -2.0, device=device), torch.ldexp(x, exponent)]

    inputs = torch.tensor([1e-30, 1e30, 0], device=device), torch.tensor([150, -160, 200], device=device)
    assert_like_eager(compiled(function, strict=False), function, *inputs, atol=0)


@on_each_device
def test_margin_losses(device):
    def function(x, labels):
        return [
            F.multilabel_margin_loss(x, labels, reduction="none"),
            F.multilabel_margin_loss(x[1], labels[1]),
            F.multi_margin_loss(x, labels[:, 3], p=2, weight=labels[0] + 2.0, reduction="none"),
        ]

    labels = torch.tensor([[2, 0, -1, 3, 1], [4, 4, -1, 0, -1], [-1, 0, 0, 0, 0]], device=device)
    x = torch.randn(3, 5, device=device)
    x[0, 1] = NAN
    assert_like_eager(compiled(function), function, x.requires_grad_(), labels)


@on_each_device
def test_gradients_of_losses_beside_special_values(device):
    def function(x, y, target, weight):
        return [F.nll_loss(x, target, weight, reduction="none"), F.smooth_l1_loss(y, x.detach())]

    x, y = torch.randn(2, 3, 4, 2, device=device)
    y[0, 0, 0], weight = NAN, torch.tensor([1, INF, 2, 0], device=device)
    target = torch.tensor([[0, 1], [-100, 2], [3, 3]], device=device)
    assert_like_eager(compiled(function), function, x.requires_grad_(), y.requires_grad_(), target, weight)


def test_the_mean_of_many_f16_losses_is_finite():
    x, target = torch.full((9000, 2), -10.0).half(), torch.zeros(9000, dtype=torch.int64)
    assert compiled(lambda x, target: F.nll_loss(x, target))(x, target) == 10


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True])
def test_searching(dynamic, device):
    def function(x, edges):
        ending_in_nan = F.pad(edges[:6], (0, 1), value=NAN)
        return [
            torch.bucketize(x[0], edges),
            torch.bucketize(x, edges, right=True),
            torch.searchsorted(ending_in_nan, x),
        ]

    edges = torch.arange(300.0, device=device) // 2
    x = torch.tensor([0.7, -1, 0, 2, 149, 150, NAN, INF, 77], device=device)
    assert_like_eager(compiled(function, dynamic), function, x, edges)


@pytest.mark.parametrize("products", ["auto", "own"])
def test_a_term_times_zero_is_not_read(products):
    def function(bad, good):
        return [torch.addmm(bad, good, good, beta=0).tanh(), torch.addmm(good, bad, good, alpha=0).tanh()]

    assert_like_eager(
        compiled(function, products=products), function, torch.full((20, 20), NAN), torch.randn(20, 20)
    )


def test_a_dropout_that_drops_nothing_gives_its_input():
    x = torch.zeros(3)
    compiled(lambda x: F.dropout(x, training=False).add_(1) * 2)(x)
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("inputs", "name"),
    [("errors", name) for name in ("gather", "index_add", "bucketize", "gelu", "avg_pool2d")]
    + [("special", name) for name in ("index_copy", "softshrink", "smooth_l1_loss", "interpolate.linear")],
)
def test_a_sample_of_the_sweeps(inputs, name):
    pytest.importorskip("expecttest")
    import opinfo

    op = next(op for op in opinfo.op_db if op.full_name.removeprefix("nn.functional.") == name)
    assert opinfo.JUDGES[inputs](op, count=1, backward=True) == ("right", "")
