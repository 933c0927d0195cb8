"""The reader, the printer and the upstream ops. Each op's verifier is tested in lit/dialects/upstream."""

import codecs
import random
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from xdsl.context import Context
from xdsl.dialects import arith, func, get_all_dialects, linalg, math, scf, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    TensorType,
    UnitAttr,
    VectorType,
    bf16,
    f16,
    f32,
    f64,
    i1,
    i32,
    i64,
)
from xdsl.ir import Block, Region
from xdsl.parser import Parser
from xdsl.transforms.dead_code_elimination import is_trivially_dead
from xdsl.utils.exceptions import VerifyException

from tilewright.diagnostics import location_of
from tilewright.dialects.upstream import load_dialect, named_ops, op_class
from tilewright.dialects.upstream.attributes import verify_attributes
from tilewright.dialects.upstream.dense import dense_to_numpy, numpy_to_dense
from tilewright.dialects.upstream.structured import as_structured
from tilewright.errors import Error, Location
from tilewright.frontends.printer import print_module
from tilewright.frontends.reader import adopt_module, parse_module
from tilewright.frontends.text import read_text
from tilewright.passes.analysis.verify import verify

CORPUS = sorted((Path(__file__).parents[1] / "corpus").glob("*.mlir"))
MLIR_OPT = shutil.which("mlir-opt-22")
needs_mlir_opt = pytest.mark.skipif(MLIR_OPT is None, reason="mlir-opt-22 is not installed")

NEGATE = "func.func @f(%x: f32) -> f32 {\n  %0 = arith.negf %x : f32\n  return %0 : f32\n}\n"


def mlir_opt(texts, *flags):
    command = [MLIR_OPT, "--split-input-file", *flags]
    result = subprocess.run(command, input="\n// -----\n".join(texts), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split("// -----\n")


def find(module, name):
    return next(op for op in module.walk() if op.name == name)


def constant_of(module):
    return dense_to_numpy(find(module, "arith.constant").value)


def error_of(text):
    with pytest.raises(Error) as caught:
        parse_module(text, "in.mlir")
    return str(caught.value)


def parse_with_stock_xdsl(text):
    context = Context(allow_unregistered=True)
    for name, load in get_all_dialects().items():
        context.register_dialect(name, load)
    return Parser(context, text).parse_module()


# The corpus


@pytest.fixture(scope="module")
def corpus():
    return [parse_module(read_text(path), path.name) for path in CORPUS]


def test_corpus_reads_back_with_its_locations(corpus):
    assert len(corpus) >= 57
    for module in corpus:
        generic = print_module(module, generic=True, debuginfo=True)
        assert print_module(parse_module(generic), debuginfo=True) == print_module(module, debuginfo=True)


@needs_mlir_opt
@pytest.mark.parametrize("generic", [False, True])
def test_mlir_opt_sees_the_same_corpus(corpus, generic):
    originals = mlir_opt(map(read_text, CORPUS))
    ours = mlir_opt(print_module(module, generic, debuginfo=True) for module in corpus)
    for path, original, our in zip(CORPUS, originals, ours, strict=True):
        # Resources come back as dense attributes.
        if "dense_resource" in original:
            original, our = print_module(parse_module(original)), print_module(parse_module(our))
        assert our == original, path.name


@needs_mlir_opt
def test_reads_the_generic_form_and_locations_that_mlir_opt_prints(corpus):
    texts = mlir_opt(map(read_text, CORPUS), "--mlir-print-op-generic", "--mlir-print-debuginfo")
    for text, module in zip(texts, corpus, strict=True):
        assert [op.name for op in parse_module(text).walk()] == [op.name for op in module.walk()]


def test_damaged_files_give_located_errors():
    generator = random.Random(0)
    texts = [text for text in map(read_text, CORPUS) if len(text) < 2500]
    refused = 0
    for _ in range(200):
        text = generator.choice(texts)
        start = generator.randrange(len(text))
        damaged = text[:start] + generator.choice(["", "0", "?", '"', ",", "%0"]) + text[start + 1 :]
        try:
            print_module(parse_module(generator.choice([damaged, text[:start]])))
        except Error as error:
            assert error.location is not None
            refused += 1
    assert refused > 100


# Files


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + NEGATE.encode(),
        NEGATE.replace("\n", "\r\n").encode(),
        NEGATE.encode("utf-16"),
    ],
    ids=["bom", "crlf", "utf-16"],
)
def test_files_as_editors_save_them(tmp_path, data):
    path = tmp_path / "größe 1.mlir"
    path.write_bytes(data)
    assert read_text(path) == NEGATE


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "cannot read '.*in.mlir': No such file"),
        (b"ML\xefR\x0d", "in.mlir:1:1: error: this is MLIR bytecode"),
        (b'\n"//caf\xe9\n', "in.mlir:2:7: error: invalid byte 0xE9: save the file as UTF-8"),
    ],
)
def test_unreadable_files(tmp_path, data, message):
    if data is not None:
        (tmp_path / "in.mlir").write_bytes(data)
    with pytest.raises(Error, match=message):
        parse_module(read_text(tmp_path / "in.mlir"), "in.mlir")


