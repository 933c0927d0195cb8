"""Inputs that a compiled function writes to."""

import copy

import pytest

torch = pytest.importorskip("torch")
from support.torch_support import assert_alike, fresh_dynamo, on_each_device, strict  # noqa: F401
from torch.profiler import ProfilerActivity, profile

from tilewright.tools import opt_tool

ROWS = 500


def copy_rows(cache, new, at):
    cache.index_copy_(1, at, new)


def put_rows(cache, new, at):
    cache[:, at] = new
    return cache


def assign_slice(cache, new, at):
    cache[:, 7:10] = new
    return cache[:, :10]


def assign_through_views(cache, new, at):
    cache[1, 5:11:2, 2:] = new[0, :, :-2]


def put_through_a_view(cache, new, at):
    cache[1].index_put_((at,), new[0], accumulate=True)


def add_to_a_row(cache, new, at):
    cache[0, -1] += new.sum((0, 1))
    cache[1, 3] = cache[1, 4]


def shift_rows(cache, new, at):
    cache[:, 1:4] = cache[:, :3] + new


def fill_a_diagonal(cache, new, at):
    cache[0].diagonal(-2).fill_(3)


def read_between_updates(cache, new, at):
    cache[:, at] = new
    first = cache[:, :8] @ cache[:, :8].mT
    cache[:, at + 1] = first[:, :3].repeat(1, 1, 2)
    return first, cache[:, :8] @ new.mT


PATCHES = [
    copy_rows, put_rows, assign_slice, assign_through_views, put_through_a_view, add_to_a_row, shift_rows,
    fill_a_diagonal, read_between_updates,
]  # fmt: skip


def old_value_outlives_the_update(cache, new, at):
    old = cache.clone()
    cache[:, at] = new
    return old @ new.mT, old


def new_value_is_also_a_result(cache, new, at):
    doubled = cache * 2
    cache.copy_(doubled)
    return doubled


def exchange(cache, new, at):
    rows = cache[:, :3].clone()
    cache[:, :3] = new
    new.copy_(rows)


def write_through_a_reshape(cache, new, at):
    cache.transpose(1, 2)[0, 1].mul_(2)
    return new + 1


def reverse(cache, new, at):
    cache.copy_(cache.flip(1))
    return cache[1] @ new[0].t(), cache[0, 2:] @ new[1].t()


def masked(cache, new, at):
    cache[cache < 0] = 0.5
    at.add_(1)


def inputs(device, rows=ROWS):
    torch.manual_seed(rows)
    return [x.to(device) for x in (torch.randn(2, rows, 16), torch.randn(2, 3, 16), torch.tensor([4, 0, 2]))]


LAYOUTS = {
    "dense": lambda x: x,
    "permuted": lambda x: x.permute(1, 2, 0).contiguous().permute(2, 0, 1),
    "inside_a_storage": lambda x: torch.stack([x + 1, x])[1],
    "with_gaps": lambda x: torch.cat([x, x + 1], 2)[..., :16],
}
OTHERS = [
    old_value_outlives_the_update,
    new_value_is_also_a_result,
    exchange,
    write_through_a_reshape,
    reverse,
    masked,
]


@on_each_device
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("function", PATCHES + OTHERS)
def test_like_eager(function, layout, device):
    compiled = strict(function, dynamic=layout == "dense")
    for rows in (20, 33) if layout == "dense" else (20,):
        ours, theirs = ([LAYOUTS[layout](x), *rest] for x, *rest in (inputs(device, rows) for _ in range(2)))
        for _ in range(2):
            version = ours[0]._version
            results = (
                [] if (y := call(*xs)) is None else y for call, xs in ((compiled, ours), (function, theirs))
            )
            assert_alike(next(results), ours, next(results), theirs, rtol=1e-4, atol=1e-4)
            assert ours[0]._version > version
        storages = (torch.empty(0, device=device).set_(side[0].untyped_storage()) for side in (ours, theirs))
        torch.testing.assert_close(*storages, rtol=1e-4, atol=1e-4)


def views_of_a_mutated_input(x, y):
    x[:, 1] = y[:, 2]
    rows = x.flatten(0, 1).sub_(2)
    return rows, x[:, 1 : x.shape[1] - 1], x.chunk(2, -1)[1], x.transpose(0, 1)[x.shape[1] - 2], x, x * y


@on_each_device
@pytest.mark.parametrize("is_training", [False, True])
@pytest.mark.parametrize("layout", ["inside_a_storage", "with_gaps"])
def test_views_of_a_mutated_input_lie_in_it_whatever_its_sizes(layout, is_training, device):
    compiled = strict(views_of_a_mutated_input, dynamic=True)
    for rows in (5, 7):
        leaves = [torch.randn(3, rows, 16, device=device, requires_grad=is_training) for _ in range(2)]
        found = []
        for call in (compiled, views_of_a_mutated_input):
            results = call(x := LAYOUTS[layout](leaves[0]), leaves[1])
            loss = sum(y.square().sum() for y in results)
            places = [(y.stride(), y.storage_offset()) for y in results]
            found.append((results, x, places, torch.autograd.grad(loss, leaves) if is_training else ()))
        torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


def costs(function, arguments, tmp_path, capsys, dynamic=False):
    """The lowered IR of a call, and the ops that PyTorch runs for it."""
    compiled = strict(function, dynamic, dump=tmp_path)
    compiled(*arguments)
    with profile(activities=[ProfilerActivity.CPU]) as run:
        compiled(*arguments)
    capsys.readouterr()
    for part in tmp_path.glob("*.mlir"):
        assert opt_tool.main([str(part), "--lower"]) == 0
    return capsys.readouterr().out, {event.name for event in run.events()}


