"""The C++ calling convention, argument checks and layouts, on C++ written for the purpose."""

import os
import threading
import time
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from support import assert_close, load_cpp, python_output

from tilewright import Error
from tilewright.emitted import Emitted, Entry, Failure, ValueSpec
from tilewright.errors import Location
from tilewright.program import compile as compile_program
from tilewright.runtime import cpu, dispatch, fast_calls
from tilewright.runtime.cpu import CpuExecutable
from tilewright.runtime.dispatch import Dispatcher, FunctionExecutable
from tilewright.runtime.layouts import layout_name, strides_of_copy
from tilewright.runtime.toolchain import find_compiler

MATRIX = ValueSpec("f32", (None, None))
PLACE = Location("add.mlir", 3, 5)

# x + y * scale, where y has run-time strides.
ADD = Emitted(
    """#include <cstdint>
extern "C" int add_shapes(const int64_t* s, int64_t* r) {
  r[0] = s[6] == -2 ? -1 : s[6] == -3 ? int64_t{1} << 60 : s[0], r[1] = s[1];
  return s[0] == s[2] && s[1] == s[3] ? 0 : 1;
}
extern "C" int add(void* const* b, const int64_t* s) {
  if (s[6] < 1) return s[6] ? -1 : 2;
  auto x = static_cast<const float*>(b[0]), y = static_cast<const float*>(b[1]);
  for (int64_t i = 0; i < s[0]; ++i)
    for (int64_t j = 0; j < s[1]; ++j)
      static_cast<float*>(b[2])[i * s[1] + j] = x[i * s[1] + j] + y[i * s[4] + j * s[5]] * s[6];
  return 0;
}
""",
    "cpp",
    (
        Entry(
            "add", "add", (MATRIX, replace(MATRIX, strides=(None, None)), ValueSpec("index", None)), (MATRIX,)
        ),
    ),
    (Failure("sizes differ", PLACE), Failure("scale is zero", PLACE)),
    "scalar",
)

SCALARS = tuple(ValueSpec(dtype, ()) for dtype in ("f32", "i8", "i1"))
PAIR = ValueSpec("bf16", (2,))
COPY = Emitted(
    """#include <cstring>
extern "C" int copy(void* const* b, const long*) {
  const int bytes[] = {4, 4, 1, 1};
  for (int i = 0; i < 4; ++i) std::memcpy(b[4 + i], b[i], bytes[i]);
  return 0;
}
""",
    "cpp",
    (Entry("copy", "copy", (PAIR, *SCALARS), (PAIR, *SCALARS)),),
    (),
    "scalar",
)

# Counts a team of two threads, after waiting for as long as its argument holds 0.
TEAM = Emitted(
    """extern "C" int team(void* const* b, const long*) {
  while (!*static_cast<volatile int*>(b[0])) {}
  int count = 0;
#pragma omp parallel num_threads(2) reduction(+ : count)
  count += 1;
  *static_cast<int*>(b[1]) = count;
  return 0;
}
""",
    "cpp",
    (Entry("team", "team", (ValueSpec("i32", ()),), (ValueSpec("i32", ()),)),),
    (),
    "scalar",
)


@pytest.fixture(scope="module")
def add():
    return load_cpp(ADD)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


def matrix(rows=4, columns=6):
    return np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)


def misaligned(array):
    moved = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 1, np.uint8), 1)
    moved[...] = array
    return moved


def in_records(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("flag", np.int8)])
    records["value"] = array
    return records["value"]


