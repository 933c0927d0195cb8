"""Whole functions through the C++ emitter: control flow, threads, failures, allocations and names."""

import ctypes

import numpy as np
import pytest
from generated.mlir.layouts import guarded
from support import assert_close, run_pipeline
from support.vec_programs import BACK_ENDS, ISAS, assert_no_warnings, compiled, legalized

from tilewright import Error
from tilewright.frontends.printer import print_module
from tilewright.frontends.reader import parse_module
from tilewright.lowering.emit.cpp import emit_cpp
from tilewright.reference.interpreter import interpret
from tilewright.runtime.toolchain import build

SCALAR = ("scalar", False)

# Carried vectors that swap places, a carried mask, a branch on vectors, scratch, a temporary and a tail.
ROWS = """
func.func @rows(%x: memref<?x?xf32, strided<[?, 1]>>) -> memref<?x32xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant 0.0 : f32
  %false = arith.constant false
  %rows = tix.dim %x[0] : memref<?x?xf32, strided<[?, 1]>>
  %columns = tix.dim %x[1] : memref<?x?xf32, strided<[?, 1]>>
  %stride = tix.stride %x[0] : memref<?x?xf32, strided<[?, 1]>>
  %threaded = arith.cmpi sgt, %rows, %c2 : index
  %between = tix.alloc(%rows) : memref<?x32xf32>
  %y = tix.alloc(%rows) : memref<?x32xf32>
  %zeros = vec.splat %zero : f32 -> vector<32xf32>
  %none = vec.splat %false : i1 -> vector<32xi1>
  vec.parallel (%row < %rows) threaded %threaded {
    %scratch = tix.alloc() : memref<32xf32>
    %start = arith.muli %row, %stride : index
    %even, %odd, %seen = scf.for %i = %c0 to %columns step %c32
        iter_args(%a = %zeros, %b = %zeros, %m = %none)
        -> (vector<32xf32>, vector<32xf32>, vector<32xi1>) {
      %left = arith.subi %columns, %i : index
      %tail = vec.mask %left : vector<32xi1>
      %at = arith.addi %start, %i : index
      %v = vec.load %x[%at] mask %tail : vector<32xi1>
          from memref<?x?xf32, strided<[?, 1]>> -> vector<32xf32>
      %sum = arith.addf %b, %v : vector<32xf32>
      %negative = arith.cmpf olt, %v, %zeros : vector<32xf32>
      %either = arith.ori %m, %negative : vector<32xi1>
      scf.yield %sum, %a, %either : vector<32xf32>, vector<32xf32>, vector<32xi1>
    }
    %some = vec.any %seen : vector<32xi1>
    %chosen = scf.if %some -> (vector<32xf32>) {
      %difference = arith.subf %even, %odd : vector<32xf32>
      scf.yield %difference : vector<32xf32>
    } else {
      scf.yield %odd : vector<32xf32>
    }
    vec.store %chosen, %scratch[%c0] of vector<32xf32> to memref<32xf32>
    %kept = vec.load %scratch[%c0] mask %seen : vector<32xi1> from memref<32xf32> -> vector<32xf32>
    %result = arith.addf %kept, %chosen : vector<32xf32>
    %place = arith.muli %row, %c32 : index
    vec.store %result, %between[%place] of vector<32xf32> to memref<?x32xf32>
  }
  vec.parallel (%row < %rows) threaded %false {
    %pitch = tix.stride %y[0] : memref<?x32xf32>
    %place = arith.muli %row, %pitch : index
    %v = vec.load %between[%place] from memref<?x32xf32> -> vector<32xf32>
    vec.store %v, %y[%place] of vector<32xf32> to memref<?x32xf32>
  }
  return %y : memref<?x32xf32>
}
"""

LOOKUP = r"""
func.func @"class \"*/\0A"(%table: memref<4xi32>, %ids: memref<?xi64>) -> memref<?xi32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %true = arith.constant true
  %count = tix.dim %ids[0] : memref<?xi64>
  %not_empty = arith.cmpi ne, %count, %c0 : index
  cf.assert %not_empty, "no ids\0A*/ \C3\A9 \\"
  %y = tix.alloc(%count) : memref<?xi32>
  vec.parallel (%i < %count) threaded %true {
    %id = vec.load %ids[%i] from memref<?xi64> -> i64
    %at = arith.index_cast %id : i64 to index
    %above = arith.cmpi sge, %at, %c0 : index
    cf.assert %above, "too low"
    %below = arith.cmpi slt, %at, %c4 : index
    cf.assert %below, "too high"
    %v = vec.load %table[%at] from memref<4xi32> -> i32
    vec.store %v, %y[%i] of i32 to memref<?xi32>
  }
  return %y : memref<?xi32>
}
"""

