"""What mlir-opt makes by tiling, packing and bufferizing gives mlir-runner's values, in whole kernels."""

import functools
import re

import numpy as np
import pytest
from generated.mlir.mlir_runner import run_upstream
from support import mlir_opt as m

import tilewright
from tilewright import ir
from tilewright.frontends.printer import print_module

pytestmark = m.needs_mlir
# Each is a program, the shapes of its arguments, and that of its result.
PROGRAMS = {
    "product": (m.product(100, 72, 90), [(100, 72), (72, 90), (90,)], (100, 90)),
    "dynamic product": (m.product("?", 64, 32), [(70, 64), (64, 32), (32,)], (70, 32)),
    "softmax": (m.softmax(100, 72), [(100, 72)], (100, 72)),
    "convolution": (m.convolution(21), [(2, 21, 21, 8), (3, 3, 8, 16)], (2, 10, 10, 16)),
}
CONVOLUTION = "linalg.conv_2d_nhwc_hwcf"
CASES = {
    **{f"product, {name}": recipe for name, recipe in m.PRODUCT_RECIPES.items()},
    **{
        f"dynamic product, {name}": m.PRODUCT_RECIPES[name]
        for name in ("tiled", "packed", "forall and bufferized")
    },
    **{f"softmax, {name}": recipe for name, recipe in m.SOFTMAX_RECIPES.items()},
    "convolution, halos": [m.tile(CONVOLUTION, 0, 4, 5, 8), m.CLEAN],
    "convolution, channels": [m.tile(CONVOLUTION, 0, 5, 0, 0, 0, 0, 4), m.BUFFERIZE_ALL],
}


def upstream_result(text, arguments, shape):
    if "linalg.softmax" in text:
        # mlir-runner needs it decomposed, and `run_upstream` a function with no module around it.
        text = re.sub(r"(?m)^(module \{|\})$", "", m.DECOMPOSE(text))
    return run_upstream(text, arguments, [np.empty(shape, np.float32)])[0]


@functools.cache
def sample(program):
    text, shapes, result_shape = PROGRAMS[program]
    arguments = [
        np.random.default_rng(n).standard_normal(shape, np.float32) for n, shape in enumerate(shapes)
    ]
    return arguments, upstream_result(text, arguments, result_shape)


@pytest.mark.parametrize("case", CASES)
def test_values_and_no_loop_left(case):
    program = case.partition(",")[0]
    text, (arguments, expected) = m.made_by(CASES[case], PROGRAMS[program][0]), sample(program)
    for generic in (False, True):
        m.mlir_opt(print_module(ir.parse(text), generic))
    without_untiling, module = ir.parse(m.mlir_opt(text, "--mlir-print-op-generic")), ir.parse(text)
    ir.PassManager("symbol-dce,memrefs-to-tensors,linalg-to-tix").run(without_untiling)
    for source, target in ((text, "interpreter"), (without_untiling, "interpreter"), (text, "cpu")):
        np.testing.assert_allclose(
            tilewright.compile(source, target)(*arguments), expected, rtol=1e-4, atol=2e-5
        )
    ir.PassManager("memrefs-to-tensors,untile").run(module)
    assert "scf.for" not in ir.to_text(module)


@pytest.mark.parametrize(
    "lowering", [["--convert-linalg-to-loops"], ["--buffer-results-to-out-params=modify-public-functions"]]
)
def test_scalar_loops_and_out_parameters(lowering):
    arguments = [
        np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((5, 4), (4, 3), (3,))
    ]
    text = m.mlir_opt(m.BUFFERIZE_ALL(m.product(5, 4, 3)), *lowering)
    expected = upstream_result(m.product(5, 4, 3), arguments, (5, 3))
    for target in ("interpreter", "cpu"):
        out = [np.zeros((5, 3), np.float32)] * ("%arg3: memref" in text)
        result = tilewright.compile(text, target)(*arguments, *out)
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)
        assert all(x is result for x in out)
