"""Each test breaks one of our own passes, and the check must blame that pass at the right op."""

import re
from dataclasses import replace

import pytest
from support.tma_programs import Permuted

from tilewright.checking.checker import Fault, check_passes
from tilewright.dialects import tix
from tilewright.dialects.building import merges
from tilewright.frontends.reader import parse_module
from tilewright.lowering.pipelines.emitters import EMITTERS
from tilewright.lowering.pipelines.syntax import parse_pipeline
from tilewright.lowering.tix_to_vec import memory
from tilewright.passes.analysis.walks import inputs_of
from tilewright.passes.common import decompose, fuse, hoist, simplify_math
from tilewright.passes.common import split_reductions as splitting
from tilewright.passes.common.bufferize import plan
from tilewright.passes.edits import duplicates, folding
from tilewright.passes.tile import masks
from tilewright.passes.tile.tma import form as form_tma
from tilewright.passes.tile.tma import rewrite
from tilewright.passes.vec import split

pytestmark = pytest.mark.filterwarnings("ignore::tilewright.errors.Remark")

AVX2, CUDA = "lower{target=avx2}", "lower{target=cuda}"


def kernel(body, size=37):
    """`body` computes `%y` from the element `%v` of `%x`, at `%i`, or from `%x` itself."""
    return f"""func.func @f(%x: tensor<{size}xf32>) -> tensor<{size}xf32> {{
      %n = arith.constant {size} : index
      %last = arith.constant {size - 1} : index
      %zero = arith.constant 0.0 : f32
      %one = arith.constant 1.0 : f32
      %empty = tix.empty() : tensor<{size}xf32>
      %r = tix.kernel (%i < %n) outs(%out = %empty : tensor<{size}xf32>) {{
        %v = tix.load %x[%i] : tensor<{size}xf32>
        {body}
        tix.store %y, %out[%i] : tensor<{size}xf32>
      }}
      return %r : tensor<{size}xf32>
    }}"""


def reduction(combiner, start, shape):
    source, result = f"tensor<{shape}xf32>", f"tensor<{shape.split('x')[0]}xf32>"
    return f"""func.func @f(%x: {source}) -> {result} {{
      %start = arith.constant dense<{start}> : {result}
      %r = linalg.reduce {{ arith.{combiner} }} ins(%x : {source}) outs(%start : {result}) dimensions = [1]
      return %r : {result}
    }}"""


def assert_blamed(text, pipeline, culprit, at, saying, kind="wrong results"):
    """`at` is a part of the line that the error must point to."""
    with pytest.raises(Fault) as caught:
        check_passes(parse_module(text, "in.mlir"), parse_pipeline(pipeline))
    fault = caught.value
    assert (fault.culprit, fault.kind) == (culprit, kind), fault
    assert re.search(saying, fault.message), fault
    assert fault.location.file == "in.mlir" and at in text.splitlines()[fault.location.line - 1], fault


def test_permutation_for_its_inverse(monkeypatch):
    monkeypatch.setattr(rewrite, "load_order", rewrite.order_of)
    text = Permuted((1, 2, 0), False, (8, 8, 8), (8, 8, 8)).text
    assert_blamed(text, "lower{target=cuda tma=always}", "form-tma", "tile.store", r"at \[0, 0, 1\]")


def test_dropped_mask(monkeypatch):
    monkeypatch.setattr(masks._Masker, "_mask", lambda self, conditions, build: None)
    assert_blamed(kernel("%y = arith.negf %v : f32"), CUDA, "infer-masks", "tix.load", "index 37 is out of")


def test_mask_proved_for_one_configuration_only(monkeypatch):
    text = """func.func @f(%x: memref<96xf32>) -> memref<96xf32> {
      %n = arith.constant 96 : index
      %y = tix.alloc() : memref<96xf32>
      tile.kernel (%p < %n by B0) configs [(B0 = 32, warps = 1), (B0 = 64, warps = 1)] {
        %size = tile.block_size "B0" : index
        %start = arith.muli %p, %size : index
        %i = tile.range %start to %n : !tile.block<B0 x index>
        %v = tile.load %x[%i] : !tile.block<B0 x f32>
        tile.store %v, %y[%i]
      }
      return %y : memref<96xf32>
    }"""
    analysis = masks.TileAnalysis
    monkeypatch.setattr(masks, "TileAnalysis", lambda function, choice: analysis(function, 0))
    assert_blamed(text, CUDA, "infer-masks", "tile.load", "in block configuration 1")


