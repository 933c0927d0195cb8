"""No command replaces a file that the user did not name, or one of its own inputs with something else."""

import os
import shutil
from pathlib import Path

import faulty_passes
import numpy as np
import pytest

from tilewright import Error, ir
from tilewright.tools import cli, opt_tool

SOURCE = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %r = arith.negf %x : tensor<3xf32>
  return %r : tensor<3xf32>
}
"""
RUN = "run x.mlir --target scalar --inputs in.npz --tuning x.tuning"
DEBUG = "x.mlir --inputs in.npz --load-plugin plugin.py"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("x.mlir").write_text(SOURCE)
    Path("x.tuning").write_text('{"format": "tilewright-tuning", "version": 1}\n')
    np.savez("in.npz", arg0=np.float32([1, 2, 3]))
    shutil.copy(faulty_passes.__file__, "plugin.py")


def command(line):
    words = line.split()
    return opt_tool.main(words[1:]) if words[0] == "opt-tool" else cli.main(words)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def assert_refused(line, capsys, saying):
    before = contents()
    assert command(line) == 1
    assert saying in capsys.readouterr().err and contents() == before


@pytest.mark.parametrize("alias", [None, os.symlink, os.link], ids=["spelling", "symlink", "hard link"])
@pytest.mark.parametrize(
    ("line", "victim", "role"),
    [
        (RUN, "x.mlir", "source"),
        (RUN, "in.npz", "--inputs file"),
        (RUN, "x.tuning", "tuning record"),
        (f"explain {DEBUG}", "x.mlir", "source"),
        (f"explain {DEBUG}", "in.npz", "--inputs file"),
        (f"explain {DEBUG}", "plugin.py", "plugin"),
        (f"reduce {DEBUG}", "in.npz", "--inputs file"),
        (f"reduce {DEBUG}", "plugin.py", "plugin"),
        (f"opt-tool {DEBUG} --check-each-pass", "in.npz", "--inputs file"),
        (f"opt-tool {DEBUG} --check-each-pass", "plugin.py", "plugin"),
        ("opt-tool x.mlir --lower --emit=cpp", "x.mlir", "source"),
        ("opt-tool x.mlir --verify-diagnostics", "x.mlir", "source"),
    ],
)
def test_an_input_is_not_an_output(capsys, tmp_path, line, victim, role, alias):
    output = f"../{tmp_path.name}/./{victim}"
    if alias is not None:
        alias(victim, output := "other")
    assert_refused(f"{line} -o {output}", capsys, f"will not replace '{output}', which is the {role}")


def test_a_source_that_is_piped_in_from_the_output(capsys, monkeypatch):
    with open("x.mlir") as source:
        monkeypatch.setattr("sys.stdin", source)
        assert_refused("run - -o x.mlir", capsys, "which is the source")


def test_ir_may_replace_its_source():
    assert command("opt-tool x.mlir --linalg-to-tix -o x.mlir") == 0
    assert "tix.kernel" in Path("x.mlir").read_text()


@pytest.mark.parametrize(
    ("flags", "victim"),
    [
        ("--target cuda", "x.py"),
        ("--target pallas -o .", "x.py"),
        ("-o y", "y.cpp"),
        ("-o y.cpp", "y.h"),
        ("-o y.py", "y.cpp"),
    ],
)
def test_export_replaces_only_its_own_files(capsys, flags, victim):
    Path(victim).write_text("my own work\n")
    assert_refused(f"export x.mlir {flags}", capsys, f"'{victim}', which Tilewright did not write")
    Path(victim).unlink()
    assert command(f"export x.mlir {flags}") == 0
    first = Path(victim).read_text()
    Path("x.mlir").write_text(SOURCE.replace("3x", "?x"))
    assert command(f"export x.mlir {flags}") == 0
    assert Path(victim).read_text() != first


def test_export_replaces_a_named_file_unless_it_is_the_source(capsys):
    Path("y.py").write_text("my own work\n")
    assert command("export x.mlir --target cuda -o y.py") == 0
    assert "triton" in Path("y.py").read_text()
    os.symlink("x.mlir", "link.py")
    assert_refused("export x.mlir --target cuda -o link.py", capsys, "which is the source")


@pytest.mark.parametrize("flags", ["", "--tuning x.mlir", "--tuning in.npz --inputs in.npz"])
def test_tune_writes_only_to_a_record(capsys, flags):
    Path("x.tuning").write_text("my own notes\n")
    assert_refused(f"tune x.mlir --target scalar {flags}", capsys, "this is not a tuning record")


def test_a_dump_of_torch_compile_replaces_only_an_earlier_dump():
    pytest.importorskip("torch", reason="PyTorch is not installed")
    from tilewright.pytorch.dump import dump

    for text in (SOURCE, SOURCE.replace("3x", "4x")):
        dump(ir.parse(text), Path("graph.mlir"))
    assert "tensor<4xf32>" in Path("graph.mlir").read_text()
    with pytest.raises(Error, match="will not replace"):
        dump(ir.parse(SOURCE), Path("x.mlir"))
    assert Path("x.mlir").read_text() == SOURCE
