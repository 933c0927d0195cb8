"""The interpreter on upstream ops, `tix` and `vec`, and the faults that it must notice."""

import numpy as np
import pytest
from support import assert_close

from tilewright import Error
from tilewright.frontends.reader import parse_module
from tilewright.reference import machine
from tilewright.reference.interpreter import interpret
from tilewright.reference.values import Unsupported

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index " for n in (0, 1, 2, 3, 4, 8))
CONSTANTS += "%zero = arith.constant 0.0 : f32 %true = arith.constant true"
MATRIX = np.arange(12, dtype=np.float32).reshape(3, 4)
ROW = np.arange(4, dtype=np.float32)


def run(signature, body, *arguments):
    """Runs a function whose body starts on line 2 and may use CONSTANTS."""
    return interpret(parse_module(f"func.func @f{signature} {{ {CONSTANTS}{body}\n}}", "t.mlir"), arguments)


@pytest.fixture(params=[machine.MAX_LOCKSTEP_POINTS, 5], ids=["whole", "in-pieces"])
def pieces(request, monkeypatch):
    monkeypatch.setattr(machine, "MAX_LOCKSTEP_POINTS", request.param)


def reduce_rows(body, x, *initial):
    """Reduces the rows of `x` with a body over `%x` and one accumulator `%a0`, ... per initial value."""
    elements = ["f32" if value.dtype == np.float32 else "i64" for value in initial]
    types = ", ".join(f"tensor<?x{element}>" for element in elements)
    names = ", ".join(f"%out{n}" for n in range(len(initial)))
    parameters = ", ".join(f"%out{n}: tensor<?x{element}>" for n, element in enumerate(elements))
    maps = ", ".join(["affine_map<(i, j) -> (i, j)>", *["affine_map<(i, j) -> (i)>"] * len(initial)])
    return run(
        f"(%in: tensor<?x?xf32>, {parameters}) -> ({types})",
        f"""
        {names.replace("out", "r")} = linalg.generic
            {{indexing_maps = [{maps}], iterator_types = ["parallel", "reduction"]}}
            ins(%in : tensor<?x?xf32>) outs({names} : {types}) {{
        ^bb0(%x: f32, {", ".join(f"%a{n}: {element}" for n, element in enumerate(elements))}):
          {body}
        }} -> ({types})
        return {names.replace("out", "r")} : {types}""",
        x,
        *(np.full(len(x), value) for value in initial),
    )


SUM = "%s = arith.addf %x, %a0 : f32 linalg.yield %s : f32"


def test_long_sums_are_rounded_once():
    x = np.full((1, 3_000_000), 0.1, np.float32)
    assert_close(reduce_rows(SUM, x, np.float32(5)), np.float32([x.sum(dtype=np.float64) + 5]))


def test_an_empty_reduction_keeps_its_initial_value():
    assert_close(reduce_rows(SUM, MATRIX[:, :0], np.float32(5)), np.float32([5, 5, 5]))


def test_other_reductions_run_in_order(pieces):
    body = """%d = arith.subf %x, %a0 : f32
        %s = arith.addf %x, %a1 : f32
        linalg.yield %d, %s : f32, f32"""
    results = reduce_rows(body, MATRIX**2, np.float32(0), np.float32(0))
    assert_close(results, (MATRIX**2 @ np.float32([-1, 1, -1, 1]), (MATRIX**2).sum(1)))


def test_argmax_gives_the_first_maximum_or_nan(pieces):
    body = """%j = linalg.index 1 : index
        %at = arith.index_cast %j : index to i64
        %best = arith.maximumf %x, %a0 : f32
        %wins = arith.cmpf ogt, %x, %a0 : f32
        %index = arith.select %wins, %at, %a1 : i64
        linalg.yield %best, %index : f32, i64"""
    x = np.float32([[1, 7, 3, 7, 7, 0, 7], [1, 2, np.nan, 9, 0, 0, np.nan], [-np.inf] * 7])
    assert_close(reduce_rows(body, x, np.float32(-np.inf), np.int64(0)), (x.max(1), np.int64([1, 2, 0])))


