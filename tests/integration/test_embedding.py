"""Tilewright inside other programs: the pass manager, plugins, stock xdsl-opt and exported source."""

import os
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support import HAS_GPU, LIT, ROOT, SOFTMAX, assert_close, build_flags, corpus_cases, python_output
from xdsl.passes import ModulePass

import tilewright
from tilewright import ir
from tilewright.builder import Function
from tilewright.tools import cli, opt_tool

PLUGIN = """
from dataclasses import dataclass
from xdsl.dialects import arith
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

@irdl_op_definition
class TwiceOp(IRDLOperation):
    name = "toy.twice"
    value = operand_def()
    result = result_def()

TOY = Dialect("toy", [TwiceOp])

@dataclass(frozen=True)
class LowerToy(ModulePass):
    name = "lower-toy"
    fail: bool = False

    def apply(self, ctx, op):
        assert not self.fail, "asked to"
        for twice in [inner for inner in op.walk() if isinstance(inner, TwiceOp)]:
            Rewriter.replace_op(twice, arith.AddfOp(twice.value, twice.value))
"""
TOY = """
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = "toy.twice"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}"""


def doubles(text):
    assert_close(tilewright.compile(text)(np.float32([1, 2, 3])), np.float32([2, 4, 6]))


@dataclass(frozen=True)
class CountKernels(ModulePass):
    name = "count-kernels"
    counts: list

    def apply(self, ctx, op):
        self.counts.append(ir.to_text(op).count("tix.kernel"))


def test_passes_go_in_at_any_point():
    counts, seen, module = [], [], ir.parse(SOFTMAX.read_text(), SOFTMAX.name)
    passes = ir.PassManager("lower{target=scalar}")
    passes.insert_before("fuse", CountKernels(counts))
    passes.insert_after("fuse", CountKernels(counts))
    passes.insert_after("cse", CountKernels(counts), occurrence=-1)
    passes.run(module, after_pass=lambda pass_, _: seen.append(pass_))
    assert counts[0] > 1 and counts[1:] == [1, 0]
    assert seen == list(passes)
    assert ir.emit(module, "cpp") == tilewright.compile(SOFTMAX, "scalar").source
    with pytest.raises(tilewright.Error, match="0 passes called 'fusion'"):
        passes.insert_after("fusion", "cse")


def test_a_pass_that_breaks_the_ir_is_named():
    class DropOperand(ModulePass):
        name = "drop-operand"

        def apply(self, ctx, op):
            next(inner for inner in op.walk() if inner.name == "func.return").operands = []

    with pytest.raises(tilewright.Error, match="invalid IR after pass 'drop-operand'"):
        ir.PassManager("linalg-to-tix,drop-operand", passes=[DropOperand]).run(ir.parse(SOFTMAX.read_text()))


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "toy_plugin.py").write_text(PLUGIN)
    (tmp_path / "toy.mlir").write_text(TOY)
    return tmp_path


def test_a_plugin_file_brings_passes_and_dialects(toy, capsys):
    arguments = [str(toy / "toy.mlir"), f"--load-plugin={toy / 'toy_plugin.py'}"]
    assert opt_tool.main([*arguments, "-p", "lower-toy,lower{target=scalar}"]) == 0
    doubles(capsys.readouterr().out)
    assert opt_tool.main([*arguments, "--lower-toy=fail"]) == 1
    assert (
        "toy_plugin.py:23:1: error: pass 'lower-toy' failed: AssertionError: asked to"
        in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "expected a Python file"),
        ("x = 1", "defines no ModulePass,"),
        ("\nimport not_a_module", "bad.py:2:1: error: cannot load the plugin"),
        ("def f(:", "bad.py:1:1: error: cannot load the plugin"),
        (PLUGIN.replace("lower-toy", "cse"), "already has a pass called 'cse'"),
    ],
    ids=["missing", "empty", "raises", "syntax", "clash"],
)
def test_a_bad_plugin_is_an_error(text, message, tmp_path, capsys):
    if text is not None:
        (tmp_path / "bad.py").write_text(text)
    assert opt_tool.main([str(SOFTMAX), "--load-plugin", str(tmp_path / "bad.py")]) == 1
    assert message in capsys.readouterr().err


def test_entry_points_bring_passes_and_dialects(toy, monkeypatch):
    (metadata := toy / "toy-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[tilewright.passes]\nlower-toy = toy_plugin:LowerToy\n[tilewright.dialects]\ntoy = toy_plugin:TOY\n"
    )
    monkeypatch.syspath_prepend(toy)
    module = ir.parse(TOY)
    ir.PassManager("lower-toy").run(module)
    doubles(module)


