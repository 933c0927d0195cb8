"""Programs at and beyond the documented limits, sizes that overflow, and memory that is not there."""

import re

import numpy as np
import pytest
from support import assert_close, run_pipeline
from support.each_target import compiled
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.lexer import Input

import tilewright
from tilewright import Error
from tilewright.dialects.common.limits import MAX_DEPTH, MAX_OPS
from tilewright.dialects.upstream import limited_parser
from tilewright.frontends import reader
from tilewright.frontends.printer import print_module
from tilewright.frontends.reader import parse_module
from tilewright.runtime import gpu

TARGETS = pytest.mark.parametrize("target", ["cpu", "cuda", "pallas"])


# Op count


def test_too_many_ops_are_refused_before_any_is_parsed():
    # The first line would be an error of its own.
    with pytest.raises(Error, match=f":{MAX_OPS + 1}:1: error: the file has more than 1,000,000 ops"):
        parse_module("cf.assert\n" * (MAX_OPS + 1))


def test_only_ops_count_as_ops(monkeypatch):
    text = """// arith.addf in a comment
    func.func @a.b(%x.y: !tile.block<B0 x f32>, %c: i1) {
      cf.assert %c, "see \\"math.exp\\" // or math.log" loc("model.py":1:2)
      %0 = "arith.constant"() <{value = 1.5e-3 : f32}> {flags = #arith.fastmath<none>} : () -> f32
      func.return
    }"""
    monkeypatch.setattr(limited_parser, "MAX_OPS", 4)
    limited_parser.check_op_count(Input(text, "in.mlir"))
    monkeypatch.setattr(limited_parser, "MAX_OPS", 3)
    with pytest.raises(Error, match=":5:7: error: the file has more than 3 ops"):
        parse_module(text)


def call_tree(levels, body):
    callers = "".join(
        f"func.func private @f{n + 1}(%c: i1) {{\n{body.replace('@f', f'@f{n}')}\nreturn }}\n"
        for n in range(levels)
    )
    return "func.func private @f0(%c: i1) { return }\n" + callers


CALL = "func.call @f(%c) : (i1) -> ()\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (call_tree(40, CALL * 2), "with its calls inlined, this function has more than 1,000,000 ops"),
        (
            call_tree(70, f"scf.if %c {{ {CALL} }}"),
            "with calls inlined, regions are nested more than 64 deep",
        ),
        (call_tree(40, CALL * 2) + f"func.func @f(%c: i1) {{ {CALL} return }}", "recursion is not supported"),
    ],
    ids=["count", "depth", "recursion"],
)
def test_calls_that_expand_too_far(text, message):
    with pytest.raises(Error, match=rf":\d+: error: .*{message}"):
        run_pipeline(text, "linalg-to-tix")


# Nesting


def aliases(count, step):
    return "#a0 = 1\n" + "".join(f"#a{n + 1} = {step.replace('#a', f'#a{n}')}\n" for n in range(count))


def affine_sum(count):
    return f"#m = affine_map<(d0) -> (d0{' + d0' * count})>\n"


@pytest.mark.parametrize(
    ("within", "beyond", "message"),
    [
        ("module {" * 64 + "}" * 64, "module {" * 10**5, "regions are nested more than 64 deep"),
        ("#m = " + "[" * 60 + "]" * 60, "#m = " + "[" * 10**5, "attributes or types are nested more than 64"),
        (
            aliases(60, "[#a]") + "#m = #a60",
            aliases(70, "[#a]"),
            "attributes or types are nested more than 64",
        ),
        (aliases(8, "[#a, #a]") + "#m = #a8", aliases(40, "[#a, #a]"), "expands to more than 100,000"),
        (affine_sum(128), affine_sum(10**4), "an affine expression is more than 128 operators deep"),
        ("#m = affine_map<() -> ((((1))))>", "#m = affine_map<() -> " + "(" * 10**4, "nested too deeply"),
    ],
    ids=["regions", "attributes", "alias depth", "alias size", "affine", "parentheses"],
)
def test_nesting(within, beyond, message):
    use = "\nmodule attributes {a.b = #m} {}" * within.startswith("#")
    text = print_module(parse_module(within + use))
    assert print_module(parse_module(text)) == text
    with pytest.raises(Error, match=rf":\d+: error: .*{message}"):
        parse_module(beyond)


def test_limits_hold_for_a_module_built_in_python(monkeypatch):
    module = ModuleOp([])
    for _ in range(2000):
        module = ModuleOp([module])
    with pytest.raises(Error, match="regions are nested more than 64 deep"):
        tilewright.compile(module)
    monkeypatch.setattr(reader, "MAX_OPS", 3)
    with pytest.raises(Error, match="the module has more than 3 ops"):
        tilewright.compile(ModuleOp([ModuleOp([]) for _ in range(4)]))


