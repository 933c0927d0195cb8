"""The torch.compile backend against eager PyTorch."""

import logging
import os
import sys

import pytest

torch = pytest.importorskip("torch")
from support import pitfalls
from support.torch_support import (  # noqa: F401
    assert_alike,
    assert_like_eager,
    fresh_dynamo,
    needs_gpu,
    on_each_device,
    strict,
)
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._pytree import tree_leaves

import tilewright
from tilewright.pytorch import backend
from tilewright.tools import cli, opt_tool

F = torch.nn.functional


@on_each_device
@pytest.mark.parametrize("name", pitfalls.CASES)
def test_pitfall(name, device):
    def input_sets():
        _, first, settings = pitfalls.CASES[name]()
        return [[x.to(device) for x in inputs] for inputs in (first, *settings.get("more_inputs", ()))]

    function, _, settings = pitfalls.CASES[name]()
    if device == "cuda" and {"raises", "cpu_only"} & settings.keys():
        pytest.skip("eager does otherwise on a GPU, or its error ends the CUDA context")
    is_strict = not settings.get("lenient")
    compiled = strict(function, settings.get("dynamic", False), strict=is_strict)
    tolerance = {key: settings[key] for key in ("rtol", "atol") if key in settings}
    for ours, theirs in zip(input_sets(), input_sets(), strict=True):
        if settings.get("raises"):
            with pytest.raises(
                (tilewright.Error, torch._dynamo.exc.BackendCompilerFailed),
                match=r"pitfalls\.py:\d+:1: error|overflow",
            ):
                compiled(*ours)
            continue
        actual, expected = compiled(*ours), function(*theirs)
        assert_alike(actual, ours, expected, theirs, **tolerance)
        if settings.get("backward"):
            gradients = [torch.autograd.grad(y.sum(), xs) for y, xs in ((actual, ours), (expected, theirs))]
            torch.testing.assert_close(*gradients, **tolerance)


@on_each_device
def test_layouts_aliases_and_mutations(device):
    def function(image, state, wide):
        state[1:].mul_(2)
        pooled = F.max_pool2d(image.relu(), 3, 2, 1)
        return (
            pooled,
            pooled.flatten(2),
            state.t(),
            state,
            (wide[:, ::2] + 1).t(),
            torch.ones(2, device=wide.device),
        )

    image = torch.randn(2, 5, 9, 7, device=device).contiguous(memory_format=torch.channels_last)
    inputs = image, torch.randn(4, 3, device=device), torch.randn(6, 5, device=device).t()
    assert_like_eager(strict(function), function, inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8, torch.bool], ids=str)
def test_each_result_of_an_op_can_be_used_in_the_same_program(dtype):
    def function(x):
        results = [*x.cummax(1), *x.cummin(0), *x.sort(dim=1, stable=True), *x.max(1), x.cumsum(1), x.any(0)]
        if dtype != torch.bool:
            results += [*F.max_pool2d(x[None], 2, return_indices=True), x // 3, x.flip(0).clamp(2, 200)]
        return [result.float() + 1 for result in results]

    x = torch.randint(256 if dtype == torch.uint8 else 4, (7, 6)).to(dtype).t()
    assert_like_eager(strict(function), function, [x])


def test_a_compiled_optimizer_step():
    def trained(compile_):
        torch.manual_seed(0)
        weights = [torch.randn(shape, requires_grad=True) for shape in (5, (3, 7))]
        step = compile_(torch.optim.AdamW(weights, 0.1, foreach=True).step)
        for _ in range(3):
            for weight in weights:
                weight.grad = torch.randn_like(weight)
            step()
        return weights

    actual = trained(lambda step: torch.compile(step, backend="tilewright", options={"strict": True}))
    torch.testing.assert_close(actual, trained(lambda step: step))


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16], ids=str)
def test_float_types(dtype, device):
    def function(x, w):
        total = x * 0.1 + w
        return F.layer_norm(F.gelu(total), w.shape, w), x.softmax(0), total == total.amax(1, keepdim=True)

    x, w = torch.randn(9, 70, dtype=dtype, device=device), torch.randn(70, dtype=dtype, device=device)
    actual, slack = strict(function)(x, w), 8 * torch.finfo(dtype).eps
    torch.testing.assert_close(actual[:2], function(x, w)[:2], rtol=slack, atol=4 * slack)
    assert actual[2].any(1).all(), "a value equals its own maximum, however it is rounded"