VIEWS = {
    "dense": matrix(),
    "transposed": matrix(6, 4).T,
    "sliced": matrix(8, 12)[::2, 3:9],
    "reversed": matrix()[::-1, ::-1],
    "broadcast": np.broadcast_to(matrix(1), (4, 6)),
    "read-only": np.frombuffer(matrix().tobytes(), np.float32).reshape(4, 6),
    "misaligned": misaligned(matrix()),
    "byte-swapped": matrix().astype(np.dtype(np.float32).newbyteorder()),
    "field": in_records(matrix()),
    "one-row": matrix()[::-1][:1],
    "empty": matrix(0),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_numpy_arrays_of_any_layout(add, view):
    for scale in (2, 3, 2):
        result = add(view, view, scale)
        assert_close(result, (view * (1 + scale)).astype(np.float32))
        assert result.flags.c_contiguous and result.flags.writeable


def test_torch_tensors_of_any_layout(add, torch):
    base = torch.arange(96.0).reshape(8, 12)
    negated = torch.complex(base, base).conj().imag
    shifted = torch.frombuffer(bytearray(b"\0" + base.numpy().tobytes()), dtype=torch.float32, offset=1)
    views = [base, base.T, base[::2, 3:9], base[:1].expand(5, 12), torch.nn.Parameter(base), base[:0]]
    for view in [*views, torch.complex(base, base).imag, negated, shifted.reshape(8, 12)]:
        result = add(view, view, 2)
        assert result.is_contiguous() and torch.equal(result, view.detach() * 3)


def test_misaligned_weights_are_read_where_they_lie():
    program = compile_program("""
    func.func @main(%x: tensor<3x700xf32>, %w: tensor<700x500xf32>) -> tensor<3x500xf32> {
      %zeros = arith.constant dense<0.0> : tensor<3x500xf32>
      %y = linalg.matmul ins(%x, %w : tensor<3x700xf32>, tensor<700x500xf32>)
        outs(%zeros : tensor<3x500xf32>) -> tensor<3x500xf32>
      return %y : tensor<3x500xf32>
    }""")
    x, weights = matrix(3, 700) % 3, matrix(700, 500) % 5
    moved = misaligned(x), misaligned(weights)
    program(*moved)
    tracemalloc.start()
    result = program(*moved)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weights.nbytes / 10
    assert_close(result, x @ weights)


def test_large_results_start_on_a_cache_line(add):
    results = [add(matrix(100, 100), matrix(100, 100), 1) for _ in range(8)]
    assert {result.ctypes.data % 64 for result in results} == {0}


def test_numbers_stand_for_scalars():
    copy, pair = load_cpp(COPY), np.array([1.5, -2], ml_dtypes.bfloat16)
    for x, n, flag in [(0.1, -7, True), (2.5, 9, False), (3, np.int8(1), np.True_)]:
        assert_close(copy(pair, x, n, flag), (pair, np.float32(x), np.int8(n), np.bool_(flag)))


def test_numbers_and_bf16_beside_tensors(torch):
    pair = torch.tensor([1.5, -2], dtype=torch.bfloat16)
    results = load_cpp(COPY)(pair, 0.5, 3, True)
    assert [result.dtype for result in results] == [torch.bfloat16, torch.float32, torch.int8, torch.bool]
    assert [result.tolist() for result in results] == [[1.5, -2], 0.5, 3, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((matrix(),), "'add' takes 3 arguments, but got 1"),
        ((matrix().astype(float), matrix(), 1), "argument 0 of 'add': expected dtype float32, found float64"),
        (
            (matrix(), matrix()[0], 1),
            r"argument 1 of 'add': expected rank 2 with shape \[\?, \?\], found \[6\]",
        ),
        (([[1.0]], matrix(), 1), "expected a NumPy array or a torch tensor, found list"),
        ((matrix(), matrix(), 1.0), "argument 2 of 'add': expected an integer, found float"),
        ((matrix(), matrix(), 1 << 63), "does not fit in index"),
        ((matrix(), matrix(2), 1), r"add.mlir:3:5: error: sizes differ .*shapes \[4, 6\], \[2, 6\]"),
        ((matrix(), matrix(), 0), "add.mlir:3:5: error: scale is zero$"),
        ((matrix(), matrix(), -1), "'add' cannot allocate its temporary buffers"),
        ((matrix(), matrix(), -2), r"result 0 would have a negative size: \[-1, 6\]"),
        ((matrix(), matrix(), -3), "cannot allocate results of shape"),
    ],
)
def test_bad_calls(add, arguments, message):
    add(matrix(), matrix(), 1)
    for _ in range(2):
        with pytest.raises(Error, match=message):
            add(*arguments)


@pytest.mark.parametrize(
    ("length", "scalars", "message"),
    [
        (3, (1.0, 1, True), r"expected shape \[2\], found \[3\]"),
        (2, (1.0, 300, True), "300 does not fit in i8"),
        (2, (1.0, 1.5, True), "1.5 does not fit in i8"),
        (2, (1.0, 1, 2), "2 does not fit in i1"),
        (2, (np.float64(1), 1, True), "expected dtype float32, found float64"),
    ],
)
def test_bad_static_calls(length, scalars, message):
    with pytest.raises(Error, match=message):
        load_cpp(COPY)(np.zeros(length, ml_dtypes.bfloat16), *scalars)


def test_bad_tensors(add, torch):
    good = torch.ones(4, 6)
    for bad, message in [
        (matrix(), "argument 1 of 'add': it is a NumPy array, but argument 0 is a torch tensor"),
        (good.to("meta"), "expected a tensor on cpu, found one on meta"),
        (good.to_sparse(), "expected a dense tensor"),
        (good.half(), "expected dtype float32, found float16"),
    ]:
        with pytest.raises(Error, match=message):
            add(good, bad, 1)


def test_a_gpu_program_refuses_host_arrays(torch):
    program = Dispatcher(SimpleNamespace(entry=ADD.entries[0], device="cuda"))
    with pytest.raises(Error, match="pass torch CUDA tensors, or compile with emulate=True"):
        program(matrix(), matrix(), 1)
    with pytest.raises(Error, match="expected a tensor on cuda, found one on cpu"):
        program(torch.ones(4, 6), torch.ones(4, 6), 1)


