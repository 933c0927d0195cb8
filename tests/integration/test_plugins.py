"""Targets and emitters of plugins, in every command."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, python_output

import tilewright
from tilewright import Error, extend
from tilewright.lowering.emit.cpp.isas.neon import Neon
from tilewright.tools import cli

EXAMPLE = ROOT / "examples" / "extension"
SOURCE = """func.func @main(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %y = my.scale %x : (tensor<3x5xf32>) -> tensor<3x5xf32>
  return %y : tensor<3x5xf32>
}"""
PLAIN = SOURCE.replace("my.scale %x : (tensor<3x5xf32>) ->", "arith.addf %x, %x :")
PLUGIN = """
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition, traits_def
from xdsl.traits import Pure
from factors import FACTOR
from tilewright import extend

@irdl_op_definition
class Scale(extend.Elementwise):
    name = "my.scale"
    traits = traits_def(Pure())
    def meaning(self, x): return x * FACTOR
    def decompose(self, f, x): return x * FACTOR

MY = Dialect("my", [Scale])
"""
X = np.arange(15, dtype=np.float32).reshape(3, 5)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)
    Path("in.mlir").write_text(SOURCE)
    Path("factors.py").write_text("FACTOR = 2")
    Path("plugin.py").write_text(PLUGIN)
    np.savez("in.npz", arg0=X)


def test_every_command_takes_a_plugin(files, capsys):
    Path("target.py").write_text(
        "from tilewright_toy.target import *\n"
        "from tilewright_toy import rewrites\nclass L(rewrites.LowerToy): pass"
    )
    plugins = ["in.mlir", "--load-plugin", "plugin.py", "--load-plugin", "target.py"]
    for command in (
        ["run", "--target", "python", "--inputs", "in.npz", "-o", "out.npz"],
        ["export", "--target", "python", "-o", "out"],
        ["explain", "--target", "python", "-o", "report.html"],
        ["tune", "--budget", "1"],
    ):
        assert cli.main([*command, *plugins]) == 0, capsys.readouterr().err
    np.testing.assert_array_equal(np.load("out.npz")["res0"], 2 * X)
    assert "np.ndindex" in Path("out.py").read_text()
    assert "np.ndindex" in Path("report.html").read_text()
    assert cli.main(["run", *plugins, "-o", "plugin.py"]) == 1
    assert Path("plugin.py").read_text() == PLUGIN
    np.testing.assert_array_equal(tilewright.compile(SOURCE, "python")(X.T.copy().T), 2 * X)


def test_reduce_finds_a_fault_in_the_emitter_that_the_target_names(files, capsys):
    Path("in.mlir").write_text(PLAIN)
    Path("wrong.py").write_text(
        "from tilewright import extend\nfrom tilewright_toy.target import emit, load\n"
        "class Wrong(extend.Target): language = 'wrong'\nWRONG = Wrong('wrong')\n"
        "def subtract(module): return emit(module).replace('+', '-')\n"
        "EMITTER = extend.Emitter('wrong', '.py', lambda options: ['bufferize'], subtract, load)"
    )
    command = ["reduce", "in.mlir", "--load-plugin=wrong.py", "-p", "lower{target=wrong}", "-o", "out.mlir"]
    assert cli.main(command) == 0, capsys.readouterr().err
    assert "--emit=wrong" in Path("out.mlir").read_text()


@pytest.mark.parametrize(
    ("base", "dropped"), [("avx2", "bufferize"), ("avx2", "prefetch-rows"), ("cuda", "fit-blocks")]
)
def test_tuning_names_the_pass_that_a_target_drops(base, dropped, tmp_path):
    usual = extend.target_named(base)

    class Lacking(type(usual)):
        def adjust(self, passes):
            return [step for step in passes if step.name != dropped]

    extend.register(Lacking(**vars(usual) | {"name": "lacking"}))
    (record := tmp_path / "empty.tuning").touch()
    with pytest.raises(Error, match=f"cannot tune for the target 'lacking.*'{dropped}'"):
        tilewright.compile(PLAIN, "lacking", emulate=True, tuning=record)


@pytest.mark.parametrize("is_installed", [False, True])
def test_the_cache_key_covers_what_a_plugin_imports(files, is_installed):
    helper = Path("factors.py")
    if is_installed:
        for folder in ("mine", "mine-1.dist-info"):
            Path(folder).mkdir()
        Path("mine/__init__.py").write_text(PLUGIN.replace("from factors", "from .factors"))
        Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
        Path("mine-1.dist-info/entry_points.txt").write_text("[tilewright.dialects]\nmy = mine:MY\n")
        helper = Path("mine/factors.py")
    script = f"""import sys, pathlib, numpy, tilewright
if {not is_installed}: __import__("tilewright.extend").extend.load_plugin("plugin.py")
y = tilewright.compile(pathlib.Path("in.mlir"))(numpy.ones((3, 5), "f"))
print(y[0, 0], "tilewright.driver.compiler" in sys.modules)"""

    helper.write_text("FACTOR = 2")
    assert [python_output("-c", script) for _ in range(2)] == ["2.0 True\n", "2.0 False\n"]
    helper.write_text("FACTOR = 30")
    assert python_output("-c", script) == "30.0 True\n"


def test_an_isa_of_ones_own():
    class Table(Neon):
        def function(self, wanted, operands, source):
            return f"/* mine */ {super().function(wanted, operands, source)}"

    neon = extend.target_named("neon")
    extend.register(
        dataclasses.replace(neon, name="mine", isa=neon.isa._replace(name="mine", intrinsics=Table))
    )
    program = tilewright.compile(PLAIN, "mine:cores=2", emulate=True)
    assert "/* mine */ vaddq_f32" in program.source
    np.testing.assert_array_equal(program(X), 2 * X)


class Paper(extend.Target):
    language = "paper"


@pytest.mark.parametrize(
    ("emit", "message"),
    [
        (str, "has no `load`"),
        (lambda module: 3, "to give text"),
        (lambda module: 1 / 0, "test_plugins.py:.*Zero"),
    ],
)
def test_mistakes_of_an_emitter(emit, message):
    extend.register(Paper("paper"), extend.Emitter("paper", ".txt", lambda options: [], emit))
    with pytest.raises(Error, match=message):
        tilewright.compile(PLAIN, "paper")


@pytest.mark.parametrize("thing", [Paper("cuda"), extend.Emitter("cpp", "", list, str)])
def test_our_names_stay_ours(thing):
    with pytest.raises(Error, match="already has"):
        extend.register(thing)
