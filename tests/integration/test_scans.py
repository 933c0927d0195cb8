"""Scans on the interpreter and on every CPU target, against NumPy and PyTorch."""

import numpy as np
import pytest
from support import assert_close, count_ops, run_pipeline
from support import scan_programs as programs
from support.each_target import compiled
from support.scan_programs import TARGETS

from tilewright.dialects import tix
from tilewright.element_types import numpy_dtype
from tilewright.reference import machine
from tilewright.reference.interpreter import interpret

LENGTHS = (0, 1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 63, 64, 65, 130)
ACCUMULATE = {
    "addf": np.add, "addi": np.add, "mulf": np.multiply, "muli": np.multiply, "ori": np.logical_or,
    "maximumf": np.maximum, "maxsi": np.maximum, "minimumf": np.minimum, "minsi": np.minimum,
}  # fmt: skip


def whole_numbers(shape, element, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(numpy_dtype(element))


def accumulated(x, combiner, axis, reverse=False):
    turn = (lambda a: np.flip(a, axis)) if reverse else (lambda a: a)
    wide = x if x.dtype.kind in "bi" else x.astype(np.float64)
    return turn(ACCUMULATE[combiner].accumulate(turn(wide), axis, wide.dtype)).astype(x.dtype)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("axis", "reverse"), [(1, False), (1, True), (0, True)])
def test_sums_of_every_length(target, axis, reverse):
    program = compiled(programs.running(("?", "?"), axis, "f32", "addf", "-0.0", reverse), target)
    for shape in [*((3, n) for n in LENGTHS), (0, 5), (40, 300), (5, 1100)]:
        x = whole_numbers(shape, "f32")
        assert_close(program(x), accumulated(x, "addf", axis, reverse))
    x = np.asfortranarray(whole_numbers((19, 21), "f32"))
    assert_close(program(x), accumulated(x, "addf", axis, reverse))


@pytest.mark.parametrize("target", ["avx2", "avx512"])
@pytest.mark.parametrize(
    ("shape", "axis", "element", "combiner", "identity"),
    [
        ((3, 131), 1, "i8", "addi", 0),
        ((2, 37, 5), 1, "i16", "maxsi", -32768),
        ((35,), 0, "i64", "muli", 1),
        ((2, 70), 1, "i1", "ori", 0),
        ((2, 1000), 1, "bf16", "addf", "-0.0"),
        ((9, 33), 0, "f16", "minimumf", "0x7C00"),
        ((3, 19), 1, "f64", "mulf", "1.0"),
        ((20, 3), 1, "i32", "addi", 0),
        ((4, 1), 1, "f32", "addf", "-0.0"),
    ],
)
def test_types_and_static_shapes(target, shape, axis, element, combiner, identity):
    x = whole_numbers(shape, element)
    x = x | 1 if combiner == "muli" else np.arange(140).reshape(shape) % 53 == 40 if element == "i1" else x
    program = compiled(programs.running(shape, axis, element, combiner, identity), target)
    assert_close(program(x), accumulated(x, combiner, axis))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("axis", [0, 1])
def test_a_linear_recurrence_keeps_its_order(target, axis):
    program = compiled(programs.recurrence(("?", "?"), axis), target)
    for shape in ((3, 5), (37, 70)):
        a, b = np.sign(whole_numbers(shape, "f32") + np.float32(0.5)), whole_numbers(shape, "f32", seed=1)
        h, rows = np.float32(0), []
        for decay, term in zip(np.moveaxis(a, axis, 0), np.moveaxis(b, axis, 0), strict=True):
            rows.append(h := decay * h + term)
        assert_close(program(a, b), np.stack(rows, axis))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("axis", [0, 1])
def test_cummax_with_indices_matches_pytorch(target, axis):
    torch = pytest.importorskip("torch")
    x = whole_numbers((21, 45), "f32") + np.arange(45, dtype=np.float32) // 9
    x[2, 20] = x[2, 30] = np.nan
    x[0, :3] = -np.inf
    expected = [result.numpy() for result in torch.cummax(torch.from_numpy(x), axis)]
    assert_close(compiled(programs.cummax_with_indices(x.shape, axis), target)(x), expected)


@pytest.mark.parametrize("target", ["scalar", "avx2"])
@pytest.mark.parametrize(("shape", "axis"), [((300_003,), 0), ((50_000, 9), 0), ((20_000, 64), 0)])
def test_long_sums_lose_no_accuracy(target, shape, axis):
    x = np.random.default_rng(0).random(shape, np.float32)
    actual = compiled(programs.running(shape, axis, "f32", "addf", "-0.0"), target)(x)
    assert_close(actual, accumulated(x, "addf", axis), rtol=3e-7)


@pytest.mark.parametrize("target", TARGETS)
def test_special_values_in_sums(target):
    x = np.full((3, 40), -0.0, np.float32)
    x[1, 5], x[2, 5], x[2, 33] = np.inf, np.inf, -np.inf
    actual = compiled(programs.running(x.shape, 1, "f32", "addf", "-0.0"), target)(x)
    with np.errstate(invalid="ignore"):
        assert_close(actual, np.cumsum(x, 1))
    assert np.signbit(actual[0]).all()