@on_each_device
def test_one_compilation_serves_every_size_forward_and_backward(device):
    def function(x, w, shift):
        heads = (x @ w).view(x.shape[0], -1, 2, 4).transpose(1, 2)
        scaled = heads.softmax(-2) * x.shape[1] ** -0.5 + shift
        return torch.cat([scaled[:, :, 1:], F.pad(heads, (0, 0, 1, 2))], 2).var((0, 2))

    counter = CompileCounterWithBackend("tilewright")
    compiled = torch.compile(function, backend=counter, fullgraph=True, dynamic=True)
    w = torch.randn(6, 8, device=device, requires_grad=True)
    for rows, length, shift in [(3, 5, 7), (4, 33, -2), (17, 9, 11)]:
        x = torch.randn(rows, length, 6, device=device, requires_grad=True)
        actual, expected = compiled(x, w, shift), function(x, w, shift)
        gradients = [torch.autograd.grad(y.square().sum(), (x, w)) for y in (actual, expected)]
        torch.testing.assert_close((actual, gradients[0]), (expected, gradients[1]), rtol=1e-4, atol=1e-3)
    assert counter.frame_count == 1


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_sizes_that_are_computed_through_floats(mode):
    def function(x):
        return F.interpolate(x, scale_factor=1.5, mode=mode).relu()

    compiled = strict(function, dynamic=True)
    for shape in [(2, 3, 5, 8), (4, 5, 11, 7)]:
        assert_like_eager(compiled, function, [torch.randn(shape)])


def test_a_comparison_of_sizes_is_an_operand():
    def function(x):
        is_long = x.shape[0] > 5
        return x * is_long, (x > 0) & is_long, (x > 0) == is_long, x + ((x.shape[0] / 2 < 4.2) & is_long)

    compiled = strict(function, dynamic=True)
    for length in (8, 3, 9):
        assert_like_eager(compiled, function, [torch.randn(length)])


REARRANGEMENTS = {
    "reflect": lambda x: F.pad(x * 2, (3, 0, -1, 2), mode="reflect"),
    "replicate": lambda x: F.pad(x * 2, (-2, 40, 1, 2), mode="replicate"),
    "pixel_shuffle": lambda x: F.pixel_shuffle(x, 2) + 1,
    "roll": lambda x: (x * 2).roll((-3, 45, 1), (2, -1, 2)),
    "columns": lambda x: x[..., torch.arange(-5, 30) % 7 - 3],
}


@pytest.mark.parametrize(
    ("name", "dynamic", "memory_format"),
    [(name, True, torch.contiguous_format) for name in REARRANGEMENTS]
    + [(name, False, torch.channels_last) for name in REARRANGEMENTS],
)
def test_rearrangements(name, dynamic, memory_format):
    compiled = strict(REARRANGEMENTS[name], dynamic)
    for shape in [(2, 8, 5, 37), (3, 12, 4, 9)][: 1 + dynamic]:
        x = torch.randn(shape).contiguous(memory_format=memory_format)
        assert_like_eager(compiled, REARRANGEMENTS[name], [x])


def views_of_all_kinds(x, scaled):
    left, right = x.chunk(2, -1)
    scaled.split([3, 5], 1)[1].mul_(2)
    computed = (
        left * right,
        left @ right.t(),
        x.unsafe_split(4)[1] + 1,
        x.unbind(1)[2] + x.narrow(1, 2, 1).t(),
    )
    by_strides = x.as_strided((3, 3), (2, 1)) + 1, x.as_strided((8, 6), (6, 1)) + 1
    return right, *computed, *by_strides, x.as_strided_scatter(left[:2, :2], (2, 2), (8, 2)) + 1