TEMPORARY = """
func.func @temporary(%rows: index, %columns: index) -> memref<1xindex> {
  %c0 = arith.constant 0 : index
  %big = tix.alloc(%rows, %columns) : memref<?x?xf64>
  %y = tix.alloc() : memref<1xindex>
  %size = tix.dim %big[1] : memref<?x?xf64>
  vec.store %size, %y[%c0] of index to memref<1xindex>
  return %y : memref<1xindex>
}
"""


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_control_flow_on_vectors(back_end):
    program, module = compiled(ROWS, back_end), parse_module(ROWS)
    for rows, columns in [(0, 5), (1, 0), (2, 33), (7, 100)]:
        x = np.random.default_rng(0).normal(size=(rows, columns + 3)).astype(np.float32)[:, :columns]
        x[::2] = np.abs(x[::2])
        assert_close(program(x), interpret(module, [x]))
    assert_close(interpret(legalized(ROWS, back_end[0]), [x]), interpret(module, [x]))


def test_the_earliest_failing_task_is_reported_and_stops_before_its_access():
    program, table = compiled(LOOKUP, SCALAR), guarded(np.array([5, 6, 7, 8], np.int32))
    ids = np.arange(10_001) % 4
    assert_close(program(table, ids), table[ids])
    ids[4000], ids[4001:] = 4, -1
    for _ in range(20):
        with pytest.raises(Error, match="too high"):
            program(table, ids)


def test_the_shapes_function_runs_host_checks_only():
    emitted = emit_cpp(legalized(LOOKUP, "scalar"))
    shapes = ctypes.CDLL(str(build(emitted.source, "scalar")))[emitted.entries[0].symbol + "_shapes"]
    size = ctypes.c_int64()
    assert (shapes(ctypes.byref(ctypes.c_int64(9)), ctypes.byref(size)), size.value) == (0, 9)
    code = shapes(ctypes.byref(ctypes.c_int64(0)), ctypes.byref(size))
    assert emitted.failures[code - 1].message == "no ids\n*/ \u00e9 \\"
    assert len(emitted.failures) == 3
    assert emitted.source.isascii()


def test_a_temporary_that_cannot_be_allocated_is_an_error():
    program = compiled(TEMPORARY, SCALAR)
    assert program(3, 5) == 5
    assert program(2**62, 0) == 0
    for sizes in [(2**31, 2**31), (2**30, 2**29), (-1, 4)]:
        with pytest.raises(Error, match="cannot allocate"):
            program(*sizes)


@pytest.mark.parametrize(
    ("element", "dtype", "values"),
    [
        ("f32", np.float32, [0.1, -0.0, 1e-45, 3e38]),
        ("f32", np.float32, [n / 8 for n in range(300)]),
        ("f16", np.float16, [0.5, -2.0]),
        ("i64", np.int64, [-(2**63), 2**63 - 1]),
        ("i1", np.bool_, [True, False]),
    ],
)
def test_constant_buffers(element, dtype, values):
    shape = f"<{len(values)}x{element}>"
    spelled = [f"{x:.9e}" if isinstance(x, float) else str(x).lower() for x in values]
    text = f"""
    func.func @copy() -> memref{shape} {{
      %count = arith.constant {len(values)} : index
      %false = arith.constant false
      %data = tix.constant dense<[{", ".join(spelled)}]> : tensor{shape} -> memref{shape}
      %y = tix.alloc() : memref{shape}
      vec.parallel (%i < %count) threaded %false {{
        %v = vec.load %data[%i] from memref{shape} -> {element}
        vec.store %v, %y[%i] of {element} to memref{shape}
      }}
      return %y : memref{shape}
    }}"""
    assert compiled(text, SCALAR)().tobytes() == np.array(values, dtype).tobytes()


@pytest.mark.parametrize("isa", ISAS)
def test_printing_and_legalizing_again_emits_the_same_bytes(isa):
    module = legalized(ROWS + LOOKUP, isa)
    again = run_pipeline(print_module(module, debuginfo=True), f"legalize-simd{{target={isa}}}")
    assert emit_cpp(again).source == emit_cpp(module).source


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_an_optimized_build_draws_no_warning(compiler, isa):
    source = emit_cpp(legalized(ROWS + LOOKUP + TEMPORARY, isa)).source
    assert_no_warnings(source, compiler, isa, "-S", "-o", "-", *["-fopenmp"] * (compiler == "g++"))