def test_an_empty_file_is_an_empty_module():
    assert not parse_module("// nothing\n").ops


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func @f(%x: !torch.int)", "1:18: error: type '!torch.int' is in the unsupported dialect"),
        ("\n  torch.aten.relu", "2:3: error: operation 'torch.aten.relu' is in the unsupported dialect"),
        ("torch.aten.relu", "linalg-on-tensors"),
        ('"tosa.add"()', "--tosa-to-linalg-pipeline"),
        ("tm_tensor.scan", "lower it to linalg and scf"),
        ("foo.bar", "lower it to the dialects that Tilewright reads (affine, arith,"),
        ("linalg.fill_rng_2d", "1:1: error: unknown or unsupported operation 'linalg.fill_rng_2d'"),
        ("42", "1:1: error: expected an operation"),
        ("module {", "1:9: error: expected an operation or '}'"),
        ('module attributes {a = "' + "x" * 200, "1:24: error: this string has an unknown escape or is not"),
        ("module {" * 65, "regions are nested more than 64 deep"),
        ("#a = " + "[" * 5000, "attributes or types are nested more than 64 deep"),
        ("%0 = arith.constant 300 : i8", "invalid IR before this point"),
        ("module {} loc(#a)", "1:15: error: undefined location alias #a"),
        ("module {} loc(#a)\n#a = loc(#a)", "location alias #a is defined by itself"),
        ("module {} loc(3)", "expected a location"),
        ("{-# external_resources: {} #-}", "external resources are not supported"),
        ("%0 = arith.constant dense_resource<1> : tensor<i8>", "expected the name of a resource"),
        (
            "%0 = arith.constant dense_resource<r> : tensor<i4>\n"
            '{-# dialect_resources: {builtin: {r: "0x00"}} #-}',
            "1:1: error: constants of i4 are not supported",
        ),
        ('"func.func"() ({ func.return }) : () -> ()', "'func.return' op is malformed"),
    ],
    ids=lambda value: value[:24],
)
def test_parse_errors(text, message):
    assert message in error_of(text)


# Locations


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        ("", ("in.mlir", 2, 3)),
        ("loc(unknown)", ("in.mlir", 2, 3)),
        ('loc("just a name")', ("in.mlir", 2, 3)),
        ('loc("m.py":7:1)', ("m.py", 7, 1)),
        ('loc("m.py":7:1 to :9)', ("m.py", 7, 1)),
        ('loc("m.py":7:1 to 8:9)', ("m.py", 7, 1)),
        ('loc("name"("m.py":7:1))', ("m.py", 7, 1)),
        ('loc(callsite("m.py":7:1 at "main.py":1:1))', ("m.py", 7, 1)),
        ('loc(fused<"why">[unknown, "m.py":7:1])', ("m.py", 7, 1)),
        ("loc(#outer)", ("späť.py", 3, 4)),
    ],
)
def test_locations(suffix, expected):
    aliases = '#inner = loc("sp\\C3\\A4\\C5\\A5.py":3:4)\n#outer = loc("name"(#inner))'
    text = NEGATE.replace("%x : f32\n", f"%x : f32 {suffix}\n") + aliases
    assert location_of(find(parse_module(text, "in.mlir"), "arith.negf")) == Location(*expected)