def test_stock_xdsl_opt_runs_our_passes_and_reads_our_dialects():
    (case,) = corpus_cases("transpose_add")
    text, tool = case.text, Path(sysconfig.get_path("scripts"), "xdsl-opt")
    for pipeline in ("tilewright-linalg-to-tix,tilewright-fuse,cse", "tilewright-lower{target=scalar}"):
        text = python_output(tool, "-p", pipeline, input=text)
    assert "vec.parallel" in text
    case.check(tilewright.compile(text, "scalar"))


def test_importing_changes_no_global_state():
    script = """
import logging, os, sys, threading, warnings
import numpy as np
from xdsl.dialects import arith, builtin
from xdsl.parser import Parser
def state():
    return (dict(os.environ), sys.getrecursionlimit(), list(warnings.filters), list(sys.path), np.geterr(),
            list(logging.root.handlers), threading.active_count(), dict(vars(Parser)),
            dict(vars(arith.AddfOp)))
before = state()
import tilewright, tilewright.builder, tilewright.ir
assert state() == before and "torch" not in sys.modules
"""
    python_output("-c", script)


def test_the_tutorial_runs_and_shows_its_real_code():
    folder, page = ROOT / "examples" / "einsum", (ROOT / "docs" / "tutorial.md").read_text()
    assert "The result for cpu matches" in python_output(folder / "run.py")
    sources = [*folder.glob("*.py"), LIT / "examples" / "merge-exponentials.mlir"]
    real = {line.strip() for path in sources for line in path.read_text().splitlines()}
    blocks = [block for block in page.split("```")[1::2] if block.startswith(("python", "mlir"))]
    assert blocks and not {line.strip() for block in blocks for line in block.splitlines()[1:]} - real


C_PROGRAM = r"""
#include <stdio.h>
#include "lookup.h"
#include "softmax.h"

int main(void) {
  const float x[2][3] = {{0, 0, 0}, {1, 2, 3}};
  float y[2][3], rows[2][3];
  int64_t sizes[2], ids[2] = {1, 0};
  if (tw_softmax_result_sizes(2, 3, sizes) || tw_softmax_run(x[0], 2, 3, y[0])) return 1;
  if (tw_lookup_run(x[0], ids, rows[0])) return 2;
  printf("%d %d %.4f %.4f %.0f\n", (int)sizes[0], (int)sizes[1], y[0][0], y[1][2], rows[0][2]);
  ids[1] = 2;
  puts(tw_lookup_message(tw_lookup_run(x[0], ids, rows[0])));
  return 0;
}
"""


def lookup_module():
    f = Function()
    table, ids = f.tensor("f32", [2, 3]), f.tensor("i64", [2])

    def element(i, j):
        f.require(ids[i] != 2, 'no "row" 2??/ */ é')
        return table[ids[i], j]

    return f.finish(f.compute([2, 3], element))


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
def test_a_plain_c_program_links_two_exports(tmp_path):
    (tmp_path / "lookup.mlir").write_text(ir.to_text(lookup_module()))
    (tmp_path / "main.c").write_text(C_PROGRAM)
    for source in (SOFTMAX, tmp_path / "lookup.mlir"):
        assert cli.main(["export", str(source), "-o", str(tmp_path)]) == 0
    flags = build_flags((tmp_path / "softmax.cpp").read_text())
    for command in (
        ["g++", *flags, "-c", "softmax.cpp", "lookup.cpp"],
        ["gcc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-c", "main.c"],
        ["g++", "-fopenmp", "main.o", "softmax.o", "lookup.o", "-o", "main"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    output = subprocess.check_output([tmp_path / "main"], encoding="utf-8")
    assert output == '2 3 0.3333 0.6652 3\nno "row" 2??/ */ é\n'


def test_an_exported_triton_module_runs_without_tilewright(tmp_path):
    pytest.importorskip("triton"), pytest.importorskip("torch")
    assert cli.main(["export", str(SOFTMAX), "--target", "cuda", "-o", str(tmp_path / "kernels.py")]) == 0
    device = "cuda" if HAS_GPU else "cpu"
    script = f"""
import sys
sys.modules["tilewright"] = sys.modules["xdsl"] = None
import kernels, torch
x = torch.randn(3, 50, device="{device}")
(y,) = kernels.tw_kernels(x, device=x.device)
torch.testing.assert_close(y, x.softmax(1))
"""
    environment = os.environ | ({"TRITON_INTERPRET": "1"} if device == "cpu" else {})
    python_output("-c", script, cwd=tmp_path, env=environment)
