"""Symbolic sizes, from PyTorch's SymPy expressions to the builder's Scalars."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.builder import Function, Scalar, apply, maximum, minimum

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add, "Mul": operator.mul, "Max": maximum, "Min": minimum,
    "FloorDiv": operator.floordiv, "CleanDiv": operator.floordiv,
    "Mod": operator.mod, "PythonMod": operator.mod,
}  # fmt: skip
_ON_FLOATS: dict[str, Callable[..., Scalar]] = {
    "ToFloat": lambda x: x,
    "IntTrueDiv": operator.truediv,
    "FloatTrueDiv": operator.truediv,
    "FloatPow": functools.partial(apply, "powf"),
    "OpaqueUnaryFn_sqrt": functools.partial(apply, "sqrt"),
}
_CONDITIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Equality": operator.eq, "Unequality": operator.ne, "And": operator.and_, "Or": operator.or_,
    "StrictLessThan": operator.lt, "LessThan": operator.le,
    "StrictGreaterThan": operator.gt, "GreaterThan": operator.ge,
}  # fmt: skip


def expression_of(value: Any) -> Any:
    """A Python number, or a SymPy expression with at least one symbol."""
    if not isinstance(value, SYMBOLIC):
        return value
    expression = value.node.expr
    # PyTorch replaces a symbol that is 1, but of `n // 2` it only keeps a guard. Such an axis broadcasts.
    if isinstance(value, torch.SymInt) and value.node.hint == 1 and statically_known_true(value == 1):
        return 1
    return expression if expression.free_symbols else value.node.pytype(expression)


def typical(size: Any) -> int:
    """The first call's size stands for later ones. One that depends on data counts as 0."""
    return size if isinstance(size, int) else size.node.hint or 0


def symbols_of(value: Any) -> set[Any]:
    """What `evaluate` must be told: the symbols, and whole the parts that it cannot compute.

    Sizes take integer arithmetic alone, since the host does them.
    """

    def leaves(expression: Any) -> set[Any]:
        name = type(expression).__name__
        is_power = name == "Pow" and expression.exp.is_Integer and expression.exp > 0
        is_real = not isinstance(value, torch.SymInt) and (name in _ON_FLOATS or expression.is_Float)
        if (
            name in _FOLDS
            or name in _CONDITIONS
            or name == "Not"
            or is_power
            or is_real
            or expression.is_Integer
        ):
            return set().union(*map(leaves, expression.args))
        return {expression}

    expression = expression_of(value)
    return set() if isinstance(expression, int | float) else leaves(expression)


def is_symbol(value: Any) -> bool:
    """Whether this is an integer that a program can only be told."""
    return isinstance(value, torch.SymInt) and symbols_of(value) == {expression_of(value)}


def evaluate(expression: Any, f: Function, known: Mapping[Any, Scalar]) -> Any:
    """An expression with floats in it must be evaluated inside a kernel."""
    if isinstance(expression, int | float):
        return expression
    if expression in known:
        return known[expression]
    if expression.is_Number:
        return int(expression) if expression.is_Integer else float(expression)
    name, parts = type(expression).__name__, [evaluate(part, f, known) for part in expression.args]
    if name == "Not":
        return ~parts[0]
    if name == "Pow":
        name, parts = "Mul", parts[:1] * int(expression.exp)
    if name in _ON_FLOATS or any(isinstance(p, float) or getattr(p, "is_float", False) for p in parts):
        parts = [f.scalar(part, "f64") for part in parts]
    if name in _ON_FLOATS:
        return _ON_FLOATS[name](*parts)
    return functools.reduce((_FOLDS | _CONDITIONS)[name], parts)
