"""The index algebra against plain integers, at every point of small boxes.

This reaches nested products and quotients of sizes, which Z3 cannot decide in `test_index_proofs.py`.
"""

import itertools
import random

import pytest

from tilewright.dialects.index.algebra import Algebra, Expr

OPERATIONS = {
    "floordiv": lambda a, b: a // b,
    "mod": lambda a, b: a % b,
    "min": min,
    "max": max,
}


def evaluate(expr, point):
    values = {}

    def total(expr):
        result = 0
        for monomial, factor in expr.terms.items():
            for atom in monomial:
                factor *= values[atom]
            result += factor
        return result

    for atom in expr.all_atoms():
        values[atom] = (
            OPERATIONS[atom.kind](*map(total, atom.arguments)) if atom.arguments else point[atom.source]
        )
    return total(expr)


POINTS = [
    {"n": n, "m": m, "i": i, "j": j, "k": k}
    for n, m in itertools.product((1, 2, 5), (1, 3))
    for i, j, k in itertools.product(range(n), range(m), range(6))
]


def variables(algebra):
    n, m = (algebra.variable(name, 0, 100) for name in "nm")
    return n, m, algebra.counter("i", n, 1), algebra.counter("j", m, 2), algebra.counter("k", Expr.of(6), 3)


def random_expression(rng, algebra, depth):
    """An expression and its true value at each point."""
    n, m, *counters = variables(algebra)
    if depth == 0:
        expr = rng.choice([n, m, *counters, *counters, Expr.of(rng.randint(-3, 8))])
        return expr, [evaluate(expr, point) for point in POINTS]
    left, a = random_expression(rng, algebra, depth - 1)
    kind = rng.choice(["add", "add", "sub", "scale", "scale", "floordiv", "mod", "min", "max"])
    if kind in ("scale", "floordiv", "mod"):
        right = rng.choice([n, m, m * 6, n * m, n + m, *map(Expr.of, (2, 3, 4, 6, 12))])
        b = [evaluate(right, point) for point in POINTS]
    else:
        right, b = random_expression(rng, algebra, rng.randrange(depth))
    symbolic, plain = {
        "add": (lambda x, y: algebra.recombine(x + y), int.__add__),
        "sub": (Expr.__sub__, int.__sub__),
        "scale": (Expr.__mul__, int.__mul__),
        "floordiv": (algebra.floordiv, OPERATIONS["floordiv"]),
        "mod": (algebra.mod, OPERATIONS["mod"]),
        "min": (algebra.minimum, min),
        "max": (algebra.maximum, max),
    }[kind]
    return symbolic(left, right), list(map(plain, a, b))


@pytest.mark.parametrize("batch", range(10))
def test_simplification_ranges_and_proofs_are_sound(batch):
    for seed in range(batch * 300, batch * 300 + 300):
        algebra = Algebra()
        expr, values = random_expression(random.Random(seed), algebra, 4)
        assert [evaluate(expr, point) for point in POINTS] == values, seed
        assert expr.range[0] <= min(values) and max(values) <= expr.range[1], seed
        assert not algebra.nonnegative(expr - min(values) - 1), seed
        assert not algebra.nonnegative(-expr + max(values) - 1), seed


def test_reshapes_cancel_with_dynamic_sizes():
    algebra = Algebra()
    n, m, i, j, k = variables(algebra)
    linear = (i * m + j) * 6 + k
    assert algebra.divmod(linear, m * 6) == (i, j * 6 + k)
    assert algebra.mod(algebra.floordiv(linear, 6), m) == j
    flat = algebra.counter("flat", n * m * 6)
    rest, inner = algebra.divmod(flat, Expr.of(6))
    outer, middle = algebra.divmod(rest, m)
    assert algebra.recombine((outer * m + middle) * 6 + inner) == flat
    assert algebra.within(outer, n)
    assert not algebra.within(outer, n - 1)
