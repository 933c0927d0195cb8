"""Modules that verify but are odd or senseless, like those of `mutations.py`. None may crash a pass."""

import numpy as np
import pytest
from support import assert_close, run_pipeline

import tilewright
from tilewright import Error, ir


@pytest.mark.parametrize("language", ["triton", "pallas"])
@pytest.mark.parametrize("type_", ["f80", "complex<f32>", "vector<4xf32>", "tensor<4xvector<4xf32>>"])
def test_an_emitter_refuses_a_signature_of_unsupported_types(language, type_):
    with pytest.raises(Error, match=":1:1: error: cannot pass a value of type"):
        ir.emit(ir.parse(f"func.func @f(%x: {type_}) {{ return }}"), language)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("%0 = arith.index_cast %n : index to i128", "the type i128 is not supported"),
        ("%0 = tensor.empty() : tensor<4xf32>", "'tensor.empty' is not supported beside kernels that are"),
        ("%0 = arith.select %c, %x, %x : memref<4xf32>", "'arith.select' on buffers is not supported"),
    ],
)
def test_what_stands_beside_lowered_kernels(op, message):
    text = f"""func.func @f(%x: memref<4xf32>, %n: index, %c: i1) {{
      {op}
      %size = tix.dim %x[0] : memref<4xf32>
      return
    }}"""
    with pytest.raises(Error, match=f":2:7: error: {message}"):
        run_pipeline(text, "linalg-to-tix")


def test_pallas_references_are_not_lowered_for_cuda():
    text = """func.func @f(%x: memref<8xindex>, %n: index) {
      %r = pallas.ref update blocks %x[1 by 0]
      tile.kernel (%p < %n) configs [(warps = 4)] {
        tile.store %n, %r[%p]
      }
      return
    }"""
    with pytest.raises(Error, match=r":2:7: error: 'pallas\.ref' is already lowered for Pallas"):
        run_pipeline(text, "lower{target=cuda}")


def test_a_view_may_overlap_more_than_an_array_holds():
    module = ir.parse("""func.func @f(%x: memref<4294967296xf32>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.constant 2147483648 : index
      %view = pallas.view %x[%c0 + %n by %c1 + %n by %c1]
      return
    }""")
    (view,) = (op for op in module.walk() if op.name == "pallas.view")
    assert str(view.results[0].type) == "memref<?x?xf32>"


@pytest.mark.parametrize("language", ["triton", "pallas"])
@pytest.mark.parametrize(
    "op", ["arith.extsi %s : i32 to i128", "arith.addi %x, %x : tensor<4xi32>"], ids=["wide", "tensor"]
)
def test_an_emitter_refuses_host_arithmetic_on_other_types(language, op):
    with pytest.raises(Error, match=r":2:1: error: cannot emit '\w+' of \S+ outside a kernel"):
        ir.emit(ir.parse(f"func.func @f(%s: i32, %x: tensor<4xi32>) {{\n%y = {op}\nreturn }}"), language)


def test_negative_extents_mean_no_iterations():
    source = """func.func @f(%a: tensor<64x64xf32>) -> tensor<64x64xf32> {
      %m = arith.constant -8 : index
      %depth = arith.constant 64 : index
      %zero = arith.constant 0.0 : f32
      %c = tix.kernel (%i < %m, %j < %m) outs(%out = %a : tensor<64x64xf32>) {
        %sum = tix.reduce (%k < %depth) identity(%zero : f32) {
          %x = tix.load %a[%i, %k] : tensor<64x64xf32>
          %y = tix.load %a[%k, %j] : tensor<64x64xf32>
          %term = arith.mulf %x, %y : f32
          tix.yield %term : f32
        } merge (%p, %q) {
          %r = arith.addf %p, %q : f32
          tix.yield %r : f32
        }
        tix.store %sum, %out[%i, %j] : tensor<64x64xf32>
      }
      return %c : tensor<64x64xf32>
    }"""
    a = np.ones((64, 64), np.float32)
    for target in ("interpreter", "scalar"):
        assert_close(tilewright.compile(source, target)(a), a)


def test_buffers_that_only_kernels_use_count_as_lowered():
    text = """func.func @f(%x: memref<8xindex>, %n: index) {
      tix.kernel (%i < %n) { tix.store %i, %x[%i] : memref<8xindex> }
      return
    }"""
    assert ir.to_text(run_pipeline(text, "linalg-to-tix")) == ir.to_text(ir.parse(text))


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("tix.kernel (%i < %n) lanes [1073741824]", "expected at most 4096 lanes on a CPU, found 1073741824"),
        ("tile.kernel (%i < %n) configs [(FAILURES = 4, warps = 4)]", "emitted files use FAILURES"),
    ],
)
def test_schedules_that_cannot_be_emitted(kernel, message):
    store = "tix.store %i, %x[%i] : memref<8xindex>" if kernel.startswith("tix") else "tile.store %i, %x[%i]"
    with pytest.raises(Error, match=f":2:1: error: .*{message}"):
        text = f"func.func @f(%x: memref<8xindex>, %n: index) {{\n{kernel} {{ {store} }}\nreturn }}"
        run_pipeline(text, "lower{target=avx2}")


@pytest.mark.parametrize("warps", [0, 3])
def test_warps_that_no_kernel_can_have(warps):
    text = f"""func.func @f(%x: memref<8xindex>, %n: index) {{
      tix.kernel (%i < %n) lanes [8] attributes {{warps = {warps}}} {{
        tix.store %i, %x[%i] : memref<8xindex>
      }}
      return
    }}"""
    with pytest.raises(Error, match=f":2:7: error: .*a power of two up to 32 as 'warps', found {warps}"):
        run_pipeline(text, "lower{target=cuda}")


def test_half_precision_blocks_are_not_widened():
    text = """func.func @f(%x: memref<8xf16>, %n: index) {
      tile.kernel () configs [(B0 = 8, warps = 1)] {
        %i = tile.lanes : !tile.block<B0 x index>
        %v = tile.load %x[%i] : !tile.block<B0 x f16>
        %w = tile.apply mulf(%v, %v) : !tile.block<B0 x f16>
        tile.store %w, %x[%i]
      }
      return
    }"""
    assert ir.to_text(run_pipeline(text, "widen")) == ir.to_text(ir.parse(text))
