"""Files as people save, copy and mangle them, through the commands."""

import codecs
import io
import os
from pathlib import Path

import numpy as np
import pytest

from tilewright import Error, ir
from tilewright.tools import cli, opt_tool

CLEAN = """#map = affine_map<(d0) -> (d0)>
module {
  func.func @square(%x: tensor<3xi32>) -> tensor<3xi32> {
    %r = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]}
        ins(%x : tensor<3xi32>) outs(%x : tensor<3xi32>) {
    ^bb0(%in: i32, %out: i32):
      %square = arith.muli %in, %in : i32
      linalg.yield %square : i32
    } -> tensor<3xi32>
    return %r : tensor<3xi32>
  }
}
"""
FORMS = {
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": ("// a comment\n" + CLEAN).replace("\n", "\r").encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "latin-1 comments": CLEAN.replace("\n", ' // "größe\n').encode("latin-1"),
    "tabs": CLEAN.replace(" ", "\t").encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "ends in a comment": (CLEAN + "// the end").encode(),
    "blank lines": CLEAN.replace("\n", "  \n\n").encode(),
    "non-ASCII comments": CLEAN.replace("\n", ' // größe "行列 \u2028 😀 {\n').encode(),
}
RESULT = "res0: int32[3]\n[1 4 9]\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", arg0=np.int32([1, 2, 3]))


def run(path, *words):
    return cli.main(["run", str(path), "--inputs", "in.npz", *words])


def pipe_in(monkeypatch, data):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("path", ["in.mlir", "-"])
def test_every_form_gives_the_same_result(capsys, monkeypatch, form, path):
    Path("in.mlir").write_bytes(FORMS[form])
    for command, expected in [
        (lambda: opt_tool.main([path]), ir.to_text(ir.parse(CLEAN))),
        (lambda: run(path, "--target", "interpreter"), RESULT),
    ]:
        pipe_in(monkeypatch, FORMS[form])
        assert (command(), *capsys.readouterr()) == (0, expected, "")


@pytest.mark.parametrize("name", [b"my model (2)", "größe 行列".encode(), b'it\'s "x" $y; *', b"caf\xe9"])
def test_awkward_paths(capfdbinary, name):
    path = Path(os.fsdecode(name), os.fsdecode(name) + ".mlir")
    path.parent.mkdir()
    path.write_bytes(FORMS["bom"].replace(b"@square", '@"größe"'.encode()))
    assert (run(path, "--target", "scalar"), *capfdbinary.readouterr()) == (0, RESULT.encode(), b"")
    assert opt_tool.main([str(path), "--mlir-print-debuginfo", "-o", f"{path}.out"]) == 0
    assert run(f"{path}.out", "--target", "interpreter") == 0
    assert cli.main(["export", str(path), "--target", "scalar", "-o", str(path.parent)]) == 0
    assert path.with_suffix(".h").exists()


@pytest.mark.parametrize("path", ["in.mlir", "-"])
@pytest.mark.parametrize(
    ("data", "place", "advice"),
    [
        (b"ML\xefR\x0dMLIR22\0", "1:1", "this is MLIR bytecode: convert it to text with 'mlir-opt"),
        (
            CLEAN.replace("@square", '@"//é"').encode("latin-1"),
            "3:17",
            "invalid byte 0xE9: save the file as UTF-8",
        ),
        (CLEAN.encode("utf-16")[:-1], "1:1", "(truncated data): save the file as UTF-8"),
        (CLEAN.replace("  func", "\xa0 func").encode(), "3:1", "U+00A0 NO-BREAK SPACE: outside strings"),
        (CLEAN.replace('"parallel"', "“parallel”").encode(), "4:74", "U+201C LEFT DOUBLE QUOTATION MARK"),
        (
            CLEAN.replace("arith.muli", "stablehlo.multiply").encode(),
            "4:10",
            "StableHLO cannot share a file with linalg",
        ),
        (CLEAN.replace("linalg.generic", "tm_tensor.scan").encode(), "4:10", "lower it to linalg and scf"),
        (CLEAN.replace("tensor<3xi32>", "!torch.vtensor<[3],si32>").encode(), "3:25", '"linalg-on-tensors"'),
    ],
    ids=["bytecode", "latin-1", "half a character", "nbsp", "quotes", "stablehlo", "tm_tensor", "torch"],
)
def test_what_cannot_be_read_says_where_and_what_to_do(capsys, monkeypatch, path, data, place, advice):
    Path("in.mlir").write_bytes(data)
    for command in (lambda: opt_tool.main([path]), lambda: run(path), lambda: cli.main(["export", path])):
        pipe_in(monkeypatch, data)
        status, (output, errors) = command(), capsys.readouterr()
        assert (status, output) == (1, "")
        assert f":{place}: error: " in errors and advice in errors


@pytest.mark.parametrize(
    ("first_line", "encoding"), [("", "utf-8-sig"), ("", "utf-16"), ("# coding: latin-1", "latin-1")]
)
def test_a_plugin_may_be_saved_in_any_form(capsys, first_line, encoding):
    plugin = f"""{first_line}
from xdsl.passes import ModulePass
class Greet(ModulePass):
    name = "greet"
    def apply(self, ctx, op): print("größe")
"""
    Path("plugin.py").write_text(plugin, encoding, newline="\r\n")
    Path("in.mlir").write_text(CLEAN)
    assert opt_tool.main(["in.mlir", "--load-plugin", "plugin.py", "--greet", "-o", os.devnull]) == 0
    assert capsys.readouterr() == ("größe\n", "")


def test_a_file_cut_short_anywhere_says_so():
    start = CLEAN.index("module")
    for end in range(start + len("module"), len(CLEAN) - 1, 3):
        with pytest.raises(
            Error, match=r"^in\.mlir:\d+:\d+: error: .*if it was cut short, export or copy it"
        ):
            ir.parse(CLEAN[:end], "in.mlir")


@pytest.mark.parametrize("text", [CLEAN.replace("%in, %in", "%in %in"), "%0 = arith.constant 300 : i8"])
def test_a_whole_file_is_not_called_cut_short(text):
    with pytest.raises(Error) as failure:
        ir.parse(text)
    assert "cut short" not in failure.value.message
