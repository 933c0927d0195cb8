"""Where the backend must round, wrap, raise and alias exactly as eager PyTorch does."""

import operator

import pytest

torch = pytest.importorskip("torch")
from support.torch_support import assert_like_eager, fresh_dynamo, on_each_device, strict  # noqa: F401
from torch.autograd import forward_ad
from torch.testing._internal.two_tensor import TwoTensor

import tilewright

F = torch.nn.functional
EXACT = {"rtol": 0, "atol": 0}
HALVES = [torch.float16, torch.bfloat16]


def lenient(function, **settings):
    return torch.compile(function, backend="tilewright", **settings)


BEFORE_A_MAXIMUM = {
    "normalised": lambda x: F.normalize(x),
    "share of three": lambda x: x / x.unflatten(1, (-1, 3)).square().sum(2).repeat_interleave(3, 1),
    "gate": lambda x: x * (1 + x.tanh()) + 1 / (1 + (-x).exp()),
    "around a product": lambda x: ((y := x * 1.1 + 0.3) * 0.7 + x) + 0 * (y @ y.T).sum(),
}


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", BEFORE_A_MAXIMUM)
def test_the_gradient_of_a_maximum_finds_it(name, dtype, device):
    x = torch.randn(64, 99, device=device).to(dtype).requires_grad_()
    (gradient,) = torch.autograd.grad(strict(lambda x: BEFORE_A_MAXIMUM[name](x).amax(1))(x).sum(), x)
    assert gradient.isfinite().all()


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, *HALVES], ids=str)
def test_a_number_over_itself_is_one(dtype, device):
    def function(x):
        return (1 - x / x.sum(1, keepdim=True)).sqrt(), (1 - x / x.amax(1, keepdim=True)).sqrt()

    assert_like_eager(strict(function), function, [torch.arange(1.0, 129).diag().to(device, dtype)], **EXACT)


@on_each_device
def test_a_half_that_is_returned_is_the_one_that_was_used(device):
    def function(x, y):
        total = x * y
        return total, total - x, torch.where(x > 9, x, total).float() - total.float()

    x, y = torch.randn(2, 500, device=device).bfloat16()
    assert_like_eager(strict(function), function, [x, y], **EXACT)


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True])
def test_numbers_beside_a_half_tensor(dynamic, device):
    def function(x, number, held, beside):
        ops = operator.mul, operator.truediv, operator.add, operator.sub, operator.lt, torch.fmod
        scalars = number, held, beside
        return [op(x, s) for op in ops for s in scalars], [op(held, x) for op in ops[:4]]

    compiled, x = strict(function, dynamic), torch.tensor([1e-3, 0.1, -3.0, 900, -6e4], device=device).half()
    for number in (131072.0, 1e-9, 0.1):
        held = torch.tensor(number)
        assert_like_eager(
            compiled, function, [x, number, held, held.to(device, copy=True)], rtol=1e-3, atol=1e-7
        )


@on_each_device
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16], ids=str)
@pytest.mark.parametrize("dynamic", [False, True])
def test_integers_wrap_where_eager_does(dtype, dynamic, device):
    def function(x, k):
        return x + k, k - x, x * k, x // k, x % k, x.fmod(k), x & k, x < k, x == k, x >= k, x / k

    compiled, x = strict(function, dynamic), torch.arange(-128, 128, device=device).to(dtype)
    for number in (7, 259, -6, 70_001):
        assert_like_eager(compiled, function, [x, number])


@pytest.mark.parametrize("dtype", HALVES)
def test_a_number_is_rounded_before_it_is_searched_for(dtype):
    def function(row):
        return [torch.searchsorted(row, x, right=right) for x in (0.1, 0.3) for right in (False, True)]

    row = torch.tensor([0.1, 0.2, 0.3], dtype=dtype)
    assert_like_eager(strict(function, cpu="interpreter"), function, [row])


