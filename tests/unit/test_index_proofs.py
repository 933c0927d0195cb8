"""Z3 proves what the real index simplifier makes of each expression, for all values of its variables.

Each rule has a planted fault that these same expressions must expose, so each rule is reached.
"""

import random

import pytest
import z3
from support import run_pipeline
from support.proofs.expressions import prove_expression
from support.proofs.kernels import Iteration, kernel_for
from support.proofs.solver import Refuted, prove, with_fault

from tilewright.dialects.index import algebra as index_algebra
from tilewright.dialects.index import analysis as index_analysis
from tilewright.passes.edits import indices

# An expression, then code that it depends on, and a fault in that code.
ALGEBRA_RULES = [
    (
        "min(i, n)",
        "self.nonnegative(right - left):\n            return left",
        "self.nonnegative(right - left):\n            return right",
    ),
    (
        "max(i, n)",
        "self.nonnegative(right - left):\n            return right",
        "self.nonnegative(right - left):\n            return left",
    ),
    ("min(s, k)", "min(a, c), min(b, d))", "max(a, c), min(b, d))"),
    ("max(s, k)", "max(a, c), max(b, d))", "max(a, c), min(b, d))"),
    ("(x * 4 + y) // 4", "return whole + quotient, remainder", "return quotient, remainder"),
    ("(i * m + j) // (n + m)", "else (Expr.of(0), value)", "else (whole, value)"),
    ("(x + 9) % 4 + (x + 9) // 4", "whole + carried, rest", "whole - carried, rest"),
    (
        "(i * m + j + 1) // m",
        "self.nonnegative(bound - value - 1, facts)",
        "self.nonnegative(bound - value, facts)",
    ),
    ("s % 12", "self.nonnegative(value, facts) and self", "self"),
    ("(x * 4 + l) % 12", "remainder * factor + small", "remainder + small"),
    ("(x * 4 + k) // 12", "small == 0 or self.within(small, factor)", "True"),
    ("(i * m + j) % (m * 6)", "remainder * factor + small", "remainder * factor"),
    ("x % 12 // 4", "self.mod(quotient, times), remainder", "quotient, remainder"),
    ("x % 10 % 4", "if left_over == 0:", "if True:"),
    ("(k + 20) % (l + 15)", "value - divisor * int(ends[0])", "value"),
    ("x // 3 // 4", "inner.arguments[1] * divisor)", "inner.arguments[1] + divisor)"),
    ("s // 4", "divisor, min(ends), max(ends))", "divisor, 0, max(ends))"),
    ("(k + 1) // n", "-(value < 0) if", "1 if"),
    ("s % 16", "if low >= 0 else most - 1", "if True else most - 1"),
    ("x // 4 * 4 + x % 4", "(dividend - divisor * self", "(dividend + divisor * self"),
    ("f // m * m + f % m", "parts[1] + parts[0] * (", "parts[0] * ("),
    ("at(min(x, 7) // 4, x, k + 4)", '"min": self.minimum', '"min": self.maximum'),
    ("s * k", "ends = (min(products), max(products))", "ends = (products[0], products[-1])"),
    ("n - i", "atom.arguments[1]) - 1) + rest)", "atom.arguments[1]) - 2) + rest)"),
    ("m - x % m", "atom.arguments[1]) - 1) + rest)", "atom.arguments[1]) - 2) + rest)"),
    ("min(x, y) - x", 'all if rising == (atom.kind == "min") else any', "any"),
    ("x // 4 * 4 - x", "dividend - divisor + 1 if rising", "dividend if rising"),
    ("x - x // 4 * 4", "rest * divisor + divisor - 1)", "rest * divisor + divisor)"),
    ("n - t * 4", "+ 1 if rising else dividend", "+ 1 if rising else dividend - 1"),
    ("(s + 4) * (l - 3)", "if not rising and not holds(-slope):", "if False:"),
    ("2 - x // 8 if 23 - x", "(value + 1) * d - 1 - fact)", "(value + 2) * d - 1 - fact)"),
    ("x * 2 - y * 2 if x - y - 1", "_prove(value - fact * scale)", "_prove(value - fact * scale + 1)"),
]
ANALYSIS_RULES = [
    (
        "divui(addi(muli(i, 4), j), 4)",
        'function in ("remsi", "remui")]',
        'function not in ("remsi", "remui")]',
    ),
    ("remsi(subi(j, 2), 4)", '(function != "floordivsi" and not self.nonnegative(left))', "False"),
    ("floordivsi(subi(i, k), 4)", "if all(map(self.analysis.nonnegative, atom.arguments)):", "if True:"),
    (
        "index_cast(divui(maxsi(a, 0), maxsi(a, 0)), index)",
        "isdisjoint(right.variables) else 1",
        "isdisjoint(right.variables) else 0",
    ),
    (
        "subi(minsi(i, n), maxsi(j, 2))",
        "return self.minimum(left, right)",
        "return self.maximum(left, right)",
    ),
    ("subi(3, muli(j, 2))", '"addi" if factor > 0 else "subi"', '"addi"'),
    ("shli(i, 3)", "(1 << right.constant)", "(2 << right.constant)"),
    ("index_cast(shrui(a, 2), index)", 'function == "shrsi" or self.nonnegative(left)', "True"),
    ("shrsi(subi(i, 2), 1)", "2**right.constant)", "3**right.constant)"),
    ("slt(andi(a, 7), 7)", "0, right.range[1]) if", "0, right.range[1] - 1) if"),
    (
        "index_castui(a, index)",
        '("extui", "index_castui") and not self.nonnegative(left)',
        '("extui",) and False',
    ),
    (
        "sgt(addi(a, 100), a)",
        "if low < least or high > most:\n                return",
        "if False:\n                return",
    ),
    (
        "sgt(addi(index_cast(w, index), 1), index_cast(w, index))",
        "self._from_data.update(result.atoms())",
        "pass",
    ),
    ("slt(j, 3)", 'strict = predicate[2] == "t"', "strict = False"),
    ("sge(i, n)", 'if predicate[1] == "g":', "if False:"),
    ("ult(subi(j, 1), 4)", "[right - left - strict, left]", "[right - left - strict]"),
    ("ult(j, subi(j, 9))", "if not self.nonnegative(right):\n            return None", "pass"),
    ("ne(i, n)", 'holds == (predicate == "eq")', "holds"),
    ("guard(slt(i, 2), 0, minsi(check(subi(i, 3), n), 9))", "right, left, not strict", "right, left, strict"),
    ("guard(ori(slt(i, 2), slt(k, 2)), check(i, 2), 0)", '("andi" if item[1] else "ori")', '"ori"'),
    ("guard(xori(slt(i, 2), 1), check(i, 2), 0)", "(arguments[0], not item[1])", "(arguments[0], item[1])"),
    ("slt(check(index_cast(w, index), 5), 4)", "max(0, bound.range[1] - 1)", "max(0, bound.range[1] - 2)"),
    ("select(slt(i, n), j, k)", "if_true if outcome else if_false", "if_false if outcome else if_true"),
    ("select(eq(m, 1), 0, i)", "if self.within(if_false, size):", "if True:"),
    ("select(eq(addi(subi(m, n), 1), 1), 0, i)", "self.maximum(size - 1, -size + 1)", "size - 1"),
    ("slt(select(slt(a, b), j, 9), 4)", "min(a, c), max(b, d))\n", "min(a, c), b)\n"),
    ("subi(m, i) if eq(addi(n, 2), m)", "value = -parts[1] * parts[0]", "value = parts[1] * parts[0] * -2"),
    (
        "sgt(n, 3) if sge(n, 3)",
        "max(atom.low, -fact.terms.get((), 0))",
        "max(atom.low, 1 - fact.terms.get((), 0))",
    ),
    ("check(i, m) if sle(n, addi(m, 1))", "self.add_fact(fact)", "self.add_fact(fact - 1)"),
    ("m if eq(addi(n, 2), m) if eq(n, 5)", "{other: equal[other] for", "{other: equal[other] + 1 for"),
]
OVERFLOWS = [
    "sgt(addi(seed, 1), seed)",
    "slt(muli(j, 6364136223846793005), 0)",
    "slt(muli(index_cast(i, i64), 1664525), 0)",
    "index_cast(floordivsi(muli(seed, 4), 4), index)",
    "slt(muli(index_cast(j, i64), 6364136223846793005), 0)",
    "slt(muli(index_cast(i, i64), 6364136223846793005), 0)",
    "index_cast(remui(muli(index_cast(i, i64), 6364136223846793005), 5), index)",
]