def test_dynamic_sizes_must_agree():
    body = """
        %r = linalg.map { arith.addf } ins(%x, %y : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>)
        return %r : tensor<?xf32>"""
    signature = "(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32>"
    with pytest.raises(Error, match=r"t\.mlir:2:.*expected size 4 along axis 0 of operand 1, found 3"):
        run(signature, body, ROW, ROW[:3])


M, ANY = "tensor<3x4xf32>", "tensor<?x?xf32>"


def tensor_op(text, result, n=2):
    return run(f"(%x: {ANY}, %n: index) -> {result}", f"\n%r = {text}\nreturn %r : {result}", MATRIX, n)


@pytest.mark.parametrize(
    ("text", "result", "expected"),
    [
        (
            f"tensor.extract_slice %x[%n, 3] [1, 2] [1, -2] : {ANY} to tensor<2xf32>",
            "tensor<2xf32>",
            MATRIX[2, ::-2],
        ),
        (
            f"tensor.extract_slice %x[9, 9] [0, 2] [1, 1] : {ANY} to tensor<0x2xf32>",
            "tensor<0x2xf32>",
            MATRIX[:0, :2],
        ),
        (f"tensor.insert %zero into %x[%n, %c1] : {ANY}", ANY, MATRIX * (MATRIX != 9)),
        (f"tensor.concat dim(1) %x, %x : ({ANY}, {ANY}) -> {ANY}", ANY, np.tile(MATRIX, 2)),
        ("tensor.splat %zero[%n] : tensor<?xf32>", "tensor<?xf32>", np.zeros(2, np.float32)),
        (f"arith.mulf %x, %x : {ANY}", ANY, MATRIX**2),
        ("affine.min affine_map<(d)[s] -> (d ceildiv 2, s mod 5)>(%c3)[%c8]", "index", np.int64(2)),
        (
            f"tensor.pad %x low[%n, -1] high[0, 1] {{ ^bb0(%i: index, %j: index): tensor.yield %zero : f32 }}"
            f" : {ANY} to {ANY}",
            ANY,
            np.pad(MATRIX[:, 1:], [(2, 0), (0, 1)]),
        ),
    ],
)
def test_tensor_ops(text, result, expected):
    assert_close(tensor_op(text, result), expected)


@pytest.mark.parametrize(
    ("text", "result", "n", "message"),
    [
        (
            f"tensor.extract %x[%n, %c0] : {ANY}",
            "f32",
            -1,
            "2:.*index -1 is out of range for axis 0 of size 3",
        ),
        (
            f"tensor.extract_slice %x[0, 0] [1, %n] [1, 1] : {ANY} to tensor<?xf32>",
            "tensor<?xf32>",
            5,
            "index 4",
        ),
        (
            f"tensor.extract_slice %x[0, 0] [1, %n] [1, 1] : {ANY} to tensor<?xf32>",
            "tensor<?xf32>",
            -1,
            "negative",
        ),
        (f"tensor.cast %x : {ANY} to tensor<2x?xf32>", "tensor<2x?xf32>", 0, r"shape \(3, 4\) does not fit"),
        (f"tensor.cast %x : {ANY} to tensor<*xf32>", "tensor<*xf32>", 0, "does not support the unranked"),
        (f"tensor.insert_slice %x into %x[0, 0] [%n, %n] [1, 1] : {ANY} into {ANY}", ANY, 2, "cannot insert"),
        ("tensor.empty(%n) : tensor<?xf32>", "tensor<?xf32>", -1, r"not negative, found \[-1\]"),
        ("tensor.empty(%n) : tensor<?xf32>", "tensor<?xf32>", 1 << 62, "out of memory"),
        ("tensor.empty(%n) : tensor<?xf32>", "tensor<?xf32>", 2, r"result 0 is undefined at \[0\]"),
        (
            f"tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, %n, 2] : {ANY} into tensor<?x?x2xf32>",
            "tensor<?x?x2xf32>",
            2,
            r"cannot reshape a tensor of shape \(3, 4\) to \(2, 2, 2\)",
        ),
        (f"func.call @f(%x, %n) : ({ANY}, index) -> f32", "f32", 0, "calls to 'f' nest too deeply"),
    ],
)
def test_bad_tensor_ops(text, result, n, message):
    with pytest.raises(Error, match=message):
        tensor_op(text, result, n)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"arith.addf %x, %y : {ANY}", "expected operands of one shape"),
        (f"tensor.concat dim(0) %x, %y : ({ANY}, {ANY}) -> {ANY}", "cannot join shapes"),
    ],
)
def test_mismatched_shapes(text, message):
    with pytest.raises(Error, match=message):
        run(f"(%x: {ANY}, %y: {ANY}) -> {ANY}", f"\n%r = {text}\nreturn %r : {ANY}", MATRIX, MATRIX.T)


