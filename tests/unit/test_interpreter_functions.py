"""Elementwise functions against Python's exact integers and fractions."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from tilewright.dialects.common.scalar import CASTS, OP_NAMES, PREDICATES
from tilewright.element_types import numpy_dtype
from tilewright.reference.functions import evaluate, implementation

pytestmark = pytest.mark.filterwarnings("error")
NAN, INF = math.nan, math.inf
FLOATS = ("f16", "bf16", "f32", "f64")


def test_every_function_has_a_meaning():
    names = [name for name in OP_NAMES if name not in PREDICATES]
    names += [f"{name}.{predicate}" for name, predicates in PREDICATES.items() for predicate in predicates]
    assert all(
        callable(implementation(name, numpy_dtype("f32") if name in CASTS else None)) for name in names
    )


def truncating(a, b):
    return int(Fraction(a, b)) if b else 0


# Each takes the operands as signed numbers, then as unsigned ones, then the width.
INTEGER_FUNCTIONS = {
    "addi": lambda a, b, u, v, w: a + b,
    "subi": lambda a, b, u, v, w: a - b,
    "muli": lambda a, b, u, v, w: a * b,
    "divsi": lambda a, b, u, v, w: truncating(a, b),
    "remsi": lambda a, b, u, v, w: b and a - b * truncating(a, b),
    "floordivsi": lambda a, b, u, v, w: b and a // b,
    "ceildivsi": lambda a, b, u, v, w: b and -(-a // b),
    "divui": lambda a, b, u, v, w: v and u // v,
    "remui": lambda a, b, u, v, w: v and u % v,
    "ceildivui": lambda a, b, u, v, w: v and -(-u // v),
    "shli": lambda a, b, u, v, w: u << min(v, w),
    "shrui": lambda a, b, u, v, w: u >> min(v, w),
    "shrsi": lambda a, b, u, v, w: a >> min(v, w),
    "maxsi": lambda a, b, u, v, w: max(a, b),
    "minui": lambda a, b, u, v, w: min(u, v),
    "xori": lambda a, b, u, v, w: a ^ b,
    "ipowi": lambda a, b, u, v, w: pow(a, abs(b), 1 << w) if b >= 0 or abs(a) == 1 else 0,
    "cmpi.slt": lambda a, b, u, v, w: a < b,
    "cmpi.uge": lambda a, b, u, v, w: u >= v,
    "absi": lambda a, u, w: abs(a),
    "ctlz": lambda a, u, w: w - u.bit_length(),
    "cttz": lambda a, u, w: (u & -u).bit_length() - 1 if u else w,
    "ctpop": lambda a, u, w: u.bit_count(),
}


@pytest.mark.parametrize("width", [1, 8, 32, 64])
@pytest.mark.parametrize("name", INTEGER_FUNCTIONS)
def test_integer_functions(name, width):
    model, half, dtype = INTEGER_FUNCTIONS[name], 1 << (width - 1), numpy_dtype(f"i{width}")
    edges = [n for n in (-half, -7, -2, -1, 0, 1, 2, 7, width - 1, width, half - 1) if -half <= n < half]
    rows = list(itertools.product(edges, repeat=model.__code__.co_argcount // 2))
    expected = [model(*row, *(n % (2 * half) for n in row), width) % (2 * half) for row in rows]
    result = evaluate(name, [np.array(column).astype(dtype) for column in zip(*rows, strict=True)])
    assert result.dtype == (np.bool_ if name.startswith("cmp") else dtype)
    assert [n % (2 * half) for n in result.tolist()] == expected
    scalars = [int(evaluate(name, [np.array(n).astype(dtype) for n in row])) for row in rows]
    assert [n % (2 * half) for n in scalars] == expected


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("maximumf", (-0.0, 0.0), 0.0),
        ("maximumf", (0.0, -0.0), 0.0),
        ("minimumf", (0.0, -0.0), -0.0),
        ("maximumf", (1, NAN), NAN),
        ("minimumf", (NAN, 1), NAN),
        ("maxnumf", (NAN, 1), 1.0),
        ("divf", (-1, 0), -INF),
        ("remf", (-7, 2), -1.0),
        ("round", (-2.5,), -3.0),
        ("round", (-0.25,), -0.0),
        ("round", (INF,), INF),
        ("roundeven", (2.5,), 2.0),
        ("powf", (-INF, 0.5), INF),
        ("powf", (-0.0, 0.5), 0.0),
        ("log", (-1,), NAN),
        ("erf", (-INF,), -1.0),
        ("rsqrt", (-0.0,), -INF),
        ("sigmoid", (-2000,), 0.0),
        ("softplus", (2000,), 2000.0),
        ("relu", (NAN,), NAN),
        ("clampf", (5, 0, 2), 2.0),
        ("fma", (INF, 0, 1), NAN),
        ("fma", (2, 3, -INF), -INF),
        ("fma", (-0.0, 1, -0.0), -0.0),
        ("cmpf.one", (NAN, 1), False),
        ("cmpf.ueq", (NAN, 1), True),
        ("isnormal", (0,), False),
    ],
)
def test_special_values(name, arguments, expected, element):
    result = evaluate(name, [np.array(x, numpy_dtype(element)) for x in arguments])
    assert result.dtype == (np.bool_ if isinstance(expected, bool) else numpy_dtype(element))
    assert repr(float(result)) == repr(float(expected))


def test_activations():
    x = np.array([-3.0, -0.5, 0.25, 4.0])
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    for name, expected in {
        "silu": x / (1 + np.exp(-x)),
        "gelu": [v * (1 + math.erf(v / math.sqrt(2))) / 2 for v in x],
        "gelu_tanh": x * (1 + np.tanh(inner)) / 2,
        "softplus": np.log(1 + np.exp(x)),
    }.items():
        np.testing.assert_allclose(evaluate(name, [x]), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "value", "element", "expected"),
    [
        ("truncf", np.float64(1 + 2**-8 + 2**-40), "bf16", 1 + 2**-7),
        ("truncf", np.float64(1 + 2**-8), "bf16", 1),
        ("truncf", np.float64(1 + 3 * 2**-8 - 2**-40), "bf16", 1 + 2**-7),
        ("truncf", np.float64(1 + 2**-11 + 2**-40), "f16", 1 + 2**-10),
        ("truncf", np.float64(1e300), "bf16", INF),
        ("narrow", np.float32(1 + 3 * 2**-8), "bf16", 1 + 2**-6),
        ("sitofp", np.int64(2**60 + 2**36 + 1), "f32", 2**60 + 2**37),
        ("sitofp", np.int64(-(2**60) - 2**52 - 1), "bf16", -(2**60) - 2**53),
        ("sitofp", np.int32(2**30 + 2**22 + 1), "bf16", 2**30 + 2**23),
        ("sitofp", np.True_, "f32", -1),
        ("uitofp", np.int64(-1), "f32", 2**64),
        ("fptosi", np.float32(-2.9), "i8", -2),
        ("fptoui", np.float32(200.5), "i8", -56),
        ("extsi", np.True_, "i32", -1),
        ("extui", np.int8(-1), "i32", 255),
        ("trunci", np.int32(2), "i1", 0),
        ("bitcast", np.float32(1), "i32", 0x3F800000),
    ],
)
def test_casts_round_once(name, value, element, expected):
    result = evaluate(name, [value], numpy_dtype(element))
    assert (result.dtype, float(result)) == (numpy_dtype(element), expected)


def test_fma_rounds_once():
    # The exact result is just below a tie, which an f64 sum would land on.
    a, b, c = np.float32(2**-12 * (1 + 2**-23)), np.float32(2**-12 * (1 - 2**-23)), np.float32(1 + 2**-23)
    assert evaluate("fma", [a, b, c]) == c
    assert evaluate("fma", [np.float64(x) for x in (1 + 2**-30, 1 - 2**-30, -1)]) == -(2**-60)
    assert evaluate("fma", [np.float64(x) for x in (1e308, -10, 1)]) == -INF


def test_fpowi_keeps_the_parity_of_large_exponents():
    assert evaluate("fpowi", [np.float32([-1, -2]), np.int64([2**60 + 1, -2])]).tolist() == [-1, 0.25]
