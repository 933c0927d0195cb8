"""Layers that repeat are lowered once, and give the values that they give apart."""

import functools
import random

import numpy as np
import pytest
from support import assert_close, count_ops, run_pipeline
from support.each_target import GPU, compiled, on_each_target

import tilewright
from tilewright import builder, ir
from tilewright.dialects import tix
from tilewright.reference.interpreter import interpret

T, ROWS = "tensor<8x8xf32>", "tensor<8xf32>"


def model(seed, count=5):
    """Layers of random ops and wiring. A few stray from the pattern, or have results that others need."""
    rng, lines, values, results = random.Random(seed), [], ["%x"], []
    kinds = ["matmul", "tanh", *rng.choices(["matmul", "tanh", "add", "transpose", "center", "masked"], k=5)]
    rng.shuffle(kinds)
    recipe = [(kind, rng.choice([1, 1, 1, 2]), rng.choice([2, 3, 9])) for kind in kinds]
    for layer in range(count):
        for kind, near, far in recipe:
            a, b = (values[-min(back + (rng.random() < 0.01), len(values))] for back in (near, far))
            values.append(name := f"%v{len(values)}")
            lines.append(_STEPS[kind].format(r=name, a=a, b=b, w=f"%w{layer}", T=T, ROWS=ROWS))
            results += [name] * (rng.random() < 0.01 or (seed % 3 == 0 and kind == "tanh"))
    results.append(values[-1])
    arguments = ", ".join(f"{name}: {T}" for name in ["%x", "%mask", *(f"%w{n}" for n in range(count))])
    types = ", ".join([T] * len(results))
    return f"""func.func @main({arguments}) -> ({types}) {{
      %zeros = arith.constant dense<0.0> : {T}  %none = arith.constant dense<0.0> : {ROWS}
      %empty = tensor.empty() : {T}  %kept = math.absf %mask : {T}
      {" ".join(lines)}
      return {", ".join(results)} : {types}
    }}"""


_STEPS = {
    "matmul": "{r} = linalg.matmul ins({a}, {w} : {T}, {T}) outs(%zeros : {T}) -> {T}\n",
    "tanh": "{r} = math.tanh {a} : {T}\n",
    "add": "{r} = arith.addf {a}, {b} : {T}\n",
    "masked": "{r} = arith.mulf {a}, %kept : {T}\n",
    "transpose": "{r} = linalg.transpose ins({a} : {T}) outs(%empty : {T}) permutation = [1, 0]\n",
    "center": "{r}_top = linalg.reduce {{ arith.maximumf }} ins({a} : {T})"
    " outs(%none : {ROWS}) dimensions = [1]\n"
    "{r}_wide = linalg.broadcast ins({r}_top : {ROWS}) outs(%empty : {T}) dimensions = [1]\n"
    "{r} = arith.subf {a}, {r}_wide : {T}\n",
}


def arguments_for(count=5):
    return list(np.random.default_rng(0).normal(size=(count + 2, 8, 8)).astype(np.float32) / 3)


@pytest.mark.parametrize(
    "pipeline",
    [
        "share-layers",
        "linalg-to-tix,share-layers,fuse,bufferize",
        "share-layers,linalg-to-tix,bufferize,inline{layers=true}",
    ],
)
def test_generated_models_keep_their_values(pipeline):
    shared = 0
    for seed in range(25):
        text, arguments = model(seed), arguments_for()
        module = run_pipeline(text, pipeline)
        assert_close(interpret(module, arguments), interpret(run_pipeline(text), arguments), 1e-4, 1e-5)
        shared += count_ops(module, tix.CallOp) > 0
    assert shared == 0 if "inline" in pipeline else shared >= 15


@on_each_target
@pytest.mark.parametrize("seed", [0, 1])
def test_shared_layers_run(seed, target):
    text, arguments = model(seed), arguments_for()
    assert count_ops(run_pipeline(text, "share-layers"), tix.CallOp) >= 3
    assert_close(compiled(text, target)(*arguments), interpret(run_pipeline(text), arguments), 1e-3, 1e-4)


@pytest.mark.parametrize("target", ["cpu", "emulated", GPU])
@pytest.mark.parametrize("turned", [{4}, {2, 3, 4, 5, 6}], ids=["one", "all"])
def test_weights_may_have_any_layout(turned, target):
    text, arguments = model(1), arguments_for()
    strided = [np.asfortranarray(a) if k in turned else a for k, a in enumerate(arguments)]
    assert_close(compiled(text, target)(*strided), interpret(run_pipeline(text), arguments), 1e-3, 1e-4)