R, ONE = "tensor<4xf32>", "tensor<f32>"


def mapped(text, read):
    """Maps each element `%a` of `%x` to what `read` extracts from the tensor `%t` that `text` gives."""
    return run(
        f"(%x: {R}) -> {R}",
        f"""
        %r = linalg.map ins(%x : {R}) outs(%x : {R}) (%a: f32, %unused: f32) {{
          %i = linalg.index 0 : index
          %first = arith.cmpi eq, %i, %c0 : index
          %one = tensor.from_elements %a : {ONE}
          %nothing = tensor.empty() : {ONE}
          %twos = arith.constant dense<2.0> : {R}
          %t = {text}
          %v = tensor.extract %t{read}
          linalg.yield %v : f32
        }}
        return %r : {R}""",
        ROW,
    )


@pytest.mark.parametrize(
    "text",
    [
        f"tensor.from_elements %a : {ONE}",
        f"tensor.splat %a : {ONE}",
        f"tensor.insert %a into %nothing[] : {ONE}",
        f"tensor.cast %one : {ONE} to {ONE}",
        f"math.absf %one : {ONE}",
    ],
)
def test_a_tensor_of_rank_0_varies_like_a_scalar(text, pieces):
    assert_close(mapped(text, f"[] : {ONE}"), ROW)


def test_all_iterations_share_a_tensor_that_does_not_vary():
    assert_close(mapped(f"arith.mulf %x, %twos : {R}", f"[%i] : {R}"), ROW * 2)


@pytest.mark.parametrize(
    ("text", "read"),
    [
        (f"tensor.splat %a : {R}", f"[%c1] : {R}"),
        (f"tensor.from_elements %a, %zero, %a, %a : {R}", f"[%c1] : {R}"),
        (f"tensor.insert %zero into %x[%i] : {R}", f"[%c1] : {R}"),
        (f"arith.select %first, %x, %twos : {R}", f"[%c1] : {R}"),
        (f"tensor.generate {{ ^b(%k: index): tensor.yield %a : f32 }} : {R}", f"[%c1] : {R}"),
        (f"tensor.generate {{ tensor.yield %a : f32 }} : {ONE}", f"[] : {ONE}"),
    ],
)
def test_other_tensors_may_not_vary(text, read):
    with pytest.raises(Unsupported, match=r"t\.mlir:8:.*inside a parallel loop"):
        mapped(text, read)


def test_bad_arguments():
    with pytest.raises(Error, match="expected 1 arguments, found 0"):
        run(f"(%x: {M})", " return")
    with pytest.raises(Error, match=r"argument 0: expected tensor<3x4xf32>, found float32 of shape \(4, 3\)"):
        run(f"(%x: {M})", " return", MATRIX.T)
    with pytest.raises(Error, match=r"its elements differ where those of .* overlap"):
        run("(%x: memref<3x4xf32, strided<[0, 1]>>)", " return", MATRIX)


def test_a_function_without_a_body():
    module = parse_module("func.func private @g()\nfunc.func @f() { func.call @g() : () -> ()\nreturn }")
    with pytest.raises(Error, match="the function 'g' has no body"):
        interpret(module, [])


def kernel(body, x=ROW, extent="%c4"):
    """Runs a kernel over `%i` that reads `%x` and fills `%y`."""
    return run(
        "(%x: memref<4xf32>) -> memref<4xf32>",
        f""" %y = tix.alloc() : memref<4xf32> tix.kernel (%i < {extent}) {{
        {body}
        }}
        return %y : memref<4xf32>""",
        x,
    )


LOAD, STORE = "%v = tix.load %x[%i] : memref<4xf32>\n", "\ntix.store %v, %y[%i] : memref<4xf32>"


