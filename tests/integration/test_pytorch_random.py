"""Random numbers that kernels draw. The seeds are fixed, and each bound has a chance of about 1e-6."""

import math

import pytest

torch = pytest.importorskip("torch")
from support.torch_support import fresh_dynamo, needs_gpu, on_each_device, strict  # noqa: F401
from torch.utils.checkpoint import checkpoint

from tilewright.pytorch import bands
from tilewright.pytorch.ops.random import RANDOM_BITS

F = torch.nn.functional
SHAPE = (300, 400)
SIGMAS = 5


def normal_cdf(x):
    return (1 + torch.erf(x / math.sqrt(2))) / 2


DISTRIBUTIONS = {
    "rand": (lambda x: torch.rand(x.shape, dtype=x.dtype, device=x.device), lambda v: v),
    "uniform": (lambda x: x.clone().uniform_(-3, 5), lambda v: (v + 3) / 8),
    "randn_like": (torch.randn_like, normal_cdf),
    "normal": (lambda x: x.clone().normal_(2, 0.5), lambda v: normal_cdf((v - 2) / 0.5)),
    "exponential": (lambda x: x.clone().exponential_(3), lambda v: 1 - torch.exp(-3 * v)),
    "randint_like": (lambda x: torch.randint_like(x, -5000, 5000), lambda v: (v + 5000.5) / 10000),
}


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_distribution_and_independence(name, dtype, device):
    draw, cdf = DISTRIBUTIONS[name]
    x = torch.zeros(SHAPE, dtype=dtype, device=device).t()
    compiled = strict(lambda x: (draw(x), draw(x)))
    (a, b), (later, _), eager = compiled(x), compiled(x), draw(x)
    assert (a.dtype, a.stride()) == (eager.dtype, eager.stride())
    a, b, later, count = *(cdf(values.double()) for values in (a, b, later)), a.numel()
    # Kolmogorov and Smirnov's test.
    ranks = (torch.arange(count, device=device) + 0.5) / count
    assert (a.flatten().sort().values - ranks).abs().max() < 2.7 / math.sqrt(count)
    for other in (b, later, a.roll(1, 0), a.roll(1, 1), a.roll(16, 0)):
        assert abs(12 * ((a - 0.5) * (other - 0.5)).mean()) < SIGMAS / math.sqrt(count)


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_stay_below_the_upper_end(dtype, device):
    x = torch.zeros(SHAPE, dtype=dtype, device=device)
    fractions, wider = strict(lambda x: (torch.rand_like(x), x.clone().uniform_(1, 2)))(x)
    assert 0 <= fractions.min() < 0.01 and 0.99 < fractions.max() < 1
    assert wider.min() == 1 and 1.9 < wider.max() < 2


def is_near(flags, chance):
    return abs(flags.double().mean() - chance) <= SIGMAS * math.sqrt(chance * (1 - chance) / flags.numel())


@on_each_device
@pytest.mark.parametrize("p", [0.001, 0.3, 1.0])
def test_dropout_and_its_gradient(p, device):
    compiled = strict(lambda x: F.dropout(x, p), dynamic=True)
    for rows in (300, 77):
        x = (torch.rand(rows, 401, device=device) + 1).requires_grad_()
        y = compiled(x)
        assert is_near(y == 0, p)
        scale = (y != 0) / (1 - p) if p < 1 else torch.zeros_like(x)
        torch.testing.assert_close((y, *torch.autograd.grad(y.sum(), x)), (x * scale, scale))


@on_each_device
def test_coins_and_dice(device):
    def function(chances):
        dice = torch.randint(chances.shape[0], SHAPE, device=device)
        return torch.bernoulli(chances), torch.empty_like(chances).bernoulli_(0.9), dice

    chances = torch.tensor([0, 0.25, 1], device=device)[:, None].repeat(1, 50000)
    each, alike, dice = strict(function, dynamic=True)(chances)
    assert all(map(is_near, each, (0, 0.25, 1))) and is_near(alike, 0.9)
    assert dice.dtype == torch.int64 and all(is_near(dice == side, 1 / 3) for side in range(3))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (torch.bernoulli, "a probability must lie in"),
        (lambda x: x.clone().bernoulli_(2), "expects p to be in"),
        (lambda x: torch.randint(0, 300, (2,), dtype=torch.int8), "out of bounds for signed char"),
    ],
    ids=["tensor of chances", "chance", "range"],
)
def test_what_eager_refuses_is_refused(draw, message):
    with pytest.raises(RuntimeError, match=message):
        torch.compile(lambda x: draw(x), backend="tilewright")(torch.full((3,), 1.5))