def test_fallback_kernel_lost(monkeypatch):
    move = form_tma.move

    def move_and_empty_the_fallback(ops, builder):
        move(ops, builder)
        if builder.block is builder.block.parent_op().regions[-1].block:
            form_tma.erase(next(op for op in builder.block.walk() if op.name == "tile.store"))

    monkeypatch.setattr(form_tma, "move", move_and_empty_the_fallback)
    text = Permuted((1, 0), False, (8, 8), (8, 8)).text
    assert_blamed(text, "form-tma", "form-tma", "tile.", "is undefined.* without tensor descriptors")


def test_value_reused_outside_its_region(monkeypatch):
    visit = duplicates._Scope.visit

    def visit_and_remember(self, block):
        visit(self, block)
        for op in (op for op in block.ops if op.name == "math.exp"):
            self._merge(op, duplicates._function_structure(op, "exp"))

    monkeypatch.setattr(duplicates._Scope, "visit", visit_and_remember)
    body = """%c = arith.cmpf ogt, %v, %zero : f32
        %a = scf.if %c -> (f32) {
          %inner = math.exp %v : f32
          scf.yield %inner : f32
        } else {
          scf.yield %v : f32
        }
        %outer = math.exp %v : f32
        %y = arith.subf %a, %outer : f32"""
    assert_blamed(kernel(body), AVX2, "cse", "arith.subf", "does not dominate", kind="invalid IR")


def test_wrong_identity(monkeypatch):
    monkeypatch.setitem(merges._FIXED_IDENTITIES, "maximumf", 0.0)
    text = reduction("maximumf", "-1000.0", "3x200")
    assert_blamed(text, AVX2, "linalg-to-tix", "linalg.reduce", r"is 0\.0, but was -0\.25")


def test_buffer_reused_while_it_is_live(monkeypatch):
    own = plan._BlockPlan._own

    def own_until_first_use(self, values, maker):
        self.last_use = {value: op for op in reversed(self.block.ops) for value in inputs_of(op)}
        own(self, values, maker)

    monkeypatch.setattr(plan._BlockPlan, "_own", own_until_first_use)
    text = """func.func @f(%x: tensor<5xf32>) -> tensor<5xf32> {
      %e = tensor.empty() : tensor<5xf32>
      %a = linalg.exp ins(%x : tensor<5xf32>) outs(%e : tensor<5xf32>) -> tensor<5xf32>
      %b = linalg.negf ins(%a : tensor<5xf32>) outs(%e : tensor<5xf32>) -> tensor<5xf32>
      %c = linalg.exp ins(%b : tensor<5xf32>) outs(%e : tensor<5xf32>) -> tensor<5xf32>
      %d = linalg.add ins(%a, %c : tensor<5xf32>, tensor<5xf32>) outs(%e : tensor<5xf32>) -> tensor<5xf32>
      return %d : tensor<5xf32>
    }"""
    assert_blamed(text, "linalg-to-tix,cse,bufferize,tix-to-vec", "bufferize", "linalg.add", r"at \[0\]")


def test_load_hoisted_from_a_loop_that_may_be_empty(monkeypatch):
    monkeypatch.setattr(hoist, "_may_leave", lambda op, *rest: not isinstance(op, tix.YieldOp))
    text = """func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = tix.dim %x[0] : tensor<?xf32>
      %empty = tix.empty(%n) : tensor<?xf32>
      %r = tix.kernel (%i < %c1) outs(%out = %empty : tensor<?xf32>) {
        tix.for (%j < %n) {
          %first = tix.load %x[%c0] : tensor<?xf32>
          tix.store %first, %out[%j] : tensor<?xf32>
        }
      }
      return %r : tensor<?xf32>
    }"""
    assert_blamed(text, AVX2, "hoist", "%first =", "index 0 is out of range for axis 0 of size 0")