@pytest.mark.parametrize("function", PATCHES)
def test_a_patch_costs_no_copy_of_the_whole(function, tmp_path, capsys):
    lowered, ops = costs(function, inputs("cpu"), tmp_path, capsys)
    assert "tix.donated" in lowered
    assert not [line for line in lowered.splitlines() if "tix.alloc" in line and str(ROWS) in line]
    assert "aten::copy_" not in ops


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_elementwise_update_needs_no_buffer(dynamic, tmp_path, capsys):
    def step(p, m, g):
        m.lerp_(g, 0.1)
        p.sub_(m, alpha=0.01)

    lowered, ops = costs(step, [torch.randn(30, 50) for _ in range(3)], tmp_path, capsys, dynamic)
    assert "tix.donated" in lowered
    assert "tix.alloc" not in lowered
    assert "aten::copy_" not in ops


@on_each_device
@pytest.mark.parametrize("dtype", [torch.uint8, torch.bool, torch.bfloat16])
def test_other_types(dtype, device):
    ours, theirs = (
        [(x * 2).abs().floor().to(dtype), (y * 99).abs().to(dtype), at]
        for x, y, at in (inputs(device) for _ in "ab")
    )
    assert_alike(strict(put_rows)(*ours), ours, put_rows(*theirs), theirs)


@on_each_device
def test_a_gradient_sees_the_value_from_before_the_write(device):
    def function(state, weight):
        loss = (state.clone() * weight).sum() + (state[1:].sin() * weight[1:]).sum()
        loss = loss + (state[1:].expand(5, 4).clone() * weight[:, None]).sum()
        state.add_(1)
        return loss + (state * weight.cos()).sum()

    found = []
    for call in (strict(function), function):
        state, weight = torch.arange(5.0, device=device), torch.ones(5, device=device, requires_grad=True)
        found.append((torch.autograd.grad(call(state, weight), weight), state))
    torch.testing.assert_close(*found)


RECORDED = {
    "product": lambda x, y: x.mul_(y) * 2,
    "function": lambda x, y: x.sin_() * y,
    "recomputed": lambda x, y: (x.t().clone().sin() * y.t(), x.zero_())[0],
}


@on_each_device
@pytest.mark.parametrize("name", RECORDED)
def test_a_gradient_sees_the_value_from_before_a_write_that_autograd_records(name, device):
    leaves, found = [torch.randn(4, 5, device=device, requires_grad=True) for _ in range(2)], []
    for call in (strict(RECORDED[name]), RECORDED[name]):
        result = call(x := leaves[0] * 1, leaves[1])
        found.append((x, torch.autograd.grad(result.sum() + x.sum(), leaves)))
    torch.testing.assert_close(*found)


@on_each_device
@pytest.mark.parametrize("options", [{"foreach": True}, {"foreach": False}, {"lr": torch.tensor(0.01)}])
def test_adamw_runs_in_kernels(options, device):
    ours = torch.nn.Sequential(*(torch.nn.Conv2d(4, 4, 3) for _ in range(3)))
    ours.to(device, memory_format=torch.channels_last)
    models = ours, copy.deepcopy(ours)
    first, second = (torch.optim.AdamW(model.parameters(), **options) for model in models)
    step = torch.compile(first.step, backend="tilewright", options={"strict": device == "cpu"})
    for _ in range(3):
        for a, b in zip(*(model.parameters() for model in models), strict=True):
            a.grad = b.grad = torch.randn_like(a)
        step()
        second.step()
    torch.testing.assert_close(*(list(model.parameters()) for model in models))


ADDRESSES = []


@torch.library.custom_op("tilewright_tests::append", mutates_args=("keys", "values"))
def append(keys: torch.Tensor, values: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
    ADDRESSES.append((keys.data_ptr(), values.data_ptr()))
    keys[0] += new
    values[1] -= new
    return keys[1] + new


append.register_fake(lambda keys, values, new: torch.empty_like(new))


@pytest.mark.parametrize("keeps_old", [False, True])
def test_a_custom_op_writes_to_the_callers_buffer(keeps_old):
    def function(keys, values, new):
        old = keys * 2 if keeps_old else new
        return append(keys, values[1:], new.exp()) + old

    ours, theirs = ([torch.ones(3, 4), torch.zeros(3, 4), torch.arange(4.0)] for _ in range(2))
    actual = strict(function, strict=False)(*ours)
    assert ADDRESSES[-1][1] == ours[1][1:].data_ptr()
    assert keeps_old or ADDRESSES[-1][0] == ours[0].data_ptr()
    assert_alike(actual, ours, function(*theirs), theirs)


@pytest.mark.parametrize("made_inside", [False, True])
def test_inference_mode(made_inside):
    with torch.inference_mode(made_inside):
        ours, theirs = inputs("cpu"), inputs("cpu")
    with torch.inference_mode():
        assert_alike(strict(assign_slice)(*ours), ours, assign_slice(*theirs), theirs)


def test_writing_to_a_result_leaves_what_was_saved_for_the_backward_pass():
    def function(x, w):
        return (x @ w).exp().view(-1).mul(1).view(8, 8), (x @ w).tanh().view(2, 32)

    x, w = torch.randn(8, 8, requires_grad=True), torch.randn(8, 8) / 4
    expected = torch.autograd.grad(sum(y.sum() for y in function(x, w)), x)
    results = strict(function)(x, w)
    total = sum(y.sum() for y in results)
    for result in results:
        result.detach().zero_()
    torch.testing.assert_close(torch.autograd.grad(total, x), expected)
