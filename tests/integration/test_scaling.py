"""Compile time is linear in program size. It is counted in function calls, which no busy machine changes."""

import cProfile
import inspect
import runpy
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import tilewright
from tilewright import ir
from tilewright.driver.compiler import lower_and_emit
from tilewright.passes.common.fuse import sizes
from tilewright.program import request_for

PROGRAMS = runpy.run_path(str(ROOT / "benchmarks" / "large_programs.py"))
SHAPES, as_text, as_module = PROGRAMS["SHAPES"], PROGRAMS["as_text"], PROGRAMS["as_module"]


def calls_made(work):
    """For each function of ours, how many calls it makes."""
    with cProfile.Profile(builtins=False) as profile:
        work()
    counts = Counter()
    for entry in profile.getstats():
        if entry.code.co_filename.startswith(str(ROOT)) and "site-packages" not in entry.code.co_filename:
            name = f"{Path(entry.code.co_filename).name}:{entry.code.co_qualname}"
            counts[name] += sum(callee.callcount for callee in entry.calls or ())
    return counts


def steep_calls(work, count):
    """The functions whose calls grow by 5 or more when the size grows by 3. A quadratic step grows by 9."""
    work(4)
    small, large = (calls_made(lambda n=n: work(n)) for n in (count, 3 * count))
    assert large.total() > 1.5 * small.total()
    return {call: (small[call], n) for call, n in large.items() if n >= max(5 * small[call], 24 * count)}


def test_a_quadratic_step_is_noticed():
    def compare_all(count):
        return [Path(str(a)) for a in range(count) for _ in range(a)]

    assert steep_calls(compare_all, 12)


@pytest.mark.parametrize(
    ("shape", "make", "dynamic", "target", "count"),
    [
        ("chain", as_text, False, "avx2", 16),
        ("fan-out", as_module, False, "cuda", 16),
        ("kernels", as_module, False, "avx2", 16),
        ("arguments", as_text, True, "cuda", 16),
    ],
)
def test_work_grows_linearly(shape, make, dynamic, target, count):
    def work(n):
        lower_and_emit(request_for(make(SHAPES[shape], n, dynamic), target, None))

    assert steep_calls(work, count) == {}


def with_callees(count, nested):
    """`count` functions that each negate, called by one another or all by `main`."""

    def function(head, callees):
        calls = [f"%v{k + 1} = func.call @f{n}(%v{k}) : (f32) -> f32" for k, n in enumerate(callees)]
        last = f"%r = arith.negf %v{len(calls)} : f32\nreturn %r : f32"
        return "\n".join([f"func.func {head}(%v0: f32) -> f32 {{", *calls, last, "}"])

    inner = [function(f"private @f{n}", [n - 1] * (nested and n > 0)) for n in range(count)]
    return "\n".join(
        [*inner, function("@main", [count - 1] if nested else range(count))][:: 1 if nested else -1]
    )


@pytest.mark.parametrize("nested", [False, True])
def test_inlining_is_linear(nested):
    def work(count):
        module = ir.parse(with_callees(count, nested))
        ir.PassManager("linalg-to-tix").run(module, verify=False)
        return module

    assert not steep_calls(work, 12)
    assert tilewright.compile(work(6), "interpreter")(2.0) == -2.0


@pytest.mark.parametrize("shape", ["chain", "fan-out", "reductions", "rows"])
def test_long_kernels_are_cut_and_keep_their_values(shape, monkeypatch):
    monkeypatch.setattr(sizes, "LARGEST_KERNEL", 16)
    monkeypatch.setattr(sizes, "_SIDE_BRANCH", 4)
    module = as_module(SHAPES[shape], 48)
    before = tilewright.compile(module, "interpreter")
    ir.PassManager("fuse,cse,merge-loops").run(module)
    assert 3 <= ir.to_text(module).count("tix.kernel") <= 8
    inputs = np.random.default_rng(0).random((len(before.entry.arguments), 64, 64), np.float32)
    np.testing.assert_array_equal(tilewright.compile(module, "interpreter")(*inputs), before(*inputs))


def test_at_most_16_loops_merge():
    module = as_module(SHAPES["reductions"], 4 * 18)
    before = tilewright.compile(module, "interpreter")
    ir.PassManager("fuse,cse,merge-loops").run(module)
    assert [len(op.results) for op in module.walk() if op.name == "tix.reduce"] == [16, 2]
    x = np.random.default_rng(0).random((64, 64), np.float32)
    np.testing.assert_array_equal(tilewright.compile(module, "interpreter")(x), before(x))


def test_a_long_chain_of_torch_views_needs_no_recursion():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    from torch.fx.experimental.proxy_tensor import make_fx

    from tilewright.pytorch.graph import compile_graph
    from tilewright.pytorch.options import Options

    def function(x):
        x = x + 1
        for _ in range(301):
            x = x.permute(1, 0)
        return x * 2, x

    x = torch.rand(3, 5)
    graph = make_fx(function, tracing_mode="fake")(x)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 250)
    try:
        compiled = compile_graph(graph, Options(strict=True, cpu="interpreter"))
    finally:
        sys.setrecursionlimit(limit)
    torch.testing.assert_close(tuple(compiled([x])), function(x))