def nested(depth, opening, closing=""):
    """Adds 1 to each element, at the bottom of `depth` regions."""
    body = f"%r{depth} = arith.addf %v, %one : f32"
    for n in reversed(range(depth)):
        body = f"%r{n} = {opening.replace('#', str(n))} {{\n{body}\nscf.yield %r{n + 1} : f32 }}{closing}"
    return f"""func.func @main(%x: tensor<3xf32>, %n: index) -> tensor<3xf32> {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %one = arith.constant 1.0 : f32
      %y = linalg.map ins(%x : tensor<3xf32>) outs(%x : tensor<3xf32>) (%v: f32, %unused: f32) {{
        %c = arith.cmpi sgt, %n, %c0 : index
        {body}
        linalg.yield %r0 : f32
      }}
      return %y : tensor<3xf32>
    }}"""


def loops(depth):
    """Each runs `n` times, and starts from the value of the one around it."""
    source = nested(depth, "scf.for %i# = %c0 to %n step %c1 iter_args(%a# = %b#) -> (f32)")
    for n in range(depth):
        source = source.replace(f"= %b{n})", f"= %a{n - 1})" if n else "= %v)")
    return source.replace("addf %v,", f"addf %a{depth - 1},")


X = np.arange(3, dtype=np.float32)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_the_deepest_branches_run(target):
    source = nested(MAX_DEPTH - 2, "scf.if %c -> f32", " else { scf.yield %v : f32 }")
    assert_close(compiled(source, target)(X, 1), X + 1)


def test_the_deepest_loops_run():
    assert_close(tilewright.compile(loops(MAX_DEPTH - 2), "scalar")(X, 1), X + 1)


def test_the_deepest_loops_that_python_allows():
    assert_close(compiled(loops(20), "cuda")(X, 1), X + 1)
    with pytest.raises(Error, match=r":27:\d+: error: Triton kernels are Python, where at most 20 loops"):
        compiled(loops(21), "cuda")


def test_loops_too_deep_for_jax():
    with pytest.raises(Error, match="nest too deeply for JAX"):
        compiled(loops(MAX_DEPTH - 2), "pallas")(X, 1)


# Static sizes


@pytest.mark.parametrize(
    ("type_", "message"),
    [
        ("tensor<140737488355329xi8>", r"above the limit of 2\^47 elements"),
        ("tensor<4294967296x4294967296xf32>", r"above the limit of 2\^47 elements"),
        ("tensor<0x?x4294967296x4294967296xf32>", r"above the limit of 2\^47 elements"),
        ("memref<99999999999999999999999xf32>", r"above the limit of 2\^47 elements"),
        (f"tensor<{'1x' * 65}f32>", "expected a rank of at most 64, found 65"),
        ("vector<8192xf32>", "expected a vector of at most 4096 lanes"),
        ("memref<4xf32, strided<[140737488355329]>>", r"expected strides from 0 to 2\^47"),
        ("memref<4xf32, strided<[-1]>>", r"expected strides from 0 to 2\^47"),
        ("tensor<4x4xf32, strided<[1]>>", "expected 2 strides and no offset"),
        ("tensor<4xf32, strided<[1], offset: 3>>", "expected 1 strides and no offset"),
        ("memref<4xf32, affine_map<(i) -> (3 - i)>>", "expected the default layout or a strided one"),
    ],
    ids=lambda value: value[:24],
)
def test_types_that_are_refused(type_, message):
    with pytest.raises(Error, match=f":1:1: error: .*{message}"):
        parse_module(f"func.func @f(%x: {type_}) {{ return }}")


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("%0 = tensor.empty(%n) : tensor<?xf32>", r"tensor\.empty would have more than 2\^47 elements"),
        ("tix.kernel (%i < %n) {}", r"has the extent 281474976710656, which is above the limit of 2\^47"),
    ],
)
def test_constant_sizes_above_the_limit(op, message):
    with pytest.raises(Error, match=f":3:1: error: .*{message}"):
        tilewright.compile(f"func.func @f() {{\n%n = arith.constant {2**48} : index\n{op}\nreturn }}")


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("tix.constant dense<1> : tensor<67108865xi8> -> memref<67108865xi8>", "a splat of at most 2^26"),
        ("arith.constant dense<1> : tensor<67108865xi4>", "a splat of at most 2^26"),
        ("arith.constant 1 : i16777216", "an integer type of at most 16777215 bits"),
    ],
)
def test_short_constants_that_would_fill_memory(op, message):
    with pytest.raises(Error, match=rf":1:\d+: error: .*expected {re.escape(message)}"):
        parse_module(f"%0 = {op}")


def test_the_highest_rank_runs():
    type_ = f"tensor<{'1x' * 62}2x3xf32>"
    source = f"func.func @f(%x: {type_}) -> {type_} {{ %y = arith.negf %x : {type_}\nreturn %y : {type_} }}"
    x = np.arange(6, dtype=np.float32).reshape((1,) * 62 + (2, 3))
    assert_close(tilewright.compile(source)(x).ravel(), -x.ravel())


