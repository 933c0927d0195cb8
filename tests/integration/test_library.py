"""Library calls and calls of finished functions, from the builder to each runtime."""

import functools
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close
from support.each_target import GPU, compiled, on_each_target, skip_without_package

import tilewright
from tilewright import Error, Library, ir
from tilewright.builder import Function

RANDOM = np.random.default_rng(0)
assert_near = functools.partial(assert_close, rtol=1e-4, atol=1e-4)
on_each_runtime = pytest.mark.parametrize("target", ["cpu", "emulated", GPU])
GEMM = """#include <stdint.h>
#include <stdlib.h>
struct Owner { void* object; int (*release)(void*); };
struct Buffer { float* data; Owner* owner; };
extern "C" int routine_gemm(int, Buffer* b, const int64_t* sizes) {
  if (b[2].owner && !b[2].owner->release) {
    b[2].data = (float*)malloc(sizes[0] * 32);
    *b[2].owner = {b[2].data, [](void* memory) { return *(float*)memory = -7, free(memory), 0; }};
  }
  for (int i = 0; i < sizes[0]; ++i)
    for (int j = 0; j < 8; ++j) {
      float sum = 0;
      for (int k = 0; k < 8; ++k) sum += b[0].data[i * 8 + k] * b[1].data[k * 8 + j];
      b[2].data[i * 8 + j] = sum;
    }
  return sizes[0] == 13;
}"""


def product(rows):
    f = Function("product")
    x, w = f.tensor("f32", [rows, 8]), f.tensor("f32", [8, 8])
    return f.finish(f.compute(x.shape, lambda i, j: f.reduce("sum", [8], lambda k: x[i, k] * w[k, j])))


def centred(rows):
    f = Function("centred")
    x = f.tensor("f32", [rows, 8])
    means = f.compute([8], lambda j: f.reduce("sum", x.shape[:1], lambda i: x[i, j]) / 16)
    return f.finish(f.compute(x.shape, lambda i, j: x[i, j] - means[j]))


def layers(rows=None, has_own=True, **marks):
    f, own, between = Function(), product(rows) if has_own else None, centred(rows)
    x, w = f.tensor("f32", [rows, 8]), f.tensor("f32", [8, 8])
    for _ in range(3):
        with f.located("model.py", 7):
            (x,) = f.library("gemm", [*f.call(between, [x]), w], [("f32", x.shape)], own, **marks)
    return f.finish(x)


def expected(x, w):
    for _ in range(3):
        x = (x - x.sum(0) / 16) @ w
    return x


def inputs(rows=5):
    return RANDOM.standard_normal((rows, 8), np.float32), RANDOM.standard_normal((8, 8), np.float32) / 3


def gemm(x, w, out):
    return x @ w


@on_each_target
@pytest.mark.parametrize("rows", [5, None])
def test_without_a_library_our_own_kernels_run(target, rows):
    x, w = inputs()
    assert_near(compiled(ir.to_text(layers(rows)), target)(x, w), expected(x, w))


@on_each_runtime
@pytest.mark.parametrize("marks", [{}, {"allocates": True}, {"retains": True}], ids=str)
def test_a_library_runs_in_their_place(target, marks):
    call = compiled(layers(**marks), target, library=Library({"gemm": lambda x, w, out: 2 * (x @ w)}))
    for x, w in map(inputs, (5, 40, 0, 5)):
        assert_near(call(x, w), 8 * expected(x, w))


@pytest.mark.parametrize("marks", [{}, {"allocates": True}], ids=str)
def test_routines_in_cpp_are_preferred_and_may_fail(marks):
    program = tilewright.compile(layers(**marks), library=Library({"gemm": print}, GEMM))
    x, w = inputs()
    assert_near(program(x, w), expected(x, w))
    with pytest.raises(Error, match=r"model.py:7:1: error: the library failed in gemm"):
        program(*inputs(13))


@on_each_runtime
@pytest.mark.parametrize("allocates", [False, True])
def test_what_a_routine_retains_never_changes(target, allocates):
    kept = []

    def keeping(x, w, out):
        kept.extend((array, array * 1) for array in (x, x @ w))
        return kept[-1][0]

    call = compiled(layers(allocates=allocates, retains=True), target, library=Library({"gemm": keeping}))
    for _ in range(3):
        call(*inputs(64))
    assert len(kept) == 18 and all((array == copy).all() for array, copy in kept)


def test_python_may_retain_what_cpp_gave():
    f, kept = Function(), []
    x, w = f.tensor("f32", [None, 8]), f.tensor("f32", [8, 8])
    (y,) = f.library("gemm", [x, w], [("f32", x.shape)], allocates=True)
    f.library("keep", [y], [], retains=True)
    program = tilewright.compile(f.finish(), library=Library({"keep": kept.append}, GEMM))
    x, w = inputs()
    program(x, w)
    gc.collect()
    assert_near(kept, [x @ w])