@pytest.mark.parametrize("dynamic", [False, True])
def test_later_inputs_may_start_elsewhere_in_their_storage(dynamic):
    compiled = torch.compile(views_of_all_kinds, backend="tilewright", dynamic=dynamic)
    batches, ours = torch.randn(2, 3, 6, 8)
    theirs = ours.clone()
    for k in range(3):
        actual, expected = compiled(batches[k], ours[k]), views_of_all_kinds(batches[k], theirs[k])
        torch.testing.assert_close((actual, ours), (expected, theirs))


def test_a_split_by_sizes_from_data():
    def function(x, sizes):
        return [part.sum(0) for part in x.split(sizes.tolist())]

    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        compiled = torch.compile(function, backend="tilewright", fullgraph=True)
        for x, sizes in zip(torch.randn(2, 7, 3), torch.tensor([[2, 5], [7, 0]]), strict=True):
            torch.testing.assert_close(compiled(x, sizes), function(x, sizes))


@pytest.mark.parametrize(
    ("function", "programs"),
    [
        (lambda x: torch.mul(*x.exp().chunk(2, 1)), 1),
        (lambda x: F.group_norm(x, 2, x[0, :, 0]).relu(), 1),
        (lambda x: x.exp().as_strided((6, 10), (10, 1)) + 1, 1),
        (lambda x: x.exp().as_strided((6, 10), (1, 6)) + 1, 1),
        (lambda x: x.exp().sum() + x.as_strided((6, 10), (1, 6)).sin(), 1),
        (lambda x: x.exp()[1].as_strided((3, 10), (1, 3)) + 1, 2),
    ],
)
def test_only_as_strided_of_a_view_cuts_a_graph(function, programs, tmp_path):
    assert_like_eager(strict(function, dump=tmp_path), function, [torch.randn(2, 6, 5)])
    assert len(list(tmp_path.iterdir())) == programs


@pytest.mark.parametrize(("window", "is_ours"), [(3, True), (7, False)])
def test_small_depthwise_convolutions_are_ours(window, is_ours, tmp_path):
    def function(x, w):
        return F.conv2d(x, w, padding=1, groups=5).relu()

    inputs = [torch.randint(-3, 4, shape).float() for shape in ((2, 5, 9, 56), (5, 1, window, window))]
    assert_like_eager(strict(function, dump=tmp_path), function, inputs)
    assert any("tix.reduce" in path.read_text() for path in tmp_path.glob("*part*")) == is_ours


@pytest.mark.parametrize("products", ["auto", "vendor"])
def test_a_product_of_one_row_widens_its_weights_as_it_reads_them(products, tmp_path, capsys):
    def function(x, first, second):
        return F.linear(F.linear(x.tanh(), first.float()).relu(), second.float())

    inputs = [torch.randn(1, 1100), *(torch.randint(-9, 9, s).char() for s in ((70, 1100), (50, 70)))]
    assert_like_eager(
        strict(function, dump=tmp_path, products=products), function, inputs, rtol=1e-4, atol=1e-2
    )
    for part in tmp_path.iterdir():
        assert opt_tool.main([str(part), "--lower"]) == 0
    assert ("memref<70x1100xf32>" in capsys.readouterr().out) == (products == "vendor")


def test_a_cheap_result_is_recomputed_and_not_saved():
    x = torch.randn(40, requires_grad=True)
    y = strict(lambda x: x * x.tanh())(x)
    assert [saved.data_ptr() for saved in y.grad_fn.saved_tensors] == [x.data_ptr()]
    torch.testing.assert_close(*(torch.autograd.grad(z.sum(), x) for z in (y, x * x.tanh())))


