"""Contractions through `tile.dot` and Triton."""

import numpy as np
import pytest
from support import LIT, assert_close, run_pipeline
from support.dot_programs import BF16, LINEAR, MATMUL, arguments_for, contraction
from support.tile_programs import normal
from support.triton_support import (
    check_stages,
    compile_ahead,
    compile_for,
    emitted_for,
    needs_gpu,
    on_each_device,
)

import tilewright
from tilewright.dialects import tile
from tilewright.lowering.emit.triton import emit_triton
from tilewright.reference.interpreter import interpret

NCHW, NHWC = "b,c,2*h+y,2*w+x;o,c,y,x;b,o,h,w", "b,h+2*y,w+2*x,c;y,x,c,o;b,h,w,o"
RAGGED = {"m": 37, "n": 21, "k": 70}
IMAGE = {"b": 2, "o": 5, "h": 4, "w": 6, "c": 7, "y": 3, "x": 3}
PROGRAMS = {
    "f32": contraction(MATMUL, RAGGED),
    "bf16": contraction(LINEAR, RAGGED, BF16),
    "f16 transposed": contraction("k,m;k,n;n,m", RAGGED, ("f16", "f16", "f32")),
    "mixed": contraction(MATMUL, RAGGED, ("f16", "bf16", "f32")),
    "f64": contraction(LINEAR, RAGGED, ("f64",) * 3),
    "f32 in f64": contraction(MATMUL, {**RAGGED, "k": 9}, ("f32", "f64", "f64")),
    "i8": contraction(MATMUL, RAGGED, ("i8", "i8", "i32")),
    "i64": contraction(MATMUL, {**RAGGED, "k": 9}, ("i64",) * 3),
    "tiny": contraction("b,m,k;b,k,n;b,m,n", {"b": 50, "m": 2, "n": 3, "k": 6}),
    "heads": contraction("b,m,h,k;b,n,h,k;b,h,m,n", {"b": 2, "h": 2, "m": 9, "n": 17, "k": 8}, BF16),
    "long": contraction("k,m;k,n;m,n", {"m": 9, "n": 20, "k": 1100}, BF16),
    "long and tiny": contraction(LINEAR, {"m": 2, "n": 3, "k": 1100}),
    "dynamic": contraction(MATMUL, RAGGED, BF16, "mnk"),
    "dynamic sum": contraction("k,m;k,n;m,n", {**RAGGED, "k": 300}, dynamic="k"),
    "nchw": contraction(NCHW, IMAGE, pad=1),
    "nhwc": contraction(NHWC, {**IMAGE, "c": 16}, BF16, "b", pad=2),
}

# Two products, of which one gathers its rows and has a factor that is not 0 where its load is masked.
TWO_PRODUCTS = """
func.func @main(%x: tensor<9x21xf32>, %w: tensor<21x18xf32>, %ids: tensor<20xi64>) -> tensor<20x18xf32> {
  %c9 = arith.constant 9 : index
  %c18 = arith.constant 18 : index
  %c20 = arith.constant 20 : index
  %c21 = arith.constant 21 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %e = tix.empty() : tensor<20x18xf32>
  %r = tix.kernel (%i < %c20, %j < %c18) outs(%out = %e : tensor<20x18xf32>) {
    %id = tix.load %ids[%i] : tensor<20xi64>
    %position = arith.index_cast %id : i64 to index
    %row = tix.check %position < %c9, "no such row"
    %first = tix.reduce (%k < %c21) identity(%zero : f32) {
      %a = tix.load %x[%row, %k] : tensor<9x21xf32>
      %b = tix.load %w[%k, %j] : tensor<21x18xf32>
      %inverse = arith.divf %one, %b : f32
      %p = arith.mulf %a, %inverse : f32
      tix.yield %p : f32
    } merge (%s, %t) {
      %u = arith.addf %s, %t : f32
      tix.yield %u : f32
    }
    %second = tix.reduce (%k < %c9) identity(%zero : f32) {
      %b = tix.load %w[%k, %j] : tensor<21x18xf32>
      %a = tix.load %x[%k, %i] : tensor<9x21xf32>
      %p = arith.mulf %b, %a : f32
      tix.yield %p : f32
    } merge (%s, %t) {
      %u = arith.addf %s, %t : f32
      tix.yield %u : f32
    }
    %both = arith.subf %first, %second : f32
    tix.store %both, %out[%i, %j] : tensor<20x18xf32>
  }
  return %r : tensor<20x18xf32>
}"""


@on_each_device
@pytest.mark.parametrize("name", PROGRAMS)
def test_values(device, name):
    text, shapes = PROGRAMS[name]
    arguments, call = arguments_for(text, shapes), compile_for(device, text)
    assert_close(call(*arguments), interpret(run_pipeline(text), arguments))
    assert ("tl.dot" in call.source) == (name not in ("f32 in f64", "i64", "tiny", "long and tiny"))
    assert call.source.count("torch.empty") == (2 if name.startswith(("long", "dynamic sum")) else 1)


@on_each_device
@pytest.mark.parametrize(
    ("program", "copies"),
    [
        (contraction(NCHW, {**IMAGE, "c": 32, "o": 32}, BF16, pad=1), 2),
        (contraction(LINEAR, {**RAGGED, "m": 256}), 1),
        (contraction(MATMUL, {**RAGGED, "m": 256}), 0),
    ],
    ids=["image", "weights", "neither"],
)
def test_operands_in_slow_layouts_are_copied(device, program, copies, monkeypatch):
    monkeypatch.setattr("tilewright.passes.gpu.schedule_dots._COPY_WORK", 0)
    module, arguments = run_pipeline(program[0], "lower{target=cuda}"), arguments_for(*program)
    assert len(tile.kernels_in(module)) == copies + 1
    assert_close(compile_for(device, module)(*arguments), interpret(run_pipeline(program[0]), arguments))


