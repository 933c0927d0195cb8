"""Training on two ranks with gloo, against eager."""

import copy
import os
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")
distributed = torch.distributed


def wrapped(model, how):
    if how == "DistributedDataParallel":
        return torch.nn.parallel.DistributedDataParallel(model)
    from torch.distributed.fsdp import fully_shard

    mesh = distributed.init_device_mesh("cpu", (2,))
    for block in model:
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def trained(model, rank, compiles):
    call = torch.compile(model, backend="tilewright") if compiles else model
    optimizer, data = torch.optim.SGD(model.parameters(), 0.1), torch.Generator().manual_seed(rank)
    for _ in range(3):
        optimizer.zero_grad()
        call(torch.randn(6, 8, generator=data)).square().mean().backward()
        optimizer.step()
    return [x.full_tensor() if hasattr(x, "full_tensor") else x for x in model.state_dict().values()]


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8)

    def forward(self, x):
        return x + self.norm(self.linear(x).tanh())


class TwoBuckets(torch.nn.Sequential):
    """Its gradients fill two buckets of DistributedDataParallel, at which Dynamo splits the graph."""

    def __init__(self):
        super().__init__(torch.nn.Linear(9, 600), torch.nn.LayerNorm(600), torch.nn.Linear(600, 600))

    def forward(self, x):
        return self[2](self[1](self[0](x).sin()).tanh()).exp()


def check_a_split_graph(rank):
    model, data = TwoBuckets(), torch.randn(2, 5, 9)
    alone, shared = copy.deepcopy(model), torch.nn.parallel.DistributedDataParallel(model)
    compiled = torch.compile(shared, backend="tilewright", options={"strict": True})
    compiled(data[rank]).square().mean().backward()
    alone(data).square().mean().backward()
    torch.testing.assert_close([p.grad for p in model.parameters()], [p.grad for p in alone.parameters()])


def run_rank(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    check_a_split_graph(rank)
    model = torch.nn.Sequential(Block(), Block())
    for how in ("DistributedDataParallel", "FSDP2"):
        torch._dynamo.reset()
        torch._dynamo.utils.counters.clear()
        results = (trained(wrapped(copy.deepcopy(model), how), rank, compiles) for compiles in (True, False))
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)
        assert torch._dynamo.utils.counters["aot_autograd"]["ok"] > 0, f"nothing of {how} was compiled"
    distributed.destroy_process_group()


@pytest.mark.skipif(
    not distributed.is_available(), reason="this build of PyTorch cannot train on several ranks"
)
def test_data_parallel_and_sharded_training(tmp_path):
    """Both ranks start on one empty cache."""
    environment = os.environ | {"TILEWRIGHT_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, __file__, tmp_path / "store"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert list((tmp_path / "cache").rglob("*.so"))


if __name__ == "__main__":
    torch.multiprocessing.spawn(run_rank, (sys.argv[1],), nprocs=2)
