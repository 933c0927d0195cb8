"""The meaning of the tile dialect, and the values of programs after each pass on it."""

import itertools

import numpy as np
import pytest
from support import assert_close, corpus_cases, run_pipeline
from support.tile_programs import normal
from support.triton_support import compile_ahead, compile_for, on_each_device

from tilewright import Error
from tilewright.diagnostics import location_of
from tilewright.dialects import tix
from tilewright.errors import Remark
from tilewright.lowering.emit.triton import emit_triton
from tilewright.lowering.pipelines import gpu as gpu_pipeline
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.reference.interpreter import interpret

COPY = """
func.func @main(%x: memref<5xf32>) -> memref<8xf32> {
  %c5 = arith.constant 5 : index
  %one = arith.constant 1.0 : f32
  %y = tix.alloc() : memref<8xf32>
  tile.kernel () configs [(A = 8, warps = 1)] {
    %i = tile.lanes : !tile.block<A x index>
    %m = tile.apply cmpi.slt(%i, %c5) : !tile.block<A x i1>
    %v = LOAD : !tile.block<A x f32>
    tile.store %v, %y[%i]
  }
  return %y : memref<8xf32>
}"""

# A triangle, a sequential fold, guards around loops, and a checked index that leaves its guard.
CONTROL_FLOW = """
func.func @main(%x: tensor<7x9xf32>, %ids: tensor<7xi64>) -> (tensor<7xf32>, tensor<7x9xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c7 = arith.constant 7 : index
  %c9 = arith.constant 9 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %e0 = tix.empty() : tensor<7xf32>
  %e1 = tix.empty() : tensor<7x9xf32>
  %triangle = tix.kernel (%i < %c7) outs(%out = %e0 : tensor<7xf32>) {
    %sum, %count = tix.reduce (%k < %i, %l < %c4) identity(%zero : f32, %zero : f32) {
      %v = tix.load %x[%k, %l] : tensor<7x9xf32>
      tix.yield %v, %one : f32, f32
    } merge (%a, %m, %b, %n) {
      %c = arith.addf %a, %b : f32
      %o = arith.addf %m, %n : f32
      tix.yield %c, %o : f32, f32
    }
    %both = arith.addf %sum, %count : f32
    tix.store %both, %out[%i] : tensor<7xf32>
  }
  %r = tix.kernel (%i < %c7, %j < %c9) outs(%out = %e1 : tensor<7x9xf32>) {
    %early = arith.cmpi slt, %i, %c4 : index
    %row, %folded = scf.if %early -> (index, f32) {
      %id = tix.load %ids[%i] : tensor<7xi64>
      %position = arith.index_cast %id : i64 to index
      %checked = tix.check %position < %c7, "no such row"
      %fold = scf.for %k = %c0 to %c4 step %c1 iter_args(%last = %one) -> (f32) {
        %below = arith.addi %i, %k : index
        %v = tix.load %x[%below, %j] : tensor<7x9xf32>
        %next = math.fma %last, %v, %one : f32
        scf.yield %next : f32
      }
      scf.yield %checked, %fold : index, f32
    } else {
      %first = tix.load %x[%c0, %c0] : tensor<7x9xf32>
      scf.yield %c1, %first : index, f32
    }
    %v = tix.load %x[%row, %j] : tensor<7x9xf32>
    %w = arith.addf %v, %folded : f32
    tix.store %w, %out[%i, %j] : tensor<7x9xf32>
  }
  return %triangle, %r : tensor<7xf32>, tensor<7x9xf32>
}"""
CONTROL_ARGUMENTS = [normal(7, 9), np.array([6, 0, 3, 3, 99, -1, 99])]


def copy_with(load):
    return interpret(run_pipeline(COPY.replace("LOAD", load)), [np.zeros(5, np.float32)])


@pytest.mark.parametrize("address", ["tile.load %x[%i]", "tile.pointer_load %x + %i"])
def test_masked_off_lanes_hold_the_fill_value_or_poison(address):
    assert copy_with(f"{address} mask %m fill %one")[0].tolist() == [0] * 5 + [1] * 3
    with pytest.raises(Error, match=r"result 0 is undefined at \[5\]"):
        copy_with(f"{address} mask %m")
    with pytest.raises(Error, match="5 is out of range"):
        copy_with(address)


def with_lanes(text, counts):
    module, counts = run_pipeline(text), itertools.cycle(counts)
    for loop in (op for op in module.walk() if isinstance(op, tix.Loop)):
        loop.set_lanes([next(counts) for _ in loop.axes])
    return module


@on_each_device
@pytest.mark.parametrize("counts", [[1], [1, 2, 4, 4, 8], [1, 8, 1, 1, 16], [1, 1, 8, 8, 1]], ids=str)
def test_lanes_never_change_the_meaning(device, counts):
    expected = interpret(run_pipeline(CONTROL_FLOW), CONTROL_ARGUMENTS)
    module = with_lanes(CONTROL_FLOW, counts)
    for step in gpu_pipeline.lowering():
        run_passes(module, [step], verify_each=True)
        assert_close(interpret(module, CONTROL_ARGUMENTS), expected, 1e-5, 1e-6)
    call = compile_for(device, module)
    assert_close(call(*CONTROL_ARGUMENTS), expected, 1e-5, 1e-6)
    with pytest.raises(Error, match="no such row"):
        call(CONTROL_ARGUMENTS[0], CONTROL_ARGUMENTS[1] + 1)


@pytest.mark.parametrize("counts", [[1], [1, 2, 4, 4, 8]], ids=str)
def test_control_flow_compiles_for_sm90(counts, tmp_path):
    module = with_lanes(CONTROL_FLOW, counts)
    run_passes(module, gpu_pipeline.lowering(), verify_each=False)
    assert len(compile_ahead(emit_triton(module), tmp_path / "kernels.py")) == 2


def test_an_axis_that_decides_a_trip_count_keeps_one_lane():
    module = with_lanes(CONTROL_FLOW, [4])
    with pytest.warns(Remark, match="axis 0 gets one lane"):
        run_passes(module, gpu_pipeline.lowering(), verify_each=True)
    expected = interpret(run_pipeline(CONTROL_FLOW), CONTROL_ARGUMENTS)
    assert_close(interpret(module, CONTROL_ARGUMENTS), expected, 1e-5, 1e-6)


@pytest.mark.parametrize("case", corpus_cases("indexing", "cat_pad_flip", "dyn_masked_softmax"), ids=str)
def test_each_stage_runs_on_the_interpreter(case):
    for pipeline in ("tix-to-tile", "tix-to-tile,infer-masks", "tix-to-tile,tile-to-pointers,narrow-indices"):
        case.check_module(run_pipeline(case.text, f"linalg-to-tix,fuse,{pipeline}"))


def test_locations_survive():
    module = run_pipeline(CONTROL_FLOW, "lower{target=cuda}", "f.mlir")
    lines = {location_of(op).line for op in module.walk() if op.name == "tile.pointer_load"}
    assert lines == {n for n, line in enumerate(CONTROL_FLOW.split("\n"), 1) if "tix.load" in line}
