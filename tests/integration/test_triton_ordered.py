"""Scans, scatters and windows through the tile dialect and Triton."""

import numpy as np
import pytest
from support import assert_close, corpus_cases, run_pipeline
from support import scan_programs as programs
from support.dot_programs import arguments_for, contraction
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
from tilewright.element_types import numpy_dtype
from tilewright.reference.interpreter import interpret

STAGES = ("schedule-gpu", "tix-to-tile", "infer-masks", "narrow-indices")
# A count that depends on no element, and a prefix of a prefix.
CHAINED = """
%zero = arith.constant 0 : i32
%one = arith.constant 1 : i32
%count = tix.prefix(%one : i32) along %k identity(%zero) merge (%a, %b) {
  %m = arith.addi %a, %b : i32
  tix.yield %m : i32
}
%weighted = arith.muli %count, %v0 : i32
%r0 = tix.prefix(%weighted : i32) along %k identity(%zero) merge (%a, %b) {
  %m = arith.addi %a, %b : i32
  tix.yield %m : i32
}"""
# Each is a program, the shape of its arguments, and the kernels that it takes.
SCANS = {
    "rows": (programs.running((5, 37), 1, "f32", "addf", "-0.0"), (5, 37), 1),
    "steps": (programs.running((2, 17000), 1, "i64", "addi", 0, reverse=True), (2, 17000), 1),
    "columns": (programs.recurrence((700, 20), 0), (700, 20), 1),
    "middle": (programs.running((3, 9, 5), 1, "bf16", "maximumf", "0xFF80"), (3, 9, 5), 1),
    "flags": (programs.running(("?", "?"), 1, "i1", "xori", 0), (3, 70), 1),
    "bytes": (programs.running(("?", "?"), 0, "i8", "addi", 0), (150, 7), 1),
    "indices": (programs.cummax_with_indices(("?", "?"), 0), (150, 7), 1),
    "chained": (programs.scan(("?",), 0, (["i32"], ["i32"]), CHAINED), (2500,), 1),
    "one row": (programs.recurrence(("?",), 0, "f64", reverse=True), (9000,), 3),
    "few columns": (programs.cummax_with_indices((2100, 6), 0), (2100, 6), 3),
}
# Each is an element type, a combiner, and the kernels that it takes beside the copy of its destination.
SCATTERS = [
    ("f32", "addf", 1), ("bf16", "addf", 2), ("f16", "addf", 2), ("f64", "addf", 1), ("i64", "addi", 1),
    ("i32", "minsi", 1), ("i32", "xori", 1), ("f32", "", 3), ("i8", "", 3), ("f32", "maximumf", 2),
    ("f64", "minimumf", 2), ("bf16", "maxnumf", 2), ("f16", "minnumf", 2), ("i8", "addi", 2),
    ("i1", "ori", 2), ("i16", "maxui", 2), ("i64", "minui", 2), ("f32", "mulf", 1), ("i8", "muli", 1),
]  # fmt: skip


def data(shape, element, seed=0):
    """Values of -1, 0 and 1, which combine exactly in any order."""
    return np.random.default_rng(seed).integers(-1, 2, shape).astype(numpy_dtype(element))


def scan_arguments(text, shape):
    arguments = run_pipeline(text).body.block.first_op.body.block.args
    return [data(shape, str(argument.type.element_type), argument.index) for argument in arguments]


def launches(source):
    return source.count("num_warps=")


@on_each_device
@pytest.mark.parametrize("name", SCANS)
def test_scans(device, name):
    text, shape, kernels = SCANS[name]
    call, arguments = compile_for(device, text), scan_arguments(text, shape)
    assert_close(call(*arguments), interpret(run_pipeline(text), arguments))
    assert launches(call.source) == kernels
    for size in (0, 1) if "?" in text else ():
        short = [argument[:size] for argument in arguments]
        assert_close(call(*short), interpret(run_pipeline(text), short))


@pytest.mark.parametrize("name", ["steps", "columns", "chained", "few columns"])
def test_each_stage_of_a_scan(name):
    text, shape, _ = SCANS[name]
    check_stages(text, scan_arguments(text, shape), STAGES)


