"""Kernels in which one op relies on an earlier one through memory or an assert, and not through a value."""

from pathlib import Path

import numpy as np
import pytest
from support import assert_close, run_pipeline

import tilewright
from tilewright.dialects.common.buffers import shape_of
from tilewright.reference.interpreter import interpret

LIT = Path(__file__).parents[1] / "lit" / "passes" / "common"
LONG = 2**18
"""A row that `split-reductions` cuts."""
ASSERT = """
    %ok = arith.cmpi ult, %at, %n : index
    cf.assert %ok, "no such column"
"""


def kernel(body, length=8, destination="%e"):
    return f"""func.func @main(%x: ROW, %at: index) -> ROW {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.constant {length} : index
      %zero = arith.constant 0.0 : f32
      %e = tix.empty() : ROW
      %r = tix.kernel (%i < %c1) outs(%o = {destination} : ROW) {{ {body} }}
      return %r : ROW
    }}""".replace("ROW", f"tensor<1x{length}xf32>").replace("OWN", f"memref<{length}xf32>")


def total(column):
    return f"""
        %s = tix.reduce (%k < %n) identity(%zero : f32) {{
          %t = tix.load %x[%i, {column}] : ROW
          tix.yield %t : f32
        }} merge (%a, %b) {{
          %m = arith.addf %a, %b : f32
          tix.yield %m : f32
        }}
    """


def fill(value, count="%n"):
    return f" tix.for (%j < {count}) {{ tix.store {value}, %o[%i, %j] : ROW }} "


def weighted_chunks(name, weight):
    """The first lit case of a pass, with the terms of its second kernel multiplied by `%w`."""
    text = (LIT / f"{name}.mlir").read_text()
    text = text[text.index("func.func") : text.index("\n}") + 2]
    text = text.replace("%y: tensor<512x256xf32>", "%at: index")
    head, kernel_op, body = text.rpartition("tix.kernel")
    body = body.replace("%total = tix.reduce", f"{weight} %total = tix.reduce")
    load = "tix.load %x[%i, %j] : tensor<512x256xf32>"
    return head + kernel_op + body.replace(f"%v = {load}", f"%u = {load} %v = arith.mulf %u, %w : f32")


REVERSE = """
    %own = tix.alloc() : OWN
    tix.for (%j < %n) {
      %t = tix.load %x[%i, %j] : ROW
      tix.store %t, %own[%j] : OWN
    }
    tix.for (%j < %n) {
      %after = arith.subi %n, %j : index
      %from = arith.subi %after, %c1 : index
      %t = tix.load %own[%from] : OWN
      tix.store %t, %o[%i, %j] : ROW
    }
"""
STORE_BETWEEN = total("%k") + "tix.store %s, %o[%i, %c0] : ROW" + fill("%zero")
DOUBLE_FIRST = "%v = tix.load %o[%i, %c0] : ROW %d = arith.addf %v, %v : f32" + fill("%d")
HELD_WEIGHT = """
    %own = tix.alloc() : memref<f32>
    %first = tix.load %x[%start, %j] : tensor<512x256xf32>
    tix.store %first, %own[] : memref<f32>
    %w = tix.load %own[] : memref<f32>
"""
GUARDED_WEIGHT = ASSERT + "%w = tix.load %x[%start, %at] : tensor<512x256xf32>"
GUARDED_FILL = ASSERT + "%v = tix.load %x[%i, %at] : ROW" + fill("%v")
CHECK_BESIDE_EMPTY_LOOP = """
    %p = tix.check %at < %n, "no such column"
    %v = tix.load %x[%i, %p] : ROW
""" + fill("%v", count="%c0")


def run(source, pipeline, at):
    module = run_pipeline(source, pipeline)
    shape = shape_of(module.ops.first.args[0].type)
    return interpret(module, [np.random.default_rng(0).integers(1, 9, shape).astype("f4"), np.array(at)])


@pytest.mark.parametrize(
    ("pipeline", "source"),
    [
        pytest.param("merge-loops", kernel(STORE_BETWEEN), id="merge-past-store"),
        pytest.param("merge-loops", kernel(REVERSE), id="merge-own-buffer"),
        pytest.param("split-reductions", kernel(REVERSE, LONG), id="split-own-buffer"),
        pytest.param("collapse-axes", kernel(DOUBLE_FIRST, destination="%x"), id="collapse-read-of-out"),
        pytest.param("share-moments", weighted_chunks("share-moments", HELD_WEIGHT), id="moments"),
        pytest.param("share-rows", weighted_chunks("share-rows", HELD_WEIGHT), id="rows"),
    ],
)
def test_accesses_to_one_buffer_keep_their_order(pipeline, source):
    assert_close(run(source, pipeline, 0), run(source, "", 0), 1e-5)


@pytest.mark.parametrize(
    ("pipeline", "source"),
    [
        pytest.param("merge-loops", kernel(total("%k") + GUARDED_FILL), id="merge"),
        pytest.param("split-reductions", kernel(ASSERT + total("%at") + fill("%s"), LONG), id="split"),
        pytest.param("collapse-axes", kernel(CHECK_BESIDE_EMPTY_LOOP, destination="%x"), id="collapse"),
        pytest.param("share-moments", weighted_chunks("share-moments", GUARDED_WEIGHT), id="moments"),
        pytest.param("share-rows", weighted_chunks("share-rows", GUARDED_WEIGHT), id="rows"),
    ],
)
def test_a_bad_index_meets_its_check_first(pipeline, source):
    with pytest.raises(tilewright.Error, match="no such column"):
        run(source, pipeline, 10**9)
