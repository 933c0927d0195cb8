"""Ctrl-C and fork, in real processes."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from tilewright.runtime.toolchain import find_compiler

# It takes as long as `n` says, and its threads share the elements.
STEPS = """func.func @main(%x: tensor<65536xi32>, %n: index) -> tensor<65536xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = linalg.map ins(%x : tensor<65536xi32>) outs(%x : tensor<65536xi32>) (%v: i32, %unused: i32) {
    %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %v) -> (i32) {
      %square = arith.muli %a, %a : i32
      %next = arith.addi %square, %v : i32
      scf.yield %next : i32
    }
    linalg.yield %r : i32
  }
  return %y : tensor<65536xi32>
}"""
PRELUDE = """import os, pathlib, signal, sys, threading, numpy as np, tilewright
signal.signal(signal.SIGINT, signal.default_int_handler)
def compiled(): return tilewright.compile(pathlib.Path("steps.mlir"), "scalar")
x = np.ones(65536, np.int32)
"""
COMMAND = """from tilewright.tools.cli import main
sys.exit(main("run steps.mlir --target scalar --inputs in.npz -o out.npz".split()))"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    (tmp_path / "steps.mlir").write_text(STEPS)
    (tmp_path / "out.npz").write_text("earlier results")


@pytest.fixture
def start():
    """Starts a script in a process group of its own, as a shell does."""
    processes = []

    def start_(script):
        pipe, command = subprocess.PIPE, [sys.executable, "-c", PRELUDE + script]
        processes.append(subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, process_group=0))
        return processes[-1]

    yield start_
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


def interrupt_when(process, condition):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGINT)
    output, errors = process.communicate(timeout=600)
    return process.returncode, output, errors


def test_ctrl_c_while_the_compiler_runs(start, tmp_path, monkeypatch):
    compiler, scratch = tmp_path / "c++", tmp_path / "scratch"
    compiler.write_text(
        f'#!/bin/sh\n[ -e resume ] && exec {find_compiler()} "$@"\n: > started\nexec sleep 999\n'
    )
    compiler.chmod(0o755)
    scratch.mkdir()
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("TMPDIR", str(scratch))
    np.savez("in.npz", arg0=np.ones(65536, np.int32), arg1=2)
    assert interrupt_when(start(COMMAND), (tmp_path / "started").exists) == (130, "", "")
    assert (tmp_path / "out.npz").read_text() == "earlier results" and not list(scratch.iterdir())
    (tmp_path / "resume").touch()
    assert start(COMMAND).wait() == 0
    assert (np.load("out.npz")["res0"] == 5).all()


def test_ctrl_c_in_a_pass_leaves_the_process_usable(start):
    script = """from tilewright.passes.common.fuse import Fuse
pathlib.Path("steps.mlir").write_text(pathlib.Path("steps.mlir").read_text() + "// not yet in the cache")
apply, Fuse.apply = Fuse.apply, lambda *_: signal.raise_signal(signal.SIGINT)
from tilewright.tools.opt_tool import main
print(main(["steps.mlir", "--pass-pipeline=lower", "-o", "out.npz"]), open("out.npz").read())
try: compiled()
except KeyboardInterrupt: Fuse.apply = apply
thread = threading.Thread(target=lambda: print(compiled()(x, 2)[0]))
thread.start(), thread.join()"""
    assert start(script).communicate() == ("130 earlier results\n5\n", "")


def has_workers(process):
    """OpenMP starts its second thread in the first kernel."""
    before = int(process.stdout.readline())
    return lambda: len(os.listdir(f"/proc/{process.pid}/task")) > before


COUNT_THREADS = """program = compiled()
print(len(os.listdir("/proc/self/task")), flush=True)
"""
needs_proc = pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs /proc to count threads")


@needs_proc
def test_ctrl_c_stops_the_command_in_an_endless_kernel(start, tmp_path):
    np.savez("in.npz", arg0=np.ones(65536, np.int32), arg1=2**46)
    process = start(COUNT_THREADS + COMMAND)
    assert interrupt_when(process, has_workers(process)) == (-signal.SIGINT, "", "")
    assert (tmp_path / "out.npz").read_text() == "earlier results"


