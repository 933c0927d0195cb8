"""Builds an expression twice, with the real algebra and in Z3, and proves what the algebra says of it."""

import ast
import math

import z3

from support.proofs.solver import prove

_MEANINGS = {
    "floordiv": lambda a, b: a / b,
    "mod": lambda a, b: a % b,
    "min": lambda a, b: z3.If(a < b, a, b),
    "max": lambda a, b: z3.If(a > b, a, b),
}
"""Z3's division rounds down if the divisor is positive."""
_KINDS = {ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul"}


class Twins:
    """`x` and `y` are any integers, `n` and `m` any sizes, `s` is in [-5, 9], and the others are counters."""

    def __init__(self, module):
        self.algebra, self._of = module.Algebra(), module.Expr.of
        self.premises, self.claims, self._names, self._extents = [], {}, {}, {}
        for name, low in {"x": -math.inf, "y": -math.inf, "n": 0, "m": 0, "s": -5}.items():
            high, symbol = 9 if name == "s" else math.inf, z3.Int(name)
            self._names[name] = self.algebra.variable(name, low, high), symbol
            self.premises += _between(low, symbol, high)
        for name, extent in {
            "i": "n",
            "j": "m",
            "k": "6",
            "l": "4",
            "f": "n * m",
            "t": "(n + 3) // 4",
        }.items():
            (expr, value), symbol = self.read(extent), z3.Int(name)
            self._names[name] = self.algebra.counter(name, expr), symbol
            self._extents[name] = z3.And(symbol >= 0, symbol < value)
        self.claims.clear()

    def read(self, text):
        """The algebra's expression for Python text, and the text's value. `at(e, v, r)` puts r for v in e."""
        return self._read(ast.parse(text, mode="eval").body)

    def _read(self, node):
        if isinstance(node, ast.Name):
            self.premises.append(self._extents.get(node.id, True))
            return self._names[node.id]
        if isinstance(node, ast.Constant | ast.UnaryOp):
            return self._of(number := ast.literal_eval(node)), z3.IntVal(number)
        if isinstance(node, ast.Call):
            expr, value = self._apply(node.func.id, *map(self._read, node.args))
        else:
            expr, value = self._apply(_KINDS[type(node.op)], self._read(node.left), self._read(node.right))
        text = ast.unparse(node)
        self.claims[f"the value of {text}"] = self.meaning(expr) == value
        self.claims[f"the range of {text}"] = z3.And(_between(expr.range[0], value, expr.range[1]))
        return expr, value

    def _apply(self, kind, first, second, third=None):
        algebra, (left, a), (right, b) = self.algebra, first, second
        if kind == "at":
            return algebra.substitute(left, {right.atom: third[0]}), z3.substitute(a, (b, third[1]))
        if kind in ("add", "sub"):
            return (algebra.recombine(left + right), a + b) if kind == "add" else (left - right, a - b)
        if kind == "mul":
            return left * right, a * b
        if kind in ("floordiv", "mod"):
            self.premises.append(b > 0)
        method = getattr(algebra, {"min": "minimum", "max": "maximum"}.get(kind, kind))
        return method(left, right), _MEANINGS[kind](a, b)

    def meaning(self, expr):
        values = {}

        def total(expr):
            terms = (math.prod([z3.IntVal(n), *map(values.get, atoms)]) for atoms, n in expr.terms.items())
            return sum(terms, z3.IntVal(0))

        for atom in expr.all_atoms():
            arguments = list(map(total, atom.arguments))
            values[atom] = _MEANINGS[atom.kind](*arguments) if arguments else z3.Int(atom.source)
            if atom.kind in ("floordiv", "mod"):
                self.claims[f"that the divisor {arguments[1]} is positive"] = arguments[1] > 0
        return total(expr)

    def claim_bounds(self, expr, value, facts):
        """Claims the tightest bounds that the algebra proves."""
        for sign in (1, -1):
            proved = (n for n in range(12, -13, -1) if self.algebra.nonnegative(expr * sign - n, facts))
            if (least := next(proved, None)) is not None:
                self.claims[f"the bound {sign * value} >= {least}"] = sign * value >= least


def _between(low, value, high):
    return [value >= int(low) if low > -math.inf else True, value <= int(high) if high < math.inf else True]


def prove_expression(module, text):
    """`text` is "expression" or "expression if fact", where the fact is at least 0."""
    twins = Twins(module)
    (expr, value), *facts = map(twins.read, text.split(" if "))
    twins.premises += [known >= 0 for _, known in facts]
    twins.claim_bounds(expr, value, [fact for fact, _ in facts])
    prove(twins.premises, twins.claims)
