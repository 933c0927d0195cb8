"""A graph is one program, whose calls keep eager's meaning however they are launched."""

import copy
import functools
import gc
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")
from support import deterministic
from support.torch_support import assert_like_eager, fresh_dynamo, needs_gpu, on_each_device, strict  # noqa: F401
from torch import nn
from torch.nn import functional

import tilewright
import tilewright.builder
from tilewright.emitted import Entry, ValueSpec
from tilewright.pytorch import padding
from tilewright.runtime import cuda_graphs
from tilewright.runtime.replay import Replay

close = functools.partial(torch.testing.assert_close, rtol=2e-3, atol=2e-3)
OFTEN = 6
"""Calls after which a GPU replays a graph."""


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.mix, self.out = nn.LayerNorm(32), nn.Linear(32, 96), nn.Linear(32, 32)

    def forward(self, x):
        q, k, v = (
            part.unflatten(-1, (2, 16)).transpose(1, 2) for part in self.mix(self.norm(x)).chunk(3, -1)
        )
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + self.out(attended.transpose(1, 2).flatten(2)).tanh()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.blocks = nn.Conv1d(4, 32, 3), nn.Sequential(Block(), Block(), Block())

    def forward(self, x):
        return self.blocks(self.stem(x).relu().mT)


@pytest.fixture
def programs(monkeypatch):
    """The library of each program that the backend compiles."""
    libraries, compile_ = [], tilewright.compile

    def noting(*arguments, library=None, **options):
        libraries.append(library)
        return compile_(*arguments, library=library, **options)

    monkeypatch.setattr(tilewright, "compile", noting)
    return libraries


@pytest.fixture
def replays(monkeypatch):
    launches, launch = [], cuda_graphs.Lane.launch
    monkeypatch.setattr(cuda_graphs.Lane, "launch", lambda *given: launches.append(1) or launch(*given))
    return launches


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


def sample(device, length=10):
    return torch.randn(2, 4, length, device=device)


def warm(device, dynamic=False):
    model = Model().to(device)
    compiled = strict(model, dynamic, products="vendor")
    for _ in range(OFTEN):
        compiled(sample(device))
    return model, compiled


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_model_is_one_program(device, dynamic, programs, no_grad):
    model, compiled = warm(device, dynamic)
    for length in (10, 23, 7) if dynamic else (10,):
        assert_like_eager(compiled, model, [sample(device, length)], rtol=2e-3, atol=2e-3)
    assert len(programs) == 1 + dynamic, "one more for the first call's inner sizes"
    in_python = [name for name in programs[0].functions if f"routine_{name}(" not in programs[0].cpp]
    assert set(in_python) == (set() if device == "cpu" else programs[0].replayable)


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True])
def test_gradients(device, dynamic, programs):
    model, x = Model().to(device), sample(device).requires_grad_()
    compiled, leaves = strict(model, dynamic, products="vendor"), [x, *model.parameters()]
    expected = torch.autograd.grad(model(x).square().mean(), leaves)
    for _ in range(OFTEN):
        close(torch.autograd.grad(compiled(x).square().mean(), leaves), expected)
    assert len(programs) == 2 or device == "cuda"


@on_each_device
def test_results_are_the_callers_while_inputs_move(device, replays, no_grad):
    model, compiled = warm(device)
    inputs = [sample(device) for _ in range(10)]
    inputs += [torch.randn(81, device=device)[1:].view(2, 4, 10)]
    replays.clear()
    close([compiled(x) for x in inputs], [model(x) for x in inputs])
    assert len(replays) >= 8 or device == "cpu"


