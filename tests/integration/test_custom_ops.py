"""Ops of a user's dialect inside kernels, on every target."""

import subprocess

import ml_dtypes
import numpy as np
import pytest
from support import corpus_cases, needs_gpu
from support.each_target import compiled, skip_without_package
from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition, prop_def, traits_def
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure

import tilewright
from tilewright import Error, extend, ir
from tilewright.builder import Function, apply
from tilewright.runtime.toolchain import find_compiler

PURE = traits_def(Pure())


@irdl_op_definition
class Lerp(extend.Elementwise):
    """Text for each language."""

    name = "my.lerp"
    weight = prop_def(FloatAttr)
    traits = PURE

    def meaning(self, a, b):
        return a + (b - a) * np.array(self.weight.value.data, a.dtype)

    def text(self, language, a, b):
        suffix = {"cpp": "f", "triton": "", "pallas": ""}.get(language)
        return None if suffix is None else f"{a} + ({b} - {a}) * {self.weight.value.data}{suffix}"


@irdl_op_definition
class Sign(extend.Elementwise):
    """Text whose result is narrower than its operand, and a decomposition for the other targets."""

    name = "my.sign"
    traits = PURE

    def meaning(self, x):
        return (x > 0).astype(int) - (x < 0)

    def text(self, language, x):
        return f"({x} > 0) - ({x} < 0)" if language == "cpp" else None

    def decompose(self, f, x):
        return (x > 0).to("i8", unsigned=True) - (x < 0).to("i8", unsigned=True)


@irdl_op_definition
class Digit(extend.Elementwise):
    """It can fail, and so is not pure."""

    name = "my.digit"

    def meaning(self, x):
        if ((x < 0) | (x > 9)).any():
            raise Error("no digit")
        return np.float32(np.arange(10) ** 2)[x]

    def decompose(self, f, x):
        f.require((x >= 0) & (x <= 9), "no digit")
        return (x * x).to("f32")


def op_with(traits=PURE, **members):
    return irdl_op_definition(
        type("Op", (extend.Elementwise,), {"name": "other.op", "traits": traits, **members})
    )


@pytest.fixture(autouse=True)
def _registered():
    extend.register(Dialect("my", [Lerp, Sign, Digit]))


def program():
    f = Function()
    x, n = f.tensor("f32", [None, 37]), f.tensor("i32", [37])
    weights = [FloatAttr(w, f32) for w in (0.25, 0.5)]
    y = f.compute(x.shape, lambda i, j: apply(Lerp, x[i, j], apply(Digit, n[j], to="f32"), weight=weights[0]))
    z = f.compute(
        x.shape,
        lambda i, j: (
            apply(Lerp, y[i, j], -2.0, weight=weights[1]) + apply(Lerp, y[i, j], -2.0, weight=weights[0])
        ),
    )
    sums = f.compute(x.shape[:1], lambda i: f.reduce("sum", [37], lambda k: z[i, k]))
    return f.finish(f.compute(x.shape, lambda i, j: apply(Sign, z[i, j], to="i8")), sums)


X = np.arange(-111, 111, dtype=np.float32).reshape(6, 37)
N = np.arange(37, dtype=np.int32) % 10


def check(call):
    y = X + (N * N - X) / 4
    z = 2 * y + (-2 - y) * 0.75
    signs, sums = call(X, N)
    np.testing.assert_array_equal(signs, np.sign(z))
    np.testing.assert_array_equal(sums, z.sum(1))
    with pytest.raises(Error, match="no digit"):
        call(X, N + 1)


@pytest.mark.parametrize("target", ["interpreter", "cpu", "scalar", "avx2", "neon", "cuda", "pallas"])
def test_values(target):
    skip_without_package(target)
    check(tilewright.compile(program(), target, emulate=target != "cpu"))


@needs_gpu
def test_on_a_gpu():
    check(compiled(program(), "gpu"))


@pytest.mark.parametrize("target", ["avx2", "cuda"])
def test_every_stage_parses_back_and_is_checked(target):
    skip_without_package(target)
    module, passes = program(), ir.PassManager(f"lower{{target={target}}}")
    passes.run(module, after_pass=lambda _, stage: ir.parse(ir.to_text(stage)))
    assert "my.lerp" in ir.to_text(module)
    assert "gave the same results" in passes.check(program(), [X, N])[-1]


def one_op(op, dtype="f32"):
    extend.register(Dialect("other", [op]))
    type_ = f"tensor<19x{dtype}>"
    text = f"func.func @f(%x: {type_}) -> {type_} {{\n"
    text += f"%y = other.op %x : ({type_}) -> {type_}\nreturn %y : {type_}\n}}"
    return ir.parse(text, "in.mlir")