@on_each_device
def test_a_carry_keeps_nan_and_the_sign_of_zero(device):
    x = np.full((600, 8), -0.0, np.float32)
    x[3, 1] = np.nan
    (sums,) = compile_for(device, programs.running(x.shape, 0, "f32", "addf", "-0.0"))(x)
    assert_close(sums, x.cumsum(0))
    assert np.signbit(sums[:, 0]).all()


@on_each_device
@pytest.mark.parametrize(("element", "combiner", "kernels"), SCATTERS)
def test_scatters_with_duplicate_rows(device, element, combiner, kernels):
    text = programs.scatter(("?", 11), ("?", 11), 0, [0], element, combiner)
    x, ids, updates = data((9, 11), element), np.arange(21) ** 2 % 9, data((21, 11), element, 1)
    if "f" in element:
        x[0, 0], updates[4, 1:3], updates[5, 2] = np.nan, np.nan, -np.inf
    call = compile_for(device, text)
    for count in (21, 0):
        arguments = [x, ids[:count], updates[:count]]
        assert_close(call(*arguments), interpret(run_pipeline(text), arguments))
    assert launches(call.source) <= kernels + 1
    with pytest.raises(tilewright.Error, match="out of range"):
        call(x, ids - 2**40, updates)


@on_each_device
@pytest.mark.parametrize("combiner", ["", "addi", "muli"])
@pytest.mark.parametrize("id_axes", [[0, 1], [0]], ids=["each", "one for a row"])
def test_scatters_along_rows(device, combiner, id_axes):
    text = programs.scatter((5, 4), (5, 13), 1, id_axes, "i32", combiner)
    ids = np.random.default_rng(0).integers(0, 4, (5, 13)[: len(id_axes)])
    arguments = [data((5, 4), "i32") * 2 + 1, ids, data((5, 13), "i32", 1) * 2 + 1]
    assert_close(compile_for(device, text)(*arguments), interpret(run_pipeline(text), arguments))
    if device == "emulated":
        check_stages(text, arguments, STAGES)


@on_each_device
def test_a_scatter_counts_iterations_that_it_does_not_depend_on(device):
    text = programs.scatter((5, 4), (5, 13), 1, [0], "i64", "addi", value="%id")
    arguments = [np.zeros((5, 4), np.int64), np.array([1, 3, 2, 2, 1]), data((5, 13), "i64")]
    assert compile_for(device, text)(*arguments)[0].sum(1).tolist() == [13, 39, 26, 26, 13]


# The running count of the positive elements of each row says where each of them goes.
COMPACT = """
func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %m = tix.dim %x[0] : tensor<?x?xf32>
  %n = tix.dim %x[1] : tensor<?x?xf32>
  %c1 = arith.constant 1 : index
  %none = arith.constant 0 : i32
  %zero = arith.constant 0.0 : f32
  %y = tix.kernel (%i < %m) outs(%out = %x : tensor<?x?xf32>) {
    tix.scan (%k < %n) {
      %v = tix.load %x[%i, %k] : tensor<?x?xf32>
      %keep = arith.cmpf ogt, %v, %zero : f32
      %flag = arith.extui %keep : i1 to i32
      %count = tix.prefix(%flag : i32) along %k identity(%none) merge (%a, %b) {
        %c = arith.addi %a, %b : i32
        tix.yield %c : i32
      }
      scf.if %keep {
        %wide = arith.index_cast %count : i32 to index
        %last = arith.subi %wide, %c1 : index
        %place = tix.check %last < %n, "too many"
        tix.scatter %v, %out[%i, %place] : tensor<?x?xf32>
      }
    }
  }
  return %y : tensor<?x?xf32>
}"""
ROUTED = """
func.func @main(%x: tensor<40x20xf32>, %w: tensor<20x18xf32>, %ids: tensor<40xi64>, %y: tensor<5x18xf32>)
    -> tensor<5x18xf32> {
  %c5 = arith.constant 5 : index
  %c18 = arith.constant 18 : index
  %c20 = arith.constant 20 : index
  %c40 = arith.constant 40 : index
  %zero = arith.constant 0.0 : f32
  %r = tix.kernel (%i < %c40, %j < %c18) outs(%out = %y : tensor<5x18xf32>) {
    %sum = tix.reduce (%k < %c20) identity(%zero : f32) {
      %a = tix.load %x[%i, %k] : tensor<40x20xf32>
      %b = tix.load %w[%k, %j] : tensor<20x18xf32>
      %p = arith.mulf %a, %b : f32
      tix.yield %p : f32
    } merge (%s, %t) {
      %u = arith.addf %s, %t : f32
      tix.yield %u : f32
    }
    %id = tix.load %ids[%i] : tensor<40xi64>
    %position = arith.index_cast %id : i64 to index
    %row = tix.check %position < %c5, "no such row"
    tix.scatter COMBINER %sum, %out[%row, %j] : tensor<5x18xf32>
  }
  return %r : tensor<5x18xf32>
}"""


