"""`tilewright reduce`."""

import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import faulty_passes
import numpy as np
import pytest
from support import CORPUS, LIT, SOFTMAX

from tilewright.checking import reducer
from tilewright.checking.reducer import op_count
from tilewright.frontends.reader import make_context, parse_module
from tilewright.lowering.tix_to_vec import memory
from tilewright.tools.cli import main


@pytest.fixture
def reduce(tmp_path, monkeypatch):
    """Gives the text of the test that the command writes."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run(source, pipeline, *flags, plugin=faulty_passes.__file__):
        output = tmp_path / "reduced.mlir"
        words = ["reduce", source, "--load-plugin", plugin, "-p", pipeline, "-o", output, *flags]
        assert main(list(map(str, words))) == 0
        return output.read_text()

    return run


def names_in(text):
    return [op.name for op in parse_module(text).walk()]


def run_lit(test):
    config = LIT / "lit.cfg.py"
    (test.parent / "lit.cfg.py").write_text(
        f"lit_config.load_config(config, {str(config)!r})\n"
        f"config.test_source_root = config.test_exec_root = {str(test.parent)!r}\n"
    )
    lit = shutil.which("lit", path=sysconfig.get_path("scripts"))
    return subprocess.run([sys.executable, lit, "-v", str(test)], capture_output=True, text=True)


def test_wrong_values_become_a_lit_test_that_fails_until_the_pass_is_mended(reduce, tmp_path):
    plugin = Path(shutil.copy(faulty_passes.__file__, tmp_path / "my passes.py"))
    text = reduce(CORPUS / "softmax_loc.mlir", "linalg-to-tix,fuse,swap-subtractions,cse", plugin=plugin)
    assert "--pass-pipeline='builtin.module(swap-subtractions)'" in text
    assert op_count(parse_module(text)) <= 5 and "arith.subf" in text and "129" not in text

    failed = run_lit(tmp_path / "reduced.mlir")
    assert failed.returncode == 1 and "error: pass 'swap-subtractions' changed" in failed.stdout
    plugin.write_text(plugin.read_text().replace("*reversed(old.operands)", "*old.operands"))
    assert "PASS" in run_lit(tmp_path / "reduced.mlir").stdout


@pytest.mark.parametrize(
    ("name", "op", "saying"),
    [("crash-on-exp", "math.exp", "IndexError"), ("knot-divisions", "arith.divf", "does not dominate")],
)
def test_crashes_and_invalid_ir(reduce, name, op, saying):
    text = reduce(SOFTMAX, f"linalg-to-tix,widen,{name},fuse")
    assert f"builtin.module({name})" in text and saying in text
    assert op in names_in(text) and op_count(parse_module(text)) <= 5


@pytest.mark.parametrize("pipeline", ["drop-nans", "linalg-to-tix,drop-nans"])
def test_a_fault_in_the_body_that_a_named_op_implies(reduce, capsys, pipeline):
    text = reduce(CORPUS / "dyn_conv2d_relu_pool.mlir", pipeline)
    assert "Found: pass 'drop-nans' changed" in text and "linalg.conv" not in text
    progress = capsys.readouterr().err
    assert "1 passes after" in progress and "so far" not in progress


def test_a_try_that_never_ends_is_dropped(monkeypatch):
    apply, endless = faulty_passes.CrashOnExp.apply, []

    def hang_once(self, context, module):
        if "arith.divf" not in [op.name for op in module.walk()] and not endless:
            endless.append(module)
            while True:
                pass
        apply(self, context, module)

    monkeypatch.setattr(reducer, "_TRY_FACTOR", 0)
    monkeypatch.setattr(reducer, "_LEAST_TRY_SECONDS", 1)
    monkeypatch.setattr(faulty_passes.CrashOnExp, "apply", hang_once)
    case, _, ending = reducer.reduce_case(
        parse_module(SOFTMAX.read_text()), [faulty_passes.CrashOnExp()], None, None, make_context, print, 600
    )
    assert endless and ending == "finished" and "arith.divf" not in [op.name for op in case.module.walk()]


def test_ctrl_c_writes_the_best_case_so_far(tmp_path, monkeypatch):
    sizes, output = [], tmp_path / "out.mlir"

    def interrupt_once_smaller(line):
        sizes.extend(map(int, re.findall(r"^(\d+) ops", line)))
        if "tries" in line and sizes[-1] < sizes[0]:
            signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr("tilewright.tools.reduce._report", interrupt_once_smaller)
    flags = ["--load-plugin", faulty_passes.__file__, "-p", "crash-on-exp", "-o", str(output)]
    assert main(["reduce", str(SOFTMAX), *flags]) == 130
    assert op_count(parse_module(output.read_text())) == sizes[-1] < sizes[0]
    assert "math.exp" in names_in(output.read_text())


def test_the_budget_ends_the_search(reduce, capsys):
    text = reduce(SOFTMAX, "crash-on-exp", "--budget", 1e-9)
    assert names_in(text) == names_in(SOFTMAX.read_text()) and "out of budget" in capsys.readouterr().err


def test_a_fault_in_a_late_pass_of_ours(reduce, monkeypatch):
    monkeypatch.setattr(memory, "_reversed", lambda scope, vector: vector)
    text = reduce(CORPUS / "cat_pad_flip.mlir", "linalg-to-tix,fuse,cse,tix-to-vec")
    assert re.search(r"Found: pass 'tix-to-vec' changed", text) and op_count(parse_module(text)) <= 10


def test_inputs_that_alone_show_the_fault_stay_with_the_test(reduce, tmp_path):
    source = tmp_path / "in.mlir"
    source.write_text("""func.func @f(%unused: f32, %x: f32) -> f32 {
      %rare = arith.constant -5000.0 : f32
      %is_rare = arith.cmpf oeq, %x, %rare : f32
      cf.assert %is_rare, "only one input is valid"
      %r = arith.negf %x : f32
      return %r : f32
    }""")
    np.savez(tmp_path / "reduced.npz", arg0=np.float32(0), arg1=np.float32(-5000))
    given = (tmp_path / "reduced.npz").read_bytes()
    text = reduce(source, "clamp-at-thousand", "--inputs", tmp_path / "reduced.npz")
    assert "--inputs=%S/reduced-reduced.npz" in text and "cf.assert" not in text
    assert dict(np.load(tmp_path / "reduced-reduced.npz")) == {"arg0": -5000}
    assert (tmp_path / "reduced.npz").read_bytes() == given


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        (["-p", "cse"], "there is nothing to reduce"),
        (["-p", "fuze"], "fuse"),
        (["--budget", "nan"], "a positive number of seconds"),
        (["--emit", "cobol"], "choose one of"),
    ],
)
def test_errors_leave_the_output_alone(tmp_path, capsys, words, saying):
    output = tmp_path / "out.mlir"
    output.write_text("kept")
    assert main(["reduce", str(SOFTMAX), "-o", str(output), *words]) == 1
    assert saying in capsys.readouterr().err and output.read_text() == "kept"
