"""`tilewright.compile`, from source to results."""

import re
import tomllib
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_close, corpus_cases, needs_isa, python_output, run_pipeline
from support.each_target import compiled

import tilewright
from tilewright import Error
from tilewright.errors import Remark
from tilewright.frontends.printer import print_module
from tilewright.frontends.reader import parse_module

X = np.arange(12, dtype=np.float32).reshape(3, 4)
TARGETS = pytest.mark.parametrize("target", ["interpreter", "cpu", "cuda"])


def binary(name="main", op="addf", shape="3x4", visibility=""):
    type_ = f"tensor<{shape}xf32>"
    return f"""func.func {visibility} @{name}(%x: {type_}, %y: {type_}) -> {type_} {{
  %r = linalg.map {{ arith.{op} }} ins(%x, %y : {type_}, {type_}) outs(%x : {type_})
  return %r : {type_}
}}
"""


def test_the_version_is_the_projects():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert tilewright.__version__ == project["version"]


@pytest.mark.parametrize("target", ["interpreter", "cpu"])
def test_text_files_and_modules(target, tmp_path):
    path = tmp_path / "a 'b' é.mlir"
    path.write_bytes(b"\xef\xbb\xbf" + binary().replace("\n", "\r\n").encode())
    module = parse_module(binary())
    before = print_module(module)
    programs = [tilewright.compile(source, target) for source in (binary(), path, module)]
    assert len({re.sub(r"  // \S+:\d+", "", program.source) for program in programs}) == 1
    assert ("linalg.map" if target == "interpreter" else 'extern "C"') in programs[0].source
    for program in programs:
        assert_close(program(X, X), X * 2)
    assert print_module(module) == before


@TARGETS
@pytest.mark.parametrize("shape", ["3x4", "?x?"])
def test_strided_arguments(target, shape):
    program = compiled(binary(shape=shape), target)
    wide = np.arange(72, dtype=np.float32).reshape(6, 12)
    for x, y in [(np.asfortranarray(X), wide[::2, 1:5]), (np.broadcast_to(X[0], (3, 4)), X[::-1])]:
        assert_close(program(x, y), x + y)


@TARGETS
def test_torch_in_and_torch_out(target):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    (case,) = corpus_cases("rms_norm_bf16")
    arguments, (expected,) = next(case.samples())
    result = compiled(case.path, target)(*(torch.tensor(a.astype(np.float32)).bfloat16() for a in arguments))
    assert result.dtype == torch.bfloat16 and result.is_contiguous()
    assert_close(result.float().numpy(), expected.astype(np.float32), case.rtol, case.atol)


@TARGETS
def test_an_index_out_of_range(target):
    (case,) = corpus_cases("dyn_embedding")
    (table, ids, *rest), expected = next(case.samples())
    program = compiled(case.path, target)
    with pytest.raises(Error, match=r"dyn_embedding\.mlir:\d+:\d+: error: .*index"):
        program(table, ids + len(table), *rest)
    assert_close(program(table, ids, *rest), expected, case.rtol, case.atol)


@TARGETS
def test_sizes_that_disagree(target):
    with pytest.raises(Error, match=r"<string>:2:\d+: error: .*size"):
        compiled(binary(shape="?x?"), target)(X, X[:2])


@TARGETS
def test_names_and_messages_stay_text(target):
    source = r"""func.func @"class \"é\" */"(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
      %c0 = arith.constant 0 : index
      %ok = arith.cmpi sge, %n, %c0 : index
      cf.assert %ok, "a \\ b \"é\"\0A\\"
      return %x : tensor<?xf32>
    }"""
    for _ in range(2):
        program = compiled(source, target)
        result = program(X[0], 1)
        assert_close(result, X[0])
        assert not np.shares_memory(result, X)
        with pytest.raises(Error) as failure:
            program(X[0], -1)
        assert failure.value.message.startswith('a \\ b "é"\n\\')
        assert failure.value.location == ("<string>", 4, 7)


def test_the_choice_of_entry():
    def result(source, entry=None):
        return tilewright.compile(source, "interpreter", entry)(X, X)

    assert_close(result(binary("f", "mulf") + binary("main", visibility="private")), X * X)
    assert_close(result(binary("f", "mulf") + binary("main")), X + X)
    assert_close(result(binary("f", "mulf", visibility="private") + binary("main"), "f"), X * X)