@pytest.mark.parametrize("p", [0, torch.inf])
def test_distances_with_a_nan(p):
    def function(x, y):
        return torch.cdist(x, y, p)

    inputs = torch.tensor([[torch.nan, 1], [torch.inf, 2]]), torch.tensor([[0, 1], [torch.inf, 1]])
    assert_like_eager(strict(function, cpu="interpreter"), function, inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
def test_rounding_to_more_decimals_than_a_float_has(dtype):
    def function(x):
        return [x.round(decimals=sign * n) for n in (38, 39, 308, 309, 400) for sign in (1, -1)]

    assert_like_eager(strict(function), function, [torch.tensor([0, 1.5, -1e-30, torch.inf], dtype=dtype)])


REFUSED = {
    "clamp": lambda x, k: x.clamp(max=k),
    "masked_fill": lambda x, k: x.masked_fill(x > 0, k),
    "full": lambda x, k: x + torch.full((3000, 3000), k, dtype=x.dtype)[0, :5],
    "pad": lambda x, k: F.pad(x, (1, 1), value=k),
    "alpha": lambda x, k: torch.add(x, x, alpha=k),
}


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16], ids=str)
@pytest.mark.parametrize("name", REFUSED)
def test_a_number_beyond_the_type_is_refused_in_a_later_call_too(name, dtype):
    function, x = REFUSED[name], torch.arange(5).to(dtype)
    compiled = strict(function, dynamic=True)
    assert_like_eager(compiled, function, [x, 3])
    for side in (function, compiled):
        with pytest.raises(RuntimeError, match="overflow"):
            side(x, 100_000)


@on_each_device
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_the_gradient_of_a_gather_counts_every_read(dtype, device):
    table = torch.zeros(3, 8, dtype=dtype, device=device, requires_grad=True)
    ids = torch.zeros(4096, dtype=torch.int64, device=device)
    read = strict(lambda t: t[ids] + F.embedding(ids, t) + t.gather(0, ids[:, None].expand(-1, 8)))
    (gradient,) = torch.autograd.grad(read(table).sum(), table)
    assert gradient[:, 0].tolist() == [3 * 4096, 0, 0]


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("shape", [(5, 777), (3001, 70)], ids=str)
def test_constant_data_has_no_spread(shape, dtype, device):
    def function(x):
        variance, mean = torch.var_mean(x, 0)
        centred = F.layer_norm(x, x.shape[1:]), F.batch_norm(x, None, None, training=True)
        return variance, mean - x[0], x.std(1), x.var(), *centred

    compiled = strict(function)
    for value in (0.1, 1e4 / 3, -7.7e7):
        x = torch.full(shape, value, dtype=dtype, device=device)
        assert [int(y.count_nonzero()) for y in compiled(x)] == [0] * 6


@pytest.mark.parametrize("scale", [1e-30, 3e18, 1e37])
def test_spread_of_extreme_data_on_a_cpu(scale):
    def function(x):
        return x.std(0), torch.std_mean(x), x.var(1)

    assert_like_eager(strict(function), function, [(torch.randn(40, 300) + 3) * scale], rtol=1e-6, atol=0)


@on_each_device
def test_infinite_data_has_no_variance(device):
    x = torch.tensor([[1, torch.inf, 2], [-torch.inf, 1, 2], [1, 2, torch.nan]], device=device)
    assert strict(lambda x: x.var(1))(x).isnan().all()


@on_each_device
def test_an_outlier_in_front_costs_no_digits(device):
    x = torch.randn(3, 100_000, device=device)
    x[:, 0] = 1e6
    expected = [y.float() for y in torch.var_mean(x.double(), 1)]
    torch.testing.assert_close(strict(lambda x: torch.var_mean(x, 1))(x), expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_running_product_keeps_its_order_on_a_cpu(dtype, axis):
    large = torch.finfo(dtype).max ** 0.75
    rows = [[0, *[large] * 39], [1 / large, large, large, 1 / large] * 10, [large, large, *[1 / large] * 38]]
    x = torch.tensor(rows, dtype=dtype).movedim(1, axis).contiguous()
    assert_like_eager(strict(lambda x: x.cumprod(axis)), lambda x: x.cumprod(axis), [x])


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True])
def test_the_first_operand_decides_the_layout(dynamic, device):
    def function(x, y):
        ops = torch.floor_divide, torch.copysign, torch.xlogy, torch.special.xlog1py
        return [op(a, b) for op in ops for a, b in ((x, y), (y, x), (y, x[0]))]

    x, y = torch.rand(4, 5, device=device), torch.rand(5, 4, device=device).T
    assert_like_eager(strict(function, dynamic), function, [x, y])


