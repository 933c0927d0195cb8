"""Float scatter sums whose bits do not depend on the order of their updates."""

import math

import numpy as np
import pytest
from support import assert_close, deterministic, run_pipeline
from support import scan_programs as programs
from support.tile_programs import normal
from support.triton_support import compile_ahead, compile_for, emitted_for, needs_gpu, on_each_device

import tilewright
from tilewright.element_types import numpy_dtype
from tilewright.errors import Remark
from tilewright.frontends.printer import print_module
from tilewright.reference.interpreter import interpret

STABLE = "lower{target=cuda deterministic=true}"
DYNAMIC = ("?", "?")

# The updates come from a reduction, in a loop, and go to two results. A third result is dense.
NORMALISED = """
func.func @main(%x: tensor<5xf32>, %ids: tensor<40xi64>, %u: tensor<40x33xf32>)
    -> (tensor<5xf32>, tensor<5xf32>, tensor<40xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %c33 = arith.constant 33 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %e = tix.empty() : tensor<40xf32>
  %a, %b, %c = tix.kernel (%i < %c40)
      outs(%sums = %x : tensor<5xf32>, %twice = %x : tensor<5xf32>, %rows = %e : tensor<40xf32>) {
    %id = tix.load %ids[%i] : tensor<40xi64>
    %wide = arith.index_cast %id : i64 to index
    %at = tix.check %wide < %c5, "index out of range"
    %total = tix.reduce (%k < %c33) identity(%zero : f32) {
      %v = tix.load %u[%i, %k] : tensor<40x33xf32>
      tix.yield %v : f32
    } merge (%s, %t) {
      %sum = arith.addf %s, %t : f32
      tix.yield %sum : f32
    }
    scf.for %k = %c0 to %c5 step %c1 {
      tix.scatter addf %total, %sums[%at] : tensor<5xf32>
    }
    %positive = arith.cmpf ogt, %total, %zero : f32
    scf.if %positive {
      tix.scatter addf %total, %twice[%at] : tensor<5xf32>
    }
    tix.scatter addf %total, %twice[%c0] : tensor<5xf32>
    tix.store %total, %rows[%i] : tensor<40xf32>
  }
  return %a, %b, %c : tensor<5xf32>, tensor<5xf32>, tensor<40xf32>
}"""


def row_sums(element="f32", into=DYNAMIC, updates=DYNAMIC):
    return programs.scatter(into, updates, 0, [0], element, "addf")


def stable(device, text):
    call = compile_for(device, run_pipeline(text, STABLE))
    return lambda *arguments: call(*arguments)[0]


def spread_out(element, rows=300, width=3):
    """Terms of many magnitudes, whose float sum depends on their order."""
    random = np.random.default_rng(0)
    u = random.standard_normal((rows, width)) * 2.0 ** random.integers(-9, 9, (rows, width))
    return (
        normal(5, width).astype(numpy_dtype(element)),
        random.integers(0, 4, rows),
        u.astype(numpy_dtype(element)),
    )


@on_each_device
@pytest.mark.parametrize(("element", "bits"), [("f32", 24), ("f64", 53), ("f16", 11), ("bf16", 8)])
def test_sums_are_accurate_and_the_same_in_any_order(device, element, bits):
    call, (x, ids, u) = stable(device, row_sums(element)), spread_out(element)
    result = call(x, ids, u)
    exact = [[math.fsum([x[i, j], *u[ids == i, j]]) for j in range(3)] for i in range(5)]
    assert_close(result.astype(np.float64), np.array(exact), rtol=2.0 ** (2 - bits))
    assert call(x, ids[::-1].copy(), u[::-1].copy()).tobytes() == result.tobytes()
    assert_close(call(x, ids[:0], u[:0]), x)


@on_each_device
@pytest.mark.parametrize("element", ["f32", "f64"])
def test_every_pair_of_special_values_adds_as_floats_do(device, element):
    limits = np.finfo(numpy_dtype(element))
    sizes = [0.0, limits.smallest_subnormal, limits.tiny, 1, 1 + limits.eps, limits.max, np.inf, np.nan]
    values = np.array([*sizes, *np.negative(sizes)], limits.dtype)
    u = np.stack([part.ravel() for part in np.meshgrid(values, values)])
    x = np.stack([np.full_like(u[0], -0.0), u[0]])
    result = stable(device, row_sums(element, x.shape, u.shape))(x, np.zeros(2, np.int64), u)
    with np.errstate(all="ignore"):
        expected = np.stack([u[0] + u[1], u[0]])
    assert_close(result, expected)
    assert np.array_equal(np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]))


