"""The oldest compilers, as far as a new one can stand in for them."""

import itertools
import os
import re

import pytest
from support import vec_cases as cases
from support.vec_programs import assert_no_warnings, legalized

import tilewright
from tilewright.lowering.emit.cpp import emit_cpp
from tilewright.lowering.emit.cpp.isas.x86_registers import Register
from tilewright.lowering.emit.cpp.old_compilers import missing_intrinsics
from tilewright.runtime.toolchain import build


def test_each_zero_extension_has_a_stand_in_that_builds():
    functions = []
    for kind, (narrow, wide) in itertools.product(["ps", "pd", "si"], [(128, 256), (128, 512), (256, 512)]):
        source, result = Register(narrow, kind), Register(wide, kind)
        functions.append(
            f"{result.ctype} to{wide}({source.ctype} a) {{ return {source.converted('a', result)}; }}"
        )
    code = "\n".join(functions)
    macros = missing_intrinsics(code).replace("__GNUC__", "9")
    assert macros.count("#define") == 9
    assert_no_warnings(
        f"#include <immintrin.h>\n{macros}\n{code}",
        "g++",
        "avx512",
        "-Wno-uninitialized",
        "-S",
        "-o",
        os.devnull,
    )


def test_emitted_code_defines_the_zero_extensions_that_it_uses():
    source = emit_cpp(legalized(cases.reference(cases.movements, 2)[1], "avx2")).source
    used = set(re.findall(r"_mm\d+_zext\w+", source))
    assert used and used == set(re.findall(r"#define (_mm\w+)", source))


@pytest.mark.parametrize(
    ("macros", "saying"),
    [
        ("__GNUC__ 8", r"is too old: it is g\+\+ 8, and Tilewright needs g\+\+ 9 or later"),
        ("__GNUC__ 4\n#define __clang_major__ 7", r"it is clang\+\+ 7, and Tilewright needs clang\+\+ 10"),
        ("__GNUC__ 4\n#define __clang_major__ 10", "failed with status 1\nunknown flag"),
        ("__GNUC__ 9", "failed with status 1\nunknown flag"),
    ],
)
def test_a_failure_says_whether_the_compiler_is_too_old(tmp_path, monkeypatch, macros, saying):
    compiler = tmp_path / "c++"
    compiler.write_text(f"""#!/bin/sh
[ "$1" = -E ] || {{ echo unknown flag >&2; exit 1; }}
for output; do :; done
echo "#define {macros}" > "$output"
""")
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    with pytest.raises(tilewright.Error, match=saying):
        build("int x;", "scalar")