def test_two_elements_fused_as_one(monkeypatch):
    monkeypatch.setattr(fuse, "_key", lambda site: (site.anchor.parent, ()))
    text = """func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
      %e = tensor.empty() : tensor<4x4xf32>
      %a = linalg.negf ins(%x : tensor<4x4xf32>) outs(%e : tensor<4x4xf32>) -> tensor<4x4xf32>
      %t = linalg.transpose ins(%a : tensor<4x4xf32>) outs(%e : tensor<4x4xf32>) permutation = [1, 0]
      %s = linalg.sub ins(%a, %t : tensor<4x4xf32>, tensor<4x4xf32>)
          outs(%e : tensor<4x4xf32>) -> tensor<4x4xf32>
      %r = linalg.exp ins(%s : tensor<4x4xf32>) outs(%e : tensor<4x4xf32>) -> tensor<4x4xf32>
      return %r : tensor<4x4xf32>
    }"""
    assert_blamed(text, AVX2, "fuse", "linalg.sub", r"at \[0, 1\] is 1\.0, .*\(12 of 16")


def test_last_chunk_of_a_long_sum_dropped(monkeypatch):
    """The chunk is one element in 131073, and the pass may change rounding."""

    def whole_chunks(loop, sizes, analysis):
        return [analysis.floordiv(analysis.expr(loop.extents[k]), size) for k, size in sizes.items()]

    monkeypatch.setattr(splitting, "chunk_counts", whole_chunks)
    assert_blamed(reduction("addf", "0.0", "1x131073"), AVX2, "split-reductions", "linalg.reduce", "at")


def test_slightly_wrong_constant_in_a_pass_that_may_round(monkeypatch):
    scaled = simplify_math._scaled
    monkeypatch.setattr(simplify_math, "_scaled", lambda build, x, factor: scaled(build, x, factor + 1e-4))
    body = "%t = math.tanh %v : f32\n%y = arith.addf %t, %one : f32"
    assert_blamed(kernel(body), AVX2, "simplify-math", "math.tanh", "by more than")


def test_sign_of_zero_lost(monkeypatch):
    monkeypatch.setattr(folding, "identity_of", lambda function, type_: 0.0)
    text = kernel("%y = arith.addf %v, %zero : f32")
    assert_blamed(text, AVX2, "canonicalize", "arith.addf", r"is -0\.0, but was 0\.0 \(1 of 37")


def test_nan_lost(monkeypatch):
    relu = decompose._Expand("relu", lambda f, x: f("select", f("cmpf.ogt", x, 0.0), x, 0.0))
    monkeypatch.setattr(decompose, "PATTERNS", (relu,))
    assert_blamed(kernel("%y = tix.relu %v : f32"), AVX2, "decompose", "tix.relu", r"is 0\.0, but was nan")


def test_reversed_lanes_not_put_back(monkeypatch):
    monkeypatch.setattr(memory, "_reversed", lambda scope, vector: vector)
    body = "%j = arith.subi %last, %i : index\n%w = tix.load %x[%j] : tensor<32xf32>\n"
    text = kernel(body + "%y = arith.mulf %v, %w : f32", size=32)
    assert_blamed(text, AVX2, "tix-to-vec", "arith.mulf", r"at \[0\]")


def test_tail_one_lane_short(monkeypatch):
    first_lanes = split.RegisterSplitter._first_lanes

    def one_short(self, builder, count, lanes):
        return first_lanes(self, builder, count - (0 < count < lanes), lanes)

    monkeypatch.setattr(split.RegisterSplitter, "_first_lanes", one_short)
    text = kernel("%y = arith.negf %v : f32")
    assert_blamed(text, AVX2, "legalize-simd", "tix.load", r"at \[36\] is undefined")


def test_wrong_intrinsic(monkeypatch):
    emit = EMITTERS["cpp"].emit

    def misprint(module):
        emitted = emit(module)
        return replace(emitted, source=emitted.source.replace("_mm256_mul_ps", "_mm256_add_ps"))

    monkeypatch.setitem(EMITTERS, "cpp", replace(EMITTERS["cpp"], emit=misprint))
    text = kernel("%y = arith.mulf %v, %v : f32")
    assert_blamed(text, AVX2, "--emit=cpp", "tix.store", r"the emitted C\+\+, run .* at \[0\]")