def test_a_recording_writes_nothing_to_its_copies_of_arguments(monkeypatch):
    """For determinism PyTorch fills new tensors. A recorded fill would erase what each call has copied."""
    guards, seen = torch._C._dynamo.guards, []
    monkeypatch.setattr(guards, "_empty_strided_cuda", guards._empty_strided_cpu)
    spec = ValueSpec("f32", (4, 8))
    launch = Replay(lambda values, _: seen.extend(values), Entry("f", "f", (spec,), ()), None, None, torch, 0)
    launch._moving, given = (0,), torch.ones(8, 4).T
    lane = SimpleNamespace(record=lambda work, calls_libraries: (None, work()))
    activities = [torch.profiler.ProfilerActivity.CPU]
    with deterministic(), torch.profiler.profile(activities=activities) as profile:
        recording = launch._record([given], None, lane)
    assert recording.staged == [(0, seen[0].data_ptr(), 128)] and seen[0].stride() == given.stride()
    assert "aten::fill_" not in {event.name for event in profile.events()}


@needs_gpu
def test_training_replays_graphs_that_fill_the_callers_results(replays):
    ours = Model().cuda()
    theirs = copy.deepcopy(ours)
    for model, run in ((ours, strict(ours, products="vendor")), (theirs, theirs)):
        torch.manual_seed(0)
        optimizer, model.losses = torch.optim.SGD(model.parameters(), 0.05), []
        for step in range(16):
            # Two passes are alive at once, so neither may overwrite what the other has saved.
            loss = sum(run(sample("cuda", 300)).square().mean() for _ in range(1 + step % 2))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            model.losses.append(loss.item())
    close((ours.losses, ours.state_dict()), (theirs.losses, theirs.state_dict()))
    assert len(replays) > 16


def through_numpy(model):
    for parameter in model.parameters():
        parameter.detach().numpy()[...] *= 0.5


def stepping(optimizer):
    def step(model):
        for parameter in model.parameters():
            parameter.grad = torch.randn_like(parameter)
        optimizer(model.parameters(), lr=0.05, fused=True).step()

    return step


CHANGES = {
    "in place": lambda model: [p.mul_(0.5) for p in model.parameters()],
    "data": lambda model: [p.data.add_(0.1) for p in model.parameters()],
    "new data": lambda model: [setattr(p, "data", p.data * 0.5) for p in model.parameters()],
    "new parameter": lambda model: setattr(model.stem, "weight", nn.Parameter(-model.stem.weight)),
    "state": lambda model: model.load_state_dict(Model().state_dict()),
    "numpy": through_numpy,
    "fused Adam": stepping(torch.optim.Adam),
    "fused SGD": stepping(torch.optim.SGD),
}


@on_each_device
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_weights_are_read_afresh(device, mode):
    with mode():
        (model, compiled), x = warm(device), sample(device)
        for name, change in CHANGES.items():
            if name != "numpy" or device == "cpu":
                before = model(x)
                change(model)
                assert not torch.allclose(before, model(x), atol=0.01), name
                for _ in range(3):
                    close(compiled(x), model(x))


@on_each_device
@pytest.mark.parametrize("has_streams", [False, pytest.param(True, marks=needs_gpu)])
def test_threads_share_a_program(device, has_streams, no_grad):
    model, compiled = warm(device)
    inputs = [[sample(device) for _ in range(40)] for _ in range(4)]
    expected, start = [[model(x) for x in own] for own in inputs], threading.Barrier(4)

    @torch.no_grad()
    def work(own):
        start.wait()
        with torch.cuda.stream(torch.cuda.Stream() if has_streams else None):
            results = [compiled(x) for x in own]
        wait()
        return results

    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    with ThreadPoolExecutor(4) as pool:
        close(list(pool.map(work, inputs)), expected)


@on_each_device
def test_layers_with_other_weights_share_a_program(device, no_grad):
    blocks, x = [Block().to(device) for _ in range(5)], torch.randn(2, 9, 32, device=device)
    step = strict(lambda block, x: block(x), products="vendor")
    for _ in range(OFTEN):
        close(functools.reduce(lambda x, block: step(block, x), blocks, x), nn.Sequential(*blocks)(x))


