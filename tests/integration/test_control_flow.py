"""Loops and branches on tensors, on every target."""

import numpy as np
import pytest
from generated.mlir.control import control_program
from support import assert_close, corpus_cases, mlir_opt, run_pipeline
from support.each_target import GPU, compiled, on_each_target
from xdsl.dialects.builtin import StringAttr

import tilewright
from tilewright import ir
from tilewright.dialects import tix
from tilewright.entry_points import choose_entry
from tilewright.passes.analysis.walks import host_ops
from tilewright.reference.interpreter import interpret
from tilewright.tools import cli, opt_tool

CONSTANTS = "%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index"
V, M, W = "tensor<?xf32>", "tensor<?x16xf32>", "tensor<16x16xf32>"


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


RECURRENCE = f"""func.func @main(%xs: tensor<?x8x16xf32>, %w: {W})
    -> (tensor<8x16xf32>, tensor<?x8x16xf32>) {{
  {CONSTANTS}
  %steps = tensor.dim %xs, %c0 : tensor<?x8x16xf32>
  %zeros = arith.constant dense<0.0> : tensor<8x16xf32>
  %none = tensor.empty(%steps) : tensor<?x8x16xf32>
  %r:2 = scf.for %t = %c0 to %steps step %c1 iter_args(%h = %zeros, %all = %none)
      -> (tensor<8x16xf32>, tensor<?x8x16xf32>) {{
    %x = tensor.extract_slice %xs[%t, 0, 0] [1, 8, 16] [1, 1, 1] : tensor<?x8x16xf32> to tensor<8x16xf32>
    %sum = linalg.matmul ins(%h, %w : tensor<8x16xf32>, {W}) outs(%x : tensor<8x16xf32>) -> tensor<8x16xf32>
    %next = math.tanh %sum : tensor<8x16xf32>
    %more = tensor.insert_slice %next into %all[%t, 0, 0] [1, 8, 16] [1, 1, 1]
      : tensor<8x16xf32> into tensor<?x8x16xf32>
    scf.yield %next, %more : tensor<8x16xf32>, tensor<?x8x16xf32>
  }}
  return %r#0, %r#1 : tensor<8x16xf32>, tensor<?x8x16xf32>
}}"""


@on_each_target
def test_a_recurrence_keeps_every_step(target):
    program, w = compiled(RECURRENCE, target), normal(16, 16) / 4
    for xs in (normal(0, 8, 16), normal(1, 8, 16), normal(6, 8, 16)):
        h, kept = np.zeros((8, 16), np.float32), np.empty_like(xs)
        for t, x in enumerate(xs):
            h = kept[t] = np.tanh(h @ w + x)
        assert_close(program(xs, w), (h, kept), 1e-4, 1e-5)


@pytest.mark.parametrize("target", ["cpu", "emulated", GPU])
def test_a_strided_argument_starts_a_loop(target):
    xs, w = normal(8, 3, 16).transpose(1, 0, 2), normal(16, 16).T
    expected = interpret(run_pipeline(RECURRENCE), [xs, w])
    assert_close(compiled(RECURRENCE, target)(xs, w), expected, 1e-4, 1e-5)


HALVING = f"""func.func @main(%x: {V}, %limit: f32) -> ({V}, i32, f32) {{
  %zero = arith.constant 0 : i32  %one = arith.constant 1 : i32  %half = arith.constant 0.5 : f32
  %r:3 = scf.while (%a = %x, %count = %zero, %scale = %half) : ({V}, i32, f32) -> ({V}, i32, f32) {{
    %start = arith.constant dense<0.0> : tensor<f32>
    %box = linalg.reduce {{ arith.maximumf }} ins(%a : {V}) outs(%start : tensor<f32>) dimensions = [0]
    %largest = tensor.extract %box[] : tensor<f32>
    %goes_on = arith.cmpf ogt, %largest, %limit : f32
    scf.condition(%goes_on) %a, %count, %scale : {V}, i32, f32
  }} do {{
  ^bb0(%b: {V}, %done: i32, %factor: f32):
    %next = linalg.map ins(%b : {V}) outs(%b : {V}) (%e: f32, %o: f32) {{
      %scaled = arith.mulf %e, %factor : f32
      linalg.yield %scaled : f32
    }}
    %more = arith.addi %done, %one : i32
    %less = arith.mulf %factor, %half : f32
    scf.yield %next, %more, %less : {V}, i32, f32
  }}
  return %r#0, %r#1, %r#2 : {V}, i32, f32
}}"""