# Constants


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("count", [80, 400], ids=["list", "hex"])
def test_floats_print_exactly(dtype, count):
    array = np.frombuffer(np.random.default_rng(0).bytes(count * np.dtype(dtype).itemsize), dtype).copy()
    with np.errstate(over="ignore"):
        array[:7] = [
            np.nan,
            np.inf,
            -np.inf,
            0.0,
            -0.0,
            16777216.0,
            ml_dtypes.finfo(dtype).smallest_subnormal,
        ]
    text = print_module(ModuleOp([arith.ConstantOp(numpy_to_dense(array.reshape(4, -1)))]))
    assert constant_of(parse_module(text)).tobytes() == array.tobytes()


@pytest.mark.parametrize(
    "array",
    [
        np.arange(300).reshape(20, 15).T % 3 == 0,
        np.array([-(2**63), 2**63 - 1]),
        np.array(-3, np.int8),
        np.zeros((2, 0), np.int32),
        np.ones((100, 100), np.bool_),
    ],
)
def test_integers_and_booleans_print_exactly(array):
    text = print_module(ModuleOp([arith.ConstantOp(numpy_to_dense(array))]))
    np.testing.assert_array_equal(constant_of(parse_module(text)), array, strict=True)


def test_a_huge_splat_is_never_expanded():
    module = parse_module("%0 = arith.constant dense<0xFF800000> : tensor<1000000x1000000xf32>")
    assert constant_of(module)[999_999, 5] == -np.inf
    assert "dense<0xFF800000>" in print_module(module)


def test_dense_conversion_refuses_what_does_not_fit():
    assert numpy_to_dense(np.arange(4), VectorType(IndexType(), [4])).get_values() == (0, 1, 2, 3)
    with pytest.raises(TypeError, match="no element type for complex64"):
        numpy_to_dense(np.zeros(2, np.complex64))
    with pytest.raises(TypeError, match="an array of int64 is not a vector<4xf32>"):
        numpy_to_dense(np.arange(4), VectorType(f32, [4]))
    with pytest.raises(TypeError, match=r"an array of shape \(3,\) is not a vector<4xi64>"):
        numpy_to_dense(np.arange(3), VectorType(i64, [4]))
    with pytest.raises(TypeError, match="expected a dense attribute"):
        dense_to_numpy(IntegerAttr(1, i32))
    with pytest.raises(TypeError, match="NumPy has no dtype for i4"):
        constant_of(parse_module("%0 = arith.constant dense<1> : tensor<2xi4>"))


def with_resource(data):
    return (
        "%0 = arith.constant dense_resource<weights> : tensor<2xi8>\n"
        f'{{-# dialect_resources: {{ builtin: {{ weights: "0x01000000{data}" }} }} #-}}'
    )


def test_resources_of_one_name_do_not_clash():
    first, second = parse_module(with_resource("0102")), parse_module(with_resource("0304"))
    assert (constant_of(first).tolist(), constant_of(second).tolist()) == ([1, 2], [3, 4])


def test_printed_names_do_not_clash():
    text = "".join(f"%{name} = arith.constant 0 : i8\n" for name in ("a", "a_0", "a_1_1"))
    assert len(parse_module(print_module(parse_module(text))).ops) == 3


# Op classes


def test_our_ops_are_instances_of_the_stock_classes():
    for stock in (arith.Arith, math.Math, scf.Scf, tensor.Tensor):
        assert all(issubclass(op_class(op.name), op) for op in stock.operations)
    assert issubclass(op_class("linalg.generic"), linalg.ops.GenericOp)
    with pytest.raises(KeyError):
        op_class("arith.nothing")


