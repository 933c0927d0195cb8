"""Scatters on the interpreter and on every CPU target, against NumPy."""

import os

import numpy as np
import pytest
from support import ROOT, assert_close, python_output, run_pipeline
from support import scan_programs as programs
from support.each_target import compiled
from support.scan_programs import TARGETS

import tilewright
from tilewright.element_types import numpy_dtype
from tilewright.reference import machine
from tilewright.reference.interpreter import interpret

UFUNCS = {"addf": np.add, "addi": np.add, "mulf": np.multiply, "maximumf": np.maximum, "minsi": np.minimum}
DYNAMIC = ("?", "?")


def inputs(target, updates, axis, id_axes, element="f32"):
    random = np.random.default_rng(0)
    x, u = (random.integers(-2, 3, shape).astype(numpy_dtype(element)) for shape in (target, updates))
    return x, random.integers(0, target[axis], [updates[k] for k in id_axes]), u


def scattered(x, ids, u, axis, id_axes, combiner):
    """One update at a time, in row-major order."""
    result = x.copy()
    for at in np.ndindex(u.shape):
        place = (*at[:axis], ids[tuple(at[k] for k in id_axes)], *at[axis + 1 :])
        result[place] = UFUNCS[combiner](result[place], u[at]) if combiner else u[at]
    return result


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("combiner", ["", "addf"])
def test_rows_of_every_width(target, combiner):
    program = compiled(programs.scatter(DYNAMIC, DYNAMIC, 0, [0], combiner=combiner), target)
    for rows, width in [(0, 5), *((9, n) for n in (0, 1, 7, 8, 15, 16, 17, 33, 257, 600))]:
        x, ids, u = inputs((4, width), (rows, width), 0, [0])
        before = x.copy()
        assert_close(program(x, ids, u), scattered(x, ids, u, 0, [0], combiner))
        assert_close(x, before)


@pytest.mark.parametrize("target", ["interpreter", "avx2", "avx512"])
@pytest.mark.parametrize(
    ("into", "updates", "axis", "id_axes", "element", "combiner"),
    [
        ((5,), (70,), 0, [0], "i32", "addi"),
        ((6, 5), (6, 37), 1, [0, 1], "f32", "maximumf"),
        ((5, 19), (11, 19), 0, [0, 1], "i8", ""),
        ((2, 4, 3, 11), (2, 9, 3, 11), 1, [1], "f64", "mulf"),
        ((4, 21), (9, 21), 0, [0], "bf16", "addf"),
        ((3, 4, 18), (3, 7, 18), 1, [1, 0], "i64", "minsi"),
    ],
)
def test_shapes_types_and_combiners(target, into, updates, axis, id_axes, element, combiner):
    x, ids, u = inputs(into, updates, axis, id_axes, element)
    program = compiled(programs.scatter(into, updates, axis, id_axes, element, combiner), target)
    assert_close(program(x, ids, u), scattered(x, ids, u, axis, id_axes, combiner))


@pytest.mark.parametrize("target", TARGETS[2:])
@pytest.mark.parametrize("combiner", ["", "addf"])
def test_lanes_that_collide(target, combiner):
    program = compiled(programs.scatter(("?",), ("?",), 0, [0], "f32", combiner, "%heavy"), target)
    for length in (3, 16, 77):
        x, ids, u = inputs((3,), (length,), 0, [0])
        assert_close(program(x, ids, u), scattered(x, ids, np.tanh(u), 0, [0], combiner), 1e-5, 1e-5)


TWO_AXES_COLLIDE = """
func.func @main(%x: tensor<5xf32>, %ids: tensor<20x17xi64>, %u: tensor<20x17xf32>) -> tensor<5xf32> {
  %c5 = arith.constant 5 : index
  %c17 = arith.constant 17 : index
  %c20 = arith.constant 20 : index
  %y = tix.kernel (%i < %c17) outs(%o = %x : tensor<5xf32>) {
    tix.for (%j < %c20) {
      %id = tix.load %ids[%j, %i] : tensor<20x17xi64>
      %wide = arith.index_cast %id : i64 to index
      %at = tix.check %wide < %c5, "index out of range"
      %v = tix.load %u[%j, %i] : tensor<20x17xf32>
      tix.scatter %v, %o[%at] : tensor<5xf32>
    }
  }
  return %y : tensor<5xf32>
}"""


@pytest.mark.parametrize("target", TARGETS)
def test_the_order_is_that_of_the_loops_and_not_of_memory(target, monkeypatch):
    monkeypatch.setattr(machine, "MAX_LOCKSTEP_POINTS", 32)
    x, u = np.zeros(5, np.float32), np.arange(340, dtype=np.float32).reshape(20, 17)
    ids = np.random.default_rng(0).integers(0, 5, u.shape)
    expected = scattered(x, ids.T.ravel(), u.T.ravel(), 0, [0], "")
    assert_close(compiled(TWO_AXES_COLLIDE, target)(x, ids, u), expected)


