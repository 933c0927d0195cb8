"""The error of each vector math function, in units in the last place of the exact result."""

import functools
import math

import numpy as np
import pytest
from support.vec_programs import BACK_ENDS, DTYPES, Program, compiled

POINTS = 1 << 17


def sigmoid(x):
    return np.where(x > 0, 1 / (1 + np.exp(-x)), np.exp(x) / (1 + np.exp(x)))


# Each function's exact form, and the interval where most happens. Arguments also come from the whole range.
FUNCTIONS = {
    "exp": (np.exp, -110, 90), "exp2": (np.exp2, -155, 130), "expm1": (np.expm1, -20, 90),
    "sigmoid": (sigmoid, -110, 20), "tanh": (np.tanh, -10, 10), "erf": (np.vectorize(math.erf), -4, 4),
    "log": (np.log, 0, 3), "log2": (np.log2, 0, 3), "log10": (np.log10, 0, 3), "log1p": (np.log1p, -1, 2),
    "sin": (np.sin, -2e5, 2e5), "cos": (np.cos, -2e5, 2e5), "rsqrt": (lambda x: 1 / np.sqrt(x), 0, 4),
    "powf": (np.power, 0, 3), "decay": (lambda x: np.exp(-np.abs(x)), -110, 0),
}  # fmt: skip
F64_FUNCTIONS = {"exp": (np.exp, -750, 712), "sigmoid": (sigmoid, -750, 40), "log": (np.log, 0, 3)}
F64_FUNCTIONS["rsqrt"] = FUNCTIONS["rsqrt"]
# These come from the C library, in vector form where it has one.
BORROWED = {
    "tan": (np.tan, -100, 100), "sinh": (np.sinh, -90, 90), "cosh": (np.cosh, -90, 90),
    "asin": (np.arcsin, -1, 1), "acos": (np.arccos, -1, 1), "atan": (np.arctan, -10, 10),
    "asinh": (np.arcsinh, -10, 10), "acosh": (np.arccosh, 1, 10), "atanh": (np.arctanh, -1, 1),
    "cbrt": (np.cbrt, -10, 10), "atan2": (np.arctan2, -3, 3),
}  # fmt: skip
F64_FUNCTIONS = {name: FUNCTIONS[name] for name in FUNCTIONS if name != "erf"} | BORROWED | F64_FUNCTIONS
FUNCTIONS |= BORROWED | {"erfc": (np.vectorize(math.erfc), -4, 10)}
TABLES = {"f32": FUNCTIONS, "f64": F64_FUNCTIONS}
WIDER = {"f32": np.float64, "f64": np.longdouble}


def arguments_for(function, element):
    random, dtype, count = np.random.default_rng(0), DTYPES[element], POINTS // 4
    _, low, high = TABLES[element][function]
    anywhere = np.frombuffer(random.bytes(count * np.dtype(dtype).itemsize), dtype)
    # Multiples of a quarter turn are the hardest angles to reduce.
    hard = np.arange(count) * (np.pi / 2) if function in ("sin", "cos") else random.uniform(low, high, count)
    x = np.concatenate([anywhere, hard, random.uniform(low, high, count), random.normal(0, 1, count)]).astype(
        dtype
    )
    if function == "atan2":
        return [x, random.permutation(x)]
    if function != "powf":
        return [x]
    # Results over the whole range, where an error in the logarithm is multiplied the most.
    y = (random.uniform(-105, 90, POINTS) / np.log(np.abs(x))).astype(dtype)
    return [x, np.where(x < 0, np.round(y), y)]


@functools.cache
def batch(element):
    program, exact = Program(POINTS), {}
    counter = program.loop(POINTS, 16)
    for function, (reference, _, _) in TABLES[element].items():
        with np.errstate(all="ignore"):
            arrays = arguments_for(function, element)
            exact[function] = reference(*(array.astype(WIDER[element]) for array in arrays))
        operands = [program.load(program.argument(array, element), counter, 16) for array in arrays]
        # An exponential that cannot overflow has code of its own.
        for step in ("absf", "negf", "exp") if function == "decay" else (function,):
            operands = [program.apply(step, *operands)]
        program.record(function, *operands, counter)
    program.line("}")
    return program, program.text(), exact


def errors_in_ulps(actual, exact):
    with np.errstate(all="ignore"):
        rounded, largest = exact.astype(actual.dtype), np.finfo(actual.dtype).max
        ulp = np.spacing(np.minimum(np.abs(rounded), largest / 1.5))
        errors = np.abs(actual - exact) / ulp
        errors[(actual == rounded) & np.isinf(actual) | np.isnan(actual) & np.isnan(exact)] = 0
        errors[np.isnan(errors) | (np.signbit(actual) != np.signbit(exact)) & ~np.isnan(exact)] = np.inf
    return errors


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("element", TABLES)
def test_every_function_is_within_4_ulp(element, back_end):
    if np.finfo(WIDER[element]).eps == np.finfo(DTYPES[element]).eps:
        pytest.skip("this host has no type wider than f64 to compare with")
    program, text, exact = batch(element)
    rows = program.rows_of(compiled(text, back_end)(*program.arguments))
    worst = {function: float(errors_in_ulps(row, exact[function]).max()) for function, row in rows.items()}
    assert max(worst.values()) <= 4, worst