def scalar_op_signatures(float_type, integer_type):
    """Name, operand element types and result element types of each arith and math op but the constant."""
    f, i = float_type, integer_type
    table = [
        ("arith", "addf subf mulf divf remf maximumf minimumf maxnumf minnumf", [f, f], [f]),
        ("arith", "addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui", [i, i], [i]),
        ("arith", "andi ori xori shli shrsi shrui maxsi maxui minsi minui", [i, i], [i]),
        ("arith", "mulsi_extended mului_extended", [i, i], [i, i]),
        ("arith", "addui_extended", [i, i], [i, i1]),
        ("arith", "negf", [f], [f]),
        ("arith", "cmpf", [f, f], [i1]),
        ("arith", "cmpi", [i, i], [i1]),
        ("arith", "select", [i1, f, f], [f]),
        ("arith", "extf", [f], [f64]),
        ("arith", "truncf", [f64], [f]),
        ("arith", "extsi extui", [i1], [i64]),
        ("arith", "trunci", [i64], [i1]),
        ("arith", "fptosi fptoui", [f], [i32]),
        ("arith", "sitofp uitofp", [i1], [f]),
        ("arith", "index_cast index_castui", [IndexType()], [i32]),
        ("arith", "bitcast", [f], [IntegerType(f.bitwidth)]),
        ("math", "absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2", [f], [f]),
        ("math", "expm1 floor log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan", [f], [f]),
        ("math", "tanh trunc", [f], [f]),
        ("math", "atan2 copysign powf", [f, f], [f]),
        ("math", "clampf fma", [f, f, f], [f]),
        ("math", "isfinite isinf isnan isnormal", [f], [i1]),
        ("math", "absi ctlz ctpop cttz", [i], [i]),
        ("math", "ipowi", [i, i], [i]),
        ("math", "fpowi", [f, i32], [f]),
        ("math", "sincos", [f], [f, f]),
    ]
    return [(f"{dialect}.{name}", *types) for dialect, names, *types in table for name in names.split()]


@pytest.fixture(scope="module")
def scalar_ops():
    """A module that uses each arith and math op on scalars, vectors and tensors."""
    variants = [
        (bf16, IndexType(), lambda element: element),
        (f16, i1, lambda element: VectorType(element, [8])),
        (f32, i64, lambda element: TensorType(element, [DYNAMIC_INDEX, 2])),
    ]
    functions = []
    for float_type, integer_type, shaped in variants:
        block = Block()
        for name, operands, results in scalar_op_signatures(float_type, integer_type):
            op = op_class(name).create(
                operands=[block.insert_arg(shaped(element), len(block.args)) for element in operands],
                result_types=[*map(shaped, results)],
                properties={"predicate": IntegerAttr(2, i64)} if name.startswith("arith.cmp") else {},
            )
            block.add_op(op)
        block.add_op(func.ReturnOp())
        functions.append(func.FuncOp(f"on_{float_type}", (block.arg_types, ()), Region(block)))
    return ModuleOp(functions)


def test_every_scalar_op_verifies_and_reads_back(scalar_ops):
    defined = {op.name for dialect in ("arith", "math") for op in load_dialect(dialect).operations}
    assert defined - {op.name for op in scalar_ops.walk()} == {"arith.constant"}
    verify(scalar_ops)
    assert print_module(parse_module(print_module(scalar_ops)), True) == print_module(scalar_ops, True)


@needs_mlir_opt
def test_mlir_opt_reads_every_scalar_op(scalar_ops):
    (custom,) = mlir_opt([print_module(scalar_ops)])
    assert mlir_opt([print_module(scalar_ops, generic=True)]) == [custom]
    assert mlir_opt([print_module(parse_module(custom))]) == [custom]


def test_stock_xdsl_is_unchanged():
    load_dialect("arith")
    vector = Block(arg_types=[VectorType(i32, [4])]).args[0]
    assert arith.CmpiOp(vector, vector, "eq").result.type == i1
    assert "arith.remf" not in {op.name for op in arith.Arith.operations}


