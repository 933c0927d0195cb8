"""StableHLO's meaning, against XLA, and the forms in which it comes."""

import sys

import numpy as np
import pytest

jax = pytest.importorskip("jax")
import jax.numpy as jnp
from jax import lax
from support import needs_gpu
from support.each_target import skip_without_package
from support.stablehlo import assert_alike, check

import tilewright
from tilewright import Error
from tilewright.tools import cli, opt_tool

RANDOM = np.random.default_rng(0)
X, CUBE = RANDOM.standard_normal((6, 7), np.float32), RANDOM.standard_normal((2, 8, 9, 4), np.float32)
TIES = RANDOM.integers(-3, 4, (3, 700)).astype(np.float32)
WILD = np.array([0, 3, -1, 5, 6, 99, -99, 3, 2**31 - 1], np.int32)
EDGES = np.array(
    [np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -1.5, 2.5, 255.9, -129, 3e9, 5e9, -3e9, 1e19, 2e19], np.float32
)
BYTES = np.arange(256, dtype=np.uint8)
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FP8 = [jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.float8_e4m3fnuz, jnp.float8_e5m2fnuz]


def integer_corners(a, b):
    pairs = [(a.astype(kind)[:, None], b.astype(kind)[None]) for kind in ("int8", "uint8", "uint32", "int64")]
    functions = (
        lax.div,
        lax.rem,
        lax.max,
        lax.lt,
        lax.shift_left,
        lax.shift_right_logical,
        lax.shift_right_arithmetic,
    )
    return [f(*jnp.broadcast_arrays(*pair)) for pair in pairs for f in functions]


def scatters(x, ids):
    rows = x[0] * ids[:, None].astype(x.dtype)
    one = lax.ScatterDimensionNumbers((1, 2), (), (0,))
    return (
        *(
            getattr(x.at[ids], how)(rows, mode="drop")
            for how in ("add", "subtract", "multiply", "min", "max")
        ),
        x.at[ids[:3]].set(rows[:3]),
        x.at[ids].apply(jnp.tanh),
        lax.scatter_add(x, ids[:, None], jnp.ones((len(ids), 2, 7), x.dtype), one),
        jax.vmap(lambda row, i: row.at[i].add(1.0))(x, ids[:6]),
        jnp.bincount(ids, length=7),
    )


def pooled(x):
    def loss(x, size):
        return (lax.reduce_window(x, -jnp.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), "SAME") ** 2).sum()

    spread = lax.reduce_window(
        x,
        0.0,
        lax.add,
        (1, 2, 3, 1),
        (1, 1, 2, 1),
        [(0, 0), (2, 1), (0, 3), (0, 0)],
        (1, 2, 1, 1),
        (1, 1, 2, 1),
    )
    return jax.grad(loss)(x, 3), jax.grad(loss)(x, 5), spread


def convolved(x, w):
    def conv(x, w, **options):
        return lax.conv_general_dilated(
            x, w, (2, 1), [(1, 2), (-1, 1)], dimension_numbers=("NHWC", "HWIO", "NHWC"), **options
        )

    grouped = jax.grad(lambda *both: (conv(*both, feature_group_count=2) ** 2).mean(), (0, 1))(x, w[:, :, :2])
    return conv(x, w, lhs_dilation=(2, 1), rhs_dilation=(1, 2)), grouped


