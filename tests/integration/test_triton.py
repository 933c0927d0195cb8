"""Whole programs through Triton: values, failed checks, and the emitted text."""

import math
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from support import assert_close, corpus_cases, run_pipeline
from support import tile_programs as programs
from support.tile_programs import normal
from support.triton_support import compile_ahead, compile_for, emitted_for, needs_gpu, on_each_device, to_gpu
from support.tuning_support import centered, entries_in, small_integers

import tilewright
from tilewright.builder import Function
from tilewright.frontends.printer import print_module
from tilewright.lowering.emit.triton import emit_triton
from tilewright.lowering.pipelines.lower import Lower
from tilewright.lowering.pipelines.manager import run_passes
from tilewright.reference.interpreter import interpret

GATHER = """
func.func @main(%table: tensor<?x4xf32>, %ids: tensor<5xi64>) -> tensor<5x4xf32> {
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %rows = tix.dim %table[0] : tensor<?x4xf32>
  %e = tix.empty() : tensor<5x4xf32>
  %r = tix.kernel (%i < %c5, %j < %c4) outs(%out = %e : tensor<5x4xf32>) {
    %id = tix.load %ids[%i] : tensor<5xi64>
    %position = arith.index_cast %id : i64 to index
    %row = tix.check %position < %rows, "no such row"
    %v = tix.load %table[%row, %j] : tensor<?x4xf32>
    tix.store %v, %out[%i, %j] : tensor<5x4xf32>
  }
  return %r : tensor<5x4xf32>
}"""
ASSERTED_GATHER = GATHER.replace(
    '%row = tix.check %position < %rows, "no such row"',
    '%fine = arith.cmpi ult, %position, %rows : index\ncf.assert %fine, "no such row"',
).replace("%table[%row,", "%table[%position,")
HOST_CODE = """
func.func @"été \\"quoted\\" \\\\"(%x: tensor<?xf32>, %k: index) -> tensor<?xf32> {
  %n = tix.dim %x[0] : tensor<?xf32>
  %k32 = arith.index_cast %k : index to i32
  %square = arith.muli %k32, %k32 : i32
  %scale = arith.sitofp %square : i32 to f32
  %zero = arith.constant 0.0 : f32
  %positive = arith.cmpf ogt, %scale, %zero : f32
  cf.assert %positive, "it's \\"\\"\\" not \\\\ positive\\n: é {0}"
  %error = math.erf %scale : f32
  %w = tix.constant dense<[2.0, -0.0]> : tensor<2xbf16> -> tensor<2xbf16>
  %c2 = arith.constant 2 : index
  %e = tix.empty(%n) : tensor<?xf32>
  %r = tix.kernel (%i < %n) outs(%out = %e : tensor<?xf32>) {
    %v = tix.load %x[%i] : tensor<?xf32>
    %parity = arith.remui %i, %c2 : index
    %half = tix.load %w[%parity] : tensor<2xbf16>
    %weight = arith.extf %half : bf16 to f32
    %scaled = math.fma %v, %scale, %error : f32
    %y = arith.mulf %scaled, %weight : f32
    tix.store %y, %out[%i] : tensor<?xf32>
  }
  return %r : tensor<?xf32>
}"""


@needs_gpu
@pytest.mark.parametrize("case", corpus_cases(), ids=str)
def test_corpus_on_a_gpu(case):
    case.check(compile_for("gpu", case.path, entry=case.entry))


@on_each_device
@pytest.mark.parametrize("text", [GATHER, ASSERTED_GATHER], ids=["check", "assert"])
def test_a_bad_index_raises_and_is_never_used(device, text):
    call, table = compile_for(device, text), normal(3, 4)
    for bad in (3, -1, 2**40, -(2**63)):
        with pytest.raises(tilewright.Error, match=r"<string>:1[01]:\d+: error: no such row"):
            call(table, np.array([0, 1, bad, 2, 0]))
    with pytest.raises(tilewright.Error, match="no such row"):
        call(table[:0], np.zeros(5, np.int64))
    assert_close(call(table, np.array([0, 1, 2, 2, 0])), table[[0, 1, 2, 2, 0]])