@needs_proc
def test_ctrl_c_in_a_call_leaves_the_program_usable(start):
    process = start(f"""{COUNT_THREADS}try:
    while True: program(x, 100)
except KeyboardInterrupt:
    print(program(x, 2)[0])""")
    assert interrupt_when(process, has_workers(process)) == (0, "5\n", "")


def test_forked_workers_call_and_compile_after_their_parent_has(start):
    script = """import multiprocessing
program = compiled()
def work(n): return int(program(x, n)[0]), int(compiled()(x, n)[-1])
print(work(0))
with multiprocessing.get_context("fork").Pool(2) as pool: print(pool.map(work, [1, 2, 3]))
print(work(1))"""
    output, errors = start(script).communicate(timeout=600)
    assert output == "(1, 1)\n[(2, 2), (5, 5), (26, 26)]\n(2, 2)\n", errors


# `stall` stops the compiling thread at some step, until the child has ended.
FORK_DURING_COMPILE = """import time, warnings
parent, stalled, go_on = os.getpid(), threading.Event(), threading.Event()
def stall(seconds=None):
    if os.getpid() == parent and not stalled.is_set(): stalled.set(), go_on.wait(seconds)
def stalling(function): return lambda *a, **k: (stall(), function(*a, **k))[1]
def work(): return compiled()(x, 2)[0]
pathlib.Path("steps.mlir").write_text(pathlib.Path("steps.mlir").read_text() + "// " + os.getcwd())
{setup}
thread = threading.Thread(target=lambda: print("parent", work()))
thread.start(), stalled.wait()
if os.fork() == 0:
    signal.alarm(300)
    print("child", work(), flush=True)
    warnings.warn("still heard")
    os._exit(0)
os.wait(), go_on.set(), thread.join()"""
STALLS = {
    "pass": "from tilewright.passes.common.fuse import Fuse; Fuse.apply = stalling(Fuse.apply)",
    # The fork has to wait for this one, so it ends by itself.
    "import": """from importlib.machinery import SourceFileLoader
def exec_module(self, module, real=SourceFileLoader.exec_module):
    if module.__name__ == "tilewright.driver.compiler": stall(1)
    real(self, module)
SourceFileLoader.exec_module = exec_module""",
    "variant": """program, x = compiled(), np.ones(131072, np.int32)[::2]
def work(): return program(x, 2)[0]
tilewright.program.translate = stalling(tilewright.program.translate)""",
    "search": """from tilewright.tuning.search import Search
Search.run = stalling(lambda *_: [])
def compiled(): return tilewright.compile(pathlib.Path("steps.mlir"), "scalar", tuning="record", tune=1)""",
}


@pytest.mark.parametrize("step", STALLS)
def test_a_child_that_is_forked_while_another_thread_compiles(start, step):
    output, errors = start(FORK_DURING_COMPILE.format(setup=STALLS[step])).communicate(timeout=600)
    assert sorted(output.splitlines()) == ["child 5", "parent 5"] and "still heard" in errors, errors


def test_a_child_does_not_keep_the_file_lock_of_a_parent_that_has_ended(start):
    script = """from tilewright.runtime import cache
held = threading.Event()
def hold():
    with cache.exclusively("forked"): held.set(), threading.Event().wait()
threading.Thread(target=hold).start(), held.wait()
if os.fork() == 0:
    signal.alarm(300)
    with cache.exclusively("forked"): print("taken", flush=True)
os._exit(0)"""
    assert start(script).communicate(timeout=600)[0] == "taken\n"


@needs_proc
def test_the_number_of_threads_of_torch_reaches_other_threads(start, monkeypatch):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    script = """import torch
from tilewright.runtime import fast_calls
torch.set_num_threads(4)
def count_workers(program):
    before = set(os.listdir("/proc/self/task"))
    program(x, 100)
    print(len(set(os.listdir("/proc/self/task")) - before))
for _ in "with the extension", "without":
    thread = threading.Thread(target=count_workers, args=[compiled()])
    thread.start(), thread.join()
    fast_calls.load = lambda: None"""
    output, errors = start(script).communicate(timeout=600)
    assert output == "3\n3\n", errors