def branches(x, which):
    cases = [jnp.sin, lambda y: y, lambda y: y[::-1] * 2]
    collatz = lax.while_loop(
        lambda s: s[0] != 1,
        lambda s: (jnp.where(s[0] % 2, 3 * s[0] + 1, s[0] // 2), s[2], s[1] + 1),
        (which[5], x, -x),
    )
    nested = lax.fori_loop(
        2, 30, lambda i, y: lax.cond(y[0, 0] > 0, lambda: y - 0.3, lambda: y.at[i % 6].add(1.0)), x
    )
    return [lax.switch(which[k], cases, x) for k in range(4)], collatz, nested


def generators(state):
    shapes = [((3, 5), "uint32"), ((5, 4), "uint8"), ((7,), "uint64"), ((), "uint32")]
    algorithms = (
        lax.RandomAlgorithm.RNG_THREE_FRY,
        lax.RandomAlgorithm.RNG_PHILOX,
        lax.RandomAlgorithm.RNG_DEFAULT,
    )
    return [lax.rng_bit_generator(state, *shape, algorithm) for shape in shapes for algorithm in algorithms]


CASES = {
    "saturating casts": (
        lambda x: [y.astype(kind) for y in (x, x.astype("bfloat16")) for kind in INTEGERS],
        EDGES,
    ),
    "unsigned": (
        lambda x: [x.astype("float32"), x.max(), x.astype("uint64") ** 9, jnp.argmax(x), x ** x[::-1]],
        BYTES,
    ),
    "integer corners": (
        integer_corners,
        np.array([0, 1, -1, -128, 127, 9]),
        np.array([0, 1, -1, 7, 8, 32, 64]),
    ),
    "fp8": (
        lambda b, x: [
            (b.view(kind).astype("float32"), x.astype(kind), b.view(kind) * b[::-1].view(kind))
            for kind in FP8
        ],
        BYTES,
        np.append(EDGES, X * 10.0 ** np.arange(-4, 3, dtype="f4")),
    ),
    "bits": (
        lambda x: [x.view("uint8"), x.view("uint64"), lax.reduce_precision(x, 4, 2), jnp.sign(x)],
        EDGES[1:],
    ),
    "clamped slices": (
        lambda x, i: [
            (
                lax.dynamic_slice(x, (i[k], i[k + 1]), (2, 3)),
                lax.dynamic_update_slice(x, -x[:2, :3], (i[k], i[k + 1])),
            )
            for k in range(0, 8, 2)
        ],
        X,
        WILD,
    ),
    "gathers": (
        lambda x, i: (
            [jnp.take(x, i, 1, mode=mode) for mode in ("clip", "fill")]
            + [x[i[:4], i[4:8]], x[i.astype("uint64")]]
        ),
        X,
        WILD,
    ),
    "scatters": (scatters, X, WILD[:8]),
    "windows": (pooled, CUBE),
    "convolutions": (convolved, CUBE, CUBE.reshape(3, 3, 4, 16)),
    "scans": (lambda x: [jnp.cumsum(x, 1), lax.cummax(x, 0, reverse=True), lax.cumlogsumexp(x, 1)], X),
    "extrema": (
        lambda x: [
            jnp.argmax(x),
            jnp.argmin(x[1:]),
            jnp.argmax(x[2:3]),
            lax.reduce(x[3:9], np.float32(1), lambda a, b: a * b, (0,)),
        ],
        EDGES,
    ),
    "sorts": (
        lambda x, y: [
            jnp.argsort(x),
            jnp.sort(x.T, 0, descending=True),
            lax.sort((x, x[::-1], x * x), num_keys=2),
            jnp.argsort(y),
            jnp.argsort(x.astype("int64")),
        ],
        TIES,
        EDGES,
    ),
    "top k": (
        lambda x, y: [
            lax.top_k(x, 5),
            lax.top_k(x.astype("uint8"), 300),
            lax.top_k(x.astype("float64"), 9),
            lax.top_k(y, 4),
        ],
        TIES,
        EDGES[1:],
    ),
    "control": (branches, X, np.array([0, 2, -1, 7, 1, 27], np.int32)),
    "generators": (generators, np.array([2**63 + 5, 2**64 - 2], np.uint64)),
    "pads": (
        lambda x: [
            lax.pad(x, np.float32(9), [(-1, 2, 1), (3, -2, 2)]),
            jnp.tril(x),
            jnp.roll(x, 2, 1),
            x.T.reshape(2, 21)[:, ::4],
            x[:0] + 1,
        ],
        X,
    ),
}
ON_ALL_TARGETS = ("unsigned", "scatters", "top k", "control")


@pytest.mark.parametrize("name", CASES)
def test_xlas_values(name):
    check(*CASES[name])


@pytest.mark.parametrize("name", ON_ALL_TARGETS)
@pytest.mark.parametrize("target", ["cuda", "pallas"])
def test_other_targets(name, target):
    skip_without_package(target)
    check(*CASES[name], targets=[target])


def test_symbolic_sizes():
    def f(x, ids, unused):
        sums = lax.scan(lambda total, row: (total + row, total), x[0], x)[1]
        mask = jax.random.bernoulli(jax.random.key(0), 0.5, x.shape)
        views = x.reshape(-1)[::3], jnp.pad(x, 1)[1:], jnp.concatenate([x, x[:1]]), x[: x.shape[0] // 2]
        return (
            jnp.argmax(sums, 0),
            lax.top_k(x.T, 2),
            jnp.sort(x, 0),
            jnp.cumsum(x, 0),
            x[ids],
            x @ x.T,
            mask,
            x.mean(0),
            views,
        )

    specs = jax.export.symbolic_args_specs((X, WILD, X), ["n + 2, _", "m", None])
    check(f, X, WILD, X, specs=specs)
    check(f, TIES.reshape(-1, 7), WILD[:2], X, specs=specs, targets=["cpu"])


def test_a_symbolic_size_is_checked():
    specs = jax.export.symbolic_args_specs((X,), ["n + 2, _"])
    program = tilewright.compile(jax.export.export(jax.jit(jnp.negative))(*specs))
    np.testing.assert_array_equal(program(X[:3]), -X[:3])
    with pytest.raises(Error, match="Expected value >= 1 for dimension variable 'n'"):
        program(X[:2])


@pytest.mark.parametrize("lower", [True, False])
def test_triangular_ops(lower):
    matrix, flag = (X @ X.T + np.eye(6, dtype="f4")), str(lower).lower()
    solves = "".join(
        f"""%s{n} = "stablehlo.triangular_solve"(%c, %a) {{left_side = {side}, lower = {flag},
        unit_diagonal = false,
          transpose_a = #stablehlo<transpose {how}>}} : (!t, !t) -> !t\n"""
        for n, (side, how) in enumerate(
            [("true", "NO_TRANSPOSE"), ("true", "TRANSPOSE"), ("false", "NO_TRANSPOSE")]
        )
    )
    text = f"""!t = tensor<6x6xf32>
    func.func @main(%a: !t) -> (!t, !t, !t, !t) {{
      %c = stablehlo.cholesky %a, lower = {flag} : !t
      {solves} return %c, %s0, %s1, %s2 : !t, !t, !t, !t }}"""
    factor = np.linalg.cholesky(matrix, upper=not lower)
    inverse = np.linalg.inv(factor)
    assert_alike(
        tilewright.compile(text)(matrix), (factor, inverse @ matrix, inverse.T @ matrix, matrix @ inverse)
    )


@pytest.fixture(scope="module")
def exported():
    return jax.export.export(jax.jit(lambda x, unused: jnp.sort(x * 2)), platforms=["cuda", "cpu"])(X, WILD)


def test_every_form_and_every_command(exported, tmp_path, capsys):
    np.savez(data := tmp_path / "in.npz", arg0=X, arg1=WILD)
    (artifact := tmp_path / "f.jaxexport").write_bytes(exported.serialize())
    assert cli.main(["run", str(artifact), "--inputs", str(data), "-o", str(tmp_path / "out.npz")]) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["res0"], np.sort(X * 2))
    assert (
        opt_tool.main([str(artifact), "--lower", "--check-each-pass", "-o", str(tmp_path / "low.mlir")]) == 0
    )
    assert opt_tool.main([str(artifact), "--mlir-print-debuginfo"]) == 0
    assert "test_stablehlo.py" in capsys.readouterr().out
    assert cli.main(["export", str(artifact), "-o", str(tmp_path)]) == 0
    plain = jax.export.export(jax.jit(lambda x: x * 2))(X)
    for source in (plain.mlir_module_serialized, plain.mlir_module(), plain.mlir_module().encode("utf-16")):
        np.testing.assert_array_equal(tilewright.compile(source, "interpreter")(X), X * 2)


def test_damaged_files_get_errors(exported, tmp_path, capsys):
    path, random = tmp_path / "bad.mlirbc", np.random.default_rng(1)
    whole, text = bytes(exported.mlir_module_serialized), exported.mlir_module().encode()
    spoilt = [whole[: len(whole) // 2], bytes(exported.serialize())[:-900], text[: len(text) // 3]]
    spoilt += [whole[:at] + random.bytes(40) + whole[at + 40 :] for at in random.integers(40, 300, 4)]
    spoilt += [
        b'func.func @f() { "stablehlo.x"() {a = ' + b"[" * 10**6,
        b"func.func @f() {" + b'"stablehlo.x"() ({' * 70 + b"}) : () -> ()" * 70 + b" return }",
    ]
    for data in spoilt:
        path.write_bytes(data)
        assert opt_tool.main([str(path)]) == 1
        assert "error: " in (error := capsys.readouterr().err) and "Traceback" not in error


def test_calls_that_would_expand_too_far():
    call = "%{1} = call @f{0}(%{2}) : (!t) -> !t"
    functions = "".join(
        f"func.func private @f{n + 1}(%x: !t) -> !t "
        f"{{ {call.format(n, 'y', 'x')} {call.format(n, 'z', 'y')} return %z : !t }}"
        for n in range(30)
    )
    with pytest.raises(Error, match="more than 1,000,000 ops"):
        tilewright.compile(
            f"!t = tensor<f32> func.func @f0(%x: !t) -> !t "
            f"{{ %y = stablehlo.abs %x : !t return %y : !t }} {functions}"
        )


def test_without_jaxlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxlib", None)
    with pytest.raises(Error, match=r"install tilewright\[stablehlo\]"):
        tilewright.compile("func.func @f(%x: tensor<f32>) { %y = stablehlo.abs %x : tensor<f32> return }")


@needs_gpu
@pytest.mark.parametrize("name", CASES)
def test_on_a_gpu(name):
    pytest.importorskip("torch")
    check(*CASES[name], targets=["gpu"])
