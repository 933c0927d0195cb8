"""Turns what `torch.export` assumed of sizes, which it states as Python text, into checks."""

import ast
import functools
import operator
from collections.abc import Mapping
from typing import Any

from tilewright import Error
from tilewright.builder import Function, Scalar, maximum, minimum

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod, ast.USub: operator.neg, ast.And: operator.and_, ast.Or: operator.or_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_EXTREMES = {"max": maximum, "min": minimum, "sym_max": maximum, "sym_min": minimum}


def require_text(f: Function, text: str, names: Mapping[str, Any], size: str = "size") -> None:
    """`names` leads to the tensors and numbers in the text. The message spells out `size`."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return names[name]
            case ast.Subscript(whole, key):
                return value(whole)[value(key)]
            case ast.Call(ast.Attribute(tensor, "size"), []):
                return value(tensor).shape
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), parts) if name in _EXTREMES:
                return functools.reduce(_EXTREMES[name], [f.scalar(value(part), "index") for part in parts])
            case ast.Attribute(whole, field) if not field.startswith("_"):
                return getattr(value(whole), field)
            case ast.UnaryOp(ast.Not(), operand):
                return ~f.scalar(value(operand), "i1")
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](value(operand))
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.BoolOp(op, parts):
                return functools.reduce(_OPERATORS[type(op)], [f.scalar(value(part), "i1") for part in parts])
            case ast.Compare(first, ops, others):
                sides = [value(side) for side in (first, *others)]
                tests = (_OPERATORS[type(op)](a, b) for op, a, b in zip(ops, sides, sides[1:], strict=False))
                return functools.reduce(operator.and_, [f.scalar(test, "i1") for test in tests])
        raise KeyError(node)

    # Arguments are passed row-major, whichever way the examples lay.
    if ".stride()" in text or ".storage_offset()" in text:
        return
    try:
        condition = value(ast.parse(text, mode="eval").body)
    except (LookupError, AttributeError, TypeError, SyntaxError, Error):
        raise Error(f"cannot check a condition of the exported model: {text}") from None
    shown = text.replace("L['", "").replace("'].size()", ".shape").replace("size ", f"{size} ")
    f.require(
        condition if isinstance(condition, Scalar) else f.scalar(int(condition), "i1"), f"expected {shown}"
    )