def test_halves_are_computed_in_f32():
    op = op_with(
        text=lambda self, language, x: (
            f"{x} * 3" if self.dtypes == ["f32", "f32"] and language == "cpp" else None
        )
    )
    x = np.arange(19).astype(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(tilewright.compile(one_op(op, "bf16"))(x), x * 3)


def test_a_function_of_a_shared_library(tmp_path):
    (source := tmp_path / "twice.cpp").write_text('extern "C" float add(float x) { return x + x; }')
    library = tmp_path / "lib twice.so"
    subprocess.run([*find_compiler().command, "-shared", "-fPIC", source, "-o", library], check=True)
    text = extend.Text("add(a0)", 'extern "C" float add(float);', (library,))
    op = op_with(text=lambda self, language, x: text if language == "cpp" else None)
    np.testing.assert_array_equal(tilewright.compile(one_op(op))(X[0, :19]), 2 * X[0, :19])


@pytest.mark.parametrize(
    ("target", "preamble", "message"),
    [
        ("cuda", "@triton.jit\ndef hidden(x):\n    return x", "defines `hidden`"),
        ("cuda", "from mine import twice as wrap", "defines `wrap`"),
        ("cuda", "first, FAILURES = 1, ()", "defines `FAILURES`"),
        ("pallas", "if True:\n    def lane(x): return x", "defines `lane`"),
        ("pallas", "import jax.numpy as np", "defines `np`"),
        ("pallas", "def twice(x)", "is not valid Python"),
    ],
)
def test_a_preamble_cannot_take_a_name_of_ours(target, preamble, message):
    op = op_with(text=lambda self, language, x: extend.Text(x, preamble))
    with pytest.raises(Error, match=f"in.mlir:2:.* the preamble of 'other.op' {message}"):
        ir.emit(lowered(one_op(op), target), extend.target_named(target).language)


def lowered(module, target):
    ir.PassManager(f"lower{{target={target}}}").run(module)
    return module


def test_preambles_may_share_a_name_only_if_they_agree_on_it():
    def source(*preambles):
        ops = [
            op_with(name=f"other.op{n}", text=lambda *_, text=text: extend.Text("scale", text))
            for n, text in enumerate(preambles)
        ]
        extend.register(Dialect("other", ops))
        f = Function()
        x = f.tensor("f32", [8])
        module = f.finish(f.compute([8], lambda i: apply(ops[0], x[i]) + apply(ops[1], x[i])))
        return ir.emit(lowered(module, "pallas"), "pallas")

    assert "lane = 2" in source(
        "from jax import numpy as jnp\nscale = 2", "import jax.numpy\nscale = 2\ndef f(): lane = 2"
    )
    with pytest.raises(Error, match=r"the preamble of 'other\.op1' defines `scale`"):
        source("scale = 2", "scale = 3")


def test_an_op_that_changes_is_not_taken_from_the_cache():
    for factor in (2, 3):
        op = op_with(decompose=lambda self, f, x, factor=factor: x * factor)
        np.testing.assert_array_equal(tilewright.compile(one_op(op))(X[0, :19]), factor * X[0, :19])


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"decompose": lambda self, f, x: x + 1}, "pass 'expand-custom-ops' changed the results"),
        (
            {"text": lambda self, language, x: f"{x} + 1" if language == "cpp" else None},
            r"C\+\+.* differs from the IR",
        ),
    ],
)
def test_a_wrong_lowering_is_blamed(members, message):
    with pytest.raises(Error, match=message):
        ir.PassManager("lower").check(one_op(op_with(meaning=lambda self, x: x * 2, **members)))


def test_without_a_meaning_the_check_does_not_succeed():
    message = "in.mlir:2:.* checked only after pass 'expand-custom-ops': 'other.op' has no meaning"
    with pytest.raises(Error, match=message):
        ir.PassManager("lower").check(one_op(op_with(decompose=lambda self, f, x: x + 1)))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({}, "in.mlir:2:.*'other.op' has no decomposition, and no text for cpp"),
        ({"traits": traits_def(), "text": lambda *_: "0"}, "in.mlir:2:.* is not declared Pure"),
        ({"decompose": lambda self, f, x: x > 0}, "in.mlir:2:.* to give f32, found i1"),
        ({"decompose": lambda self, f, x: apply(type(self), x)}, "in.mlir:2:.* does not end"),
        ({"decompose": lambda self, f, x: 1 / 0}, "test_custom_ops.py:.* ZeroDivisionError"),
        ({"text": lambda self, language, x: {}[language]}, "test_custom_ops.py:.* KeyError"),
    ],
)
def test_mistakes_are_located(members, message):
    with pytest.raises(Error, match=message):
        tilewright.compile(one_op(op_with(**members)))


@irdl_op_definition
class Minus(extend.Elementwise):
    name = "swapped.minus"
    traits = PURE

    def text(self, language, a, b):
        return f"{a} - {b}" if language in ("cpp", "triton") else None


@irdl_op_definition
class Exp(extend.Elementwise):
    name = "swapped.exp"
    traits = PURE

    def decompose(self, f, x):
        return apply("exp", x)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("case", [c for c in corpus_cases() if "arith.subf" in c.text][::8], ids=str)
def test_in_the_place_of_upstream_ops(case, target):
    extend.register(Dialect("swapped", [Minus, Exp]))
    module = ir.parse(case.text)
    for op in list(module.walk()):
        ours = {"arith.subf": Minus, "math.exp": Exp}.get(op.name)
        if ours and op.parent_op().name == "linalg.generic":
            Rewriter.replace_op(op, ours(*op.operands))
    case.check(compiled(module, target, case.entry))