@on_each_device
def test_autocast(device):
    model = torch.nn.Sequential(torch.nn.Linear(24, 40), torch.nn.GELU(), torch.nn.LayerNorm(40)).to(device)
    x = torch.randn(7, 24, device=device)
    with torch.autocast(device, torch.bfloat16):
        actual, expected = strict(model)(x), model(x)
    torch.testing.assert_close(actual, expected, rtol=3e-2, atol=3e-2)
    gradients = [torch.autograd.grad(y[:, :9].float().sum(), model[0].weight) for y in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=5e-2, atol=2e-1)


@on_each_device
@pytest.mark.parametrize("products", ["own", "vendor"])
def test_products_and_convolutions_either_way(products, device, tmp_path):
    def function(x, w, b, image, filters):
        pixels = F.conv2d(image, filters, b[:6], 2, 1, groups=2).sigmoid()
        return F.linear(x, w, b).relu() @ w, (w.t() @ b).relu(), pixels

    shapes = (2, 19, 33), (21, 33), (21,), (2, 4, 11, 13), (6, 2, 3, 3)
    inputs = [torch.randint(-3, 4, shape, device=device).float() for shape in shapes]
    assert_like_eager(strict(function, products=products, dump=tmp_path), function, inputs)
    assert any("tix.reduce" in path.read_text() for path in tmp_path.glob("*part*")) == (products == "own")


@needs_gpu
@pytest.mark.parametrize(("depth", "is_ours"), [(64, True), (63, False), (2048, True)])
def test_a_lone_aligned_product_takes_its_epilogue_on_a_gpu(depth, is_ours, tmp_path):
    def function(x, w):
        return F.linear(x, w).relu()

    inputs = [torch.randint(-1, 2, (rows, depth), device="cuda").half() for rows in (50, 72)]
    assert_like_eager(strict(function, dump=tmp_path), function, inputs)
    assert any("tix.reduce" in path.read_text() for path in tmp_path.glob("*part*")) == is_ours


@pytest.mark.parametrize(
    ("function", "needs_grad", "is_direct"),
    [
        (lambda x: (x * 2, x.t().exp().reshape(-1)), False, True),
        (lambda x: (x * 2, x[1:]), False, False),
        (lambda x: x.add_(1).sum(), False, True),
        (lambda x: (x @ x.t()).detach(), True, False),
    ],
    ids=["fresh results", "a view of an input", "a mutation", "gradients are on"],
)
def test_only_a_plain_inference_graph_skips_the_wrappers(function, needs_grad, is_direct):
    compiled, x, files = strict(function), torch.randn(3, 4, requires_grad=needs_grad), set()
    assert_like_eager(compiled, function, [x])
    sys.setprofile(lambda frame, *_: files.add(os.path.basename(frame.f_code.co_filename)))
    try:
        results = compiled(x)
    finally:
        sys.setprofile(None)
    assert ("runtime_wrappers.py" not in files) == is_direct
    assert not any(result.requires_grad for result in tree_leaves(results))


