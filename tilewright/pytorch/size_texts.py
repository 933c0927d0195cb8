"""Turns arithmetic on sizes and conditions on them, which PyTorch states as Python text, into host code."""

import ast
import functools
import operator
from collections.abc import Mapping
from typing import Any

from tilewright import Error
from tilewright.builder import Function, Scalar, maximum, minimum, where
from tilewright.pytorch import host_floats
from tilewright.pytorch.host_floats import Float, UnsupportedError

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod, ast.And: operator.and_, ast.Or: operator.or_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_ON_FLOATS: dict[type, Any] = {
    ast.Add: host_floats.add, ast.Sub: host_floats.subtract, ast.Mult: host_floats.multiply
}  # fmt: skip
_EXTREMES = {"max": maximum, "min": minimum, "sym_max": maximum, "sym_min": minimum}
_ROUNDINGS = ("floor", "ceil", "trunc", "round")
_LIMITS = "sizes are computed in integers, which cannot do this arithmetic exactly"


def require_text(f: Function, text: str, names: Mapping[str, Any], size: str = "size") -> None:
    """`names` leads to the tensors and numbers in the text. The message spells out `size`."""
    # Arguments are passed row-major, whichever way the examples lay.
    if ".stride()" in text or ".storage_offset()" in text:
        return
    shown = text.replace("L['", "").replace("'].size()", ".shape").replace("size ", f"{size} ")
    condition = _evaluate(f, text, names, f"check the model's condition {shown}")
    f.require(f.scalar(condition, "i1"), f"expected {shown}")


def size_from_text(f: Function, text: str, names: Mapping[str, Any]) -> Scalar:
    return f.scalar(_evaluate(f, text, names, f"compute the size {text}"), "index")


def _evaluate(f: Function, text: str, names: Mapping[str, Any], task: str) -> Any:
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
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), parts):
                return _call(f, name, *map(value, parts))
            case ast.Attribute(whole, field) if not field.startswith("_"):
                return getattr(value(whole), field)
            case ast.UnaryOp(ast.Not(), operand):
                return ~f.scalar(value(operand), "i1")
            case ast.UnaryOp(ast.USub(), operand):
                return host_floats.subtract(0, x) if isinstance(x := value(operand), Float) else -x
            case ast.BinOp(left, op, right):
                return _arithmetic(f, op, value(left), value(right))
            case ast.BoolOp(op, parts):
                return functools.reduce(_OPERATORS[type(op)], [f.scalar(value(part), "i1") for part in parts])
            case ast.Compare(first, ops, others):
                sides = [value(side) for side in (first, *others)]
                tests = (_compare(f, op, a, b) for op, a, b in zip(ops, sides, sides[1:], strict=False))
                return functools.reduce(operator.and_, tests)
            case ast.IfExp(test, then, otherwise):
                return where(f.scalar(value(test), "i1"), *_integers(f, value(then), value(otherwise)))
        raise KeyError(node)

    try:
        return value(ast.parse(text, mode="eval").body)
    except UnsupportedError:
        raise Error(f"cannot {task}: {_LIMITS}") from None
    except (LookupError, AttributeError, TypeError, SyntaxError, Error):
        raise Error(f"cannot {task}") from None


def _has_float(*operands: Any) -> bool:
    return any(isinstance(x, Float | float) for x in operands)


def _integers(f: Function, *operands: Any) -> list[Scalar]:
    if _has_float(*operands):
        raise UnsupportedError
    return [f.scalar(x, "index") for x in operands]


def _call(f: Function, name: str, first: Any, *others: Any) -> Any:
    if name in _EXTREMES:
        return functools.reduce(_EXTREMES[name], _integers(f, first, *others))
    if name in _ROUNDINGS and not others:
        return host_floats.to_integer(f, name, first) if _has_float(first) else first
    if name == "abs":
        return abs(*_integers(f, first))
    if name == "sym_float":
        return host_floats.to_float(first)
    if name in ("sqrt", "_sym_sqrt"):
        return host_floats.square_root(first)
    raise UnsupportedError


def _arithmetic(f: Function, op: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(op, ast.Div):
        return host_floats.divide(f, left, right)
    if isinstance(op, ast.Pow):
        if isinstance(right, float) and right == 0.5:
            return host_floats.square_root(left)
        if not isinstance(right, int) or right < 1:
            raise UnsupportedError
        return functools.reduce(operator.mul, _integers(f, left) * right)
    if (function := (_ON_FLOATS if _has_float(left, right) else _OPERATORS).get(type(op))) is None:
        raise UnsupportedError
    return function(left, right)


def _compare(f: Function, op: ast.cmpop, left: Any, right: Any) -> Scalar:
    relation = _OPERATORS[type(op)]
    if _has_float(left, right):
        return host_floats.compare(f, relation, left, right)
    return f.scalar(relation(left, right), "i1")
