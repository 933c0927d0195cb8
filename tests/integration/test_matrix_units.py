"""Products of bf16 and int8 on a CPU's matrix units: interpreted, emulated, and on whatever this one has."""

import shutil

import numpy as np
import pytest
from support import assert_close, needs_isa, run_pipeline
from support.dot_programs import BF16, LINEAR, MATMUL, arguments_for, contraction

import tilewright
from tilewright.reference.interpreter import interpret

UNITS = {
    "dots": "avx512:bf16_products=64:int8_products=128",
    "tiles": "avx512:bf16_products=512:int8_products=1024",
}
I8 = ("i8", "i8", "i32")
PROGRAMS = {
    "linear": contraction(LINEAR, {"m": 53, "n": 70, "k": 134}, BF16),
    "long": contraction(MATMUL, {"m": 17, "n": 33, "k": 1100}, BF16),
    "dynamic": contraction(MATMUL, {"m": 37, "n": 45, "k": 70}, BF16, "mn"),
    "bytes": contraction(LINEAR, {"m": 41, "n": 70, "k": 204}, I8),
    "long bytes": contraction("k,m;k,n;n,m", {"m": 35, "n": 33, "k": 2200}, I8),
}
each_program = pytest.mark.parametrize("name", PROGRAMS)


def check(run, name):
    text, shapes = PROGRAMS[name]
    arguments = arguments_for(text, shapes)
    for argument in (x for x in arguments if x.dtype == np.int8):
        argument[:2], argument[-1] = -128, 127
    assert_close(run(arguments), interpret(run_pipeline(text), arguments), 0, 0)


def compiled(name, target, **options):
    program = tilewright.compile(PROGRAMS[name][0], target=target, **options)
    assert "tw::product<" in program.source
    return lambda arguments: [program(*arguments)]


@each_program
def test_the_lowered_ir_keeps_its_values(name):
    lowered = run_pipeline(PROGRAMS[name][0], f"lower{{target={UNITS['tiles']}}}")
    assert any(op.name == "vec.matmul" for op in lowered.walk())
    check(lambda arguments: interpret(lowered, arguments), name)


@each_program
@pytest.mark.parametrize("unit", UNITS)
def test_emulated_units(name, unit):
    check(compiled(name, UNITS[unit], emulate=True), name)


@needs_isa("avx512")
@each_program
@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_code_for_tiles_runs_on_any_processor_with_avx512(name, compiler, monkeypatch):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    monkeypatch.setenv("CXX", compiler)
    check(compiled(name, UNITS["tiles"]), name)


@pytest.mark.parametrize(
    ("types", "terms"), [(("f16", "f16", "f32"), 64), (("bf16", "f32", "f32"), 64), (BF16, 63), (I8, 62)]
)
def test_other_types_and_broken_groups_use_no_unit(types, terms):
    text, _ = contraction(LINEAR, {"m": 53, "n": 70, "k": terms}, types)
    lowered = run_pipeline(text, f"lower{{target={UNITS['tiles']}}}")
    assert not any(op.name == "vec.matmul" for op in lowered.walk())