@needs_gpu
def test_launches_follow_the_stream_and_the_alignment_of_each_call():
    import torch

    program, data = tilewright.compile(programs.square(None, None), target="cuda"), to_gpu(normal(70000))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for start, columns in [(0, 64), (1, 64), (0, 63), (0, 1), (0, 64)]:
            x = data[start : start + 1000 * columns].view(1000, columns)
            assert torch.equal(program(x), x * x)


@needs_gpu
def test_offsets_beyond_32_bits():
    import torch

    x = torch.ones(2**16 + 1, 2**15, dtype=torch.bfloat16, device="cuda")
    x[-1] = 2
    for shape in (x.shape, (None, None)):
        y = tilewright.compile(programs.add_row(*shape, "bf16"), target="cuda")(x, x[0])
        assert (y[:-1] == 2).all() and (y[-1] == 3).all()


@on_each_device
@pytest.mark.parametrize("dtype", ["i8", "i16"])
@pytest.mark.parametrize("width", [16, 8192], ids=["mask of lanes", "one mask for all lanes"])
def test_negative_padding_of_narrow_integers(device, dtype, width, tmp_path):
    f = Function()
    x = f.tensor(dtype, [63, width])
    module = f.finish(
        f.compute([64, width], lambda i, j: f.choose(i < 63, lambda: x[i, j], lambda: f.scalar(-7, dtype)))
    )
    (kernel,) = compile_ahead(emitted_for(print_module(module)), tmp_path / "kernels.py")
    assert "0xfffffffffffffff9" not in kernel.asm["ptx"]
    rows = np.ones((63, width), dtype.replace("i", "int"))
    assert_close(compile_for(device, module)(rows), np.pad(rows, [(0, 1), (0, 0)], constant_values=-7))


@on_each_device
def test_approximate_erf_keeps_its_bounds(device):
    text = """
    func.func @main(%x: tensor<4096xf32>) -> tensor<4096xf32> {
      %n = arith.constant 4096 : index
      %e = tix.empty() : tensor<4096xf32>
      %r = tix.kernel (%i < %n) outs(%out = %e : tensor<4096xf32>) {
        %v = tix.load %x[%i] : tensor<4096xf32>
        %y = math.erf %v {approximate} : f32
        tix.store %y, %out[%i] : tensor<4096xf32>
      }
      return %r : tensor<4096xf32>
    }"""
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, 3e38, -1e10, 1e-30]
    x = np.array([*special, *np.geomspace(1e-4, 40, 2044), *np.linspace(-5, 0, 2044)], np.float32)
    call, expected = compile_for(device, text), np.vectorize(math.erf)(x.astype(np.float64))
    (result,) = call(x)
    assert "erf_rough" in call.source and np.signbit(result[1])
    assert_close(result.astype(np.float64), expected, atol=2e-7)
    assert_close(result.astype(np.float64), expected, rtol=3e-5)


@on_each_device
def test_host_scalars_constants_and_awkward_text(device):
    call, x = compile_for(device, HOST_CODE), normal(7)
    assert call.source.isascii()
    assert_close(call(x, 3), interpret(run_pipeline(HOST_CODE), [x, 3]), 1e-6)
    with pytest.raises(tilewright.Error) as raised:
        call(x, 2**16)
    assert raised.value.message == 'it\'s """ not \\ positive\n: é {0}'


@on_each_device
def test_empty_and_strided_arguments(device):
    call, x, row = compile_for(device, programs.add_row(None, None)), normal(40, 70), normal(140)
    cases = [(x[:0], row[:70]), (x[:, :0], row[:0]), (x.T, row[:40]), (x[::3, 1::2], row[::4])]
    for matrix, vector in [*cases, (np.broadcast_to(row, (3, 140)), row)]:
        assert_close(call(matrix, vector), matrix + vector)


def test_the_grid_has_one_dimension_and_offsets_are_wide_where_they_must_be():
    small, large = (emitted_for(programs.add_row(rows, 2**15)).source for rows in (64, 2**17))
    assert "int64" not in small
    assert "int64" in large
    assert re.search(r"kernel0\[\((\d+),\)\]", large)[1] == str(2**21 * 2)