@on_each_device
def test_a_seed_repeats_the_numbers_and_eagers_are_an_option(device):
    def function(x):
        return F.dropout(x, 0.5) + torch.rand_like(x)

    def seeded(call):
        torch.manual_seed(5)
        return call(torch.ones(64, device=device))

    compiled = strict(function)
    assert seeded(compiled).equal(seeded(compiled))
    torch._dynamo.reset()
    torch.testing.assert_close(seeded(strict(function, strict=False, random="eager")), seeded(function))


def draws_amid_bands(x, w):
    logits = x @ w
    return torch.bernoulli(logits.amax(-1).sigmoid()), torch.rand(3), logits.sum(-1)


def draws_amid_a_chain(q, k):
    scores = q @ k.mT
    return torch.bernoulli(scores.amax(-1).sigmoid()), torch.rand(3), scores.softmax(-1) @ k


@pytest.mark.parametrize(
    ("function", "shapes"),
    [(draws_amid_bands, [(32, 4), (4, 40)]), (draws_amid_a_chain, [(1, 256, 16)] * 2)],
)
def test_random_ops_in_eager_keep_their_order(function, shapes, monkeypatch):
    monkeypatch.setitem(bands._LARGE_BYTES, "cpu", 32 * 40 * 4)
    inputs, results = [torch.randn(shape) / 2 for shape in shapes], []
    for run in (strict(function, strict=False, random="eager", cpu="interpreter"), function):
        torch.manual_seed(1)
        results.append(run(*inputs))
    torch.testing.assert_close(*results)


def block(x):
    return F.dropout(F.dropout(x * 2, 0.5), 0.5) * torch.rand_like(x)


region = torch.compiler.nested_compile_region(block)


@on_each_device
@pytest.mark.parametrize("how", ["inside", "region", "around", "around_reentrant"])
def test_a_checkpoint_replays_its_numbers(how, device):
    x = torch.ones(40, 50, device=device, requires_grad=True)
    if how == "inside":
        y = strict(lambda x: checkpoint(block, x, use_reentrant=False))(x)
    elif how == "region":
        y = strict(lambda x: region(x))(x)
    else:
        y = checkpoint(strict(block), x, use_reentrant=how == "around_reentrant")
    y.sum().backward()
    assert is_near(y != 0, 0.25)
    torch.testing.assert_close(x.grad, y)


@on_each_device
def test_the_bits_are_threefrys(device):
    def bits(key):
        return RANDOM_BITS(key, [3, 37])

    # Random123's known answer for 13 rounds, with a key and a counter of zeros.
    zeros, key = torch.zeros(4, dtype=torch.int32, device=device), torch.tensor([5, -7, 11, -1 << 31]).int()
    assert [word[0, 0].item() % 2**32 for word in strict(bits)(zeros)] == [0x9D1C5EC6, 0x8BD50731]
    torch.testing.assert_close(strict(bits)(key.to(device)), bits(key.to(device)))


@needs_gpu
def test_each_replay_of_a_cuda_graph_draws_anew():
    compiled, x, graph = strict(lambda x: F.dropout(x, 0.5)), torch.ones(4096).cuda(), torch.cuda.CUDAGraph()
    compiled(x)
    with torch.cuda.graph(graph):
        y = compiled(x)
    graph.replay()
    first = y.clone()
    graph.replay()
    assert is_near(first == y, 0.5)


@pytest.mark.parametrize(
    "name",
    [
        "rand_like",
        "randn",
        "randn_like",
        "randint",
        "randint_like",
        "uniform",
        "bernoulli",
        "exponential",
        "nn.functional.dropout",
        "nn.functional.dropout2d",
    ],
)
def test_types_and_layouts_on_the_samples_of_the_database(name, monkeypatch):
    pytest.importorskip("expecttest")
    import opinfo
    from torch.testing._internal import common_methods_invocations as database

    # Dynamo cannot trace the setting of a seed.
    monkeypatch.setattr(database, "wrapper_set_seed", lambda op, *args, **kwargs: op(*args, **kwargs))
    op = next(op for op in database.op_db if op.full_name == name)
    for sample in opinfo.chosen_samples(op, torch.float32, "cpu", 4, False):
        actual = opinfo.run(op, sample, False, backend="tilewright", options={"random": "own"})
        opinfo.compare(actual, opinfo.run(op, sample, False), torch.float32, values=False)
