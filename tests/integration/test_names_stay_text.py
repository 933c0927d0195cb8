"""Symbol names, messages and locations are data in every language that is emitted, whatever they hold."""

import shutil
import subprocess

import numpy as np
import pytest
from support import assert_close, load_cpp, run_pipeline

from tilewright import Error, ir
from tilewright.lowering.emit.cpp.header import c_header
from tilewright.lowering.pipelines.emitters import EMITTERS
from tilewright.program import file_of

AWKWARD = 'a "b" \'c\' """ */ /* // ??/\n#error\r\t\0 é \u2028 😀 {0} %s </script> \\'
NAMES = ["class", "main", "main_shapes", "9", "é", "", AWKWARD]
X, IDS = np.float32([5, 6, 7]), np.int64([2, 0])


def literal(text):
    return '"' + "".join(f"\\{byte:02X}" for byte in text.encode()) + '"'


def checked_lookup(name):
    """It has one check on the host and one in a kernel."""
    return f"""func.func @{literal(name)}(
        %x: memref<3xf32>, %ids: memref<2xindex>, %n: index) -> memref<2xf32> {{
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %ok = arith.cmpi slt, %n, %c3 : index
      cf.assert %ok, {literal("host " + AWKWARD)} loc({literal(AWKWARD)}:1:2)
      %y = tix.alloc() : memref<2xf32>
      tix.kernel (%i < %c2) {{
        %id = tix.load %ids[%i] : memref<2xindex>
        %at = tix.check %id < %c3, {literal("kernel " + AWKWARD)} loc({literal(AWKWARD)}:3:4)
        %v = tix.load %x[%at] : memref<3xf32>
        tix.store %v, %y[%i] : memref<2xf32>
      }}
      return %y : memref<2xf32>
    }}"""


SOURCE = "\n".join(map(checked_lookup, NAMES))


def emitted_for(target, language):
    return EMITTERS[language].emit(run_pipeline(SOURCE, f"lower{{target={target}}}"))


def load(emitted, entry):
    if emitted.language == "cpp":
        return lambda *arguments: [load_cpp(emitted, entry)(*arguments)]
    if emitted.language == "triton":
        from tilewright.runtime.gpu_emulation import EmulatedProgram

        return EmulatedProgram(emitted, entry, file_of(emitted))
    from tilewright.runtime.pallas import PallasFunction

    return PallasFunction(emitted, entry, file_of(emitted), emulate=True).on_host


@pytest.mark.parametrize(
    ("target", "language", "package"),
    [("scalar", "cpp", "numpy"), ("cuda", "triton", "triton"), ("pallas", "pallas", "jax")],
)
def test_emitted_code_runs_and_reports_the_same_text(target, language, package):
    pytest.importorskip(package)
    emitted = emitted_for(target, language)
    assert [entry.name for entry in emitted.entries] == NAMES
    assert emitted.source.isascii()
    assert len({entry.symbol for entry in emitted.entries}) == len(NAMES)
    for entry in (emitted.entries[0], emitted.entries[-1]):
        function = load(emitted, entry)
        assert_close(function(X, IDS, 0), X[IDS])
    for where, arguments, line in [("host", (X, IDS, 3), (1, 2)), ("kernel", (X, IDS + 1, 0), (3, 4))]:
        with pytest.raises(Error) as failure:
            function(*arguments)
        assert failure.value.message.startswith(f"{where} {AWKWARD}")
        assert failure.value.location == (AWKWARD, *line)


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
def test_the_c_header_compiles_and_holds_the_same_text(tmp_path):
    emitted = emitted_for("scalar", "cpp")
    (tmp_path / "kernel.h").write_text(c_header(emitted))
    message = f"{emitted.entries[0].symbol}_message(1)"
    expected = f"host {AWKWARD}".encode()
    main = f"int main(void) {{ fwrite({message}, 1, {len(expected)}, stdout); }}"
    (tmp_path / "main.c").write_text(f'#include <stdio.h>\n#include "kernel.h"\n{main}\n')
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["gcc", *flags, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"]) == expected


@pytest.mark.parametrize("target", ["scalar", "cuda"])
def test_lowered_ir_reads_back_with_the_same_text(target):
    module = run_pipeline(checked_lookup(AWKWARD) + checked_lookup(""), f"lower{{target={target}}}")
    emit = EMITTERS["cpp" if target == "scalar" else "triton"].emit
    assert emit(ir.parse(ir.to_text(module, locations=True))) == emit(module)


def test_bytes_that_are_not_text():
    with pytest.raises(Error, match=r":1:\d+: error: a name or message before this point is not UTF-8"):
        ir.parse(r'func.func @"\FF"() { return }')
    assert ir.parse(r'module {} loc("caf\E9.py":1:1)').location.filename.data == "caf\ufffd.py"