@on_each_target
def test_a_loop_runs_until_its_data_says_so(target):
    program, x = compiled(HALVING, target), np.array([3, 100, -7], np.float32)
    assert_close(program(x, np.float32(2)), (x / 64, np.int32(3), np.float32(1 / 16)))
    assert_close(program(x, np.float32(100)), (x, np.int32(0), np.float32(0.5)))


def test_the_tools_do_not_wait_for_a_loop_that_made_up_inputs_never_end(tmp_path, capsys):
    (source := tmp_path / "halving.mlir").write_text(HALVING)
    assert opt_tool.main([str(source), "--linalg-to-tix", "--bufferize", "--check-each-pass"]) == 0
    assert "kept its results" in capsys.readouterr().err
    assert cli.main(["explain", str(source), "-o", str(page := tmp_path / "page.html")]) == 0
    assert "Nothing is measured" in page.read_text()


LOOKUPS = f"""func.func @main(%table: {V}, %ids: tensor<4xi32>, %n: index) -> tensor<4xf32> {{
  {CONSTANTS}
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%found = %zeros) -> tensor<4xf32> {{
    %id = tensor.extract %ids[%i] : tensor<4xi32>
    %place = arith.index_cast %id : i32 to index
    %value = tensor.extract %table[%place] : {V}
    %more = tensor.insert %value into %found[%i] : tensor<4xf32>
    scf.yield %more : tensor<4xf32>
  }}
  return %r : tensor<4xf32>
}}"""


@on_each_target
def test_only_a_trip_that_runs_can_fail(target):
    program, table = compiled(LOOKUPS, target), np.array([5, 6, 7], np.float32)
    assert_close(program(table, np.array([2, 0, 9, 9], np.int32), 2), np.array([7, 5, 0, 0], np.float32))
    for ids, trips in (([2, 0, 9, 1], 3), ([2, 0, 1, 1], 5)):
        with pytest.raises(tilewright.Error, match=r"out of (range|bounds)"):
            np.asarray(program(table, np.array(ids, np.int32), trips))
            tilewright.synchronize()


GUARDED = f"""func.func @main(%x: {V}, %y: {V}, %n: index) -> {V} {{
  {CONSTANTS}
  %limit = arith.constant 100 : index
  %is_small = arith.cmpi ult, %n, %limit : index
  %r = scf.if %is_small -> {V} {{
    %length = tensor.dim %x, %c0 : {V}
    %wide = tensor.empty(%length, %n) : tensor<?x?xf32>
    %spread = linalg.broadcast ins(%x : {V}) outs(%wide : tensor<?x?xf32>) dimensions = [1]
    %sum = linalg.reduce {{ arith.addf }} ins(%spread : tensor<?x?xf32>) outs(%y : {V}) dimensions = [1]
    scf.yield %sum : {V}
  }} else {{
    scf.yield %x : {V}
  }}
  return %r : {V}
}}"""


@on_each_target
def test_the_checks_of_a_branch_hold_only_there(target):
    program, x = compiled(GUARDED, target), np.arange(3, dtype=np.float32)
    assert_close(program(x, x + 1, 4), 5 * x + 1)
    for n in (-1, 2**46):
        assert_close(program(x, x[:2], n), x)
    with pytest.raises(tilewright.Error, match=r":9:5: error: .*size"):
        program(x, x[:2], 4)


def test_a_tensor_cannot_grow_from_trip_to_trip():
    text = f"""func.func @main(%x: {V}, %n: index) -> {V} {{ {CONSTANTS}
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> {V} {{
        %b = tensor.concat dim(0) %a, %a : ({V}, {V}) -> {V}
        scf.yield %b : {V}
      }}
      return %r : {V}
    }}"""
    program = tilewright.compile(text)
    assert_close(program(normal(3), 0), normal(3))
    with pytest.raises(tilewright.Error, match=r"2:7: error: a tensor that scf.for carries changes its size"):
        program(normal(3), 1)


