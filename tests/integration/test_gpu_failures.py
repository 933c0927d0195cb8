"""A check that fails in a GPU kernel is never lost. A trap ends a CUDA context, so it gets a process."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
from support import assert_close, run_pipeline
from support.tile_programs import normal
from support.triton_support import compile_ahead, compile_for, emitted_for, needs_gpu, on_each_device, to_gpu

import tilewright
from tilewright.builder import Function
from tilewright.frontends.printer import print_module
from tilewright.reference.interpreter import interpret
from tilewright.tools import cli

LOOKUP = """\
func.func @main(%table: tensor<3xf32>, %ids: tensor<500xi64>) -> tensor<500xf32> {
  %c3 = arith.constant 3 : index
  %c500 = arith.constant 500 : index
  %e = tix.empty() : tensor<500xf32>
  %r = tix.kernel (%i < %c500) outs(%out = %e : tensor<500xf32>) {
    %id = tix.load %ids[%i] : tensor<500xi64>
    %position = arith.index_cast %id : i64 to index
    %row = tix.check %position < %c3, "no such row"
    %v = tix.load %table[%row] : tensor<3xf32>
    tix.store %v, %out[%i] : tensor<500xf32>
  }
  return %r : tensor<500xf32>
}"""
LOCATED = "lookup.mlir:8:5: error: no such row"
PRELUDE = """
import pathlib, torch, tilewright
table, good = torch.ones(3, device="cuda"), torch.zeros(500, dtype=torch.int64, device="cuda")
bad = good.clone()
bad[321] = 3
"""
PROGRAM = 'f = tilewright.compile(pathlib.Path("lookup.mlir"), "cuda")\n'
BACKEND = """from tilewright.pytorch import backend
f = torch.compile(lambda table, ids: table[ids], backend=backend, options={})
"""
READ = 'print(f(table, good).sum().item(), flush=True)\nprint("read", f(table, bad).cpu())'
REPLAY = """
f(table, good)
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    result = f(table, good)
graph.replay()
print(result.sum().item(), flush=True)
good.copy_(bad), graph.replay()
print("read", result.cpu())
"""
EXPORTED = "from kernels import tw_kernels\nf = lambda *arguments: tw_kernels(*arguments)[0]\n"


@pytest.fixture
def run_script(tmp_path):
    (source := tmp_path / "lookup.mlir").write_text(LOOKUP)
    assert cli.main(["export", str(source), "--target", "cuda", "-o", str(tmp_path / "kernels.py")]) == 0

    def run(script):
        (tmp_path / "script.py").write_text(script)
        return subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)

    return run


@needs_gpu
@pytest.mark.parametrize("use", [READ, REPLAY], ids=["call", "graph"])
@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (PROGRAM, LOCATED),
        (BACKEND, "script.py:7:1: error: index out of range"),
        (EXPORTED, "kernels.py: error: a kernel stopped at check 0: no such row"),
    ],
    ids=["program", "backend", "exported"],
)
def test_the_first_read_fails_and_the_check_is_named(run_script, setup, message, use):
    process = run_script(PRELUDE + setup + use)
    assert (process.returncode, process.stdout) == (1, "500.0\n") and message in process.stderr


@needs_gpu
def test_after_a_trap_each_call_raises_the_located_error(run_script):
    process = run_script(
        PRELUDE
        + PROGRAM
        + textwrap.dedent("""
        f(table, bad)
        for call in (tilewright.synchronize, lambda: f(table, good)):
            try:
                call()
            except tilewright.Error as error:
                print(error)
        """)
    )
    assert process.stdout.splitlines() == [LOCATED] * 2 and LOCATED not in process.stderr


@needs_gpu
def test_flags_leave_the_context_usable():
    import torch

    from tilewright.pytorch import backend

    table, ids = to_gpu(np.ones(3, np.float32)), to_gpu(np.arange(500) % 3)
    compiled = torch.compile(lambda table, ids: table[ids], backend=backend, options={"on_failure": "flag"})
    for f in (tilewright.compile(LOOKUP, "cuda", on_failure="flag"), compiled):
        f(table, ids + 1).cpu()
        with pytest.raises(tilewright.Error, match=r"no such row|index out of range"):
            f(table, ids)
        assert torch.equal(f(table, ids), table[ids])
        tilewright.synchronize()


@needs_gpu
def test_the_run_command_gives_a_clean_error(tmp_path, capsys):
    (source := tmp_path / "lookup.mlir").write_text(LOOKUP)
    np.savez(inputs := tmp_path / "in.npz", arg0=np.ones(3, np.float32), arg1=np.arange(500))
    assert cli.main(["run", str(source), "--target", "cuda", "--inputs", str(inputs)]) == 1
    assert LOCATED in capsys.readouterr().err
    assert to_gpu(np.ones(1)).item() == 1


def product_with_gathered_rows(size):
    f = Function()
    x, w, ids = f.tensor("f16", [size, 1000]), f.tensor("f16", [99, size]), f.tensor("i64", [1000])

    def total(i, j):
        return f.reduce("sum", [1000], lambda k: x[i, k].to("f32") * w[ids[k].to("index"), j].to("f32"))

    return print_module(f.finish(f.compute([size, size], total)))


def test_kernels_trap_by_default_and_products_stay_pipelined(tmp_path):
    emitted = emitted_for(product_with_gathered_rows(2048))
    (kernel,) = compile_ahead(emitted, tmp_path / "kernels.py")
    ptx = kernel.asm["ptx"]
    assert "cp.async.cg" in ptx and ptx.rindex("wgmma") < ptx.index("trap;")


@on_each_device
def test_a_check_in_any_step_of_a_product_counts(device):
    text, ids = product_with_gathered_rows(24), np.arange(1000) % 99
    x, w = (np.round(normal(*shape)).astype(np.float16) for shape in ((24, 1000), (99, 24)))
    lowered = run_pipeline(text, "lower{target=cuda}")
    for call in (compile_for(device, text), lambda *arguments: interpret(lowered, arguments)):
        assert_close(call(x, w, ids), x.astype(np.float32) @ w[ids].astype(np.float32))
        for position in (0, 999):
            with pytest.raises(tilewright.Error, match="out of range"):
                call(x, w, np.where(np.arange(1000) == position, 2**40, ids))


TRAPPING_DEVICE = """
import numpy as np, sys, tilewright, torch
from tilewright.emitted import Failure
from tilewright.errors import Location
from tilewright.runtime import gpu_failures

def fail(device):
    raise RuntimeError("CUDA error: unspecified launch failure")

zeros = torch.zeros
torch.zeros, torch.cuda.synchronize = lambda *sizes, pin_memory, **others: zeros(*sizes, **others), fail
failures = Failure("another", None), Failure("no such row", Location("lookup.mlir", 8, 5))
gpu_failures.Flags(failures, True, torch).tensor[1] = 1
gpu_failures.used_devices.add(0)
"""


@pytest.mark.parametrize("ending", ["fail(0)", "tilewright.synchronize()"])
def test_a_process_that_a_trap_ends_names_the_check_once(ending):
    pytest.importorskip("torch")
    process = subprocess.run([sys.executable, "-c", TRAPPING_DEVICE + ending], capture_output=True, text=True)
    assert process.returncode == 1 and process.stderr.count(LOCATED) == 1
    assert process.stderr.index("launch failure") < process.stderr.index(LOCATED)
    assert 'on_failure="flag"' in process.stderr


def test_an_unknown_setting_is_refused():
    with pytest.raises(
        tilewright.Error, match="unknown on_failure setting 'ignore': choose one of trap, flag"
    ):
        tilewright.compile(LOOKUP, "cuda", on_failure="ignore")