@on_each_device
@pytest.mark.parametrize("element", ["f32", "f64"])
@pytest.mark.parametrize("rows", ["?", 1021])
def test_many_terms_with_every_bit_set_do_not_overflow(device, element, rows):
    u = np.full((1021, 1), np.nextafter(numpy_dtype(element).type(2), 0))
    result = stable(device, row_sums(element, (1, 1), (rows, 1)))(u[:1] * 0, np.zeros(1021, np.int64), u)
    assert_close(result, u[:1] * 1021, rtol=float(np.finfo(u.dtype).eps))


@on_each_device
def test_reductions_loops_guards_and_several_targets(device):
    arguments = normal(5), np.arange(40) % 5, normal(40, 33)
    expected = interpret(run_pipeline(NORMALISED), arguments)
    assert_close(interpret(run_pipeline(NORMALISED, "stabilize-scatters"), arguments), expected, 1e-5, 1e-4)
    call = compile_for(device, run_pipeline(NORMALISED, STABLE))
    assert_close(call(*arguments), expected, 1e-5, 1e-4)
    assert call.source.count("tl.sum") == 1
    with pytest.raises(tilewright.Error, match="index out of range"):
        call(arguments[0], arguments[1] + 1, arguments[2])


def test_the_kernels_compile_without_float_atomics(tmp_path):
    emitted = emitted_for(row_sums("f64", (50, 64), (900, 64)), STABLE)
    ptx = "".join(kernel.asm["ptx"] for kernel in compile_ahead(emitted, tmp_path / "kernels.py"))
    assert not emitted.has_float_atomics and "add.u64" in ptx


def test_a_program_follows_the_flag_of_pytorch_from_call_to_call():
    program, (x, ids, u) = tilewright.compile(row_sums(), "cuda", emulate=True), spread_out("f32")

    def order_matters():
        return not np.array_equal(program(x, ids, u), program(x, ids[::-1], u[::-1]))

    assert order_matters()
    with deterministic():
        assert not order_matters()
        assert_close(program(x, ids, np.asfortranarray(u)), program(x, ids[::-1], u[::-1]))
    assert order_matters()


@pytest.mark.parametrize(
    ("pipeline", "reason"), [("bufferize", "stores to memrefs"), ("lower{target=cuda}", "lowered to atomics")]
)
def test_a_program_on_buffers_is_refused_or_warned_of(pipeline, reason):
    program = tilewright.compile(print_module(run_pipeline(row_sums(), pipeline)), "cuda", emulate=True)
    with deterministic(), pytest.raises(tilewright.Error, match=rf"<string>:\d+:\d+: error: .*{reason}"):
        program(*spread_out("f32"))
    with deterministic(warn_only=True), pytest.warns(Remark, match=reason):
        program(*spread_out("f32"))


@needs_gpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
def test_scatter_sums_and_gradients_under_torch_compile(dtype):
    import torch

    from tilewright.pytorch import backend

    def function(table, ids, rows):
        spread = ids[:, None].expand_as(rows)
        embedded = torch.nn.functional.layer_norm(torch.nn.functional.embedding(ids, table), (64,))
        return (
            table.index_add(0, ids, rows),
            table.index_put((ids,), rows, accumulate=True),
            table.scatter_add(0, spread, rows),
            table.scatter_reduce(0, spread, rows, "mean"),
            (embedded + table.gather(0, spread) + table[ids]) * rows,
        )

    def step(function, table, rows):
        results = function(table, ids, rows)
        return [*results[:-1], *torch.autograd.grad(results[-1].sum(), table)]

    table, rows = (torch.randn(n, 64, device="cuda", dtype=getattr(torch, dtype)) for n in (7, 30000))
    ids, compiled = torch.randint(7, (30000,), device="cuda"), torch.compile(function, backend=backend)
    step(compiled, table.requires_grad_(), rows)
    with deterministic():
        first, *others = (step(compiled, table, rows) for _ in range(5))
    assert all(torch.equal(a, b) for other in others for a, b in zip(first, other, strict=True))
    for ours, exact in zip(first, step(function, table.double(), rows.double()), strict=True):
        assert (ours - exact).abs().max() <= 8 * torch.finfo(ours.dtype).eps ** 0.8 * exact.abs().max()