def upstream(source, into, name):
    return f"""{name} = tensor.scatter {source} into {into}[%ids] scatter_dims([0]) unique
      : (tensor<3x19xf32>, tensor<4x19xf32>, tensor<3x1xi32>) -> tensor<4x19xf32>"""


READS_AROUND = f"""
func.func @main(%x: tensor<4x19xf32>, %ids: tensor<3x1xi32>, %u: tensor<3x19xf32>)
    -> (tensor<4x19xf32>, tensor<4x19xf32>) {{
  %old = arith.mulf %x, %x : tensor<4x19xf32>
  %negated = arith.negf %u : tensor<3x19xf32>
  {upstream("%negated", "%old", "%first")}
  %change = arith.subf %first, %old : tensor<4x19xf32>
  %own = tensor.extract_slice %first[1, 0] [3, 19] [1, 1] : tensor<4x19xf32> to tensor<3x19xf32>
  {upstream("%own", "%first", "%second")}
  {upstream("%u", "%second", "%third")}
  %sum = arith.addf %second, %third : tensor<4x19xf32>
  return %change, %sum : tensor<4x19xf32>, tensor<4x19xf32>
}}"""


@pytest.mark.parametrize("target", TARGETS)
def test_reads_see_the_version_that_they_name(target):
    (x, _, u), ids = inputs((4, 19), (3, 19), 0, [0]), np.array([2, 3, 2], np.int32)
    first = scattered(x * x, ids, -u, 0, [0], "")
    second = scattered(first, ids, first[1:], 0, [0], "")
    expected = first - x * x, second + scattered(second, ids, u, 0, [0], "")
    assert_close(compiled(READS_AROUND, target)(x, ids[:, None], u), expected)


GUARDED = """
func.func @main(%x: tensor<4x?x5xi32>, %ids: tensor<2x3x2xindex>, %u: tensor<2x3x1x?x1xi32>, %on: i1)
    -> tensor<4x?x5xi32> {
  %y = scf.if %on -> tensor<4x?x5xi32> {
    %s = tensor.scatter %u into %x[%ids] scatter_dims([0, 2]) unique
      : (tensor<2x3x1x?x1xi32>, tensor<4x?x5xi32>, tensor<2x3x2xindex>) -> tensor<4x?x5xi32>
    scf.yield %s : tensor<4x?x5xi32>
  } else {
    scf.yield %x : tensor<4x?x5xi32>
  }
  return %y : tensor<4x?x5xi32>
}"""


@pytest.mark.parametrize("target", ["interpreter", "avx2"])
def test_upstream_scatter_along_two_dimensions(target):
    x, u = np.zeros((4, 3, 5), np.int32), np.arange(18, dtype=np.int32).reshape(2, 3, 1, 3, 1)
    ids = np.stack(np.divmod(np.array([[19, 0, 7], [3, 12, 8]]), 5), -1)
    expected = x.copy()
    expected[ids[..., 0], :, ids[..., 1]] = u[:, :, 0, :, 0]
    program = compiled(GUARDED, target)
    assert_close(program(x, ids, u, np.array(True)), expected)
    assert_close(program(x, ids + 9, u, np.array(False)), x)
    with pytest.raises(tilewright.Error, match="out of range"):
        program(x, ids + 1, u, np.array(True))


@pytest.mark.parametrize("target", TARGETS)
def test_a_bad_index_raises_from_the_last_task(target):
    x, ids, u = inputs((64, 50), (64, 2000), 1, [0, 1])
    program = compiled(programs.scatter(x.shape, u.shape, 1, [0, 1], combiner="addf"), target)
    assert target == "interpreter" or "parallel(64, true" in program.source
    for bad in (-1, 50):
        ids[-1, -1] = bad
        with pytest.raises(tilewright.Error, match="index out of range"):
            program(x, ids, u)


def test_vec_code_means_the_same_on_the_interpreter():
    x, ids, u = inputs((3, 150), (9, 150), 0, [0])
    module = run_pipeline(programs.scatter(x.shape, u.shape, 0, [0], combiner="addf"), "lower{target=avx2}")
    assert_close(interpret(module, [x, ids, u]), scattered(x, ids, u, 0, [0], "addf"))


THREADED = """
import hashlib, numpy as np, support.scan_programs as programs, tilewright
random = np.random.default_rng(0)
u, ids = random.standard_normal((700, 700), np.float32), random.integers(0, 5, 700)
rows = tilewright.compile(programs.scatter((5, 700), u.shape, 0, [0], combiner="addf"))
results = [rows(u[:5], ids, u)]
results += [tilewright.compile(programs.running(u.shape, axis, "f32", "addf", "-0.0"))(u) for axis in (0, 1)]
print(hashlib.sha256(np.concatenate(results)).hexdigest())
"""


def test_sums_do_not_depend_on_the_number_of_threads():
    def digest(threads):
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        return python_output("-c", THREADED, env=environment, cwd=ROOT / "tests")

    assert digest(1) == digest(3)