@on_each_device
def test_a_plain_training_step_skips_the_wrappers_from_its_second_call(device):
    def function(x, w):
        return (x @ w).sin(), x.argmax(-1), x.exp().sum()

    def step(run, seed):
        first, _, last = results = run(*inputs)
        return results, torch.autograd.grad((first, last), inputs, (seed, torch.ones_like(last)))

    inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in ((2, 3, 4), (4, 5))]
    compiled, seed, files = strict(function), torch.randn(2, 3, 5, device=device), set()
    for given in (seed, seed, seed, seed.mT.contiguous().mT, seed[:1].expand(2, 3, 5)):
        torch.testing.assert_close(step(compiled, given), step(function, given))
    sys.setprofile(lambda frame, *_: files.add(os.path.basename(frame.f_code.co_filename)))
    try:
        step(compiled, seed)
    finally:
        sys.setprofile(None)
    assert "direct_training.py" in files and "runtime_wrappers.py" not in files

    loss = compiled(*inputs)[0].sum()
    (gradient, _), again = (
        torch.autograd.grad(loss, inputs, create_graph=twice, retain_graph=True) for twice in (True, False)
    )
    torch.testing.assert_close(gradient, again[0])
    with pytest.raises(RuntimeError, match="double backward"):
        gradient.sum().backward()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        compiled(*inputs)[0].sum().backward()
    torch.testing.assert_close(inputs[0].grad, again[0])
    loss = compiled(*inputs)[0].sum()
    with torch.no_grad():
        inputs[1].add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize(
    "function", [lambda x: x * 2, lambda x: x.contiguous() @ x[0, 0], lambda x: x.byte()]
)
def test_a_result_that_is_no_view_in_eager_can_be_changed_in_place(function, trains):
    x = torch.rand(2, 3, 4, 4).contiguous(memory_format=torch.channels_last).requires_grad_(trains)
    compiled = strict(function, products="own")
    for _ in range(3):
        with torch.set_grad_enabled(trains):
            result = compiled(x)
        assert not result._is_view()
        if result.is_floating_point():
            result.mul_(torch.ones((), requires_grad=True)).sum().backward()


def test_a_size_that_varies_stays_dynamic_past_a_graph_break():
    def function(x):
        y = x * 2
        torch._dynamo.graph_break()
        return y + 1

    counter = CompileCounterWithBackend("tilewright")
    for size in (5, 9):
        torch._dynamo.mark_dynamic(x := torch.randn(size), 0)
        torch.testing.assert_close(torch.compile(function, backend=counter)(x), x * 2 + 1)
    assert counter.frame_count == 2


def test_an_op_without_a_lowering_runs_in_eager_and_is_logged_once(caplog):
    def function(x):
        return torch.special.bessel_y1(torch.special.bessel_y1(x.abs() + 1).exp()) * 2

    with caplog.at_level(logging.WARNING, "tilewright"):
        assert_like_eager(torch.compile(function, backend="tilewright"), function, [torch.randn(9)])
    assert caplog.text.count("aten.special_bessel_y1.default has no lowering") == 1
    torch._dynamo.reset()
    with pytest.raises(Exception, match=r"aten\.special_bessel_y1\.default has no lowering.*strict"):
        strict(function)(torch.randn(9))


def test_random_ops_and_data_dependent_sizes_follow_eager():
    def function(x):
        return F.dropout(x.exp(), 0.5)[x > 0].log1p() * 2

    x, results = torch.randn(50), []
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        for run in (
            torch.compile(function, backend="tilewright", fullgraph=True, options={"random": "eager"}),
            function,
        ):
            torch.manual_seed(1)
            results.append(run(x))
    torch.testing.assert_close(*results)


