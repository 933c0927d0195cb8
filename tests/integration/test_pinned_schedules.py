"""Schedules that an author pins are followed, and change no value."""

import numpy as np
import pytest
from support import needs_gpu
from support.each_target import compiled

import tilewright
from tilewright import Error, ir
from tilewright.builder import Function, Schedule

SCHEDULES = {
    "order": Schedule(order=[1, 0]),
    "tile": Schedule(tile=[5, 24]),
    "block": Schedule(tile=[4, 32], warps=2),
    "lanes": Schedule(lanes=[1, 16]),
    "square": Schedule(lanes=[4, 8]),
    "outer lanes": Schedule(lanes=[8, 1]),
    "all": Schedule(order=[1, 0], tile=[16, 6], lanes=[8, 2], warps=8),
    "terms": Schedule(terms=8),
    "warps": Schedule(warps=1),
}
X = np.arange(19 * 45, dtype=np.float32).reshape(19, 45) % 7
W = np.arange(45 * 45, dtype=np.float32).reshape(45, 45) % 3


def program(schedule, multiplies=False):
    f = Function()
    x, w = f.tensor("f32", [None, 45]), f.tensor("f32", [45, 45])
    before = f.compute(x.shape, lambda i, j: x[i, j] + 1)

    def element(i, j):
        return (
            f.reduce("sum", [45], lambda k: before[i, k] * w[k, j]) if multiplies else before[i, j] * w[j, 3]
        )

    pinned = f.compute(x.shape, element, schedule)
    return f.finish(f.compute(x.shape, lambda i, j: pinned[i, j] - x[i, j]))


def lowered_until(last, module, target):
    stages = {}
    ir.PassManager(f"lower{{target={target}}}").run(
        module, after_pass=lambda p, m: stages.setdefault(p.name, ir.to_text(m))
    )
    return stages[last]


@pytest.mark.parametrize("target", ["cpu", "cuda", "pallas"])
@pytest.mark.parametrize("multiplies", [False, True])
@pytest.mark.parametrize("name", SCHEDULES)
def test_values(name, multiplies, target):
    call = compiled(program(SCHEDULES[name], multiplies), target)
    np.testing.assert_array_equal(call(X, W), ((X + 1) @ W if multiplies else (X + 1) * W[:, 3]) - X)


@needs_gpu
def test_on_a_gpu():
    torch = pytest.importorskip("torch")
    for schedule in (*SCHEDULES.values(), Schedule(tile=[32, 32], terms=16)):
        result = tilewright.compile(program(schedule, True), "cuda")(
            *(torch.from_numpy(x).cuda() for x in (X, W))
        )
        np.testing.assert_array_equal(result.cpu(), (X + 1) @ W - X)


def test_the_schedulers_follow():
    on_cpu = lowered_until("schedule-cpu", program(SCHEDULES["all"]), "avx2")
    assert "lanes [2, 8]" in on_cpu
    assert "tix.kernel (%i < %c8, " in on_cpu
    assert "lanes [4, 32] attributes {warps = 2" in lowered_until(
        "schedule-gpu", program(SCHEDULES["block"]), "cuda"
    )
    assert "tile.dot" in lowered_until(
        "tix-to-tile", program(Schedule(tile=[32, 32], terms=16), True), "cuda"
    )


@pytest.mark.parametrize(
    ("schedule", "kernels"), [(None, 1), (Schedule(warps=4), 2), (Schedule(fuse=False), 3)]
)
def test_what_is_fused(schedule, kernels):
    assert lowered_until("bufferize", program(schedule), "avx2").count("tix.kernel") == kernels


@pytest.mark.parametrize(
    ("schedule", "target", "message"),
    [
        (Schedule(order=[0, 0]), "cpu", "each axis once"),
        (Schedule(tile=[4]), "cpu", "expected 2 numbers as the pinned tile"),
        (Schedule(tile=[0, 4]), "cpu", "sizes from 1"),
        (Schedule(lanes=[1, 12]), "cpu", "powers of two"),
        (Schedule(lanes=[1, 8.0]), "cpu", "expected integers"),
        (Schedule(tile=[4, 12], lanes=[1, 8]), "cpu", "to divide the tile"),
        (Schedule(warps=64), "cuda", "from 1 to 32"),
        (Schedule(lanes=[64, 64]), "cpu", "more than 1024 lanes"),
        (Schedule(lanes=[1, 8], terms=8), "cpu", "both lanes and terms"),
        (Schedule(tile=[1024, 1024]), "cuda", "a block of 1048576 lanes"),
    ],
)
def test_an_illegal_choice_is_located(schedule, target, message):
    with pytest.raises(Error, match=f"test_pinned_schedules.py:.*{message}"):
        ir.PassManager(f"lower{{target={target}}}").run(program(schedule, True))


@pytest.mark.parametrize("target", ["avx2", "cuda"])
def test_lanes_along_the_length_of_a_reduction(target):
    f = Function()
    x = f.tensor("f32", [64, 64])
    sums = f.compute([64], lambda i: f.reduce("sum", [i + 1], lambda k: x[i, k]), Schedule(lanes=[8]))
    with pytest.raises(Error, match=r"test_pinned_schedules.py:.*cannot pin"):
        ir.PassManager(f"lower{{target={target}}}").run(f.finish(sums))