@on_each_device
def test_a_cache_is_updated_in_place_at_each_call(device, programs, replays, no_grad):
    blocks = nn.ModuleList(Block() for _ in range(3)).to(device)

    def step(x, position, caches):
        for block, cache in zip(blocks, caches, strict=True):
            cache[:, position] = block(x)
            x = x + functional.scaled_dot_product_attention(x[None], cache[None], cache[None])[0]
        return x

    ours = [torch.zeros(2, 12, 32, device=device) for _ in blocks]
    theirs, compiled = copy.deepcopy(ours), strict(step, products="vendor")
    for number in range(12):
        x, position = torch.randn(2, 1, 32, device=device), torch.tensor([number], device=device)
        close((compiled(x, position, ours), ours), (step(x, position, theirs), theirs))
    assert len(programs) == 1 and (replays or device == "cpu")


@on_each_device
def test_dropout_differs_at_each_call_and_follows_the_seed(device, no_grad):
    model = Model().to(device)
    compiled, x = strict(lambda x: functional.dropout(model(x)), products="vendor"), sample(device)
    runs = []
    for _ in range(2):
        torch.manual_seed(1)
        runs.append([compiled(x) for _ in range(OFTEN)])
    close(*runs)
    assert len({tuple((result == 0).flatten().tolist()) for result in runs[0]}) == OFTEN


_kept = []


@torch.library.custom_op("tilewright_tests::remembered", mutates_args=())
def remembered(x: torch.Tensor, count: int) -> torch.Tensor:
    _kept.append((x, x.clone()))
    return x * len(_kept) + count


