"""Kernels fit the shared memory of each GPU, and GPUs that cannot run a program are refused by name."""

import functools
import operator
import re
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_close, run_pipeline
from support.dot_programs import contraction
from support.triton_support import compile_ahead, compile_for, emitted_for, needs_gpu, on_each_device, to_gpu

import tilewright
from tilewright.builder import Function, Merge
from tilewright.frontends.printer import print_module
from tilewright.program import file_of
from tilewright.runtime import gpu
from tilewright.runtime.gpu_devices import check_jax_device

SHARED_BYTES = {75: 65536, 80: 166912, 89: 101376, 90: 232448}


def concatenation(f, rows, count):
    parts = [f.tensor("f16", [rows, 128]) for _ in range(count)]

    def at(i, k, part=0):
        def here():
            return parts[part][i, k - 128 * part]

        return (
            here() if part == count - 1 else f.choose(k < 128 * (part + 1), here, lambda: at(i, k, part + 1))
        )

    return at


def product(f, rows, columns, depth, left, right):
    def total(i, j):
        return f.reduce("sum", [depth], lambda k: left(i, k).to("f32") * right(j, k).to("f32"))

    return f.compute([rows, columns], total)


def concatenated_factor(f, rows=256, columns=1024):
    left, w = concatenation(f, rows, 6), f.tensor("f16", [768, columns])
    return [product(f, rows, columns, 768, left, lambda j, k: w[k, j])]


def large_product(f, size=2048):
    a, b = (f.tensor("f16", [size, size]) for _ in range(2))
    return [product(f, size, size, size, lambda i, k: a[i, k], lambda j, k: b[k, j])]


def few_rows_times_a_concatenation(f):
    """The configuration for 16 rows takes longer steps along the sum."""
    x = f.tensor("f16", [None, 768])
    return [product(f, x.shape[0], 16, 768, lambda i, k: x[i, k], concatenation(f, 16, 6))]


def wide_transposed_epilogue(f):
    x, bias = f.tensor("f16", [2048, 64]), f.tensor("f64", [2048, 2048])
    y = product(f, 2048, 2048, 64, lambda i, k: x[i, k], lambda j, k: x[j, k])
    return [f.compute(bias.shape, lambda i, j: y[i, j].to("f64") + bias[j, i])]


def plane_times_its_transpose(f):
    x = f.tensor("f64", [512, 128, 128])
    total = f.compute([512], lambda i: f.reduce("sum", [128, 128], lambda a, b: x[i, a, b] * x[i, b, a]))
    return [f.compute(x.shape, lambda i, a, b: x[i, b, a] * total[i])]


def column_sums(f, count):
    arrays = [f.tensor("f32", [64, 2**18]) for _ in range(count)]

    def statistics(j):
        def terms(k):
            return [functools.reduce(operator.add, (x[k, j] for x in arrays))] * 2

        return f.reduce_all(Merge([f.scalar(n, "f32") for n in (0, 1)], sum_and_product), [64], terms)

    return f.compute_all([2**18], statistics)


def sum_and_product(earlier, later):
    return earlier[0] + later[0], earlier[1] * later[1]


def text_of(make, *sizes):
    f = Function()
    return print_module(f.finish(*make(f, *sizes)))


@pytest.mark.parametrize(
    ("make", "arch"),
    [
        *((concatenated_factor, arch) for arch in SHARED_BYTES),
        (few_rows_times_a_concatenation, 89),
        (wide_transposed_epilogue, 89),
        (plane_times_its_transpose, 89),
    ],
)
def test_kernels_fit_in_shared_memory(make, arch, tmp_path):
    emitted = emitted_for(text_of(make))
    shapes = [[size or 8 for size in spec.shape] for spec in emitted.entries[0].arguments]
    kernels = compile_ahead(emitted, tmp_path / "kernels.py", shapes, arch)
    assert 0 < max(kernel.metadata.shared for kernel in kernels) <= SHARED_BYTES[arch]


def test_a_named_card_with_less_shared_memory_gets_steps_that_fit(tmp_path):
    def shared_bytes(target):
        emitted = emitted_for(text_of(large_product), f"lower{{target={target}}}")
        kernels = compile_ahead(emitted, tmp_path / "kernels.py", arch=80)
        return max(kernel.metadata.shared for kernel in kernels)

    assert 0 < shared_bytes("sm_80:shared_bytes=65536") < min(65536, shared_bytes("sm_80"))


def test_column_sums_load_ahead_only_while_that_fits():
    assert "num_stages" in emitted_for(text_of(column_sums, 24)).source
    assert "num_stages" not in emitted_for(text_of(column_sums, 32)).source


@on_each_device
def test_values_of_a_concatenated_factor(device):
    rows, columns = (256, 1024) if device == "gpu" else (40, 24)
    random = np.random.default_rng(0)
    *parts, w = (random.integers(-4, 5, s).astype(np.float16) for s in [*[(rows, 128)] * 6, (768, columns)])
    call = compile_for(device, text_of(concatenated_factor, rows, columns))
    assert_close(call(*parts, w), np.concat(parts, 1).astype(np.float32) @ w.astype(np.float32))


def matmul(*types):
    return contraction("m,k;k,n;m,n", dict.fromkeys("mnk", 512), types)[0]


@needs_gpu
def test_a_schedule_by_hand_that_does_not_fit_is_an_error():
    scheduled = print_module(run_pipeline(matmul("f16", "f16", "f32"), "lower{target=cuda}"))
    program = tilewright.compile(re.sub(r"stages = \d+", "stages = 40", scheduled), "cuda")
    with pytest.raises(tilewright.Error, match=r"needs more shared memory than NVIDIA .* has"):
        program(*[to_gpu(np.zeros((512, 512), np.float16))] * 2)


@pytest.mark.parametrize(
    ("capability", "types", "message"),
    [
        ((7, 0), ("f32",) * 3, r"needs sm_75 \(Turing\) or newer, and Some Card is sm_70"),
        (
            (7, 5),
            ("i8", "i8", "i32"),
            r":\d+:\d+: error: .* of i8 need sm_80 or newer, and Some Card is sm_75",
        ),
    ],
)
def test_an_old_card_is_refused_by_name(capability, types, message, monkeypatch):
    torch = pytest.importorskip("torch")
    answers = {"is_available": True, "current_device": 0}
    answers |= {"get_device_capability": capability, "get_device_name": "Some Card"}
    for query, answer in answers.items():
        monkeypatch.setattr(torch.cuda, query, lambda *_, answer=answer: answer)
    emitted = emitted_for(matmul(*types))
    executable = gpu.load(emitted, emitted.entries[0], file_of(emitted), False, "trap")
    with pytest.raises(tilewright.Error, match=message):
        executable.bind(None, [SimpleNamespace(device=torch.device("cuda", 0))] * 2)
    with pytest.raises(tilewright.Error, match=message):
        check_jax_device(emitted, jax_device("cuda 12080", "{}.{}".format(*capability)))
    check_jax_device(emitted, jax_device("cuda 12080", "8.0"))


def jax_device(platform, capability):
    client = SimpleNamespace(platform_version=platform)
    return SimpleNamespace(client=client, compute_capability=capability, device_kind="Some Card")


def test_rocm_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("torch").version, "hip", "6.4")
    with pytest.raises(tilewright.Error, match="does not support ROCm"):
        tilewright.compile(matmul("f32", "f32", "f32"), "cuda")
    with pytest.raises(tilewright.Error, match="does not support ROCm"):
        check_jax_device(emitted_for(matmul("f32", "f32", "f32")), jax_device("rocm 60400", "gfx942"))