@on_each_device
def test_a_scan_may_say_where_a_scatter_goes(device):
    x = normal(3, 70)
    assert_close(compile_for(device, COMPACT)(x), interpret(run_pipeline(COMPACT), [x]))


@on_each_device
@pytest.mark.parametrize("combiner", ["addf", "maximumf", ""])
def test_the_epilogue_of_a_product_may_scatter(device, combiner):
    text, ids = ROUTED.replace("COMBINER", combiner), np.arange(40) ** 2 % 5
    call, arguments = (
        compile_for(device, text),
        [data((40, 20), "f32"), data((20, 18), "f32"), ids, data((5, 18), "f32")],
    )
    assert_close(call(*arguments), interpret(run_pipeline(text), arguments))
    assert call.source.count("tl.dot") == 1


@needs_gpu
@pytest.mark.parametrize(("combiner", "rows"), [("", 50000), ("maximumf", 50000), ("mulf", 500)])
def test_contended_scatters_on_a_gpu(combiner, rows):
    text = programs.scatter((7, 96), (rows, 96), 0, [0], "f32", combiner)
    arguments = [normal(7, 96), np.arange(rows) ** 2 % 7, 1 + normal(rows, 96) / 64]
    call = compile_for("gpu", text)
    assert_close(call(*arguments), interpret(run_pipeline(text), arguments), 1e-4)
    assert_close(call(*arguments), call(*arguments))


DEPTHWISE = {"b": 2, "c": 5, "h": 6, "w": 7}


@on_each_device
@pytest.mark.parametrize(
    ("spec", "edge"),
    [("b,c,2*h+y,2*w+x;c,y,x;b,c,h,w", 3), ("b,h+y,w+x,c;y,x,c;b,h,w,c", 7)],
    ids=["nchw", "nhwc"],
)
def test_depthwise_convolutions_unroll_their_windows(device, spec, edge):
    text, shapes = contraction(spec, {**DEPTHWISE, "y": edge, "x": edge}, pad=1)
    call, arguments = compile_for(device, text), arguments_for(text, shapes)
    assert_close(call(*arguments), interpret(run_pipeline(text), arguments))
    assert call.source.count(f"loop_unroll_factor={edge}") == call.source.count("tl.range(") > 0


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        (programs.running((512, 20000), 1, "f32", "addf", "-0.0"), None),
        (programs.running((4096, 4096), 0, "i1", "xori", 0), None),
        (programs.scatter((99, 512), (4096, 512), 0, [0], "bf16", "addf"), None),
        (programs.scatter((99, 512), (4096, 512), 0, [0], "f16", "maximumf"), None),
        (programs.scatter(("?", 512), ("?", 512), 0, [0]), [(99, 512), (4096,), (4096, 512)]),
        (programs.scatter((99, 512), (4096, 512), 0, [0], "f32", "mulf"), None),
        (corpus_cases("max_pool2d_indices")[0].text, None),
    ],
    ids=["rows", "columns", "add", "keys", "last wins", "in turn", "pooling"],
)
def test_kernels_compile_ahead(text, shapes, tmp_path):
    emitted = emitted_for(text)
    kernels = compile_ahead(emitted, tmp_path / "kernels.py", shapes)
    assert kernels and all(kernel.asm["cubin"] for kernel in kernels)