def as_calls(count):
    step = f"%h{{1}} = func.call @layer(%h{{0}}, %w) : ({T}, {T}) -> {T}"
    return f"""func.func @main(%h0: {T}, %w: {T}) -> {T} {{
      {" ".join(step.format(n, n + 1) for n in range(count))}
      return %h{count} : {T}
    }}
    func.func private @layer(%x: {T}, %w: {T}) -> {T} {{
      %p = linalg.matmul ins(%x, %w : {T}, {T}) outs(%x : {T}) -> {T}
      %q = math.tanh %p : {T}
      %r = linalg.matmul ins(%q, %x : {T}, {T}) outs(%x : {T}) -> {T}
      return %r : {T}
    }}"""


@pytest.mark.parametrize("target", ["avx2", "cuda", "pallas"])
def test_more_layers_add_no_kernel_and_no_temporary(target):
    def counts(layers):
        names = [op.name for op in run_pipeline(as_calls(layers), f"lower{{target={target}}}").walk()]
        return names.count("vec.parallel") + names.count("tile.kernel"), names.count("tix.call"), len(names)

    (kernels, _, _), few, many = map(counts, (1, 4, 24))
    assert (few[:2], many) == ((kernels, 4), (kernels, 24, few[2] + 20))


def lookups(locations):
    lines = (
        f"""%p{k} = linalg.matmul ins(%h{k}, %w : {T}, {T}) outs(%w : {T}) -> {T}
        %h{k + 1} = tensor.generate {{ ^bb0(%i: index, %j: index):
          %row = tensor.extract %ids{k}[%i] : tensor<8xindex> {location}
          %v = tensor.extract %p{k}[%row, %j] : {T} {location}
          tensor.yield %v : f32 {location}
        }} : {T} {location}"""
        for k, location in enumerate(f'loc("model.py":{line}:1)' for line in locations)
    )
    ids = ", ".join(f"%ids{k}: tensor<8xindex>" for k in range(3))
    return f"func.func @main(%h0: {T}, %w: {T}, {ids}) -> {T} {{ {' '.join(lines)} return %h3 : {T} }}"


@on_each_target
@pytest.mark.parametrize(("lines", "calls"), [((7, 7, 7), 3), ((5, 6, 7), 0)], ids=["alike", "apart"])
def test_an_error_names_the_line_of_its_own_layer(lines, calls, target):
    text, arguments, ids = lookups(lines), arguments_for(0), np.arange(8)[::-1].copy()
    assert count_ops(run_pipeline(text, "share-layers"), tix.CallOp) == calls
    program, valid = compiled(text, target), [*arguments, ids, ids, ids]
    assert_close(program(*valid), interpret(run_pipeline(text), valid), 1e-3, 1e-4)
    with pytest.raises(tilewright.Error, match=r"model\.py:7:1: error: .*out of range"):
        np.asarray(program(*arguments, ids, ids, ids + 1))
        tilewright.synchronize()


def test_every_stage_with_shared_layers_is_a_source():
    module, arguments, stages = ir.parse(as_calls(3)), arguments_for(0), set()
    expected = interpret(module, arguments)

    def note(pass_, module):
        if pass_.name in ("share-layers", "fuse", "bufferize", "place-buffers"):
            stages.add(ir.to_text(module))

    ir.PassManager("lower").run(module, after_pass=note)
    assert len(stages) == 4
    for text in stages:
        assert_close(tilewright.compile(text)(*arguments), expected, 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("private @main_layer", "@main_layer", "expected a private function"),
        ("call @main_layer", "call @missing", "not a function of this module"),
        ("call @main_layer", "call @main", "expected a"),
    ],
)
def test_a_bad_call_is_refused(old, new, message):
    text = ir.to_text(run_pipeline(as_calls(3), "inline,share-layers"))
    with pytest.raises(tilewright.Error, match=f"error: 'tix.call' op .*{message}"):
        ir.parse(text.replace(old, new))


def test_the_layers_of_a_built_function_are_shared():
    def layer(h, w):
        product = f.compute([8, 8], lambda i, j: f.reduce("sum", [8], lambda k: h[i, k] * w[j, k]))
        return f.compute([8, 8], lambda i, j: builder.maximum(product[i, j], 0.0) + h[i, j])

    f, (x, *weights) = builder.Function("main"), arguments_for(2)
    module = f.finish(functools.reduce(layer, [f.tensor("f32", [8, 8]) for _ in range(4)]))
    program = tilewright.compile(module)
    assert program.source.count("= layer0_body(") == 3
    expected = functools.reduce(lambda h, w: np.maximum(h @ w.T, 0) + h, weights, x)
    assert_close(program(x, *weights), expected, 1e-4, 1e-5)