def test_ragged_reduction_over_a_private_buffer(pieces):
    body = """%row = tix.alloc() : memref<3xf32>
        %scale = tix.load %x[%i] : memref<4xf32>
        tix.for (%j < %i) {
          %a = tix.load %x[%j] : memref<4xf32>
          %b = arith.mulf %a, %scale : f32
          tix.store %b, %row[%j] : memref<3xf32>
        }
        %v = tix.reduce (%j < %i) identity(%zero : f32) {
          %a = tix.load %row[%j] : memref<3xf32>
          tix.yield %a : f32
        } merge (%p, %q) {
          %s = arith.addf %p, %q : f32
          tix.yield %s : f32
        }"""
    assert_close(kernel(body + STORE, ROW + 1), np.float32([0, 2, 9, 24]))


def test_a_reduction_of_no_values_still_stores(pieces):
    body = f"tix.reduce (%j < %c1) identity() {{ {LOAD}{STORE} tix.yield }} merge () {{ tix.yield }}"
    assert_close(kernel(body), ROW)


def test_guards_keep_accesses_in_range():
    body = """%next = arith.addi %i, %c1 : index
        %inside = arith.cmpi slt, %next, %c4 : index
        %v = scf.if %inside -> (f32) {
          %at = tix.check %next < %c4, "never"
          %a = tix.load %x[%at] : memref<4xf32>
          scf.yield %a : f32
        } else {
          scf.yield %zero : f32
        }"""
    assert_close(kernel(body + STORE), np.float32([1, 2, 3, 0]))


def test_serial_loops_of_different_lengths():
    body = """%v = scf.for %j = %i to %c4 step %c2 iter_args(%total = %zero) -> (f32) {
          %a = tix.load %x[%j] : memref<4xf32>
          %s = arith.addf %total, %a : f32
          scf.yield %s : f32
        }"""
    assert_close(kernel(body + STORE), np.float32([2, 4, 2, 3]))


def test_an_iteration_reads_what_it_wrote(pieces):
    body = LOAD + STORE + "\n%a = tix.load %y[%i] : memref<4xf32> %b = arith.addf %a, %a : f32"
    assert_close(kernel(body + " tix.store %b, %y[%i] : memref<4xf32>"), ROW * 2)


def test_poison_that_is_not_chosen_is_harmless():
    body = "%p = tix.load %y[%i] : memref<4xf32> %a = tix.load %x[%i] : memref<4xf32>"
    assert_close(kernel(body + " %v = arith.select %true, %a, %p : f32" + STORE), ROW)


POISON = "%p = tix.load %y[%i] : memref<4xf32> "


@pytest.mark.parametrize(
    ("body", "extent", "message"),
    [
        (LOAD + STORE, "%c8", "t.mlir:2:9: error: index 4 is out of range for axis 0 of size 4"),
        (LOAD + STORE, "%c3", r"result 0 is undefined at \[3\]"),
        (POISON + "%v = arith.mulf %p, %zero : f32" + STORE, "%c4", "result 0 is undefined"),
        (
            POISON + '%b = arith.cmpf oeq, %p, %p : f32 cf.assert %b, "no"',
            "%c4",
            "the condition is undefined",
        ),
        ('%at = tix.check %i < %c3, "bad row"', "%c4", "t.mlir:2:9: error: bad row$"),
        ('%b = arith.cmpi ne, %i, %c2 : index\ncf.assert %b, "is two"', "%c4", "t.mlir:3:1: error: is two$"),
        ("scf.for %j = %c0 to %c2 step %i { scf.yield }", "%c4", "expected a positive step, found 0"),
        (
            LOAD + "%j = arith.subi %c3, %i : index tix.store %v, %x[%j] : memref<4xf32>",
            "%c4",
            "another iteration",
        ),
        (
            "%k = tix.constant dense<1.0> : tensor<4xf32> -> memref<4xf32>\n"
            "tix.store %zero, %k[%i] : memref<4xf32>",
            "%c4",
            "cannot write to a constant",
        ),
    ],
)
def test_faults_in_kernels(body, extent, message):
    with pytest.raises(Error, match=message):
        kernel(body, extent=extent)


