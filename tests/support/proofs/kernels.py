"""Writes a kernel around one integer expression, and models any such kernel in Z3."""

import ast
import itertools
import operator

import z3

from tilewright.dialects.common.limits import MAX_SIZE
from tilewright.dialects.common.scalar import bit_width, function_of, index, integer_of

_VARIABLES = {"n": "index", "m": "index", "i": "index", "j": "index", "k": "index"}
_VARIABLES |= {"a": "i8", "b": "i8", "w": "i64", "seed": "i64"}
_ORDERS = {"eq": operator.eq, "ne": operator.ne}
_ORDERS |= {sign + name: getattr(operator, name) for sign in "su" for name in ("lt", "le", "gt", "ge")}


def kernel_for(text):
    """`text` is "expression" or "expression if condition", in calls named after `arith` ops and predicates.

    The host asserts the condition. `n` and `m` are sizes, and `i < n`, `j < 4` and `k < m` are axes. `a`, `b`
    (i8) and `w` (i64) are loaded, and `seed` (i64) is an argument. `guard` is `scf.if`, `check` is
    `tix.check`, and a cast names its type, as in `extsi(a, i64)`.
    """
    numbers = itertools.count()

    def write(node, lines, constant_type="index"):
        if isinstance(node, ast.Name):
            return f"%{node.id}", _VARIABLES[node.id]
        if not isinstance(node, ast.Call):
            op, type_ = f"arith.constant {ast.literal_eval(node)} : {constant_type}", constant_type
        elif (function := node.func.id) in ("extsi", "extui", "trunci", "index_cast", "index_castui"):
            (x, source), type_ = write(node.args[0], lines), node.args[1].id
            op = f"arith.{function} {x} : {source} to {type_}"
        elif function == "guard":
            condition, branches = write(node.args[0], lines)[0], ([], [])
            for branch, argument in zip(branches, node.args[1:], strict=True):
                x, type_ = write(argument, branch)
                branch.append(f"scf.yield {x} : {type_}")
            op = "\n".join([f"scf.if {condition} -> {type_} {{", *branches[0], "} else {", *branches[1], "}"])
        else:
            names, type_ = [], "index"
            for position, argument in enumerate(node.args):
                name, type_ = write(
                    argument, lines, "index" if (function, position) == ("select", 1) else type_
                )
                names.append(name)
            head = f"cmpi {function}," if function in _ORDERS else function
            op = f"arith.{head} {', '.join(names)} : {type_}"
            op = f'tix.check {" < ".join(names)}, "bad"' if function == "check" else op
            type_ = "i1" if function in _ORDERS else type_
        lines.append(f"{(name := f'%v{next(numbers)}')} = {op}")
        return name, type_

    expression, *conditions = (ast.parse(part, mode="eval").body for part in text.split(" if "))
    host, body = [], []
    for condition in conditions:
        host.append(f'cf.assert {write(condition, host)[0]}, "assumed"')
    result, type_ = write(expression, body)
    host, body = "\n".join(host), "\n".join(body)
    return f"""
    func.func @main(%x: memref<?x?xi8>, %wide: memref<4xi64>, %seed: i64, %out: memref<?x4x?x{type_}>) {{
      %four = arith.constant 4 : index
      %n = tix.dim %x[0] : memref<?x?xi8>
      %m = tix.dim %x[1] : memref<?x?xi8>
      {host}
      tix.kernel (%i < %n, %j < %four, %k < %m) {{
        %a = tix.load %x[%i, %k] : memref<?x?xi8>
        %w = tix.load %wide[%j] : memref<4xi64>
        %b = arith.trunci %w : i64 to i8
        {body}
        tix.store {result}, %out[%i, %j, %k] : memref<?x4x?x{type_}>
      }}
      return
    }}"""