@torch.library.custom_op("tilewright_tests::accumulate", mutates_args=["total"])
def accumulate(total: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    _kept.append(total.data_ptr())
    return total.add_(x) * 2


remembered.register_fake(lambda x, count: torch.empty_like(x))
accumulate.register_fake(lambda total, x: torch.empty_like(total))


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_custom_op_runs_at_each_call_and_may_keep_its_tensors(device, dynamic, programs):
    def function(x):
        for _ in range(3):
            x = remembered((x.sin() @ x).mT, len(x)).cos()
        return x

    compiled, x = (
        torch.compile(function, backend="tilewright", dynamic=dynamic),
        torch.randn(6, 6, device=device),
    )
    outcomes = []
    for run in (function, compiled):
        _kept.clear()
        outcomes.append([run(x / 100) for _ in range(OFTEN)])
    assert all(torch.equal(*pair) for pair in _kept) and len(_kept) == 3 * OFTEN
    assert len(programs) == 1 + dynamic
    close(outcomes[0][0], outcomes[1][0], atol=0.02)


@on_each_device
def test_a_custom_op_writes_to_the_callers_tensor(device, programs):
    def function(total, x):
        return accumulate(total, x.sin()).cos()

    total, x = torch.ones(2, 5, 3, device=device).mT, torch.randn(2, 3, 5, device=device)
    _kept.clear()
    close(torch.compile(function, backend="tilewright")(total, x), (2 * (1 + x.sin())).cos())
    close(total, 1 + x.sin())
    assert _kept == [total.data_ptr()] and len(programs) == 1


@on_each_device
def test_sizes_from_data_and_complex_numbers_end_a_program(device, programs):
    def function(x):
        x = (x.sin() @ x).cos()
        chosen = x[x.sum(1) > x.sum(1).median()]
        return (torch.fft.rfft((chosen * 2) @ x).abs() + 1).sum(0)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(function, backend="tilewright", options={"products": "vendor"})
        assert_like_eager(compiled, function, [torch.randn(8, 8, device=device)], rtol=1e-3, atol=1e-3)
    assert len(programs) > 1


def test_an_error_of_an_eager_op_is_eagers_and_names_the_line():
    def function(x):
        return torch.multinomial(x * 2, 1) + 1

    with pytest.raises(RuntimeError, match="probability tensor") as caught:
        torch.compile(function, backend="tilewright")(-torch.ones(4))
    assert f"{__file__}:{function.__code__.co_firstlineno + 1}:" in caught.value.__notes__[0]


@on_each_device
def test_the_profiler_names_the_models_lines(device, no_grad):
    _, compiled = warm(device)
    with torch.profiler.profile() as profile:
        compiled(sample(device)).cpu()
    names = [event.name for event in profile.events()]
    line = Block.forward.__code__.co_firstlineno
    assert (
        sum(name.endswith(tuple(f"test_pytorch_graphs_{line + k}" for k in range(1, 6))) for name in names)
        >= 3
    )


@needs_gpu
def test_the_callers_own_capture_works(replays, no_grad):
    (model, compiled), (_, dropped) = warm("cuda"), warm("cuda", dynamic=True)
    x, graph = sample("cuda"), torch.cuda.CUDAGraph()
    replays.clear()
    with torch.cuda.graph(graph):
        y = compiled(x)
        del dropped
        torch._dynamo.reset()
        gc.collect()
    x.normal_()
    graph.replay()
    close(y, model(x))
    assert not replays


@needs_gpu
def test_graphs_keep_bounded_memory_and_go_with_their_model(monkeypatch, replays, no_grad):
    gc.collect()
    before = cuda_graphs.bytes_kept()
    monkeypatch.setenv("TILEWRIGHT_GRAPH_MB", str((before >> 20) + 64))
    model, compiled = warm("cuda", dynamic=True)
    for length in range(100, 20000, 1500):
        x = sample("cuda", length)
        close([compiled(x) for _ in range(OFTEN)][-1], model(x))
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.empty_cache()
    assert replays and 0 < cuda_graphs.bytes_kept() - before <= (64 + 22) << 20
    del compiled
    torch._dynamo.reset()
    gc.collect()
    assert cuda_graphs.bytes_kept() <= before


@needs_gpu
def test_a_graph_follows_the_precision_setting(monkeypatch, replays):
    w = torch.randn(256, 256, device="cuda") / 16
    library = tilewright.Library(
        {"mm": lambda x, out: x @ w}, replayable=["mm"], settings=torch.get_float32_matmul_precision
    )
    program = tilewright.compile(chain_of("mm"), "cuda", library=library)
    for allows in (False, True, False):
        monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", allows)
        assert torch.equal([program(w) for _ in range(OFTEN)][-1], functools.reduce(torch.mm, [w] * 9))
    assert replays


@needs_gpu
def test_what_cannot_be_recorded_is_launched_plainly(caplog, replays):
    library = tilewright.Library({"waits": lambda x, out: x + x[0, 0].item()}, replayable=["waits"])
    program, x = tilewright.compile(chain_of("waits"), "cuda", library=library), torch.ones(256, 256).cuda()
    with caplog.at_level(logging.INFO, "tilewright"):
        assert [program(x)[0, 0].item() for _ in range(OFTEN)] == [256] * OFTEN
    assert "no graph records it" in caplog.text and not replays


def chain_of(routine):
    f = tilewright.builder.Function()
    x = f.tensor("f32", [256, 256])
    for _ in range(8):
        (x,) = f.library(routine, [x], [("f32", x.shape)], allocates=True)
    return f.finish(x)


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("depth", "width", "pads"), [(16, 21, True), (13, 24, True), (16, 24, False)])
def test_products_with_odd_rows_are_padded(device, dynamic, depth, width, pads, monkeypatch, tmp_path):
    for name, value in {"_DEVICES": (device,), "_TERMS_PER_COPY": 0, "_TERMS_PER_LAUNCHES": 0}.items():
        monkeypatch.setattr(padding, name, value)
    shapes = (40, depth), (width, depth), (width,)
    leaves = [nn.Parameter(torch.randint(-1, 2, shape, device=device).bfloat16()) for shape in shapes]
    outcomes = []
    for function in (strict(functional.linear, dynamic, products="vendor", dump=tmp_path), functional.linear):
        y = function(leaves[0].detach().requires_grad_(), *leaves[1:])
        outcomes.append((y, y.stride(), torch.autograd.grad(y, leaves[1:], y.detach().sign())))
    torch.testing.assert_close(*outcomes, rtol=0, atol=0)
    assert any("scf.if" in path.read_text() for path in tmp_path.glob("*part*")) == pads
