"""The builder API: what it builds has the right values, and a mistake is reported at the caller's line."""

import inspect
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close

import tilewright
from tilewright import ir
from tilewright.builder import Function, Merge, Update, apply, where

TARGETS = pytest.mark.parametrize("target", ["interpreter", "cpu", "cuda"])
RNG = np.random.default_rng(0)


def run(module, target, *arguments):
    if target == "cuda":
        pytest.importorskip("triton")
    assert ir.to_text(ir.parse(ir.to_text(module))) == ir.to_text(module)
    return tilewright.compile(module, target, emulate=target == "cuda")(*arguments)


def softmax():
    f = Function("softmax")
    x = f.tensor("f32", [None, None])
    rows, n = x.shape
    peak = f.compute([rows], lambda i: f.reduce("max", [n], lambda k: x[i, k]))
    e = f.compute(x.shape, lambda i, j: apply("exp", x[i, j] - peak[i]))
    total = f.compute([rows], lambda i: f.reduce("sum", [n], lambda k: e[i, k]))
    return f.finish(f.compute(x.shape, lambda i, j: e[i, j] / total[i]))


@TARGETS
def test_softmax(target):
    x = RNG.standard_normal((3, 37), np.float32)
    assert_close(run(softmax(), target, x), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


def test_softmax_becomes_one_kernel():
    module = softmax()
    ir.PassManager("fuse").run(module)
    assert ir.to_text(module).count("tix.kernel") == 1


@TARGETS
def test_a_position_can_be_checked_against_a_slice(target):
    f = Function()
    table, ids = f.tensor("f32", [8]), f.tensor("i32", [2])
    module = f.finish(f.compute([2], lambda i: table[f.checked(ids[i], 3) + 2]))
    values = RNG.random(8, np.float32)
    assert_close(run(module, target, values, np.int32([2, 0])), values[[4, 2]])
    for bad in (-1, 3):
        with pytest.raises(tilewright.Error, match="index out of range for size 3"):
            run(module, target, values, np.int32([0, bad]))


@TARGETS
def test_a_gather_is_checked_at_the_line_that_reads(target):
    f = Function()
    table, ids = f.tensor("f32", [None, 4]), f.tensor("i32", [None])
    line = inspect.currentframe().f_lineno + 1
    module = f.finish(f.compute([ids.shape[0], 4], lambda i, j: table[ids[i], j]))
    rows = RNG.random((5, 4), np.float32)
    assert_close(run(module, target, rows, np.int32([4, 0, 4])), rows[[4, 0, 4]])
    with pytest.raises(tilewright.Error, match=rf"test_builder\.py:{line}:1: error: index out of range"):
        run(module, target, rows, np.int32([0, 5]))


@TARGETS
def test_guards_scans_scatters_and_merges(target):
    f = Function()
    x = f.tensor("f64", [None])
    (n,) = x.shape
    bins, shift = f.tensor("i64", [n]), f.integer(least=None)
    weights = f.constant(np.float64([0.5, 2.0]))

    def shifted(i):
        return f.choose(
            (i + shift >= 0) & (i + shift < n), lambda: x[i + shift] * weights[i % 2], lambda: -1.0
        )

    recurrence = Merge([1.0, 0.0], lambda a, b: [a[0] * b[0], a[1] * b[0] + b[1]])
    span = Merge(
        [np.inf, -np.inf], lambda a, b: [apply("minimumf", a[0], b[0]), apply("maximumf", a[1], b[1])]
    )
    zeros = f.compute([3], lambda _: f.scalar(0, "f64"))
    module = f.finish(
        f.compute([n], shifted),
        f.scan_all(recurrence, [n], 0, lambda i: [f.scalar(0.5, "f64"), x[i]])[1],
        f.scatter(zeros, [n], lambda i: Update([bins[i]], x[i], when=bins[i] >= 0), "sum"),
        f.compute([], lambda: f.arg_reduce("max", n, lambda k: x[k])[1]),
        *f.compute_all([], lambda: f.reduce_all(span, [n], lambda k: [x[k], x[k]])),
        x,
    )
    data = np.float64([1, 7, 7, -2, 4])
    expected = (
        np.float64([-1, -1, 0.5, 14, 3.5]), np.float64([1, 7.5, 10.75, 3.375, 5.6875]), np.float64([5, 0, 5]),
        np.int64(1), np.float64(-2), np.float64(7), data,
    )  # fmt: skip
    assert_close(run(module, target, data, np.int64([0, 2, -1, 2, 0]), -2), expected)
    with pytest.raises(tilewright.Error, match="argument 1 has the wrong size along axis 0"):
        run(module, target, data, np.int64([0]), 0)


def test_integers_divide_and_convert_as_in_python():
    f = Function()
    a, b = f.tensor("i8", [4]), f.tensor("i8", [4])

    def results(i):
        return [
            a[i] // b[i],
            a[i] % b[i],
            a[i].to("f32", unsigned=True),
            where(~(a[i] < 0), abs(b[i]), -a[i]),
        ]

    x, y = np.int8([7, -7, 7, -7]), np.int8([2, 2, -2, -2])
    expected = x // y, x % y, x.view(np.uint8).astype(np.float32), np.int8([2, 7, 2, 7])
    assert_close(run(f.finish(*f.compute_all([4], results)), "cpu", x, y), expected)


def escaped(f, x):
    kept = []
    f.compute([4], lambda i: kept.append(x[i]) or x[i])
    return kept[0]


def left_in_a_loop(f, x):
    kept = []
    f.loop(2, [x], lambda step, t: kept.append(f.compute([step + 1], lambda i: t[0])) or [t])
    return kept[0]


def left_in_a_branch(f, x):
    kept, condition = [], f.compute([], lambda: x[0] > 0)
    f.branch(condition, lambda: kept.append(f.compute([4], lambda i: -x[i])) or kept, lambda: [x])
    return kept[0]


MISTAKES = {
    "expected 1 indices, found 2": lambda f, x: f.compute([4], lambda i: x[i, i]),
    r"expected f32, found index: convert it with \.to": lambda f, x: f.compute([4], lambda i: x[i] + i),
    "expected index, found f32": lambda f, x: f.compute([4], lambda i: x[x[i]]),
    "no truth value": lambda f, x: f.compute([4], lambda i: x[i] if x[i] > 0 else -x[i]),
    "reading a tensor needs a kernel": lambda f, x: x[0],
    "cannot be used inside a kernel": lambda f, x: f.compute([4], lambda i: f.compute([], lambda: x[i])),
    "expected the body to give a Scalar, found 1.0": lambda f, x: f.compute([4], lambda i: 1.0),
    "unknown function 'expo'": lambda f, x: f.compute([4], lambda i: apply("expo", x[i])),
    r"'exp' does not take \(f32, f32\)": lambda f, x: f.compute([4], lambda i: apply("exp", x[i], x[i])),
    "// is not defined for f32": lambda f, x: f.compute([4], lambda i: x[i] // 2),
    "cannot merge f32 by 'mean'": lambda f, x: f.compute([], lambda: f.reduce("mean", [4], lambda k: x[k])),
    "unknown dtype 'float'": lambda f, x: f.tensor("float", [4]),
    "used outside the body": lambda f, x: (lambda v: f.compute([4], lambda i: v + 1))(escaped(f, x)),
    "outside the body or": lambda f, x: (lambda t: f.compute([4], lambda i: t[i]))(left_in_a_branch(f, x)),
    "value is used outside": lambda f, x: f.finish(left_in_a_loop(f, x)),
    "the function that made it": lambda f, x: f.compute(left_in_a_loop(f, x).shape, lambda i: x[0]),
    "expected an integer, found 4.0": lambda f, x: f.tensor("f32", [4.0]),
    "expected an integer, found 2.0": lambda f, x: f.tensor("f32", [4], [2.0]),
    "expected a Tensor of this function": lambda f, x: f.finish(Function().tensor("f32", [4])),
    r"more than 2\^47 elements": lambda f, x: f.compute([2**30, 2**30], lambda i, j: x[0]),
    "expected index, found i32": lambda f, x: f.tensor("f32", [f.scalar(1, "i32")]),
    "expected results": lambda f, x: f.loop(2, [x], lambda _, t: f.library("r", [t], [t], own=softmax())),
    "finish cannot be used inside a loop": lambda f, x: f.loop(2, [x], lambda _, t: f.finish(t)),
}  # fmt: skip


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_points_at_its_line_and_leaves_the_function_usable(message):
    f = Function()
    x = f.tensor("f32", [4])
    with pytest.raises(tilewright.Error, match=message) as caught:
        MISTAKES[message](f, x)
    assert caught.value.location[:2] == (__file__, MISTAKES[message].__code__.co_firstlineno)
    data = np.arange(4, dtype=np.float32)
    assert_close(run(f.finish(f.compute([4], lambda i: x[i] * 2)), "interpreter", data), data * 2)


MISTAKES_IN_KERNELS = {
    "expected f32, found index": lambda f, x, i: f.choose(x[i] > 0, lambda: x[i], lambda: i),
    "merge to give 1": lambda f, x, i: f.reduce_all(Merge([0], lambda a, b: []), [4], lambda k: [x[k]]),
    "cannot merge f32 by 'mean'": lambda f, x, i: f.reduce("mean", [4], lambda k: x[k]),
    "expected Scalars to start from": lambda f, x, i: f.fold(4, [0.0], lambda k, total: [total + x[k]]),
}


@pytest.mark.parametrize("message", MISTAKES_IN_KERNELS)
def test_a_kernel_goes_on_after_a_mistake_in_its_body(message):
    f = Function()
    x = f.tensor("f32", [4])

    def body(i):
        with pytest.raises(tilewright.Error, match=message):
            MISTAKES_IN_KERNELS[message](f, x, i)
        return x[i] * 2

    module, data = f.finish(f.compute([4], body)), np.arange(4, dtype=np.float32)
    assert not re.search(r"scf\.|tix\.(for|reduce)", ir.to_text(module))
    assert_close(run(module, "interpreter", data), data * 2)


def test_numpy_integers_count_as_ints():
    def text(n):
        f = Function()
        x, y = f.tensor("i32", [n(4)], donated=n(0)), f.tensor("i32", [n(4), None], [None, n(1)])
        sums = f.compute([n(4)], lambda i: f.reduce("sum", [n(2)], lambda k: y[i, k + n(1)] * n(3) + x[n(0)]))
        scanned = f.scan("sum", [f.integer(n(1))], n(0), lambda i: i + f.scalar(n(2), "index"))
        looped = f.loop(n(2), [sums], lambda _, t: f.sort([t], n(0), lambda a, b: a[0] < b[0], n(4)))
        return ir.to_text(f.finish(*looped, scanned))

    assert text(np.int64) == text(np.uint8) == text(int)


def test_a_size_that_no_step_changes_may_leave_its_loop():
    f, kept = Function(), []
    x = f.tensor("f32", [None])
    f.loop(2, [x], lambda _, t: kept.append(t) or [t])
    module = f.finish(f.compute(kept[0].shape, lambda i: x[i] * 2))
    assert run(module, "interpreter", np.float32([1, 2])).tolist() == [2, 4]


def test_a_program_tells_a_tensor_of_the_builder_from_one_of_torch():
    with pytest.raises(tilewright.Error, match=r"a torch tensor, found tilewright\.\S*builder\S*\.Tensor"):
        run(softmax(), "interpreter", Function().tensor("f32", [2, 2]))


def test_a_scatter_merges_python_numbers():
    f = Function()
    bins, zeros = f.tensor("i32", [5]), f.compute([3], lambda _: f.scalar(0, "i32"))
    module = f.finish(f.scatter(zeros, [5], lambda i: Update([bins[i]], 1), "sum"))
    assert run(module, "interpreter", np.int32([2, 0, 2, 2, 0])).tolist() == [2, 0, 3]


def test_threads_build_and_compile_at_once():
    def scaled(factor):
        f = Function()
        x = f.tensor("f32", [None])
        return tilewright.compile(f.finish(f.compute(x.shape, lambda i: x[i] * factor)))(
            np.ones(9, np.float32)
        )

    with ThreadPoolExecutor(6) as pool:
        assert [result[8] for result in pool.map(scaled, range(2, 8))] == [2, 3, 4, 5, 6, 7]


@TARGETS
def test_sort_and_fold(target):
    f = Function()
    x = f.tensor("i32", [2, None])
    places = f.compute(x.shape, lambda i, j: j.to("i32"))
    _, order = f.sort([x, places], 1, lambda a, b: a[0] > b[0], count=3)
    digits = f.compute([2], lambda i: f.fold(3, [f.scalar(0, "i32")], lambda k, n: [n * 10 + order[i, k]])[0])
    program = tilewright.compile(f.finish(digits), target, emulate=True)
    assert program(np.int32([[1, 5, 1, 5, 3], [0, 0, 0, 0, 9]])).tolist() == [134, 401]


@TARGETS
def test_loops_and_branches(target):
    f = Function()
    start = f.tensor("i32", [])

    def next_of(n):
        return f.branch(
            f.compute([], lambda: n[()] % 2 == 0),
            lambda: [f.compute([], lambda: n[()] // 2)],
            lambda: [f.compute([], lambda: n[()] * 3 + 1)],
        )

    (third,) = f.loop(3, [start], lambda step, n: next_of(n))
    (small,) = f.loop_while(lambda n: f.compute([], lambda: n[()] > 5), [start], next_of)
    program = tilewright.compile(f.finish(third, small), target, emulate=True)
    assert tuple(map(int, program(7))) == (34, 5)