def test_integer_division_by_zero_raises_as_in_eager():
    with pytest.raises(tilewright.Error, match="ZeroDivisionError"):
        strict(lambda a, b: a // b)(torch.ones(3, dtype=torch.int32), torch.tensor([1, 0, 2]))


@pytest.mark.parametrize("mode", torch._inductor.list_mode_options())
def test_every_mode_is_accepted(mode):
    assert torch.compile(lambda x: x + 1, backend="tilewright", mode=mode)(torch.ones(1)).item() == 2


def test_a_fallback_names_the_call_its_line_and_the_reason(caplog):
    def function(x):
        return torch.fft.irfft(torch.fft.rfft(x) * 2)

    with caplog.at_level(logging.WARNING, "tilewright"):
        torch.compile(function, backend="tilewright")(torch.randn(8))
    place = f"{__file__}:{function.__code__.co_firstlineno + 1}"
    assert f"{place}: in fft_rfft, aten._fft_r2c.default has no lowering for torch.complex64" in caplog.text


def branch(x, w):
    return torch.cond(x.sum() > 0, lambda v: (v @ w).tanh(), lambda v: v.softmax(1) * 2, (x,))


def recurrence(x, w):
    def step(state, column):
        state = (state + column.t()[:, None].t() @ w).sin()
        return state, state.sum(1)

    return torch._higher_order_ops.scan(step, torch.zeros_like(x[:1]), x.t().contiguous().t())


@torch.compiler.nested_compile_region
def region(x, w):
    return (x @ w).sigmoid() + x


def regions(x, w):
    return region(region(x, w), w)


@on_each_device
@pytest.mark.parametrize("function", [branch, recurrence, regions])
@pytest.mark.parametrize("trains", [False, True])
def test_bodies_are_compiled(function, trains, device):
    compiled = strict(function)
    for sign in (1, -1):
        inputs = [(sign * torch.rand(n, 6, device=device)).requires_grad_(trains) for n in (5, 6)]
        results = [tree_leaves(call(*inputs)) for call in (compiled, function)]
        torch.testing.assert_close(*results)
        if trains:
            gradients = (torch.autograd.grad(ys[-1].sum(), inputs, materialize_grads=True) for ys in results)
            torch.testing.assert_close(*gradients)


def test_the_body_of_a_map_is_compiled():
    x = torch.randn(4, 5)
    mapped = strict(lambda x: torch._higher_order_ops.map(lambda row: row.softmax(0) * 2, x))
    torch.testing.assert_close(mapped(x), x.softmax(1) * 2)


def test_fma_rounds_once():
    fma = pytest.importorskip("torch._inductor.inductor_prims").fma
    x = torch.full((5,), 1 + 2.0**-13)
    assert strict(lambda x, y: fma(x, x, y))(x, -x * x).tolist() == [2.0**-26] * 5


def test_strict_reaches_into_bodies():
    with pytest.raises(Exception, match=r"bessel_y1\.default has no lowering"):
        strict(lambda x: torch.cond(x.sum() > 0, lambda v: torch.special.bessel_y1(v), lambda v: -v, (x,)))(
            torch.ones(3)
        )


@on_each_device
def test_as_strided_of_a_result(device):
    def function(x):
        y = x.t() * 2
        windows = y.as_strided((3, 4), (2, 3), 5)
        return windows + 1, torch.as_strided_scatter(y, windows[0].exp(), (4,), (5,), 1)

    assert_like_eager(strict(function), function, [torch.randn(4, 6, device=device)])


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="unknown option 'strikt'"):
        strict(lambda x: x + 1, strikt=True)(torch.ones(1))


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


def test_repeated_layers_compile_once_and_their_dumps_run(tmp_path, capsys):
    layers = [module for _ in range(6) for module in (torch.nn.Linear(8, 8), torch.nn.LayerNorm(8))]
    model, x = torch.nn.Sequential(*layers).requires_grad_(False), torch.randn(5, 8)
    torch.testing.assert_close(
        strict(model, dump=tmp_path, products="vendor")(x), model(x), rtol=1e-4, atol=1e-4
    )
    part, whole = sorted(tmp_path.iterdir())
    assert whole.read_text().count("tix.library") == whole.read_text().count("tix.call @part0") == 6
    for path in (part, whole):
        assert opt_tool.main([str(path), "--lower"]) == 0 and cli.main(["run", str(path)]) == 0
        assert "res0: float32[5, 8]" in capsys.readouterr().out


@needs_gpu
def test_the_current_stream_and_cuda_graphs():
    def function(x, ids):
        return (x[ids] @ x.t()).softmax(-1) + torch.arange(x.shape[0], device=x.device)

    compiled, stream = strict(function), torch.cuda.Stream()
    x, ids = torch.zeros(64, 32, device="cuda"), torch.randint(64, (9,), device="cuda")
    compiled(x, ids), torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        compiled(x, ids)
        torch.cuda._sleep(50_000_000)
        x.normal_()
        result = compiled(x, ids)
    stream.synchronize()
    torch.testing.assert_close(result, function(x, ids))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = compiled(x, ids)
    x.normal_(), graph.replay()
    torch.testing.assert_close(result, function(x, ids))
