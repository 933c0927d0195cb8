"""Kernels run in threads with 128 KiB of stack."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import build_flags, run_pipeline

from tilewright.lowering.emit.cpp import emit_cpp
from tilewright.runtime.toolchain import find_compiler

MATRIX = "tensor<1024x1024xf32>"
PRODUCT = f"""func.func @main(%a: {MATRIX}) -> {MATRIX} {{
  %zero = arith.constant dense<0.0> : {MATRIX}
  %r = linalg.matmul ins(%a, %a : {MATRIX}, {MATRIX}) outs(%zero : {MATRIX}) -> {MATRIX}
  return %r : {MATRIX}
}}"""
# Each product but the last is a temporary buffer of the entry.
SMALL = "tensor<112x112xf32>"
STEP = f"%r{{1}} = linalg.matmul ins(%r{{0}}, %r{{0}} : {SMALL}, {SMALL}) outs(%zero : {SMALL}) -> {SMALL}"
CHAIN = f"""func.func @main(%r0: {SMALL}) -> {SMALL} {{
  %zero = arith.constant dense<0.0> : {SMALL}
  {" ".join(STEP.format(n, n + 1) for n in range(4))}
  return %r4 : {SMALL}
}}"""
COUNTING_HOST = """
#include <stdio.h>
int main() {
  static float a[1 << 20], r[1 << 20];
  void* const buffers[] = {a, r};
  const int code = tw_main(buffers, nullptr);
  printf("%d %d %d ", code, allocated, freed);
  refuses = true;
  printf("%d", tw_main(buffers, nullptr));
}"""
COUNTERS = """#include <immintrin.h>
#include <stdlib.h>
static int allocated, freed;
static bool refuses;
#define malloc(bytes) (refuses ? nullptr : (++allocated, malloc(bytes)))
#define free(memory) (++freed, free(memory))
"""


def test_products_in_small_threads_and_small_openmp_workers():
    script = f"""import threading, numpy as np, tilewright
def work():
    for text, n in (({PRODUCT!r}, 1024), ({CHAIN!r}, 112)):
        print(np.array_equal(tilewright.compile(text)(np.eye(n, dtype="f")), np.eye(n)))
threading.stack_size(128 << 10)
threading.Thread(target=work).start()"""
    environment = os.environ | {"OMP_STACKSIZE": "128K", "OMP_NUM_THREADS": "2"}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "True\nTrue\n", "")


@pytest.mark.parametrize("target", ["scalar", "avx2", "avx512"])
@pytest.mark.parametrize("text", [PRODUCT, CHAIN], ids=["product", "chain"])
def test_no_function_has_large_arrays_on_the_stack(text, target):
    source = emit_cpp(run_pipeline(text, f"lower{{target={target}}}")).source
    for function in source.split("\n}\n"):
        assert 4 * sum(map(int, re.findall(r"alignas\(64\) float \w+\[(\d+)\]", function))) <= 48 << 10


def test_scratch_is_allocated_once_and_freed(tmp_path):
    source = emit_cpp(run_pipeline(PRODUCT, "lower{target=cpu}")).source
    flags = [flag for flag in build_flags(source) if flag != "-fopenmp"]
    counters = COUNTERS if "immintrin" in source else COUNTERS.partition("\n")[2]
    Path(tmp_path, "main.cpp").write_text(counters + source + COUNTING_HOST)
    subprocess.run([*find_compiler().command, *flags, "main.cpp", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "main", text=True) == "0 1 1 -1"