@pytest.mark.parametrize(("text", "kernels"), [(RECURRENCE, 1), (HALVING, 3), (LOOKUPS, 1)], ids=range(3))
@pytest.mark.parametrize("last", ["bufferize", "schedule-gpu,bufferize"])
def test_a_trip_allocates_nothing_and_copies_nothing(text, kernels, last):
    def trip(pipeline):
        (function,) = run_pipeline(text, pipeline).ops
        loop = next(op for op in function.body.block.ops if op.name in ("scf.for", "scf.while"))
        return [op for region in loop.regions for op in host_ops(region.block)]

    before, after = trip("linalg-to-tix,fuse"), trip(f"linalg-to-tix,fuse,{last}")
    assert not any(isinstance(op, tix.AllocOp) for op in after)
    assert [sum(isinstance(op, tix.KernelOp) for op in ops) for ops in (before, after)] == [kernels] * 2


@mlir_opt.needs_mlir
@pytest.mark.parametrize("target", ["interpreter", "cpu", "emulated", GPU])
def test_a_product_that_mlir_has_tiled(target):
    text = mlir_opt.tile(mlir_opt.MATMUL, 4, 8, 6)(f"""func.func @main(%a: {M}, %b: {W}, %c: {M}) -> {M} {{
      %r = linalg.matmul ins(%a, %b : {M}, {W}) outs(%c : {M}) -> {M}
      return %r : {M}
    }}""")
    assert text.count("scf.for") == 3
    a, b, c = normal(10, 16), normal(16, 16), normal(10, 16) + 1
    assert_close(compiled(text, target)(a, b, c), a @ b + c, 1e-4, 1e-4)


def in_a_loop(case):
    """Its function gives the initial values from one set of arguments, and each trip's from another."""
    function = choose_entry(module := case.module(), case.entry)
    inputs, outputs = (
        ", ".join(map(str, types))
        for types in (function.function_type.inputs, function.function_type.outputs)
    )
    count, names = len(function.function_type.outputs), range(len(function.args))
    function.sym_name, function.sym_visibility = StringAttr("step"), StringAttr("private")

    def listed(prefix):
        return ", ".join(f"%{prefix}#{k}" for k in range(count))

    def call(prefix):
        return f"func.call @step({', '.join(f'%{prefix}{k}' for k in names)}) : ({inputs}) -> ({outputs})"

    parameters = [f"%{prefix}{k}: {function.args[k].type}" for prefix in "xy" for k in names]
    carried = ", ".join(f"%a{k} = %first#{k}" for k in range(count))
    return f"""{" ".join(map(ir.to_text, module.ops))}
    func.func @main({", ".join([*parameters, "%n: index"])}) -> ({outputs}) {{ {CONSTANTS}
      %first:{count} = {call("x")}
      %last:{count} = scf.for %i = %c0 to %n step %c1 iter_args({carried}) -> ({outputs}) {{
        %next:{count} = {call("y")}
        scf.yield {listed("next")} : {outputs}
      }}
      return {listed("last")} : {outputs}
    }}"""


@pytest.mark.parametrize("target", ["cpu", GPU])
@pytest.mark.parametrize("case", corpus_cases()[::3], ids=str)
def test_an_exported_program_as_the_body_of_a_loop(case, target):
    program = compiled(in_a_loop(case), target)
    case.check(lambda *arguments: program(*map(np.zeros_like, arguments), *arguments, 2))


def check_generated(seed, make):
    program = control_program(seed)
    source, function = run_pipeline(program.text), make(program.text)
    for arguments in program.samples:
        kept = [array.copy() for array in arguments[:2]]
        assert_close(function(*arguments), interpret(source, arguments))
        assert_close(arguments[:2], kept)


@pytest.mark.parametrize("seed", range(100, 160))
def test_generated_programs_on_buffers(seed):
    def on_buffers(text):
        module = run_pipeline(text, "linalg-to-tix,fuse,cse,bufferize")
        return lambda *arguments: interpret(module, arguments)

    check_generated(seed, on_buffers)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("target", ["cpu", "emulated", GPU, "pallas"])
def test_generated_programs(seed, target):
    check_generated(seed, lambda text: compiled(text, target))