def test_an_isa_that_the_host_lacks(monkeypatch):
    monkeypatch.setattr(cpu, "cpu_features", lambda: frozenset({"avx2", "fma", "f16c"}))
    with pytest.raises(Error, match="this CPU cannot run avx512 code, since it lacks avx512f"):
        load_cpp(replace(ADD, isa="avx512"))
    assert_close(load_cpp(replace(ADD, isa="avx512"), emulate=True)(matrix(), matrix(), 1), matrix() * 2)


def test_a_missing_symbol():
    with pytest.raises(Error, match="cannot load the compiled kernel"):
        CpuExecutable(ADD, replace(ADD.entries[0], symbol="other"))


@pytest.mark.parametrize(
    ("static", "shape", "strides", "name"),
    [
        ((4, 17), (4, 17), (17, 1), ""),
        ((17, 4), (17, 4), (1, 17), "1x17"),
        ((1, 4), (1, 4), (99, 1), ""),
        ((1, 4), (1, 4), (99, 2), "0x2"),
        ((None, 4), (3, 4), (9, 1), "dx1"),
        ((None, None), (3, 4), (0, 1), "0x1"),
        ((None, None), (1, 4), (0, 2), "dxd"),
        ((None, 4), (0, 4), (9, 2), ""),
        ((4,), (4,), None, ""),
    ],
)
def test_layout_names(static, shape, strides, name):
    assert layout_name(ValueSpec("f32", static), shape, strides) == name


def test_strides_of_copies():
    assert strides_of_copy((3, 4), (None, 1)) == (4, 1)
    assert strides_of_copy((3, 4), (1, None)) == (1, 3)
    assert strides_of_copy((3, 4), (10, 2)) == (10, 2)
    assert strides_of_copy((3, 4), (0, 1)) is None


def reports_strides(layout):
    entry = Entry("f", "f", (ValueSpec("f32", (4,), layout),), (ValueSpec("i64", ()),))
    return FunctionExecutable(entry, lambda x: [x.strides[0] // 4])


def test_variants_are_bounded_and_reused():
    asked = []

    def specialize(layouts):
        asked.append(layouts)
        return reports_strides((int(layouts[0]),))

    program, data = Dispatcher(reports_strides(None), specialize), np.zeros(64, np.float32)
    for _ in range(2):
        assert [program(data[::step][:4]) for step in range(1, 12)] == [*range(1, 10), 1, 1]
    assert asked == [(str(step),) for step in range(2, 2 + dispatch.MAX_VARIANTS)]


def test_a_layout_that_the_source_fixes():
    assert Dispatcher(reports_strides((3,)))(np.zeros(4, np.float32)) == 3
    with pytest.raises(Error, match=r"expected an aligned array with strides \[0\]"):
        Dispatcher(reports_strides((0,)))(np.zeros(4, np.float32))


def test_a_call_releases_the_gil():
    team, flag, counts = load_cpp(TEAM), np.zeros((), np.int32), []
    caller = threading.Thread(target=lambda: counts.append(team(flag)), daemon=True)
    caller.start()
    time.sleep(0.05)
    assert not counts
    flag[...] = 1
    caller.join()
    assert counts == [2]


def run_beside_team(script):
    prelude = (
        "import os, signal\nsignal.alarm(100)\n"
        "from tilewright.emitted import *\nfrom tilewright.runtime import cpu, dispatch\n"
        f"TEAM = {TEAM!r}\n"
        "def team(): return dispatch.Dispatcher(cpu.CpuExecutable(TEAM, TEAM.entries[0]))(1)\n"
    )
    return python_output("-c", prelude + script)


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs /proc to list mapped libraries")
@pytest.mark.parametrize("order", ["import torch; team()", "team(); import torch"])
def test_one_openmp_runtime_is_shared_with_torch(torch, order):
    if "clang" in str(find_compiler()):
        pytest.skip("only g++ uses the OpenMP runtime that PyTorch ships")
    script = f"""{order}
assert torch.ones(1 << 20).sum() == 1 << 20 and team() == 2
print(len({{line.split()[-1] for line in open("/proc/self/maps") if "/libgomp" in line}}))"""
    assert run_beside_team(script) == "1\n"


def test_threads_work_after_a_fork():
    script = """team()
if (child := os.fork()) == 0:
    signal.alarm(20)
    os._exit(int(team()))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), team())"""
    assert run_beside_team(script) == "2 2\n"


def test_flags_in_cxx_do_not_reach_the_launcher_of_other_processes(monkeypatch):
    plain = fast_calls._cache_name.__wrapped__()
    monkeypatch.setenv("CXX", "g++ -fsanitize=address")
    assert fast_calls._cache_name.__wrapped__() != plain
