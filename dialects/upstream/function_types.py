"""The operands that each elementwise function takes, for the ops that only name their function."""

from collections.abc import Sequence

from xdsl.dialects.builtin import f32, i1
from xdsl.ir import Attribute

from tilewright.dialects.common.scalar import (
    CASTS,
    COMMUTATIVE,
    DIVISIONS,
    OP_NAMES,
    ROUNDINGS,
    TRANSCENDENTALS,
    is_float,
    is_half,
    words,
)
from tilewright.dialects.common.syntax import require, require_types
from tilewright.dialects.upstream.arith import CAST_RULES

_ON_FLOATS = (TRANSCENDENTALS | ROUNDINGS) | words(
    "copysign sqrt rsqrt fma isnan isinf isfinite isnormal silu gelu gelu_tanh relu softplus"
)
_TERNARY = ("select", "fma", "clampf")
_BINARY = (DIVISIONS | {function.partition(".")[0] for function in COMMUTATIVE}) | {
    "subf", "divf", "remf", "subi", "shli", "shrsi", "shrui", "atan2", "powf", "copysign", "fpowi", "ipowi",
}  # fmt: skip


def operand_count(function: str) -> int:
    """`function` has no predicate."""
    return 3 if function in _TERNARY else 2 if function in _BINARY else 1


def verify_function_types(function: str, elements: Sequence[Attribute], result: Attribute) -> None:
    """`function` has no predicate, and there are as many `elements` as it has operands."""
    last = elements[-1]
    if function == "narrow":
        require(last == f32 and is_half(result), f"expected f32 to f16 or bf16, found {last} to {result}")
    elif function in CASTS:
        rule = CAST_RULES[OP_NAMES[function]]
        require(rule.holds(last, result), f"{function} casts {rule.description}, found {last} to {result}")
    elif function == "fpowi":
        valid = is_float(result) and elements[0] == result and not is_float(last)
        require(valid, f"expected a float to the power of an integer, found {elements[0]} and {last}")
    else:
        expected = [i1, last, last] if function == "select" else [last] * len(elements)
        require_types("operand elements", elements, expected)
        require_types("result elements", [result], [i1 if function.startswith(("cmp", "is")) else last])
        on_floats = function in _ON_FLOATS or function.endswith("f")
        valid = function == "select" or is_float(last) == on_floats
        require(valid, f"expected {'floats' if on_floats else 'integers'} for {function}, found {last}")
