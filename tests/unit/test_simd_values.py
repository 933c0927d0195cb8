"""Every function, type, access and shuffle: after `legalize-simd`, compiled, and emulated."""

import re
import subprocess
from importlib.resources import files

import pytest
from support import needs_isa
from support import vec_cases as cases
from support.qemu import needs_qemu
from support.vec_programs import ISAS, assert_no_warnings, compiled, differences, legalized

from tilewright.dialects.common.scalar import TRANSCENDENTALS
from tilewright.lowering.emit.cpp import emit_cpp
from tilewright.passes.vec.native import VECTOR_MATH
from tilewright.reference.interpreter import interpret
from tilewright.runtime.toolchain import find_compiler
from tilewright.targets import cpu

# 0 lanes means scalars. Between them the lengths are below, at and above that of each kind of register.
SCALAR = [
    (cases.integer_functions, 0), (cases.float_functions, 0), (cases.casts, 0), (cases.selects, 2),
    (cases.accesses, 2), (cases.movements, 2), (cases.transposes, 8),
]  # fmt: skip
SIMD = [
    (cases.integer_functions, 8), (cases.float_functions, 8), (cases.casts, 0), (cases.casts, 2),
    (cases.casts, 32), (cases.selects, 32), (cases.accesses, 1), (cases.accesses, 32), (cases.movements, 2),
    (cases.movements, 8), (cases.movements, 64), (cases.random_shuffles, 16), (cases.transposes, 8),
    (cases.transposes, 32),
]  # fmt: skip


def programs(isas, on_hardware=False):
    parameters = [
        pytest.param(
            make, lanes, isa, id=f"{make.__name__}-{lanes}-{isa}", marks=[needs_isa(isa)] * on_hardware
        )
        for isa in isas
        for make, lanes in (SCALAR if isa == "scalar" else SIMD)
    ]
    return pytest.mark.parametrize(("make", "lanes", "isa"), parameters)


@programs(ISAS)
def test_legalized_ir_keeps_its_values(make, lanes, isa):
    program, text, _ = cases.reference(make, lanes)
    cases.check(make, lanes, interpret(legalized(text, isa), program.arguments))


@programs(ISAS[1:])
def test_emulated_code_matches_the_interpreter(make, lanes, isa):
    program, text, _ = cases.reference(make, lanes)
    cases.check(make, lanes, compiled(text, (isa, True))(*program.arguments))


@programs(ISAS, on_hardware=True)
def test_compiled_code_matches_the_interpreter_and_the_emulation(make, lanes, isa):
    program, text, _ = cases.reference(make, lanes)
    results = compiled(text, (isa, False))(*program.arguments)
    cases.check(make, lanes, results)
    emulated = program.rows_of(compiled(text, (isa, True))(*program.arguments))
    unequal = [
        name for name, row in program.rows_of(results).items() if differences(emulated[name], row).any()
    ]
    assert all(map(comes_from_the_c_library, unequal)), unequal


@needs_qemu
@programs(["neon"])
def test_code_under_qemu_matches_the_interpreter(make, lanes, isa):
    program, text, _ = cases.reference(make, lanes)
    cases.check(make, lanes, compiled(text, (isa, "qemu"))(*program.arguments))


def comes_from_the_c_library(label):
    """The hardware calls libmvec for these, and the emulation libm."""
    function, element = label.split()[:2]
    return function in TRANSCENDENTALS and function not in VECTOR_MATH.get(element, TRANSCENDENTALS)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_no_case_draws_a_warning(compiler, isa):
    """This also shows that each intrinsic is a real one, on hosts that cannot run it."""
    sources = [
        emit_cpp(legalized(cases.reference(make, lanes)[1], isa)).source
        for make, lanes in (SCALAR if isa == "scalar" else SIMD)
    ]
    headers = "".join(
        f"#include <{name}>\n" for name in (cpu.ISAS[isa].header, "stdint.h", "stdlib.h") if name
    )
    wrapped = (
        f"namespace n{n} {{\n{x.replace('tw_cases', f'tw_cases{n}')}}}\n" for n, x in enumerate(sources)
    )
    assert_no_warnings(headers + "".join(wrapped), compiler, isa, "-fsyntax-only")


def test_the_emulation_has_every_intrinsic_that_the_emitter_names():
    """The cases above reach the names that are put together from parts."""
    command = [*find_compiler().command, "-E", "-dD", "-x", "c++", f"{cpu.AVX2.emulation}/immintrin.h"]
    defined = set(
        re.findall(r"\w+", subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    )
    sources = [file.read_text() for file in files("tilewright.lowering.emit.cpp").iterdir() if file.is_file()]
    named = set(re.findall(r'\b(_mm\d*_\w+)(?:\(|"[,)}])', "".join(sources)))
    assert len(named) > 80
    assert named <= defined, named - defined