def test_a_sibling_that_cannot_be_compiled_does_no_harm():
    sibling = "func.func @other(%x: tensor<4xi128>) -> tensor<4xi128> { return %x : tensor<4xi128> }"
    assert_close(tilewright.compile(binary() + sibling)(X, X), X + X)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (binary(), {"target": "tpu"}, "unknown target 'tpu': choose one of cpu, gpu, scalar"),
        (binary(), {"simdlen": "256"}, "expected a number of bits as simdlen, found '256'"),
        (binary(), {"entry": "g"}, "no function is named 'g': choose one of main"),
        (binary("f") + binary("g"), {}, "set the entry to one of f, g"),
        ("module {}", {}, "the module defines no function"),
        ("model.mlir", {}, r"to compile a file, pass pathlib.Path\('model.mlir'\)"),
        (Path("missing.mlir"), {}, "cannot read 'missing.mlir'"),
        (42, {}, "expected MLIR text, a Path or an xDSL module as the source, found int"),
        ("func.func @f(", {}, "<string>:1:"),
        ("func.func @f(%x: vector<4xf32>) { return }", {}, "cannot pass a value of type vector<4xf32>"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_bad_requests(source, options, message):
    with pytest.raises(Error, match=message):
        tilewright.compile(source, **options)


def lowered(pipeline):
    return print_module(run_pipeline(binary(), pipeline))


@pytest.mark.parametrize("pipeline", ["linalg-to-tix", "linalg-to-tix,bufferize", "lower{target=scalar}"])
@pytest.mark.parametrize("target", ["interpreter", "cpu"])
def test_sources_that_are_already_lowered(pipeline, target):
    program = tilewright.compile(lowered(pipeline), target)
    assert_close(program(X, np.asfortranarray(X)), X + X)


@pytest.mark.parametrize(
    ("made_for", "target", "message"),
    [
        ("avx512", "avx2", "already lowered for avx512, which the target 'avx2' lacks"),
        ("avx2", "cuda", "already lowered for a CPU"),
        ("cuda", "cpu", "already lowered for a GPU"),
    ],
)
def test_sources_lowered_for_another_target(made_for, target, message):
    with pytest.raises(Error, match=message):
        tilewright.compile(lowered(f"lower{{target={made_for}}}"), target, emulate=True)


@needs_isa("avx2")
def test_simdlen_and_its_remark_on_a_cache_hit():
    source = binary(shape="?x?")
    assert "_mm256_" in tilewright.compile(source, simdlen=256).source
    with warnings.catch_warnings(action="error", category=Remark):
        assert "_mm" not in tilewright.compile(source, simdlen=1).source
    for _ in range(2):
        with pytest.warns(Remark, match="SIMD is off"):
            assert "_mm" not in tilewright.compile(source, "avx2", simdlen=512).source


def test_a_warm_cache_imports_neither_xdsl_nor_torch():
    script = f"""import sys, numpy, tilewright
x = numpy.ones((3, 4), "float32")
print(tilewright.compile({binary(op="subf")!r})(x, numpy.asfortranarray(x * 3)).sum())
print(*sorted({{"xdsl", "torch", "triton"}} & set(sys.modules)))"""
    assert python_output("-c", script) == "-24.0\nxdsl\n"
    assert python_output("-c", script) == "-24.0\n\n"


def test_a_damaged_translation_is_redone(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    source = tilewright.compile(binary(), "scalar").source
    (record,) = tmp_path.rglob("*.translation")
    record.write_bytes(record.read_bytes().replace(b"extern", b"broken"))
    assert tilewright.compile(binary(), "scalar").source == source


def test_threads_compile_and_call_at_once():
    def run(op):
        return tilewright.compile(binary(op=op, shape="3x?"), "scalar")(X, X + 1)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, ["addf", "subf", "mulf", "addf"]))
    assert_close(results, [2 * X + 1, X * 0 - 1, X * (X + 1), 2 * X + 1])


def test_synchronize_with_nothing_to_wait_for():
    assert (
        python_output("-c", "import sys, tilewright; tilewright.synchronize(); print('torch' in sys.modules)")
        == "False\n"
    )