def test_parameters_are_inputs_then_sizes_then_outputs_then_block_sizes():
    signature = re.search(r"def tw_main_kernel0\((.*?)\):", emitted_for(GATHER).source, re.S)[1]
    assert re.findall(r"(\w+)(?:: [\w.]+)?", signature) == [
        "in0",
        "in1",
        "n0",
        "out0",
        "failed",
        "trap",
        "B0",
        "B1",
    ]


@pytest.mark.parametrize(
    "text",
    [programs.softmax(300, 20001), programs.softmax(None, None), programs.column_variance(1100, 8), GATHER],
    ids=["online", "dynamic", "moments", "gather"],
)
def test_resuming_from_printed_ir_emits_the_same_text(text):
    expected, module = emitted_for(text).source, run_pipeline(text)
    for step in Lower("cuda").expand():
        run_passes(module, [step], verify_each=False)
        module = run_pipeline(print_module(module, debuginfo=True))
    assert emit_triton(module).source == expected
    assert emitted_for(print_module(module, debuginfo=True)).source == expected


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        (programs.add_row(4096, 3000, "bf16"), None),
        (programs.add_row(None, None, "bf16"), [(4096, 4096), (4096,)]),
        (programs.add_row(409701, 197, "bf16"), None),
        (programs.softmax(512, 50257), None),
        (programs.softmax(None, None), [(512, 1024)]),
        (programs.argmax(512, 50257, "bf16"), None),
        (programs.column_variance(4096, 512), None),
        (programs.rows_and_columns(4096, 1024), None),
    ],
    ids=["rows", "dynamic", "odd", "online", "dynamic softmax", "argmax", "moments", "rows and columns"],
)
def test_kernels_compile_ahead_with_16_byte_loads(text, shapes, tmp_path):
    first, *_ = compile_ahead(emitted_for(text), tmp_path / "kernels.py", shapes)
    assert re.search(r"ld\.global\S*\.v4\.b32|cp\.async\.cg\S*global.*0x10", first.asm["ptx"])


@pytest.mark.parametrize(
    "case", corpus_cases("indexing", "casts", "cat_pad_flip", "int_bool_reductions"), ids=str
)
def test_corpus_compiles_for_sm90_after_emulation(case, tmp_path):
    arguments, _ = next(case.samples())
    compile_for("emulated", case.path, entry=case.entry)(*arguments)
    kernels = compile_ahead(emitted_for(case.text), tmp_path / "kernels.py", [a.shape for a in arguments])
    assert kernels and all(kernel.asm["cubin"] for kernel in kernels)


def run_without(package, emulate):
    script = (
        f"import sys; sys.modules[{package!r}] = None; import numpy as np, tilewright\n"
        f"program = tilewright.compile({programs.square(1, 2)!r}, target='cuda', emulate={emulate})\n"
        "print(program(np.array([[2, 3]], np.float32)))"
    )
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)


def test_emulation_needs_no_torch():
    assert run_without("torch", emulate=True).stdout == "[[4. 9.]]\n"


@pytest.mark.parametrize("package", ["triton", "torch"])
def test_a_missing_package_is_named(package):
    assert f"Error: the target cuda needs {package}" in run_without(package, emulate=False).stderr


def test_a_missing_gpu_is_an_error(monkeypatch):
    torch = pytest.importorskip("torch", reason="without torch, that is the error")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(tilewright.Error, match="needs a GPU"):
        tilewright.compile(programs.square(1, 2), target="cuda")


@needs_gpu
def test_a_search_on_a_gpu_keeps_the_values(tmp_path):
    x, record = small_integers(512, 600), tmp_path / "centered.tuning"
    tuned = tilewright.compile(centered(512, 600), "cuda", tuning=record, tune=2)
    np.testing.assert_array_equal(tuned(to_gpu(x)).cpu(), x - x.sum(1, keepdims=True))
    assert "emulated" not in entries_in(record)[0]["device"]