def test_a_kernel_on_tensors_leaves_its_destination_alone():
    body = f"""
        %r = tix.kernel (%i < %c3) outs(%out = %x : {M}) {{
          tix.store %zero, %out[%i, %i] : {M}
        }}
        return %r, %x : {M}, {M}"""
    expected = MATRIX * (1 - np.eye(3, 4, dtype=np.float32))
    assert_close(run(f"(%x: {M}) -> ({M}, {M})", body, MATRIX), (expected, MATRIX))


STRIDED, OUT, V = "memref<?x4xf32, strided<[?, 1]>>", "memref<?x4xf32>", "vector<8xf32>"


def rows(body, x):
    """Runs one task per row, which starts at `%from` in `%x` and at `%to` in `%y`, and stores `%r` there."""
    return run(
        f"(%x: {STRIDED}) -> {OUT}",
        f"""
        %n = tix.dim %x[0] : {STRIDED}
        %stride = tix.stride %x[0] : {STRIDED}
        %y = tix.alloc(%n) : {OUT}
        %m = vec.mask %c4 : vector<8xi1>
        vec.parallel (%i < %n) threaded %true {{
          %from = arith.muli %i, %stride : index
          %to = arith.muli %i, %c4 : index
          %v = vec.load %x[%from] mask %m : vector<8xi1> from {STRIDED} -> {V}
          {body}
          vec.store %r, %y[%to] mask %m : vector<8xi1> of {V} to {OUT}
        }}
        return %y : {OUT}""",
        x,
    )


WIDE = np.arange(30, dtype=np.float32).reshape(3, 10)[:, 1:5]
SHUFFLE = f"%r = vec.shuffle %v, %v [3, 10, 1, 4, 0, 0, 0, 0] : {V}, {V} -> {V}"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (SHUFFLE, WIDE[:, ::-1] * np.float32([1, 1, 1, 0])),
        (f"%s = vec.extract %v[2] : {V} -> f32 %r = vec.splat %s : f32 -> {V}", WIDE[:, [2] * 4]),
        (
            f"""%lanes = vec.iota : vector<8xi32>
            %r = vec.gather %x[%from + %lanes : vector<8xi32>] mask %m : vector<8xi1>
                from {STRIDED} -> {V}""",
            WIDE,
        ),
        (
            f"""%below = vec.mask %i : vector<8xi1> %some = vec.any %below : vector<8xi1>
            %minus = arith.negf %v : {V} %r = arith.select %some, %minus, %v : {V}""",
            WIDE * np.float32([[1], [-1], [-1]]),
        ),
        (
            f"""%own = tix.alloc() : memref<8xf32>
            %at = arith.constant dense<[3, 2, 1, 1, 0, 0, 0, 0]> : vector<8xi32>
            vec.store %v, %own[%c0] of {V} to memref<8xf32>
            vec.scatter %v, %own[%c0 + %at : vector<8xi32>] mask %m : vector<8xi1> of {V} to memref<8xf32>
            %r = vec.load %own[%c0] from memref<8xf32> -> {V}""",
            WIDE[:, [0, 3, 1, 0]],
        ),
        (
            f"""%own = tix.alloc() : memref<8xf32>
            vec.transpose 2 %x[%from by %c2] to %own[%c0 by %c2] : {STRIDED} to memref<8xf32>
            %r = vec.load %own[%c0] from memref<8xf32> -> {V}""",
            WIDE[:, [0, 2, 1, 3]],
        ),
    ],
    ids=["shuffle", "splat", "gather", "any", "scatter", "transpose"],
)
def test_vec_ops_on_strided_rows(body, expected):
    assert_close(rows(body, WIDE), expected)


def test_a_vector_load_past_the_end():
    with pytest.raises(Error, match="offset 24 is out of range for a buffer of 24 elements"):
        rows(f"%r = vec.load %x[%from] from {STRIDED} -> {V}", WIDE)


def test_the_gaps_of_a_strided_argument_are_undefined():
    with pytest.raises(Error, match=r"result 0 is undefined at \[0, 0\]"):
        rows(f"%r = vec.load %x[%c4] from {STRIDED} -> {V}", WIDE)