def _wrapped(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def _unsigned(value, bits):
    return z3.If(value < 0, value + 2**bits, value)


def _truncated(a, b):
    return z3.If(a >= 0, a / b, -(-a / b))


def _arithmetic(function, bits, a, b):
    """Before wrapping. A division by zero gives 0."""
    ua, ub = _unsigned(a, bits), _unsigned(b, bits)
    if function in ("shli", "shrsi", "shrui"):
        scale = 2 ** b.as_long()
        return {"shli": a * scale, "shrsi": a / scale, "shrui": ua / scale}[function]
    if function == "andi":
        return z3.BV2Int(z3.Int2BV(a, bits) & z3.Int2BV(b, bits))
    divisions = {
        "divsi": _truncated(a, b),
        "remsi": a - b * _truncated(a, b),
        "divui": ua / ub,
        "remui": ua % ub,
    }
    divisions["floordivsi"] = z3.If(b > 0, a / b, -a / -b)
    if function in divisions:
        return z3.If(b == 0, 0, divisions[function])
    extrema = {"minsi": z3.If(a < b, a, b), "maxsi": z3.If(a > b, a, b)}
    return ({"addi": a + b, "subi": a - b, "muli": a * b} | extrema)[function]


class Iteration:
    """One iteration of a kernel from `kernel_for`, before or after a pass.

    Integers wrap, except for an `index` that depends on no data: sizes are taken not to overflow.
    """

    def __init__(self, module):
        (function,) = module.ops
        self.premises, self.checks, self.effects = [], [], []
        seed = function.body.block.args[2]
        self._values, self._data = {seed: z3.Int("seed")}, {seed}
        self._bound(self._values[seed], -(2**63), 2**63)
        self._run(function.body.block, z3.BoolVal(True))

    def _bound(self, value, low, end):
        self.premises += [value >= low, value < end]
        return value

    def _run(self, block, reached):
        for op in block.ops:
            operands = [self._values.get(operand) for operand in op.operands]
            if op.name == "tix.kernel":
                for axis, extent in zip(op.block.args, operands, strict=True):
                    self._values[axis] = self._bound(z3.Int(f"axis{axis.index}"), 0, extent)
                self._run(op.block, reached)
            elif op.name == "cf.assert":
                self.checks.append(z3.Implies(reached, operands[0]))
            elif op.name == "tix.store":
                self.effects += [value for value in operands if value is not None]
            elif op.name == "scf.yield":
                return operands[0]
            elif op.results:
                if op.name in ("tix.load", "scf.if") or not self._data.isdisjoint(op.operands):
                    self._data.add(op.results[0])
                self._values[op.results[0]] = self._result(op, operands, reached)
        return None

    def _result(self, op, operands, reached):
        bits, function = bit_width(op.results[0].type), function_of(op)
        if (constant := integer_of(op.results[0])) is not None:
            return z3.BoolVal(bool(constant)) if bits == 1 else z3.IntVal(constant)
        if op.name == "tix.dim":
            return self._bound(z3.Int(f"size{op.axis.value.data}"), 0, MAX_SIZE + 1)
        if op.name == "tix.load":
            memory = z3.Function(f"memory{bits}", *[z3.IntSort()] * len(operands))
            return self._bound(memory(*operands[1:]), -(2 ** (bits - 1)), 2 ** (bits - 1))
        if op.name == "tix.check":
            self.checks.append(z3.Implies(reached, z3.And(operands[0] >= 0, operands[0] < operands[1])))
            return operands[0]
        if op.name == "scf.if":
            sides = zip(op.regions, (operands[0], z3.Not(operands[0])), strict=True)
            return z3.If(operands[0], *(self._run(r.block, z3.And(reached, taken)) for r, taken in sides))
        if function == "select":
            return z3.If(*operands)
        source = bit_width(op.operands[0].type)
        if function.startswith("cmpi."):
            return _ORDERS[function[5:]](
                *(_unsigned(x, source) if function[5] == "u" else x for x in operands)
            )
        if source == bits == 1:
            return {"andi": z3.And, "ori": z3.Or, "xori": z3.Xor}[function](*operands)
        if len(operands) == 1:
            value = z3.If(operands[0], -1, 0) if source == 1 else operands[0]
            value = _unsigned(value, source) if function.endswith("ui") else value
            return _wrapped(value, bits) if bits < source else value
        value = _arithmetic(function, bits, *operands)
        return (
            value
            if op.results[0].type == index and op.results[0] not in self._data
            else _wrapped(value, bits)
        )
