"""The backward pass of max pooling, unrolled as TorchInductor writes it: its indices share many subterms."""

import cProfile
import itertools

import numpy as np
import pytest
from support import assert_close, run_pipeline

import tilewright
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.lowering.pipelines.syntax import parse_pipeline


def pooling_backward(size, window, stride):
    """Each input element adds up the gradients of the windows that cover it and chose it."""
    pad = window // 2
    pooled = (size + 2 * pad - window) // stride + 1
    covering = range(-(-window // stride))
    grads, chosen = (f"tensor<2x{pooled}x{pooled}x{element}>" for element in ("f32", "i64"))
    result = f"tensor<2x{size}x{size}xf32>"
    lines = [f"%c{n} = arith.constant {n} : index" for n in sorted({1, size, stride, pad, pooled, *covering})]
    lines += [f"%reach = arith.constant {stride - window} : index", "%sum0 = arith.constant 0.0 : f32"]
    lines += [f"%{name} = linalg.index {k} : index" for k, name in enumerate("nhw")]
    for a in "hw":
        lines += [
            f"%{a}_padded = arith.addi %{a}, %c{pad} : index",
            f"%{a}_back = arith.addi %{a}_padded, %reach : index",
            f"%{a}_first = arith.floordivsi %{a}_back, %c{stride} : index",
            f"%{a}_start = arith.maxsi %{a}_first, %c0 : index",
            f"%{a}_own = arith.floordivsi %{a}_padded, %c{stride} : index",
            f"%{a}_beyond = arith.addi %{a}_own, %c1 : index",
            f"%{a}_end = arith.minsi %{a}_beyond, %c{pooled} : index",
        ]
    lines += [
        f"%row = arith.muli %h, %c{size} : index",
        "%flat = arith.addi %row, %w : index",
        "%here = arith.index_cast %flat : index to i64",
    ]
    for k, steps in enumerate(itertools.product(covering, repeat=2)):
        for a, step in zip("hw", steps, strict=True):
            lines += [
                f"%{a}{k} = arith.addi %{a}_start, %c{step} : index",
                f"%{a}_last{k} = arith.subi %{a}_end, %c1 : index",
                f"%{a}_at{k} = arith.minsi %{a}{k}, %{a}_last{k} : index",
                f"%{a}_inside{k} = arith.cmpi slt, %{a}{k}, %{a}_end : index",
            ]
        lines += [
            f"%winner{k} = tensor.extract %chosen[%n, %h_at{k}, %w_at{k}] : {chosen}",
            f"%part{k} = tensor.extract %grads[%n, %h_at{k}, %w_at{k}] : {grads}",
            f"%won{k} = arith.cmpi eq, %winner{k}, %here : i64",
            f"%inside{k} = arith.andi %h_inside{k}, %w_inside{k} : i1",
            f"%counts{k} = arith.andi %inside{k}, %won{k} : i1",
            f"%more{k} = arith.addf %sum{k}, %part{k} : f32",
            f"%sum{k + 1} = arith.select %counts{k}, %more{k}, %sum{k} : f32",
        ]
    body = "\n".join(lines)
    return f"""
    func.func @main(%grads: {grads}, %chosen: {chosen}) -> {result} {{
      %empty = tensor.empty() : {result}
      %y = linalg.generic {{indexing_maps = [affine_map<(n, h, w) -> (n, h, w)>],
          iterator_types = ["parallel", "parallel", "parallel"]}} outs(%empty : {result}) {{
      ^bb0(%out: f32):
        {body}
        linalg.yield %sum{len(covering) ** 2} : f32
      }} -> {result}
      return %y : {result}
    }}"""


@pytest.mark.parametrize(("target", "window", "stride"), [("cpu", 3, 2), ("cpu", 5, 2), ("cuda", 3, 1)])
def test_values_match_autograd(target, window, stride):
    torch = pytest.importorskip("torch")
    x = torch.randn(2, 21, 21, generator=torch.Generator().manual_seed(0), requires_grad=True)
    y, chosen = torch.nn.functional.max_pool2d(x, window, stride, window // 2, return_indices=True)
    grads = np.arange(y.numel(), dtype=np.float32).reshape(y.shape)
    y.backward(torch.from_numpy(grads))
    program = tilewright.compile(pooling_backward(21, window, stride), target, emulate=target == "cuda")
    assert_close(program(grads, chosen.numpy()), x.grad.numpy())


def work_of_lowering(window):
    """The ops that are left, and the Python calls that it took: neither depends on the machine."""
    module, passes = run_pipeline(pooling_backward(64, window, 1)), parse_pipeline("lower{target=avx2}")
    with cProfile.Profile() as profile:
        run_passes(module, passes, verify_each=False)
    return np.array([sum(1 for _ in module.walk()), sum(entry.callcount for entry in profile.getstats())])


def test_work_is_linear_in_the_area_of_the_window():
    work_of_lowering(2)  # Imports the passes.
    small, large = (work_of_lowering(window) / window**2 for window in (5, 9))
    assert (large <= small).all(), (small, large)
