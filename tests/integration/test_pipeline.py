"""Properties of `lower` as a whole. TILEWRIGHT_RESUME_ALL=1 resumes the whole corpus after every pass."""

import os
import re

import pytest
from support import corpus_cases, run_pipeline

from tilewright.diagnostics import location_of
from tilewright.dialects import tix
from tilewright.dialects.common.buffers import shape_of
from tilewright.dialects.common.scalar import function_of
from tilewright.frontends.printer import print_module
from tilewright.frontends.reader import parse_module
from tilewright.lowering.pipelines.emitters import EMITTERS
from tilewright.lowering.pipelines.lower import Lower
from tilewright.lowering.pipelines.manager import run_passes

EMITTER_OF = {"avx2": "cpp", "avx512": "cpp", "cuda": "triton"}
SOME = ("softmax_loc", "cross_entropy", "rotary_embedding", "jax_conv_pool_nhwc", "dyn_matmul_relu")
RESUMED = () if "TILEWRIGHT_RESUME_ALL" in os.environ else SOME


def emit(module, target):
    return EMITTERS[EMITTER_OF[target]].emit(module).source


def count(module, name):
    return sum(name in (op.name, function_of(op)) for op in module.walk())


def stages(text, target):
    """Yields the passes that are left, and the module, after each pass."""
    module, passes = parse_module(text), Lower(target).expand()
    for number, step in enumerate(passes):
        run_passes(module, [step], verify_each=True)
        yield passes[number + 1 :], module


@pytest.mark.parametrize("target", ["avx2", "cuda"])
@pytest.mark.parametrize("case", corpus_cases(*RESUMED), ids=str)
def test_resuming_from_text_after_any_pass_emits_the_same_code(case, target):
    expected, previous = emit(run_pipeline(case.text, f"lower{{target={target}}}"), target), None
    for remaining, module in stages(case.text, target):
        if (text := print_module(module, debuginfo=True)) != previous:
            resumed, previous = parse_module(text), text
            run_passes(resumed, remaining, verify_each=False)
            assert emit(resumed, target) == expected, f"with {len(remaining)} passes left"


@pytest.mark.parametrize("target", ["avx512", "cuda"])
def test_source_locations_survive_lowering(target):
    (case,) = corpus_cases("layer_norm")
    module, lines = run_pipeline(case.text, f"lower{{target={target}}}"), case.text.splitlines()
    subtractions = [op for op in module.walk() if function_of(op) == "subf"]
    assert subtractions
    assert all("arith.subf" in lines[location_of(op).line - 1] for op in subtractions)


@pytest.mark.parametrize(
    "case",
    corpus_cases(
        "softmax_loc", "dyn_masked_softmax", "jax_softmax_argmax", "log_softmax_outer", "layer_norm",
        "dyn_add_layer_norm", "jax_layer_norm_primitive", "rms_norm_bf16",
        "dyn_embedding", "dyn_cat_split_heads",
    ),
    ids=str,
)  # fmt: skip
def test_one_kernel_and_no_temporary(case):
    module = run_pipeline(case.text, "linalg-to-tix,fuse,bufferize")
    assert count(module, "tix.kernel") == 1
    assert count(module, "tix.alloc") == len(case.res_dtypes)


def test_exporters_idioms_cost_nothing():
    cleanup = "linalg-to-tix,fuse,simplify-indices,canonicalize,hoist,cse"
    (softmax,), (layer_norm,), (embedding,) = map(
        corpus_cases, ("softmax_loc", "layer_norm", "dyn_embedding")
    )
    reductions = [op for op in run_pipeline(softmax.text, cleanup).walk() if isinstance(op, tix.ReduceOp)]
    assert [len(op.results) for op in reductions] == [1, 1], "the dead argmax is gone"
    assert "arith.constant 1.000000e-05 : f64" not in print_module(run_pipeline(layer_norm.text, cleanup))
    (kernel,) = [op for op in run_pipeline(embedding.text, cleanup).walk() if isinstance(op, tix.KernelOp)]
    assert (count(kernel, "tix.check"), count(kernel, "cf.assert")) == (1, 0)


def chain(steps, step, shape="64"):
    """A function that applies `step(previous, name)` to a tensor again and again."""
    type_ = f"tensor<{shape}xf32>"
    lines = [step(f"%v{k}", f"%v{k + 1}").replace("TYPE", type_) for k in range(steps)]
    return "\n".join(
        [f"func.func @main(%v0: {type_}) -> {type_} {{", *lines, f"return %v{steps} : {type_}", "}"]
    )


@pytest.mark.parametrize("target", ["scalar", "cuda"])
def test_repeated_squaring_stays_one_load_and_n_multiplies(target):
    text = chain(
        40, lambda old, new: f"{new} = linalg.mul ins({old}, {old} : TYPE, TYPE) outs({old} : TYPE) -> TYPE"
    )
    fused = False
    for remaining, module in stages(text, target):
        assert count(module, "mulf") == 40
        fused = fused or not any(step.name == "fuse" for step in remaining)
        assert not fused or sum(op.name.endswith("load") for op in module.walk()) == 1
    source = emit(module, "cuda" if target == "cuda" else "avx2")
    assert len(re.findall(r"\b(\w+) \* \1\b", source)) == 40
    assert source.count("tl.load") == (target == "cuda")


def test_a_chain_of_stencils_does_not_multiply():
    def step(old, new):
        return f"""
        {new}_head = tensor.extract_slice {old}[0] [1] [1] : TYPE to tensor<1xf32>
        {new}_tail = tensor.extract_slice {old}[1] [63] [1] : TYPE to tensor<63xf32>
        {new}_roll = tensor.concat dim(0) {new}_tail, {new}_head : (tensor<63xf32>, tensor<1xf32>) -> TYPE
        {new} = arith.addf {old}, {new}_roll : TYPE"""

    sizes = [sum(1 for _ in run_pipeline(chain(n, step), "linalg-to-tix,fuse").walk()) for n in (30, 60)]
    assert sizes[1] < 2.3 * sizes[0]


def test_a_long_chain_needs_no_recursion():
    module = run_pipeline(
        chain(1200, lambda old, new: f"{new} = math.sin {old} : TYPE"), "lower{target=scalar}"
    )
    assert count(module, "sin") == 1200
    # The chain is cut into three kernels, and the result's buffer serves the first of them too.
    assert [shape_of(op.results[0].type) for op in module.walk() if op.name == "tix.alloc"] == [(64,), (64,)]