def test_looking_up_an_arith_op_is_cheap():
    script = (
        "import sys; from tilewright.dialects.upstream import op_class; op_class('arith.addf');"
        "print([name for name in ('xdsl.dialects.linalg', 'ml_dtypes') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_unused_ops_are_dead_unless_they_assert():
    module = parse_module("""
        func.func @f(%v: tensor<4xi8>, %c: i1, %x: i8) {
          %0 = arith.extsi %x : i8 to i32
          %1 = arith.remui %x, %x : i8
          %2 = linalg.fill ins(%x : i8) outs(%v : tensor<4xi8>) -> tensor<4xi8>
          %3 = linalg.map outs(%v : tensor<4xi8>) () {
            cf.assert %c, "checked"
            linalg.yield %x : i8
          }
          return
        }""")
    ops = find(module, "func.func").body.ops
    assert [is_trivially_dead(op) for op in ops] == [True, True, True, False, False]
    # A body written for MLIR 21 gains the argument for the output.
    assert len(as_structured(find(module, "linalg.map")).body.args) == 1


# Structured ops


def linalg_function(name, ranks, elements, prefix="", suffix="-> {result}"):
    """A function that holds one linalg op on dynamic tensors. A rank of None makes a scalar."""
    types = [e if r is None else f"tensor<{'?x' * r}{e}>" for r, e in zip(ranks, elements, strict=True)]
    names = [f"%a{i}" for i in range(len(types))]
    return f"""
        func.func @f({", ".join(map(": ".join, zip(names, types, strict=True)))}) -> {types[-1]} {{
          %0 = {name} {prefix} ins({", ".join(names[:-1])} : {", ".join(types[:-1])})
              outs({names[-1]} : {types[-1]}) {suffix.format(result=types[-1])}
          return %0 : {types[-1]}
        }}"""


def named_op_samples():
    for name, formula in named_ops.FORMULAS.items():
        ranks = [len(operand) or None for operand in formula.inputs.split(",")] + [len(formula.output)]
        steps = ""
        if (rank := formula.window_rank) and name not in (
            "linalg.conv_1d",
            "linalg.conv_2d",
            "linalg.conv_3d",
        ):
            steps = f"{{strides = dense<{[2, 3, 4][:rank]}> : tensor<{rank}xi64>,"
            steps += f" dilations = dense<{[5, 6, 7][:rank]}> : tensor<{rank}xi64>}}"
        for narrow, wide in [("i8", "i32")] if "unsigned" in name else [("i8", "i32"), ("f16", "f32")]:
            yield linalg_function(name, ranks, [narrow] * (len(ranks) - 1) + [wide], steps)
    kinds = {
        kind: f"linalg.elementwise kind=#linalg.elementwise_kind<{kind}>" for kind in named_ops.FUNCTIONS
    }
    for kind, name in [*kinds.items(), *((kind, name) for name, kind in named_ops.ELEMENTWISE.items())]:
        function = named_ops.FUNCTIONS[kind]
        types = ["i32"] if "unsigned" in kind else ["f32"]
        for type in types + ["i16"] * bool(function.on_integers) + ["i1"] * bool(function.on_booleans):
            elements = ["i1" if kind == "select" else type] + [type] * function.arity
            yield linalg_function(name, [2] * len(elements), elements)
    for cast in ("cast_signed", "cast_unsigned"):
        for elements in [("f32", "i8"), ("i8", "f32"), ("f64", "bf16"), ("i8", "i64"), ("i64", "i1")]:
            yield linalg_function("linalg.copy", [1, 1], elements, f"{{cast = #linalg.type_fn<{cast}>}}")
    yield linalg_function("linalg.fill", [None, 2], ["f32"] * 2)
    yield linalg_function("linalg.transpose", [3, 3], ["f32"] * 2, suffix="permutation = [1, 2, 0]")
    yield linalg_function("linalg.broadcast", [1, 3], ["f32"] * 2, suffix="dimensions = [0, 2]")
    yield linalg_function("linalg.reduce", [3, 1], ["f32"] * 2, "{ arith.subf }", "dimensions = [0, 2]")


def meaning_of(module):
    structured = next(filter(None, map(as_structured, module.walk())))
    values = [*structured.body.args, *(result for op in structured.body.ops for result in op.results)]

    def describe(value):
        if isinstance(op := value.owner, Block):
            return values.index(value)
        return op.name, str(value.type), op.properties.get("value"), [*map(describe, op.operands)]

    result = describe(structured.body.last_op.operands[0])
    return len(structured.inputs), structured.maps, structured.reduction, result


@needs_mlir_opt
def test_named_ops_mean_what_they_mean_in_mlir():
    samples = list(named_op_samples())
    modules = [parse_module(sample) for sample in samples]
    generalized = mlir_opt(samples, "--linalg-generalize-named-ops")
    for sample, module, expected in zip(samples, modules, generalized, strict=True):
        assert "linalg.generic" in expected, sample
        assert meaning_of(module) == meaning_of(parse_module(expected)), sample
    normalized = mlir_opt(samples)
    for generic in (False, True):
        assert mlir_opt(print_module(module, generic) for module in modules) == normalized


@needs_mlir_opt
def test_the_bodies_that_mlir_gives_named_ops_are_accepted():
    printed = mlir_opt(named_op_samples(), "--mlir-print-op-generic")
    assert all(as_structured(op) for text in printed for op in parse_module(text).walk() if "conv" in op.name)


@needs_mlir_opt
@pytest.mark.parametrize("flags", [[], ["--mlir-print-op-generic"]], ids=["custom", "generic"])
def test_no_op_loses_or_accepts_an_attribute_with_a_meaning(scalar_ops, corpus, flags):
    samples = Path(__file__).parents[1] / "lit" / "dialects" / "upstream"
    modules = [parse_module(read_text(samples / name)) for name in ("scalar.mlir", "tensors.mlir")]
    marked, texts = {"builtin.module"}, []  # MLIR refuses it there.
    for module in (module.clone() for module in [scalar_ops, *modules, *corpus]):
        fresh = {op.name: op for op in module.walk() if op.name not in marked and not _is_implied(op)}
        for op in fresh.values():
            op.attributes["denormal"] = UnitAttr()
        marked |= fresh.keys()
        texts += [print_module(module, generic=True)] * bool(fresh)
    refused = set()
    for op in (op for text in mlir_opt(texts, *flags) for op in parse_module(text, verify=False).walk()):
        try:
            verify_attributes(op)
        except VerifyException:
            refused.add(op.name)
    assert len(marked) > 130 and marked - refused == {"builtin.module"}


def _is_implied(op):
    """MLIR's custom form leaves these out."""
    parent = op.parent_op()
    return parent is not None and parent.name.startswith("linalg.") and parent.name != "linalg.generic"


def test_only_linalg_ops_with_a_body_are_structured():
    module = parse_module(linalg_function("linalg.fill", [None, 2], ["f32"] * 2))
    assert [op.name for op in module.walk() if as_structured(op)] == ["linalg.fill"]


# Verification that text cannot reach


def test_an_erased_operand_is_refused():
    module = parse_module(NEGATE, "in.mlir")
    negation = find(module, "arith.negf")
    negation.parent.erase_op(negation, safe_erase=False)
    with pytest.raises(Error, match=r"in.mlir:3:3: error: 'func.return' op operand #0 was erased"):
        verify(module)


BRANCHES = """
    func.func @f(%c: i1) -> i1 {
      %0 = arith.xori %c, %c : i1
      cf.cond_br %c, ^left, ^join
    ^left:
      %1 = arith.xori %0, %c : i1
      cf.br ^join
    ^join:
      return %0 : i1
    }"""


def test_dominance_between_blocks():
    assert len(find(parse_module(BRANCHES), "func.func").body.blocks) == 3
    assert "does not dominate" in error_of(BRANCHES.replace("return %0", "return %1"))


def test_a_branch_out_of_its_region_is_refused():
    module = parse_module(NEGATE)
    block = find(module, "func.func").body.block
    block.erase_op(block.last_op)
    block.add_op(op_class("cf.br").create(successors=[Block()]))
    with pytest.raises(Error, match="branches to a block of another region"):
        verify(module)


# Modules made with stock xDSL


@pytest.mark.parametrize("name", ["dyn_conv2d_relu_pool", "mlp_resource_weights", "rotary_embedding"])
def test_an_adopted_module_equals_the_one_we_read(name):
    text = read_text(CORPUS[0].with_name(f"{name}.mlir"))
    theirs = parse_with_stock_xdsl(text)
    before = str(theirs)
    adopted = adopt_module(theirs)
    assert print_module(adopted) == print_module(parse_module(text))
    assert all(type(op) is op_class(op.name) for op in adopted.walk())
    assert str(theirs) == before


def test_adoption_mends_the_body_of_max_pooling():
    theirs = parse_with_stock_xdsl(read_text(CORPUS[0].with_name("dyn_conv2d_relu_pool.mlir")))
    pooling = as_structured(find(adopt_module(theirs), "linalg.pooling_nchw_max"))
    assert [op.name for op in pooling.body.ops] == ["arith.maximumf", "linalg.yield"]


def test_adoption_of_ops_that_stock_xdsl_does_not_know():
    text = NEGATE.replace("arith.negf %x : f32", '"math.erfc"(%x) : (f32) -> f32')
    assert "math.erfc %x : f32" in print_module(adopt_module(parse_with_stock_xdsl(text)))
    with pytest.raises(Error, match="unsupported dialect 'torch'"):
        adopt_module(parse_with_stock_xdsl(text.replace("math.erfc", "torch.erfc")))


def test_adoption_verifies():
    with pytest.raises(Error, match="does not end in a terminator"):
        adopt_module(ModuleOp([func.FuncOp("f", ((), ()))]))