def test_the_interpreter_carries_from_piece_to_piece(monkeypatch):
    monkeypatch.setattr(machine, "MAX_LOCKSTEP_POINTS", 16)
    x = whole_numbers((3, 41), "i32")
    module = run_pipeline(programs.running(x.shape, 1, "i32", "addi", 0))
    assert_close(interpret(module, [x]), accumulated(x, "addi", 1))


@pytest.mark.parametrize(
    ("element", "combiner", "start", "options", "is_scan"),
    [
        ("f32", "addf", "0.0", {}, True),
        ("f32", "addf", "-0.0", {"pad": "0.0"}, True),
        ("f32", "addf", "2.0", {"pad": "0.5"}, True),
        ("f32", "addf", "0.0", {"pad": "0x7F800000"}, True),
        ("f16", "addf", "0.0", {"pad": "1.0"}, True),
        ("f64", "mulf", "1.0", {}, True),
        ("f32", "maximumf", "0xFF800000", {"pad": "1.0"}, True),
        ("i8", "addi", "1", {"pad": "77"}, True),
        ("i64", "minsi", "1", {}, True),
        ("i32", "addi", "0", {"short": -3, "pad": "1"}, True),
        ("i32", "addi", "0", {"short": 1}, False),
        ("i32", "muli", "1", {"pad": "3"}, False),
    ],
)
@pytest.mark.parametrize(("axis", "reverse"), [(0, False), (2, True)])
def test_form_scans_keeps_the_meaning(element, combiner, start, options, is_scan, axis, reverse):
    x = -whole_numbers((6, 2, 9), element)
    x[:, 0] = -x.dtype.type(0)
    text = programs.window(x.shape, axis, element, combiner, start, reverse=reverse, **options)
    (expected,) = interpret(run_pipeline(text), [x])
    module = run_pipeline(text, "linalg-to-tix,form-scans,widen,fuse,simplify-indices,canonicalize")
    assert (count_ops(module, tix.ScanOp), count_ops(module, tix.ReduceOp)) == (is_scan, not is_scan)
    assert interpret(module, [x])[0].tobytes() == expected.tobytes()


POOLING = """
func.func @main(%x: tensor<2x19x3x5xf32>) -> tensor<2x19x3x5xf32> {
  %lowest = arith.constant dense<0xFF800000> : tensor<2x19x3x5xf32>
  %room = arith.constant dense<0xFF800000> : tensor<2x37x3x5xf32>
  %padded = tensor.insert_slice %x into %room[0, 18, 0, 0] [2, 19, 3, 5] [1, 1, 1, 1]
    : tensor<2x19x3x5xf32> into tensor<2x37x3x5xf32>
  %window = tensor.empty() : tensor<19x1xf32>
  %y = linalg.pooling_nhwc_max {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>}
    ins(%padded, %window : tensor<2x37x3x5xf32>, tensor<19x1xf32>)
    outs(%lowest : tensor<2x19x3x5xf32>) -> tensor<2x19x3x5xf32>
  return %y : tensor<2x19x3x5xf32>
}"""


def test_a_named_pooling_op_becomes_a_scan():
    assert count_ops(run_pipeline(POOLING, "linalg-to-tix,form-scans"), tix.ScanOp) == 1
    x = whole_numbers((2, 19, 3, 5), "f32")
    assert_close(compiled(POOLING, "avx2")(x), np.maximum.accumulate(x, 1))


def chain(first, second):
    """Calls one program on the result of another, and returns both results."""
    type_ = first.split("%x: ")[1].split(")")[0]
    return f"""
    {first.replace("@main", "private @first")}
    {second.replace("@main", "private @second")}
    func.func @main(%x: {type_}) -> ({type_}, {type_}) {{
      %y = func.call @first(%x) : ({type_}) -> {type_}
      %negated = arith.negf %y : {type_}
      %z = func.call @second(%negated) : ({type_}) -> {type_}
      return %y, %z : {type_}, {type_}
    }}"""


@pytest.mark.parametrize(
    ("first", "second", "kernels"),
    [
        ((1, False), (1, False), 1),
        ((0, True), (0, True), 1),
        ((1, False), (1, True), 2),
        ((1, True), (0, True), 2),
    ],
)
def test_scans_in_one_direction_share_a_loop(first, second, kernels):
    x = whole_numbers((18, 37), "f32")
    text = chain(*(programs.window(x.shape, a, "f32", "addf", "0.0", reverse=r) for a, r in (first, second)))
    module = run_pipeline(text, "linalg-to-tix,form-scans,fuse")
    assert count_ops(module, tix.KernelOp) == count_ops(module, tix.ScanOp) == kernels
    y = accumulated(x, "addf", *first)
    assert_close(compiled(text, "avx2")(x), (y, accumulated(-y, "addf", *second)))