@pytest.mark.parametrize("cpu", ["cpu", "interpreter"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_the_strides_of_empty_results(dynamic, cpu):
    def function(x):
        return x + 1, x.sum(0), x.permute(2, 0, 1).clone(), x.sin().transpose(0, 1)

    compiled = strict(function, dynamic, cpu=cpu)
    for x in (torch.zeros(2, 0, 3), torch.zeros(4, 0, 5)):
        assert [y.stride() for y in compiled(x)] == [y.stride() for y in function(x)]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("first", [(1, 3), (0, 10)], ids=["overlapping", "apart"])
def test_each_call_may_overlap_otherwise(first, dynamic):
    def function(a, b):
        a.add_(1)
        return b * 2, a[1:]

    compiled = lenient(function, dynamic=dynamic)
    for starts in [first, (0, 20), (0, 2), (3, 1), (0, 2), (4, 4), (20, 0)]:
        wholes = torch.arange(30.0), torch.arange(30.0)
        results = [
            f(*(w[k : k + 6] for k in starts)) for f, w in zip((compiled, function), wholes, strict=True)
        ]
        torch.testing.assert_close((results[0], wholes[0]), (results[1], wholes[1]))
    array = torch.zeros(8).numpy()
    assert compiled(torch.from_numpy(array[:6]), torch.from_numpy(array[2:]))[0].tolist() == [
        2,
        2,
        2,
        2,
        0,
        0,
    ]


def test_a_write_to_overlapping_inputs_of_dynamic_sizes():
    def function(a, b):
        return b.mul_(a.flip(0))

    ours, theirs = (torch.arange(250.0).view(10, 5, 5) for _ in range(2))
    torch.compile(function, backend="tilewright", dynamic=True)(ours[1:6], ours[2:7])
    function(theirs[1:6], theirs[2:7])
    torch.testing.assert_close(ours, theirs)


def test_strict_refuses_an_overlap_that_was_not_traced():
    compiled, whole = strict(lambda a, b: a.add_(1) * b), torch.zeros(8)
    compiled(torch.zeros(6), torch.zeros(6))
    with pytest.raises(tilewright.Error, match="overlap"):
        compiled(whole[:6], whole[2:])
    assert not whole.any()


WRITES = {
    "gaps": lambda x: (x[1:3].fill_(-1), x.as_strided((6,), (1,)) * 1)[1],
    "offset": lambda x: (x.mul_(2), x.as_strided((4,), (2,), 3) * 1)[1],
    "beyond": lambda x: x.as_strided((4,), (1,), 0).zero_() * 1,
    "windows": lambda x: (x.unfold(0, 2, 3).zero_(), x * 1)[1],
}


@pytest.mark.parametrize("name", WRITES)
def test_a_write_to_a_view_keeps_the_storage_around_it(name):
    compiled, wholes = lenient(WRITES[name]), (torch.arange(30.0), torch.arange(30.0))
    for start in (4, 5):
        actual, expected = (
            compiled(wholes[0][start : start + 16 : 2]),
            WRITES[name](wholes[1][start : start + 16 : 2]),
        )
        torch.testing.assert_close((actual, wholes[0]), (expected, wholes[1]))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int16])