@pytest.mark.parametrize("name", ["bf16", "i8", "long", "dynamic", "nchw"])
def test_each_stage_keeps_the_values_and_resumes_from_text(name):
    text, shapes = PROGRAMS[name]
    passes = "schedule-dots", "tix-to-tile", "fit-blocks", "infer-masks", "narrow-indices"
    module = check_stages(text, arguments_for(text, shapes), passes)
    assert emit_triton(module).source == emitted_for(text).source


@on_each_device
@pytest.mark.parametrize("dynamic", ["mnk", "k"])
def test_dynamic_empty_and_strided_operands(device, dynamic):
    call = compile_for(device, contraction(MATMUL, RAGGED, dynamic=dynamic)[0])
    x, w = np.round(normal(140, 140)), np.round(normal(140, 42))
    others = [(1, 1, 1), (0, 5, 3), (17, 0, 3), (130, 33, 40)] if "m" in dynamic else []
    for m, n, k in [(37, 21, 0), (37, 21, 1), (37, 21, 129), *others]:
        assert_close(call(x[:m, :k].copy(), w[:k, :n].copy()), x[:m, :k] @ w[:k, :n])
    assert_close(call(x[:9, :37].T, w[:9, ::2]), x[:9, :37].T @ w[:9, ::2])


@on_each_device
def test_a_band_of_programs_may_be_short(device):
    text, shapes = contraction("b,m,k;k,n,b;b,m,n", {"b": 2, "m": 19 * 32, "n": 64, "k": 8})
    (x, w), call = arguments_for(text, shapes), compile_for(device, text)
    assert "in_bands" in call.source
    assert_close(call(x, w), np.einsum("bmk,knb->bmn", x, w))


@on_each_device
def test_masked_lanes_add_nothing_and_infinities_stay_in_their_rows(device):
    x, w, ids = normal(9, 21), np.abs(normal(21, 18)) + 1, np.arange(20) % 9
    x[3, 20], w[20, 5] = np.inf, np.nan
    call = compile_for(device, TWO_PRODUCTS)
    assert call.source.count("tl.dot") == 2
    assert_close(call(x, w, ids), interpret(run_pipeline(TWO_PRODUCTS), [x, w, ids]), 1e-5, 1e-5)
    with pytest.raises(tilewright.Error, match="no such row"):
        call(x, w, ids + 2**40)


@on_each_device
def test_f32_keeps_all_of_its_bits(device):
    x = 1 + np.abs(normal(32, 32))
    call = compile_for(device, contraction(MATMUL, dict.fromkeys("mnk", 32))[0])
    assert_close(call(x, np.eye(32, dtype=np.float32)), x)


@on_each_device
def test_ids_in_the_epilogue_wrap_and_bad_ones_raise(device):
    call = compile_for(device, LIT / "lowering/dot-epilogue.mlir", entry="embedding")
    x, w, table, ids = normal(40, 24), normal(37, 24), normal(64, 37), np.linspace(-64, 63, 40).astype(int)
    assert_close(call(x, w, table, ids), x @ w.T + table[ids], 1e-5, 1e-5)
    for bad in (64, -65, 2**62):
        with pytest.raises(tilewright.Error, match="out of range"):
            call(x, w, table, np.append(ids[1:], bad))


@needs_gpu
@pytest.mark.parametrize("type_", ["bf16", "f32", "f64", "i8"])
@pytest.mark.parametrize("sizes", [(2049, 1100, 520), (16, 1024, 4096)], ids=str)
def test_large_tiles_on_a_gpu(type_, sizes):
    types = (type_, type_, {"f64": "f64", "i8": "i32"}.get(type_, "f32"))
    text, shapes = contraction(MATMUL, dict(zip("mnk", sizes, strict=True)), types)
    x, w = arguments_for(text, shapes)
    (result,) = compile_for("gpu", text)(x, w)
    assert np.array_equal(result, x.astype(np.float64) @ w.astype(np.float64))


@pytest.mark.parametrize(
    ("program", "instruction"),
    [
        (contraction(LINEAR, dict.fromkeys("mnk", 4096), BF16), "wgmma.mma_async"),
        (contraction(MATMUL, dict.fromkeys("mnk", 4000), BF16, "mnk"), "wgmma.mma_async"),
        (contraction(NHWC, {**IMAGE, "b": 512, "c": 64, "o": 128}, BF16, pad=2), "wgmma.mma_async"),
        (contraction(LINEAR, dict.fromkeys("mnk", 512), ("i8", "i8", "i32")), "s32.s8.s8"),
        (contraction(MATMUL, dict.fromkeys("mnk", 128), ("f64",) * 3), "f64.f64"),
        (contraction(MATMUL, dict.fromkeys("mnk", 128)), "fma.rn.f32"),
    ],
    ids=["linear", "dynamic", "convolution", "i8", "f64", "f32"],
)
def test_products_compile_ahead_with_pipelined_loads(program, instruction, tmp_path):
    (kernel,) = compile_ahead(emitted_for(program[0]), tmp_path / "kernels.py", program[1], capability=(8, 0))
    ptx = kernel.asm["ptx"]
    assert instruction in ptx and "cp.async.cg" in ptx and "ld.global" not in ptx and "tf32" not in ptx
    assert kernel.metadata.shared <= 99 * 1024