def prove_kernel(text):
    before, after = (Iteration(run_pipeline(kernel_for(text), passes)) for passes in ("", "simplify-indices"))
    passes = z3.And(before.checks)
    same = [old == new for old, new in zip(before.effects, after.effects, strict=True)]
    claims = {"that the same calls fail": passes == z3.And(after.checks)}
    prove(before.premises, claims | {"that the same is stored": z3.Implies(passes, z3.And(same))})


def ids(rules):
    return [rule[0] for rule in rules]


@pytest.mark.parametrize(("text", "right", "wrong"), ALGEBRA_RULES, ids=ids(ALGEBRA_RULES))
def test_a_rule_of_the_algebra_is_proved_and_its_fault_refuted(text, right, wrong):
    prove_expression(index_algebra, text)
    with pytest.raises(Refuted):
        prove_expression(with_fault(index_algebra, right, wrong), text)


@pytest.mark.parametrize(("text", "right", "wrong"), ANALYSIS_RULES, ids=ids(ANALYSIS_RULES))
def test_a_rule_of_the_analysis_is_proved_and_its_fault_refuted(text, right, wrong, monkeypatch):
    prove_kernel(text)
    faulty = with_fault(index_analysis, right, wrong)
    monkeypatch.setattr(indices, "IndexAnalysis", faulty.IndexAnalysis)
    monkeypatch.setattr(indices, "IndexWriter", faulty.IndexWriter)
    with pytest.raises(Refuted):
        prove_kernel(text)


@pytest.mark.parametrize("text", OVERFLOWS)
def test_arithmetic_that_wraps_is_not_taken_for_exact(text):
    prove_kernel(text)


def linear_expression(rng, depth):
    if depth == 0:
        return rng.choice([*"xynsiklt", str(rng.randint(-3, 8))])
    left, right = linear_expression(rng, depth - 1), linear_expression(rng, rng.randrange(depth))
    constant = rng.choice([2, 3, 4, 6, 12])
    scaled = [f"({left} {op} {constant})" for op in ("*", "//", "%")] + [f"({left} * {constant} + {right})"]
    return rng.choice(
        [*scaled, *scaled, f"({left} - {right})", f"min({left}, {right})", f"max({left}, {right})"]
    )


@pytest.mark.parametrize("batch", range(3))
def test_rules_are_proved_in_combination(batch):
    for seed in range(batch * 25, batch * 25 + 25):
        prove_expression(index_algebra, linear_expression(random.Random(seed), 3))