def test_a_returned_view_of_an_input_keeps_its_other_type(dtype):
    def function(x):
        return x.view(dtype)[: x.shape[0] - 1], x[: x.shape[0] - 2].view(dtype), x * 2

    x = torch.randn(5, 6)
    assert_like_eager(torch.compile(function, backend="tilewright", dynamic=True), function, [x])
    torch._dynamo.reset()
    assert_like_eager(strict(function), function, [x])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("add", [lambda x, y: x.add_(y), lambda x, y: torch._foreach_add_([x], [y])])
def test_a_returned_view_of_a_mutated_subclass_lies_in_it(add, mode):
    y = torch.randn(4, 4, requires_grad=True)
    with mode():
        x = TwoTensor(*(torch.zeros(4, 6)[:, 2:] for _ in range(2)))
        torch.testing.assert_close(lenient(lambda x, y: (add(x, y), x[1:])[1])(x, y).a, y[1:])


@torch.inference_mode()
def test_a_subclass_that_was_written_before_the_call_is_compiled():
    x = TwoTensor(torch.zeros(4, 6), torch.zeros(4, 6)).add_(1)
    view, doubled = strict(lambda x: (x[1:], x * 2))(x)
    torch.testing.assert_close((view.a, doubled.b), (x.a[1:], x.b * 2))


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_forward_mode_tangent_comes_through(is_warm):
    x, tangent, compiled = torch.randn(9), torch.randn(9), lenient(lambda x: x.sin() * 2)
    if is_warm:
        compiled(x)
    with forward_ad.dual_level():
        result = forward_ad.unpack_dual(compiled(forward_ad.make_dual(x, tangent)))
    torch.testing.assert_close(result.tangent, 2 * x.cos() * tangent)


def test_attention_whose_queries_have_no_elements():
    def function(q, v):
        return F.scaled_dot_product_attention(q, q, v)

    inputs = torch.randn(1, 2, 3, 0), torch.randn(1, 2, 3, 4)
    assert_like_eager(strict(function, cpu="interpreter", products="own"), function, inputs)


SIZES_OF_ONE = {
    "last_half": lambda x: x * x.chunk(2, -1)[-1],
    "first_half": lambda x: x + x[..., : x.shape[-1] // 2],
    "expanded": lambda x: x[..., : x.shape[-1] // 2].expand_as(x) * 2,
    "squeezed": lambda x: x[..., : x.shape[-1] // 2].squeeze(-1).sin(),
    "selected": lambda x: torch.where(x[..., : x.shape[-1] // 2] > 0, x, 0.5),
    "of_two_sizes": lambda x: x - x[..., : x.shape[0] // x.shape[-1]],
    "gathered": lambda x: x[torch.arange(x.shape[-1] // 2), torch.arange(4)],
    "multiplied": lambda x: x.mT[:, : x.shape[-1] // 2].transpose(0, 1) @ x.permute(2, 1, 0),
}


@pytest.mark.parametrize("is_training", [False, True])
@pytest.mark.parametrize("name", SIZES_OF_ONE)
def test_a_computed_size_of_one_broadcasts(name, is_training):
    function, compiled = SIZES_OF_ONE[name], strict(SIZES_OF_ONE[name], dynamic=True)
    for shape in ((5, 7, 3), (4, 6, 3)):
        x = torch.randn(shape, requires_grad=is_training)
        results = compiled(x), function(x)
        torch.testing.assert_close(*results)
        if is_training:
            torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in results))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_circular_pad_that_cuts_one_side_wraps_the_rest(dynamic):
    def function(x):
        return [F.pad(x, pads, mode="circular") for pads in ([-1, 3], [3, -1], [-1, 1], [2, 1])]

    rows = [y[0].tolist() for y in strict(function, dynamic)(torch.arange(6.0).view(2, 3))]
    assert rows == [[1, 2, 1, 2, 1], [1, 0, 1, 0, 1], [1, 2, 1], [1, 2, 0, 1, 2, 0]]


def test_a_pad_that_fills_nothing_takes_any_value():
    def function(x):
        return F.pad(x, [0, 0], value=-torch.inf), F.pad(x, [-1, 0], value=torch.inf)

    assert_like_eager(strict(function), function, [torch.arange(12).view(3, 4)])