@on_each_runtime
@pytest.mark.parametrize(
    "routine", [lambda x, w, out: x, lambda x, w, out: (x.T * 1).T], ids=["alias", "columns"]
)
def test_a_result_that_is_not_fit_to_adopt_is_copied(target, routine):
    x, w = inputs()
    call = compiled(layers(allocates=True), target, library=Library({"gemm": routine}))
    assert_near(call(x, w), expected(x, np.eye(8, dtype=np.float32)))


def test_a_routine_updates_the_callers_own_array():
    f, seen = Function(), []
    x = f.tensor("f32", [None], donated=0)
    module = f.finish(*f.library("bump", [x.shape[0] * 2], [x]))

    def bump(step, out):
        seen.append(out)
        out += step
        return out

    x = np.zeros(3, np.float32)
    assert tilewright.compile(module, library=Library({"bump": bump}))(x) is x
    assert seen[0] is x and x.tolist() == [6, 6, 6]


@on_each_runtime
@pytest.mark.parametrize(
    ("routine", "message"),
    [
        (lambda x, w, out: w, r"expected float32\[5, 8\] as result 0 of gemm, found float32\[8, 8\]"),
        (lambda x, w, out: x > 0, r"expected float32\[5, 8\] as result 0 of gemm, found bool\[5, 8\]"),
        (lambda x, w, out: [[1.0]], r"expected .*, found a list"),
        (lambda x, w, out: None, "gemm has 1 outs, but returned 0"),
    ],
)
def test_a_wrong_result_is_a_located_error(target, routine, message):
    with pytest.raises(Error, match=f"model.py:7:1: error: {message}"):
        compiled(layers(allocates=True), target, library=Library({"gemm": routine}))(*inputs())


@on_each_runtime
@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_ends_the_call_and_reaches_the_caller(target, kind):
    calls = []

    def failing(x, w, out):
        calls.append(x)
        if len(calls) == 2:
            raise kind("from the routine")
        return x @ w

    call, (x, w) = compiled(layers(allocates=True), target, library=Library({"gemm": failing})), inputs()
    with pytest.raises(kind, match="from the routine"):
        call(x, w)
    assert len(calls) == 2
    assert_near(call(x, w), expected(x, w))


@on_each_runtime
def test_a_missing_routine_is_named(target):
    with pytest.raises(Error, match=r"model.py:7:1: error: the library has no routine gemm"):
        compiled(layers(), target, library=Library({"gemv": gemm}))
    with pytest.raises(Error, match=r"model.py:7:1: error: gemm has no kernels of our own"):
        compiled(layers(has_own=False), target)


def test_what_routines_give_is_freed():
    given = []

    def noting(x, w, out):
        given.append(weakref.ref(result := x @ w))
        assert all(earlier() is None for earlier in given[:-1])
        return result

    tilewright.compile(layers(allocates=True), library=Library({"gemm": noting}))(*inputs())
    assert len(given) == 3 and all(result() is None for result in given)


def test_consume_frees_an_argument_after_its_last_use():
    arguments, alive = list(inputs()), []
    first = weakref.ref(arguments[0])
    library = Library({"gemm": lambda x, w, out: alive.append(first() is not None) or x @ w})
    program = tilewright.compile(layers(), library=library)
    result = program(*arguments)
    assert_near(program.consume(arguments), result)
    assert alive == [True] * 3 + [False] * 3 and arguments == []


def test_threads_and_nested_calls_share_a_program():
    def nested(x, w, out):
        if len(x) > 1:
            program(x[:1], w)
        return x @ w

    program = tilewright.compile(layers(allocates=True), library=Library({"gemm": nested}))
    cases = [inputs(rows) for rows in range(1, 200)]
    with ThreadPoolExecutor(4) as pool:
        assert_near(list(pool.map(lambda case: program(*case), cases)), [expected(*case) for case in cases])


def test_a_pickle_keeps_the_library():
    x, w = inputs()
    program = tilewright.compile(layers(has_own=False), library=Library(cpp=GEMM))
    assert_near(pickle.loads(pickle.dumps(program))(x, w), expected(x, w))


@pytest.mark.parametrize("target", ["avx2", "cuda"])
def test_each_pass_keeps_the_values(target):
    skip_without_package(target)
    module, (x, w) = layers(allocates=True), inputs()
    ir.PassManager(f"lower{{target={target}}}").check(module, [x, w])
    assert_near(tilewright.compile(module, "interpreter")(x, w), expected(x, w))


def test_an_exported_model_takes_no_library():
    torch = pytest.importorskip("torch")
    model = torch.export.export(torch.nn.ReLU(), (torch.ones(3),))
    with pytest.raises(Error, match="calls no routine of yours, so it takes no library"):
        tilewright.compile(model, library=Library())