@TARGETS
def test_a_static_result_that_cannot_be_allocated(target):
    # 2^48 bytes are more than a process can address, however freely the system promises memory.
    source = """func.func @main() -> memref<35184372088832xf64> {
      %r = tix.alloc() : memref<35184372088832xf64>
      return %r : memref<35184372088832xf64>
    }"""
    with pytest.raises(Error, match="cannot allocate"):
        compiled(source, target)()


# Sizes at run time

FILLED = """func.func @main(%n: index, %m: index) -> tensor<?xf64> {
  %one = arith.constant 1.0 : f64
  %square = tensor.splat %one[%n, %m] : tensor<?x?xf64>
  %flat = tensor.collapse_shape %square [[0, 1]] : tensor<?x?xf64> into tensor<?xf64>
  return %flat : tensor<?xf64>
}"""


@TARGETS
def test_a_result_whose_size_overflows_or_cannot_be_allocated(target):
    program = compiled(FILLED, target)
    for sizes in [(2**32, 2**32), (2**62 + 1, 4), (2**24, 2**24)]:
        with pytest.raises(Error, match=r":3:3: error: tensor.splat would have more than 2\^47 elements"):
            program(*sizes)
    with pytest.raises(Error, match=r"exceeds 2\^30" if target == "pallas" else "cannot allocate"):
        program(2**23, 2**22)
    with pytest.raises(Error, match="has a negative size"):
        program(-2, -3)
    assert_close(program(2, 3), np.ones(6))


SLICE = """func.func @main(%x: tensor<?xf32>, %start: index) -> tensor<5xf32> {
  %y = tensor.extract_slice %x[%start] [5] [2] : tensor<?xf32> to tensor<5xf32>
  return %y : tensor<5xf32>
}"""


@TARGETS
def test_a_bounds_check_is_not_fooled_by_overflow(target):
    program, x = compiled(SLICE, target), np.arange(10, dtype=np.float32)
    with pytest.raises(Error, match=r":2:3: error: the size arithmetic of tensor\.extract_slice overflows"):
        program(x, 2**63 - 1)
    assert_close(program(x, 1), x[1::2])


def test_padding_that_wraps_around():
    program = tilewright.compile("""func.func @main(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
      %zero = arith.constant 0.0 : f32
      %y = tensor.pad %x low[%n] high[%n] {
      ^bb0(%i: index):
        tensor.yield %zero : f32
      } : tensor<?xf32> to tensor<?xf32>
      return %y : tensor<?xf32>
    }""")
    x = np.ones(3, np.float32)
    assert_close(program(x, 2), np.pad(x, 2))
    with pytest.raises(Error, match=r"the size arithmetic of tensor\.pad overflows"):
        program(x, 2**63 - 1)


def test_the_sizes_of_real_arrays_need_no_check():
    source = """func.func @main(%x: tensor<?x?x?xf32>) -> tensor<?xf32> {
      %flat = tensor.collapse_shape %x [[0, 1, 2]] : tensor<?x?x?xf32> into tensor<?xf32>
      return %flat : tensor<?xf32>
    }"""
    assert "cf.assert" not in print_module(run_pipeline(source, "linalg-to-tix"))


def test_a_broadcast_argument_above_the_limit():
    huge = np.broadcast_to(np.float32(1), (2**48,))
    with pytest.raises(Error, match=r"argument 0 of 'main': its shape \[\d+\] is above the limit of 2\^47"):
        tilewright.compile(SLICE)(huge, 0)


def test_more_programs_than_a_launch_can_have():
    program = compiled(
        """func.func @main(%n: index) -> memref<1xindex> {
          %c0 = arith.constant 0 : index
          %r = tix.alloc() : memref<1xindex>
          tile.kernel (%p < %n) configs [(warps = 4)] {
            tile.store %n, %r[%c0]
          }
          return %r : memref<1xindex>
        }""",
        "cuda",
    )
    assert program(2) == [2]
    with pytest.raises(Error, match="would need 2147483648 program instances"):
        program(2**31)


@pytest.mark.parametrize("sizes", [(2**23, 2**22), (2**62, 4), (2**62, 2**62), (-1, 1)])
def test_pytorchs_allocation_errors_in_a_launcher(sizes):
    """The launcher as a GPU runs it, but allocating with PyTorch on the host."""
    torch = pytest.importorskip("torch")
    source = """func.func @main(%n: index, %m: index) -> memref<?xf64> {
      %size = arith.muli %n, %m : index
      %r = tix.alloc(%size) : memref<?xf64>
      return %r : memref<?xf64>
    }"""
    scope = {}
    exec(compiled(source, "cuda").source, scope)
    with pytest.raises(Exception) as failure:
        scope["tw_main"](*sizes, device=torch.device("cpu"))
    assert "cannot allocate" in gpu.allocation_error(failure.value, scope["tw_main"]).message
    assert gpu.allocation_error(failure.value, compiled) is None
