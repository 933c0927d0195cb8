"""Targets are named or read from the machine, steer the schedules, and are part of the cache's key."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, run_pipeline
from support.dot_programs import contraction

import tilewright
from tilewright import ir
from tilewright.errors import Remark
from tilewright.program import request_for
from tilewright.runtime.toolchain import find_compiler
from tilewright.targets import host
from tilewright.targets.names import target_named

SOFTMAX = (Path(__file__).parents[2] / "examples" / "softmax.mlir").read_text()


def matmul(m, n, k, element="f16"):
    return contraction("m,k;k,n;m,n", {"m": m, "n": n, "k": k}, (element, element, "f32"))[0]


def emitted(text, target, language="triton", options=""):
    return ir.emit(run_pipeline(text, f"lower{{target={target} {options}}}"), language)


def test_a_name_lists_the_facts_that_differ_in_one_order():
    card = target_named("sm_90:multiprocessors=114:capability=90:shared_bytes=70000")
    assert card.name == "sm_90:shared_bytes=70000:multiprocessors=114"
    assert (card.multiprocessors, card.l2_bytes) == (114, 50 << 20)
    assert target_named(card.name) == card


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("sm_70", "unknown target 'sm_70'.* sm_75, sm_80"),
        (
            "avx2:shared_bytes=1",
            "'avx2' has no fact 'shared_bytes'; its facts are: l1_bytes, l2_bytes, cores",
        ),
        ("sm_80:shared_bytes=1024", "from 65536 to 2.40 as 'shared_bytes', found '1024'"),
        ("sm_80:multiprocessors=many", "as 'multiprocessors', found 'many'"),
        ("pallas:", "has no fact ''"),
    ],
)
def test_a_bad_target_is_refused(target, message):
    with pytest.raises(tilewright.Error, match=message):
        tilewright.compile(SOFTMAX, target, emulate=True)
    with pytest.raises(tilewright.Error, match=f"pass 'lower': .*{message}"):
        ir.PassManager(f"lower{{target={target}}}")


def test_a_pass_refuses_a_target_of_another_kind():
    with pytest.raises(tilewright.Error, match="unknown GPU target 'avx2'; expected one of gpu, cuda"):
        ir.PassManager("schedule-gpu{target=avx2}")
    with pytest.raises(tilewright.Error, match="needs device=gpu"):
        ir.PassManager("split-reductions{target=sm_80}")


@pytest.fixture
def caches(tmp_path, monkeypatch):
    """Makes this an AVX2 machine with caches of the given sizes."""

    def install(first, second):
        for index, fields in enumerate(
            [("Data", 1, first), ("Instruction", 1, "4K"), ("Unified", 2, second)]
        ):
            (folder := tmp_path / f"index{index}").mkdir(exist_ok=True)
            for name, value in zip(("type", "level", "size"), fields, strict=True):
                (folder / name).write_text(f"{value}\n")
        host.this_cpu.cache_clear()

    monkeypatch.setattr(host, "_CACHES", str(tmp_path))
    monkeypatch.setattr(host, "best_isa", lambda: "avx2")
    yield install
    host.this_cpu.cache_clear()


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("48K", "2048K", "avx2"),
        ("16K", "128K", "avx2:l1_bytes=16384:l2_bytes=131072"),
        ("0K", "plenty", "avx2"),
    ],
)
def test_the_printed_pipeline_names_the_host(caches, first, second, name):
    caches(first, second)
    assert set(re.findall(r"target=([^ }]+)", str(ir.PassManager("lower,schedule-cpu")))) == {name}


def test_the_key_changes_with_the_facts_of_the_target(caches):
    def key(target):
        return request_for(SOFTMAX, target, None).key()

    caches("32K", "256K")
    targets = ("cpu", "avx2", "avx2:cores=4", "cuda", "sm_80", "sm_80:multiprocessors=56", "pallas")
    keys = list(map(key, targets))
    assert len(set(keys)) == len(targets)
    caches("32K", "128K")
    assert [key(target) == old for target, old in zip(targets, keys, strict=True)] == [False, *[True] * 6]


_DRIVER = """extern "C" {
int cuInit(unsigned) { return STATUS; }
int cuCtxGetDevice(int*) { return 201; }
int cuDeviceGet(int* device, int number) { *device = number; return 0; }
int cuDeviceGetAttribute(int* value, int which, int) {
  *value = which == 75 ? MAJOR : which == 76 ? 0 : which == 97 ? 101376 : which == 16 ? 170 : 50 << 20;
  return 0;
}}"""


@pytest.mark.parametrize(
    ("status", "major", "expected"),
    [
        (0, 12, r"schedule-gpu\{target=sm_90:capability=120:shared_bytes=101376:multiprocessors=170\}"),
        (0, 7, "needs sm_75 .* this card is sm_70"),
        (100, 9, "cuInit gave error 100: choose cuda"),
        (None, None, "has no CUDA driver"),
    ],
)
def test_the_target_gpu_is_read_from_the_driver(status, major, expected, tmp_path, monkeypatch):
    library = tmp_path / "driver.so"
    if status is not None:
        flags = [
            "-shared",
            "-fPIC",
            f"-DSTATUS={status}",
            f"-DMAJOR={major}",
            "-x",
            "c++",
            "-",
            "-o",
            library,
        ]
        subprocess.run([*find_compiler().command, *flags], input=_DRIVER.encode(), check=True)
    monkeypatch.setattr(host, "_CUDA_DRIVER", str(library))
    try:
        outcome = str(ir.PassManager("lower{target=gpu}"))
    except tilewright.Error as error:
        outcome = error.message
    assert re.search(expected, outcome), outcome


def test_a_pass_that_runs_again_keeps_its_target():
    passes = ir.PassManager("widen,decompose,schedule-gpu{target=sm_75},tix-to-tile")
    assert [step.target for step in passes if step.name == "schedule-gpu"] == ["sm_75", "sm_75"]


@pytest.mark.parametrize("text", [SOFTMAX, matmul(8192, 8192, 4096)], ids=["softmax", "product"])
def test_an_h100_gets_the_code_for_any_card(text):
    assert emitted(text, "sm_90") == emitted(text, "cuda")


def test_a_card_with_few_multiprocessors_gets_larger_tiles_and_the_same_values():
    pytest.importorskip("triton")
    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 5, shape).astype(np.float16) for shape in [(128, 64), (64, 128)])
    few, many = (
        tilewright.compile(matmul(128, 128, 64), t, emulate=True) for t in ("sm_75:multiprocessors=1", "cuda")
    )
    assert "B0=128" in few.source and "B0=32" in many.source
    assert_close(few(a, b), a.astype(np.float32) @ b.astype(np.float32))


def test_only_a_card_that_has_descriptors_gets_them():
    text = matmul(256, 256, 256)
    assert "TensorDescriptor" in emitted(text, "sm_90", options="tma=always")
    with pytest.warns(Remark, match="no tensor descriptors: sm_89 has none"):
        assert "TensorDescriptor" not in emitted(text, "sm_89", options="tma=always")


def test_a_tpu_with_less_memory_gets_smaller_blocks():
    def widest(target):
        module = run_pipeline(SOFTMAX, f"linalg-to-tix,fuse,schedule-tpu{{target={target}}}")
        return max(np.prod(op.lane_counts) for op in module.walk() if op.name == "tix.kernel")

    assert widest("pallas:memory_bytes=1048576") < widest("pallas")
