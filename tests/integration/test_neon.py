"""Whole programs for NEON: emulated, and cross-compiled under qemu. `tests/unit` has each op and the ulp."""

import platform
import re
import shutil
import subprocess

import pytest
from support import assert_close, corpus_cases, qemu, run_pipeline
from support.dot_programs import BF16, LINEAR, MATMUL, arguments_for, contraction
from support.qemu import needs_qemu

import tilewright
from tilewright.reference.interpreter import interpret
from tilewright.targets import host

SAMPLE = pytest.mark.parametrize("case", corpus_cases()[::8], ids=str)
DOTS = "neon:bf16_products=16:int8_products=32"
PRODUCTS = {
    "fmla": contraction(MATMUL, {"m": 192, "n": 256, "k": 300}, ("f32",) * 3),
    "sdot": contraction(LINEAR, {"m": 43, "n": 70, "k": 204}, ("i8", "i8", "i32")),
    "bfdot": contraction(LINEAR, {"m": 55, "n": 70, "k": 1100}, BF16),
}


@SAMPLE
def test_the_corpus_emulated(case):
    program = tilewright.compile(case.path, "neon", case.entry, emulate=True)
    case.check(program)


@needs_qemu
@SAMPLE
def test_the_corpus_under_qemu(case):
    program = qemu.compile(case.path, entry=case.entry, cpu="cortex-a57")
    case.check(program)


def check_product(program, instruction):
    text, shapes = PRODUCTS[instruction]
    arguments = arguments_for(text, shapes)
    assert_close([program(*arguments)], interpret(run_pipeline(text), arguments), 0, 0)


@pytest.mark.parametrize("instruction", PRODUCTS)
def test_emulated_products(instruction):
    check_product(tilewright.compile(PRODUCTS[instruction][0], DOTS, emulate=True), instruction)


@needs_qemu
@pytest.mark.parametrize("cpu", ["max", "cortex-a57"])
@pytest.mark.parametrize("instruction", PRODUCTS)
def test_products_on_cores_with_and_without_dots(instruction, cpu):
    check_product(qemu.compile(PRODUCTS[instruction][0], DOTS, cpu=cpu), instruction)


def innermost_loops(library):
    command = ["aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", library]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lines = {int(at, 16): line for at, line in re.findall(r"^ +(\w+):\t(.*)", text, re.MULTILINE)}
    jumps = ((re.match(r"(?:b\.\w+|cbn?z|tbn?z)\t.*?(\w+) <", line), at) for at, line in lines.items())
    spans = [(int(jump[1], 16), end) for jump, end in jumps if jump and int(jump[1], 16) < end]
    inner = [(a, b) for a, b in spans if not any(a <= c and d < b for c, d in spans)]
    return [[lines[at] for at in range(start, end + 4, 4)] for start, end in inner]


@needs_qemu
@pytest.mark.parametrize("compiler", [qemu.COMPILER, "clang++-19 --target=aarch64-linux-gnu"])
@pytest.mark.parametrize("instruction", PRODUCTS)
@pytest.mark.filterwarnings("ignore:.*has no OpenMP")
def test_the_inner_loop_of_a_product_stays_in_registers(instruction, compiler):
    if not shutil.which(compiler.split()[0]):
        pytest.skip("clang++-19 is not installed")
    source = tilewright.compile(PRODUCTS[instruction][0], DOTS, emulate=True).source

    def products(loop):
        return sum(bool(re.match(rf"{instruction}\tv\d+\.4s", line)) for line in loop)

    loop = max(innermost_loops(qemu.cross_compiled(source, compiler)), key=products)
    assert products(loop) >= 16
    assert not [line for line in loop if line.startswith("st") or "[sp" in line], "\n".join(loop)


def test_cpu_is_neon_on_aarch64(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(host, "cpu_info", lambda name: {"Features": "fp asimd asimddp"}[name])
    monkeypatch.setattr(host, "_data_caches", dict)
    monkeypatch.setattr(host, "cpu_features", host.cpu_features.__wrapped__)
    assert host.this_cpu.__wrapped__().name == "neon:int8_products=32"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="this is no x86 machine")
def test_x86_refuses_it_without_emulation():
    with pytest.raises(tilewright.Error, match=r"cannot run neon code.*ask for emulation"):
        tilewright.compile(PRODUCTS["fmla"][0], "neon")
