"""The commands on programs and paths that are valid but unusual."""

import os
import re
import shlex
import tempfile
from pathlib import Path

import faulty_passes
import numpy as np
import pytest

from tilewright.tools import cli, opt_tool

DIFFERENCE = """func.func @f(%x: tensor<2xTYPE>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %wide = arith.extf %x : tensor<2xTYPE> to tensor<2xf32>
  %r = arith.subf %wide, %y : tensor<2xf32>
  return %r : tensor<2xf32>
}"""
LIBRARY_CALL_ALONE = """func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = tix.empty() : tensor<4xf32>
  %y = tix.library "scale"(%x : tensor<4xf32>) outs(%e : tensor<4xf32>) allocates -> tensor<4xf32>
  return %y : tensor<4xf32>
}"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.mark.parametrize("element", ["bf16", "f8E4M3FN", "f8E5M2"])
def test_a_reproducer_keeps_inputs_that_npz_has_no_type_for(element, capsys):
    Path("in.mlir").write_text(DIFFERENCE.replace("TYPE", element))
    np.savez("in.npz", arg0=np.float32([1, 2]), arg1=np.float32([5, 1]))
    flags = ["--check-each-pass", f"--load-plugin={faulty_passes.__file__}", "--swap-subtractions"]
    assert opt_tool.main(["in.mlir", *flags, "--inputs=in.npz"]) == 1
    again = re.search("run it again: opt-tool (.*)", capsys.readouterr().err)[1]
    assert opt_tool.main(shlex.split(again)) == 1
    assert "result 0 at [0] is 4.0, but was -4.0" in capsys.readouterr().err


def test_explaining_a_program_without_kernels():
    Path("in.mlir").write_text(LIBRARY_CALL_ALONE)
    assert cli.main(["explain", "in.mlir", "-o", "report.html"]) == 0
    page = Path("report.html").read_text(encoding="utf-8")
    assert "became 0 kernels" in page and "<code>scale</code>" in page


@pytest.mark.parametrize("output", ["-", "pipe"])
def test_export_names_no_files_after_a_stream(output, capsys):
    Path("in.mlir").write_text(DIFFERENCE.replace("TYPE", "f16"))
    os.mkfifo("pipe")
    assert cli.main(["export", "in.mlir", "-o", output]) == 1
    assert f"cannot export to '{output}'" in capsys.readouterr().err
    assert sorted(os.listdir()) == ["in.mlir", "pipe"]
